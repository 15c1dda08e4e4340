"""Ops on the rows of a table that a batch touches."""

import math

import torch
from torch import Tensor

from dhgeep import _C
from dhgeep._runtime.devices import launch
from dhgeep._runtime.memory import huge_page_zeros

BETAS = (0.9, 0.999)
EPSILON = 1e-8


def initial_rows(rows: range, dim: int, scale: float, seed: int, device: torch.device) -> Tensor:
    """Uniform in [-scale, scale). A row's values depend on the seed and its number alone."""
    table = huge_page_zeros((len(rows), dim), torch.float32, device)
    _C.initial_rows(launch(device), rows.start, scale, seed, table)
    return table


def localise(arrays: list[Tensor], nodes: int) -> Tensor:
    """The distinct nodes of int32 `arrays`, rising. Rewrites each node as its place among them; -1 stays."""
    capacity = min(nodes, sum(array.numel() for array in arrays))
    if arrays[0].is_cuda:
        return localise_padded(arrays, nodes, capacity)
    rows = torch.empty(capacity, dtype=torch.int64)
    return rows[: _C.localise(launch(), arrays, nodes, rows)]


def localise_padded(arrays: list[Tensor], nodes: int, capacity: int) -> Tensor:
    """Pads the list to `capacity` with the number `nodes`. No shape depends on the data, so the host never waits."""
    device = arrays[0].device
    used = torch.zeros(1 + nodes, dtype=torch.int32, device=device)  # the first place takes the -1s
    for array in arrays:
        used.index_fill_(0, array.flatten().long() + 1, 1)
    used[:1].zero_()
    places = used.cumsum(0, dtype=torch.int32) - 1
    for array in arrays:
        array.copy_(places.index_select(0, array.flatten() + 1).view(array.shape))
    return torch.searchsorted(places[1:], torch.arange(capacity, dtype=torch.int32, device=device))


def gather_rows(table: Tensor, rows: Tensor, block: Tensor) -> Tensor:
    """Fills `block` with table[rows], reading ahead; a row outside the table gives zeros."""
    _C.gather_rows(launch(table.device), rows, table, block)
    return block


def adam_rows(table: Tensor, moments: Tensor, rows: Tensor, grads: Tensor, rate: float, step: int) -> None:
    """Step number `step` of Adam on distinct `rows` of `table` [n, dim], with `moments` [n, 2, dim]."""
    corrected = rate * math.sqrt(1 - BETAS[1] ** step) / (1 - BETAS[0] ** step)
    _C.adam_rows(launch(table.device), rows, grads.contiguous(), corrected, *BETAS, EPSILON, table, moments)
