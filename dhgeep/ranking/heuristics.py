"""The counting heuristics that a model has to beat."""

from collections.abc import Iterator, Mapping
from functools import cached_property, reduce
from operator import add, matmul

import numpy as np
import scipy.sparse as sp

from dhgeep.graph.partners import step_matrix
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.sparse import batches, walk_counts
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.ranking.scores import FEWEST_ROWS, DefaultScores, DenseScores, Scores, Scoring, SparseScores

SPARSE_COST = 12  # of a walk in a sparse product, over that of an entry in a dense one


class Heuristics:
    """`popularity` counts everyone's links and `repeat` the source's own. `recency` counts its events with the
    candidate in every relation, either way; it is `repeat` where no relation joins their types. `walk` goes back and
    forth along the target's first step, and then along the target. That first step decays, and popularity breaks ties.
    """

    def __init__(self, graph: TemporalGraph, target: MetaPath) -> None:
        self.graph, self.target = graph, target
        self.later = [step_matrix(graph, step) for step in target[1:]]

    @cached_property
    def _back(self) -> sp.csr_array:
        return _as_shares(step_matrix(self.graph, self.target[0].flipped()))

    def _first(self, half_life: float) -> sp.csr_array:
        return step_matrix(self.graph, self.target[0], half_life=half_life)

    def _popularity(self, first: sp.csr_array) -> np.ndarray:
        totals = reduce(matmul, self.later, first.sum(axis=0))
        return totals / max(totals.sum(), 1e-300)

    def popularity(self, half_life: float) -> np.ndarray:
        """Each candidate's share of the links."""
        return self._popularity(self._first(half_life))

    def scorings(self, half_lives: Mapping[str, float]) -> dict[str, Scoring]:
        firsts = {half_life: self._first(half_life) for half_life in set(half_lives.values())}
        return {name: self._scoring(name, firsts[half_life], half_life) for name, half_life in half_lives.items()}

    def _scoring(self, name: str, first: sp.csr_array, half_life: float) -> Scoring:
        popularity = self._popularity(first)
        if name == "popularity":
            return _Product([sp.csr_array((first.shape[0], len(popularity)))], popularity)
        graph, types = self.graph, (self.target[0].start, self.target[-1].end)
        if name == "recency" and (direct := [step for step in graph.schema.steps if (step.start, step.end) == types]):
            ties = reduce(add, (step_matrix(graph, step, half_life=half_life, now=graph.last) for step in direct))
            return _Product([ties], 1e-9 * popularity)
        if name in ("repeat", "recency"):
            return _Product([first, *self.later], 1e-9 * popularity)
        out = _as_shares(first)
        return _Product([out, self._back, out, *map(_as_shares, self.later)], 1e-9 * popularity)


def _as_shares(matrix: sp.csr_array) -> sp.csr_array:
    shares = matrix.data * np.repeat(1 / np.maximum(matrix.sum(axis=1), 1e-300), np.diff(matrix.indptr))
    return sp.csr_array((shares, matrix.indices, matrix.indptr), matrix.shape)


class _Product:
    """Scores by the sources' rows of a product of matrices, plus a constant for each candidate."""

    def __init__(self, steps: list[sp.csr_array], constants: np.ndarray) -> None:
        self.first, *self.later = steps
        self.usual, self.walks = DefaultScores(constants), walk_counts(steps)
        self.dense_cost = sum(step.nnz + step.shape[1] for step in self.later) or np.inf

    @cached_property
    def _transposed(self) -> list[sp.csr_array]:
        return [step.T.tocsr() for step in self.later]

    def __call__(self, sources: np.ndarray) -> Iterator[tuple[np.ndarray, Scores]]:
        """A source that reaches much of the graph, as through a hub, is cheaper as a dense column."""
        is_wide = SPARSE_COST * self.walks[sources] > self.dense_cost
        narrow, wide = np.flatnonzero(~is_wide), np.flatnonzero(is_wide)
        for rows in (narrow[part] for part in batches(self.walks[sources[narrow]])):
            own = reduce(matmul, self.later, self.first[sources[rows]])
            own.data += self.usual.scores[own.indices]
            own.eliminate_zeros()
            yield rows, SparseScores(own, self.usual)
        for rows in (wide[start : start + FEWEST_ROWS] for start in range(0, len(wide), FEWEST_ROWS)):
            reached = self.first[sources[rows]].T.toarray(order="C")
            for step in self._transposed:
                reached = step @ reached
            yield rows, DenseScores(np.add(reached.T, self.usual.scores, order="C"))
