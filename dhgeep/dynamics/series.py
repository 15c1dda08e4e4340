"""Forecasts a count, such as a relation's events within a horizon, from the times of the past ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import stats

WINDOWS = (1 / 4, 1 / 2, 1, 2, 4)  # in horizons
DAMPING = 0.4  # the share of a trend that is carried on
BACKTESTS = 12
COVERAGE = 0.8


class Estimate(NamedTuple):
    expected: float
    low: float
    high: float


class Series:
    """Several simple forecasts are made at past moments, and weighted by how well they did."""

    def __init__(self, times: np.ndarray, first: int, now: int, horizon: float, grain: int) -> None:
        """`grain` is the usual gap between distinct times: a window holds a whole number of them."""
        self.ages = np.sort(now - times[times < now]).astype(float)
        self.span, self.grain, self.horizon = float(now - first), grain, horizon

    def _whole(self, length: float) -> float:
        return max(1, round(length / self.grain)) * self.grain

    def count(self, nearest: float, furthest: float) -> int:
        """The events with ages in (nearest, furthest]."""
        return int(np.diff(np.searchsorted(self.ages, np.array([nearest, furthest]) + self.grain / 2))[0])

    def _rate(self, back: float, length: float) -> float:
        """Per horizon, and never 0."""
        length = max(min(length, self.span - back), self.grain)
        return (self.count(back, back + length) + 0.5) * self.horizon / length

    def guesses(self, back: float, growth: float = 1) -> np.ndarray:
        """As of `back` ticks ago: each window's rate as it is, and with its trend; and the last times `growth`."""
        guesses = []
        for length in (self._whole(share * self.horizon) for share in WINDOWS):
            recent = self._rate(back, length)
            earlier = self._rate(back + length, length) if back + 2 * length <= self.span else recent
            ahead = min((length + self.horizon) / 2 / length, 1.5)
            guesses += [recent, recent * np.clip(recent / earlier, 1 / 3, 1.5) ** (DAMPING * ahead)]
        return np.log([*guesses, self._rate(back, self._whole(self.horizon)) * growth])

    def forecast(self, growth: Callable[[float], float] = lambda back: 1) -> Estimate:
        """`growth(back)` is a model's ratio of the next horizon's count to the last one's."""
        backs = self._whole(self.horizon) + self._whole(self.horizon / 2) * np.arange(BACKTESTS)
        backs = backs[backs + self.horizon <= self.span]
        latest = self.guesses(0, growth(0))
        outcomes = [self._rate(back - self._whole(self.horizon), self._whole(self.horizon)) for back in backs]
        guessed = np.array([self.guesses(back, growth(back)) for back in backs]).reshape(-1, len(latest))
        errors = guessed - np.log(outcomes)[:, None]
        recency = 0.85 ** np.arange(len(backs))
        weights = 1 / (recency @ errors**2 + 0.01)
        weights /= weights.sum()
        expected = float(np.exp(latest @ weights))
        disagreement = weights @ (latest - latest @ weights) ** 2
        variance = (
            (recency @ (errors @ weights) ** 2 + disagreement) / (recency.sum() + 1) + disagreement + 1 / (expected + 1)
        )
        margin = float(stats.t.ppf(0.5 + COVERAGE / 2, 2 + recency.sum()) * variance**0.5)
        return Estimate(expected, expected * np.exp(-margin), expected * np.exp(margin))
