"""The history as forecasts read it: missing data is no fall in activity, and a stray date is not the present."""

from collections.abc import Iterator

import numpy as np

from dhgeep.graph.edges import Edges
from dhgeep.graph.gaps import Silence, silences
from dhgeep.graph.schema import Relation
from dhgeep.graph.temporal import TemporalGraph

MOST_NAMED = 3


def silences_of(graph: TemporalGraph) -> dict[Relation, list[Silence]]:
    first, last = graph.usual_range
    timed = {relation: edges.time for relation, edges in graph.edges.items() if edges.time is not None}
    found = {r: silences(times[(times >= first) & (times <= last)], last) for r, times in timed.items()}
    return {relation: own for relation, own in found.items() if own}


def without_silences(graph: TemporalGraph) -> TemporalGraph:
    """Each relation's events before a silence are moved up to close it. Nodes and edges keep their numbers."""
    edges = dict(graph.edges)
    if not (found := silences_of(graph)):
        return graph
    first, last = graph.usual_range
    for relation, own in found.items():
        times = edges[relation].time
        assert times is not None
        later_excess = np.append(np.cumsum([silence.excess for silence in own][::-1])[::-1], 0)
        moved = times + later_excess[np.searchsorted([silence.after for silence in own], times)] * (times >= first)
        edges[relation] = edges[relation].with_time(moved)
    closed = _with_edges(graph, edges, graph.usual_range)
    closed.usual_range = int(graph.usual(closed.ticks()).min()), last
    return closed


def without_late_strays(graph: TemporalGraph) -> TemporalGraph:
    """Events with a stray date after the history are moved back to its end, and so stay as the latest evidence."""
    edges = {r: e if e.time is None else e.with_time(e.time.clip(max=graph.last)) for r, e in graph.edges.items()}
    return _with_edges(graph, edges, graph.usual_range)


def _with_edges(graph: TemporalGraph, edges: dict[Relation, Edges], usual_range: tuple[int, int]) -> TemporalGraph:
    moved = TemporalGraph(graph.events._replace(edges=edges))
    moved.usual_range = usual_range
    return moved


def describe_strays(graph: TemporalGraph, known: TemporalGraph | None = None) -> Iterator[str]:
    """A line for the dates after the history, and one for those before it; of an update, only for its own rows."""
    (first, last), show = graph.usual_range, graph.clock.show_one
    for side in ("after", "before"):
        count, examples = 0, list[str]()
        for relation, edges in graph.edges.items():
            if edges.time is None:
                continue
            skipped = len(known.edges[relation]) if known and relation in known.edges else 0
            own = edges.time[skipped:]
            strays = skipped + np.flatnonzero(own > last if side == "after" else own < first)
            count += len(strays)
            for row in strays[: MOST_NAMED - len(examples)]:
                src, dst = graph.ids[relation.src_type][edges.src[row]], graph.ids[relation.dst_type][edges.dst[row]]
                examples.append(f"{src.as_py()} {relation.name} {dst.as_py()} at {show(edges.time[row])}")
        if count:
            outcome = f"; forecasts go on from {show(last)} until more events follow" if side == "after" else ""
            yield (
                f"{count:,} stray times lie far {side} the others, which run from {show(first)} to {show(last)}: "
                f"{', '.join(examples)}{', ...' * (count > len(examples))}{outcome}"
            )


def describe_silences(graph: TemporalGraph, *, ongoing_only: bool = False) -> Iterator[str]:
    """A line for each of the relations that lack most, with its longest silence."""
    longest = {}
    for relation, own in silences_of(graph).items():
        if own[-1].is_ongoing or not ongoing_only:
            longest[relation] = own[-1] if ongoing_only else max(own, key=lambda silence: silence.excess)
    show = graph.clock.show_one
    for relation in sorted(longest, key=lambda relation: -longest[relation].excess)[:MOST_NAMED]:
        after, before, *_ = longest[relation]
        yield (
            f"{graph.schema.name(relation)} has no events between {show(after)} and {show(before)}, "
            "which forecasts take for missing data"
        )
