"""Picks the rows of one table that are events, and reads their parts."""

import logging
import operator
import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.errors import InputError, RowError, listed
from dhgeep.io.amounts import read_amounts
from dhgeep.io.cells import Coded, as_text, is_text, matches, plain_column, trimmed
from dhgeep.io.clock import STATIC, Clock
from dhgeep.io.columns import Column, Columns, Reading, column_name, is_place, places_of
from dhgeep.io.conditions import Comparison, compare, parse_condition
from dhgeep.io.formats import Table
from dhgeep.io.spelling import ROUNDED, without_point
from dhgeep.io.tables import place_of
from dhgeep.io.times import Earlier, read_later_times, read_times

log = logging.getLogger("dhgeep")

MAX_RELATIONS = 10_000
FEW_ROWS = 10_000  # not worth starting threads for
NAME_ROLES = ("src_type", "relation", "dst_type")


def needed_columns(columns: Columns) -> list[Column]:
    compared = [own.column for text in columns.where for all_of in parse_condition(text) for own in all_of]
    return list(dict.fromkeys([*columns.used.values(), *compared]))


class RelationRows(NamedTuple):
    names: tuple[str, str, str]  # src_type, relation, dst_type
    src: Coded
    dst: Coded
    ticks: np.ndarray  # STATIC where the relation has no times
    values: dict[str, np.ndarray]  # those that it has any of
    file_starts: np.ndarray  # its first row from each of the table's files
    node_names: dict[str, Coded]  # by role; null where a cell is empty


class Held(NamedTuple):
    """What a later table must agree with."""

    times: Earlier | None  # None where there are none, or the user has said how the table's are written
    timed_relations: Collection[str]
    expects_values: bool


