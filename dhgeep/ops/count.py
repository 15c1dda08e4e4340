"""How many events nodes have had, and which."""

import numpy as np
import torch
from torch import Tensor

from dhgeep import _C
from dhgeep._runtime.devices import launch
from dhgeep._runtime.memory import empty
from dhgeep.graph.index import TimeIndex


def count(index: TimeIndex, nodes: Tensor, before: Tensor) -> Tensor:
    """Events of int32 `nodes` [batch], over all relations, before each tick of `before` [batch, times]."""
    counts = nodes.new_empty(before.shape)
    _C.count(launch(index.device), index.native, nodes, before, counts)
    return counts


def degrees(index: TimeIndex, before: int, rows: slice | np.ndarray | None = None) -> Tensor:
    """The events before one tick of every node, or of some."""
    nodes = torch.arange(int(index.type_starts[-1]), dtype=torch.int32, device=index.device)
    nodes = nodes if rows is None else nodes[rows]
    return count(index, nodes, torch.full((len(nodes), 1), before, device=index.device))[:, 0]


def latest_events(index: TimeIndex, before: int, wanted: Tensor) -> Tensor:
    """Positions in the index of each node's latest `wanted` [nodes] events, node after node. On the CPU."""
    starts = torch.cat([torch.zeros(1, dtype=torch.int64), wanted.cumsum(0)])
    slots = empty((int(starts[-1]),), torch.int32)
    _C.latest_events(launch(), index.native, before, starts, slots)
    return slots
