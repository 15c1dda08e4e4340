"""Parameters with a row for each node, and their optimiser: the "gather" and "apply" of a step."""

import torch
from torch import Tensor

from dhgeep.native import empty
from dhgeep.ops.rows import adam_rows, gather_rows


class Table:
    """Adam moves only the rows that a step touched, as torch.optim.SparseAdam does."""

    def __init__(self, values: Tensor) -> None:
        self.values = values  # [rows, dim]
        self.moments = empty((len(values), 2, values.shape[1]), torch.float32, values.device).zero_()

    def gather(self, rows: Tensor) -> Tensor:
        block = empty((len(rows), self.values.shape[1]), torch.float32, rows.device)
        return gather_rows(self.values, rows, block).requires_grad_()

    def apply(self, rows: Tensor, grads: Tensor, rate: float, step: int) -> None:
        adam_rows(self.values, self.moments, rows, grads, rate, step)
