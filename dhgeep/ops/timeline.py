"""Each node's events with running decayed sums; csrc/timeline/timeline.h describes the layout."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from dhgeep import _C
from dhgeep._runtime.devices import CPU, launch
from dhgeep._runtime.memory import huge_page_zeros
from dhgeep.graph.edges import Edges
from dhgeep.graph.index import MAX_EVENTS
from dhgeep.graph.schema import Step
from dhgeep.graph.sparse import spans
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT, STATIC

SCALES = 4  # a plain count, then one for each half-life
UNDECAYED, SLOW, MEDIUM, FAST = range(SCALES)
ANY_ARC = -1
ANY_HALF_LIVES = (1.0, 1.0, 1.0)  # for a timeline whose decayed sums are not read
VALUE_FIELDS = ("tie latest", "tie mean", "row latest", "row recent", "row mean", "row count")  # see values.cpp


class TimelineArrays(NamedTuple):
    """Tables of int32 words."""

    node_rows: Tensor
    rows: Tensor
    ties: Tensor
    row_sums: Tensor
    details: Tensor
    moments: Tensor


class Boards(NamedTuple):
    """The most popular ends of a step, at one time after another."""

    times: Tensor  # [boards]: of the last event that each has counted
    nodes: Tensor  # [boards, width] int32; -1 pads


class OnDevice(NamedTuple):
    """For each slot of `ties`."""

    neighbours: Tensor
    times: Tensor
    arcs: Tensor


class NodeEvents:
    """Some nodes' events. The graph's are a Timeline; visitors have their own, whose neighbours are the graph's."""

    def __init__(
        self,
        arcs: Sequence[Edges],
        starts: Sequence[tuple[int, int]],
        salts: Tensor,
        neighbour_salts: Tensor,
        half_lives: Sequence[float],
    ) -> None:
        """`starts` has for each arc the numbers of its first source and its first neighbour."""
        self.edges, self.salts, self.half_lives = arcs, salts, tuple(half_lives)
        native: list[Any] = [
            (*map(_tensor, (own.src, own.dst, own.time)), *first) for own, first in zip(arcs, starts, strict=True)
        ]
        counts = torch.zeros((len(salts) + 1, 2), dtype=torch.int32)
        _C.count_rows(launch(), native, counts[1:])
        node_rows, node_starts = (column.cumsum(0, dtype=torch.int32) for column in counts.T)
        rows, entries = int(node_rows[-1]) + 1, int(node_starts[-1])
        shapes = [(rows, 2), (entries, 8), (entries, 4), (entries, 4), (entries, 8)]
        self.arrays = TimelineArrays(node_rows, *(huge_page_zeros(shape, torch.int32) for shape in shapes))
        self._copies = {CPU: (self.arrays, _C.Timeline(*self.arrays, self.half_lives))}
        _C.build_timeline(launch(), native, node_starts, salts, neighbour_salts, self.native())

        self.node_rows, self.node_starts = node_rows.numpy(), node_starts.numpy()
        self.row_arcs = self.arrays.rows[:, 0].numpy()
        self.neighbours, self.times, self.arcs = (column.numpy() for column in self.on(CPU))
        self.edge_ids = self.arrays.details[:, 1].numpy()

    def native(self, device: torch.device = CPU) -> _C.Timeline:
        if device not in self._copies:
            arrays = TimelineArrays(*(array.to(device) for array in self.arrays))
            self._copies[device] = arrays, _C.Timeline(*arrays, self.half_lives)
        return self._copies[device][1]

    def on(self, device: torch.device) -> OnDevice:
        self.native(device)
        ties, details = self._copies[device][0].ties, self._copies[device][0].details
        return OnDevice(ties[:, 2], ties.view(torch.int64)[:, 0], details[:, 0])

    def window(
        self, nodes: np.ndarray, arcs: np.ndarray | int, after: np.ndarray | int, before: np.ndarray | int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The first slot and the number of each node's events along its arc, with `after <= time < before`."""
        typed = zip((nodes, arcs, after, before), (np.int32, np.int32, np.int64, np.int64), strict=True)
        columns = [torch.from_numpy(np.broadcast_to(column, len(nodes)).astype(kind)) for column, kind in typed]
        found = torch.empty((len(nodes), 2), dtype=torch.int32)
        _C.window(launch(), self.native(), *columns, found)  # type: ignore[call-arg]
        begin, end = found.numpy().astype(int).T
        return begin, end - begin

    def last_slots(self, nodes: Tensor, arcs: Tensor, before: Tensor, neighbours: Tensor | None = None) -> Tensor:
        """Of each node's last event along its arc, to anyone or to its neighbour; or -1. The arguments broadcast."""
        given = torch.broadcast_tensors(nodes, arcs, before, nodes if neighbours is None else neighbours)
        nodes, arcs, before, others = (own.contiguous().view(-1) for own in given)
        slots, native = torch.empty_like(nodes), self.native(nodes.device)
        _C.last_slot(launch(nodes.device), native, nodes, arcs, before, None if neighbours is None else others, slots)
        return slots.view(given[0].shape)

    def latest(self, nodes: Tensor, before: Tensor, count: int) -> Tensor:
        """[nodes, count]: the slots of their latest events of any relation, the latest first; -1 pads."""
        slots = nodes.new_empty((len(nodes), count))
        _C.latest(launch(nodes.device), self.native(nodes.device), nodes, before, slots)
        return slots

    def tally(self, nodes: Tensor, arcs: Tensor, rows: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
        """[nodes, width]: each one's events along its arc, or ANY_ARC, before each of its row of `times`. And
        [nodes, 2]: the times of the first and the last before the row's first time, or STATIC.
        """
        counts, ends = nodes.new_empty((len(nodes), times.shape[1])), times.new_empty((len(nodes), 2))
        _C.tally(launch(nodes.device), self.native(nodes.device), nodes, arcs, rows, times, counts, ends)
        return counts, ends

    def rows_of(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each arc that one of the nodes ever takes: that node's place, and the arc."""
        places, rows = spans(self.node_rows[nodes], self.node_rows[nodes + 1] - self.node_rows[nodes])
        return places, self.row_arcs[rows]

    def value_sums(self, values: Sequence[np.ndarray | None]) -> Tensor:
        """[slots + 1, VALUE_FIELDS] from each arc's values, if it has any. The last row is for the slot -1."""
        sizes = [0 if own is None else len(own) for own in values]
        flat = np.concatenate([*(own for own in values if own is not None), [np.nan]], dtype=np.float32)
        starts = np.where(sizes, np.cumsum(sizes) - sizes, len(flat))
        by_slot = torch.from_numpy(flat.take(starts[self.arcs] + self.edge_ids, mode="clip"))
        sums = torch.empty((len(by_slot) + 1, len(VALUE_FIELDS)))
        sums[-1, :-1], sums[-1, -1] = torch.nan, 0
        _C.sum_values(launch(), self.native(), by_slot, sums[:-1])
        return sums


def _tensor(column: np.ndarray | None) -> Any:
    return None if column is None else torch.from_numpy(column)


def salts_of(ids: pa.Array) -> Tensor:
    """Events of one time are ordered by these, so that neither the rows' order nor the nodes' numbers matter."""
    return torch.from_numpy(pd.util.hash_array(ids.to_numpy(zero_copy_only=False), categorize=False).view(np.int64))


class Timeline(NodeEvents):
    """Nodes are numbered across all types. It takes 192 bytes an event, whatever the number of relations."""

    def __init__(self, graph: TemporalGraph, half_lives: Sequence[float]) -> None:
        steps, salts = graph.schema.steps, torch.cat(list(map(salts_of, graph.ids.values())))
        starts = [(graph.rows[step.start].start, graph.rows[step.end].start) for step in steps]
        super().__init__([step.along(graph.edges) for step in steps], starts, salts, salts, half_lives)
        self.graph = graph
        self._boards: dict[tuple[Step, int], Boards] = {}
        self._arrival_tables: dict[torch.device, tuple[Tensor, Tensor]] = {}

    @cached_property
    def first_times(self) -> np.ndarray:
        """Of each node's first event. One that has none, a static edge or an attribute has always been there."""
        first, has_events = np.full(self.graph.num_nodes, STATIC), np.diff(self.node_starts) > 0
        first[has_events] = self._moment_times[self.node_starts[:-1][has_events]]
        for node_type, count in self.graph.counts.items():
            first[self.graph.rows[node_type]][self.graph.attributes.described(node_type, count)] = STATIC
        return first

    @property
    def _moment_times(self) -> np.ndarray:
        return self.arrays.moments.view(torch.int64).numpy()[:, 0]

    def counts_before(self, nodes: np.ndarray, before: int) -> np.ndarray:
        """Of the nodes' events that have times."""
        return self._all_before(nodes, before) - self._all_before(nodes, STATIC + 1)

    def _all_before(self, nodes: np.ndarray, before: int) -> np.ndarray:
        places, arcs = self.rows_of(nodes)
        return np.bincount(places, self.window(nodes[places], arcs, STATIC, before)[1], len(nodes)).astype(int)

    def nth_times(self, nodes: np.ndarray, number: int) -> np.ndarray:
        """Of each node's timed event with so many before it; LIMIT where there is none."""
        positions = self.node_starts[nodes] + self._all_before(nodes, STATIC + 1) + number
        times, is_there = np.full(len(nodes), LIMIT), positions < self.node_starts[nodes + 1]
        times[is_there] = self._moment_times[positions[is_there]]
        return times

    @cached_property
    def arrivals(self) -> np.ndarray:
        """Type after type, the nodes in the order of their first events."""
        salts = self.salts.numpy()
        orders = [rows.start + np.lexsort((salts[rows], self.first_times[rows])) for rows in self.graph.rows.values()]
        return np.concatenate(orders).astype(np.int32)

    def arrival_tables(self, device: torch.device) -> tuple[Tensor, Tensor]:
        """The first times of the `arrivals`, and those. All targets share them."""
        if device not in self._arrival_tables:
            times, nodes = map(torch.from_numpy, (self.first_times[self.arrivals], self.arrivals))
            self._arrival_tables[device] = times.to(device), nodes.to(device)
        return self._arrival_tables[device]

    def boards(self, step: Step, width: int) -> Boards:
        """Each stands at the end of a time, and depends on no later event."""
        if (step, width) not in self._boards:
            self._boards[step, width] = self._new_boards(step, width)
        return self._boards[step, width]

    def _new_boards(self, step: Step, width: int) -> Boards:
        edges = step.along(self.graph.edges)
        times = np.full(len(edges), STATIC) if edges.time is None else edges.time
        order = times.argsort(kind="stable")
        times, nodes = times[order], edges.dst[order] + np.int32(self.graph.rows[step.end].start)
        due = _board_schedule()[: _board_schedule().searchsorted(len(times))]
        ends = np.unique(times.searchsorted(times[due], "right"))
        boards = torch.empty((len(ends), width), dtype=torch.int32)
        events = torch.from_numpy(nodes), torch.from_numpy(times)
        _C.build_boards(launch(), *events, torch.from_numpy(ends), self.salts, self.half_lives, boards)
        return Boards(torch.from_numpy(times[ends - 1]), boards)


@cache
def _board_schedule() -> np.ndarray:
    """The events after which a leaderboard is drawn up: every 32nd, more often at first, and in the end each 0.1%."""
    events = [0]
    while events[-1] < MAX_EVENTS:
        events.append(events[-1] + max(1, min(events[-1] // 8, 32), events[-1] // 1024))
    return np.array(events)
