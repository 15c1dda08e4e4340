"""The counting heuristics that a model has to beat."""

from collections.abc import Callable
from functools import reduce
from operator import matmul

import numpy as np
import scipy.sparse as sp

from dhgeep.evaluation.future import Future
from dhgeep.graph.clock import LIMIT
from dhgeep.graph.links import step_matrix, target_times
from dhgeep.graph.schema import Path
from dhgeep.graph.split import cut_at_share, usual_span
from dhgeep.graph.temporal import TemporalGraph

NAMES = ("popularity", "repeat", "walk")
SHARES_OF_SPAN = (np.inf, 1 / 4, 1 / 16, 1 / 64)  # the half-lives that are tried
VALIDATION_SOURCES = 500

Dense = Callable[[np.ndarray], np.ndarray]  # from sources to [sources, candidates] scores


def _as_shares(matrix: sp.csr_array) -> sp.csr_array:
    return sp.diags_array(1 / np.maximum(matrix.sum(axis=1), 1e-300)) @ matrix


def heuristic(name: str, graph: TemporalGraph, target: Path, half_life: float, before: int = LIMIT) -> Dense:
    """`popularity` counts everyone's links and `repeat` the source's own. `walk` goes back and forth along the
    target's first step, and then along the target. That first step decays, and popularity breaks ties.
    """
    steps = [step_matrix(graph, s, before=before, half_life=np.inf if i else half_life) for i, s in enumerate(target)]
    popularity = reduce(matmul, steps, np.ones(steps[0].shape[0]))
    popularity /= max(popularity.sum(), 1e-300)
    if name == "popularity":
        return lambda sources: np.tile(popularity, (len(sources), 1))
    if name == "walk":
        steps = [
            _as_shares(step) for step in (steps[0], step_matrix(graph, target[0].flipped(), before=before), *steps)
        ]

    def score(sources: np.ndarray) -> np.ndarray:
        scores = reduce(matmul, steps[1:], steps[0][sources]).toarray()
        scores += 1e-9 * popularity
        return scores

    return score


def choose_half_lives(history: TemporalGraph, target: Path) -> dict[str, float]:
    """Each heuristic's best on the last fifth of the history."""
    times = target_times(history, target)
    cut = cut_at_share(times, 0.8)
    if cut is None:
        return dict.fromkeys(NAMES, np.inf)
    earlier = history.before(cut)
    future = Future(history, earlier, target, cut, max_sources=VALIDATION_SOURCES)
    tried = [usual_span(times) * share for share in SHARES_OF_SPAN]

    def figure(name: str, half_life: float) -> float:
        return float(future.measure(heuristic(name, earlier, target, half_life), [10], ["all"])["all"]["ndcg@10"].sum())

    return {name: tried[int(np.argmax([figure(name, half_life) for half_life in tried]))] for name in NAMES}
