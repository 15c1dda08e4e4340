"""Node dynamics for a forecast: how a type's next events are shared among its nodes.

As in equation 10, a node's state sums up its past and its neighbours. The embedding is left out, since it was
trained on the very counts that are to be learned here.
"""

from typing import NamedTuple

import numpy as np

from dhgeep.activity.trees import boosted
from dhgeep.activity.window import ForecastWindow
from dhgeep.graph.schema import Step
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT

ORIGINS = 16
EVENTS_READ = 50_000_000  # over all origins: a large graph needs few of them
ROWS_AN_ORIGIN = 4000
MOST_GROUPS = 4  # of relations; the last takes all the rare ones
HALF_LIVES = (1 / 8, 1 / 2, 2, 8)  # in windows
NOW, LATELY, MEDIUM, LONG, EVER = range(5)  # places among the decayed sums: one for each half-life, and a plain count
IDLE = 2  # the feature that holds the time since a node's last event of the first group
RECENCY = 0.92  # an origin's weight, over that of the next


def sampled(shares: np.ndarray, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """About `count` nodes, half of them by their shares and half evenly, with the chance that each had."""
    chance = np.minimum(1, count * (shares + (shares > 0) / max(1, int(np.count_nonzero(shares)))) / 2)
    nodes = np.flatnonzero(rng.random(len(shares)) < chance)
    return nodes, chance[nodes]


class _Timeline(NamedTuple):
    """In time order."""

    nodes: np.ndarray
    others: np.ndarray  # the other ends, numbered across all types
    times: np.ndarray

    def between(self, start: int, end: int) -> "_Timeline":
        return _Timeline(*(column[slice(*np.searchsorted(self.times, [start, end]))] for column in self))


class NodeShares:
    def __init__(self, graph: TemporalGraph, node_type: str, window: ForecastWindow, only: Step | None = None) -> None:
        """What is shared out is the events of all relations, or of `only` one step."""
        self.window, self.size = window, graph.counts[node_type]
        self.static, self.born = np.zeros(self.size), np.full(self.size, LIMIT)
        timed: dict[Step, _Timeline] = {}
        for step in (step for step in graph.schema.steps if step.start == node_type):
            edges = step.along(graph.edges)
            if edges.time is None:
                self.static += np.bincount(edges.src, minlength=self.size)
            elif len(edges):
                timed[step] = _Timeline(edges.src, edges.dst + graph.rows[step.end].start, edges.time)
                np.minimum.at(self.born, edges.src, edges.time)
        ranked = [timed[step] for step in sorted(timed, key=lambda step: (step != only, -len(timed[step].nodes)))]
        self.groups = []
        alone, rare = [[own] for own in ranked[: MOST_GROUPS - 1]], ranked[MOST_GROUPS - 1 :]
        for group in [*alone, rare] if rare else alone:
            events = _Timeline(*map(np.concatenate, zip(*group, strict=True)))
            order = np.argsort(events.times, kind="stable")
            self.groups.append(_Timeline(*(column[order] for column in events)))
        self.counted = self.groups[:1] if only else self.groups

        rng, parts = np.random.default_rng(0), []
        affordable = EVENTS_READ // (1 + sum(len(events.times) for events in self.groups))
        for number, origin in enumerate(window.origins(ORIGINS)[: max(2, affordable)]):
            features, guess = self._state(origin)
            nodes, chance = sampled(guess, ROWS_AN_ORIGIN, rng)
            counts = self._counts(origin, origin + window.length)[nodes]
            if counts.any():  # the origin's total is taken as known: a CountSeries forecasts that
                parts.append(
                    (features[nodes], counts, guess[nodes] * (counts / chance).sum(), RECENCY**number / chance)
                )
        self.correction = boosted(*map(np.concatenate, zip(*parts, strict=True))) if parts else None

    def _known(self, now: int) -> np.ndarray:
        return (self.born < now) | (self.static > 0)

    def _sum(self, nodes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(nodes, weights, self.size)

    def _counts(self, start: int, end: int) -> np.ndarray:
        return sum((self._sum(events.between(start, end).nodes) for events in self.counted), np.zeros(self.size))

    def _state(self, now: int) -> tuple[np.ndarray, np.ndarray]:
        """Every node's features, and a first guess at its share: 0 for one that is not known yet."""
        length, known = self.window.length, self._known(now)
        columns, guess = [self.static, np.where(self.born < now, (now - self.born) / length, -1)], np.zeros(self.size)
        for number, events in enumerate(self.groups):
            nodes, others, times = events.between(-LIMIT, now)
            nodes, others, ages = nodes.astype(np.intp), others.astype(np.intp), (now - times) / length
            idle = np.full(self.size, 1e6)
            np.minimum.at(idle, nodes, ages)
            weights = [np.exp2(np.maximum(ages / -scale, -60)) for scale in HALF_LIVES]
            sums = [*(self._sum(nodes, own) for own in weights), self._sum(nodes)]
            shares = [own / max(own.sum(), 1e-30) for own in sums]
            trends = [shares[scale] / (shares[MEDIUM] + 1e-9) for scale in (NOW, LATELY, LONG, EVER)]
            share_among_active = shares[LATELY] * np.count_nonzero(sums[LATELY] > 0.25)
            columns += [idle, sums[MEDIUM], sums[EVER], *trends, share_among_active]
            columns += self._surroundings(nodes, others, weights, sums)
            if number < len(self.counted):
                guess += (shares[NOW] + 2 * shares[LATELY] + 2 * shares[MEDIUM] + shares[LONG]) * sums[LATELY].sum()
        guess = (guess + 0.02 * max(guess.sum(), 1e-9) / max(1, known.sum())) * known
        return np.column_stack(columns).astype(np.float32), guess / max(guess.sum(), 1e-30)

    def _surroundings(
        self, nodes: np.ndarray, others: np.ndarray, weights: list[np.ndarray], sums: list[np.ndarray]
    ) -> list[np.ndarray]:
        """Means over a node's neighbours: their trend, their size, and how busy their other neighbours are."""
        lately, usually = np.bincount(others, weights[LATELY]) + 0.1, np.bincount(others, weights[LONG]) + 0.5
        peers = [
            np.bincount(others, weights[LONG] * np.log(own + 0.1)[nodes]) / usually
            for own in (sums[LATELY], sums[LONG])
        ]
        trend = np.log(lately / usually * (usually.sum() + 1) / (lately.sum() + 1))
        means = [
            self._sum(nodes, weights[LONG] * own[others]) / (sums[LONG] + 1e-9)
            for own in (trend, np.log(usually), *peers)
        ]
        return [*means, np.log(sums[LONG] + 0.1) - means[-1]]

    def at(self, now: int) -> tuple[np.ndarray, np.ndarray]:
        """Every node's share, and its features."""
        features, guess = self._state(now)
        shares = guess * (self.correction(features) if self.correction else 1)
        return shares / max(shares.sum(), 1e-30), features

    def happened(self, start: int, end: int) -> float:
        """The events in [start, end) of the nodes that were known by its start."""
        return float(self._counts(start, end)[self._known(start)].sum())

    def total(self) -> float:
        """The events expected within the horizon, among the nodes known now."""
        start, expected = self.window.origins(1)[0], 0.0
        for events in self.counted:
            # Some will go to nodes that come later; as many, it is assumed, as in the last window.
            late = events.between(start, self.window.now).nodes
            to_known = (self._known(start)[late].sum() + 0.5) / (len(late) + 1)
            expected += self.window.series(events.times).forecast().expected * to_known
        return expected
