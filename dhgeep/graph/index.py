"""The time-sorted adjacency that the extension reads; csrc/index/index.h describes the layout."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dhgeep import _C
from dhgeep.errors import InputError
from dhgeep.graph.schema import Relation, Schema
from dhgeep.io.rows import MAX_RELATIONS
from dhgeep.memory import lasting
from dhgeep.native import launch

MAX_NODES = 2**31 - 1
MAX_EVENTS = 2**30 - 1  # each is indexed twice, by int32 positions
MAX_ROWS = 2**31  # one for each node and each relation that touches its type


class Edges(NamedTuple):
    """One relation's edges. Nodes are numbered within their types; a static relation has no times."""

    src: np.ndarray
    dst: np.ndarray
    time: np.ndarray | None

    def take(self, rows: np.ndarray | slice) -> "Edges":
        return Edges(self.src[rows], self.dst[rows], None if self.time is None else self.time[rows])

    def during(self, times: np.ndarray | None) -> "Edges":
        """From the first of the times to the last."""
        if times is None or self.time is None or len(times) == 0:
            return self
        return self.take((self.time >= times.min()) & (self.time <= times.max()))

    def reversed(self) -> "Edges":
        return self._replace(src=self.dst, dst=self.src)


@dataclass(frozen=True)
class TimeIndex:
    type_starts: Tensor  # [types + 1]: nodes are numbered across all types here
    arcs: Tensor  # [arcs, 4]: first row, first source, number of sources, first target
    row_starts: Tensor  # [rows + 1]
    entries: Tensor  # [2 * edges, 2]: the time, then the neighbour and the edge id packed together

    @classmethod
    def build(cls, schema: Schema, counts: Mapping[str, int], edges: Mapping[Relation, Edges]) -> "TimeIndex":
        type_starts = np.cumsum([0, *(counts[node_type] for node_type in schema.node_types)])
        first = dict(zip(schema.node_types, type_starts.tolist(), strict=False))
        row_starts = lasting((sum(counts[step.start] for step in schema.steps) + 1,), torch.int32)
        entries = lasting((2 * sum(len(e.src) for e in edges.values()), 2), torch.int64)
        arcs, row, entry = [], 0, 0
        for step in schema.steps:
            src, dst, time = (None if column is None else as_tensor(column) for column in edges[step.relation])
            assert src is not None and dst is not None
            sources, targets = (dst, src) if step.reverse else (src, dst)
            rows = row_starts[row : row + counts[step.start] + 1]
            _C.build_arc(launch(), sources, targets, time, first[step.end], entry, rows, entries)
            arcs.append([row, first[step.start], counts[step.start], first[step.end]])
            row, entry = row + counts[step.start], entry + len(sources)
        return cls(torch.from_numpy(type_starts), torch.tensor(arcs), row_starts, entries)

    @cached_property
    def native(self) -> _C.Index:
        return _C.Index(self.arcs, self.row_starts, self.entries, self.arcs.tolist())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "native"}

    def to(self, device: torch.device) -> "TimeIndex":
        return TimeIndex(*(t.to(device) for t in (self.type_starts, self.arcs, self.row_starts, self.entries)))

    @property
    def device(self) -> torch.device:
        return self.entries.device

    @property
    def times(self) -> Tensor:
        return self.entries[:, 0]

    @property
    def neighbours(self) -> Tensor:
        return self.entries.view(torch.int32)[:, 2]

    @property
    def edge_ids(self) -> Tensor:
        return self.entries.view(torch.int32)[:, 3]

    def arcs_of(self, slots: Tensor) -> Tensor:
        """The arc that holds each position in `entries`."""
        return torch.searchsorted(self.row_starts[self.arcs[:, 0]], slots, right=True) - 1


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
