"""TemporalGraph: typed, timestamped edges, also as a DGL heterograph, with the user's ids and clock."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import torch

from dhgeep._runtime.backend import import_dgl
from dhgeep._runtime.devices import CPU
from dhgeep.errors import EmptyError, InputError, listed
from dhgeep.graph.catalogue import described
from dhgeep.graph.edges import Edges
from dhgeep.graph.events import Events, read_events
from dhgeep.graph.features import Choice
from dhgeep.graph.gaps import usual_range
from dhgeep.graph.heterograph import read_heterograph
from dhgeep.graph.index import TimeIndex, as_tensor, check_size
from dhgeep.graph.metapaths import suggest_metapaths
from dhgeep.graph.names import closest
from dhgeep.graph.schema import MetaPath, MetaPathLike, Relation, Schema, Step
from dhgeep.io.bounds import Time, to_tick
from dhgeep.io.cells import Ids, ids_as_text
from dhgeep.io.clock import LIMIT
from dhgeep.io.columns import Columns, spelling_of
from dhgeep.io.nodes import NodeColumns
from dhgeep.io.readings import Inputs
from dhgeep.io.rows import Held
from dhgeep.io.spelling import IdIndex
from dhgeep.io.tables import TableSource, in_memory
from dhgeep.io.times import Earlier


class TemporalGraph:
    """Build one with `from_events` or `from_dgl`. It never changes afterwards."""

    def __init__(self, events: Events, metapaths: Sequence[MetaPathLike] = ()) -> None:
        ids, edges = events.ids, events.edges
        if not edges:
            raise EmptyError("there are no events")
        self.schema = Schema(tuple(sorted(ids)), tuple(sorted(edges)), dict(events.reverses))
        self.ids = {node_type: ids[node_type] for node_type in self.schema.node_types}
        self.counts = {node_type: len(names) for node_type, names in self.ids.items()}
        self.clock, self.readings, self.home = events.clock, events.readings, events.home
        self.attributes = events.attributes.padded(self.counts)
        self.named_metapaths = self.schema.paths(metapaths)
        check_size(self.schema, self.counts, sum(len(e) for e in edges.values()))

        self.edges = {relation: _writable(edges[relation]) for relation in self.schema.relations}
        self._indexes: dict[torch.device, TimeIndex] = {}
        self._lookups: dict[str, IdIndex] = {}

    @property
    def events(self) -> Events:
        """All that it was made of, but for its meta-paths."""
        return Events(self.ids, self.edges, self.clock, self.readings, self.schema.reverses, self.attributes, self.home)

    @cached_property
    def dgl(self) -> Any:
        """The heterograph, with int64 ids like all node numbers that users get. A relation has the edge feature
        `time`, unless it is static, and one for each of its values.
        """
        ends = {tuple(r): (torch.from_numpy(own.src), torch.from_numpy(own.dst)) for r, own in self.edges.items()}
        graph = import_dgl().heterograph(ends, self.counts, idtype=torch.int32).long()
        for relation, edges in self.edges.items():
            graph.edges[relation].data.update({name: torch.tensor(own) for name, own in edges.values.items()})
            if edges.time is not None:
                graph.edges[relation].data["time"] = torch.from_numpy(self.clock.numbers(edges.time))
        return graph

    @classmethod
    def from_events(
        cls, table: TableSource, *, metapaths: Sequence[MetaPathLike] = (), **columns: Any
    ) -> TemporalGraph:
        """From files, a folder or a DataFrame with the columns src_type, src, relation, dst_type, dst and time.

        For other tables, `columns` are the fields of `Columns`, such as `src="Customer ID"`.
        """
        return cls.from_tables([(table, Columns.of(**columns))], metapaths=metapaths)

    @classmethod
    def from_tables(
        cls, tables: Sequence[tuple[TableSource, Columns]], *, metapaths: Sequence[MetaPathLike] = ()
    ) -> TemporalGraph:
        """From several tables, or several readings of one."""
        events = read_events(tables).without_reverses()
        pa.default_memory_pool().release_unused()  # else Arrow keeps what the text took, all through training
        return cls(events, metapaths)

    @classmethod
    def like(cls, other: TemporalGraph, table: TableSource, **columns: Any) -> TemporalGraph:
        """From a table that continues one of those from which `other` was read. `columns` say what is different."""
        return cls(other.read_later(table, **columns))

    @property
    def inputs(self) -> Inputs:
        return Inputs(self.readings, [*self.schema.relations, *self.schema.reverses])

    def read_later(self, table: TableSource, expects_values: bool = True, **columns: Any) -> Events:
        timed = {relation.name for relation, edges in self.edges.items() if edges.time is not None and len(edges.time)}
        times = Earlier(self.clock, self.last) if timed and not columns.get("time_format") else None
        options = {"spelling": spelling_of(self.readings)} | columns
        return read_events(self.inputs.readings_for(in_memory(table), options), Held(times, timed, expects_values))

    @classmethod
    def from_dgl(
        cls,
        graph: Any,
        time: str = "time",
        *,
        values: Choice | None = None,
        features: Choice | None = None,
        metapaths: Sequence[MetaPathLike] = (),
    ) -> TemporalGraph:
        """From a DGL graph whose edge feature `time` holds the times. Nodes and edges keep their numbers.

        `values` names the features of `edata` to learn from, and `features` those of `ndata`; each may go by type.
        """
        return cls(read_heterograph(graph, time, values, features).without_reverses(), metapaths)

    def with_nodes(self, table: TableSource, **columns: Any) -> TemporalGraph:
        """With the attributes in a table that has a row for each node, also for nodes without events.

        `columns` are the keys of a [[nodes]] table, such as `type="movie", id="movieId", features=["genres"]`.
        """
        reading = NodeColumns.of(**columns)
        self.schema.check_type(reading.type)
        return TemporalGraph(described(self.events, in_memory(table), reading), self.named_metapaths)

    def __repr__(self) -> str:
        return f"TemporalGraph({self.num_nodes:,} nodes, {self.num_events:,} events, {len(self.edges)} relations)"

    @property
    def num_nodes(self) -> int:
        return sum(self.counts.values())

    @property
    def num_events(self) -> int:
        return sum(len(edges) for edges in self.edges.values())

    @cached_property
    def rows(self) -> dict[str, slice]:
        """Where each type's nodes lie when all types are numbered together."""
        starts = np.cumsum([0, *self.counts.values()]).tolist()
        return {node_type: slice(starts[i], starts[i + 1]) for i, node_type in enumerate(self.counts)}

    @property
    def metapaths(self) -> list[MetaPath]:
        """Those that came with the graph, or else ones drawn from its schema."""
        return self.named_metapaths or suggest_metapaths({r: len(e) for r, e in self.edges.items()})

    def only_target(self, named: Sequence[MetaPathLike] = ()) -> MetaPath:
        """The target, where none is given and there is no choice: the one named, or the one relation with times."""
        options = self.schema.paths(named) or [(Step(r),) for r, edges in self.edges.items() if edges.time is not None]
        if len(options) != 1:
            raise InputError(
                f"say which path to predict with --target, such as {listed(map(self.schema.spell, options), 4)}"
            )
        return options[0]

    def ticks(self) -> np.ndarray:
        """The time of every event that has one, in no particular order."""
        return np.concatenate([np.empty(0, np.int64), *(e.time for e in self.edges.values() if e.time is not None)])

    @cached_property
    def end(self) -> int:
        """The first tick at which every event is history."""
        latest = (int(e.time.max()) for e in self.edges.values() if e.time is not None and len(e.time))
        return max(latest, default=0) + 1

    @cached_property
    def usual_range(self) -> tuple[int, int]:
        """The times of the first and the last event, stray dates aside."""
        return usual_range(list(self.edges.values()))

    @property
    def last(self) -> int:
        return self.usual_range[1]

    def usual(self, times: np.ndarray) -> np.ndarray:
        """Without the stray ones, unless all are."""
        first, last = self.usual_range
        is_usual = (times >= first) & (times <= last)
        return times if is_usual.all() or not is_usual.any() else times[is_usual]

    def checksum(self) -> str:
        """Of the nodes' counts and attributes, and of the events in any order."""
        sums = [edges.checksums() for edges in self.edges.values()]
        facts = self.counts, self.schema.relations, sums, self.attributes.checksum()
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    def adopt_index(self, index: TimeIndex) -> None:
        """Uses an index of this graph that was built elsewhere."""
        self._indexes[index.device] = index

    def index(self, device: torch.device = CPU) -> TimeIndex:
        if device not in self._indexes:
            on_cpu = device.type == "cpu"
            built = TimeIndex.build(self.schema, self.counts, self.edges) if on_cpu else self.index().to(device)
            self._indexes[device] = built
        return self._indexes[device]

    def find(self, node_type: str, ids: Ids) -> np.ndarray:
        """The number of each id within its type, or -1 for one that the graph lacks. 7 finds 7.0, and 7.0 finds 7."""
        self.schema.check_type(node_type)
        if node_type not in self._lookups:
            self._lookups[node_type] = IdIndex(self.ids[node_type], spelling_of(self.readings))
        return self._lookups[node_type].find(ids_as_text(ids))

    def numbers(self, node_type: str, ids: Ids) -> np.ndarray:
        """As `find`, but an id that the graph lacks is an error."""
        found = self.find(node_type, text := ids_as_text(ids))
        if (found < 0).any():
            unknown = list(dict.fromkeys(text[i] for i in np.flatnonzero(found < 0)))
            hint = self._hint(node_type, unknown[0])
            raise InputError(f"no {node_type} has the id {listed(map(repr, unknown), 3)}{hint}")
        return found

    def _hint(self, node_type: str, unknown: str) -> str:
        ids, names = self.ids[node_type], self.attributes.names(node_type)
        if (alike := IdIndex(ids, "caseless").find([unknown])[0]) >= 0:
            return f"; the graph spells {unknown!r} as {ids[alike].as_py()!r}"
        for other, own in self.ids.items():
            if pc.index(own, unknown).as_py() >= 0:
                return f"; {unknown!r} is the id of one of the {other} nodes"
        is_words = sum(map(str.isalpha, unknown)) >= 3
        near = closest(names, unknown, is_part=True) if names and is_words else None
        if (near := closest(ids, unknown) if near is None else near) is None:
            return ""
        name = names and names[near].as_py()
        return f"; did you mean {ids[near].as_py()!r}" + (f", {name}?" if name else "?")

    def label(self, node_type: str, node: int) -> str:
        """For people: its name with its id, or the id alone."""
        own, names = self.ids[node_type][node].as_py(), self.attributes.names(node_type, np.array([node]))
        return f"{name} ({own})" if names and (name := names[0].as_py()) else own

    def name_column(self, column: str, node_type: str, nodes: np.ndarray | None = None) -> dict[str, Any]:
        """For a DataFrame; nothing if the type has no names."""
        names = self.attributes.names(node_type, nodes)
        return {} if names is None else {column: pd.arrays.ArrowStringArray(names)}

    def each_once(self, node_type: str, ids: Sequence[str], numbers: np.ndarray) -> tuple[pa.Array, np.ndarray]:
        """The distinct ones of some ids, as the graph spells those that it has; and their `numbers`, from `find`."""
        spelled = self.ids[node_type].take(pa.array(numbers, mask=numbers < 0)).to_pylist()
        distinct = {own or asked.strip(): number for own, asked, number in zip(spelled, ids, numbers, strict=True)}
        return pa.array(list(distinct), pa.large_string()), np.array(list(distinct.values()), int)

    def id_column(self, node_type: str, numbers: np.ndarray) -> pd.api.extensions.ExtensionArray:
        """The ids of numbered nodes, as a column for a DataFrame."""
        return pd.arrays.ArrowStringArray(self.ids[node_type].take(numbers))

    def until(self, time: Time) -> TemporalGraph:
        """Without the events later than `time`, and without the nodes that only they mention."""
        return self.before(to_tick(self.clock, time, round_up=False) + 1)

    def before(self, tick: int) -> TemporalGraph:
        """As `until`, for the events strictly before a tick."""
        return self.between(-LIMIT, tick)

    def between(self, start: int, end: int, *, renumber: bool = True) -> TemporalGraph:
        """The events in [start, end), in ticks, and the static edges."""
        timed = {r: e.is_between(start, end) for r, e in self.edges.items() if e.time is not None}
        return self.keeping(timed, renumber=renumber)

    def keeping(
        self, masks: Mapping[Relation, np.ndarray], *, renumber: bool, without: Mapping[str, np.ndarray] | None = None
    ) -> TemporalGraph:
        """Only the masked edges of some relations. With `renumber`, nodes that thereby lose all their edges go,
        unless they have attributes; and so do those that `without` marks, which must have no edges left.
        """
        ids, attributes = self.ids, self.attributes
        edges = {r: e.take(masks[r]) if r in masks else e for r, e in self.edges.items()}
        if renumber:
            ever, still = self.mentioned(self.edges), self.mentioned(edges)
            stays = {kind: still[kind] | ~ever[kind] | attributes.described(kind, n) for kind, n in self.counts.items()}
            stays |= {kind: stays[kind] & ~gone for kind, gone in (without or {}).items()}
            attributes = attributes.filtered(stays)
            new = {node_type: np.cumsum(mask, dtype=np.int32) - 1 for node_type, mask in stays.items()}
            edges = {r: replace(e, src=new[r.src_type][e.src], dst=new[r.dst_type][e.dst]) for r, e in edges.items()}
            ids = {node_type: self.ids[node_type].filter(mask) for node_type, mask in stays.items()}
        return TemporalGraph(self.events._replace(ids=ids, edges=edges, attributes=attributes), self.named_metapaths)

    def mentioned(self, edges: Mapping[Relation, Edges]) -> dict[str, np.ndarray]:
        masks = {node_type: np.zeros(count, bool) for node_type, count in self.counts.items()}
        for relation, own in edges.items():
            masks[relation.src_type][own.src] = True
            masks[relation.dst_type][own.dst] = True
        return masks

    def to_events(self) -> pd.DataFrame:
        """The event table. A static relation's times are missing."""
        return self.events.to_frame()


def _writable(edges: Edges) -> Edges:
    """In the types of the index, and in memory that torch may share."""
    src, dst = (as_tensor(np.asarray(end, np.int32)).numpy() for end in (edges.src, edges.dst))
    return replace(edges, src=src, dst=dst, time=None if edges.time is None else as_tensor(edges.time).numpy())
