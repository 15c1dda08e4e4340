"""Daily, weekly and yearly rhythms, as a clock that runs fast at busy times and all but stands at closed ones."""

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy.special import fdtrc

from dhgeep.activity.counts import RunningCount
from dhgeep.io.clock import Clock

Times: TypeAlias = np.ndarray | float

YEAR = 365.25  # days
# Plain numbers may count days, hours, minutes, seconds, milliseconds, weeks or months: how many a day has.
UNITS_A_DAY = (1, 24, 1440, 86_400, 86_400_000, 1 / 7, 12 / YEAR)
SIGNIFICANCE = 0.002
QUIETEST = 0.01  # a factor: the clock must not stop, since it is also read backwards


class Season(NamedTuple):
    days: float
    slots: int  # at most
    fewest_slots: int  # that the grain must allow
    fewest: int  # whole cycles that the history must have
    most: int  # of the latest, that are read


SEASONS = (Season(1, 24, 4, 3, 56), Season(7, 7, 7, 3, 26), Season(YEAR, 52, 4, 2, 8))


class Cycle(NamedTuple):
    start: float  # in ticks from the rhythm's anchor
    period: float
    factors: tuple[float, ...]  # the rate in each of its slots, over the mean rate

    def warp(self, times: np.ndarray, backwards: bool = False) -> np.ndarray:
        even, uneven = np.linspace(0, 1, len(self.factors) + 1), np.cumsum([0, *self.factors]) / sum(self.factors)
        cycles, phase = np.divmod((times - self.start) / self.period, 1)
        phase = np.interp(phase, uneven, even) if backwards else np.interp(phase, even, uneven)
        return self.start + self.period * (cycles + phase)


@dataclass(frozen=True)
class Rhythm:
    """Events come evenly in the time that it has `elapsed`. Both are counted in ticks from some `start`."""

    anchor: int = 0  # the present when it was fitted
    cycles: tuple[Cycle, ...] = ()  # shortest first

    def _warp(self, times: Times) -> np.ndarray:
        warped = np.asarray(times, float)
        for cycle in self.cycles:
            warped = cycle.warp(warped)
        return warped

    def elapsed(self, start: Times, ticks: Times) -> np.ndarray:
        if not self.cycles:
            return np.zeros(np.shape(start)) + ticks
        since = np.subtract(start, self.anchor).astype(float)
        return self._warp(since + ticks) - self._warp(since)

    def ticks(self, start: Times, elapsed: Times) -> np.ndarray:
        """The inverse of `elapsed`."""
        if not self.cycles:
            return np.zeros(np.shape(start)) + elapsed
        since = np.subtract(start, self.anchor).astype(float)
        times = self._warp(since) + elapsed
        for cycle in reversed(self.cycles):
            times = cycle.warp(times, backwards=True)
        return np.where(np.equal(elapsed, 0), 0, times - since)

    def rescaled(self, factor: int) -> "Rhythm":
        cycles = (Cycle(factor * start, factor * period, factors) for start, period, factors in self.cycles)
        return Rhythm(factor * self.anchor, tuple(cycles))


def fit_rhythm(count: RunningCount, now: int, clock: Clock) -> Rhythm:
    """Where the clock has no unit, that of the clearest rhythm is taken: day numbers give what dates give."""
    days = [units * 10**clock.decimals for units in UNITS_A_DAY] if clock.unit == "number" else [clock.ticks_a_day]
    _, cycles = min((_cycles(count, day) for day in days), key=lambda found: found[0])
    return Rhythm(now, cycles)


def _cycles(count: RunningCount, day: float) -> tuple[float, tuple[Cycle, ...]]:
    """Those that are clear, each in the time of the shorter ones, and the log chance that noise shows them all."""
    cycles, log_chance, end = tuple[Cycle, ...](), 0.0, count.end
    for season in SEASONS:
        period = season.days * day
        slots, rounds = min(season.slots, round(period / count.grain)), min(season.most, (end - count.first) // period)
        if slots < season.fewest_slots or rounds < season.fewest:
            continue
        edges = end + period / slots * np.arange(-rounds * slots, 1)
        for cycle in reversed(cycles):
            edges = cycle.warp(edges, backwards=True)
        factors, chance = _profile(np.diff(count.by(edges)).reshape(-1, slots))
        if chance < SIGNIFICANCE:
            if season.days == 1:  # a day starts at its quietest, wherever midnight is
                quietest = int(np.sum([np.roll(factors, shift) for shift in range(-2, 4)], 0).argmin())
                factors, end = np.roll(factors, -quietest), end - (-quietest % slots) * period / slots
            cycles += (Cycle(end, period, tuple(factors.tolist())),)
            log_chance += np.log(chance + 1e-300)
    return log_chance, cycles


def _profile(counts: np.ndarray) -> tuple[np.ndarray, float]:
    """From [cycles, slots]: each slot's factor on the trend, shrunk as far as it is noise; and an F-test's p-value."""
    (used,), slots = counts.sum(1).nonzero(), counts.shape[1]
    if len(used) < 2:
        return np.ones(slots), 1
    totals = counts[used].sum(1)
    ratios = counts[used] / np.exp(np.outer(np.gradient(np.log(totals + 1), used), np.arange(slots) / slots))
    ratios /= ratios.mean(1, keepdims=True)
    weights = totals / (totals + 5 * slots)  # beyond a few events a slot, more do not make a cycle more typical
    factors = weights @ ratios / weights.sum()
    residuals = np.sqrt(weights)[:, None] * (ratios - factors)
    cycles = weights.sum() ** 2 / (weights @ weights)
    noise = max(np.square(residuals).sum() / (len(totals) - 1) / (slots - 1), np.mean(weights * slots / totals) / 4)
    ratio = weights.sum() * np.square(factors - 1).sum() / (slots - 1) / noise
    # Where the level wanders, neighbouring slots err alike and count as fewer (Bartlett, 1935).
    alike = max(0, (residuals[:, 1:] * residuals[:, :-1]).sum() / (np.square(residuals).sum() + 1e-12))
    freedom = max(1, (slots - 1) * (1 - alike**2) / (1 + alike**2))
    factors = (1 + (factors - 1) * (1 - 1 / max(ratio, 1))).clip(min=QUIETEST)
    return factors / factors.mean(), float(fdtrc(freedom, freedom * (cycles - 1), ratio))
