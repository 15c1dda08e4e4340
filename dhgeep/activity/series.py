"""Forecasts a count, such as a relation's events within a horizon, from the times of the past ones."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

WINDOWS = (1 / 4, 1 / 2, 1, 2, 4)  # in horizons
DAMPING = 0.4  # the share of a trend that is carried on
BACKTESTS = 12
COVERAGE = 0.8


class Estimate(NamedTuple):
    expected: float
    low: float
    high: float


class CountSeries:
    """Several simple forecasts are made at past moments, and weighted by how well they did."""

    def __init__(self, times: np.ndarray, first: int, now: int, horizon: float, grain: int) -> None:
        """`grain` is the usual gap between distinct times: a window holds a whole number of them."""
        self.ages = np.sort(now - times[times < now]).astype(float)
        self.span, self.grain, self.horizon = float(now - first), grain, horizon

    def _whole(self, length: float) -> float:
        return float(max(1, round(length / self.grain)) * self.grain)

    def count(self, nearest: ArrayLike, furthest: ArrayLike) -> np.ndarray:
        """The events with ages in (nearest, furthest]."""
        near, far = (np.searchsorted(self.ages, np.add(age, self.grain / 2)) for age in (nearest, furthest))
        return far - near

    def _rate(self, back: np.ndarray, length: ArrayLike) -> np.ndarray:
        """Per horizon, and never 0."""
        length = np.maximum(np.minimum(length, self.span - back), self.grain)
        return (self.count(back, back + length) + 0.5) * self.horizon / length

    def guesses(self, backs: np.ndarray, growth: ArrayLike = 1) -> np.ndarray:
        """[backs, guesses], as of so many ticks ago: each window's rate as it is, and with its trend; and the last
        horizon's times `growth`.
        """
        lengths, back = np.array([self._whole(share * self.horizon) for share in WINDOWS]), backs[:, None]
        recent = self._rate(back, lengths)
        earlier = np.where(back + 2 * lengths <= self.span, self._rate(back + lengths, lengths), recent)
        ahead = np.minimum((lengths + self.horizon) / 2 / lengths, 1.5)
        with_trend = recent * np.clip(recent / earlier, 1 / 3, 1.5) ** (DAMPING * ahead)
        return np.log(np.column_stack([recent, with_trend, self._rate(backs, self._whole(self.horizon)) * growth]))

    def forecast(self, growth: Callable[[np.ndarray], ArrayLike] = lambda backs: 1) -> Estimate:
        """`growth(backs)` are a model's ratios of the next horizon's count to the last one's."""
        backs = self._whole(self.horizon) + self._whole(self.horizon / 2) * np.arange(BACKTESTS, dtype=float)
        backs = backs[backs + self.horizon <= self.span]
        guessed = self.guesses(np.append(0, backs), growth(np.append(0, backs)))
        outcomes = self._rate(backs - self._whole(self.horizon), self._whole(self.horizon))
        latest, errors = guessed[0], guessed[1:] - np.log(outcomes)[:, None]
        recency = 0.85 ** np.arange(len(backs))
        weights = 1 / (recency @ errors**2 + 0.01)
        weights /= weights.sum()
        expected = float(np.exp(latest @ weights))
        disagreement = weights @ (latest - latest @ weights) ** 2
        variance = (
            (recency @ (errors @ weights) ** 2 + disagreement) / (recency.sum() + 1) + disagreement + 1 / (expected + 1)
        )
        # The quantile of Student's t.
        margin = float(stdtrit(2 + recency.sum(), 0.5 + COVERAGE / 2) * variance**0.5)
        return Estimate(expected, expected * np.exp(-margin), expected * np.exp(margin))
