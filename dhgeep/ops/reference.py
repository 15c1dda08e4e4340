"""Plain Python versions of the native ops, to test them against. `HawkesIntensity.plain` is that of influence."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from dhgeep.graph.schema import MetaPath, Step
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT, STATIC

_MASK = 2**64 - 1
_STRIDE = 0x9E3779B97F4A7C15

Edge = tuple[int, int, int]  # time, neighbour, edge id
Node = tuple[str, int]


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


class ExactEvidence:
    """Exact, event by event, as of `now`. A node is its type and its number."""

    def __init__(self, graph: TemporalGraph, now: int, half_lives: Sequence[float]) -> None:
        self.graph, self.now, self.half_lives = graph, now, np.array([np.inf, *half_lives])

    def events(self, node: Node, step: Step | None) -> list[tuple[int, Step, Node]]:
        steps = [own for own in self.graph.schema.steps if own.start == node[0] and step in (own, None)]
        found = [(time, own, (own.end, other)) for own in steps for time, other, _ in row(self.graph, own, node[1])]
        return sorted(event for event in found if event[0] < self.now)

    def _age(self, time: int, now: int) -> float:
        return 0 if time == STATIC else (now - time) / self.half_lives[-1]

    def _counts(self, times: Iterable[int]) -> np.ndarray:
        ages = np.array([self._age(time, self.now) for time in times])
        return np.exp2(-ages[:, None] * self.half_lives[-1] / self.half_lives).sum(0)

    def _gap(self, times: Sequence[int]) -> float:
        return self._age(max((time for time in times if time < times[-1]), default=STATIC), times[-1])

    def mass(self, source: Node, pattern: Sequence[Step | None]) -> dict[Node, np.ndarray]:
        masses = {source: np.ones(2 * len(self.half_lives))}
        for step in pattern:
            reached: dict[Node, np.ndarray] = defaultdict(lambda: np.zeros(2 * len(self.half_lives)))
            for node, mass in masses.items():
                events = self.events(node, step)
                total = self._counts(time for time, _, _ in events)
                for time, _, neighbour in events:
                    if neighbour != source:
                        reached[neighbour] += mass * np.concatenate(
                            [self._counts([time]), self._counts([time]) / total]
                        )
            masses = dict(reached)
        return masses

    def activity(self, node: Node, step: Step | None) -> list[float]:
        events = self.events(node, step)
        if not (times := [time for time, _, _ in events]):
            return [0] * 8
        other = len({neighbour for _, _, neighbour in events}) if step else times.count(STATIC)
        ages = self._age(times[-1], self.now), self._age(times[0], self.now)
        return [*self._counts(times), *ages, self._gap(times), other]

    def tokens(self, source: Node, target: MetaPath) -> dict[tuple[Step, Node], list[float]]:
        events, tokens = self.events(source, None), {}
        total = self._counts(time for time, _, _ in events)
        for _, step, node in events:
            times = [time for time, *tie in events if tie == [step, node]]
            counts, last = self._counts(times), times[-1]
            later = [own for time, own, _ in events if time > last]
            tokens[step, node] = [
                *counts,
                *counts / total,
                *(self._age(last, self.now), self._age(times[0], last), self._gap(times), len(later)),
                *(target == (step,), target == (step.flipped(),)),
                *(later.count(step), sum(time == last for time, _, _ in events)),
            ]
        return tokens

    def succession(self, source: Node, step: Step, seeds: int) -> dict[Node, np.ndarray]:
        """[just after, after, before, at once] by [last, recent, all, of late], where no limit binds."""
        own, sums = self.events(source, None), defaultdict[Node, np.ndarray](lambda: np.zeros((4, 4)))
        latest = {(way, node): time for time, way, node in own if node[0] == step.end and time != STATIC}
        for (_, seed), time in latest.items():
            later, at_once = sum(other > time for other, _, _ in own), sum(other == time for other, _, _ in own)
            last, recent = np.exp(-later) / at_once, np.exp(-0.15 * later) / 4
            meetings = self.events(seed, step.flipped())
            for peer, met in {node: when for when, _, node in meetings if node != source}.items():
                weights = np.array([last, recent, 1 / seeds, (last + recent) * self._counts([met])[2]])
                events = self.events(peer, step)
                weights /= (len(meetings) + 4) * sum(when == met for when, _, _ in events) ** 0.5
                for when, _, node in events:
                    between = sum(min(met, when) < other < max(met, when) for other, _, _ in events)
                    places = np.exp(-between * np.array([0.9, 0.1, 0.3, 0])) * [1, 1 / 4, 1 / 2, 1]
                    sums[node] += np.outer(places * [when > met, when > met, when < met, when == met], weights)
        return dict(sums)
