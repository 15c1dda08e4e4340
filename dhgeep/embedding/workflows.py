"""The DHGEEP loss and sampler for a training loop of the user's own, such as one around a DGL encoder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from dhgeep._runtime.seeds import derive_seed
from dhgeep.embedding.sampler import EventSampler
from dhgeep.embedding.trainer import INITIAL_RAW_DECAY
from dhgeep.errors import InputError
from dhgeep.graph.axis import TimeAxis
from dhgeep.graph.schema import MetaPathLike
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import STATIC
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.nn.loss import Batch, JointLoss, Losses
from dhgeep.settings import Settings


@dataclass(frozen=True)
class EventBatch:
    nodes: dict[str, Tensor]  # by type, the nodes whose embeddings the loss needs
    earliest: int | float  # the time of the batch's first event, as in graph.dgl: a bound for `past_blocks`
    examples: Batch

    def to(self, device: torch.device | str, non_blocking: bool = False) -> "EventBatch":
        def moved(value: Any) -> Any:
            if isinstance(value, tuple):
                return type(value)(*map(moved, value))
            return value.to(device, non_blocking=non_blocking) if isinstance(value, Tensor) else value

        return EventBatch(
            {kind: moved(nodes) for kind, nodes in self.nodes.items()}, self.earliest, moved(self.examples)
        )


class Sampler:
    """Turns numbers of examples, from `range(len(sampler))`, into an EventBatch. Examples are in time order.

    Give it to torch's DataLoader as `collate_fn`, or to DGL's as the sampler. `settings` are those of DHGEEP.
    """

    def __init__(self, graph: TemporalGraph, metapaths: Sequence[MetaPathLike] | str = (), **settings: Any) -> None:
        self.graph, self.settings = graph, Settings.of(**settings)
        self.metapaths = graph.schema.paths(metapaths) or graph.metapaths
        self.events = EventSampler(
            graph, self.metapaths, TimeAxis.of(graph, self.settings.step_width), self.settings, graph.end
        )
        self.times, self.in_time_order = graph.index().times[self.events.slots].sort(stable=True)

    def __len__(self) -> int:
        return len(self.events)

    def __call__(self, numbers: Sequence[int] | Tensor, seed: int | None = None) -> EventBatch:
        """Without a seed one is drawn from torch's generator, which DataLoader seeds in each worker."""
        numbers = torch.as_tensor(numbers).cpu()
        if len(numbers) == 0 or numbers.min() < 0 or numbers.max() >= len(self):
            raise InputError(f"a batch is one or more numbers from 0 to {len(self) - 1}")
        seed = int(torch.randint(2**62, ())) if seed is None else seed
        batch = self.events.sample(self.in_time_order[numbers].int(), self.events.seeds(derive_seed(seed)))
        starts = self.graph.index().type_starts
        by_type = batch.rows.tensor_split(torch.searchsorted(batch.rows, starts[1:-1]))
        nodes = {kind: rows - start for kind, rows, start in zip(self.graph.counts, by_type, starts, strict=False)}
        times = self.times[numbers]
        earliest = self.graph.clock.numbers(times.masked_fill(times == STATIC, self.graph.end).min()[None].numpy())
        return EventBatch(nodes, earliest.item(), batch)

    def sample(self, graph: Any, numbers: Tensor) -> EventBatch:
        """What dgl.dataloading.DataLoader calls."""
        return self(numbers)


class Loss(nn.Module):
    """Equation 18 over embeddings from anywhere. It holds the attention, the dynamics and each node's decay."""

    def __init__(self, sampler: Sampler, intensity: HawkesIntensity | None = None) -> None:
        super().__init__()
        self.dim = sampler.settings.dim
        self.joint = JointLoss(sampler.settings, len(sampler.metapaths), intensity)
        self.joint.graph_dynamics.calibrate(sampler.events.growth)
        self.raw_decay = nn.Parameter(torch.full((sampler.graph.num_nodes,), INITIAL_RAW_DECAY))

    def forward(self, batch: EventBatch, embeddings: Mapping[str, Tensor]) -> Losses:
        """`embeddings[type]` has a row for each node of `batch.nodes[type]`. Train on the result's `total`."""
        needed = {kind: (len(nodes), self.dim) for kind, nodes in batch.nodes.items() if len(nodes)}
        for kind, shape in needed.items():
            if kind not in embeddings or embeddings[kind].shape != shape:
                found = list(embeddings[kind].shape) if kind in embeddings else "none"
                raise InputError(f"the embeddings of {kind} must have the shape {list(shape)}, got {found}")
        block = torch.cat([embeddings[kind] for kind in needed])
        examples = batch.to(block.device).examples
        return self.joint(block, self.raw_decay.index_select(0, examples.rows), examples)
