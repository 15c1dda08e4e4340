"""Each node's events with running decayed sums; csrc/timeline/timeline.h describes the layout."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dhgeep import _C
from dhgeep._runtime.devices import CPU, launch
from dhgeep._runtime.memory import huge_page_zeros
from dhgeep.graph.index import MAX_EVENTS
from dhgeep.graph.schema import Step
from dhgeep.graph.sparse import spans
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import STATIC

SCALES = 4  # a plain count, then one for each half-life
UNDECAYED, SLOW, MEDIUM, FAST = range(SCALES)
ANY_ARC = -1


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


class Timeline:
    """Nodes are numbered across all types. It takes 192 bytes an event, whatever the number of relations."""

    def __init__(self, graph: TemporalGraph, half_lives: Sequence[float]) -> None:
        self.graph, self.half_lives = graph, tuple(half_lives)
        # Events of one time are ordered by these, so that neither the rows' order nor the nodes' numbers matter.
        ids = (own.to_numpy(zero_copy_only=False) for own in graph.ids.values())
        hashes = np.concatenate([pd.util.hash_array(own, categorize=False) for own in ids])
        self.salts = torch.from_numpy(hashes.view(np.int64))

        arcs = [self._arc_edges(step) for step in graph.schema.steps]
        counts = torch.zeros((graph.num_nodes + 1, 2), dtype=torch.int32)
        _C.count_rows(launch(), arcs, counts[1:])
        node_rows, node_starts = (column.cumsum(0, dtype=torch.int32) for column in counts.T)
        rows, entries = int(node_rows[-1]) + 1, int(node_starts[-1])
        shapes = [(rows, 2), (entries, 8), (entries, 4), (entries, 4), (entries, 8)]
        self.arrays = TimelineArrays(node_rows, *(huge_page_zeros(shape, torch.int32) for shape in shapes))
        self._copies = {CPU: (self.arrays, _C.Timeline(*self.arrays, self.half_lives))}
        self._arrival_tables: dict[torch.device, tuple[Tensor, Tensor]] = {}
        _C.build_timeline(launch(), arcs, node_starts, self.salts, self.native())

        self.node_rows, self.node_starts = node_rows.numpy(), node_starts.numpy()
        self.row_arcs = self.arrays.rows[:, 0].numpy()
        self.times, self.neighbours = self.arrays.ties.view(torch.int64)[:, 0].numpy(), self.arrays.ties[:, 2].numpy()
        self.arcs, self.edge_ids = self.arrays.details[:, 0].numpy(), self.arrays.details[:, 1].numpy()

    def _arc_edges(self, step: Step) -> "_C.ArcEdges":
        edges, rows = step.along(self.graph.edges), self.graph.rows
        times = None if edges.time is None else torch.from_numpy(edges.time)
        return (
            torch.from_numpy(edges.src),
            torch.from_numpy(edges.dst),
            times,
            rows[step.start].start,
            rows[step.end].start,
        )

    def native(self, device: torch.device = CPU) -> _C.Timeline:
        if device not in self._copies:
            arrays = TimelineArrays(*(array.to(device) for array in self.arrays))
            self._copies[device] = arrays, _C.Timeline(*arrays, self.half_lives)
        return self._copies[device][1]

    @cached_property
    def first_times(self) -> np.ndarray:
        """Of each node's first event. A node that has none, or a static edge, has always been there."""
        first, has_events = np.full(self.graph.num_nodes, STATIC), np.diff(self.node_starts) > 0
        first[has_events] = self.arrays.moments.view(torch.int64).numpy()[self.node_starts[:-1][has_events], 0]
        return first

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

    def rows_of(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each arc that one of the nodes ever takes: that node's place, and the arc."""
        places, rows = spans(self.node_rows[nodes], self.node_rows[nodes + 1] - self.node_rows[nodes])
        return places, self.row_arcs[rows]

    def boards(self, step: Step, width: int) -> Boards:
        """Each stands at the end of a time, and depends on no later event."""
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
