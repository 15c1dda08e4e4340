"""Reads the events of a user's DGL graph."""

import logging
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from dhgeep._runtime.backend import import_dgl
from dhgeep.errors import InputError, RowError
from dhgeep.graph.edges import Edges
from dhgeep.graph.events import Events
from dhgeep.graph.features import Choice, read_attributes, read_values
from dhgeep.graph.index import check_size
from dhgeep.graph.mirrors import FEWEST_MIRRORED, is_in
from dhgeep.graph.schema import Relation, Schema
from dhgeep.io.bounds import times_as_numpy
from dhgeep.io.clock import Clock
from dhgeep.io.times import read_times

log = logging.getLogger("dhgeep")


def read_heterograph(graph: Any, time: str, values: Choice | None, features: Choice | None) -> Events:
    if not isinstance(graph, import_dgl().DGLGraph):
        raise InputError(f"from_dgl takes a DGL graph, got {type(graph).__name__}")
    counts = {node_type: graph.num_nodes(node_type) for node_type in graph.ntypes}
    relations = [Relation(*edge_type) for edge_type in graph.canonical_etypes]
    check_size(Schema(tuple(counts), tuple(relations)), counts, graph.num_edges())
    timed = [relation for relation in relations if time in graph.edges[relation].data]
    if not timed:
        raise InputError(f"no relation has the edge feature {time!r}; name the one that holds the times")
    columns = {relation: times_as_numpy(graph.edges[relation].data[time]).reshape(-1) for relation in timed}
    if any(len(column) != graph.num_edges(relation) for relation, column in columns.items()):
        raise InputError(f"the edge feature {time!r} must hold one number an edge")
    edges, amounts = {}, read_values(graph, time, values)
    for relation in relations:
        src, dst = (end.cpu().numpy().astype(np.int32) for end in graph.edges(etype=relation, order="eid"))
        edges[relation] = Edges(src, dst, columns.get(relation), amounts[relation])
        if relation in columns and relation.src_type == relation.dst_type:
            edges[relation] = _without_additions(relation, edges[relation], counts[relation.src_type])
    ticks, clock = _read_feature(time, [edges[relation].time for relation in timed])
    edges |= {relation: edges[relation].with_time(own) for relation, own in zip(timed, ticks, strict=True)}
    ids = {node_type: numbered(count) for node_type, count in counts.items()}
    return Events(ids, edges, clock, attributes=read_attributes(graph, features), home=graph.device)


def _read_feature(name: str, columns: list[Any]) -> tuple[list[np.ndarray], Clock]:
    """Each type of number is read by itself: joined to floats, integers would lose digits."""
    read = {}
    try:
        for dtype in dict.fromkeys(column.dtype for column in columns):
            read[dtype] = read_times(pa.array(np.concatenate([c for c in columns if c.dtype == dtype])), compact=())
    except RowError as error:
        raise InputError(f"edge feature {name!r}: {error.reason}") from None
    clocks = [clock for ticks, clock in sorted(read.values(), key=lambda own: -len(own[0]))]
    clock = replace(clocks[0], decimals=max(own.decimals for own in clocks))
    left = {dtype: clock.convert(ticks, replace(own, unit=clock.unit)) for dtype, (ticks, own) in read.items()}
    parts = []
    for column in columns:
        part, left[column.dtype] = np.split(left[column.dtype], [len(column)])
        parts.append(part)
    return parts, clock


def _without_additions(relation: Relation, edges: Edges, nodes: int) -> Edges:
    """DGL's transforms append reverses and self-loops to a relation within one type, with times that are made up or
    repeated. They come last, so the other edges keep their numbers.
    """
    total = len(edges)
    while (count := _before_loops(edges, nodes) or _before_reverses(edges)) is not None:
        edges = edges.take(slice(count))
    if len(edges) < total:
        log.info("%s: left out %s added reverses and self-loops", relation.name, f"{total - len(edges):,}")
    if _has_zeroed_reverses(edges):
        raise InputError(
            f"{relation.name} edges have reverses of time 0, which would show them before they happened: give from_dgl "
            "the graph without reverses. If these are events of their own, add 1 to all times"
        )
    return edges


def _has_zeroed_reverses(edges: Edges) -> bool:
    """As after dgl.AddReverse, where edges were shuffled, added or dropped later."""
    is_zero = np.asarray(edges.time == 0)
    if not len(is_zero) / 4 <= is_zero.sum() < len(is_zero) - 1:
        return False
    timed, zeroed = edges.take(~is_zero), edges.take(is_zero).with_time(None)
    least = 0.6 if len(timed) >= FEWEST_MIRRORED else 1
    is_paired = min(is_in(timed.reversed(), zeroed).mean(), is_in(zeroed.reversed(), timed).mean()) >= least
    return bool(is_paired and not is_in(timed.reversed(), timed).all())  # else it is undirected from step 0 on


def _before_loops(edges: Edges, nodes: int) -> int | None:
    last = edges.take(slice(-nodes, None))
    is_added = len(edges) > nodes > 1 and (last.src == np.arange(nodes)).all() and (last.dst == last.src).all()
    return len(edges) - nodes if is_added and np.isin(np.asarray(last.time), (0, 1)).all() else None


def _before_reverses(edges: Edges) -> int | None:
    """dgl.AddReverse appends every edge backwards, and dgl.add_reverse_edges all but self-loops."""
    is_loop = edges.src == edges.dst
    for skips_loops in (False, True):
        count = (len(is_loop) + skips_loops * int(is_loop.sum())) // 2
        first, added = edges.take(slice(count)), edges.take(slice(count, None))
        first = first.take(~is_loop[:count]) if skips_loops else first
        is_reverse = np.array_equal(first.src, added.dst) and np.array_equal(first.dst, added.src)
        if is_reverse and len(added) and (np.array_equal(first.time, added.time) or not np.any(added.time)):
            return count
    return None


def numbered(count: int) -> pa.Array:
    """The ids of nodes that have only numbers."""
    return pa.array(np.arange(count)).cast(pa.large_string())
