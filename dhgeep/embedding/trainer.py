"""The training step and the epoch: algorithm 1."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dhgeep._runtime.capture import CapturedSteps
from dhgeep._runtime.devices import CPU
from dhgeep._runtime.memory import reusing_buffers
from dhgeep._runtime.seeds import derive_seed
from dhgeep.distributed.exchange import exchange_for
from dhgeep.distributed.group import ALONE, Group
from dhgeep.embedding.sampler import EventSampler
from dhgeep.embedding.table import DenseAdam, ParameterTable, flattened
from dhgeep.errors import DivergenceError, InputError
from dhgeep.graph.axis import TimeAxis
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.nn.loss import JointLoss, Losses
from dhgeep.ops.rows import adam_pace, initial_rows
from dhgeep.settings import Settings

INITIAL_RAW_DECAY = math.log(math.e - 1)  # softplus makes it 1
DYNAMICS_EVERY = 8  # steps; algorithm 1 takes the two dynamics losses once an epoch
SHARDED = ("embeddings", "raw_decay")  # the weights with a row for each node


class WarmStart(NamedTuple):
    """What an update goes on from. Nothing but the `trainable` nodes' rows moves."""

    weights: dict[str, Tensor]
    rows: Tensor  # where the nodes of those weights lie now
    trainable: Tensor  # [nodes] bool
    epoch: int  # selects the random draws


