"""A node's past as seen at each horizon: in how many of the last periods of that length it was active, and how much."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dhgeep.activity.growth import Series
from dhgeep.activity.horizons import Horizons
from dhgeep.io.clock import STATIC
from dhgeep.ops.evidence import compress_
from dhgeep.signals.context import Context

PERIODS = 16
SPANS = (1, 2, 4, 8, PERIODS)  # of the latest periods, summed
LEVEL_SPANS = (1, 4, PERIODS)
MOST_CHANGE = 2  # of a log level
FRESH = 1 / 4  # of the longest horizon


def cadence_widths(knots: int) -> tuple[int, int]:
    """Features for each knot, and shared ones."""
    return 2 * len(SPANS) + 6, 2 * knots + 2


def _log1p(values: Tensor) -> Tensor:
    """By the extension, whose rounding does not depend on the size of the batch."""
    return compress_(values.float().contiguous(), torch.ones(values.shape[-1], device=values.device))


class Cadence(NamedTuple):
    by_knot: Tensor  # [n, knots, features]; the last two are first guesses
    shared: Tensor

    @property
    def log_hazard(self) -> Tensor:
        return self.by_knot[..., -2]

    @property
    def log_size(self) -> Tensor:
        """Of the events beyond the first."""
        return self.by_knot[..., -1]


def _levels(series: Series, lengths: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """[origins, knots, spans]: by how much the whole graph is busier within each horizon than in the periods before.

    Training is told the truth, so that it takes no surge or slump of the past for the nodes' own habits. After the
    history, its last periods are the ones before.
    """
    starts = series.even(origins)[:, None]
    coming = series.log_rates(starts + lengths, lengths)
    for place in np.flatnonzero(origins >= 0):
        coming[place] = series.coming(origins[place], lengths).means
    earlier = series.log_rates(starts[..., None].clip(max=0), np.outer(lengths, LEVEL_SPANS))
    return (coming[..., None] - earlier).clip(-MOST_CHANGE, MOST_CHANGE)


def _freshness(horizons: Horizons, origins: np.ndarray) -> np.ndarray:
    """[origins, knots]: near 1 around the end of training. What was learned of that time alone fades after it."""
    apart = (np.abs(origins - horizons.rhythm.anchor)[:, None] - horizons.lengths).clip(min=0)
    return np.exp(-apart / (FRESH * horizons.lengths[-1]))


class Moments:
    """Some origins on a timeline. Nodes are asked about at one of them, by its place."""

    def __init__(self, context: Context, series: Series, horizons: Horizons, origins: np.ndarray) -> None:
        """`series` counts the timeline's events. The future of an origin at its end or later is forecast."""
        self.context, self.horizons, self.origins = context, horizons, origins
        self.timeline, self.device = context.timeline, context.device
        self.grain = grain = series.count.grain
        ages, places = np.unique(np.outer(horizons.lengths, np.arange(PERIODS + 1)), return_inverse=True)
        self._back = self.tensor(horizons.cuts(origins, -ages, grain))
        self._periods = self.tensor(places.reshape(horizons.knots, -1))
        self.starts = self._back[:, 0].contiguous()
        self.ends = self.tensor(horizons.cuts(origins, horizons.lengths, grain))
        self.is_seen = self.ends <= series.now + int(series.count.end)
        self.levels = self.tensor(_levels(series, horizons.lengths, origins - series.now)).float()
        self.freshness = self.tensor(_freshness(horizons, origins)).float()[..., None]
        self.doublings = self.tensor(horizons.lengths / horizons.shortest).float()
        self._within = self.tensor(np.arange(PERIODS)[:, None] < np.array(SPANS)).float()

    def tensor(self, numbers: np.ndarray) -> Tensor:
        return torch.tensor(numbers, device=self.device)

    def _ages(self, times: Tensor, places: Tensor) -> Tensor:
        """Of `times` [n, m] in shortest horizons; 0 for STATIC."""
        origins, ticks = self.origins[places.cpu().numpy(), None], times.cpu().numpy()
        middles = np.where(ticks == STATIC, 0, np.maximum(ticks, STATIC // 2) - origins + self.grain / 2)
        ages = -self.horizons.rhythm.elapsed(origins, middles) / self.horizons.shortest
        return self.tensor(ages).float().clamp(min=0)

    def future(self, nodes: Tensor, arcs: Tensor, places: Tensor) -> Tensor:
        """[n, knots]: the events within each horizon."""
        times = torch.cat([self.ends.flip(1), self.starts[:, None]], 1)
        counts, _ = self.timeline.tally(nodes, arcs, places, times)
        return (counts[:, :-1] - counts[:, -1:]).flip(1)

    def cadence(self, nodes: Tensor, arcs: Tensor, places: Tensor) -> Cadence:
        counts, ends = self.timeline.tally(nodes, arcs, places, self._back)
        before = counts.index_select(1, self._periods.flatten()).unflatten(1, self._periods.shape)
        events = (before[..., :1] - before[..., SPANS]).float()
        active = (before[..., :-1] > before[..., 1:]).float() @ self._within
        lifetime, idle = (self._ages(ends, places)[..., None] / self.doublings).unbind(1)
        has_events, periods = counts[:, :1] > 0, lifetime.clamp(1, PERIODS)
        # The share of periods with events; and for the long idle, a hazard that falls as one over the wait.
        lately = active[..., 2:].sum(2) / (sum(periods.clamp(max=span) for span in SPANS[2:]) + 3)
        dormant = torch.where(has_events, 0.2 / (1 + idle), 0.05 * self.doublings / self.doublings[-1])
        hazard = lately / (1 - lately).sqrt() + dormant
        size = (events.sum(2) - active.sum(2) + 0.1) / (active.sum(2) + 0.5)
        figures = lifetime, periods, idle, has_events / (idle + 1e-4), 1e5 * hazard, 1e3 * size
        by_knot = _log1p(torch.cat([events, active, torch.stack(figures, 2)], 2))
        by_knot[..., -2] -= np.log(1e5)
        by_knot[..., -1] -= np.log(1e3)
        longest = by_knot[..., len(SPANS) - 1], by_knot[..., 2 * len(SPANS) - 1]
        return Cadence(by_knot, torch.cat([*longest, _log1p(counts[:, :1]), has_events], 1))
