"""The present moment, and the past ones from which a horizon can be seen to its end."""

from dataclasses import dataclass

import numpy as np

from dhgeep.dynamics.series import Series
from dhgeep.errors import InputError
from dhgeep.forecasting.plan import next_moment
from dhgeep.graph.split import usual_range
from dhgeep.graph.temporal import TemporalGraph

MOST_SPANS = 10


@dataclass(frozen=True)
class Moments:
    first: int
    now: int
    grain: int  # the usual gap between distinct times
    horizon: float

    @classmethod
    def of(cls, graph: TemporalGraph, times: np.ndarray, horizon: float) -> "Moments":
        if len(times) == 0 or times.min() == times.max():
            raise InputError("there is nothing to forecast from: the events do not have two different times")
        now, first = next_moment(times, graph), usual_range(times)[0]
        if horizon > MOST_SPANS * (now - first):
            span = graph.clock.show_duration(now - first)
            raise InputError(f"the horizon is more than {MOST_SPANS} times the history, which spans {span}")
        return cls(first, now, now - graph.last, horizon)

    @property
    def window(self) -> int:
        """The horizon, or as much of it as the history can show; in whole grains."""
        return max(1, round(min(self.horizon, (self.now - self.first) / 2) / self.grain)) * self.grain

    def origins(self, most: int) -> list[int]:
        """Latest first, each a window or more before now."""
        room = self.now - self.window - self.first
        gap = max(1, round(min(max(self.window / 2, room / 64), 0.75 * room / most) / self.grain)) * self.grain
        # A little early, so that uneven grains such as months fall on the right side.
        starts = [self.now - self.window - n * gap - self.grain // 2 for n in range(most)]
        return [start for start in starts if start > self.first] or [self.first + 1]

    def series(self, times: np.ndarray) -> Series:
        return Series(times, self.first, self.now, self.horizon, self.grain)
