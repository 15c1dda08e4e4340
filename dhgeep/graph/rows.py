"""Picks the rows of one table that are events, and reads their parts."""

import logging
import operator
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.errors import InputError, RowError, listed
from dhgeep.graph.clock import STATIC, Clock
from dhgeep.graph.columns import Columns
from dhgeep.graph.schema import Relation
from dhgeep.graph.tables import Table, TableSource, open_table, place_of
from dhgeep.graph.times import read_times

log = logging.getLogger("dhgeep")

_COMPARISONS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
}


class Coded(NamedTuple):
    """A column as its distinct values, so that text is examined once a value instead of once a row."""

    codes: np.ndarray
    values: pa.Array

    @classmethod
    def of(cls, column: pa.ChunkedArray) -> "Coded":
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        coded = column.dictionary_encode(null_encoding="encode").combine_chunks()
        values = coded.dictionary
        if pa.types.is_floating(values.type):  # pandas makes floats of integer ids beside a gap
            values = pa.array(
                [None if v is None or v != v else f"{v:.0f}" if v.is_integer() else str(v) for v in values.to_pylist()]
            )
        return cls(coded.indices.to_numpy(zero_copy_only=False), values.cast(pa.large_string()))

    def take(self, rows: np.ndarray) -> "Coded":
        return Coded(self.codes[rows], self.values)


