"""The candidate set S(t): the top-z edges of a node's top-n meta-path instances."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from dhgeep import _C
from dhgeep._runtime.devices import CPU, launch
from dhgeep._runtime.seeds import seed_tensor
from dhgeep.errors import InputError, listed
from dhgeep.graph.schema import MetaPath, MetaPathLike, is_cyclic
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.bounds import Times
from dhgeep.io.clock import STATIC
from dhgeep.ops.arguments import Nodes, bounds, check_output, check_range, node_numbers

MAX_METAPATHS = 64


class Instances(NamedTuple):
    """Walks, latest first. Nodes are numbered across all types; -1 pads."""

    nodes: Tensor  # [batch, n, z + 1] int32
    ages: Tensor  # [batch, n, z] in the sampler's unit
    metapath: Tensor  # [batch, n] int32


def rotations(path: MetaPath, node_type: str) -> list[MetaPath]:
    """The ways to walk a meta-path from a node of this type."""
    if path[0].start == node_type:
        return [path]
    turns = [path[i:] + path[:i] for i, step in enumerate(path) if step.start == node_type]
    return list(dict.fromkeys(turns)) if is_cyclic(path) else []


class HistorySampler:
    def __init__(
        self,
        graph: TemporalGraph,
        metapaths: Sequence[MetaPath],
        *,
        walks: int,
        instances: int,
        edges: int,
        unit: float = 1.0,
        device: torch.device = CPU,
    ) -> None:
        check_range("the number of meta-paths", len(metapaths), 1, MAX_METAPATHS)
        self.index, self.instances, self.edges, self.unit = graph.index(device), instances, edges, unit
        routes: list[list[int]] = []
        plans = []
        for node_type in graph.schema.node_types:
            choices = []
            for number, path in enumerate(metapaths):
                if turns := rotations(path, node_type):
                    choices.append(range(len(routes), len(routes) + len(turns)))
                for turn in turns:
                    arcs = graph.schema.arcs(turn) * (edges if is_cyclic(path) else 1)
                    routes.append([number, *(arcs + [-1] * edges)[:edges]])
            # Meta-paths take turns, so that ties in time favour none of them.
            plans.append([turns[walk % len(turns)] for walk in range(walks) for turns in choices][: _C.MAX_WALKS])
        width = max(map(len, plans))
        self.plan = torch.tensor([p + [-1] * (width - len(p)) for p in plans], dtype=torch.int32, device=device)
        self.routes = torch.tensor(routes, dtype=torch.int32, device=device)

    def __call__(
        self,
        sources: Tensor,  # [batch] int32
        before: Tensor,  # [batch] ticks
        keys: Tensor,  # [batch] int64: each selects a random stream
        seed: Tensor,  # [] int64
        slots: Tensor | None = None,  # [batch, n, z] int32, filled with positions in the index
    ) -> Instances:
        shape = (len(sources), self.instances)
        found = Instances(
            sources.new_empty((*shape, self.edges + 1)),
            sources.new_empty((*shape, self.edges), dtype=torch.float32),
            sources.new_empty(shape),
        )
        index, query = self.index, (sources, before, keys, self.unit, seed)
        _C.history(launch(index.device), index.native, index.type_starts, self.plan, self.routes, *query, *found, slots)
        return found


class History(NamedTuple):
    """Each field is [len(nodes), instances, edges], and -1 where `mask` is False."""

    src: Tensor  # the edge's end nearer to the node, numbered within its type
    dst: Tensor  # its other end
    time: Tensor  # as in graph.dgl; a static edge has the least int64, or -inf
    hop: Tensor  # 0 for an edge at the node itself
    metapath: Tensor  # a place in `metapaths`
    relation: Tensor  # a place in graph.schema.relations
    reverse: Tensor  # whether the walk went against the edge's direction; False where there is none
    edge_id: Tensor  # in that relation of graph.dgl
    mask: Tensor


def sample_history(
    graph: TemporalGraph,
    nodes: Nodes,
    metapaths: Sequence[MetaPathLike] | str | None = None,
    *,
    before: Times | None = None,
    instances: int = 25,
    edges: int = 6,
    walks: int = 15,
    node_type: str | None = None,
    seed: int = 0,
) -> History:
    """The history of each node strictly before its time, on the device of `nodes`.

    `walks` walks leave the node along each meta-path. The `instances` whose first edge is the latest are kept,
    latest first, and of each the `edges` nearest the node. `node_type` is by default where the meta-paths
    start; for one of its inner types, a cyclic meta-path is rotated.
    """
    paths = graph.metapaths if metapaths is None else graph.schema.paths(metapaths)
    check_range("the number of meta-paths", len(paths), 1, MAX_METAPATHS)
    if node_type is None:
        node_type, *others = starts = sorted({path[0].start for path in paths})
        if others:
            raise InputError(f"the meta-paths start at {listed(starts)}: say which the nodes are with node_type")
    graph.schema.check_type(node_type)
    if not any(rotations(path, node_type) for path in paths):
        raise InputError(f"no meta-path can be walked from {node_type}")
    numbers = node_numbers(graph, node_type, nodes)
    shape = (len(numbers), check_range("instances", instances, 1, _C.MAX_WALKS), check_range("edges", edges, 1, 1024))
    check_output(len(History._fields) * shape[0] * shape[1] * shape[2])
    walks = check_range("walks", walks, 1, _C.MAX_WALKS)
    sampler = HistorySampler(graph, paths, walks=walks, instances=instances, edges=edges, device=numbers.device)
    slots = numbers.new_empty(shape, dtype=torch.int32)
    sources, keys = ((numbers + graph.rows[node_type].start).int(), torch.arange(shape[0], device=numbers.device))
    seeds = seed_tensor(check_range("seed", seed, 0, 2**64 - 1)).to(numbers.device)
    found = sampler(sources, bounds(graph, before, numbers, "before"), keys, seeds[0], slots)

    index, mask = sampler.index, slots >= 0
    real = slots[mask]
    arcs, time = index.arcs_of(real), index.times[real]
    if graph.clock.decimals:
        fractional = torch.from_numpy(graph.clock.numbers(time.cpu().numpy())).to(time.device)
        time = fractional.masked_fill(time == STATIC, -torch.inf)

    def padded(values: Tensor) -> Tensor:
        values = values if values.is_floating_point() else values.long()
        return values.new_full(shape, -1).masked_scatter_(mask, values)

    return History(
        src=padded(found.nodes[..., :-1][mask] - index.arc_field("first_source")[arcs]),
        dst=padded(found.nodes[..., 1:][mask] - index.arc_field("first_target")[arcs]),
        time=padded(time),
        hop=torch.arange(edges, device=mask.device).where(mask, -1),
        metapath=found.metapath[..., None].long().where(mask, -1),
        relation=padded(arcs // 2),
        reverse=padded(arcs % 2) == 1,
        edge_id=padded(index.edge_ids[real]),
        mask=mask,
    )
