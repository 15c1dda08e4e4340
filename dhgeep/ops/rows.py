"""Ops on the rows of a table that a batch touches."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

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
    ordered, order = torch.cat([array.flatten() for array in arrays]).sort()
    places = (ordered.diff(prepend=ordered.new_full((1,), -1)) > 0).cumsum(0, dtype=torch.int32) - 1
    renamed = torch.empty_like(places).scatter_(0, order, places)
    for array, own in zip(arrays, renamed.split([array.numel() for array in arrays]), strict=True):
        array.copy_(own.view(array.shape))
    firsts = torch.searchsorted(places, torch.arange(capacity, dtype=torch.int32, device=places.device))
    return pad(ordered, (0, 1), value=nodes)[firsts].long()


def gather_rows(table: Tensor, rows: Tensor, block: Tensor) -> Tensor:
    """Fills `block` with table[rows], reading ahead; a row outside the table gives zeros."""
    _C.gather_rows(launch(table.device), rows, table, block)
    return block


def adam_pace(rate: float, step: int, weight_decay: float = 0) -> Tensor:
    """What changes from one step to the next: the rate with its bias correction, and what decay leaves of a value."""
    corrected = rate * math.sqrt(1 - BETAS[1] ** step) / (1 - BETAS[0] ** step)
    return torch.tensor([corrected, 1 - rate * weight_decay], dtype=torch.float32)


def adam_rows(table: Tensor, moments: Tensor, rows: Tensor, grads: Tensor, pace: Tensor) -> None:
    """A step of Adam on distinct `rows` of `table` [n, dim], with `moments` [n, 2, dim]."""
    _C.adam_rows(launch(table.device), rows, grads.contiguous(), pace, *BETAS, EPSILON, table, moments)
