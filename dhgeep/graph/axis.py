"""The unit in which history decays, and the steps in which activity is counted."""

from dataclasses import dataclass

import numpy as np

from dhgeep.errors import InputError
from dhgeep.graph.temporal import TemporalGraph

STEPS = 64
MAX_STEPS = 100_000
UNITS = 16  # in the span of the history


@dataclass(frozen=True)
class TimeAxis:
    """In ticks. Derived from differences of times, so that their unit and origin change nothing."""

    origin: int  # where the first step starts
    width: int
    steps: int
    unit: float
    resolution: int  # the greatest length that divides every gap between events

    @classmethod
    def fit(cls, times: np.ndarray, width: float | None = None) -> "TimeAxis":
        if len(times) == 0:
            return cls(0, 1, 1, 1.0, 1)
        first, last = int(times.min()), int(times.max())
        resolution = int(np.gcd.reduce(times - first)) or 1
        moments = (last - first) // resolution + 1
        width = -(-moments // STEPS) * resolution if width is None else max(1, round(width))
        steps = max(1, moments * resolution // width)  # whole ones only: a part would look like a slump
        if steps > MAX_STEPS:
            raise InputError(f"that step width gives {steps:,} steps; the limit is {MAX_STEPS:,}")
        return cls(first, width, steps, moments * resolution / UNITS, resolution)

    @classmethod
    def of(cls, graph: TemporalGraph, width: float | str | None = None) -> "TimeAxis":
        """`width` is in the user's terms."""
        return cls.fit(graph.usual(graph.ticks()), None if width is None else graph.clock.duration(width))

    def rescaled(self, factor: int) -> "TimeAxis":
        return TimeAxis(
            self.origin * factor, self.width * factor, self.steps, self.unit * factor, self.resolution * factor
        )

    def steps_before(self, end: int) -> int:
        """How many whole steps have passed by `end`; at least one."""
        return max(1, min(self.steps, (end - 1 + self.resolution - self.origin) // self.width))

    def histogram(self, times: np.ndarray, steps: int) -> np.ndarray:
        """Events in each of the first `steps` steps. Any before the origin count in the first."""
        return np.bincount(((times - self.origin) // self.width).clip(0, steps), minlength=steps + 1)[:steps]
