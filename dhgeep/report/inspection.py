"""What is in a graph, what training would make of it, and what looks wrong."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dhgeep.errors import listed
from dhgeep.graph.attributes import kind_of
from dhgeep.graph.edges import Edges, row_hashes
from dhgeep.graph.mirrors import find_mirrors
from dhgeep.graph.observed import describe_silences, describe_strays
from dhgeep.graph.schema import Relation, Step
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.settings import Settings

HUB_RATIO = 5  # over the next busiest node
HUB_EVENTS = 100
BASE_BYTES = 700 << 20  # Python, torch, DGL and a step's buffers
BYTES_AN_EVENT = 16 + 32 + 24 + 40  # edges, index, examples, and a forecaster's ties
BYTES_A_VALUE, BYTES_AN_ATTRIBUTE = 8 + 48, 640  # with its running means; encoded, at most


@dataclass
class Inspection:
    nodes: dict[str, int]
    relations: pd.DataFrame  # name, src_type, dst_type, events, first, last, and the share of repeated pairs
    values: pd.DataFrame  # relation, value, the share of events that lack it, least, median and most
    attributes: pd.DataFrame  # node_type, attribute, kind, the share that lacks it, and those with it but no event
    metapaths: list[str]
    training_bytes: int  # an estimate
    warnings: list[str]


def inspect(graph: TemporalGraph, **settings: Any) -> Inspection:
    rows, warnings = [], []
    for relation, edges in graph.edges.items():
        name, events, times = graph.schema.name(relation), len(edges), edges.time
        pairs = _distinct(edges.src, edges.dst)
        span = (
            [str(graph.clock.show_one(t)) for t in (times.min(), times.max())]
            if times is not None and events
            else ["static" if events else ""] * 2
        )
        rows.append([name, relation.src_type, relation.dst_type, events, *span, 1 - pairs / events if events else 0.0])
        if duplicates := events - (pairs if times is None else _distinct(edges.src, edges.dst, times)):
            warnings.append(f"{name}: {duplicates:,} rows repeat another row exactly; each counts as an event")
        warnings += [f"{name}: {hub}" for hub in _hubs(graph, relation, edges)]
    for first, *others in find_mirrors(graph.ids, graph.edges):
        mirrors = listed(map(graph.schema.name, others))
        warnings.append(f"{graph.schema.name(first)} mirrors {mirrors}: they join the same ids at the same times")
    for reverse, relation in graph.schema.reverses.items():
        warnings.append(
            f"{reverse.name} mirrors {relation.name}, and is read as {graph.schema.spell([Step(relation, True)])}"
        )
    warnings += [*describe_strays(graph), *describe_silences(graph)]

    table = Settings.of(**settings).bytes_a_node * graph.num_nodes
    index_rows = 24 * sum(graph.counts[step.start] for step in graph.schema.steps)
    further = BYTES_A_VALUE * sum(len(edges) * len(edges.values) for edges in graph.edges.values())
    further += BYTES_AN_ATTRIBUTE * sum(len(column) for _, column in graph.attributes.features())
    return Inspection(
        nodes=dict(graph.counts),
        relations=pd.DataFrame(rows, columns=["name", "src_type", "dst_type", "events", "first", "last", "repeats"]),
        values=_values(graph),
        attributes=_attributes(graph),
        metapaths=[graph.schema.spell(path) for path in graph.metapaths],
        training_bytes=BASE_BYTES + table + index_rows + further + BYTES_AN_EVENT * graph.num_events,
        warnings=warnings,
    )


def _values(graph: TemporalGraph) -> pd.DataFrame:
    rows = [
        [graph.schema.name(relation), name, np.isnan(own).mean(), *np.nanquantile(own, [0, 0.5, 1])]
        for relation, edges in graph.edges.items()
        for name, own in edges.values.items()
        if not np.isnan(own).all()
    ]
    return pd.DataFrame(rows, columns=["relation", "value", "missing", "least", "median", "most"])


def _attributes(graph: TemporalGraph) -> pd.DataFrame:
    rows, has_events = [], graph.mentioned(graph.edges) if graph.attributes.columns else {}
    for (node_type, name), column in graph.attributes.features():
        without_events = int((np.asarray(column.is_valid()) & ~has_events[node_type]).sum())
        rows.append([node_type, name, kind_of(column), column.null_count / len(column), without_events])
    return pd.DataFrame(rows, columns=["node_type", "attribute", "kind", "missing", "without_events"])


def _distinct(*columns: np.ndarray) -> int:
    hashes = np.sort(row_hashes(*columns))
    return int(np.count_nonzero(np.diff(hashes))) + bool(len(hashes))


def _hubs(graph: TemporalGraph, relation: Relation, edges: Edges) -> Iterator[str]:
    for node_type, ends in ((relation.src_type, edges.src), (relation.dst_type, edges.dst)):
        degrees = np.bincount(ends)
        if np.count_nonzero(degrees) >= 10:
            second, most = np.partition(degrees, -2)[-2:]
            if most >= max(HUB_EVENTS, HUB_RATIO * second):
                name = graph.ids[node_type][int(degrees.argmax())].as_py()
                yield f"the {node_type} {name!r} has {most:,} events and the next has {second:,}; is it a placeholder?"