class Rows:
    """`relation` numbers each row's relation in `relations`; `ticks` is STATIC where that has no times."""

    def __init__(self, table: Table, columns: Columns) -> None:
        self.table, self.columns = table, columns
        self.places = {role: place_of(table, column) for role, column in columns.used.items()}
        distinct = sorted(set(self.places.values()))
        read = dict(zip(distinct, table.read(distinct), strict=True))
        cells = {role: read[place] for role, place in self.places.items()}
        del read
        times = cells.pop("time", None)
        self.origin = np.arange(len(cells["src"]))  # each row's place in the table
        self.parts = {role: self._coded(role, cells.pop(role)) for role in list(cells)}

        gaps = {role: self._gaps(part.values)[part.codes] for role, part in self.parts.items()}
        untimed = np.ones(len(self.origin), bool) if times is None else self._gaps(times)
        blank = reduce(operator.and_, gaps.values(), untimed)
        kept = ~blank & self._meets_conditions(gaps)
        if unwanted := int((~kept & ~blank).sum()):
            log.info("%s: %s rows do not meet %s", table.label, f"{unwanted:,}", " and ".join(columns.where))
        self.relation, self.relations = self._number_relations()
        timed = np.bincount(self.relation[kept & ~untimed], minlength=len(self.relations)) > 0
        # A relation with no times at all is static. One with some must have them all.
        gaps["time"] = untimed & timed[self.relation]
        kept &= ~self._incomplete({role: gap & kept for role, gap in gaps.items()})

        self.ticks, self.clock = self._read_times(times, kept & ~untimed)
        if not kept.all():
            self._take(np.flatnonzero(kept))
        for role, separator in (("src", columns.src_separator), ("dst", columns.dst_separator)):
            if separator:
                self._split(role, separator)

    def _coded(self, role: str, column: pa.ChunkedArray) -> Coded:
        if pa.types.is_nested(column.type):
            separator = getattr(self.columns, f"{role}_separator", None)
            if not separator:
                raise InputError(
                    f"{self.table.label}: the column {self._name(role)} holds lists; give {role}_separator"
                )
            column = pc.binary_join(column.cast(pa.list_(pa.string())), separator)
        return Coded.of(column)

    def _name(self, role: str) -> str:
        return repr(self.table.names[self.places[role]].strip())

    @contextmanager
    def _locating(self, role: str, rows: np.ndarray | None = None) -> Iterator[None]:
        try:
            yield
        except RowError as error:
            row = self.origin[error.row if rows is None else rows[error.row]]
            raise InputError(f"{self.table.where(int(row))}, column {self._name(role)}: {error}") from None

    def _gaps(self, values: pa.Array) -> np.ndarray:
        gaps = values.is_null(nan_is_null=True)
        if self.columns.missing or pa.types.is_string(values.type) or pa.types.is_large_string(values.type):
            text = pc.utf8_trim_whitespace(values.cast(pa.large_string()))
            gaps = reduce(pc.or_kleene, (pc.equal(text, word) for word in ["", *self.columns.missing]), gaps)
        return np.asarray(gaps, bool)

    def _meets_conditions(self, gaps: dict[str, np.ndarray]) -> np.ndarray:
        """A row whose value is missing passes here, to be refused or counted with the other gaps."""
        met = np.ones(len(self.origin), bool)
        for number, (_, comparison, wanted) in enumerate(self.columns.conditions):
            role = f"where {number}"
            codes, values = self.parts[role]
            found: pd.Series = values.fill_null("").to_pandas().str.strip()
            bound = pd.to_numeric(wanted, errors="coerce")
            if np.isnan(bound):
                bound = wanted.strip("'\"")
            else:
                found = pd.to_numeric(found, errors="coerce")
                if (bad := found.isna().to_numpy()[codes] & ~gaps[role]).any():
                    with self._locating(role):
                        raise RowError(int(bad.argmax()), f"{values[codes[bad.argmax()]].as_py()!r} is not a number")
            met &= _COMPARISONS[comparison](found, bound).to_numpy(bool)[codes] | gaps[role]
        return met

    def _number_relations(self) -> tuple[np.ndarray, list[Relation]]:
        key = np.zeros(len(self.origin), np.int64)
        roles = ("src_type", "relation", "dst_type")
        for role in roles:
            if role in self.parts:
                key = key * len(self.parts[role].values) + self.parts[role].codes
        codes, keys = pd.factorize(key)
        example = np.empty(len(keys), np.int64)
        example[codes] = np.arange(len(codes))

        def names(role: str) -> list[str]:
            if role not in self.parts:
                return [getattr(self.columns, role)] * len(keys)
            found = self.parts[role].values.take(self.parts[role].codes[example]).fill_null("")
            return pc.utf8_trim_whitespace(found).to_pylist()

        renamed = self.columns.relation_names
        triples = zip(*map(names, roles), strict=True)
        self.codes = names("relation")
        relations = [Relation(src, renamed.get(name, name), dst) for src, name, dst in triples]
        return codes, relations

    def _incomplete(self, gaps: dict[str, np.ndarray]) -> np.ndarray:
        incomplete = reduce(operator.or_, gaps.values())
        if incomplete.any() and not self.columns.skip_missing:
            row = int(incomplete.argmax())
            with self._locating(next(role for role, gap in gaps.items() if gap[row])):
                raise RowError(row, "the value is missing; fill it in, or skip such rows with --skip-missing")
        if incomplete.any():
            log.warning("%s: skipped %s rows with a missing value", self.table.label, f"{incomplete.sum():,}")
        return incomplete

    def _read_times(self, times: pa.ChunkedArray | None, timed: np.ndarray) -> tuple[np.ndarray, Clock | None]:
        if times is None or not timed.any():
            return np.full(len(timed), STATIC), None
        rows = None if timed.all() else np.flatnonzero(timed)
        with self._locating("time", rows):
            found, clock = read_times(times if rows is None else times.take(rows), self.columns.time_format)
        if rows is None:
            return found, clock
        ticks = np.full(len(timed), STATIC)
        ticks[rows] = found
        return ticks, clock

    def _take(self, rows: np.ndarray) -> None:
        self.origin, self.relation, self.ticks = self.origin[rows], self.relation[rows], self.ticks[rows]
        self.parts = {role: self.parts[role].take(rows) for role in ("src", "dst")}

    def _split(self, role: str, separator: str) -> None:
        """One row for each id in a cell such as `Drama|Comedy`."""
        lists = pc.split_pattern(self.parts[role].values, separator).take(self.parts[role].codes)
        items = pc.utf8_trim_whitespace(lists.flatten())
        real = ~self._gaps(items)
        self._take(pc.list_parent_indices(lists).to_numpy()[real])
        self.parts[role] = Coded.of(pa.chunked_array([items.filter(real)]))

    def by_relation(self) -> Iterator[tuple[Relation, Coded, Coded, np.ndarray]]:
        """Each relation with its sources, targets and ticks."""
        sizes = np.bincount(self.relation, minlength=len(self.relations))
        order = np.argsort(self.relation.astype(np.min_scalar_type(len(sizes))), kind="stable")
        for number, rows in enumerate(np.split(order, np.cumsum(sizes)[:-1])):
            if len(rows) == 0:
                continue
            if (named := self.columns.relation_names) and self.codes[number] not in named:
                with self._locating("relation", rows):
                    raise RowError(
                        0, f"the code {self.codes[number]!r} has no name; relation_names has {listed(named)}"
                    )
            yield (self.relations[number], self.parts["src"].take(rows), self.parts["dst"].take(rows), self.ticks[rows])


def read_text_columns(source: TableSource, names: Sequence[str]) -> pd.DataFrame:
    """A small table, such as one of labels or of pairs, as text. Blank rows are left out; a gap is an error."""
    table = open_table(source, names)
    columns = [Coded.of(column) for column in table.read([place_of(table, name) for name in names])]
    frame = pd.DataFrame(
        {n: c.values.take(c.codes).fill_null("").to_pandas() for n, c in zip(names, columns, strict=True)}
    )
    gaps = np.column_stack([frame[name].str.strip() == "" for name in names])
    for row, column in np.argwhere(gaps & ~gaps.all(1, keepdims=True))[:1]:
        raise InputError(f"{table.where(row)}, column {names[column]!r}: the value is missing")
    return frame[~gaps.any(1)].reset_index(drop=True)
