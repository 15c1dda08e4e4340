"""Reads a table with a row for each node. An attribute becomes numbers, lists of labels, or vectors."""

import logging
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from dhgeep.errors import InputError, RowError, listed
from dhgeep.io.amounts import DoubtfulCommaError, is_among, read_amounts, says_nothing
from dhgeep.io.cells import TEXT, Coded, as_text, matches, plain_column, trimmed
from dhgeep.io.columns import Column, Columns, column_name, one_or_many, places_of
from dhgeep.io.formats import Table
from dhgeep.io.numbers import NUMBER
from dhgeep.io.spelling import ROUNDED, without_point
from dhgeep.io.tables import TableSource, open_table, place_of

log = logging.getLogger("dhgeep")

Warn = Callable[[RowError], None]

NUMBERS, LABELS, VECTORS = pa.float64(), pa.large_list(TEXT), pa.large_list(pa.float32())
NAME = ""  # in place of an attribute's name: what people call the node
LAYOUT_OPTIONS = ("header", "delimiter", "quotes", "sheet", "missing")
MOST_ATTRIBUTES = 64  # of a node type
MOST_ODD = 0.1  # the share of a column of numbers that may be other text
_DATE = r"^\d{4}-\d\d-\d\d($|[ T])"


class NodeColumns(BaseModel):
    """A [[nodes]] table. The options after `separator` are as for events."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    type: str = Field(min_length=1)
    id: Column = "id"
    name: Column | None = None
    features: list[Column] = Field(default=[], max_length=MOST_ATTRIBUTES)
    separator: str | None = Field(default=None, min_length=1)  # between the items of a list
    header: bool | None = None
    delimiter: str | None = None
    quotes: bool | None = None
    sheet: str | None = None
    missing: list[str] = []

    _listed = field_validator("features", "missing", mode="before")(one_or_many)

    @model_validator(mode="after")
    def _has_a_use(self) -> "NodeColumns":
        if not self.described:
            raise ValueError("say which columns describe the nodes, with features or name")
        return self

    @classmethod
    def of(cls, **fields: Any) -> "NodeColumns":
        try:
            return cls(**fields)
        except ValidationError as error:
            raise InputError.from_validation(error, cls) from None

    @property
    def described(self) -> list[Column]:
        return [*self.features, *([] if self.name is None else [self.name])]

    def open(self, source: TableSource) -> Table:
        options = Columns.of(time=None, **self.model_dump(include=set(LAYOUT_OPTIONS)))
        return open_table(source, list(dict.fromkeys([self.id, *self.described])), options)

    def within(self, table: Table) -> "NodeColumns | None":
        """For a later table, which may change just some of the attributes. None if it is of another kind."""
        features = [column for column in self.features if places_of(table.names, column)]
        name = self.name if self.name is not None and places_of(table.names, self.name) else None
        fits = places_of(table.names, self.id) and (features or name is not None)
        return self.model_copy(update={"features": features, "name": name}) if fits else None


class NodeRows(NamedTuple):
    table: Table
    rows: np.ndarray  # their places in it
    ids: pa.Array
    columns: dict[str, pa.Array]
    reading: NodeColumns  # with the attributes' names for their places


def read_nodes(source: TableSource, columns: NodeColumns, held: Mapping[str, pa.Array]) -> NodeRows:
    """An attribute that is `held` already keeps its kind. Blank rows are left out."""
    table = columns.open(source)
    names = [column_name(table.names, column) for column in columns.features]
    places = dict(zip([*names, NAME], (place_of(table, column) for column in columns.described), strict=False))
    distinct = sorted({place_of(table, columns.id), *places.values()})
    cells = dict(zip(distinct, table.read(distinct), strict=True))

    def refuse(place: int, error: RowError) -> InputError:
        return InputError(f"{table.where(error.row)}, column {table.names[place].strip()!r}: {error}")

    def warn(place: int, error: RowError) -> None:
        log.warning("%s", refuse(place, error))

    found = {}
    for name, place in places.items():
        try:
            if name == NAME:
                found[name] = _text(cells[place], columns)
            else:
                found[name] = _typed(cells[place], columns, held.get(name), partial(warn, place))
        except RowError as error:
            raise refuse(place, error) from None
    ids = _text(cells[id_place := place_of(table, columns.id)], columns)
    is_blank = np.asarray(ids.is_null())
    has_something = np.any([own.is_valid() for own in found.values()], axis=0)
    if (is_blank & has_something).any():
        raise refuse(id_place, RowError(int((is_blank & has_something).argmax()), "the id is missing"))
    if pa.types.is_floating(cells[id_place].type) and (is_rounded := matches(ids, ROUNDED)).any():
        reason = "the id was kept as a float, which rounds long ids into one"
        raise refuse(id_place, RowError(int(is_rounded.argmax()), reason, "export the column as text or integers"))
    rows = np.flatnonzero(~is_blank)
    reading = columns.model_copy(update={"features": names})
    return NodeRows(table, rows, ids.take(rows), {name: own.take(rows) for name, own in found.items()}, reading)


def _text(column: pa.ChunkedArray, columns: NodeColumns) -> pa.Array:
    if pa.types.is_nested(column.type):
        raise RowError(0, "a cell holds several values, where one was expected")
    codes, values = Coded.of(column)
    return pc.if_else(is_among(values, columns.missing), None, values).take(codes)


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


def _typed(column: pa.ChunkedArray, columns: NodeColumns, held: pa.Array | None, warn: Warn) -> pa.Array:
    kind = None if held is None or held.null_count == len(held) else held.type
    if pa.types.is_struct(column.type) or pa.types.is_map(column.type):
        raise RowError(0, "a cell holds a record", "flatten it")
    is_plain = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
    if kind in (None, NUMBERS) and is_plain:
        return pa.array(read_amounts(column, columns.missing), from_pandas=True)
    if pa.types.is_nested(column.type) and kind != NUMBERS:
        lists = column.combine_chunks()
    else:
        text = pc.utf8_normalize(_text(column, columns), "NFKC")
        is_list = matches(text, r"^\[" + (f"|{re.escape(columns.separator)}" if columns.separator else "")).any()
        if (kind == NUMBERS or (kind is None and not is_list)) and (numbers := _numbers(text, warn)) is not None:
            return numbers
        if kind == NUMBERS:  # this names the cell at fault
            return pa.array(read_amounts(column, columns.missing), from_pandas=True)
        lists = _split(text, columns.separator)
    items, sizes = plain_column(lists.flatten()).combine_chunks(), pc.list_value_length(lists).fill_null(0).to_numpy()
    if pa.types.is_nested(items.type):
        raise RowError(0, "a cell holds lists within a list", "flatten it")
    if kind == VECTORS or (kind is None and _are_vectors(items, sizes)):
        return _vectors(items, sizes, None if kind is None else vector_length(held))
    items = without_point(trimmed(as_text(items)))
    is_real = ~is_among(items, columns.missing)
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


def reading_for(source: TableSource, readings: list[NodeColumns]) -> NodeColumns | None:
    """How to read a later table: like the earlier one that has most of its columns."""
    fitting: list[NodeColumns] = []
    for reading in readings:
        with suppress(InputError):  # it is written in another way than that one
            fitting += filter(None, [reading.within(table := reading.open(source))])
    best = [own for own in fitting if len(own.described) == max(len(other.described) for other in fitting)]
    if len(types := {own.type for own in best}) > 1:
        raise InputError(f"{table.label} may describe {listed(sorted(types))}: say which in a [[nodes]] table")
    return best[0] if best else None
