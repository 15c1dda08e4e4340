"""Adds later events to a graph. Nodes and edges that it already has keep their numbers."""

import numpy as np
import pandas as pd
import pyarrow as pa

from dhgeep.graph.events import Events, join
from dhgeep.graph.index import Edges
from dhgeep.graph.mirrors import row_hashes
from dhgeep.graph.temporal import TemporalGraph


def extended(graph: TemporalGraph, more: TemporalGraph, *, overlap: bool = True) -> TemporalGraph:
    """With `overlap`, `more` may repeat events that the graph has: one that comes n times there and m times in
    `more` is kept max(n, m) times.
    """
    clock = graph.clock.covering(more.clock) if len(more.ticks()) else graph.clock
    ids, numbers = dict(graph.ids), {}
    for node_type, names in more.ids.items():
        found = graph.find(node_type, names) if node_type in graph.ids else np.full(len(names), -1)
        ids[node_type] = pa.concat_arrays([graph.ids.get(node_type, names[:0]), names.filter(found < 0)])
        found[found < 0] = np.arange(graph.counts.get(node_type, 0), len(ids[node_type]))
        numbers[node_type] = found.astype(np.int32)

    edges = {
        r: e._replace(time=None if e.time is None else clock.convert(e.time, graph.clock))
        for r, e in graph.edges.items()
    }
    for relation, (src, dst, time) in more.edges.items():
        added = Edges(
            numbers[relation.src_type][src],
            numbers[relation.dst_type][dst],
            None if time is None else clock.convert(time, more.clock),
        )
        if original := graph.schema.reverses.get(relation):
            relation, added = original, Edges(added.dst, added.src, added.time)
        if relation in edges:
            added = join(relation, [edges[relation], _not_in(added, edges[relation]) if overlap else added])
        edges[relation] = added
    return TemporalGraph(Events(ids, edges, clock, graph.columns, graph.schema.reverses), graph.named_metapaths)


def _not_in(added: Edges, held: Edges) -> Edges:
    if len(added.src) == 0 or (added.time is None) != (held.time is None):
        return added
    if added.time is not None and held.time is not None:
        held = held.take((held.time >= added.time.min()) & (held.time <= added.time.max()))
    new, old = (pd.Series(row_hashes(*(column for column in edges if column is not None))) for edges in (added, held))
    times_held = new.map(old.value_counts()).fillna(0)
    return added.take((new.groupby(new).cumcount() >= times_held).to_numpy())
