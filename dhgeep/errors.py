"""Errors whose message is written for the user. The CLI prints them as one line."""

import re
from collections.abc import Iterable

from pydantic import BaseModel, ValidationError

CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f]"  # all but tab and line feed


class DhgeepError(Exception):
    """Something that the user can put right."""


class InputError(DhgeepError, ValueError):
    """A file, an argument or a setting that cannot be used."""

    @classmethod
    def from_validation(cls, error: ValidationError, model: type[BaseModel]) -> "InputError":
        fault = error.errors()[0]
        reason = fault["msg"].removeprefix("Value error, ")
        if not fault["loc"]:
            return cls(reason)
        if fault["type"] == "extra_forbidden":
            return cls(f"no option {fault['loc'][0]!r}; choose from {listed(model.model_fields, 99)}")
        return cls(f"{fault['loc'][0]}: {reason[0].lower()}{reason[1:]}, got {fault['input']!r}")


class RowError(InputError):
    """A bad value in a column. The reader of the table adds the file, the line and the column's name."""

    def __init__(self, row: int, reason: str, remedy: str = "") -> None:
        super().__init__(f"{reason}: {remedy}" if remedy else reason)
        self.row, self.reason = row, reason


class EmptyError(InputError):
    """A table without a single event."""


class PeerError(DhgeepError):
    """Another process of the group has gone."""


class DivergenceError(DhgeepError):
    """The loss or the weights stopped being finite."""


def listed(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, cut short where there are many."""
    items = [str(name) for name in names]
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")


def printable(text: str) -> str:
    """With the characters that a terminal would obey, such as ESC, written as escapes."""
    return re.sub(CONTROL, lambda found: found[0].encode("unicode_escape").decode(), text)
