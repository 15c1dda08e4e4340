"""Node dynamics for a forecast: how a type's next events are shared among its nodes.

The state is that of equation 10 without the embedding, which was trained on the very counts to be learned here.
"""

from collections.abc import Callable

import numpy as np
import torch
from sklearn.ensemble import HistGradientBoostingRegressor

from dhgeep.dynamics.moments import Moments
from dhgeep.graph.clock import LIMIT
from dhgeep.graph.schema import Step
from dhgeep.graph.temporal import TemporalGraph

ORIGINS = 10
ROWS_AN_ORIGIN = 6000
MOST_STEPS = 4
SCALES = (1 / 8, 1 / 2, 2, 8, np.inf)  # half-lives, in windows
RECENCY = 0.85  # an origin's weight, over that of the next


def boosted(
    features: np.ndarray, counts: np.ndarray, expected: np.ndarray, weights: np.ndarray, **options: object
) -> Callable[[np.ndarray], np.ndarray]:
    """Poisson regression by trees, of the factor by which `expected` must be corrected."""
    if counts.sum() == 0:
        return lambda features: np.ones(len(features))
    trees = HistGradientBoostingRegressor(
        loss="poisson",
        max_iter=60,
        learning_rate=0.12,
        max_leaf_nodes=12,
        min_samples_leaf=40,
        l2_regularization=20,
        max_bins=63,
        early_stopping=False,
        random_state=0,
        **options,
    )
    return trees.fit(features, counts / expected, expected * weights).predict


class Shares:
    def __init__(self, graph: TemporalGraph, node_type: str, moments: Moments, only: Step | None = None) -> None:
        """What is shared out is the events of all relations, or of `only` one step."""
        self.moments, self.size = moments, graph.counts[node_type]
        steps = [step for step in graph.schema.steps if step.start == node_type]
        ends = {
            step: (edges.dst if step.reverse else edges.src, edges.time)
            for step in steps
            for edges in [graph.edges[step.relation]]
        }
        self.static = sum(
            (np.bincount(nodes, minlength=self.size) for nodes, times in ends.values() if times is None),
            np.zeros(self.size),
        )
        timed = {step: (nodes, times) for step, (nodes, times) in ends.items() if times is not None and len(times)}
        ranked = sorted(timed, key=lambda step: (step != only, -len(timed[step][0])))
        groups = [[step] for step in ranked[: MOST_STEPS - 1]] + [ranked[MOST_STEPS - 1 :]]
        self.events = [
            tuple(map(np.concatenate, zip(*map(timed.get, group), strict=True))) for group in groups if group
        ]
        self.counted = self.events[:1] if only else self.events
        self.born = np.full(self.size, LIMIT)
        for nodes, times in self.events:
            np.minimum.at(self.born, nodes, times)

        rng, parts = np.random.default_rng(0), []
        for number, origin in enumerate(moments.origins(ORIGINS)):
            features, guess = self._state(origin)
            chance = np.minimum(1, ROWS_AN_ORIGIN * (guess + (guess > 0) / max(1, np.count_nonzero(guess))) / 2)
            nodes = np.flatnonzero(rng.random(self.size) < chance)
            counts = self._events_between(origin, origin + moments.window)[nodes]
            if counts.any():  # the origin's total is taken as known: a Series forecasts that
                expected = guess[nodes] * (counts / chance[nodes]).sum()
                parts.append((features[nodes], counts, expected, RECENCY**number / chance[nodes]))
        self.correction = boosted(*map(np.concatenate, zip(*parts, strict=True))) if parts else None

    def _events_between(self, start: int, end: int) -> np.ndarray:
        return sum(
            (np.bincount(own[(times >= start) & (times < end)], minlength=self.size) for own, times in self.counted),
            np.zeros(self.size),
        )

    def happened(self, start: int, end: int) -> float:
        """What `total` would have been if known in advance: the events in [start, end) of the nodes known by then."""
        return float(self._events_between(start, end)[(self.born < start) | (self.static > 0)].sum())

    def _state(self, now: int) -> tuple[np.ndarray, np.ndarray]:
        """Every node's features, and a first guess at its share: 0 for one that is not known yet."""
        window, known = self.moments.window, (self.born < now) | (self.static > 0)
        columns, guess = [self.static, np.where(self.born < now, (now - self.born) / window, -1)], np.zeros(self.size)
        for number, (nodes, times) in enumerate(self.events):
            nodes, ages = (
                torch.from_numpy(nodes[times < now]).long(),
                torch.from_numpy((now - times[times < now]) / window).float(),
            )
            idle = ages.new_full((self.size,), 1e6).scatter_reduce_(0, nodes, ages, "amin")
            sums = [
                ages.new_zeros(self.size).index_add_(0, nodes, (ages / -scale).clamp_(min=-60).exp2_()).numpy()
                for scale in SCALES
            ]
            shares = [own / max(own.sum(), 1e-30) for own in sums]
            usual = np.count_nonzero(sums[1] > 0.25)
            columns += [
                idle.numpy(),
                sums[2],
                sums[-1],
                *(own / (shares[2] + 1e-9) for own in shares[:2] + shares[3:]),
                shares[1] * usual,
            ]
            if number < len(self.counted):
                guess += (shares[0] + 2 * shares[1] + 2 * shares[2] + shares[3]) * sums[1].sum()
        guess = (guess + 0.02 * max(guess.sum(), 1e-9) / max(1, known.sum())) * known
        return np.column_stack(columns).astype(np.float32), guess / max(guess.sum(), 1e-30)

    def at(self, now: int) -> tuple[np.ndarray, np.ndarray]:
        """Every node's share, and its features."""
        features, guess = self._state(now)
        shares = guess * (self.correction(features) if self.correction else 1)
        return shares / max(shares.sum(), 1e-30), features

    def total(self) -> float:
        """The events expected within the horizon, among the nodes known now."""
        moments, expected = self.moments, 0.0
        for nodes, times in self.counted:
            # Some will go to nodes that come later; as many, it is assumed, as in the last window.
            start = moments.origins(1)[0]
            late = nodes[times >= start]
            to_known = (np.count_nonzero((self.born[late] < start) | (self.static[late] > 0)) + 0.5) / (len(late) + 1)
            expected += moments.series(times).forecast().expected * to_known
        return expected