class Trainer:
    """Each rank holds a range of the nodes' rows, and takes its part of every batch."""

    def __init__(
        self,
        graph: TemporalGraph,
        metapaths: Sequence[MetaPath],
        axis: TimeAxis,
        settings: Settings,
        device: torch.device = CPU,
        intensity: HawkesIntensity | None = None,
        group: Group = ALONE,
        warm_start: WarmStart | None = None,
    ) -> None:
        self.graph, self.metapaths, self.axis, self.settings = graph, metapaths, axis, settings
        self.device, self.group = device, group
        own = range(*group.bounds(graph.num_nodes)[group.rank : group.rank + 2])
        scale, seed = math.sqrt(3 / settings.dim), derive_seed(settings.seed, "embeddings")  # of length about 1
        self.embeddings = ParameterTable(initial_rows(own, settings.dim, scale, seed, device))
        self.raw_decay = ParameterTable(torch.full((len(own), 1), INITIAL_RAW_DECAY, device=device))
        if intensity and (len(intensity.omega), len(intensity.theta)) != (len(metapaths), settings.edges):
            raise InputError(
                f"the intensity must be HawkesIntensity({len(metapaths)}, {settings.edges}): meta-paths, edges"
            )
        self.loss = JointLoss(settings, len(metapaths), intensity).to(device)
        self.shared = DenseAdam(self.loss)
        self.steps = self.epochs = 0
        self._loss_sums = torch.zeros(len(Losses._fields), device=device)
        # An exchange waits for the host, and so may the user's functions.
        self._captured = CapturedSteps(device) if group.size == 1 and intensity is None else None
        self.trainable = None
        if warm_start:
            self.trainable, self.epochs = warm_start.trainable, warm_start.epoch
            for name, weight in self.weights().items():
                weight[warm_start.rows if name in SHARDED else ...] = warm_start.weights[name]

    def resume_at(self, epochs: int, steps: int) -> None:
        """Once a checkpoint has been read into `weights` and `moments`."""
        self.epochs, self.steps = epochs, steps

    def sampler(self, end: int) -> EventSampler:
        return EventSampler(self.graph, self.metapaths, self.axis, self.settings, end, self.device)

    def _step(self, sampler: EventSampler, examples: Tensor, seeds: Tensor, dynamics: int, pace: Tensor) -> None:
        batch = sampler.sample(examples, seeds, dynamics)
        exchange = exchange_for(batch.rows, self.graph.num_nodes, self.group)
        tables, rows = (self.embeddings, self.raw_decay), exchange.local
        block, raw_decay = (exchange.fetch(table.gather(rows)).requires_grad_() for table in tables)
        with torch.enable_grad():
            losses = self.loss(block, raw_decay.squeeze(1), batch)
        grads = torch.autograd.grad(losses.total, [block, raw_decay, *self.shared.parameters], materialize_grads=True)
        if self.trainable is None:
            self.shared.apply(self.group.all_reduce(flattened(grads[2:])), pace)
        else:
            rows = rows.where(self.trainable[rows.clamp(max=len(self.trainable) - 1)], -1)
        for table, grad in zip(tables, grads, strict=False):
            table.apply(rows, exchange.deliver(grad), pace)
        self._loss_sums += torch.stack(losses).detach()

    def step(self, sampler: EventSampler, examples: Tensor, seeds: Tensor, dynamics: int) -> None:
        self.steps += 1
        arguments = sampler, examples, seeds, dynamics, adam_pace(self.settings.learning_rate, self.steps)
        if self._captured:
            self._captured.run(self._step, *arguments)
        else:
            self._step(*arguments[:-1], arguments[-1].to(self.device))

    @reusing_buffers()
    def epoch(
        self,
        sampler: EventSampler,
        fresh: Tensor | None = None,
        on_step: Callable[[float], None] = lambda share: None,
        batch_size: int | None = None,
    ) -> dict[str, float]:
        """One pass over the sampler's examples, or the `fresh` ones; returns the mean of each loss."""
        if self.steps == 0 and self.trainable is None:
            self.loss.graph_dynamics.calibrate(sampler.growth)
        batches = sampler.order(self.epochs, fresh).split(batch_size or sampler.batch_size)
        seeds, sums = sampler.seeds(self.epochs), self._loss_sums.zero_()
        for number, examples in enumerate(batches):
            dynamics = 0 if number % DYNAMICS_EVERY else min(DYNAMICS_EVERY, len(batches) - number)
            part = examples.tensor_split(self.group.size)[self.group.rank % len(examples)]
            self.step(sampler, part, seeds, dynamics)
            if number % 64 == 63:
                self._check_finite([sums])
            on_step((number + 1) / len(batches))
        # Distances square the weights, so these must stay well inside float32.
        self._check_finite([sums, *(torch.stack(w.aminmax()) ** 4 for w in self.weights().values() if w.numel())])
        self.epochs += 1
        means = self.group.all_reduce(sums) / (len(batches) * self.group.size)
        return dict(zip(Losses._fields, means.tolist(), strict=True))

    def _check_finite(self, tensors: list[Tensor]) -> None:
        if not all(self.group.all_gather(all(tensor.isfinite().all() for tensor in tensors))):
            rate = self.settings.learning_rate
            raise DivergenceError(
                f"training diverged in epoch {self.epochs + 1} at learning rate {rate:g}; try a lower one"
            )

    def __getitem__(self, nodes: np.ndarray) -> Tensor:
        """Some nodes' embeddings, wherever they are held. Every rank must ask."""
        rows, places = torch.as_tensor(nodes, dtype=torch.int64, device=self.device).unique(return_inverse=True)
        exchange = exchange_for(rows, self.graph.num_nodes, self.group)
        return exchange.fetch(self.embeddings.gather(exchange.local)).index_select(0, places)

    def weights(self) -> dict[str, Tensor]:
        """The live tensors that a saved model holds."""
        return dict(zip(SHARDED, (self.embeddings.values, self.raw_decay.values), strict=True)) | self.loss.state_dict()

    def moments(self) -> dict[str, Tensor]:
        tables = dict(zip(SHARDED, (self.embeddings, self.raw_decay), strict=True)) | {"shared": self.shared.table}
        return {name: table.moments for name, table in tables.items()}

    def release(self) -> None:
        """Frees the tables, once training is over and a copy of the weights is kept elsewhere."""
        del self.embeddings, self.raw_decay, self._captured
