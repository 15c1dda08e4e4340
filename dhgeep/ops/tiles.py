"""Keeps a source's scores the same whoever else is asked for."""

from torch import Tensor
from torch.nn.functional import pad

TILE = 64


def tiled(rows: Tensor) -> Tensor:
    """Padded to whole tiles: a matrix product rounds in other ways when it is small or ends in a part of one."""
    spare = -len(rows) % TILE
    return pad(rows, (0, 0) * (rows.dim() - 1) + (0, spare)) if spare else rows
