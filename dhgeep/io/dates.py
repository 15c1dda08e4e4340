"""Reads dates: Arrow's timestamps, ISO text, and text in a strptime pattern."""

import re
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.tseries.api import guess_datetime_format

from dhgeep.errors import InputError, RowError
from dhgeep.io.cells import Coded, matches, may_contain
from dhgeep.io.clock import DIGITS_OF_A_SECOND, ISO, Clock
from dhgeep.io.numbers import cast_or_locate, check_limit, fewest_decimals
from dhgeep.io.zones import SUFFIX, Zone, offset_in, split_zone

ISO_START = r"\d{4}-\d\d-\d\d"
MOST_TRIED = 100_000  # distinct times on which a suggested pattern is tried

_TIME_OF_DAY = re.compile(r"(?<!\d)\d\d?:\d\d(:\d\d)?(\.\d+)?(\s*[ap]m)?(\s*(?:Z|UTC|GMT|[+-]\d\d:?\d\d))?$", re.I)
_HAS_YEAR = "%[YyGcx]"


def read_moments(values: pa.Array) -> tuple[np.ndarray, Clock]:
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("s"))
    ticks, decimals = fewest_decimals(values.cast(pa.int64()).to_numpy(), DIGITS_OF_A_SECOND[values.type.unit])
    check_limit(ticks)
    if name := values.type.tz:
        is_offset = name.startswith(("+", "-"))  # later times may have another, in summer
        zone = Zone.seen(ticks // 10**decimals, np.array([offset_in(name)])) if is_offset else Zone.named(name)
        return ticks, Clock("s", decimals, ISO + "1970-01-01 00:00:00+00:00", zone)
    whole_days = not decimals and not (ticks % 86_400).any()
    return ticks, Clock("s", decimals, ISO + "1970-01-01" + " 00:00:00" * (not whole_days))


def read_iso(text: pa.Array) -> tuple[np.ndarray, Clock]:
    first = text[0].as_py()
    if not re.match(ISO_START, first):
        raise _unknown_spelling(text, 0, "is not a number or an ISO date")
    is_zoned = bool(split_zone(first)[1])
    is_fine = may_contain(text, ".") and matches(text, r"\.\d{7}").any()
    unit = "ns" if is_fine else "us"  # ns end in 2262
    kind = pa.timestamp(unit, "UTC" if is_zoned else None)
    try:
        moments = text.cast(kind)
    except pa.ArrowInvalid:  # Arrow takes no space before a zone, and no name for UTC
        tight = pc.replace_substring_regex(pc.replace_substring_regex(text, r"\s?(UTC|GMT)$", "Z"), SUFFIX, r"\1")
        try:
            moments = cast_or_locate(tight, kind, "")
        except RowError as error:
            complaint = f"is not an ISO date {'with' if is_zoned else 'without'} a zone"
            raise _unknown_spelling(text, error.row, complaint) from None
    ticks, clock = read_moments(moments)
    zone = _zone_of(text, ticks, clock) if is_zoned else None
    return ticks, replace(clock, pattern=ISO + text[int(ticks.argmin())].as_py(), zone=zone)


def _zone_of(text: pa.Array, ticks: np.ndarray, clock: Clock) -> Zone:
    ends = pc.utf8_slice_codeunits(text, -len("+00:00"))
    codes, suffixes = Coded.of(ends if isinstance(ends, pa.ChunkedArray) else pa.chunked_array([ends]))
    offsets = np.array([offset_in(suffix) for suffix in suffixes.to_pylist()])
    return Zone.seen(ticks // 10**clock.decimals, offsets[codes])


def read_pattern(text: pa.Array, pattern: str) -> tuple[np.ndarray, Clock]:
    """Each distinct spelling is parsed once, by pandas: Arrow's strptime takes 30 February."""
    _check_pattern(pattern)
    codes, distinct = pd.factorize(text.to_pandas())
    moments = _parse(distinct, pattern)
    if moments.isna().any():
        raise _unknown_spelling(text, int(moments.isna()[codes].argmax()), f"does not fit the format {pattern}")
    if not re.search(_HAS_YEAR, pattern) and {1, 12} <= set(moments.month):
        raise InputError(f"the time format {pattern!r} has no year, and these times pass a new one: add the year")
    if "%y" in pattern and moments.year.min() < 1975 and moments.year.max() > 2060:
        raise InputError("years of two digits are read as 1969 to 2068, and these lie at both ends: write all four")
    ticks, clock = read_moments(pa.array(moments))
    zone = _zone_of(pa.array(distinct), ticks, clock) if pattern.endswith("%z") else clock.zone
    return ticks[codes], replace(clock, pattern=pattern, zone=zone)


def _check_pattern(pattern: str) -> None:
    """Against the slips that would give other times without an error."""
    has = set(re.findall("%(.)", pattern))
    for is_wrong, reason in (
        ({"p", "H"} <= has, "%H ignores AM and PM; write %I for the hour"),
        ("I" in has and "p" not in has, "%I is the hour before AM or PM; write %H, or add %p"),
        ("M" in has and not has & {"H", "I"}, "%M is the minute; write %m for the month"),
    ):
        if is_wrong:
            raise InputError(f"cannot use the time format {pattern!r}: {reason}")


def _parse(text: pd.Index, pattern: str) -> pd.DatetimeIndex:
    """Programs leave out a fraction of a second where it is 0, so it may be there or not."""
    if not re.search(_HAS_YEAR, pattern):  # Python 3.15 no longer assumes this one
        text, pattern = "1900 " + text, "%Y " + pattern

    def parse(pattern: str) -> pd.DatetimeIndex:
        return pd.to_datetime(text, format=pattern, errors="coerce", utc="%z" in pattern.lower())

    other = pattern.replace(".%f", "") if ".%f" in pattern else pattern.replace("%S", "%S.%f")
    try:
        moments = parse(pattern)
        if not moments.isna().any() or other == pattern:
            return moments
        others = parse(other)
    except (ValueError, re.error) as error:
        raise InputError(f"cannot use the time format {pattern!r}: {error}") from None
    unit = max(moments.unit, others.unit, key=lambda unit: DIGITS_OF_A_SECOND[unit])
    return moments.as_unit(unit).where(moments.notna(), others.as_unit(unit))


def _unknown_spelling(text: pa.Array, row: int, complaint: str) -> RowError:
    sample = text[row].as_py()
    fitting = fitting_patterns(sample, text)
    hint = " or ".join(f"'{pattern}'" for pattern in fitting)
    if len(fitting) > 1:
        return RowError(row, f"the time {sample!r} could be day or month first", f"give --time-format {hint}")
    remedy = f"give --time-format {hint}" if fitting else "mend it, or say how all are written with --time-format"
    return RowError(row, f"the time {sample!r} {complaint}", remedy)


def fitting_patterns(sample: str, text: pa.Array) -> list[str]:
    """Those that the sample suggests, and that fit the whole column."""
    tried = pd.Index(pc.unique(text)[:MOST_TRIED].to_pandas())
    return [pattern for pattern in _patterns_for(sample) if _parse(tried, pattern).notna().all()]


def _patterns_for(sample: str) -> list[str]:
    date, time = sample, ""
    if found := _TIME_OF_DAY.search(sample):
        seconds, _, half, zone = found.groups(default="")
        date = sample[: found.start()].rstrip(" ,T:")
        time = sample[len(date) : found.start()] + ("%I:%M" if half else "%H:%M") + ":%S" * bool(seconds)
        time += re.sub(r"\S+", "%p", half) + re.sub(r"\S+", "%Z" if zone.strip() in ("UTC", "GMT") else "%z", zone)
    if digits := re.fullmatch(r"\d\d?([/.-])\d\d?\1(\d{4}|\d\d)", date):
        year = "%Y" if len(digits[2]) == 4 else "%y"
        return [digits[1].join([*order, year]) + time for order in (("%d", "%m"), ("%m", "%d"))]
    if named := re.fullmatch(r"\d\d?([ /-]?)[A-Za-z]{3}\1(\d{4}|\d\d)", date):
        return [named[1].join(["%d", "%b", "%Y" if len(named[2]) == 4 else "%y"]) + time]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        guess = guess_datetime_format(date)
    return [guess + time] if guess and "%Y" in guess else []
