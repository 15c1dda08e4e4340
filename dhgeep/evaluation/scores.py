"""Every candidate's score, held no more densely than it must be, and where given links stand among them."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dhgeep.errors import DhgeepError
from dhgeep.graph.sparse import spans

DENSE_AT_ONCE = 1 << 21
FEWEST_ROWS = 16  # with fewer, a matrix product waits for memory
FEW_SCORES = 16  # up to which counting beats sorting


def tally(rivals: np.ndarray, rival_starts: np.ndarray, scores: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """[2, scores]: how many rivals in the same row lie above each score, and how many equal it."""
    if np.isnan(rivals.max(initial=0)):
        raise DhgeepError("a score is NaN, so nothing can be ranked")
    counts = np.zeros((2, len(scores)))
    for row in np.flatnonzero(np.diff(starts) * np.diff(rival_starts)).tolist():
        own, others = slice(starts[row], starts[row + 1]), rivals[rival_starts[row] : rival_starts[row + 1]]
        if own.stop - own.start <= FEW_SCORES and len(others) > 1000:
            counts[0, own] = [np.count_nonzero(others > score) for score in scores[own]]
            counts[1, own] = [np.count_nonzero(others == score) for score in scores[own]]
        else:
            counts[:, own] = _tally_sorted(np.sort(others), scores[own])
    return counts


def _tally_sorted(rivals: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    not_higher = rivals.searchsorted(scores, "right")
    return len(rivals) - not_higher, not_higher - rivals.searchsorted(scores, "left")


class Dense:
    def __init__(self, table: np.ndarray) -> None:
        self.table, self.width = table, table.shape[1]

    def at(self, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        return self.table[rows, candidates]

    def tally(self, scores: np.ndarray, starts: np.ndarray) -> np.ndarray:
        ends = self.width * np.arange(len(starts))
        return tally(self.table.ravel(), ends, scores.astype(self.table.dtype), starts)


class Usual:
    """A score for each candidate, whoever the source is."""

    def __init__(self, scores: np.ndarray) -> None:
        self.scores, self.ordered = scores, np.sort(scores)


class Sparse:
    """A source's `own` scores, none of them 0, stand in place of the usual ones."""

    def __init__(self, own: sp.csr_array, usual: Usual) -> None:
        self.own, self.usual, self.width = own, usual, own.shape[1]

    def at(self, rows: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        own = self.own[rows, candidates] if len(rows) else np.empty(0)
        return np.where(own == 0, self.usual.scores[candidates], own)

    def tally(self, scores: np.ndarray, starts: np.ndarray) -> np.ndarray:
        replaced = tally(self.usual.scores[self.own.indices], self.own.indptr, scores, starts)
        own = tally(self.own.data, self.own.indptr, scores, starts)
        return own - replaced + _tally_sorted(self.usual.ordered, scores)


# From sources to their scores, a part at a time and in any order: each with its places among the sources.
Scoring = Callable[[np.ndarray], Iterable[tuple[np.ndarray, Dense | Sparse]]]


def in_dense_parts(table_of: Callable[[np.ndarray], np.ndarray], width: int) -> Scoring:
    """For a function from sources to their [sources, width] scores."""

    def scoring(sources: np.ndarray) -> Iterator[tuple[np.ndarray, Dense]]:
        rows = np.arange(len(sources))
        for part in np.split(rows, rows[:: max(FEWEST_ROWS, DENSE_AT_ONCE // width)][1:]):
            yield part, Dense(table_of(sources[part]))

    return scoring


class Standing(NamedTuple):
    scores: np.ndarray  # [links]
    counts: np.ndarray  # [2, links]: the tally among all candidates, the link's own included
    listed: list[np.ndarray]  # the scores of the further entries that were asked for


def standing(scoring: Scoring, sources: np.ndarray, links: sp.csr_array, *listed: sp.csr_array) -> Standing:
    """`links` and those `listed` have a row for each source. A column past the last candidate scores -inf."""
    own, *others = (np.full(asked.nnz, -np.inf) for asked in (links, *listed))
    counts = np.zeros((2, links.nnz))
    for rows, scores in scoring(sources) if len(sources) else ():
        places, starts = _look_up(scores, links, rows, own)
        counts[:, places] = scores.tally(own[places], starts)
        for asked, out in zip(listed, others, strict=True):
            _look_up(scores, asked, rows, out)
    return Standing(own, counts, others)


def _look_up(
    scores: Dense | Sparse, asked: sp.csr_array, rows: np.ndarray, out: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fills in some rows' entries. Returns their places in `out`, and where each row starts among those."""
    sizes = asked.indptr[rows + 1] - asked.indptr[rows]
    row, places = spans(asked.indptr[rows], sizes)
    known = asked.indices[places] < scores.width
    out[places[known]] = scores.at(row[known], asked.indices[places[known]])
    return places, np.append(0, sizes.cumsum())
