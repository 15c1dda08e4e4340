"""The conditions of `where`: how they are written, and which rows meet them."""

import operator
import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.errors import InputError, RowError
from dhgeep.io.bounds import to_tick
from dhgeep.io.cells import TEXT, Coded, matches
from dhgeep.io.clock import Clock
from dhgeep.io.dates import ISO_START, fitting_patterns, read_pattern
from dhgeep.io.numbers import NUMBER
from dhgeep.io.spelling import without_point

_OPERATORS = {
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}
_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`|[\u2018\u201c][^\u2019\u201d]*[\u2019\u201d]"""
# A value reaches to the last `and` or `or` before the next operator, so it may hold those words itself.
_COMPARISON = re.compile(
    rf"\s*(?P<column>{_QUOTED}|[^<>=]+?)\s*(?P<operator>==|!=|<>|>=|<=|=|>|<)\s*(?P<value>{_QUOTED}|[^<>=]+)"
    r"(?:\s*\Z|(?P<joint>\s+(?:and|or)\s+|\s*(?<![&|])(?:&&?|\|\|?)\s*)(?=[^<>=]+[<>=]))",
    re.I,
)
_DECIMAL = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]\d+)?$"  # but 1E5 may be a code
_DATE = r"^\d{4}-\d\d-\d\d|^\d\d?[/.-]\d\d?[/.-]\d{4}"
_SORTS_AS_TEXT = r"^0000[^0.,]|^00:00|^[A-Za-z]+0+$"  # with 0 for each digit: 2024-02, 12:00 and B3, but not 4.5
_PADDED = r"^0\d"
_DRESSED_NUMBER = r"^[-(]?\p{Sc}\s?-?\d|^-?[\d.]+(,\d+)+(\.\d+)?$|^-?[\d.,]+\s?(%|\p{Sc})$"
_TRUTH = {"true": "1", "false": "0"}

ReadTimes = Callable[[pa.Array], tuple[np.ndarray, Clock]]


class Comparison(NamedTuple):
    column: str
    operator: str
    value: str
    is_quoted: bool

    def __str__(self) -> str:
        return f"{self.column} {self.operator} {self.value}"


Condition = list[list[Comparison]]  # it holds if all of any one list do


def parse_condition(text: str) -> Condition:
    """Reads `a > 1 and b == x or c < 2`, in which `and` binds first."""
    alternatives: Condition = [[]]
    position = 0
    while found := _COMPARISON.match(text, position):
        (column, _), (value, is_quoted) = _unquoted(found["column"]), _unquoted(found["value"])
        if not is_quoted and (not value or value.count("(") != value.count(")")):
            break
        sign = {"=": "==", "<>": "!="}.get(found["operator"], found["operator"])
        alternatives[-1].append(Comparison(column, sign, value, is_quoted))
        if found["joint"] is None:
            return alternatives
        if found["joint"].strip().lower() in ("or", "|", "||"):
            alternatives.append([])
        position = found.end()
    raise InputError(
        f"cannot read the condition {text!r}: write it like \"rating >= 4 and kind == 'sale'\", without brackets"
    )


def _unquoted(text: str) -> tuple[str, bool]:
    text = text.strip()
    return (text[1:-1], True) if re.fullmatch(_QUOTED, text) else (text, False)


def compare(
    comparison: Comparison, cells: Coded, gaps: np.ndarray, role: str | None, read_times: ReadTimes, is_first: bool
) -> np.ndarray:
    """Whether each row meets it; anything where its cell is a gap. `gaps` marks those among the distinct values.

    `role` is the column's part in an event, if it has one. `is_first` is False for an update's file.
    """
    present = np.flatnonzero(~gaps)
    met, values = np.zeros(len(gaps), bool), cells.values.take(present)
    if len(present) == 0:
        return met[cells.codes]
    try:
        if role == "time":
            met[present] = _compare_times(comparison, *read_times(values))
        elif role is None and re.match(_DATE, comparison.value) and matches(values, _DATE).all():
            met[present] = _compare_times(comparison, *_read_other_times(comparison, values, read_times))
        elif comparison.operator in ("==", "!="):
            equal = _equal(comparison, values, is_id=role is not None)
            if is_first and not equal.any():
                _check_absent(comparison, values)
            met[present] = equal == (comparison.operator == "==")
        else:
            met[present] = _ordered(comparison, values, read_times, is_first)
    except RowError as error:
        error.row = int((cells.codes == present[error.row]).argmax())
        raise
    return met[cells.codes]


def _read_other_times(comparison: Comparison, values: pa.Array, read_times: ReadTimes) -> tuple[np.ndarray, Clock]:
    """A second column of dates, written like the time column or in the one way that fits it and the value."""
    try:
        return read_times(values)
    except RowError as error:
        value = [] if re.match(ISO_START, comparison.value) else [comparison.value]
        patterns = fitting_patterns(values[0].as_py(), pa.concat_arrays([pa.array(value, TEXT), values]))
        if len(patterns) != 1:
            raise RowError(error.row, error.reason, f"write this column in ISO to apply {comparison}") from None
        return read_pattern(values, patterns[0])


def _compare_times(comparison: Comparison, ticks: np.ndarray, clock: Clock) -> np.ndarray:
    try:
        first, last = (to_tick(clock, comparison.value, round_up=up) for up in (True, False))
    except InputError as error:
        raise InputError(f"cannot apply {comparison}: {error}") from None
    return _OPERATORS[comparison.operator]((ticks > last).astype(int) - (ticks < first), 0)


def _compare_numbers(comparison: Comparison, values: pa.Array) -> np.ndarray:
    numbers, bound = values.cast(pa.float64()).to_numpy(), float(comparison.value)
    signs = (numbers > bound).astype(int) - (numbers < bound)
    for place in np.flatnonzero(signs == 0):  # a float cannot tell long integers apart
        signs[place] = Decimal(values[place].as_py()).compare(Decimal(comparison.value))
    return _OPERATORS[comparison.operator](signs, 0)


def _equal(comparison: Comparison, values: pa.Array, is_id: bool) -> np.ndarray:
    """4 equals 4.0. Among ids, or where it is written 007, it does not equal 7."""
    wanted = comparison.value
    if wanted.lower() in _TRUTH or (wanted in _TRUTH.values() and not is_id):
        spellings = next([word, digit] for word, digit in _TRUTH.items() if wanted.lower() in (word, digit))
        truths = np.asarray(pc.is_in(pc.utf8_lower(values), pa.array(spellings, TEXT)))
    else:
        truths = np.zeros(len(values), bool)
    as_written = np.asarray(pc.equal(without_point(values), without_point(pa.array([wanted], TEXT))[0]))
    if is_id or comparison.is_quoted or not re.match(_DECIMAL, wanted) or re.match(_PADDED, wanted):
        return as_written | truths
    if (dressed := matches(values, _DRESSED_NUMBER)).any():
        raise _not_a_number(comparison, values, dressed)
    numeric = matches(values, _DECIMAL)
    if as_written.any():  # then 007 beside 7 is another code
        numeric &= ~matches(values, _PADDED)
    numeric[numeric.copy()] = _compare_numbers(comparison._replace(operator="=="), values.filter(numeric))
    return numeric | truths


def _check_absent(comparison: Comparison, values: pa.Array) -> None:
    """No cell has the value. That is a slip if one has it in another case, or it could be no cell of this column."""
    wanted, remedy = comparison.value, "put it in quotes if it is meant as it stands"
    if comparison.is_quoted:
        return
    if len(alike := values.filter(pc.equal(pc.utf8_lower(values), wanted.lower()))):
        raise InputError(f"cannot apply {comparison}: the column writes it {alike[0].as_py()!r}; {remedy}")
    if re.search(r"\s(and|or)\s|[,|]", wanted, re.I):
        raise InputError(f"cannot apply {comparison}: no cell is {wanted!r}; name the column in each part, or {remedy}")
    if not re.match(NUMBER, wanted) and matches(values, NUMBER).all():
        raise InputError(f"cannot apply {comparison}: the column holds numbers, and {wanted!r} is none; {remedy}")


def _ordered(comparison: Comparison, values: pa.Array, read_times: ReadTimes, is_first: bool) -> np.ndarray:
    wanted, numeric = comparison.value, matches(values, NUMBER)
    if re.match(NUMBER, wanted):
        if not numeric.all():
            raise _not_a_number(comparison, values, ~numeric)
        return _compare_numbers(comparison, values)
    if numeric.all():
        raise InputError(f"cannot apply {comparison}: {wanted!r} is not a number; write it like 50 or 4.5")
    shape = re.sub(r"\d", "0", wanted)
    is_fixed_width = pc.all(pc.equal(pc.replace_substring_regex(values, r"\d", "0"), shape)).as_py()
    if is_fixed_width and re.match(_SORTS_AS_TEXT, shape):
        return _OPERATORS[comparison.operator](values.to_numpy(zero_copy_only=False), wanted)
    if re.search(r"\d{4}|\d[/.-]\d+[/.-]\d", wanted) and not re.fullmatch(r"[^\W\d]+\d+", wanted):
        return _compare_times(comparison, *_read_other_times(comparison, values, read_times))
    if not (wanted[:1].isalpha() and (comparison.is_quoted or not is_first)):
        remedy = "put it in quotes to compare by the alphabet" if wanted[:1].isalpha() else "write it like 50 or 4.5"
        raise InputError(f"cannot apply {comparison}: {wanted!r} is not a number or a time; {remedy}")
    return _OPERATORS[comparison.operator](values.to_numpy(zero_copy_only=False), wanted)


def _not_a_number(comparison: Comparison, values: pa.Array, bad: np.ndarray) -> RowError:
    value = values[int(bad.argmax())].as_py()
    remedy = "write it like 50 or 4.5, or name it with --missing"
    return RowError(int(bad.argmax()), f"{value!r} is not a number, which {comparison} needs", remedy)
