"""The training step and the epoch: algorithm 1."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from dhgeep.errors import DivergenceError
from dhgeep.graph.axis import TimeAxis
from dhgeep.graph.schema import Path
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.native import CPU, derive_seed, keep_freed_memory
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.nn.loss import Batch, JointLoss, Losses
from dhgeep.ops.rows import initial_rows
from dhgeep.settings import Settings
from dhgeep.training.sampler import EventSampler
from dhgeep.training.table import Table

INITIAL_SPREAD = 1.0  # expected length of a new embedding
INITIAL_RAW_DECAY = math.log(math.e - 1)  # softplus makes it 1


class Trainer:
    def __init__(
        self,
        graph: TemporalGraph,
        metapaths: Sequence[Path],
        axis: TimeAxis,
        settings: Settings,
        device: torch.device = CPU,
        intensity: HawkesIntensity | None = None,
    ) -> None:
        self.graph, self.metapaths, self.axis, self.settings, self.device = (graph, metapaths, axis, settings, device)
        keep_freed_memory()
        scale, seed = INITIAL_SPREAD * math.sqrt(3 / settings.dim), derive_seed(settings.seed, "embeddings")
        self.embeddings = Table(initial_rows(graph.num_nodes, settings.dim, scale, seed, device))
        self.raw_decay = Table(torch.full((graph.num_nodes, 1), INITIAL_RAW_DECAY, device=device))
        self.loss = JointLoss(settings, len(metapaths), intensity).to(device)
        # Each of the other parameters is a table of one row, so that one optimiser serves all.
        self.shared = {name: Table(value.detach().view(1, -1)) for name, value in self.loss.named_parameters()}
        self.parameters = list(self.loss.parameters())
        self.only_row = torch.zeros(1, dtype=torch.int64, device=device)
        self.steps = self.epochs = 0

    def sampler(self, end: int) -> EventSampler:
        return EventSampler(self.graph, self.metapaths, self.axis, self.settings, end, self.device)

    def step(self, batch: Batch) -> Losses:
        block, raw_decay = self.embeddings.gather(batch.rows), self.raw_decay.gather(batch.rows)
        losses = self.loss(block, raw_decay.squeeze(1), batch)
        leaves = [block, raw_decay, *self.parameters]
        block_grad, decay_grad, *grads = torch.autograd.grad(losses.total, leaves, allow_unused=True)
        self.steps += 1
        rate = self.settings.learning_rate
        self.embeddings.apply(batch.rows, block_grad, rate, self.steps)
        if decay_grad is not None:
            self.raw_decay.apply(batch.rows, decay_grad, rate, self.steps)
        for table, grad in zip(self.shared.values(), grads, strict=True):
            if grad is not None:
                table.apply(self.only_row, grad.reshape(1, -1), rate, self.steps)
        return losses

    def epoch(
        self, sampler: EventSampler, fresh: Tensor | None = None, on_step: Callable[[float], None] = lambda share: None
    ) -> dict[str, float]:
        """One pass over the sampler's examples; returns the mean of each loss."""
        if self.steps == 0:
            self.loss.graph_dynamics.calibrate(sampler.growth)
        batches = sampler.order(self.epochs, fresh).split(sampler.batch_size)
        sums = torch.zeros(len(Losses._fields), device=self.device)
        for number, examples in enumerate(batches, 1):
            with torch.enable_grad():
                losses = self.step(sampler.sample(examples, self.epochs))
            sums += torch.stack(losses).detach()
            if number % 64 == 0:
                self._check_finite([sums])
            on_step(number / len(batches))
        # Distances square the weights, so these must stay well inside float32.
        self._check_finite([sums, *(torch.stack(t.aminmax()) ** 4 for t in self.weights().values())])
        self.epochs += 1
        return dict(zip(Losses._fields, (sums / len(batches)).tolist(), strict=True))

    def _check_finite(self, tensors: list[Tensor]) -> None:
        if not all(tensor.isfinite().all() for tensor in tensors):
            raise DivergenceError(
                f"training diverged in epoch {self.epochs + 1} at learning rate "
                f"{self.settings.learning_rate:g}; try a lower one"
            )

    def weights(self) -> dict[str, Tensor]:
        """The live tensors that a saved model holds."""
        own = {"embeddings": self.embeddings.values, "raw_decay": self.raw_decay.values}
        return own | dict(self.loss.state_dict())
