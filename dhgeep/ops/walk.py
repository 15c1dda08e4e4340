"""Time-bounded meta-path walks."""

from collections.abc import Sequence
from typing import Literal, overload

import torch
from torch import Tensor

from dhgeep import _C
from dhgeep._runtime.devices import launch
from dhgeep._runtime.memory import empty
from dhgeep.errors import InputError
from dhgeep.graph.index import TimeIndex
from dhgeep.graph.schema import MetaPathLike, is_cyclic
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.bounds import Times
from dhgeep.ops.arguments import Nodes, bounds, check_output, check_range, node_numbers

DEFAULT_LENGTH = 30


def walk(
    index: TimeIndex,
    arcs: Sequence[int],
    starts: Tensor,  # [walks] int64, numbered within their type
    before: Tensor,  # [walks] ticks
    length: int,
    seed: int,
    after: Tensor | None = None,  # [walks] ticks
    recency: int = 1,
    edge_ids: Tensor | None = None,  # [walks, length], filled in
) -> Tensor:
    nodes = empty((len(starts), length + 1), torch.int64, index.device)
    _C.walk(launch(index.device), index.native, list(arcs), starts, after, before, recency, seed, nodes, edge_ids)
    return nodes


@overload
def random_walk(
    graph: TemporalGraph,
    nodes: Nodes,
    metapath: MetaPathLike,
    *,
    before: Times | None = ...,
    after: Times | None = ...,
    length: int | None = ...,
    recency: int = ...,
    seed: int = ...,
    return_eids: Literal[False] = ...,
) -> Tensor: ...
@overload
def random_walk(
    graph: TemporalGraph,
    nodes: Nodes,
    metapath: MetaPathLike,
    *,
    before: Times | None = ...,
    after: Times | None = ...,
    length: int | None = ...,
    recency: int = ...,
    seed: int = ...,
    return_eids: Literal[True],
) -> tuple[Tensor, Tensor]: ...
def random_walk(
    graph: TemporalGraph,
    nodes: Nodes,
    metapath: MetaPathLike,
    *,
    before: Times | None = None,
    after: Times | None = None,
    length: int | None = None,
    recency: int = 1,
    seed: int = 0,
    return_eids: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    """One walk from each node, over edges with `after <= time < before`, on the device of `nodes`.

    Returns [len(nodes), length + 1] nodes, numbered within their types as in DGL, with -1 after a dead end;
    with `return_eids`, also the [len(nodes), length] edge ids. A meta-path that ends at the type where it
    starts is repeated, by default for 30 steps. A step takes the latest of `recency` uniform draws.
    """
    path = graph.schema.path(metapath)
    if length is None:
        length = DEFAULT_LENGTH if is_cyclic(path) else len(path)
    length = check_range("length", length, 1, 1_000_000)
    if length > len(path) and not is_cyclic(path):
        raise InputError(
            f"{graph.schema.spell(path)} leads from {path[0].start} to {path[-1].end}, so it cannot repeat: "
            f"length is at most {len(path)}, got {length}"
        )
    starts = node_numbers(graph, path[0].start, nodes)
    check_output(len(starts) * (length + 1))
    edge_ids = empty((len(starts), length), torch.int64, starts.device) if return_eids else None
    walks = walk(
        graph.index(starts.device),
        graph.schema.arcs(path),
        starts,
        bounds(graph, before, starts, "before"),
        length,
        check_range("seed", seed, 0, 2**64 - 1),
        None if after is None else bounds(graph, after, starts, "after"),
        check_range("recency", recency, 1, 64),
        edge_ids,
    )
    return walks if edge_ids is None else (walks, edge_ids)
