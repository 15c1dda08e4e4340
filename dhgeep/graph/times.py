"""Reads a column of times as people write them, and finds its clock."""

import re
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.errors import InputError, RowError
from dhgeep.graph.clock import DIGITS_OF_A_SECOND, ISO, LIMIT, Clock, Unit, without_zone

MAX_DECIMALS = 18
COMPACT = "%Y%m%d"


def read_times(
    values: pa.Array | pa.ChunkedArray, time_format: str | None = None, *, guess: bool = True
) -> tuple[np.ndarray, Clock]:
    """Ticks for a column of times, and their clock.

    `time_format` is a strptime pattern or a unit. With `guess`, numbers such as 20190616 are dates.
    """
    if values.null_count:
        raise RowError(pc.index(values.is_null(), True).as_py(), "the time is missing")
    if pa.types.is_dictionary(values.type):
        values = values.cast(values.type.value_type)
    if pa.types.is_timestamp(values.type) or pa.types.is_date(values.type):
        return _read_moments(values)
    if time_format and "%" in time_format:
        return _read_pattern(values.cast(pa.string()), time_format)
    if time_format not in (None, "number", "year", *DIGITS_OF_A_SECOND):
        raise InputError(
            f"a time format is a pattern such as %d/%m/%Y, or one of year, s, ms, us, ns, number; got {time_format!r}"
        )
    if pa.types.is_floating(values.type):
        ticks, decimals = _read_floats(values.to_numpy(zero_copy_only=False))
    elif pa.types.is_integer(values.type):
        ticks, decimals = _cast(values, pa.int64(), "is too large").to_numpy(), 0
    else:
        text = pc.utf8_trim_whitespace(values.cast(pa.string()))
        if len(text) and not re.fullmatch(r"[+-]?\d*\.?\d*(e[+-]?\d+)?", text[0].as_py(), re.I):
            return _read_iso(text)
        ticks, decimals = _read_decimals(text)
    if len(ticks) == 0:
        return ticks, Clock()
    if max(int(ticks.max()), -int(ticks.min())) >= LIMIT:
        raise RowError(int(np.abs(ticks.astype(float)).argmax()), "the time is too large: the limit is 2**62")
    typical = float(np.median(ticks[:: len(ticks) // 1000 + 1])) / 10**decimals
    if guess and not time_format and not decimals and _are_compact_dates(ticks, typical):
        return _read_pattern(pa.array(ticks).cast(pa.string()), COMPACT)
    return ticks, Clock(time_format or _guess_unit(typical), decimals)


def _guess_unit(typical: float) -> Unit:
    """Only lengths of time, such as `7d`, depend on it."""
    if 1500 <= typical <= 2200:
        return "year"
    return next((u for u, digits in DIGITS_OF_A_SECOND.items() if 3e8 <= typical / 10**digits < 5e9), "number")


def _are_compact_dates(ticks: np.ndarray, typical: float) -> bool:
    if not 1900_01_01 <= typical <= 2100_12_31:
        return False
    month, day = ticks // 100 % 100, ticks % 100
    return bool(np.mean((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)) > 0.7)  # by chance, 0.04


def _cast(values: pa.Array, to: pa.DataType, complaint: str) -> pa.Array:
    """Arrow does not say where a cast failed, so the first bad row is found by halving."""
    try:
        return values.cast(to)
    except pa.ArrowInvalid:
        good, bad = 0, len(values)
    while bad - good > 1:
        middle = (good + bad) // 2
        try:
            values[good:middle].cast(to)
            good = middle
        except pa.ArrowInvalid:
            bad = middle
    raise RowError(good, f"the time {values[good].as_py()!r} {complaint}")


def _fewest_decimals(ticks: np.ndarray, decimals: int) -> tuple[np.ndarray, int]:
    common = int(np.gcd.reduce(ticks, initial=10**decimals))
    spare = len(str(common)) - len(str(common).rstrip("0"))
    return ticks // 10**spare, decimals - spare


def _read_floats(numbers: np.ndarray) -> tuple[np.ndarray, int]:
    if not (finite := np.abs(numbers) < LIMIT).all():
        row = int(finite.argmin())
        raise RowError(row, f"the time {numbers[row]} is not a number below 2**62")
    wide = numbers.astype(np.float64)
    whole = np.floor(wide)
    room = len(str(LIMIT // (int(np.abs(wide).max(initial=0)) + 1))) - 1
    for decimals in range(min(room, MAX_DECIMALS) + 1):  # the fewest that give every float back
        ticks = whole.astype(np.int64) * 10**decimals + np.rint((wide - whole) * 10**decimals).astype(np.int64)
        if (Clock(decimals=decimals).numbers(ticks).astype(numbers.dtype) == numbers).all():
            break
    return ticks, decimals


def _read_decimals(text: pa.Array) -> tuple[np.ndarray, int]:
    """Exactly, since a float cannot hold Unix seconds to the nanosecond."""
    try:
        return text.cast(pa.int64()).to_numpy(), 0
    except pa.ArrowInvalid:
        ticks, decimals = _read_floats(_cast(text, pa.float64(), "is not a number, as the first time is").to_numpy())
    room = len(str(LIMIT // (int(np.abs(ticks).max()) // 10**decimals + 1))) - 1
    try:
        exact = pc.multiply(
            text.cast(pa.decimal128(28, 9)), pa.scalar(Decimal(10 ** min(room, 9))).cast(pa.decimal256(10, 0))
        )
        return _fewest_decimals(exact.cast(pa.int64()).to_numpy(), min(room, 9))
    except pa.ArrowInvalid:  # more digits than that: a float was printed
        return ticks, decimals


def _read_moments(values: pa.Array) -> tuple[np.ndarray, Clock]:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("s"))
    ticks, decimals = _fewest_decimals(values.cast(pa.int64()).to_numpy(), DIGITS_OF_A_SECOND[values.type.unit])
    first = pd.Timestamp(values[0].as_py() if len(values) else 0)
    offset = first.utcoffset()
    whole_days = offset is None and not decimals and not (ticks % 86_400).any()
    sample = str(first)[:10] if whole_days else str(first)
    return ticks, Clock("s", decimals, ISO + sample, None if offset is None else int(offset.total_seconds()))


def _read_iso(text: pa.Array) -> tuple[np.ndarray, Clock]:
    sample = text[0].as_py()
    if either := re.match(r"\d\d?([/.-])\d\d?\1(\d{4}|\d\d)", sample):
        day, month = (
            either[1].join([*order, "%Y" if len(either[2]) == 4 else "%y"]) for order in (("%d", "%m"), ("%m", "%d"))
        )
        hours = {0: "", 1: " %H:%M"}.get(sample.count(":"), " %H:%M:%S")
        raise RowError(
            0, f"the time {sample!r} could be day or month first: give --time-format '{day}{hours}' or '{month}{hours}'"
        )
    zone = "UTC" if without_zone(sample) != sample else None
    unit = "ns" if pc.any(pc.match_substring_regex(text, r"\.\d{7}")).as_py() else "us"  # ns end in 2262
    complaint = f"is not an ISO date {'with' if zone else 'without'} a zone; for other spellings give --time-format"
    ticks, clock = _read_moments(_cast(text, pa.timestamp(unit, zone), complaint))
    offset = pd.Timestamp(sample).utcoffset() if zone else None
    return ticks, replace(
        clock, pattern=ISO + sample, utc_offset=None if offset is None else int(offset.total_seconds())
    )


def _read_pattern(text: pa.Array, pattern: str) -> tuple[np.ndarray, Clock]:
    """Each distinct spelling is parsed once, by pandas: Arrow's strptime takes 30 February."""
    codes, distinct = pd.factorize(pc.utf8_trim_whitespace(text).to_pandas())
    try:
        moments = pd.to_datetime(distinct, format=pattern, errors="coerce", utc="%z" in pattern)
    except ValueError as error:
        raise InputError(f"cannot use the time format {pattern!r}: {error}") from None
    if moments.isna().any():
        row = int(moments.isna()[codes].argmax())
        raise RowError(row, f"the time {text[row].as_py()!r} does not fit the format {pattern}")
    ticks, clock = _read_moments(pa.array(moments))
    return ticks[codes], replace(clock, pattern=pattern)
