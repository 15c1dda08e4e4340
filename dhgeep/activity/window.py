"""The present moment, and the past ones from which a horizon can be seen to its end."""

from dataclasses import dataclass

import numpy as np

from dhgeep.activity.series import CountSeries
from dhgeep.errors import InputError
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.plan import next_moment

MOST_SPANS = 10
COMPARED_PERIODS = 16  # two weeks of days, and more


@dataclass(frozen=True)
class ForecastWindow:
    first: int
    now: int
    grain: int  # the usual gap between distinct times
    horizon: float

    @classmethod
    def of(cls, graph: TemporalGraph, times: np.ndarray, horizon: float) -> "ForecastWindow":
        if len(times) == 0 or times.min() == times.max():
            raise InputError("there is nothing to forecast from: the events do not have two different times")
        now, first = next_moment(times, graph), int(graph.usual(times).min())
        if horizon > MOST_SPANS * (now - first):
            span = graph.clock.show_duration(now - first)
            raise InputError(f"the horizon is more than {MOST_SPANS} times the history, which spans {span}")
        return cls(first, now, now - graph.last, horizon)

    @property
    def length(self) -> int:
        """The horizon, or as much of it as the history can show; in whole grains."""
        return max(1, round(min(self.horizon, (self.now - self.first) / 2) / self.grain)) * self.grain

    def origins(self, most: int) -> list[int]:
        """Latest first, each a window or more before now."""
        room = self.now - self.length - self.first
        spacing = min(max(self.length / 2, room / 64), 0.75 * room / most)
        gap = max(1, round(spacing / self.grain)) * self.grain
        # A little early, so that uneven grains such as months fall on the right side.
        starts = [self.now - self.length - n * gap - self.grain // 2 for n in range(most)]
        return [start for start in starts if start > self.first] or [self.first + 1]

    def series(self, times: np.ndarray) -> CountSeries:
        """Without a last period that is not over yet, such as today in a log of days."""
        times = times[times < self.now]
        unfinished = _unfinished_period(times)
        return CountSeries(times, self.first, self.now - unfinished, self.horizon, self.grain)


def _unfinished_period(times: np.ndarray) -> int:
    """The length of the last period if its count has fallen further than any of late did, and else 0."""
    periods, counts = (own[-COMPARED_PERIODS:] for own in np.unique(times, return_counts=True))
    if len(periods) < 4:
        return 0
    last, before, worst_change = counts[-1], counts[-2], (counts[1:-1] / counts[:-2]).min()
    has_fallen = last < 0.8 * worst_change * before and last < before - 2 * np.sqrt(before)
    return int(periods[-1] - periods[-2]) * bool(has_fallen)
