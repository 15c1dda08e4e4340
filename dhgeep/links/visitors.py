"""Sources with a few events that the model has not taken in. Nothing here grows with the graph."""

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch

from dhgeep.errors import InputError, listed
from dhgeep.graph.edges import Edges
from dhgeep.graph.events import Events
from dhgeep.graph.overlap import repeats
from dhgeep.graph.schema import Relation, Step
from dhgeep.graph.sparse import spans
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT, STATIC
from dhgeep.io.columns import spelling_of
from dhgeep.io.spelling import IdIndex, unify_names
from dhgeep.ops.evidence import Visits
from dhgeep.ops.timeline import NodeEvents, Timeline, salts_of

log = logging.getLogger("dhgeep")

_NONE = Edges(np.empty(0, np.int32), np.empty(0, np.int32), None)


class Visitors:
    """The nodes of one type in a table of events, each with its own events alone: no visitor sees another's."""

    def __init__(
        self, graph: TemporalGraph, first_step: Step, tables: Sequence[Events], asked: Sequence[str] | None
    ) -> None:
        """With `asked`, those are the visitors, whether the tables have events of theirs or not."""
        self.graph, self.node_type = graph, first_step.start
        rows = [own for events in tables for own in self._rows(events)]
        if asked is None:
            asked = [own for step, ids, *_ in rows if _is_an_act(step, first_step) for own in ids.to_pylist()]
            if not asked:
                raise InputError(f"the history has no event of any {self.node_type}")
        self.ids, self.numbers = graph.each_once(self.node_type, asked, graph.find(self.node_type, asked))

        self._events: dict[Step, list[Edges]] = {}
        self.places, strangers = IdIndex(self.ids, spelling_of(graph.readings)).find, set[str]()
        for step, ids, neighbour_ids, edges in rows:
            found = graph.find(step.end, neighbour_ids)
            own = replace(edges, src=self.places(ids.to_pylist())[edges.src], dst=found[edges.dst])
            strangers.update(neighbour_ids.take(edges.dst[(own.src >= 0) & (own.dst < 0)]).to_pylist())
            self._events.setdefault(step, []).append(own.take((own.src >= 0) & (own.dst >= 0)))
        if strangers:
            log.warning("left out the history's events with %s, which the model lacks", listed(sorted(strangers), 3))

    def _rows(self, events: Events) -> list[tuple[Step, pa.Array, pa.Array, Edges]]:
        """For each step from the type: the ids at its start and at its end, and its edges among those."""
        graph, schema, found = self.graph, self.graph.schema, []
        spelling, held = spelling_of(graph.readings), [*schema.relations, *schema.reverses]
        types = unify_names("node type", [list(events.ids)], spelling, schema.node_types)
        names = unify_names("relation", [[own.name for own in events.edges]], spelling, [own.name for own in held])
        for given, edges in events.edges.items():
            relation = Relation(types[given.src_type], names[given.name], types[given.dst_type])
            if relation not in held:
                raise InputError(f"the history has the relation {relation.name!r}, which the model lacks")
            (step,), ids = schema.path([relation]), [events.ids[given.src_type], events.ids[given.dst_type]]
            edges = self._on_its_clock(edges, events)
            for way, (starts, ends), own in ((step, ids, edges), (step.flipped(), ids[::-1], edges.reversed())):
                if way.start == self.node_type:
                    used, src = np.unique(own.src, return_inverse=True)
                    found.append((way, starts.take(used), ends, replace(own, src=src)))
        return found

    def _on_its_clock(self, edges: Edges, events: Events) -> Edges:
        if edges.time is None:
            return edges
        covering = self.graph.clock.covering(events.clock)
        finer = 10 ** covering.shift_from(self.graph.clock)
        return edges.with_time(covering.convert(edges.time, events.clock) // finer)

    def visits(self, timeline: Timeline, now: int, is_exact: bool) -> Visits:
        """Each visitor's events after those that the graph has of it, read up to `now`.

        Unless that time `is_exact`, a visitor who has later events is read up to just after the last. Events without
        times came just before `now`, all at once.
        """
        graph, known = self.graph, np.flatnonzero(self.numbers >= 0)
        nodes, ends = self.numbers[known] + graph.rows[self.node_type].start, np.full(len(self.ids), now)
        places, arcs = timeline.rows_of(nodes)
        rows, slots = spans(*timeline.window(nodes[places], arcs, STATIC, LIMIT))
        owners, steps, edges = known[places[rows]], graph.schema.steps, []
        for arc, step in enumerate(steps):
            if step.start != self.node_type:
                edges.append(_NONE)
                continue
            is_own = timeline.arcs[slots] == arc
            held = replace(timeline.edges[arc].take(timeline.edge_ids[slots[is_own]]), src=owners[is_own])
            for added in self._events.get(step, ()):
                if added.time is None or held.time is None:
                    added = added.with_time(None if held.time is None else np.full(len(added), now - 1))
                added = added.take(~repeats(added, held))
                if added.time is not None and not is_exact:
                    np.maximum.at(ends, added.src, added.time + 1)
                held = Edges.concatenate([held, added])
            edges.append(replace(held, src=held.src.astype(np.int32), dst=held.dst.astype(np.int32)))
        starts = [(0, graph.rows[step.end].start) for step in steps]
        entries = NodeEvents(edges, starts, salts_of(self.ids), timeline.salts, timeline.half_lives)
        return Visits(entries, torch.arange(len(ends), dtype=torch.int32), torch.from_numpy(ends))


def _is_an_act(step: Step, first_step: Step) -> bool:
    """Within one type, the visitors are the senders, unless the target asks about the receivers."""
    return step.start != step.end or step.reverse == (first_step.reverse and step.relation == first_step.relation)
