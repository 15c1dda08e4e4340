"""Takes nodes or events out of a trained model, with all that it holds about them."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow.compute as pc
import torch

from dhgeep.embedding.trainer import SHARDED
from dhgeep.errors import InputError, listed
from dhgeep.graph.merge import held_rows
from dhgeep.graph.schema import Relation
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.graph.wording import counted
from dhgeep.io.cells import Ids, ids_as_text
from dhgeep.pipeline.fitted import Fitted
from dhgeep.signals.context import Encodings
from dhgeep.signals.vectors import Vectors

log = logging.getLogger("dhgeep")


def without_nodes(fitted: Fitted, node_type: str, ids: Ids, unknown: str) -> Fitted:
    """A new Fitted, or the same one if it has none of them."""
    if unknown not in ("error", "skip"):
        raise InputError(f"unknown must be error or skip, got {unknown!r}")
    graph, text = fitted.graph, ids_as_text(ids)
    nodes = graph.find(node_type, text)
    if (nodes < 0).any():
        absent = listed((repr(own) for own, node in zip(text, nodes, strict=True) if node < 0), 3)
        if unknown == "error":  # with no near miss, which would be someone else
            raise InputError(
                f"no {node_type} has the id {absent}, so nothing was forgotten; --unknown skip passes over such ids"
            )
        log.warning("skipped %s: the model has no such %s", absent, node_type)
    gone = {kind: np.zeros(count, bool) for kind, count in graph.counts.items()}
    gone[node_type][nodes[nodes >= 0]] = True
    edges = {r: gone[r.src_type][own.src] | gone[r.dst_type][own.dst] for r, own in graph.edges.items()}
    return _without(fitted, edges, gone)


def without_events(fitted: Fitted, tables: Sequence[TemporalGraph]) -> Fitted:
    """Each row of the tables takes back one event that has its ends and its time."""
    edges = held_rows(fitted.graph, *tables)
    if (absent := sum(own.num_events for own in tables) - sum(int(own.sum()) for own in edges.values())) > 0:
        log.warning("%s of the rows are not among the model's events", f"{absent:,}")
    return _without(fitted, edges, {})


def _without(fitted: Fitted, edges: Mapping[Relation, np.ndarray], nodes: Mapping[str, np.ndarray]) -> Fitted:
    old = fitted.graph
    if not any(own.any() for own in (*edges.values(), *nodes.values())):
        log.info("there is nothing to forget")
        return fitted
    graph = _tidied(old.keeping({r: ~own for r, own in edges.items()}, renumber=True, without=nodes), fitted)
    if len(graph.ticks()) == 0:
        raise InputError("that would leave the model no events: delete its folder instead")
    kept = {kind: pc.index_in(ids, old.ids[kind]).to_numpy().astype(int) for kind, ids in graph.ids.items()}
    rows = torch.from_numpy(np.concatenate([own + old.rows[kind].start for kind, own in kept.items()]))
    weights = {name: own[rows] if name in SHARDED else own for name, own in fitted.weights.items()}
    forecaster, survival = fitted.forecaster, fitted.survival
    if forecaster:
        encodings = _without_unused_terms(forecaster.encodings, graph)
        if survival and survival.encodings is forecaster.encodings:
            survival = replace(survival, encodings=encodings)
        vectors = forecaster.vectors and _renumbered(forecaster.vectors, kept)
        forecaster = replace(forecaster, encodings=encodings, vectors=vectors)
    lost = {kind: count - graph.counts.get(kind, 0) for kind, count in old.counts.items()}
    parts = [counted(count, kind) for kind, count in lost.items() if count]
    log.info("forgot %s", " and ".join([*parts, counted(old.num_events - graph.num_events, "event")]))
    return replace(fitted, graph=graph, weights=weights, forecaster=forecaster, survival=survival)


def _tidied(graph: TemporalGraph, fitted: Fitted) -> TemporalGraph:
    """Without the emptied relations and types that training did not have, such as those of a misread file."""
    steps = [step for path in (*fitted.metapaths, *fitted.targets, *graph.named_metapaths) for step in path]
    steps += fitted.forecaster.plan.steps if fitted.forecaster else ()
    steps += fitted.survival.nodes.keys.steps if fitted.survival else ()
    trained = {step.relation for step in steps}
    edges = {relation: own for relation, own in graph.edges.items() if len(own) or relation in trained}
    types = {kind for relation in edges for kind in (relation.src_type, relation.dst_type)}
    types |= {kind for kind, _ in graph.attributes.columns}
    emptied = {relation.name for relation in graph.edges} - {relation.name for relation in edges}
    events = graph.events._replace(
        ids={kind: ids for kind, ids in graph.ids.items() if len(ids) or kind in types},
        edges=edges,
        readings=[own for own in graph.readings if own.relation not in emptied],
        reverses={relation: of for relation, of in graph.schema.reverses.items() if of in edges},
    )
    return TemporalGraph(events, graph.named_metapaths)


def _renumbered(vectors: Vectors, kept: Mapping[str, np.ndarray]) -> Vectors:
    """`kept` has, by type, the rising earlier numbers of the nodes that stay."""
    nodes, stays = {}, []
    for kind, numbers in vectors.nodes.items():
        staying = numbers.new_tensor(kept.get(kind, []))
        stays.append(torch.isin(numbers, staying))
        if kind in kept:
            nodes[kind] = torch.searchsorted(staying, numbers[stays[-1]], out_int32=True)
    return vectors._replace(nodes=nodes, table=vectors.table[torch.cat(stays)], counts=vectors.counts[torch.cat(stays)])


def _without_unused_terms(encodings: Encodings, graph: TemporalGraph) -> Encodings:
    encoders = {key: own.limited_to(graph.attributes.columns[key]) for key, own in encodings.encoders.items()}
    return Encodings(encodings.scales, encoders)
