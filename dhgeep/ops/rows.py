"""Ops on the rows of a table that a batch touches."""

import math

import torch
from torch import Tensor

from dhgeep import _C
from dhgeep.native import empty, launch

BETAS = (0.9, 0.999)
EPSILON = 1e-8


def initial_rows(rows: int, dim: int, scale: float, seed: int, device: torch.device) -> Tensor:
    """Uniform in [-scale, scale). A row's values depend on the seed and its number alone."""
    table = empty((rows, dim), torch.float32, device)
    _C.initial_rows(launch(device), scale, seed, table)
    return table


def localise(arrays: list[Tensor], nodes: int) -> Tensor:
    """The distinct nodes of int32 `arrays`, rising. Rewrites each node as its place among them; -1 stays."""
    capacity = min(nodes, sum(array.numel() for array in arrays))
    if arrays[0].is_cuda:
        rows = torch.cat([array.flatten() for array in arrays]).unique()
        rows = rows[rows >= 0]
        for array in arrays:
            array.copy_(torch.searchsorted(rows, array).where(array >= 0, -1))
        return rows.long()
    rows = torch.empty(capacity, dtype=torch.int64)
    return rows[: _C.localise(launch(), arrays, nodes, rows)]


def gather_rows(table: Tensor, rows: Tensor, block: Tensor) -> Tensor:
    """Fills `block` with table[rows], reading ahead; a row outside the table gives zeros."""
    _C.gather_rows(launch(table.device), rows, table, block)
    return block


def adam_rows(table: Tensor, moments: Tensor, rows: Tensor, grads: Tensor, rate: float, step: int) -> None:
    """Step number `step` of Adam on distinct `rows` of `table` [n, dim], with `moments` [n, 2, dim]."""
    corrected = rate * math.sqrt(1 - BETAS[1] ** step) / (1 - BETAS[0] ** step)
    _C.adam_rows(launch(table.device), rows, grads.contiguous(), corrected, *BETAS, EPSILON, table, moments)
