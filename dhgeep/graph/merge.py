"""Adds later events to a graph. Nodes and edges that it already has keep their numbers."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from dhgeep.errors import InputError
from dhgeep.graph.attributes import EVENT_NAME
from dhgeep.graph.edges import Edges
from dhgeep.graph.events import Events, join
from dhgeep.graph.mirrors import find_reverses, is_in, is_named_reverse
from dhgeep.graph.overlap import new_rows, only_backward, repeats
from dhgeep.graph.schema import Relation
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import Clock
from dhgeep.io.columns import Reading, spelling_of
from dhgeep.io.readings import layout_of
from dhgeep.io.spelling import add_ids, unify_names

log = logging.getLogger("dhgeep")


def extended(graph: TemporalGraph, *later: TemporalGraph, overlap: bool | None = None) -> TemporalGraph:
    """With `overlap`, an event that comes n times in one of the graphs and m times in another is kept max(n, m) times.

    By default that is so where the rows show an overlap, and they are refused where they leave doubt.
    """
    events, added = _aligned(graph, later, overlap)
    edges = dict(events.edges)
    reverses = _fold_reverses(edges, added, graph.schema.reverses)
    for relation, own in added.items():
        _append(edges, relation, own, overlap)
    events = events._replace(edges=edges, readings=_readings(graph, later), reverses=reverses)
    return TemporalGraph(events, graph.named_metapaths)


def continued(
    graph: TemporalGraph, *later: TemporalGraph, overlap: bool | None = None
) -> tuple[TemporalGraph, dict[Relation, Edges]]:
    """As `extended`, but no later row changes how an earlier one is read: just the graph's own reverses are such.

    Also returns the later rows, by the relations that they name.
    """
    events, rows = _aligned(graph, later, overlap)
    edges, added = dict(events.edges), dict(rows)
    for relation, of in graph.schema.reverses.items():
        if relation in added:
            _fold(added, relation, of, edges[of])
    for relation, own in added.items():
        _append(edges, relation, own, overlap)
    return TemporalGraph(events._replace(edges=edges)), rows


def held_rows(graph: TemporalGraph, *tables: TemporalGraph) -> dict[Relation, np.ndarray]:
    """Marks the graph's events that the tables have. Of one that it has more often, those that came last."""
    events, rows = _aligned(graph, tables, overlap=False)
    for relation, of in graph.schema.reverses.items():
        if relation in rows:
            _fold(rows, relation, of, events.edges[of].take(slice(0)))
    backwards = slice(None, None, -1)
    return {r: repeats(own.take(backwards), rows[r])[backwards] for r, own in events.edges.items() if r in rows}


def first_tick(graph: TemporalGraph, later: TemporalGraph, role: str) -> int:
    """Of the later events, on the clock that covers both. They must all come after the graph's."""
    clock, ticks = graph.clock.covering(later.clock), later.ticks()
    start = int(clock.convert(ticks, later.clock).min()) if len(ticks) else None
    if start is None or start <= clock.convert(np.array([graph.end - 1]), graph.clock)[0]:
        raise InputError(
            f"every {role} event must be later than all before, the last at {graph.clock.show_one(graph.end - 1)}"
        )
    return start


def followed_by(graph: TemporalGraph, later: TemporalGraph, role: str) -> tuple[TemporalGraph, int]:
    """Both as one graph, and the tick at which the later events start."""
    start = first_tick(graph, later, role)
    return extended(graph, later, overlap=False), start


