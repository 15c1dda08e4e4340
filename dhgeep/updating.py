"""Takes later events into a trained model, without training it again."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dhgeep.fitted import Fitted
from dhgeep.graph.merge import extended
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.training.sampler import EventSampler
from dhgeep.training.trainer import SHARDED, Trainer

PLACEMENT_ROUNDS = 3
PASSES = 2
STEPS_A_PASS = 8


def updated(fitted: Fitted, events: TemporalGraph, overlap: bool) -> Fitted:
    """Only the ends of the new events move, so all others, and the space that they span, stay exactly as they were."""
    old, graph = fitted.graph, extended(fitted.graph, events, overlap=overlap)
    if graph.num_events == old.num_events and graph.counts == old.counts:
        return fitted
    device, finer = fitted.embeddings.device, 10 ** graph.clock.shift_from(old.clock)
    axis = fitted.axis.rescaled(finer)
    settings = fitted.settings.model_copy(update={"node_dynamics": 0, "graph_dynamics": 0})
    trainer = Trainer(graph, fitted.metapaths, axis, settings, device)
    kept = torch.cat([torch.arange(count) + graph.rows[kind].start for kind, count in old.counts.items()]).to(device)
    for name, weight in trainer.weights().items():
        weight[kept if name in SHARDED else ...] = fitted.weights[name]

    sampler = trainer.sampler(graph.end)
    held = torch.tensor([len(old.edges[s.relation].src) if s.relation in old.edges else 0 for s in graph.schema.steps])
    is_fresh = sampler.index.edge_ids[sampler.slots] >= held.to(device)[sampler.index.arcs_of(sampler.slots)]
    fresh = is_fresh.nonzero()[:, 0]
    known = torch.zeros(graph.num_nodes, dtype=torch.bool, device=device)
    known[kept] = True
    _place_newcomers(trainer.embeddings.values, sampler, fresh, known)
    trainer.movable = torch.zeros_like(known).index_fill_(0, sampler.sources[fresh].long(), True)
    sampler.batch_size = min(max(len(fresh) // STEPS_A_PASS, 64), 16_384)
    trainer.epochs = graph.num_events  # other random draws for each update
    for _ in range(PASSES if len(fresh) else 0):
        trainer.epoch(sampler, fresh.int())

    forecasters = {
        target: own._replace(plan=replace(own.plan, half_lives=tuple(finer * h for h in own.plan.half_lives)))
        for target, own in fitted.forecasters.items()
    }
    return replace(fitted, graph=graph, axis=axis, weights=fitted.weights | trainer.weights(), forecasters=forecasters)


def _place_newcomers(table: Tensor, sampler: EventSampler, fresh: Tensor, known: Tensor) -> None:
    """Each goes to the mean of its known neighbours, and then counts as known to those further out."""
    sources, targets = sampler.sources[fresh].long(), sampler.index.neighbours[sampler.slots[fresh]].long()
    for _ in range(PLACEMENT_ROUNDS):
        usable = ~known[sources] & known[targets]
        placed, neighbours = sources[usable].unique_consecutive(return_counts=True)
        means = embedding_bag(targets[usable], table, neighbours.cumsum(0) - neighbours, mode="mean")
        table[placed] = means + 0.1 * table[placed]  # a little of the random start keeps them apart
        known[placed] = True
