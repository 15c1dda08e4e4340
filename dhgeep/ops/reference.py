"""Plain Python versions of the native ops, to test them against. `HawkesIntensity.plain` is that of influence."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dhgeep.graph.schema import MetaPath, Step
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT, STATIC

_MASK = 2**64 - 1
_STRIDE = 0x9E3779B97F4A7C15

Edge = tuple[int, int, int]  # time, neighbour, edge id


def _scramble(x: int) -> int:
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & _MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & _MASK
    return x ^ x >> 31


class Random:
    def __init__(self, counter: int) -> None:
        self.counter = counter

    @classmethod
    def keyed(cls, seed: int, key: int) -> "Random":
        return cls(_scramble(_scramble(seed + _STRIDE & _MASK) + key * _STRIDE & _MASK))

    def next(self) -> int:
        self.counter = self.counter + 0xA0761D6478BD642F & _MASK
        product = self.counter * (self.counter ^ 0xE7037ED1A0B428DB)
        return product & _MASK ^ product >> 64

    def below(self, count: int) -> int:
        return self.next() * count >> 64


def row(graph: TemporalGraph, step: Step, node: int) -> list[Edge]:
    """A node's edges along a step, earliest first."""
    edges = step.along(graph.edges)
    own, other, times = edges.src, edges.dst, edges.time
    return sorted(
        (STATIC if times is None else int(times[e]), int(other[e]), int(e)) for e in np.flatnonzero(own == node)
    )


def draw(edges: list[Edge], random: Random, before: int, after: int = -LIMIT) -> Edge | None:
    while edges:
        place = random.below(len(edges))
        if edges[place][0] >= before:
            edges = edges[:place]
        elif STATIC < edges[place][0] < after:
            edges = edges[place + 1 :]
        else:
            return edges[place]
    return None


def walk(
    graph: TemporalGraph, steps: Sequence[Step], node: int, random: Random, before: int, after: int = -LIMIT
) -> list[Edge]:
    taken = []
    for step in steps:
        if (edge := draw(row(graph, step, node), random, before, after)) is None:
            break
        taken.append(edge)
        node = edge[1]
    return taken


def history(
    graph: TemporalGraph, routes: Sequence[MetaPath], node: int, random: Random, before: int, instances: int
) -> list[tuple[int, list[Edge]]]:
    """One walk for each route; the latest of them, as (place in `routes`, edges)."""
    started = []
    for number, route in enumerate(routes):
        if past := [edge for edge in row(graph, route[0], node) if edge[0] < before]:
            started.append((number, past[random.below(len(past))]))
    latest = sorted(started, key=lambda start: -start[1][0])[:instances]
    return [(n, [first, *walk(graph, routes[n][1:], first[1], Random(random.next()), before)]) for n, first in latest]


def reach(
    graph: TemporalGraph, path: MetaPath, source: int, before: int, now: int, half_lives: Sequence[float]
) -> dict[int, np.ndarray]:
    """The exact mass at each end of the path, event by event."""
    masses = {source: np.ones(2 * (1 + len(half_lives)))}
    for step in path:
        reached: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(2 * (1 + len(half_lives))))
        for node, mass in masses.items():
            past = [edge for edge in row(graph, step, node) if edge[0] < before]
            ages = np.array([0 if time == STATIC else now - time for time, _, _ in past])
            weights = np.exp2(-ages[:, None] / np.array([np.inf, *half_lives])).clip(min=2**-20)
            for (_, neighbour, _), weight in zip(past, weights, strict=True):
                if (step.end, neighbour) != (path[0].start, source):
                    reached[neighbour] += mass * np.concatenate([weight, weight / weights.sum(0)])
        masses = dict(reached)
    return masses
