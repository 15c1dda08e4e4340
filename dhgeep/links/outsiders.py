"""The candidates outside a query's pool, which come after it in one order for everybody."""

import numpy as np
import torch
from torch import Tensor

from dhgeep.io.clock import STATIC
from dhgeep.ops.timeline import Timeline


class Outsiders:
    """Within each type: the nodes known before some time, by their recent events; then later ones, as they arrive.

    So those that a query knows of are always the first so many. `taken` is what `Outsiders.taken` returns.
    """

    def __init__(self, timeline: Timeline, before: int, device: torch.device) -> None:
        graph = timeline.graph
        activity = np.zeros(graph.num_nodes)
        for step in graph.schema.steps:
            edges = step.along(graph.edges).between(STATIC, before)
            ages = np.zeros(len(edges)) if edges.time is None else before - edges.time
            np.add.at(activity[graph.rows[step.start]], edges.src, np.exp2(-ages / timeline.half_lives[0]))
        activity[timeline.first_times >= before] = -1
        by_type = (timeline.arrivals[rows] for rows in graph.rows.values())
        order = np.concatenate([nodes[np.argsort(-activity[nodes], kind="stable")] for nodes in by_type])
        self.order = torch.from_numpy(order).to(device)
        self.positions, self.width = self.order.argsort(), graph.num_nodes

    def taken(self, pools: Tensor, barred: Tensor) -> Tensor:
        """Sorted keys for the nodes that are no outsiders of a query: those of its row of `pools`, and those that
        `barred` lists as row * nodes + node.
        """
        rows, places = (pools >= 0).nonzero().T
        rows, nodes = torch.cat([rows, barred // self.width]), torch.cat([pools[rows, places], barred % self.width])
        return torch.unique(rows * self.width + self.positions[nodes])

    def _taken_before(self, taken: Tensor, rows: Tensor, positions: Tensor) -> Tensor:
        return torch.searchsorted(taken, rows * self.width + positions)

    def places(self, taken: Tensor, rows: Tensor, starts: Tensor, nodes: Tensor) -> Tensor:
        """How many outsiders of its row come before each node, whose type's first position is its `starts`."""
        own = self.positions[nodes]
        return own - starts - self._taken_before(taken, rows, own) + self._taken_before(taken, rows, starts)

    def first(self, taken: Tensor, starts: Tensor, ends: Tensor, count: int) -> Tensor:
        """[rows, count]: each row's first outsiders among the positions [starts, ends); -1 pads."""
        rows, numbers = torch.arange(len(starts), device=taken.device), torch.arange(count, device=taken.device)
        of_taken = taken // self.width
        free_before = self.places(taken, of_taken, starts[of_taken], self.order[taken % self.width])
        keys = of_taken * self.width + free_before
        asked = rows[:, None] * self.width + numbers.clamp(max=self.width - 1)
        skipped = torch.searchsorted(keys, asked, right=True) - torch.searchsorted(keys, rows * self.width)[:, None]
        positions = starts[:, None] + numbers + skipped
        return self.order[positions.clamp(max=self.width - 1)].where(positions < ends[:, None], -1)
