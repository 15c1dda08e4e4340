"""Reads a table with a row for each node."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pydantic import Field, field_validator, model_validator

from dhgeep.errors import InputError, RowError, listed
from dhgeep.io.cells import matches
from dhgeep.io.columns import Column, Columns, Options, column_name, one_or_many, places_of
from dhgeep.io.formats import Table
from dhgeep.io.kinds import read_attribute, read_text
from dhgeep.io.spelling import ROUNDED
from dhgeep.io.tables import TableSource, open_table, place_of

log = logging.getLogger("dhgeep")


NAME = ""  # in place of an attribute's name: what people call the node
LAYOUT_OPTIONS = ("header", "delimiter", "quotes", "sheet", "missing")
MOST_ATTRIBUTES = 64  # of a node type


class NodeColumns(Options):
    """A [[nodes]] table. The options after `separator` are as for events."""

    type: str = Field(min_length=1)
    id: Column = "id"
    name: Column | None = None
    features: list[Column] = Field(default=[], max_length=MOST_ATTRIBUTES)
    separator: str | None = Field(default=None, min_length=1)  # between the items of a list
    header: bool | None = None
    delimiter: str | None = None
    quotes: bool | None = None
    sheet: str | None = None
    missing: list[str] = Field(default=[])

    _listed = field_validator("features", "missing", mode="before")(one_or_many)

    @model_validator(mode="after")
    def _has_a_use(self) -> "NodeColumns":
        if not self.described:
            raise ValueError("say which columns describe the nodes, with features or name")
        return self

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
    """`held` are the type's attributes so far. Blank rows are left out."""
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
                found[name] = read_text(cells[place], columns.missing)
            else:
                found[name] = read_attribute(
                    cells[place], columns.separator, columns.missing, held.get(name), partial(warn, place)
                )
        except RowError as error:
            raise refuse(place, error) from None
    ids = read_text(cells[id_place := place_of(table, columns.id)], columns.missing)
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
