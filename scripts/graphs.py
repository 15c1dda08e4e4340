"""Large simulated graphs for the benchmarks."""

import numpy as np
import torch

import dhgeep
from dhgeep._runtime.backend import dgl

YEAR = 31_536_000


def skewed(rng: np.random.Generator, nodes: int, events: int) -> np.ndarray:
    """Nodes whose degrees follow a power law of exponent 2.5, in no order."""
    return rng.permutation(nodes).astype(np.int32)[
        (nodes * rng.random(events, np.float32) ** 3).astype(np.int32) % nodes
    ]


def from_arrays(edges: dict, counts: dict[str, int], rng: np.random.Generator) -> dhgeep.TemporalGraph:
    graph = dgl.heterograph({kind: tuple(map(torch.from_numpy, ends)) for kind, ends in edges.items()}, counts)
    for kind, (src, _) in edges.items():
        graph.edges[kind].data["time"] = torch.from_numpy(np.sort(1_700_000_000 + rng.integers(YEAR, size=len(src))))
    return dhgeep.TemporalGraph.from_dgl(graph)


def power_law(events: int, nodes: int, hub: float = 0) -> dhgeep.TemporalGraph:
    """Users buy items. With `hub`, that share of all purchases is of one item."""
    rng = np.random.default_rng(0)
    users, items = skewed(rng, nodes // 2, events), skewed(rng, nodes // 2, events)
    if hub:
        items[rng.random(events) < hub] = 0
    return from_arrays({("user", "buys", "item"): (users, items)}, {"user": nodes // 2, "item": nodes // 2}, rng)


def many_relations(events: int, nodes: int, relations: int) -> dhgeep.TemporalGraph:
    """One node type. Pairs recur under several relations, of which r0 is the commonest."""
    rng = np.random.default_rng(0)
    pairs = np.stack([skewed(rng, nodes, events // 4), skewed(rng, nodes, events // 4)])
    sizes = events / np.arange(1, relations + 1) / np.log(2 * relations)
    drawn = {("node", f"r{r}", "node"): pairs[:, rng.integers(events // 4, size=int(n))] for r, n in enumerate(sizes)}
    return from_arrays(
        {kind: tuple(map(np.ascontiguousarray, ends)) for kind, ends in drawn.items()}, {"node": nodes}, rng
    )
