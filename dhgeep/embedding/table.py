"""Parameters with a row for each node, and their optimiser: the "gather" and "apply" of a step."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from dhgeep._runtime.capture import CapturedSteps
from dhgeep._runtime.memory import empty, huge_page_zeros
from dhgeep.ops.rows import adam_rows, gather_rows


class ParameterTable:
    """Adam moves only the rows that a step touched, as torch.optim.SparseAdam does."""

    def __init__(self, values: Tensor) -> None:
        self.values = values  # [rows, dim]
        self.moments = huge_page_zeros((len(values), 2, values.shape[1]), torch.float32, values.device)

    def gather(self, rows: Tensor) -> Tensor:
        block = empty((len(rows), self.values.shape[1]), torch.float32, rows.device)
        return gather_rows(self.values, rows, block)

    def apply(self, rows: Tensor, grads: Tensor, pace: Tensor) -> None:
        adam_rows(self.values, self.moments, rows, grads, pace)


class DenseAdam:
    """Adam for a module: its parameters become views of a table of one row, so that one call moves them all."""

    def __init__(self, module: nn.Module) -> None:
        self.parameters = [parameter for parameter in module.parameters() if parameter.requires_grad]
        self.table = ParameterTable(parameters_to_vector(self.parameters).detach()[None])
        vector_to_parameters(self.table.values[0], self.parameters)
        self.row = torch.zeros(1, dtype=torch.int64, device=self.table.values.device)
        self._steps = CapturedSteps(self.row.device)

    def apply(self, grads: Tensor, pace: Tensor) -> None:
        self.table.apply(self.row, grads[None], pace)

    def descend(self, loss: Callable[..., Tensor], pace: Tensor, *batch: Tensor) -> None:
        """One step on `loss(*batch)`, which must always be the same function: see CapturedSteps."""

        def step(pace: Tensor, *batch: Tensor) -> None:
            with torch.enable_grad():
                grads = torch.autograd.grad(loss(*batch), self.parameters, materialize_grads=True)
            self.apply(flattened(grads), pace)

        self._steps.run(step, pace, *batch)


def flattened(grads: Sequence[Tensor]) -> Tensor:
    """A module's gradients as DenseAdam takes them."""
    return torch.cat([grad.flatten() for grad in grads])
