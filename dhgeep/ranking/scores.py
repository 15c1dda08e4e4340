"""Every candidate's score, held no more densely than it must be, and where given scores stand among them."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dhgeep.errors import DhgeepError
from dhgeep.graph.sparse import entry_rows, values_at

DENSE_AT_ONCE = 1 << 21
FEWEST_ROWS = 16  # with fewer, a matrix product waits for memory
FEW_SCORES, MANY_RIVALS = 16, 1000  # where counting beats sorting


class RaggedScores(NamedTuple):
    """Some scores for each source."""

    values: np.ndarray
    starts: np.ndarray  # [sources + 1]

    def row(self, number: int) -> slice:
        return slice(self.starts[number], self.starts[number + 1])

    def top(self, depth: int) -> "RaggedScores":
        """Without the scores that `depth` others of their row exceed."""
        kept = np.ones(len(self.values), bool)
        for row in map(self.row, np.flatnonzero(np.diff(self.starts) > depth).tolist()):
            kept[row] = ~(self.values[row] < np.partition(self.values[row], -depth)[-depth])
        places = np.flatnonzero(kept)
        return RaggedScores(self.values[places], places.searchsorted(self.starts))

    def count_above_and_tied(self, scores: "RaggedScores") -> np.ndarray:
        """[2, scores]: how many of these, in the same row, lie above each of `scores`, and how many equal it."""
        if np.isnan(self.values.max(initial=0)):
            raise DhgeepError("a score is NaN, so nothing can be ranked")
        counts = np.zeros((2, len(scores.values)))
        for number in np.flatnonzero((np.diff(scores.starts) > 0) & (np.diff(self.starts) > 0)).tolist():
            row, rivals = scores.row(number), self.values[self.row(number)]
            own = scores.values[row].astype(rivals.dtype)
            if len(own) <= FEW_SCORES and len(rivals) > MANY_RIVALS:
                counts[0, row] = [np.count_nonzero(rivals > score) for score in own]
                counts[1, row] = [np.count_nonzero(rivals == score) for score in own]
            else:
                counts[:, row] = _count_in_sorted(np.sort(rivals), own)
        return counts


def _count_in_sorted(rivals: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    not_higher = rivals.searchsorted(scores, "right")
    return len(rivals) - not_higher, not_higher - rivals.searchsorted(scores, "left")


class DenseScores:
    def __init__(self, table: np.ndarray) -> None:
        self.table, self.width = table, table.shape[1]

    def at(self, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        return self.table.take(rows * self.width + candidates)

    def count_above_and_tied(self, scores: RaggedScores) -> np.ndarray:
        return RaggedScores(self.table.ravel(), self.width * np.arange(len(self.table) + 1)).count_above_and_tied(
            scores
        )


class DefaultScores:
    """A score for each candidate, whoever the source is."""

    def __init__(self, scores: np.ndarray) -> None:
        self.scores, self.ordered = scores, np.sort(scores)


class SparseScores:
    """A source's `own` scores, none of them 0, stand in place of the usual ones."""

    def __init__(self, own: sp.csr_array, usual: DefaultScores) -> None:
        self.own, self.usual, self.width = own, usual, own.shape[1]

    def at(self, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        own = values_at(self.own, rows, candidates)
        return np.where(own == 0, self.usual.scores[candidates], own)

    def count_above_and_tied(self, scores: RaggedScores) -> np.ndarray:
        own, replaced = (
            RaggedScores(values, self.own.indptr) for values in (self.own.data, self.usual.scores[self.own.indices])
        )
        return (
            own.count_above_and_tied(scores)
            - replaced.count_above_and_tied(scores)
            + _count_in_sorted(self.usual.ordered, scores.values)
        )


Scores = DenseScores | SparseScores
# From sources to their scores, a part at a time and in any order: each with its places among the sources.
Scoring = Callable[[np.ndarray], Iterable[tuple[np.ndarray, Scores]]]


def look_up(scores: Scores, asked: sp.csr_array) -> RaggedScores:
    """The scores at the entries of `asked`. A column past the last candidate scores -inf."""
    found = scores.at(entry_rows(asked), asked.indices.clip(max=scores.width - 1))
    return RaggedScores(np.where(asked.indices < scores.width, found, -np.inf), asked.indptr)


def in_dense_parts(table_of: Callable[[np.ndarray], np.ndarray], width: int) -> Scoring:
    """For a function from sources to their [sources, width] scores."""

    def scoring(sources: np.ndarray) -> Iterator[tuple[np.ndarray, DenseScores]]:
        at_once = max(FEWEST_ROWS, DENSE_AT_ONCE // width)
        for first in range(0, len(sources), at_once):
            rows = np.arange(first, min(first + at_once, len(sources)))
            yield rows, DenseScores(table_of(sources[rows]))

    return scoring