class EventRows:
    def __init__(self, table: Table, columns: Reading, held: Held | None = None) -> None:
        self.table, self.columns, self.held = table, columns, held
        self.places = {role: place_of(table, column) for role, column in columns.used.items()}
        value_places = self._value_places()
        self.name_places = {
            role: place_of(table, column)
            for role, column in columns.names.items()
            if held is None or places_of(table.names, column)
        }
        optional = [*value_places.values(), *self.name_places.values()]
        distinct = sorted({*(place_of(table, column) for column in needed_columns(columns)), *optional})
        cells = dict(zip(distinct, table.read(distinct), strict=True))
        self.origin = np.arange(len(cells[distinct[0]]))  # each row's place in the table
        roles = [role for role in self.places if role != "time"]
        with ThreadPoolExecutor(pa.cpu_count()) as threads:  # Arrow encodes a column on one
            each: Any = threads.map if len(self.origin) > FEW_ROWS else map
            coded = each(self._coded, roles, [cells[self.places[role]] for role in roles])
            self.parts = dict(zip(roles, coded, strict=True))
        times = cells.get(self.places.get("time", -1))
        floats = [role for role in ("src", "dst") if pa.types.is_floating(cells[self.places[role]].type)]

        gaps = {self.places[role]: self._gaps(part.values)[part.codes] for role, part in self.parts.items()}
        untimed = np.ones(len(self.origin), bool) if times is None else self._gaps(times)
        kept = ~reduce(operator.and_, gaps.values(), untimed) & ~self._headers(times)
        kept = self._meeting_conditions(cells, kept, gaps)
        amounts = {name: cells[place] for name, place in value_places.items()}
        self.node_names = {role: self._read_names(cells[place], place) for role, place in self.name_places.items()}
        del cells
        self.relation, self.relations = self._number_relations(kept)
        if times is not None:  # a relation with no times at all is static; one with some must have them all
            is_timed = np.bincount(self.relation[kept & ~untimed], minlength=len(self.relations)) > 0
            is_timed |= np.array([held is not None and n in held.timed_relations for _, n, _ in self.relations], bool)
            gaps[self.places["time"]] = untimed & is_timed[self.relation]
        kept &= ~self._incomplete({place: gap & kept for place, gap in gaps.items()})

        self.ticks, self.clock = self._read_times(times, kept & ~untimed)
        self.values = {name: self._read_values(amounts[name], place, kept) for name, place in value_places.items()}
        if not kept.all():
            self._take(np.flatnonzero(kept))
        for role, separator in columns.separators.items():
            self._split(role, separator)
        for role in floats if columns.spelling == "exact" else ("src", "dst"):
            self._check_digits(role)

    def _value_places(self) -> dict[str, int]:
        """A later table may lack some."""
        names, wanted = self.table.names, self.columns.values
        found = [column for column in wanted if self.held is None or places_of(names, column)]
        if self.held and self.held.expects_values and (absent := [column for column in wanted if column not in found]):
            log.warning("%s has no column %s: its events go without", self.table.label, listed(map(repr, absent)))
        return {column_name(names, column): place_of(self.table, column) for column in found}

    def _read_values(self, column: pa.ChunkedArray, place: int, kept: np.ndarray) -> np.ndarray:
        values, rows = np.full(len(kept), np.nan), np.flatnonzero(kept)
        with self._locating(place, rows):
            values[rows] = read_amounts(column.filter(kept), self.columns.missing)
        return values

    def _read_names(self, column: pa.ChunkedArray, place: int) -> Coded:
        if pa.types.is_nested(column.type):
            raise InputError(f"{self.table.label}: the column {self._name(place)} holds several values in a cell")
        codes, values = Coded.of(column)
        return Coded(codes, pc.if_else(self._gaps(values), None, values))

    def _coded(self, role: str, column: pa.ChunkedArray) -> Coded:
        if pa.types.is_nested(column.type):
            separator, name = self.columns.separators.get(role), self._name(self.places[role])
            if not separator or pa.types.is_struct(column.type):
                remedy = f"give --{role}-separator" if role in ("src", "dst") else "flatten it"
                raise InputError(f"{self.table.label}: the column {name} holds several values in a cell; {remedy}")
            lists = column.combine_chunks()
            items = as_text(plain_column(lists.flatten())).combine_chunks().fill_null("")
            offsets = np.append(0, pc.list_value_length(lists).fill_null(0).to_numpy().cumsum())
            joined = pc.binary_join(pa.LargeListArray.from_arrays(offsets, items), pa.scalar(separator, items.type))
            column = pa.chunked_array([joined])
        return Coded.of(column)

    def _name(self, place: int) -> str:
        return repr(self.table.names[place].strip())

    @contextmanager
    def _locating(self, place: int, rows: np.ndarray | None = None) -> Iterator[None]:
        try:
            yield
        except RowError as error:
            row = self.origin[error.row if rows is None else rows[error.row]]
            raise InputError(f"{self.table.where(int(row))}, column {self._name(place)}: {error}") from None

    def _gaps(self, values: pa.Array) -> np.ndarray:
        gaps = values.is_null(nan_is_null=True)
        if self.columns.missing or is_text(values.type):
            text = trimmed(values if is_text(values.type) else as_text(values))
            words = {"", *self.columns.missing}
            words |= {other for word in words - {""} for other in (word + ".0", word.removesuffix(".0"))}
            gaps = reduce(pc.or_kleene, (pc.equal(text, word) for word in words), gaps)
        return np.asarray(gaps, bool)

    def _headers(self, times: pa.ChunkedArray | None) -> np.ndarray:
        """The rows that repeat the header, as where files were joined. It must not be an event itself."""
        nowhere = np.zeros(len(self.origin), bool)
        if not self.table.has_header:
            return nowhere
        names = {role: self.table.names[place].strip() for role, place in self.places.items()}
        named = []
        for role in ("src", "dst"):
            codes, values = self.parts[role]
            is_name = np.asarray(pc.equal(pc.utf8_ltrim(values, "\ufeff"), names[role]).fill_null(False))
            named.append(is_name[codes] if is_name.any() else nowhere)
        repeats = named[0] & named[1]
        if times is not None and repeats.any():
            written = pc.utf8_trim(as_text(times.filter(repeats)), " \ufeff")
            repeats[repeats.copy()] = np.asarray(pc.equal(written, names["time"]).fill_null(False))
        if self.columns.header is None and any(map(is_place, self.columns.used.values())):
            ends_are_ids = (names["src"] + names["dst"]).isdecimal() or ((named[0] | named[1]) & ~repeats).any()
            if re.search(r"^-?\d|\d[ :/,-]+\d", names["time"]) if "time" in names else ends_are_ids:
                raise InputError(
                    f"{self.table.label}: its header, {listed(self.table.names, 6)}, looks like an event; "
                    "give --no-header if it is one, or else --header"
                )
        return repeats

    def _meeting_conditions(
        self, cells: dict[int, pa.ChunkedArray], rows: np.ndarray, gaps: dict[int, np.ndarray]
    ) -> np.ndarray:
        """A row that a missing value leaves undecided stays, and is marked in `gaps`."""
        roles = {place: role for role, place in self.places.items()}
        kept = rows.copy()
        for text in self.columns.where:
            surely, perhaps, missing = np.zeros_like(rows), np.zeros_like(rows), {}
            for all_of in parse_condition(text):
                holds, may_hold = rows.copy(), rows.copy()
                for comparison in all_of:
                    place = place_of(self.table, comparison.column)
                    self._check_is_value(comparison, cells[place])
                    role = roles.get(place)
                    if role in self.parts:
                        coded = self.parts[role]
                    else:
                        coded = self._coded(role, cells[place]) if role else Coded.of(cells[place])
                    unused = self._gaps(coded.values) | (np.bincount(coded.codes[rows], None, len(coded.values)) == 0)
                    with self._locating(place):
                        read = self._times if role == "time" else self._other_times
                        met = compare(comparison, coded, unused, role, read, self.held is None)
                    missing[place] = unused[coded.codes]
                    holds, may_hold = holds & met & ~missing[place], may_hold & (met | missing[place])
                surely, perhaps = surely | holds, perhaps | may_hold
            kept &= perhaps
            for place, gap in missing.items():
                gaps[place] = gaps.get(place, False) | (gap & ~surely)
        if unwanted := int((rows & ~kept).sum()):
            count = f"{unwanted:,} rows do" if unwanted > 1 else "1 row does"
            condition = " and ".join(self.columns.where) + f" for {self.columns.relation}" * bool(self.columns.relation)
            log.info("%s: %s not meet %s", listed(self.table.labels, 1), count, condition)
        return kept

    def _check_is_value(self, comparison: Comparison, column: pa.ChunkedArray) -> None:
        is_name = not comparison.is_quoted and comparison.value in map(str.strip, self.table.names)
        if is_name and self.held is None and not pc.any(pc.equal(as_text(column), comparison.value)).as_py():
            raise InputError(
                f"cannot apply {comparison}: a column is compared with a value, not with another column; "
                "put it in quotes if it is meant as text"
            )

    def _number_relations(self, kept: np.ndarray) -> tuple[np.ndarray, list[tuple[str, str, str]]]:
        """Each row's place among the distinct (src_type, relation, dst_type), and those."""
        key = np.zeros(len(self.origin), np.int64)
        for role in NAME_ROLES:
            if role in self.parts and len(self.parts[role].values) > 1:
                key = key * len(self.parts[role].values) + self.parts[role].codes
        codes, keys = pd.factorize(key) if key.any() else (key, key[:1])
        if len(keys) > MAX_RELATIONS and (count := np.count_nonzero(np.bincount(codes[kept]))) > MAX_RELATIONS:
            raise InputError(f"{self.table.label} has {count:,} relations; the limit is {MAX_RELATIONS:,}")
        example = np.zeros(len(keys), np.int64)
        if len(keys) > 1:
            example[codes] = np.arange(len(codes))

        def names(role: str) -> list[str]:
            if role not in self.parts:
                return [getattr(self.columns, role)] * len(keys)
            return self.parts[role].values.take(self.parts[role].codes[example]).fill_null("").to_pylist()

        return codes, list(zip(*map(names, NAME_ROLES), strict=True))

    def _incomplete(self, gaps: dict[int, np.ndarray]) -> np.ndarray:
        incomplete = reduce(operator.or_, gaps.values())
        if incomplete.any() and not self.columns.skip_missing:
            row = int(incomplete.argmax())
            with self._locating(next(place for place, gap in gaps.items() if gap[row])):
                raise RowError(row, "the value is missing; fill it in, or skip such rows with --skip-missing")
        if incomplete.any():
            log.warning(
                "%s: skipped %s rows with a missing value", listed(self.table.labels, 1), f"{incomplete.sum():,}"
            )
        return incomplete

    def _times(self, values: pa.Array | pa.ChunkedArray) -> tuple[np.ndarray, Clock]:
        if self.held is None or self.held.times is None:
            return self._other_times(values)
        return read_later_times(self.held.times, values, self.columns.time_format, self.columns.time_zone)

    def _other_times(self, values: pa.Array) -> tuple[np.ndarray, Clock]:
        return read_times(values, self.columns.time_format, self.columns.time_zone)

    def _read_times(self, times: pa.ChunkedArray | None, timed: np.ndarray) -> tuple[np.ndarray, Clock | None]:
        if times is None or not timed.any():
            return np.full(len(timed), STATIC), None
        rows = None if timed.all() else np.flatnonzero(timed)
        with self._locating(self.places["time"], rows):
            found, clock = self._times(times if rows is None else times.take(rows))
        if rows is None:
            return found, clock
        ticks = np.full(len(timed), STATIC)
        ticks[rows] = found
        return ticks, clock

    def _take(self, rows: np.ndarray) -> None:
        self.origin, self.relation, self.ticks = self.origin[rows], self.relation[rows], self.ticks[rows]
        self.parts = {role: self.parts[role].take(rows) for role in ("src", "dst")}
        self.values = {name: own[rows] for name, own in self.values.items()}
        self.node_names = {role: own.take(rows) for role, own in self.node_names.items()}

    def _split(self, role: str, separator: str) -> None:
        """One row for each id in a cell such as `Drama|Comedy`."""
        lists = pc.split_pattern(self.parts[role].values, separator).take(self.parts[role].codes)
        items = lists.flatten()
        real = ~self._gaps(items)
        self._take(pc.list_parent_indices(lists).to_numpy()[real])
        self.parts[role] = Coded.of(pa.chunked_array([items.filter(real)]))

    def _check_digits(self, role: str) -> None:
        codes, values = self.parts[role]
        if (rounded := matches(values, ROUNDED)).any() and (bad := rounded[codes]).any():
            with self._locating(self.places[role]):
                raise RowError(
                    int(bad.argmax()),
                    f"the id {values[codes[bad.argmax()]].as_py()} was kept as a float, which rounds long ids into one",
                    "export the column as text or integers; if the id is this very text, give --spelling exact",
                )

    def by_relation(self) -> Iterator[RelationRows]:
        sizes = np.bincount(self.relation, minlength=len(self.relations))
        order = np.argsort(self.relation.astype(np.min_scalar_type(len(sizes))), kind="stable")
        for (src_type, name, dst_type), rows in zip(
            self.relations, np.split(order, np.cumsum(sizes)[:-1]), strict=False
        ):
            if len(rows) == 0:
                continue
            src, dst = self.parts["src"].take(rows), self.parts["dst"].take(rows)
            starts = rows.searchsorted(self.origin.searchsorted(self.table.starts))
            values = {value: own[rows] for value, own in self.values.items() if not np.isnan(own[rows]).all()}
            names = src_type, self._renamed(name, rows), dst_type
            node_names = {role: own.take(rows) for role, own in self.node_names.items()}
            yield RelationRows(names, src, dst, self.ticks[rows], values, starts, node_names)

    def _renamed(self, code: str, rows: np.ndarray) -> str:
        named = self.columns.relation_names
        if not named or "relation" not in self.places:
            return named.get(code, code)
        if (name := named.get(code) or named.get(without_point(pa.array([code]))[0].as_py())) is None:
            with self._locating(self.places["relation"], rows):
                raise RowError(0, f"the code {code!r} has no name; relation_names has {listed(named)}")
        return name
