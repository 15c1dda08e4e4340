import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dhgeep import InputError
from dhgeep.graph.axis import TimeAxis
from dhgeep.graph.bounds import to_tick, to_ticks
from dhgeep.graph.split import cut_at_share
from dhgeep.graph.times import read_times

DAY = 86_400


def read(values, time_format=None):
    return read_times(pa.array(values), time_format)


@pytest.mark.parametrize(
    ("written", "time_format", "seconds_apart"),
    [
        (["2019-06-16", "2019-06-17"], None, DAY),
        (["2019-06-16 10:00:00", "2019-06-16 10:00:30"], None, 30),
        (["2019-06-16T10:00:00Z", "2019-06-16T11:00:00Z"], None, 3600),
        (["2019-06-16T10:00:00+02:00", "2019-06-16T11:00:00+02:00"], None, 3600),
        (["2019-06-16 10:00:00.125", "2019-06-16 10:00:00.625"], None, 0.5),
        (["20190630", "20190701"], None, DAY),
        (["03/04/2020", "04/04/2020"], "%d/%m/%Y", DAY),
        (["03/04/2020", "04/04/2020"], "%m/%d/%Y", 31 * DAY),
        ([1_700_000_000, 1_700_000_060], None, 60),
        ([1_700_000_000_000, 1_700_000_060_000], None, 60),
        ([1_700_000_000_000_000_000, 1_700_000_060_000_000_000], None, 60),
        ([1_700_000_000.25, 1_700_000_000.75], None, 0.5),
        ([5000, 6000], "ms", 1),
        ([1984, 1985], None, 365.25 * DAY),
    ],
)
def test_times_are_read_and_shown_as_written(written, time_format, seconds_apart):
    ticks, clock = read(written, time_format)
    assert ticks[1] - ticks[0] == pytest.approx(clock.duration(f"{seconds_apart}s"))
    assert clock.show(ticks).tolist() == written
    assert [to_tick(clock, str(time)) for time in written] == ticks.tolist()


def test_zones_are_compared_as_instants():
    ticks, clock = read(["2020-01-01T12:00:00+02:00", "2020-01-01T10:00:00Z"])
    assert ticks[0] == ticks[1] == to_tick(clock, "2020-01-01 12:00")  # no zone means the first time's


def test_text_keeps_nanoseconds_that_a_float_would_lose():
    ticks, _ = read(["1700000000.000000001", "1700000000.000000003"])
    assert np.diff(ticks) == 2


def test_timestamps_and_dates_need_no_parsing():
    moments = pd.to_datetime(["2020-01-01", "2020-01-03"])
    for values in (moments, moments.tz_localize("Europe/Paris"), [dt.date(2020, 1, 1), dt.date(2020, 1, 3)]):
        ticks, clock = read(values)
        assert np.diff(ticks) == 2 * DAY
        assert to_tick(clock, dt.date(2020, 1, 3)) == ticks[1]


@given(st.lists(st.floats(-1e6, 1e6, width=32).filter(lambda x: x == 0 or abs(x) > 1e-3), min_size=1, max_size=9))
def test_floats_keep_their_order_and_their_ties_with_a_query(values):
    numbers = np.array(values, np.float32)
    ticks, clock = read(numbers)
    assert np.array_equal(numbers[:, None] < numbers, ticks[:, None] < to_ticks(clock, numbers))


def test_a_query_between_two_ticks():
    _, clock = read([1, 2])
    assert (to_tick(clock, 1.5), to_tick(clock, 1.5, round_up=False)) == (2, 1)
    assert to_tick(clock, float("inf")) > 2


@pytest.mark.parametrize(
    ("written", "message"),
    [
        (["03/04/2020"], "day or month first: give --time-format '%d/%m/%Y' or '%m/%d/%Y'"),
        (["2020-01-01", "2020-02-30"], "'2020-02-30' is not an ISO date"),
        (["2020-01-01T10:00Z", "2020-01-01T10:00"], "with a zone"),
        (["20190616"] * 9 + ["20191399"], "'20191399' does not fit"),
        (["5", "soon"], "'soon' is not a number"),
        (["5", "inf"], "not a number"),
        ([2**63 - 1], "too large"),
    ],
)
def test_bad_times(written, message):
    with pytest.raises(InputError, match=message):
        read(written)


def test_lengths_of_time_are_in_the_users_terms():
    assert read([1984])[1].duration(2) == 2
    with pytest.raises(InputError, match="needs a unit"):
        read(["2020-01-01"])[1].duration(7)
    with pytest.raises(InputError, match="no known unit"):
        read([1, 2])[1].duration("7d")


def test_a_few_stray_dates_do_not_change_the_time_scale():
    times = np.arange(1_700_000_000, 1_701_000_000, 1000)
    assert TimeAxis.fit(np.append(times, [0, 0, 253_402_214_000])) == TimeAxis.fit(times)


@given(st.lists(st.integers(0, 5), min_size=1), st.floats(0, 1))
def test_a_cut_is_the_nearest_that_leaves_both_sides_an_event(times, share):
    times = np.array(times)
    errors = {
        cut: abs((times < cut).sum() - min(int(share * len(times)), len(times) - 1))
        for cut in set(times) - {times.min()}
    }
    cut = cut_at_share(times, share)
    assert errors[cut] == min(errors.values()) if errors else cut is None
