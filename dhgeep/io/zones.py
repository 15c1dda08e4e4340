"""The offset from UTC in which times are shown, and in which one that names no zone is read."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from dhgeep.errors import InputError

SUFFIX = r"\s?(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)$"
SUMMER_TIME = 3600
MOST_CHANGES = 1000
_YEARS = (-9_000_000_000, 9_000_000_000)  # in seconds: those that every version of pandas can hold


@dataclass(frozen=True)
class Zone:
    """One with a name, or else the offsets that the data had: each holds until the next, in whatever row it stood."""

    name: str | None = None
    offsets: tuple[tuple[int, int], ...] = ()  # (Unix second, offset) of the first and last time with each

    @classmethod
    def named(cls, name: str) -> "Zone":
        try:
            pd.Timestamp(0, tz=name)
        except (KeyError, ValueError, OSError):
            raise InputError(f"no time zone {name!r}; write it like Europe/Paris, UTC or +02:00") from None
        return cls(name)

    @classmethod
    def seen(cls, seconds: np.ndarray, offsets: np.ndarray) -> "Zone":
        """UTC where the offsets are not those of one place and its summer time."""
        if offsets.min() == offsets.max():
            seconds, offsets = np.array([seconds.min(), seconds.max()]), offsets[[0, 0]]
        order = np.lexsort((offsets, seconds))
        changes = np.diff(offsets[order]) != 0
        if np.ptp(offsets) > SUMMER_TIME or changes.sum() > MOST_CHANGES:
            return cls("UTC")
        ends = order[np.append(True, changes) | np.append(changes, True)]
        return cls(None, tuple(zip(seconds[ends].tolist(), offsets[ends].tolist(), strict=True)))

    def joined(self, other: "Zone") -> "Zone":
        if self.name or other.name:
            return self if self.name else other
        return Zone.seen(*np.array(self.offsets + other.offsets).T)

    def offsets_at(self, seconds: np.ndarray, *, local: bool = False) -> np.ndarray:
        """In seconds, at Unix times, or at `local` ones. An hour that comes twice is taken for the first."""
        if self.name is None:
            starts, offsets = np.array(self.offsets).T
            return offsets[(np.searchsorted(np.sort(starts + local * offsets), seconds, "right") - 1).clip(min=0)]
        moments = pd.DatetimeIndex(seconds.clip(*_YEARS).astype("datetime64[s]"))
        if local:
            zoned = moments.tz_localize(self.name, ambiguous=np.ones(len(moments), bool), nonexistent="shift_forward")
        else:
            zoned = moments.tz_localize("UTC").tz_convert(self.name)
        return np.asarray(zoned.tz_localize(None) - zoned.tz_convert(None), "timedelta64[s]").astype(np.int64)


def split_zone(text: str) -> tuple[str, str]:
    """A date, and the zone after it. The end of a bare date such as 2024-01-02 is no offset."""
    found = re.search(SUFFIX, text[10:])
    return (text[: 10 + found.start()], found[0]) if found else (text, "")


def offset_in(text: str) -> int:
    """Of a text that ends in a zone."""
    found = re.search(r"([+-])(\d\d):?(\d\d)?$", text)
    return 0 if found is None else int(found[1] + "1") * (3600 * int(found[2]) + 60 * int(found[3] or 0))


def write_offset(offset: int, like: str) -> str:
    if like and offset == offset_in(like):
        return like
    hours, minutes = divmod(abs(offset) // 60, 60)
    colon = "" if re.search(r"\d{4}$", like) else ":"
    return f"{' ' * like.startswith(' ')}{'-' if offset < 0 else '+'}{hours:02}{colon}{minutes:02}"
