import datetime as dt
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import TYPES, python, quick, shop
from hypothesis import given
from hypothesis import strategies as st

from dhgeep import DHGEEP, InputError, TemporalGraph
from dhgeep.graph.axis import TimeAxis
from dhgeep.graph.split import cut_at_share
from dhgeep.io.bounds import to_tick, to_ticks
from dhgeep.io.times import read_times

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
    assert ticks[0] == ticks[1] == to_tick(clock, "2020-01-01 11:00+01:00")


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
    events = shop(len(times) + 3).assign(time=np.append(times, [0, 0, 253_402_214_000]))
    assert TimeAxis.of(TemporalGraph.from_events(events)) == TimeAxis.fit(times)


@given(st.lists(st.integers(0, 5), min_size=1), st.floats(0, 1))
def test_a_cut_is_the_nearest_that_leaves_both_sides_an_event(times, share):
    times = np.array(times)
    errors = {
        cut: abs((times < cut).sum() - min(int(share * len(times)), len(times) - 1))
        for cut in set(times) - {times.min()}
    }
    cut = cut_at_share(times, share)
    assert errors[cut] == min(errors.values()) if errors else cut is None


def graph_at(times, **options):
    events = {"src": ["a"] * len(times), "dst": [f"i{n}" for n in range(len(times))], "time": times}
    return TemporalGraph.from_events(pd.DataFrame(events), **TYPES, **options)


@pytest.mark.parametrize(
    ("written", "seconds_apart"),
    [
        (["2024010113", "2024010201"], 12 * 3600),
        (["202401012359", "202401020001"], 120),
        (["20240101235959", "20240102000001"], 2),
        (["202312", "202401", "202402", "202403", "202404", "202405"], 31 * DAY),
        (["2024-01-01 10:00:00 +0100", "2024-01-01 10:00:30 +0100"], 30),
    ],
)
def test_dates_that_look_like_numbers_or_have_a_loose_zone(written, seconds_apart):
    graph = graph_at(written)
    assert np.diff(graph.ticks())[0] == seconds_apart
    assert graph.to_events().time.tolist() == written
    assert graph.until(written[0]).num_events == 1


def test_fractions_on_some_rows_only():
    for written, pattern in (
        (["2024-01-01 10:00:00.125 UTC", "2024-01-01 10:00:01 UTC"], None),
        (["01/01/2024 10:00:00.125", "01/01/2024 10:00:01"], "%d/%m/%Y %H:%M:%S"),
        (["01/01/2024 10:00:00.125", "01/01/2024 10:00:01"], "%d/%m/%Y %H:%M:%S.%f"),
    ):
        graph = graph_at(written, time_format=pattern)
        assert np.diff(graph.ticks()) == graph.clock.duration("0.875s")


@pytest.mark.parametrize(
    ("pattern", "message"), [("%m/%d/%Y %H:%M %p", "%I"), ("%m/%d/%Y %I:%M", "%p"), ("%M/%d/%Y", "%m for the month")]
)
def test_patterns_that_would_give_other_times_are_refused(pattern, message):
    with pytest.raises(InputError, match=message):
        graph_at(["01/02/2024 01:30 PM"], time_format=pattern)


@pytest.mark.parametrize(
    "written",
    [
        ["1/2/2024 11:30 AM", "1/2/2024 1:30 PM"],
        ["01/02/24 11:30:00am", "01/02/24 01:30:00pm"],
        ["13.02.2024 11:30:00.5", "13.02.2024 13:30:00.5"],
        ["02/13/2024 11:30:00 +0100", "02/13/2024 13:30:00 +0100"],
        ["2 Jan 2024 11:30", "2 Jan 2024 13:30"],
        ["02-Jan-24 11:30", "02-Jan-24 13:30"],
        ["January 2, 2024, 11:30 AM", "January 2, 2024, 1:30 PM"],
        ["2024/01/02 11:30", "2024/01/02 13:30"],
        ["2024-01-02 11:30 AM", "2024-01-02 1:30 PM"],
        ["2024-01-02 9:30", "2024-01-02 11:30"],
        ["01/Jan/2024:11:30:00 +0100", "01/Jan/2024:13:30:00 +0100"],
        ["Mon, 01 Jan 2024 11:30:00 GMT", "Mon, 01 Jan 2024 13:30:00 GMT"],
    ],
)
def test_every_suggested_pattern_works_when_pasted(written):
    with pytest.raises(InputError) as refusal:
        graph_at(written)
    patterns = re.findall(r"'([^']*%[^']*)'", str(refusal.value))
    assert patterns
    for pattern in patterns:
        graph = graph_at(written, time_format=pattern)
        assert np.diff(graph.ticks()) == graph.clock.duration("2h")


