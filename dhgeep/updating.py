"""Takes later events into a trained model, without training it again."""

import copy
import logging
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dhgeep.errors import InputError
from dhgeep.fitted import Fitted
from dhgeep.graph.merge import extended
from dhgeep.graph.observed import describe_silences, describe_strays
from dhgeep.graph.schema import Relation
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.training.sampler import EventSampler
from dhgeep.training.trainer import SHARDED, Trainer

log = logging.getLogger("dhgeep")

PLACEMENT_ROUNDS = 3
PASSES = 2
STEPS_A_PASS = 8


def updated(
    fitted: Fitted, later: Sequence[TemporalGraph], overlap: bool | None, intensity: HawkesIntensity | None
) -> Fitted:
    """Only the ends of the new events move, so all others, and the space that they span, stay exactly as they were."""
    if fitted.has_own_intensity and intensity is None:
        raise InputError(
            "the model was trained with an intensity of your own, which is not saved: "
            "update it from Python, with model.update(events, intensity=...)"
        )
    old, graph = fitted.graph, extended(fitted.graph, *later, overlap=overlap)
    is_changed = graph.num_events != old.num_events or graph.counts != old.counts
    new = _trained_on(fitted, graph, intensity) if is_changed else fitted
    _report(old, graph, sum(more.num_events for more in later))
    return new


def _report(old: TemporalGraph, graph: TemporalGraph, rows: int) -> None:
    def size(graph: TemporalGraph, relation: Relation) -> int:
        held = graph.edges.get(graph.schema.reverses.get(relation, relation))
        return 0 if held is None else len(held.src)

    events = {r: size(graph, r) - size(old, r) for r in graph.edges}
    nodes = {node_type: count - old.counts.get(node_type, 0) for node_type, count in graph.counts.items()}
    by_relation = [
        f"{count:,} {graph.schema.name(r)}"
        + ("" if size(old, r) else f" (a new relation, {r.src_type} to {r.dst_type})")
        for r, count in sorted(events.items(), key=lambda item: (size(old, item[0]) > 0, -item[1]))
        if count
    ]
    by_type = [f"{count:,} {node_type}" for node_type, count in nodes.items() if count]
    details = [f"{what}: {', '.join(own)}" for what, own in (("events", by_relation), ("nodes", by_type)) if own]
    if (repeated := rows - sum(events.values())) > 0:
        details.append(f"rows that repeat an event: {repeated:,}")
    summary = f"took in {sum(events.values()):,} new events and {sum(nodes.values()):,} new nodes"
    log.info("; ".join([summary, *details]))
    if any(events.values()):
        for line in (*describe_strays(graph, old), *describe_silences(graph, ongoing_only=True)):
            log.warning(line)


def _trained_on(fitted: Fitted, graph: TemporalGraph, intensity: HawkesIntensity | None) -> Fitted:
    old = fitted.graph
    device, finer = fitted.embeddings.device, 10 ** graph.clock.shift_from(old.clock)
    axis = fitted.axis.rescaled(finer)
    settings = fitted.settings.model_copy(update={"node_dynamics": 0, "graph_dynamics": 0})
    trainer = Trainer(graph, fitted.metapaths, axis, settings, device, copy.deepcopy(intensity))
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
