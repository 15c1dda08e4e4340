"""Gathers the events of one or more tables, and numbers their nodes."""

import logging
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.errors import InputError, listed
from dhgeep.graph.clock import STATIC, Clock
from dhgeep.graph.columns import Columns
from dhgeep.graph.index import Edges
from dhgeep.graph.mirrors import find_reverses
from dhgeep.graph.rows import Coded, Rows
from dhgeep.graph.schema import Relation
from dhgeep.graph.tables import TableSource, open_table, places_of

log = logging.getLogger("dhgeep")


class Events(NamedTuple):
    ids: Mapping[str, pa.Array]  # by node type
    edges: Mapping[Relation, Edges]
    clock: Clock
    columns: Sequence[Columns] = ()  # how the tables were read, so that later ones can be read alike
    reverses: Mapping[Relation, Relation] = MappingProxyType({})

    def without_reverses(self) -> "Events":
        """A relation that is another one backwards would count each event twice, and leak it if it lacks times."""
        reverses = find_reverses(self.edges)
        for relation, original in reverses.items():
            log.info("%s is the reverse of %s, and is read as ^%s", relation.name, original.name, original.name)
        return self._replace(edges={r: e for r, e in self.edges.items() if r not in reverses}, reverses=reverses)

    def to_frame(self) -> pd.DataFrame:
        frames = [
            pd.DataFrame(
                {
                    "src_type": relation.src_type,
                    "src": self.ids[relation.src_type].take(src).to_pandas(),
                    "relation": relation.name,
                    "dst_type": relation.dst_type,
                    "dst": self.ids[relation.dst_type].take(dst).to_pandas(),
                    "time": None if ticks is None else self.clock.show(ticks),
                }
            )
            for relation, (src, dst, ticks) in self.edges.items()
        ]
        return pd.concat(frames, ignore_index=True)


def read_events(tables: Sequence[tuple[TableSource, Columns]]) -> Events:
    """Nodes are numbered in the order of their ids, so the order of rows and files changes nothing."""
    parts = [_read(source, columns) for source, columns in tables]
    clock = reduce(Clock.covering, [part.clock for part in parts if part.clock] or [Clock()])
    ends: dict[str, list[Coded]] = defaultdict(list)
    pieces = []
    for part in parts:
        for relation, src, dst, ticks in part.by_relation():
            times = None if part.clock is None or ticks[0] == STATIC else clock.convert(ticks, part.clock)
            pieces.append((relation, Edges(src.codes, dst.codes, times)))
            ends[relation.src_type].append(src)
            ends[relation.dst_type].append(dst)
    ids = {node_type: _number(node_type, columns) for node_type, columns in ends.items()}
    grouped: dict[Relation, list[Edges]] = defaultdict(list)
    for relation, edges in pieces:
        grouped[relation].append(edges)
    return Events(ids, {r: join(r, edges) for r, edges in grouped.items()}, clock, [part.columns for part in parts])


def join(relation: Relation, pieces: Sequence[Edges]) -> Edges:
    pieces = [piece for piece in pieces if len(piece.src)] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    src, dst, times = zip(*pieces, strict=True)
    static = [ticks is None for ticks in times]
    if any(static) and not all(static):
        raise InputError(f"some {relation.name!r} events have times and others have none")
    return Edges(np.concatenate(src), np.concatenate(dst), None if all(static) else np.concatenate(times))


def _read(source: TableSource, columns: Columns) -> Rows:
    if isinstance(source, str | os.PathLike):
        columns = columns.model_copy(update={"file": Path(source).name})
    table = open_table(source, list(columns.used.values()), columns.header)
    has_types = columns.src_type and columns.dst_type
    if has_types and not (columns.relation or columns.relation_column or places_of(table.names, "relation")):
        columns = columns.model_copy(update={"relation": columns.stem or "links"})
    if absent := [role for role, column in columns.used.items() if column == role and not places_of(table.names, role)]:
        options = " ".join("--" + role.replace("_", "-") for role in absent)
        raise InputError(
            f"{table.label} has no column {listed(absent)}; it has {listed(map(repr, table.names))}. "
            f"Say what to use with {options}"
        )
    return Rows(table, columns)


def _number(node_type: str, columns: list[Coded]) -> pa.Array:
    """The sorted ids that the columns use. Their codes become places among those, in place."""
    used: dict[int, tuple[pa.Array, np.ndarray]] = {}  # columns cut from one table share their values
    for codes, values in columns:
        used.setdefault(id(values), (values, np.zeros(len(values), bool)))[1][codes] = True
    together = pa.concat_arrays([values.filter(mask) for values, mask in used.values()]).dictionary_encode()
    order = pc.sort_indices(together.dictionary).to_numpy()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    numbers, start = ranks[together.indices.to_numpy()], 0
    renumbering = {}
    for key, (_, mask) in used.items():
        renumbering[key] = np.zeros(len(mask), np.int32)
        renumbering[key][mask] = numbers[start : (start := start + int(mask.sum()))]
    for codes, values in columns:
        codes[:] = renumbering[id(values)][codes]
    ids = together.dictionary.take(order)
    if len(padded := ids.filter(pc.not_equal(ids, pc.utf8_trim_whitespace(ids)))):
        log.warning(
            "%s %s ids, such as %r, begin or end with a space, which is kept", len(padded), node_type, padded[0].as_py()
        )
    return ids
