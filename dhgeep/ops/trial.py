"""Runs every op on a tiny graph, on a GPU and on the CPU."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dhgeep._runtime.capture import CapturedSteps
from dhgeep._runtime.devices import CPU
from dhgeep.graph.edges import Edges
from dhgeep.graph.events import Events
from dhgeep.graph.heterograph import numbered
from dhgeep.graph.schema import Relation
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import Clock
from dhgeep.ops.count import count, degrees
from dhgeep.ops.evidence import Evidence, Limits, Queries
from dhgeep.ops.history import HistorySampler
from dhgeep.ops.influence import influence
from dhgeep.ops.nearest import affinities, top_columns
from dhgeep.ops.negatives import NegativeSampler
from dhgeep.ops.rows import adam_pace, adam_rows, gather_rows, initial_rows, localise
from dhgeep.ops.timeline import Timeline
from dhgeep.ops.walk import walk

NODES, EVENTS, DIM = 40, 400, 40  # more than a warp has lanes
# No node is cut off by its weight, since rounding could change which.
LIMITS = Limits.model_validate(dict.fromkeys(Limits.model_fields, 64) | {"budget": 4096, "side_budget": 4096})

Results = dict[str, Sequence[Tensor]]  # by op


def differing_ops(gpu: torch.device) -> list[str]:
    src, dst, times = np.random.default_rng(0).integers(NODES, size=(3, EVENTS))
    graph = TemporalGraph(Events({"n": numbered(NODES)}, {Relation("n", "r", "n"): Edges(src, dst, times)}, Clock()))
    with torch.inference_mode(False), torch.enable_grad():
        expected, found = (_of_embedding(graph, own) | _of_forecasting(graph, own) for own in (CPU, gpu))

    def agree(one: Tensor, other: Tensor) -> bool:
        return torch.allclose(one.double(), other.cpu().double(), rtol=1e-3, atol=1e-4)

    return [name for name in expected if not all(map(agree, expected[name], found[name]))]


def _of_embedding(graph: TemporalGraph, device: torch.device) -> Results:
    index, path = graph.index(device), graph.schema.path("r/^r")
    keys = torch.arange(NODES, device=device)
    nodes, seed = keys.int(), keys[1]
    sampler = HistorySampler(graph, [path], walks=6, instances=4, edges=3, unit=9, device=device)
    history = sampler(nodes, keys, keys, seed)
    candidates = NegativeSampler(index.type_starts, degrees(index, graph.end))(nodes, nodes, keys, 3, seed)
    table = initial_rows(range(NODES), DIM, 0.3, 0, device)
    block = gather_rows(table, keys, torch.empty_like(table)).requires_grad_()
    delta, omega, theta = (table.new_ones(size).requires_grad_() for size in (NODES, 1, 3))
    base, excitation = influence(block, delta, omega, theta, nodes, candidates, history)
    grads = torch.autograd.grad(base.sum() + excitation.sum(), [block, delta, omega, theta])
    moved, moments, steps = table.clone(), table.new_zeros((NODES, 2, DIM)), CapturedSteps(device)
    for step in range(1, 4):
        steps.run(lambda pace: adam_rows(moved, moments, keys, table, pace), adam_pace(0.1, step, 0.5))
    renamed = candidates[:4].clone()
    return {
        "walk": [walk(index, graph.schema.arcs(path), keys, keys, 4, 0, recency=own) for own in (1, 2)],
        "history": history,
        "negatives": [candidates],
        "count": [count(index, nodes, keys[:, None])],
        "rows": [table, localise([renamed], NODES)[renamed.clamp(min=0)], renamed, moved],
        "influence": [base, excitation, *grads],
        "nearest": [affinities(table, table, candidates), top_columns((keys.repeat(2, 3) % 7).float(), 5)],
    }


def _of_forecasting(graph: TemporalGraph, device: torch.device) -> Results:
    timeline, times = Timeline(graph, (16, 8, 4)), torch.arange(NODES, device=device)
    nodes, zeros = times.int(), torch.zeros(NODES, dtype=torch.int32, device=device)
    patterns = [[*graph.schema.paths(["r", "r/^r/r"]), (None,)]]
    pools = Evidence(timeline, patterns, LIMITS, device)(Queries(nodes, zeros, times))
    is_token = pools.token_keys[..., :1] >= 0
    return {
        "evidence": pools._replace(tokens=pools.tokens.where(is_token, 0)),
        "timeline": [
            timeline.latest(nodes, times, 3),
            timeline.last_slots(nodes, zeros, times),
            *timeline.tally(nodes, zeros, nodes, times[:, None]),
        ],
    }