WINTER_TO_SUMMER = ["2024-01-15T23:30:00+01:00", "2024-06-30T23:30:00+02:00", "2024-07-01T00:30:00+02:00"]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize(
    "times",
    [
        WINTER_TO_SUMMER,
        [dt.datetime.fromisoformat(time) for time in WINTER_TO_SUMMER],
        pd.to_datetime(WINTER_TO_SUMMER, utc=True).tz_convert("Europe/Paris"),
    ],
)
def test_a_time_without_a_zone_is_local_in_summer_and_winter_whatever_the_order_of_rows(times, order):
    graph = graph_at(times[::order])
    kept = [graph.until(time).num_events for time in ("2024-01-15 23:00", "2024-01-16", "2024-07-01")]
    assert kept == [0, 1, 2]
    assert sorted(time.replace(" ", "T") for time in graph.to_events().time) == WINTER_TO_SUMMER


def test_offsets_from_all_over_the_world_are_shown_in_utc():
    graph = graph_at(["2024-01-01T12:00:00+09:00", "2024-01-01T12:00:00-05:00"])
    assert graph.to_events().time.tolist() == ["2024-01-01T03:00:00+00:00", "2024-01-01T17:00:00+00:00"]


def test_a_zone_is_saved_and_later_dates_without_one_need_it_named(tmp_path):
    quick(graph_at(WINTER_TO_SUMMER[:1])).save(tmp_path / "m")
    model, later = DHGEEP.load(tmp_path / "m"), pd.DataFrame({"src": ["a"], "dst": "x", "time": "2024-06-30 23:30"})
    with pytest.raises(InputError, match="--time-zone"):
        model.update(later)
    assert model.update(later, time_zone="Europe/Paris").graph.to_events().time.tolist() == WINTER_TO_SUMMER[:2]


def test_periods_in_a_frame_and_in_a_file_that_a_fresh_process_reads(tmp_path):
    months = pd.period_range("2023-01", periods=2, freq="M")
    assert graph_at(months).to_events().time.tolist() == ["2023-01-01", "2023-02-01"]
    pd.DataFrame({"src": "a", "dst": "b", "time": months}).to_parquet(tmp_path / "e.parquet")
    flags = ["--src-type", "u", "--dst-type", "i"]
    assert "2023-02-01" in python("-m", "dhgeep", "inspect", tmp_path / "e.parquet", *flags).stdout


def test_sparks_timestamps_reach_the_year_9999(tmp_path):
    times = pa.array([dt.datetime(2024, 1, 1, 10), dt.datetime(9999, 12, 31)], pa.timestamp("us"))
    events = pa.table({"src": ["a", "a"], "dst": ["x", "y"], "time": times})
    pq.write_table(events, tmp_path / "e.parquet", use_deprecated_int96_timestamps=True)
    shown = TemporalGraph.from_events(tmp_path / "e.parquet", **TYPES).to_events().time.tolist()
    assert shown == ["2024-01-01 10:00:00", "9999-12-31 00:00:00"]


def test_durations_keep_their_unit():
    graph = graph_at(pd.to_timedelta([0, 90], "min"))
    assert np.diff(graph.ticks()) == graph.clock.duration("1.5h")


@pytest.mark.parametrize(
    ("times", "message"),
    [
        ([1_700_000_000, 1_700_000_001, 1_700_000_002_000], "row 3.*looks like Unix ms"),
        ([dt.time(10), dt.time(11)], "no date"),
        (pd.to_datetime(["2024-01-01 00:00:00.000000001", "2200-01-01 00:00:00.0"]), "too large"),
    ],
)
def test_columns_that_hold_no_one_clock(times, message):
    with pytest.raises(InputError, match=message):
        graph_at(times)


def test_a_pattern_may_lack_the_year_until_one_ends():
    assert np.diff(graph_at(["10:00:00", "10:00:30"], time_format="%H:%M:%S").ticks()) == 30
    with pytest.raises(InputError, match="no year"):
        graph_at(["12/31", "01/01"], time_format="%m/%d")


@pytest.mark.parametrize("written", [[30012024, 31012024, 1022024], [2402191800 + 10_000 * day for day in range(5)]])
def test_dates_in_another_order_are_not_taken_for_numbers(written):
    with pytest.raises(InputError, match="may be a date or a number") as refusal:
        graph_at(written)
    pattern = re.search("'(%.*?)'", str(refusal.value))[1]
    assert set(np.diff(graph_at(written, time_format=pattern).ticks())) == {DAY}
