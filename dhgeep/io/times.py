"""Reads a column of times as people write them, and finds its clock. Tables, queries and DGL graphs all come here."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.errors import InputError, RowError
from dhgeep.io.cells import as_text, is_text, plain_column, trimmed
from dhgeep.io.clock import DIGITS_OF_A_SECOND, ISO, SECONDS_IN, Clock, Unit
from dhgeep.io.dates import ISO_START, read_iso, read_moments, read_pattern
from dhgeep.io.numbers import NUMBER, fewest_decimals, read_numbers
from dhgeep.io.zones import Zone

COMPACT = ("%Y%m%d", "%Y%m%d%H", "%Y%m%d%H%M", "%Y%m%d%H%M%S", "%Y%m")  # dates that look like numbers
UNIX_SECONDS = (3e8, 5e9)  # 1979 to 2128
FIRST_COMPACT_HOUR = 1900_01_01_00  # also a Unix time in 2030
FAR = 30  # later times that are this many times larger or smaller than the earlier ones are in another unit

_FIELDS = {"m": (1, 12), "d": (1, 31), "H": (0, 23), "M": (0, 59), "S": (0, 59)}


class Earlier(NamedTuple):
    """The times that later ones must go with."""

    clock: Clock
    last: int


def read_times(
    values: pa.Array | pa.ChunkedArray,
    time_format: str | None = None,
    time_zone: str | None = None,
    *,
    compact: Collection[str] = COMPACT,
) -> tuple[np.ndarray, Clock]:
    """Ticks for a column of times, and their clock.

    `time_format` is a strptime pattern or a unit. Without it, numbers that fit one of the `compact` patterns are dates.
    """
    ticks, clock = _read(_tidy(values), time_format, compact)
    if time_zone is None or clock.pattern is None:
        return ticks, clock
    zone = Zone.named(time_zone)
    return (ticks if clock.zone else from_local(ticks, clock, zone)), replace(clock, zone=zone)


def from_local(ticks: np.ndarray, clock: Clock, zone: Zone) -> np.ndarray:
    return ticks - zone.offsets_at(ticks // 10**clock.decimals, local=True) * 10**clock.decimals


def read_like(
    clock: Clock,
    values: pa.Array | pa.ChunkedArray,
    time_format: str | None = None,
    time_zone: str | None = None,
    *,
    compact: Collection[str] = COMPACT[:1],
) -> tuple[np.ndarray, Clock]:
    """As `read_times`, for times that go with a clock: its pattern or unit holds, and nothing is guessed again.

    Beside dates, a number is a Unix time unless it fits their own pattern or one of the `compact` ones.
    """
    values = _tidy(values)
    if time_format is None and clock.pattern is None:
        time_format = clock.unit
    elif time_format is None and not _is_numeric(values) and not str(clock.pattern).startswith(ISO):
        time_format = clock.pattern
    return read_times(values, time_format, time_zone, compact=[p for p in COMPACT if p in (*compact, clock.pattern)])


def read_later_times(
    earlier: Earlier, values: pa.Array | pa.ChunkedArray, time_format: str | None, time_zone: str | None
) -> tuple[np.ndarray, Clock]:
    """As `read_like`, but numbers of quite another size than the earlier ones are not taken for the same unit."""
    ticks, clock = read_like(earlier.clock, values, time_format, time_zone, compact=COMPACT[:-1])
    if clock.pattern:
        return ticks, clock
    typical, last = _typical(ticks, clock.decimals), earlier.last / 10.0 ** earlier.clock.shift_from(Clock(clock.unit))
    guess, was_evident = _guess_unit(typical), clock.unit == _guess_unit(last) != "number"
    if guess in DIGITS_OF_A_SECOND and clock.unit in DIGITS_OF_A_SECOND and was_evident:
        _check_one_unit(ticks, replace(clock, unit=guess), last / 10 ** DIGITS_OF_A_SECOND[clock.unit])
        return ticks, replace(clock, unit=guess)
    if not last / FAR <= typical <= last * FAR and guess != clock.unit and (was_evident or guess in DIGITS_OF_A_SECOND):
        row = int(np.abs(ticks / 10**clock.decimals - typical).argmin())
        raise RowError(
            row,
            f"the time {clock.show_one(ticks[row])} cannot be mixed with the model's {earlier.clock.kind}, such as "
            f"{earlier.clock.show_one(earlier.last)}; if it is in their unit, give --time-format {clock.unit}",
        )
    return ticks, clock


def _tidy(values: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    values = plain_column(values)
    if values.null_count:
        raise RowError(pc.index(values.is_null(), True).as_py(), "the time is missing")
    if pa.types.is_time(values.type) or pa.types.is_boolean(values.type) or pa.types.is_nested(values.type):
        raise RowError(0, f"{values[0].as_py()} is no date and no number")
    if pa.types.is_temporal(values.type) or pa.types.is_integer(values.type) or pa.types.is_floating(values.type):
        return values
    return trimmed(values if is_text(values.type) else as_text(values))


def _is_numeric(values: pa.ChunkedArray) -> bool:
    return not is_text(values.type) or len(values) == 0 or bool(re.fullmatch(NUMBER, values[0].as_py()))


def _read(values: pa.ChunkedArray, time_format: str | None, compact: Collection[str]) -> tuple[np.ndarray, Clock]:
    pattern = time_format if time_format and "%" in time_format else None
    if not pattern and time_format not in (None, "number", "year", *DIGITS_OF_A_SECOND):
        raise InputError(
            f"a time format is a pattern such as %d/%m/%Y, or one of year, s, ms, us, ns, number; got {time_format!r}"
        )
    if len(values) == 0:
        return np.empty(0, np.int64), Clock()
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return read_moments(values)
    if pa.types.is_duration(values.type):
        ticks, decimals = read_numbers(values.cast(pa.int64()))
        ticks, decimals = fewest_decimals(ticks, DIGITS_OF_A_SECOND[values.type.unit])
        return ticks, Clock("s", decimals)
    if pattern:
        text = as_text(values)
        if pattern in ("%d%m%Y", "%m%d%Y"):  # as a number it has lost its first 0
            text = pc.utf8_lpad(text, 8, "0")
        is_iso = re.match(ISO_START, text[0].as_py()) and not pattern.startswith(("%Y-", "%G-"))
        return read_iso(text) if is_iso else read_pattern(text, pattern)
    if not _is_numeric(values):
        return read_iso(values)
    ticks, decimals = read_numbers(values)
    if time_format:
        return ticks, Clock(cast(Unit, time_format), decimals)
    for candidate in compact if not decimals else ():
        is_doubtful = candidate == "%Y%m" and compact is COMPACT and not _passes_a_new_year(ticks)
        if _are_compact_dates(ticks, candidate) and not is_doubtful:
            return read_pattern(as_text(pa.array(ticks)), candidate)
    if compact is COMPACT and not decimals:
        _check_no_other_dates(ticks)
    clock = Clock(_guess_unit(_typical(ticks, decimals)), decimals)
    _check_one_unit(ticks, clock)
    return ticks, clock


def _sample(ticks: np.ndarray) -> np.ndarray:
    return ticks[:: len(ticks) // 1000 + 1]


def _typical(ticks: np.ndarray, decimals: int) -> float:
    return float(np.quantile(_sample(ticks), 0.5, method="lower")) / 10**decimals


def _guess_unit(typical: float) -> Unit:
    """Only lengths of time, such as `7d`, depend on it."""
    if 1500 <= typical <= 2200:
        return "year"
    low, high = UNIX_SECONDS
    return next((u for u, digits in DIGITS_OF_A_SECOND.items() if low <= typical / 10**digits < high), "number")


def _check_one_unit(ticks: np.ndarray, clock: Clock, earlier_second: float = -np.inf) -> None:
    """A log whose program went from seconds to milliseconds would span fifty thousand years, and one that went to
    2024010113 would leap to 2034.
    """
    if clock == Clock("s") and (is_late := ticks >= FIRST_COMPACT_HOUR).any():
        before = max(earlier_second, ticks[~is_late].max(initial=0))
        if 0 < before < ticks[is_late].min() - SECONDS_IN["y"] and _are_compact_dates(ticks[is_late], "%Y%m%d%H"):
            row = int(is_late.argmax())
            remedy = "write all in one way, or say which with --time-format s or %Y%m%d%H"
            raise RowError(row, f"the time {ticks[row]} looks like a date and an hour, and others like Unix s", remedy)
    for row in (int(ticks.argmin()), int(ticks.argmax())) if clock.unit in DIGITS_OF_A_SECOND else ():
        unit = _guess_unit(ticks[row] / 10**clock.decimals)
        if unit in DIGITS_OF_A_SECOND and unit != clock.unit:
            raise RowError(
                row,
                f"the time {clock.show_one(ticks[row])} looks like Unix {unit}, and most others like {clock.unit}: "
                f"write them in one unit, or give --time-format {clock.unit} if they are",
            )


def _are_compact_dates(ticks: np.ndarray, pattern: str) -> bool:
    rest = _sample(ticks)
    fits = np.ones(len(rest), bool)
    for field in reversed(pattern.split("%")[2:]):
        rest, value = np.divmod(rest, 100)
        fits &= (value >= _FIELDS[field][0]) & (value <= _FIELDS[field][1])
    fits &= (rest >= 1900) & (rest <= 2100)
    return bool(np.mean(fits) > 0.7)  # by chance, 0.12 at most


def _check_no_other_dates(ticks: np.ndarray) -> None:
    """As numbers, 31012024 would come after 01022024, and 2402191800 in 2046."""
    distinct = np.unique(_sample(ticks))
    is_year_last = distinct[-1] < 10**8 and len(np.unique(distinct // 10_000)) >= 3
    is_short_year = distinct[0] >= 2 * 10**9 and distinct[-1] < 10**10 and len(distinct) >= 5
    patterns = ["%d%m%Y", "%m%d%Y"] if is_year_last else ["%y%m%d%H%M"] if is_short_year else []
    written = pd.Index(distinct.astype(str)).str.zfill(8)
    dates = {pattern: pd.to_datetime(written, format=pattern, errors="coerce") for pattern in patterns}
    if fitting := [
        f"'{p}'" for p, own in dates.items() if own.notna().all() and own.year.isin(range(1900, 2101)).all()
    ]:
        remedy = f"give --time-format {' or '.join(fitting)}, or else --time-format {'number' if is_year_last else 's'}"
        raise RowError(0, f"the time {ticks[0]} may be a date or a number", remedy)


def _passes_a_new_year(months: np.ndarray) -> bool:
    """Within one year, 202401 to 202412 could as well be a count, and have the gaps of one."""
    distinct = np.unique(_sample(months))
    return len(distinct) >= 6 and distinct[0] // 100 < distinct[-1] // 100
