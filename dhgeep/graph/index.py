"""The time-sorted adjacency that the extension reads; csrc/index/index.h describes the layout."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dhgeep import _C
from dhgeep._runtime.devices import launch
from dhgeep._runtime.memory import huge_page_zeros
from dhgeep.errors import InputError
from dhgeep.graph.edges import Edges
from dhgeep.graph.schema import Relation, Schema
from dhgeep.io.rows import MAX_RELATIONS

MAX_NODES = 2**31 - 1
MAX_EVENTS = 2**30 - 1  # each is indexed twice, by int32 positions
MAX_ROWS = 2**31  # one for each node and each relation that touches its type


class Arc(NamedTuple):
    """One relation in one direction. Nodes are numbered across all types."""

    first_row: int
    first_source: int
    sources: int
    first_target: int

    @property
    def rows(self) -> slice:
        return slice(self.first_row, self.first_row + self.sources)

    @property
    def row_bounds(self) -> slice:
        """In `row_starts`, with the end of the last row."""
        return slice(self.first_row, self.first_row + self.sources + 1)


class Entries(NamedTuple):
    """Views of the fields that the index packs into 16 bytes."""

    times: Tensor
    neighbours: Tensor
    edge_ids: Tensor

    @classmethod
    def of(cls, packed: Tensor) -> "Entries":
        words = packed.view(torch.int32)
        return cls(times=packed[:, 0], neighbours=words[:, 2], edge_ids=words[:, 3])


@dataclass(frozen=True)
class TimeIndex:
    type_starts: Tensor  # [types + 1]: nodes are numbered across all types here
    arcs: Tensor  # [arcs, 4]: the fields of Arc
    row_starts: Tensor  # [rows + 1]
    entries: Tensor  # [2 * edges, 2]: the time, then the neighbour and the edge id packed together

    @classmethod
    def build(cls, schema: Schema, counts: Mapping[str, int], edges: Mapping[Relation, Edges]) -> "TimeIndex":
        type_starts = np.cumsum([0, *(counts[node_type] for node_type in schema.node_types)])
        first = dict(zip(schema.node_types, type_starts.tolist(), strict=False))
        row_starts = huge_page_zeros((sum(counts[step.start] for step in schema.steps) + 1,), torch.int32)
        entries = huge_page_zeros((2 * sum(len(e) for e in edges.values()), 2), torch.int64)
        arcs, row, entry = [], 0, 0
        for step in schema.steps:
            own, arc = step.along(edges), Arc(row, first[step.start], counts[step.start], first[step.end])
            columns = as_tensor(own.src), as_tensor(own.dst), None if own.time is None else as_tensor(own.time)
            _C.build_arc(launch(), *columns, arc.first_target, entry, row_starts[arc.row_bounds], entries)
            arcs.append(arc)
            row += arc.sources
            entry += len(own)
        return cls(torch.from_numpy(type_starts), torch.tensor(arcs), row_starts, entries)

    @property
    def native(self) -> _C.Index:
        """It points into the tensors, which move when they are sent to another process."""
        addresses = [own.data_ptr() for own in (self.arcs, self.row_starts, self.entries)]
        if (held := vars(self).get("_native")) is None or held[0] != addresses:
            held = addresses, _C.Index(self.arcs, self.row_starts, self.entries, self.arcs.tolist())
            vars(self)["_native"] = held
        return held[1]

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_native"}

    def to(self, device: torch.device) -> "TimeIndex":
        return TimeIndex(*(t.to(device) for t in (self.type_starts, self.arcs, self.row_starts, self.entries)))

    @property
    def device(self) -> torch.device:
        return self.entries.device

    @property
    def times(self) -> Tensor:
        return Entries.of(self.entries).times

    @property
    def neighbours(self) -> Tensor:
        return Entries.of(self.entries).neighbours

    @property
    def edge_ids(self) -> Tensor:
        return Entries.of(self.entries).edge_ids

    def entries_at(self, slots: Tensor) -> Entries:
        return Entries.of(self.entries.index_select(0, slots))

    def arc(self, number: int) -> Arc:
        return Arc(*self.arcs[number].tolist())

    def all_arcs(self) -> list[Arc]:
        return [Arc(*fields) for fields in self.arcs.tolist()]

    def arc_field(self, name: str) -> Tensor:
        """One field of every Arc, on the index's device."""
        return self.arcs[:, Arc._fields.index(name)]

    def arcs_of(self, slots: Tensor) -> Tensor:
        """The arc that holds each position in `entries`."""
        return torch.searchsorted(self.row_starts[self.arc_field("first_row")], slots, right=True) - 1


def as_tensor(array: np.ndarray) -> Tensor:
    """Shares the memory, unless it is Arrow's, which torch must not be able to write."""
    return torch.from_numpy(np.require(array, requirements=["C", "W"]))


def check_size(schema: Schema, counts: Mapping[str, int], events: int) -> None:
    rows = sum(counts[step.start] for step in schema.steps)
    for name, count, limit in (
        ("nodes", sum(counts.values()), MAX_NODES),
        ("events", events, MAX_EVENTS),
        ("relations", len(schema.relations), MAX_RELATIONS),
        ("pairs of a node and a relation of its type", rows, MAX_ROWS),
    ):
        if count > limit:
            raise InputError(f"the graph has {count:,} {name}; the limit is {limit:,}")
