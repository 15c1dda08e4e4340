"""The present moment, and how many events had happened by any time before it."""

from typing import NamedTuple

import numpy as np

from dhgeep.errors import InputError
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.plan import next_moment

COMPARED_PERIODS = 16  # two weeks of days, and more


class Present(NamedTuple):
    first: int  # where the history starts
    now: int  # when its next event is due
    grain: int  # the usual gap between distinct times, such as a day in a log of days

    @staticmethod
    def is_in(graph: TemporalGraph) -> bool:
        times = graph.ticks()
        return bool(len(times) and times.min() < times.max())

    @classmethod
    def of(cls, graph: TemporalGraph) -> "Present":
        if not cls.is_in(graph):
            raise InputError("there is nothing to forecast from: the events do not have two different times")
        times = graph.ticks()
        now = next_moment(times, graph)
        return cls(int(graph.usual(times).min()), now, now - graph.last)


class RunningCount:
    """Of some events. Each stands for the grain that it starts, and is spread over it. Times are ticks from `now`."""

    def __init__(self, times: np.ndarray, present: Present) -> None:
        distinct, counts = np.unique(times[(times >= present.first) & (times < present.now)], return_counts=True)
        self.present, self.grain, self.first = present, present.grain, float(present.first - present.now)
        self.starts = np.append(present.first - self.grain, distinct) - present.now
        self.counts = np.append(0, counts)
        self.before = self.counts.cumsum() - self.counts
        self.lengths = np.diff(self.starts, append=np.inf).clip(1e-9, self.grain)
        # A last period that is not over yet, such as today in a log of days, is no fall in activity.
        is_unfinished = self.starts[-1] > -2 * self.grain and _has_fallen(counts[-COMPARED_PERIODS:])
        self.end = float(self.starts[-1]) if is_unfinished else 0.0

    def by(self, times: np.ndarray) -> np.ndarray:
        places = (self.starts.searchsorted(times, "right") - 1).clip(min=0)
        passed = ((times - self.starts[places]) / self.lengths[places]).clip(0, 1)
        return self.before[places] + self.counts[places] * passed


def _has_fallen(counts: np.ndarray) -> bool:
    """Whether the last count has fallen further than any of the others did."""
    if len(counts) < 4:
        return False
    last, before, worst_change = counts[-1], counts[-2], (counts[1:-1] / counts[:-2]).min()
    return bool(last < 0.8 * worst_change * before and last < before - 2 * np.sqrt(before))
