"""The user's times, and the int64 ticks that stand for them."""

import calendar
import re
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Literal

import numpy as np
import pandas as pd

from dhgeep.errors import InputError
from dhgeep.io.zones import Zone, split_zone, write_offset

STATIC = -(2**63)  # the time of an edge that has none
LIMIT = 2**62  # ticks stay below it, so that any two can be subtracted

Unit = Literal["number", "year", "s", "ms", "us", "ns"]

DIGITS_OF_A_SECOND: dict[Unit, int] = {"s": 0, "ms": 3, "us": 6, "ns": 9}
SECONDS_IN = {"y": 31_557_600, "w": 604_800, "d": 86_400, "h": 3600, "min": 60, "s": 1}
ISO = "iso"


@dataclass(frozen=True)
class Clock:
    """A tick is 10**-decimals of the unit. Dates count in Unix seconds."""

    unit: Unit = "number"
    decimals: int = 0
    pattern: str | None = None  # how dates are written; None where times are plain numbers
    zone: Zone | None = None  # for dates that have one

    def shift_from(self, other: "Clock") -> int:
        """The power of ten that turns the other clock's ticks into this one's."""
        digits = [clock.decimals + DIGITS_OF_A_SECOND.get(clock.unit, 0) for clock in (self, other)]
        return digits[0] - digits[1]

    def covering(self, other: "Clock") -> "Clock":
        """This clock, made fine enough for the other's times too."""
        if (self.unit in DIGITS_OF_A_SECOND) != (other.unit in DIGITS_OF_A_SECOND):
            raise InputError(
                f"times of two kinds cannot be mixed: {self.kind} and {other.kind}; "
                "if they are of one kind, name it with --time-format"
            )
        if self.pattern and other.pattern and (self.zone is None) != (other.zone is None):
            remedy = "say where the latter were taken with --time-zone"
            raise InputError(f"dates with a time zone and dates without one cannot be mixed: {remedy}")
        zone = self.zone.joined(other.zone) if self.zone and other.zone else self.zone
        return replace(self, decimals=self.decimals - min(0, self.shift_from(other)), zone=zone)

    def convert(self, ticks: np.ndarray, other: "Clock") -> np.ndarray:
        """The other clock's ticks on this one, which must cover it."""
        factor = 10 ** self.shift_from(other)
        if factor > 1 and len(ticks) and int(np.abs(ticks).max()) * factor >= LIMIT:
            raise InputError("times span too wide a range for their precision; round them")
        return ticks * factor if factor > 1 else ticks

    @property
    def kind(self) -> str:
        return "dates" if self.pattern else {"number": "numbers", "year": "years"}.get(self.unit, "Unix times")

    def numbers(self, ticks: np.ndarray) -> np.ndarray:
        """Ticks in the clock's unit: integers, or floats where there are fractions."""
        if not self.decimals:
            return ticks
        whole, fraction = np.divmod(ticks, 10**self.decimals)
        return np.where(np.abs(ticks) < 2**53, ticks / 10**self.decimals, whole + fraction / 10**self.decimals)

    def show(self, ticks: np.ndarray) -> np.ndarray:
        """Ticks as the user wrote them."""
        if self.pattern is None:
            return self.numbers(ticks)
        unit = next(unit for unit, digits in DIGITS_OF_A_SECOND.items() if digits >= self.decimals)
        offsets = self.zone.offsets_at(ticks // 10**self.decimals) if self.zone else np.zeros(len(ticks), int)
        local = ticks + offsets * 10**self.decimals
        moments = (local * 10 ** (DIGITS_OF_A_SECOND[unit] - self.decimals)).astype(f"datetime64[{unit}]")
        shown = np.empty(len(ticks), object)
        for offset in np.unique(offsets).tolist():
            shown[offsets == offset] = self._write(self.pattern, moments[offsets == offset], offset)
        return shown

    def _write(self, pattern: str, moments: np.ndarray, offset: int) -> list[str]:
        if not pattern.startswith(ISO):
            pattern = pattern.replace("%z", write_offset(offset, "+0000"))
            pattern = pattern.replace("%Z", write_offset(offset, "UTC"))
            return pd.DatetimeIndex(moments).strftime(pattern).tolist()
        # An ISO pattern carries a sample, whose length, separator and way of writing the zone are kept.
        sample, suffix = split_zone(pattern.removeprefix(ISO))
        text = np.datetime_as_string(moments)
        if len(sample) <= 10:
            text = np.where(moments == moments.astype("datetime64[D]"), np.datetime_as_string(moments, "D"), text)
        suffix = write_offset(offset, suffix) if suffix else ""
        return [t.replace("T", sample[10:11] or " ") + suffix for t in text]

    def show_one(self, tick: int) -> Any:
        return self.show(np.array([tick])).tolist()[0]

    def in_words(self, tick: int, with_time_of_day: bool = False) -> str:
        """For people, such as `3 May 2024`, also where the data has Unix times."""
        if self.unit not in DIGITS_OF_A_SECOND:
            return str(self.show_one(tick))
        seconds = int(tick) // 10 ** (self.decimals + DIGITS_OF_A_SECOND[self.unit])
        local = seconds + (int(self.zone.offsets_at(np.array([seconds]))[0]) if self.zone else 0)
        year, month, day, time = re.split(r"(?<=\d)[-T]", str(np.datetime64(local, "s")))
        return f"{int(day)} {calendar.month_name[int(month)]} {year}" + f" {time[:5]}" * with_time_of_day

    @property
    def _ticks_a_second(self) -> Decimal | None:
        if self.unit == "year":
            return Decimal(10**self.decimals) / SECONDS_IN["y"]
        digits = DIGITS_OF_A_SECOND.get(self.unit)
        return None if digits is None else Decimal(10 ** (digits + self.decimals))

    def duration(self, length: float | str) -> float:
        """Ticks in `7d`, `12h`, `30min`, `45s`, `2w` or `1y`; a bare number is in the data's own unit."""
        match = re.fullmatch(r"\s*(\d+\.?\d*(?:e[+-]?\d{1,2})?|\.\d+)\s*(y|w|d|h|min|s)?\s*", str(length))
        if not match or not float(match[1]):
            raise InputError(f"cannot read the length of time {length!r}: write 7d, 12h, 30min, 1y or a number above 0")
        if not match[2]:
            if self.pattern:
                raise InputError(f"the data's times are dates, so {length!r} needs a unit: {length}d, {length}h, ...")
            ticks = Decimal(match[1]) * 10**self.decimals
        elif self._ticks_a_second is None:
            raise InputError(f"the data's times have no known unit: give {length!r} as a bare number")
        else:
            ticks = Decimal(match[1]) * SECONDS_IN[match[2]] * self._ticks_a_second
        if ticks >= LIMIT:
            raise InputError(f"the length of time {length!r} is beyond what the data's times can express")
        return float(ticks)

    @property
    def ticks_a_day(self) -> float:
        return self.duration("1d")

    @property
    def waiting_unit(self) -> float:
        """The ticks in which waits are given: a day where times are dates or Unix times, else the data's own unit."""
        return self.duration("1d" if self.unit in DIGITS_OF_A_SECOND else 1)

    def write_duration(self, ticks: float) -> str:
        """What `duration` reads back, rounded to whole days or hours where it is that long."""
        if self._ticks_a_second is None or self.unit == "year":
            return str(ticks / 10**self.decimals)
        seconds = ticks / float(self._ticks_a_second)
        name = next((name for name in ("d", "h") if seconds >= 2 * SECONDS_IN[name]), None)
        return f"{round(seconds / SECONDS_IN[name])}{name}" if name else f"{seconds}s"

    def show_duration(self, ticks: float) -> str:
        """A length of time for people, such as `3.5 d`."""
        if self._ticks_a_second is None or self.unit == "year":
            return f"{ticks / 10**self.decimals:.3g}" + (" y" if self.unit == "year" else "")
        seconds = ticks / float(self._ticks_a_second)
        name = next((name for name, size in SECONDS_IN.items() if seconds >= size and name != "w"), "s")
        return f"{seconds / SECONDS_IN[name]:.3g} {name}"
