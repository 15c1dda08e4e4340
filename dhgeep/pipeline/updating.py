"""Takes later events into a trained model, without training it again."""

import logging
from dataclasses import replace

from dhgeep.embedding.update import updated_weights
from dhgeep.errors import InputError, listed
from dhgeep.graph.merge import extended
from dhgeep.graph.observed import describe_silences, describe_strays
from dhgeep.graph.schema import Relation
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.pipeline.arrivals import Arrivals
from dhgeep.pipeline.fitted import Fitted
from dhgeep.signals.context import Encodings

log = logging.getLogger("dhgeep")


def updated(fitted: Fitted, arrivals: Arrivals, overlap: bool | None, intensity: HawkesIntensity | None) -> Fitted:
    """A new Fitted, or the same one if nothing is new. The forecaster and the survival model keep their weights."""
    if fitted.has_own_intensity and intensity is None:
        raise InputError(
            "the model was trained with an intensity of your own, which is not saved: "
            "update it from Python, with model.update(events, intensity=...)"
        )
    old, graph = fitted.graph, extended(arrivals.graph, *arrivals.events, overlap=overlap)
    if fitted.forecaster:
        _check_encodings(fitted.forecaster.encodings, old, graph)
    is_changed = graph.num_events != old.num_events or graph.counts != old.counts
    new = _trained_on(fitted, graph, intensity) if is_changed else fitted
    if (redescribed := graph.attributes.changes_from(old.attributes)) and not is_changed:
        new = replace(fitted, graph=graph)
    _report(old, graph, sum(more.num_events for more in arrivals.events), redescribed)
    return new


def _report(old: TemporalGraph, graph: TemporalGraph, rows: int, redescribed: int) -> None:
    def size(graph: TemporalGraph, relation: Relation) -> int:
        held = graph.edges.get(graph.schema.reverses.get(relation, relation))
        return 0 if held is None else len(held)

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
    if redescribed:
        details.append(f"nodes with new or changed attributes: {redescribed:,}")
    if (repeated := rows - sum(events.values())) > 0:
        details.append(f"rows that repeat an event: {repeated:,}")
    summary = f"took in {sum(events.values()):,} new events and {sum(nodes.values()):,} new nodes"
    log.info("; ".join([summary, *details]))
    if any(events.values()):
        for line in (*describe_strays(graph, old), *describe_silences(graph, ongoing_only=True)):
            log.warning(line)


def _check_encodings(encodings: Encodings, old: TemporalGraph, graph: TemporalGraph) -> None:
    """Refuses an attribute that the forecaster could no longer read, and tells of those that it never has."""
    for (node_type, name), encoder in encodings.encoders.items():
        if not encoder.fits(graph.attributes.columns[node_type, name]):
            raise InputError(f"the attribute {name!r} of {node_type} was of another kind in training: {encoder.kind}")

    def named(graph: TemporalGraph) -> set[str]:
        values = {(relation, name) for relation, edges in graph.edges.items() for name in edges.values}
        attributes = {key for key, _ in graph.attributes.features()}
        unknown = [(relation.name, name) for relation, name in values - set(encodings.scales)]
        return {f"{name} of {owner}" for owner, name in [*unknown, *attributes - set(encodings.encoders)]}

    if new := sorted(named(graph) - named(old)):
        log.warning("%s: kept, but not used until the model is trained again", listed(new))


def _trained_on(fitted: Fitted, graph: TemporalGraph, intensity: HawkesIntensity | None) -> Fitted:
    finer = 10 ** graph.clock.shift_from(fitted.graph.clock)  # later times may have more decimals
    axis = fitted.axis.rescaled(finer)
    weights = updated_weights(fitted.weights, fitted.graph, graph, fitted.metapaths, axis, fitted.settings, intensity)
    forecaster = fitted.forecaster and fitted.forecaster.rescaled(finer)
    survival = fitted.survival and fitted.survival.rescaled(finer)
    return replace(fitted, graph=graph, axis=axis, weights=weights, forecaster=forecaster, survival=survival)
