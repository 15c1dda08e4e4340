"""A benchmark's supplied negatives, as a list for each test event."""

import logging

import numpy as np
import pandas as pd

from dhgeep.errors import InputError, listed
from dhgeep.graph.merge import spelled_out
from dhgeep.graph.sparse import spans
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.later import LaterEvents

log = logging.getLogger("dhgeep")

MOMENT = ["time", "label", "src"]


def negative_lists(later: LaterEvents, events: pd.DataFrame, negatives: TemporalGraph, per: str | None) -> pd.DataFrame:
    """The columns `event`, a rising place in `events`, and `dst`, a rival.

    `events` are those of a Replay. An id that no event has gets a number past the last node.
    """
    if per not in (None, "event", "source"):
        raise InputError(f"negatives_per must be event or source, got {per!r}")
    graph, parts = later.graph, []
    by_relation = spelled_out(negatives)
    numbers = {node_type: _numbers(graph, negatives, node_type) for node_type in {*graph.counts} & {*negatives.counts}}
    for label, step in enumerate(later.steps):
        assert step is not None
        edges = by_relation.get(step.relation)
        if edges is None or edges.time is None or graph.clock.shift_from(negatives.clock) < 0:
            raise InputError(f"the negatives have no rows for {step.relation.name} at the test events' times")
        times = graph.clock.convert(edges.time, negatives.clock)
        src, dst = numbers[step.start][edges.src], numbers[step.end][edges.dst]
        _check_known(
            dst >= graph.num_nodes, negatives.ids[step.end].take(edges.dst[dst >= graph.num_nodes][:50]).to_pylist()
        )
        parts.append(pd.DataFrame({"time": times, "label": label, "src": src, "dst": dst}))
    moments = events.drop_duplicates("query")[[*MOMENT, "query"]]
    rows = pd.concat(parts, ignore_index=True).reset_index().merge(moments).sort_values(["query", "index"])
    sizes, answers = (np.bincount(own["query"], minlength=len(moments)) for own in (rows, events))
    for time, label, src, _ in moments[sizes == 0].head(1).itertuples(index=False):
        node_type = later.targets[label][0].start
        name, shown = graph.ids[node_type][src - graph.rows[node_type].start].as_py(), graph.clock.show_one(time)
        raise InputError(f"the negatives have no rows for {name!r} {later.labels[label]} at {shown}")

    query, first = events["query"].to_numpy(), sizes.cumsum() - sizes
    if per == "event" or (per is None and _has_a_list_each(sizes, answers)):
        if (sizes % answers).any():
            raise InputError("the negatives of a source and time cannot be split evenly among its test events")
        turn = events.groupby("query").row.rank(method="first").to_numpy(int) - 1
        lengths = (sizes // answers)[query]
        event, places = spans(first[query] + turn * lengths, lengths)
    else:
        event, places = spans(first[query], sizes[query])
    dst, width = rows.dst.to_numpy()[places], int(max(rows.dst.max(), graph.num_nodes)) + 1
    is_true = np.isin(query[event] * width + dst, query * width + events.dst.to_numpy())
    event, dst = np.divmod(np.unique((event * width + dst)[~is_true]), width)
    return pd.DataFrame({"event": event, "dst": dst})


def _numbers(graph: TemporalGraph, negatives: TemporalGraph, node_type: str) -> np.ndarray:
    found = graph.find(node_type, negatives.ids[node_type]).astype(int)
    return np.where(found >= 0, graph.rows[node_type].start + found, graph.num_nodes + np.arange(len(found)))


def _check_known(is_unknown: np.ndarray, some: list[str]) -> None:
    if count := int(is_unknown.sum()):
        examples = listed(map(repr, dict.fromkeys(some)), 3)
        fact = f"{count:,} of {len(is_unknown):,} negatives have an id that no event has, such as {examples}"
        if 2 * count > len(is_unknown):
            raise InputError(f"{fact}: number and spell them as the events do")
        log.warning("%s; they are scored as nodes without a past", fact)


def _has_a_list_each(sizes: np.ndarray, answers: np.ndarray) -> bool:
    """Whether events of one source, relation and time have lists of their own, one after the other, or share one.

    Lists are about equally long, so the reading that makes them so is the right one.
    """
    if (answers == 1).all() or (sizes % answers).any():
        return False
    if (answers == answers[0]).all():
        raise InputError(
            f"every source has {answers[0]} test events at a time, so it cannot be told whether each has its own "
            "negatives: say so with --negatives-per event, or else with --negatives-per source"
        )
    return bool(np.log(sizes / answers).std() < np.log(sizes).std())
