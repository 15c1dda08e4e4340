"""Trains the embeddings of the nodes that later events touch, and no others."""

import copy
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dhgeep.embedding.sampler import EventSampler
from dhgeep.embedding.trainer import Trainer, WarmStart
from dhgeep.graph.axis import TimeAxis
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.settings import Settings

PLACEMENT_ROUNDS = 3
PASSES = 2
STEPS_A_PASS = 8


def updated_weights(
    weights: dict[str, Tensor],
    old: TemporalGraph,
    graph: TemporalGraph,
    metapaths: Sequence[MetaPath],
    axis: TimeAxis,
    settings: Settings,
    intensity: HawkesIntensity | None,
) -> dict[str, Tensor]:
    """`weights` are those of `old`, which `graph` extends. Only the ends of the new events move, so all others, and
    the space that they span, stay exactly as they were.
    """
    device = weights["embeddings"].device
    settings = settings.model_copy(update={"node_dynamics": 0, "graph_dynamics": 0})
    sampler = EventSampler(graph, metapaths, axis, settings, graph.end, device)
    fresh = _new_examples(sampler, old, graph)
    rows = torch.cat([torch.arange(count) + graph.rows[kind].start for kind, count in old.counts.items()]).to(device)
    nowhere = torch.zeros(graph.num_nodes, dtype=torch.bool, device=device)
    trainable = nowhere.index_fill(0, sampler.sources[fresh].long(), True)
    start = WarmStart(weights, rows, trainable, epoch=graph.num_events)  # other random draws for each update
    trainer = Trainer(graph, metapaths, axis, settings, device, copy.deepcopy(intensity), warm_start=start)
    _place_new_nodes(trainer.weights()["embeddings"], sampler, fresh, known=nowhere.index_fill(0, rows, True))
    batch_size = min(max(len(fresh) // STEPS_A_PASS, 64), 16_384)
    for _ in range(PASSES if len(fresh) else 0):
        trainer.epoch(sampler, fresh.int(), batch_size=batch_size)
    return weights | trainer.weights()


def _new_examples(sampler: EventSampler, old: TemporalGraph, graph: TemporalGraph) -> Tensor:
    """New edges are numbered after those that their relation had."""
    held = [len(old.edges.get(step.relation, ())) for step in graph.schema.steps]
    first_new = torch.tensor(held, device=sampler.index.device)[sampler.index.arcs_of(sampler.slots)]
    return (sampler.index.edge_ids[sampler.slots] >= first_new).nonzero()[:, 0]


def _place_new_nodes(table: Tensor, sampler: EventSampler, fresh: Tensor, known: Tensor) -> None:
    """Each goes to the mean of its known neighbours, and then counts as known to those further out."""
    sources, targets = sampler.sources[fresh].long(), sampler.index.neighbours[sampler.slots[fresh]].long()
    for _ in range(PLACEMENT_ROUNDS):
        usable = ~known[sources] & known[targets]
        placed, neighbours = sources[usable].unique_consecutive(return_counts=True)
        means = embedding_bag(targets[usable], table, neighbours.cumsum(0) - neighbours, mode="mean")
        table[placed] = means + 0.1 * table[placed]  # a little of the random start keeps them apart
        known[placed] = True
