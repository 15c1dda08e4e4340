"""Tells what a column of attributes holds, and reads it as numbers, as lists of labels or as vectors."""

import re
from collections.abc import Callable, Collection

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.errors import RowError
from dhgeep.io.amounts import DoubtfulCommaError, is_among, read_amounts, says_nothing
from dhgeep.io.cells import TEXT, Coded, as_text, matches, plain_column, trimmed
from dhgeep.io.numbers import NUMBER
from dhgeep.io.spelling import without_point

Warn = Callable[[RowError], None]

NUMBERS, LABELS, VECTORS = pa.float64(), pa.large_list(TEXT), pa.large_list(pa.float32())
MOST_ODD = 0.1  # the share of a column of numbers that may be other text
_DATE = r"^\d{4}-\d\d-\d\d($|[ T])"


def read_text(column: pa.ChunkedArray, missing: Collection[str]) -> pa.Array:
    if pa.types.is_nested(column.type):
        raise RowError(0, "a cell holds several values, where one was expected")
    codes, values = Coded.of(column)
    return pc.if_else(is_among(values, missing), None, values).take(codes)


def _numbers(text: pa.Array, warn: Warn) -> pa.Array | None:
    """None unless nearly all cells are numbers, or dates, which count as Unix seconds. The few others are missing."""
    is_gap = says_nothing(text)
    is_odd = ~is_gap & ~matches(text, NUMBER) & ~matches(text, _DATE) & ~matches(text, r"^[^\pL#]*\pN[^\pL]*$")
    if is_odd.sum() > MOST_ODD * (~is_gap).sum():
        return None
    usable = pc.if_else(is_gap | is_odd, None, text)
    try:
        if matches(usable, _DATE).any():
            numbers = pc.utf8_slice_codeunits(usable, 0, 10).cast(pa.timestamp("s")).cast(pa.int64()).cast(NUMBERS)
        else:
            numbers = pa.array(read_amounts(pa.chunked_array([usable])), from_pandas=True)
    except DoubtfulCommaError:
        raise
    except (RowError, pa.ArrowInvalid):
        return None
    if is_odd.any():
        row = int(is_odd.argmax())
        warn(RowError(row, f"{text[row].as_py()!r} is no number; {is_odd.sum():,} such cells count as missing"))
    return numbers


def read_attribute(
    column: pa.ChunkedArray, separator: str | None, missing: Collection[str], held: pa.Array | None, warn: Warn
) -> pa.Array:
    """One that is `held` already keeps its kind."""
    kind = None if held is None or held.null_count == len(held) else held.type
    if pa.types.is_struct(column.type) or pa.types.is_map(column.type):
        raise RowError(0, "a cell holds a record", "flatten it")
    is_plain = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    if kind in (None, NUMBERS) and is_plain:
        return pa.array(read_amounts(column, missing), from_pandas=True)
    if pa.types.is_nested(column.type) and kind != NUMBERS:
        lists = column.combine_chunks()
    else:
        text = pc.utf8_normalize(read_text(column, missing), "NFKC")
        is_list = matches(text, r"^\[" + (f"|{re.escape(separator)}" if separator else "")).any()
        if (kind == NUMBERS or (kind is None and not is_list)) and (numbers := _numbers(text, warn)) is not None:
            return numbers
        if kind == NUMBERS:  # this names the cell at fault
            return pa.array(read_amounts(column, missing), from_pandas=True)
        lists = _split(text, separator)
    items, sizes = plain_column(lists.flatten()).combine_chunks(), pc.list_value_length(lists).fill_null(0).to_numpy()
    if pa.types.is_nested(items.type):
        raise RowError(0, "a cell holds lists within a list", "flatten it")
    if kind == VECTORS or (kind is None and _are_vectors(items, sizes)):
        return _vectors(items, sizes, None if kind is None else vector_length(held))
    items = without_point(trimmed(as_text(items)))
    is_real = ~is_among(items, missing)
    sizes = np.bincount(np.repeat(np.arange(len(sizes)), sizes)[is_real], minlength=len(sizes))
    return as_lists(items.filter(is_real), sizes)


def _split(text: pa.Array, separator: str | None) -> pa.Array:
    """Also a list or an array that Python or JSON has written out."""
    if not pc.all(pc.match_substring_regex(text, r"(?s)^\[.*\]$")).as_py():
        return pc.split_pattern(text, separator) if separator else as_lists(text.drop_null(), np.array(text.is_valid()))
    inner = pc.replace_substring_regex(text, r"""^\[\s*['"]?|['"]?\s*\]$""", "")
    between = r"""['"]\s*,?\s*['"]""" if matches(text, r"""^\[\s*['"]""").any() else r"\s*,\s*|\s+"
    return pc.split_pattern_regex(pc.if_else(pc.equal(inner, ""), None, inner), between)


def _are_vectors(items: pa.Array, sizes: np.ndarray) -> bool:
    """Whole numbers are codes, unless the lists are of one length and say some things twice."""
    is_numeric = pa.types.is_floating(items.type) or pa.types.is_integer(items.type)
    if sizes.max(initial=0) < 2 or not (is_numeric or matches(trimmed(as_text(items)), NUMBER).all()):
        return False
    numbers = read_amounts(pa.chunked_array([items]))
    if (numbers % 1 > 0).any():
        return True
    is_even = len(set(sizes[sizes > 0])) == 1
    return is_even and bool((np.diff(np.sort(numbers.reshape(-1, sizes.max()))) == 0).any())


def _vectors(items: pa.Array, sizes: np.ndarray, length: int | None) -> pa.Array:
    length = length or int(np.bincount(sizes[sizes > 0]).argmax())
    if (is_odd := (sizes > 0) & (sizes != length)).any():
        raise RowError(int(is_odd.argmax()), f"the vector has {sizes[is_odd][0]} numbers, and the others {length}")
    try:
        numbers = read_amounts(pa.chunked_array([items]))
    except RowError as error:
        raise RowError(int(np.flatnonzero(sizes)[error.row // length]), error.reason) from None
    return as_lists(pa.array(numbers, pa.float32()), sizes)


def as_lists(items: pa.Array, sizes: np.ndarray) -> pa.Array:
    """An empty one is missing."""
    return pa.LargeListArray.from_arrays(np.append(0, sizes.cumsum()), items, mask=pa.array(sizes == 0))


def vector_length(column: pa.Array) -> int:
    return pc.max(pc.list_value_length(column)).as_py() or 0
