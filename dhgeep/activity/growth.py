"""Forecasts a count, such as a relation's events within a horizon, by smoothing it in the time of its rhythm."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from dhgeep.activity.counts import Present, RunningCount
from dhgeep.activity.rhythm import Rhythm
from dhgeep.graph.gaps import Silence
from dhgeep.graph.temporal import TemporalGraph

WINDOWS = 2.0 ** np.arange(-2, 6)  # in horizons
TRENDS = slice(1, 4)  # the windows that are also compared with the one before
TREND_BOUNDS = (1 / 3, 1.5)
DAMPING = 0.75  # the share of a trend that is carried on
BACKTESTS = 24
RECENCY = 0.85  # a backtest's weight, over that of the next
UNTESTED = 0.25  # the variance of a log rate where the history is too short for any
COVERAGE = 0.8


class Estimate(NamedTuple):
    expected: float
    low: float
    high: float


class LogRates(NamedTuple):
    means: np.ndarray
    variances: np.ndarray  # of their errors
    freedom: np.ndarray  # of Student's t


class Series:
    """A count in even time: that of its rhythm, without its silences. It is 0 at `now`."""

    def __init__(self, count: RunningCount, rhythm: Rhythm, now: int, silences: Sequence[Silence] = ()) -> None:
        self.count, self.rhythm, self.now = count, rhythm, now
        ends = np.array([own.before + own.is_ongoing * count.grain - now for own in silences])
        gaps = rhythm.elapsed(now, np.column_stack([ends - [own.excess for own in silences], ends]))
        self._gaps, self._skipped = gaps, np.append(np.cumsum(np.diff(gaps)[::-1, 0])[::-1], 0)
        self.first = float(self.even(np.array(count.first)))

    @classmethod
    def of(cls, graph: TemporalGraph, rhythm: Rhythm) -> "Series":
        """Of all events."""
        present = Present.of(graph)
        return cls(RunningCount(graph.ticks(), present), rhythm, present.now)

    def even(self, ticks: np.ndarray) -> np.ndarray:
        elapsed = self.rhythm.elapsed(self.now, ticks)
        return elapsed + (self._gaps[:, 1] - np.maximum(elapsed[..., None], self._gaps[:, 0])).clip(min=0).sum(-1)

    def by(self, times: np.ndarray) -> np.ndarray:
        places = (self._gaps[:, 0] + self._skipped[:-1]).searchsorted(times)
        return self.count.by(self.rhythm.ticks(self.now, times - self._skipped[places]))

    def log_rates(self, ends: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """In the windows that end so, as far as the history goes back."""
        lengths = np.minimum(lengths, ends - self.first).clip(min=self.count.grain / 2)
        return np.log((self.by(ends) - self.by(ends - lengths) + 0.5) / lengths)

    def _guesses(self, origins: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """[..., guesses]: log rates for the next `lengths`: that of each window, and some with their trend."""
        ends, lengths, grain = origins[..., None], lengths[..., None], self.count.grain
        plain = self.log_rates(ends, np.maximum(lengths * WINDOWS, grain))
        recent, windows = plain[..., TRENDS], np.maximum(lengths * WINDOWS[TRENDS], grain)
        trend = (recent - self.log_rates(ends - windows, windows)).clip(*np.log(TREND_BOUNDS))
        ahead = np.minimum((windows + lengths) / 2 / windows, 1.5) * (ends - 2 * windows >= self.first)
        return np.concatenate([plain, recent + DAMPING * trend * ahead], -1)

    def coming(self, start: float, lengths: np.ndarray) -> LogRates:
        """Over some `lengths` of even time from the tick `start`. Guesses are weighted by their earlier errors."""
        grain, end = self.count.grain, start if start > 0 else self.count.end
        lengths, latest = np.maximum(lengths, grain)[:, None], self.even(np.array(end))
        backs = np.ceil(lengths / grain) + (lengths / grain / 2).round().clip(min=1) * np.arange(BACKTESTS)
        origins = np.minimum(self.even(end - grain * backs), latest - lengths)
        recency = RECENCY ** np.arange(BACKTESTS) * (origins - self.first >= lengths)
        guesses = self._guesses(np.hstack([np.full_like(lengths, latest), origins]), lengths)
        errors = guesses[:, 1:] - self.log_rates(origins + lengths, lengths)[..., None]
        losses, tests = np.einsum("lb,lbg->lg", recency, np.abs(errors)), recency.sum(1)
        weights = (losses + (losses.min(1) / tests.clip(min=1))[:, None] + 1e-3) ** -2
        weights /= weights.sum(1, keepdims=True)
        rates = (guesses[:, 0] * weights).sum(1)
        squares = (recency * np.einsum("lbg,lg->lb", errors, weights) ** 2).sum(1) + UNTESTED * (tests == 0)
        disagreement = (weights * (guesses[:, 0] - rates[:, None]) ** 2).sum(1)  # it counts as one more backtest
        return LogRates(rates, (squares + disagreement) / (tests + 1), 2 + tests)

    def forecast(self, start: float, horizon: float) -> Estimate:
        length = np.diff(self.rhythm.elapsed(self.now, np.array([start, start + horizon])))
        rate, variance, freedom = self.coming(start, length)
        expected = np.exp(rate) * length
        margin = stdtrit(freedom, 0.5 + COVERAGE / 2) * np.sqrt(np.maximum(variance, 1 / (expected + 1)))
        return Estimate(*(expected * np.exp(margin * [0, -1, 1])).tolist())
