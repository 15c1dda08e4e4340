"""When a link will form: the source's rate times the candidate's share, corrected on past origins."""

from dataclasses import replace

import numpy as np

from dhgeep.activity.shares import IDLE, NodeShares, sampled
from dhgeep.activity.trees import boosted
from dhgeep.activity.window import ForecastWindow
from dhgeep.graph.partners import Partners, target_times
from dhgeep.graph.sparse import contains
from dhgeep.links.scorer import ForecasterScorer

ORIGINS = 5
SOURCES_AN_ORIGIN = 1500
PLACES = np.array([*range(10), 12, 16, 24, 40, 64, 100])  # in a source's ranking: the pairs that are learned from
PIECES = np.array([1 / 16, 1 / 4, 1 / 2, 1])  # of the window: the hazard is constant within each
RECENCY = 0.7  # an origin's weight, over that of the next
SOFTENING = 0.7  # the first guess flattens the shares, and the correction may only sharpen them


class LinkHazard:
    def __init__(self, forecast: ForecasterScorer, horizon: float) -> None:
        graph, target = forecast.graph, forecast.target
        times = target_times(graph, target)
        self.clock, self.window = graph.clock, ForecastWindow.of(graph, times, horizon)
        window, rng = self.window, np.random.default_rng(0)
        self.ends = np.unique(np.maximum(1, (PIECES * window.length / window.grain).round())) * window.grain
        self.lengths = np.diff(self.ends, prepend=0) / window.length

        # Activity is counted along the target's first step, or if that is static, over all of the source's.
        is_timed = graph.edges[target[0].relation].time is not None
        activity = NodeShares(graph, target[0].start, window, target[0] if is_timed else None)
        parts = []
        for number, origin in enumerate(window.origins(2 * ORIGINS)[::2]):
            shares, state = activity.at(origin)
            rates = self._rates(shares, activity.happened(origin, origin + window.length))
            if len(sources := sampled(shares, SOURCES_AN_ORIGIN, rng)[0]) == 0:
                continue
            candidates, log_shares, _ = (t.cpu().numpy() for t in replace(forecast, now=origin).pooled(sources))
            places = np.argsort(-log_shares, axis=1, kind="stable")[:, PLACES[candidates.shape[1] > PLACES]]
            candidates, log_shares = (np.take_along_axis(a, places, 1) for a in (candidates, log_shares))
            waiting = candidates >= 0
            for piece, end in enumerate(self.ends):
                linked = contains(Partners(graph, target, origin, origin + int(end)).of(sources), candidates)
                own = sources[waiting.nonzero()[0]]
                features, guess = self._inputs(np.exp(log_shares[waiting]), rates[own], state[own], piece)
                parts.append((features, linked[waiting].astype(float), guess, np.full(len(own), RECENCY**number)))
                waiting &= ~linked
        self.correction = None
        if parts:
            features, *others = map(np.concatenate, zip(*parts, strict=True))
            self.correction = boosted(features, *others, ridge=10, monotonic_cst=[1] + [0] * (features.shape[1] - 1))
        shares, self.state = activity.at(window.now)
        self.rates = self._rates(shares, activity.total() * window.length / horizon)

    def _rates(self, shares: np.ndarray, total: float) -> np.ndarray:
        """Events within a window. A source whose activity has no times gets a rate of 1."""
        return shares * total + 1e-6 if total else np.ones(len(shares))

    def _inputs(
        self, scores: np.ndarray, rates: np.ndarray, state: np.ndarray, piece: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The features, and a first guess at the chance of a link within one piece, given none before."""
        rough = np.log(scores + 1e-12).round(1)  # else trees split on differences that mean nothing
        features = np.column_stack([rough, rates, np.full(len(scores), piece), state[:, IDLE : IDLE + 1]])
        hazard = (scores + 1e-12) ** SOFTENING * rates**0.7 * self.lengths[piece]
        return features, hazard / (1 + hazard)

    def __call__(self, sources: np.ndarray, scores: np.ndarray) -> dict[str, np.ndarray]:
        """The chance of each link within the horizon, and its median wait; NaN for a source of -1."""
        hazards = np.full((len(sources), len(self.ends)), np.nan)
        known = sources >= 0
        for piece in range(len(self.ends)) if known.any() else ():
            features, chance = self._inputs(
                scores[known], self.rates[sources[known]], self.state[sources[known]], piece
            )
            chance = chance * (self.correction(features) if self.correction else 1)
            hazards[known, piece] = -np.log1p(-chance.clip(1e-15, 0.99))
        # Past the window, the last piece's hazard goes on.
        starts, widths = np.append(0, self.ends[:-1]), np.diff(self.ends, prepend=0)
        exposure = (self.window.horizon - starts).clip(0, np.append(widths[:-1], np.inf)) / widths
        by_start = hazards.cumsum(1) - hazards
        piece = (by_start < np.log(2)).sum(1, keepdims=True).clip(min=1) - 1
        within = np.take_along_axis((np.log(2) - by_start) / hazards, piece, 1)
        wait = (starts[piece] + within * widths[piece])[:, 0]
        return {"probability": -np.expm1(-(hazards * exposure).sum(1)), "median_wait": wait / self.clock.waiting_unit}
