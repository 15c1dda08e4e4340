"""Reads the events of a user's DGL graph."""

from typing import Any

import numpy as np
import pyarrow as pa

from dhgeep.errors import InputError, RowError
from dhgeep.graph.backend import dgl
from dhgeep.graph.events import Events
from dhgeep.graph.index import Edges, check_size
from dhgeep.graph.schema import Relation, Schema
from dhgeep.graph.times import read_times


def read_heterograph(graph: Any, time: str) -> Events:
    if not isinstance(graph, dgl.DGLGraph):
        raise InputError(f"from_dgl takes a DGL graph, got {type(graph).__name__}")
    counts = {node_type: graph.num_nodes(node_type) for node_type in graph.ntypes}
    relations = [Relation(*edge_type) for edge_type in graph.canonical_etypes]
    check_size(Schema(tuple(counts), tuple(relations)), counts, graph.num_edges())
    timed = [relation for relation in relations if time in graph.edges[relation].data]
    if not timed:
        raise InputError(f"no relation has the edge feature {time!r}; name the one that holds the times")
    columns = [graph.edges[relation].data[time].detach().cpu().numpy().reshape(-1) for relation in timed]
    if any(len(column) != graph.num_edges(r) for r, column in zip(timed, columns, strict=True)):
        raise InputError(f"the edge feature {time!r} must hold one number an edge")
    try:
        ticks, clock = read_times(pa.array(np.concatenate(columns)), guess=False)
    except RowError as error:
        raise InputError(f"edge feature {time!r}: {error}") from None
    times = dict(zip(timed, np.split(ticks, np.cumsum([len(c) for c in columns])), strict=False))
    edges = {}
    for relation in relations:
        src, dst = (end.cpu().numpy().astype(np.int32) for end in graph.edges(etype=relation, order="eid"))
        edges[relation] = Edges(src, dst, times.get(relation))
    return Events({node_type: numbered(count) for node_type, count in counts.items()}, edges, clock)


def numbered(count: int) -> pa.Array:
    """The ids of nodes that have only numbers."""
    return pa.array(np.arange(count)).cast(pa.large_string())
