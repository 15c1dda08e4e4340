"""Gathers the events of one or more tables, and numbers their nodes."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dhgeep._runtime.devices import CPU
from dhgeep.errors import InputError
from dhgeep.graph.attributes import EVENT_NAME, Attributes
from dhgeep.graph.edges import Edges
from dhgeep.graph.mirrors import find_reverses
from dhgeep.graph.names import commonest_names
from dhgeep.graph.overlap import across_files, only_backward
from dhgeep.graph.schema import Relation
from dhgeep.io.cells import Coded
from dhgeep.io.clock import STATIC, Clock
from dhgeep.io.columns import Columns, Reading, Spelling, spelling_of
from dhgeep.io.readings import identify, open_reading, settled
from dhgeep.io.rows import EventRows, Held
from dhgeep.io.spelling import unify_ids, unify_names
from dhgeep.io.tables import TableSource

log = logging.getLogger("dhgeep")

EVENT_COLUMNS = ("src_type", "src", "relation", "dst_type", "dst", "time")


class Events(NamedTuple):
    ids: Mapping[str, pa.Array]  # by node type
    edges: Mapping[Relation, Edges]
    clock: Clock
    readings: Sequence[Reading] = ()  # how the tables were read, so that later ones can be read alike
    reverses: Mapping[Relation, Relation] = MappingProxyType({})
    attributes: Attributes = Attributes()
    home: torch.device = CPU  # where the user has the graph

    def without_reverses(self) -> "Events":
        """A relation that is another one backwards would count each event twice, and leak it if it lacks times."""
        edges, reverses = dict(self.edges), find_reverses(self.edges)
        for relation, original in reverses.items():
            log.info("%s is the reverse of %s, and is read as ^%s", relation.name, original.name, original.name)
            edges[original] = join(original, [edges[original], only_backward(edges.pop(relation), edges[original])])
        return self._replace(edges=edges, reverses=reverses)

    def to_frame(self) -> pd.DataFrame:
        frames = [
            pd.DataFrame(
                {
                    "src_type": relation.src_type,
                    "src": self.ids[relation.src_type].take(edges.src).to_pandas(),
                    "relation": relation.name,
                    "dst_type": relation.dst_type,
                    "dst": self.ids[relation.dst_type].take(edges.dst).to_pandas(),
                    "time": None if edges.time is None else self.clock.show(edges.time),
                }
                | {name: own for name, own in edges.values.items() if name not in EVENT_COLUMNS}
            )
            for relation, edges in self.edges.items()
        ]
        return pd.concat(frames, ignore_index=True)


def read_events(tables: Sequence[tuple[TableSource, Columns]], held: Held | None = None) -> Events:
    """Nodes are numbered in the order of their ids, so the order of rows and files changes nothing."""
    readings, parts = [], []
    for (source, columns), identity in zip(tables, identify([source for source, _ in tables]), strict=True):
        table, reading = open_reading(source, columns, *identity)
        parts.append(EventRows(table, reading, held))
        readings.append(settled(reading, parts[-1]))
    clock = reduce(Clock.covering, [part.clock for part in parts if part.clock] or [Clock()])
    spelling = spelling_of(readings)
    found = [list(part.by_relation()) for part in parts]
    types = unify_names("node type", [{n for rows in own for n in rows.names[::2]} for own in found], spelling)
    names = unify_names("relation", [{rows.names[1] for rows in own} for own in found], spelling)

    ends: dict[str, list[_End]] = defaultdict(list)
    named: dict[str, list[tuple[np.ndarray, Coded]]] = defaultdict(list)
    pieces: list[tuple[Relation, Edges, EventRows, np.ndarray]] = []
    for part, own in zip(parts, found, strict=True):
        for (src_type, name, dst_type), src, dst, ticks, values, file_starts, node_names in own:
            relation = Relation(types[src_type], names[name], types[dst_type])
            times = None if part.clock is None or ticks[0] == STATIC else clock.convert(ticks, part.clock)
            pieces.append((relation, Edges(src.codes, dst.codes, times, values), part, file_starts))
            for role, node_type, column in (("src", relation.src_type, src), ("dst", relation.dst_type, dst)):
                ends[node_type].append(_End(column, part.columns.input, file_starts))
                if role in node_names:
                    named[node_type].append((column.codes, node_names[role]))
    ids = {node_type: _number(node_type, own, spelling) for node_type, own in ends.items()}
    grouped: dict[Relation, list[Edges]] = defaultdict(list)
    for relation, edges, part, file_starts in pieces:
        grouped[relation].append(across_files(edges, file_starts, part.table.labels, part.columns.overlap))
    attributes = Attributes({(kind, EVENT_NAME): commonest_names(own, len(ids[kind])) for kind, own in named.items()})
    return Events(ids, {r: join(r, edges) for r, edges in grouped.items()}, clock, readings, attributes=attributes)


def join(relation: Relation, pieces: Sequence[Edges]) -> Edges:
    pieces = [piece for piece in pieces if len(piece)] or pieces[:1]
    if len(pieces) == 1:
        return pieces[0]
    if len({piece.time is None for piece in pieces}) > 1:
        raise InputError(f"some {relation.name!r} events have times and others have none")
    return Edges.concatenate(pieces)


class _End(NamedTuple):
    """The sources or the targets of one relation in one table."""

    column: Coded
    table: int
    file_starts: np.ndarray


def _number(node_type: str, ends: list[_End], spelling: Spelling | None) -> pa.Array:
    """The sorted ids that the columns use. Their codes become places among those, in place."""
    used: dict[int, tuple[pa.Array, np.ndarray]] = {}  # columns cut from one table share their values
    for (codes, values), _, _ in ends:
        used.setdefault(id(values), (values, np.zeros(len(values), bool)))[1][codes] = True
    together = pa.concat_arrays([values.filter(mask) for values, mask in used.values()]).dictionary_encode()
    order = pc.sort_indices(together.dictionary).to_numpy()
    numbers, start = _places_in(order)[together.indices.to_numpy()], 0
    renumbering = {}
    for key, (_, mask) in used.items():
        renumbering[key] = np.zeros(len(mask), np.int32)
        end = start + int(mask.sum())
        renumbering[key][mask] = numbers[start:end]
        start = end
    by_file = defaultdict(list)
    for (codes, values), table, file_starts in ends:
        codes[:] = renumbering[id(values)][codes]
        for file, own in enumerate(np.split(codes, file_starts[1:])):
            by_file[table, file].append(own)

    spelled = together.dictionary.take(order)
    ids, nodes = unify_ids(
        node_type, spelled, lambda: [np.unique(np.concatenate(own)) for own in by_file.values()], len(by_file), spelling
    )
    if len(ids) == len(spelled):
        return ids
    order = pc.sort_indices(ids).to_numpy()
    numbers = _places_in(order)[nodes]
    for (codes, _), _, _ in ends:
        codes[:] = numbers[codes]
    return ids.take(order)


def _places_in(order: np.ndarray) -> np.ndarray:
    places = np.empty(len(order), np.int32)
    places[order] = np.arange(len(order), dtype=np.int32)
    return places
