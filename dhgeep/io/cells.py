"""Turns a column of any type into text. Every id goes through here, whether from a table, a list or a query."""

import uuid
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.errors import InputError

Ids = str | int | Iterable[str | int]  # one or several; a number stands for its digits

TEXT = pa.large_string()


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(text, pattern).fill_null(False), bool)


def _bytes_of(text: pa.Array | pa.ChunkedArray) -> list[np.ndarray]:
    """A slice's include its neighbours'."""
    buffers = (chunk.buffers()[2] for chunk in getattr(text, "chunks", [text]))
    return [np.frombuffer(data, np.uint8) for data in buffers if data]


def may_contain(text: pa.Array | pa.ChunkedArray, character: str) -> bool:
    """Far quicker than a search of each value."""
    return any((own == ord(character)).any() for own in _bytes_of(text))


def trimmed(text: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    is_solid = all(own.view(np.int8).min() > ord(" ") for own in _bytes_of(text))  # all ASCII, and no white space
    return text if is_solid else pc.utf8_trim_whitespace(text)


def plain_column(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without the encodings and extension types that Arrow's functions do not all take."""
    if isinstance(column, pa.Array):
        column = pa.chunked_array([column])
    kind = column.type
    if pa.types.is_dictionary(kind):
        parts = [plain_column(chunk.dictionary).take(chunk.indices) for chunk in column.chunks]
        return pa.chunked_array([chunk for part in parts for chunk in part.chunks], None if len(column) else TEXT)
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name == "pandas.period":
            return plain_column(pa.array(pd.PeriodIndex(column.to_pandas()).to_timestamp()))
        return plain_column(pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type))
    if kind == pa.string_view() or pa.types.is_null(kind):
        return column.cast(TEXT)
    return column.cast(pa.large_binary()) if kind == pa.binary_view() else column


def column_of(cells: Sequence[Any] | pd.Series) -> pa.ChunkedArray:
    """Python's or pandas' values. Where they are of several types, as in the ids 7 and "a7", all become text."""
    if not isinstance(cells, pd.Series):
        cells = pd.Series(cells, dtype=object)
    if cells.dtype != object or pd.api.types.infer_dtype(cells) == "string":
        try:
            return plain_column(pa.array(cells))
        except (pa.ArrowException, TypeError) as error:
            raise InputError(f"cannot read a column of {cells.dtype}: {error}") from None
    # Arrow would give all times the zone of the first.
    kinds = pd.Series([(type(cell), str(getattr(cell, "tzinfo", None))) for cell in cells]).mask(cells.isna().array)
    codes, distinct = pd.factorize(kinds)
    if len(distinct) <= 1:
        return _of_one_type(cells)
    text = np.full(len(cells), None)
    for code in range(len(distinct)):
        text[codes == code] = as_text(_of_one_type(cells[codes == code])).to_numpy(zero_copy_only=False)
    return pa.chunked_array([pa.array(text, TEXT)])


def _of_one_type(cells: pd.Series) -> pa.ChunkedArray:
    first = next(iter(cells.dropna()), None)
    if isinstance(first, pd.Period):
        cells = cells.map(pd.Period.to_timestamp, na_action="ignore")
    try:
        return plain_column(pa.array(cells))
    except (pa.ArrowException, OverflowError):  # such as an integer of 20 digits
        return plain_column(pa.array(cells.map(str, na_action="ignore"), TEXT))


def as_text(values: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Each value as it is usually written. A float too large to tell neighbouring integers apart gets an exponent."""
    kind = values.type
    if pa.types.is_floating(kind):
        return _floats_as_text(values.to_numpy(zero_copy_only=False))
    if pa.types.is_decimal(kind):
        digits = (None if value is None else f"{value:f}" for value in values.to_pylist())
        return pa.array([text.rstrip("0").rstrip(".") if text and "." in text else text for text in digits], TEXT)
    if pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_fixed_size_binary(kind):
        return pa.array([None if value is None else _bytes_as_text(value) for value in values.to_pylist()], TEXT)
    if pa.types.is_timestamp(kind) and kind.tz:  # Arrow writes +0100, and older versions know no zone +01:00
        return pa.array(values.to_pandas().map(str, na_action="ignore").astype(object), TEXT)
    try:
        return values.cast(TEXT)
    except pa.ArrowException:
        raise InputError(f"values of the type {kind} cannot be read as text") from None


def _floats_as_text(numbers: np.ndarray) -> pa.Array:
    """pandas makes floats of integer ids beside a gap."""
    is_large = np.abs(numbers) >= 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
    is_whole = (numbers == np.floor(numbers)) & ~is_large
    text = pa.array(np.where(is_whole, numbers, 0).astype(np.int64), mask=np.isnan(numbers)).cast(TEXT)
    others = ~is_whole & ~np.isnan(numbers)
    written = [
        np.format_float_scientific(number, trim="0") if large else str(number)
        for number, large in zip(numbers[others], is_large[others], strict=True)
    ]
    return pc.replace_with_mask(text, pa.array(others), pa.array(written, TEXT))


def _bytes_as_text(value: bytes) -> str:
    text = value.decode(errors="surrogateescape")
    if text.isprintable():
        return text
    return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.hex()


def ids_as_text(ids: Any) -> list[str]:
    """The `Ids` that a query names, in a list, an array, a tensor or a column."""
    if isinstance(ids, pa.Array | pa.ChunkedArray):
        column = plain_column(ids)
    elif isinstance(ids, str | bytes) or not isinstance(ids, Iterable) or getattr(ids, "ndim", 1) == 0:
        return ids_as_text([getattr(ids, "item", lambda: ids)()])
    elif isinstance(ids, np.ndarray | pd.Series | pd.Index) and ids.ndim == 1:
        column = column_of(pd.Series(ids))
    else:
        cells = ids.tolist() if hasattr(ids, "tolist") else list(ids)
        if all(isinstance(cell, str) for cell in cells):
            return cells
        column = column_of(cells)
    return as_text(column).fill_null("").to_pylist()


class Coded(NamedTuple):
    """A column as its distinct values, so that text is examined once a value instead of once a row."""

    codes: np.ndarray
    values: pa.Array  # text without padding; the same text may stand in it twice

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Coded":
        coded = column.dictionary_encode(null_encoding="encode").combine_chunks()
        return cls(coded.indices.to_numpy(zero_copy_only=False), trimmed(as_text(coded.dictionary)))

    def take(self, rows: np.ndarray) -> "Coded":
        return Coded(self.codes[rows], self.values)