def _aligned(
    graph: TemporalGraph, later: Sequence[TemporalGraph], overlap: bool | None
) -> tuple[Events, dict[Relation, Edges]]:
    """The graph's events and the later rows, with the same ids and clock."""
    clock = reduce(Clock.covering, [own.clock for own in (graph, *later) if _has_times(own)] or [graph.clock])
    spelling = spelling_of(reading for own in (*later, graph) for reading in own.readings)
    held = [*graph.schema.relations, *graph.schema.reverses]
    types = unify_names("node type", [list(own.ids) for own in later], spelling, list(graph.ids))
    tables = [[relation.name for relation in spelled_out(own)] for own in later]
    names = unify_names("relation", tables, spelling, [relation.name for relation in held])

    ids, added, attributes = dict(graph.ids), dict[Relation, Edges](), graph.attributes
    for more in later:
        numbers = {kind: add_ids(ids, types[kind], text, spelling) for kind, text in more.ids.items()}
        for (kind, name), column in more.attributes.columns.items():
            is_given = np.asarray(column.is_valid())
            if name == EVENT_NAME and (known := attributes.columns.get((types[kind], name))):
                is_given = is_given & ~np.isin(
                    numbers[kind], np.flatnonzero(known.is_valid())
                )  # one night renames none
            nodes, cells = numbers[kind][is_given], {name: column.filter(is_given)}
            attributes = attributes.changed(types[kind], len(ids[types[kind]]), nodes, cells)
        attributes = attributes.read_by(*more.attributes.readings)
        for (src_type, name, dst_type), own in spelled_out(more).items():
            relation = Relation(types[src_type], names[name], types[dst_type])
            own = replace(own, src=numbers[src_type][own.src], dst=numbers[dst_type][own.dst])
            _append(added, relation, _converted(own, more.clock, clock), overlap)

    edges = {relation: _converted(own, graph.clock, clock) for relation, own in graph.edges.items()}
    return graph.events._replace(ids=ids, edges=edges, clock=clock, attributes=attributes), added


def _has_times(graph: TemporalGraph) -> bool:
    return any(edges.time is not None and len(edges) for edges in graph.edges.values())


def _converted(edges: Edges, own: Clock, covering: Clock) -> Edges:
    return edges if edges.time is None else edges.with_time(covering.convert(edges.time, own))


def spelled_out(graph: TemporalGraph) -> dict[Relation, Edges]:
    """With the reverses that it was given: whether they are such is for the whole history to say."""
    return graph.edges | {relation: graph.edges[of].reversed() for relation, of in graph.schema.reverses.items()}


def _append(edges: dict[Relation, Edges], relation: Relation, added: Edges, overlap: bool | None) -> None:
    if relation in edges:
        added = join(relation, [edges[relation], new_rows(relation.name, added, edges[relation], overlap)])
    edges[relation] = added


def _fold_reverses(
    edges: dict[Relation, Edges], added: dict[Relation, Edges], known: Mapping[Relation, Relation]
) -> dict[Relation, Relation]:
    """Moves the added rows of each reverse to its original, and returns the relations that are still reverses.

    One whose name does not say so was taken for a reverse because its rows were. It is undone by a row that is not.
    """
    reverses = dict(known)
    for relation, of in find_reverses({r: own for r, own in added.items() if r not in known}).items():
        if relation not in edges and (is_named_reverse(relation, of) or of not in edges):
            reverses[relation] = of
    for relation, of in list(reverses.items()):
        if relation not in added and of not in added:
            continue
        nothing = (edges[of] if of in edges else added[of]).take(slice(0))
        reverse, forward, held = added.get(relation, nothing), added.get(of, nothing), edges.get(of, nothing)
        backward = reverse.reversed()
        if is_named_reverse(relation, of) or (
            is_in(backward, forward, held).all() and is_in(forward, backward, held).all()
        ):
            _fold(added, relation, of, held)
        else:
            log.warning(
                "%s is no longer just %s backwards, and is a relation of its own from now on", relation.name, of.name
            )
            edges[relation] = held.reversed()
            del reverses[relation]
    return reverses


def _fold(added: dict[Relation, Edges], reverse: Relation, of: Relation, held: Edges) -> None:
    nothing = held.take(slice(0))
    forward = added.get(of, nothing)
    added[of] = join(of, [forward, only_backward(added.pop(reverse, nothing), forward, held)])


def _readings(graph: TemporalGraph, later: Sequence[TemporalGraph]) -> list[Reading]:
    """A file of a new layout or relation is one more input that later files may continue."""
    readings = list(graph.readings)
    for reading in (reading for more in later for reading in more.readings if reading.relation):
        if _columns_of(reading) not in map(_columns_of, readings):
            number = 1 + max((own.input for own in readings), default=0)
            readings.append(reading.model_copy(update={"input": number, "skip_missing": False, "spelling": None}))
    return readings


def _columns_of(reading: Reading) -> dict[str, object]:
    return layout_of(reading) | {"where": None}
