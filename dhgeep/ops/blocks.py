"""DGL blocks that hold only the past, so that a GNN can pass messages without seeing the future."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from dhgeep._runtime.backend import import_dgl
from dhgeep._runtime.seeds import derive_seed
from dhgeep.graph.schema import Step
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.bounds import Time, to_tick
from dhgeep.ops.arguments import Nodes, check_output, check_range, node_numbers
from dhgeep.ops.walk import walk


def _edge_type(step: Step) -> tuple[str, str, str]:
    return step.start, "^" * step.reverse + step.relation.name, step.end


def message_types(graph: TemporalGraph) -> list[tuple[str, str, str]]:
    """The edge types of the blocks: each relation, and its reverse as ^name."""
    return [_edge_type(step) for step in graph.schema.steps]


def past_blocks(
    graph: TemporalGraph, nodes: Mapping[str, Nodes], before: Time, fanouts: Sequence[int] = (10,), seed: int = 0
) -> list[Any]:
    """A block for each layer, input first, with edges strictly before `before`; the last one's outputs are `nodes`.

    A node draws `fanout` edges of each type, and keeps the distinct ones. `dgl.NID` and `dgl.EID` are those of
    `graph.dgl`.
    """
    dgl, tick = import_dgl(), to_tick(graph.clock, before)
    for node_type in nodes:
        graph.schema.check_type(node_type)
    outputs = {kind: node_numbers(graph, kind, nodes.get(kind, [])).cpu() for kind in graph.counts}
    blocks: list[Any] = []
    for layer, fanout in enumerate(reversed(fanouts)):
        ends, edge_ids = {}, {}
        for arc, step in enumerate(graph.schema.steps):
            check_output(len(outputs[step.start]) * check_range("a fanout", fanout, 1, 10_000))
            starts = outputs[step.start].repeat(fanout)
            drawn = starts.new_empty((len(starts), 1))
            bounds = torch.full_like(starts, tick)
            walks = walk(graph.index(), [arc], starts, bounds, 1, derive_seed(seed, layer, arc), edge_ids=drawn)
            ids, places = drawn[:, 0].unique(return_inverse=True)
            distinct = walks.new_empty((len(ids), 2)).index_copy_(0, places, walks)[ids >= 0]
            inward = _edge_type(step.flipped())
            ends[inward], edge_ids[inward] = (distinct[:, 1].contiguous(), distinct[:, 0].contiguous()), ids[ids >= 0]
        block = dgl.to_block(dgl.heterograph(ends, graph.counts), outputs)
        for edge_type, ids in edge_ids.items():
            block.edges[edge_type].data[dgl.EID] = ids[block.edges[edge_type].data[dgl.EID]]
        outputs = {kind: block.srcnodes[kind].data[dgl.NID] for kind in graph.counts}
        blocks.insert(0, block)
    return blocks
