"""Counts with a known rate, rhythm or trend."""

import numpy as np
import pytest

from dhgeep.activity.counts import Present, RunningCount
from dhgeep.activity.growth import Series
from dhgeep.activity.rhythm import fit_rhythm
from dhgeep.io.clock import Clock

WEEK = np.array([1.2, 1.2, 1.2, 1.2, 1.7, 0.5, 0])


def series(counts, ticks_a_step=1, clock=Clock()):  # noqa: B008
    present = Present(0, len(counts) * ticks_a_step, ticks_a_step)
    count = RunningCount(np.repeat(np.arange(len(counts)) * ticks_a_step, counts), present)
    return Series(count, fit_rhythm(count, present.now, clock), present.now)


@pytest.mark.parametrize("wander", [0, 0.05])
def test_the_interval_holds_about_four_outcomes_in_five(wander):
    rng, held = np.random.default_rng(0), []
    for _ in range(200):
        counts = rng.poisson(30 * np.exp(rng.normal(0, wander, 310).cumsum()))
        estimate = series(counts[:300]).forecast(0, 10)
        held.append(estimate.low <= counts[300:].sum() <= estimate.high)
    assert 0.72 < np.mean(held) < 0.92


def test_an_unsteady_level_widens_the_interval():
    rng = np.random.default_rng(0)
    steady, unsteady = (series(rng.poisson(100 * np.exp(rng.normal(0, wander, 200).cumsum()))) for wander in (0, 0.1))
    narrow, wide = (np.log(own.forecast(0, 7).high / own.forecast(0, 7).low) for own in (steady, unsteady))
    assert wide > 2.5 * narrow


@pytest.mark.parametrize("change", [1.3, 0.75])
def test_a_steady_trend_is_carried_on(change):
    counts = (2000 * change ** (np.arange(-120, 10) / 10)).round().astype(int)
    latest, coming = 10 * counts[118:120].mean(), counts[120:].sum()
    assert abs(series(counts[:120]).forecast(0, 10).expected - coming) < 0.8 * abs(latest - coming)


@pytest.mark.parametrize("weekday", range(7))
@pytest.mark.parametrize(("ticks", "clock"), [(1, Clock()), (86_400, Clock("s")), (86_400_000, Clock())])
def test_tomorrow_follows_the_week_whatever_the_unit(weekday, ticks, clock):
    counts = np.random.default_rng(0).poisson(200 * np.resize(WEEK, 70 + weekday))
    assert series(counts, ticks, clock).forecast(0, ticks).expected == pytest.approx(
        200 * WEEK[weekday], rel=0.1, abs=10
    )


def test_the_night_is_quiet():
    hours = np.resize(np.repeat([0, 3, 0], [9, 8, 7]), 24 * 20 + 17)
    evening = series(np.random.default_rng(0).poisson(10 * hours), 3600, Clock("s"))
    assert evening.forecast(0, 15 * 3600).expected < 10
    assert evening.forecast(0, 24 * 3600).expected == pytest.approx(240, rel=0.1)


@pytest.mark.parametrize(("start", "factor"), [(330, 3), (365, 1)])
def test_december_is_foreseen_and_so_is_its_end(start, factor):
    days = np.arange(2 * 365 + start + 28)
    rates = 50 * 1.2 ** (days / 365) * np.where(days % 365 >= 330, 3, 1)
    estimate = series(np.random.default_rng(0).poisson(rates[:-28])).forecast(0, 28)
    assert rates[-28:].sum() / rates[-100] / 28 == pytest.approx(factor, rel=0.1)
    assert estimate.expected == pytest.approx(rates[-28:].sum(), rel=0.15)


def test_a_wandering_level_is_seldom_taken_for_a_rhythm():
    rng = np.random.default_rng(0)
    found = [series(rng.poisson(50 * np.exp(rng.normal(0, 0.03, 900).cumsum()))).rhythm.cycles for _ in range(100)]
    assert np.mean(list(map(bool, found))) < 0.08


def test_a_rhythm_reads_backwards():
    rhythm = series(np.random.default_rng(0).poisson(200 * np.resize(WEEK, 70))).rhythm
    ticks = np.linspace(-30, 30, 101)
    assert rhythm.cycles and rhythm.ticks(3, rhythm.elapsed(3, ticks)) == pytest.approx(ticks)
