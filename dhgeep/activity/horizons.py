"""The horizons at which a survival curve is modelled, and how it is read between and beyond them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from dhgeep.activity.counts import Present
from dhgeep.activity.rhythm import Rhythm
from dhgeep.io.clock import LIMIT

MOST_KNOTS = 14
LONGEST = 0.6  # as a share of the history: a longer horizon has too few origins from which it is seen to its end
BEYOND = 12  # doublings from the first knot down, and from the last up, to the ends of a curve


@dataclass(frozen=True)
class Horizons:
    """`knots` horizons in the time of a rhythm, each twice the one before."""

    shortest: float  # in ticks
    knots: int
    rhythm: Rhythm

    @classmethod
    def of(cls, present: Present, rhythm: Rhythm) -> "Horizons":
        grains = max(1, LONGEST * ((present.now - present.first) // present.grain))
        knots = min(MOST_KNOTS, 1 + int(np.log2(grains)))
        return cls(float(grains // 2 ** (knots - 1) * present.grain), knots, rhythm)

    def rescaled(self, factor: int) -> "Horizons":
        return replace(self, shortest=factor * self.shortest, rhythm=self.rhythm.rescaled(factor))

    @cached_property
    def lengths(self) -> np.ndarray:
        return self.shortest * 2.0 ** np.arange(self.knots)

    def cuts(self, origins: np.ndarray, elapsed: np.ndarray, grain: int) -> np.ndarray:
        """[origins, elapsed]: the ticks so far from each. A grain is before one if its middle is."""
        ticks = np.ceil(self.rhythm.ticks(origins[:, None], elapsed) - grain / 2 * (elapsed != 0))
        ticks = np.where(elapsed > 0, ticks.clip(0, 0.49 * LIMIT), ticks.clip(-0.49 * LIMIT, 0))
        return origins[:, None] + ticks.astype(int)

    @cached_property
    def _doublings(self) -> np.ndarray:
        return np.array([-BEYOND, *range(self.knots), self.knots - 1 + BEYOND], float)

    def read(self, curves: Tensor, start: int, horizon: float) -> Tensor:
        """From `extended` logarithms [n, knots + 2], the figure at a horizon. Between two knots it is a power law."""
        doublings = np.log2(max(float(self.rhythm.elapsed(start, horizon)) / self.shortest, 2.0**-BEYOND))
        place = float(np.interp(doublings, self._doublings, np.arange(self.knots + 2)))
        below = min(int(place), self.knots)
        return curves[:, below].lerp(curves[:, below + 1], place - below).exp()

    def waits(self, curves: Tensor, start: int, level: float) -> np.ndarray:
        """The ticks until each rising curve reaches a level; NaN if it has not by the last knot."""
        below = (curves[:, 1:-1] < level).sum(1, keepdim=True)
        low, high = (curves.gather(1, below + step)[:, 0] for step in (0, 1))
        places = (below[:, 0] + ((level - low) / (high - low)).nan_to_num().clamp(0, 1)).cpu().numpy()
        waits, is_told = np.full(len(places), np.nan), (below[:, 0] < self.knots).cpu().numpy()
        doublings = np.interp(places[is_told], np.arange(self.knots + 2), self._doublings)
        waits[is_told] = self.rhythm.ticks(start, self.shortest * 2**doublings)
        return waits


def extended(logs: Tensor, from_zero: bool) -> Tensor:
    """Rising logarithms at the knots, with one far below and one far above them.

    Upward the last power law goes on, at most in proportion to time. Downward it is in proportion, or level.
    """
    rise = logs[:, -1:] - logs[:, -2:-1] if logs.shape[1] > 1 else torch.full_like(logs, np.log(2))
    ends = logs[:, :1] - BEYOND * np.log(2) * from_zero, logs[:, -1:] + BEYOND * rise.clamp(0, np.log(2))
    return torch.cat([ends[0], logs, ends[1]], 1)
