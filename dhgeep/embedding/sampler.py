"""Turns a stretch of the history into batches: lines 7 to 12 of algorithm 1."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dhgeep._runtime.devices import CPU
from dhgeep._runtime.seeds import derive_seed, seed_tensor
from dhgeep.graph.axis import TimeAxis
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import STATIC
from dhgeep.nn.dynamics import WINDOWS, Growth, NodeStates
from dhgeep.nn.loss import Batch
from dhgeep.ops.count import count, degrees, latest_events
from dhgeep.ops.history import HistorySampler
from dhgeep.ops.negatives import NegativeSampler
from dhgeep.ops.rows import localise
from dhgeep.settings import Settings

STEPS_AN_EPOCH = 64  # fewer learn too slowly, and more add noise
NEIGHBOURS = 4  # in a node's state h
EXAMPLES_PER_STATE = 4
REPLAY = 0.5  # other examples for each fresh one


def first_steps(graph: TemporalGraph, axis: TimeAxis) -> Tensor:
    """The step, from 0, in which each node has its first event; past every step if it has none."""
    index = graph.index()
    first = torch.full((graph.num_nodes,), 2**62)
    for arc in index.all_arcs():
        starts = index.row_starts[arc.row_bounds]
        nodes = starts.diff().nonzero()[:, 0]
        steps = (index.times[starts[nodes]].clamp(min=axis.origin) - axis.origin) // axis.width
        first[arc.first_source + nodes] = torch.minimum(first[arc.first_source + nodes], steps)
    return first


def growth_before(graph: TemporalGraph, axis: TimeAxis, first: Tensor, end: int) -> Growth:
    steps = axis.steps_before(end)
    seen = first.clamp(max=steps).bincount(minlength=steps + 1)[:steps].cumsum(0)
    events = sum(axis.histogram(e.time, steps) for e in graph.edges.values() if e.time is not None)
    return Growth(seen[:-1].float(), torch.from_numpy(events + np.zeros(steps))[1:].float())


class EventSampler:
    """An example is an event seen from one of its ends. Nothing at or after `end` is sampled or counted."""

    def __init__(
        self,
        graph: TemporalGraph,
        metapaths: Sequence[MetaPath],
        axis: TimeAxis,
        settings: Settings,
        end: int,
        device: torch.device = CPU,
    ) -> None:
        self.settings, self.axis, self.end, self.num_nodes = settings, axis, end, graph.num_nodes
        self.index = graph.index(device)
        self.degrees = degrees(graph.index(), end)
        kept = self.degrees.clamp(max=settings.events_per_node or 2**31 - 1)
        self.slots = latest_events(graph.index(), end, kept).to(device)
        self.sources = torch.from_numpy(np.repeat(np.arange(len(kept), dtype=np.int32), kept.numpy())).to(device)
        self.batch_size = settings.batch_size or min(max(len(self) // STEPS_AN_EPOCH, 8), 16_384)
        self.negatives = NegativeSampler(self.index.type_starts, self.degrees)

        def histories(walks: int, instances: int, edges: int) -> HistorySampler:
            return HistorySampler(
                graph, metapaths, walks=walks, instances=instances, edges=edges, unit=axis.unit, device=device
            )

        self.history = histories(settings.walks, settings.instances, settings.edges)
        self.neighbours = histories(NEIGHBOURS, NEIGHBOURS, 1)
        first = first_steps(graph, axis)
        self.growth = Growth(*(series.to(device) for series in growth_before(graph, axis, first, end)))

        # Every pair of a node and a step after its first is numbered, to be drawn uniformly. Drawing nodes
        # through their events instead would favour the steps in which they were active.
        self.steps = axis.steps_before(end)
        self.pair_ends = (self.steps - 1 - first).clamp(min=0).cumsum(0).to(device)
        self.pairs = int(self.pair_ends[-1]) if settings.node_dynamics else 0
        self.offsets = torch.tensor([1, 0, *(-w for w in WINDOWS)], device=device)

    def __len__(self) -> int:
        return len(self.slots)

    def since(self, tick: int) -> Tensor:
        """The numbers of the examples at or after a tick."""
        return (self.index.times[self.slots] >= tick).nonzero()[:, 0].int()

    def order(self, epoch: int, fresh: Tensor | None = None) -> Tensor:
        """The examples' numbers, shuffled; or the `fresh` ones, mixed with others so that those are not unlearned."""
        rng = np.random.default_rng(derive_seed(self.settings.seed, "order", epoch))
        if fresh is None:
            numbers = np.arange(len(self), dtype=np.int32)
        else:
            replayed = rng.integers(len(self), size=int(REPLAY * len(fresh)), dtype=np.int32)
            numbers = np.concatenate([fresh.cpu().numpy(), replayed])
        rng.shuffle(numbers)
        return torch.from_numpy(numbers).to(self.index.device)

    def seeds(self, epoch: int) -> Tensor:
        purposes = ("history", "negatives", "activity")
        return seed_tensor(*(derive_seed(self.settings.seed, own, epoch) for own in purposes)).to(self.index.device)

    def sample(self, examples: Tensor, seeds: Tensor, dynamics: int = 1) -> Batch:
        """What is drawn for an example depends on the epoch's seeds and its number alone."""
        (history_seed, negatives_seed, activity_seed), keys = seeds.unbind(), examples.long()
        sources = self.sources.index_select(0, examples)
        entries = self.index.entries_at(self.slots.index_select(0, examples))
        times, targets = entries.times, entries.neighbours.contiguous()
        before = times.masked_fill(times == STATIC, self.end)
        history = self.history(sources, before, keys, history_seed)
        candidates = self.negatives(sources, targets, keys, self.settings.negatives, negatives_seed)
        activity = self._activity(keys, activity_seed) if self.pairs and dynamics else None
        touched = [sources, candidates, history.nodes, *([activity.nodes] if activity else [])]
        return Batch(localise(touched, self.num_nodes), sources, candidates, history, activity, self.growth, dynamics)

    def _activity(self, keys: Tensor, seed: Tensor) -> NodeStates:
        keys = keys[::EXAMPLES_PER_STATE].contiguous()
        # Multiples of an odd number near 2**64 / golden ratio spread evenly over the pairs.
        pairs = (((keys + seed) * -0x61C8864680B583EB) >> 8) % self.pairs
        nodes = torch.searchsorted(self.pair_ends, pairs, right=True, out_int32=True)
        step = self.steps - (self.pair_ends.index_select(0, nodes) - pairs)
        bounds = self.axis.origin + (step[:, None] + self.offsets).clamp(min=0) * self.axis.width
        by_end, by_start, by_window = count(self.index, nodes, bounds).float().split([1, 1, len(WINDOWS)], dim=1)
        latest = self.neighbours(nodes, bounds[:, 1].contiguous(), keys, seed)
        return NodeStates(
            torch.cat([nodes[:, None], latest.nodes[..., 1]], dim=1),
            latest.ages[..., 0],
            torch.cat([by_start - by_window, by_start], dim=1),
            (by_end - by_start)[:, 0],
        )
