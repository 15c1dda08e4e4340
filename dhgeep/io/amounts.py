"""Reads a column of quantities, prices or ratings as floats, however a spreadsheet has dressed them."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.errors import RowError
from dhgeep.io.cells import Coded, matches
from dhgeep.io.numbers import NUMBER

NO_NUMBER = ("", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n")  # in lower case

# The groups of digits, and what stands before the decimals.
_STYLES = {
    (",", "."): r"^[+-]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][+-]?\d+)?$",
    (".", ","): r"^[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?$",
}
_UNDRESSING = {
    r"[\p{Sc}\pZ']": "",
    "\u2212": "-",
    r"^\((.+)\)$": r"-\1",
    r"^(\d.*)-$": r"-\1",
    "(?i)^true$": "1",
    "(?i)^false$": "0",
}


class DoubtfulCommaError(RowError):
    """The cells are numbers, but it cannot be told which."""


def is_among(text: pa.Array, words: Collection[str]) -> np.ndarray:
    """Or null."""
    return np.asarray(pc.is_in(text.fill_null(""), pa.array(["", *words], text.type)))


def says_nothing(text: pa.Array) -> np.ndarray:
    return is_among(pc.utf8_lower(text), NO_NUMBER)


def read_amounts(column: pa.ChunkedArray, missing: Collection[str] = ()) -> np.ndarray:
    """NaN for an empty cell, for NA and the like, and for one of `missing`."""
    kind = column.type
    if not missing and (pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind)):
        amounts = np.array(column.cast(pa.float64(), safe=False).fill_null(np.nan))
    elif pa.types.is_nested(kind):
        raise RowError(0, "a cell holds several values, where one number was expected")
    else:
        coded = Coded.of(column)
        amounts = _from_text(coded, missing)[coded.codes]
    if np.isinf(amounts).any():
        raise RowError(int(np.isinf(amounts).argmax()), "the number is infinite", "leave the cell empty")
    return amounts


def _from_text(coded: Coded, missing: Collection[str]) -> np.ndarray:
    written = text = coded.values
    is_gap = says_nothing(text) | is_among(text, missing)

    def refuse(is_bad: np.ndarray, complaint: str, remedy: str, kind: type[RowError] = RowError) -> RowError:
        row = int(is_bad[coded.codes].argmax())
        return kind(row, f"{written[coded.codes[row]].as_py()!r} {complaint}", remedy)

    if not (is_gap | matches(text, NUMBER)).all():
        text = pc.utf8_normalize(text, "NFKC")
        for pattern, replacement in _UNDRESSING.items():
            text = pc.replace_substring_regex(text, pattern, replacement)
        has_digits = matches(text, r"^[^eE]*\d")
        misfits = {marks: ~(is_gap | (has_digits & matches(text, pattern))) for marks, pattern in _STYLES.items()}
        fitting = [marks for marks, own in misfits.items() if not own.any()]
        if not fitting:
            is_bad = min(misfits.values(), key=np.count_nonzero)
            raise refuse(is_bad, "is not a number like the others", "mend it, or name it with --missing")
        if len(fitting) > 1 and (has_comma := matches(text, ",") & ~is_gap).any():
            complaint = "may have a decimal comma, or one for thousands"
            raise refuse(has_comma, complaint, "save the column without commas", DoubtfulCommaError)
        groups, point = fitting[0]
        text = pc.replace_substring(pc.replace_substring(text, groups, ""), point, ".")
    return np.array(pc.if_else(is_gap, "nan", text).cast(pa.float64()))
