"""Rows of unequal length, as in a CSR matrix."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

ENTRIES_AT_ONCE = 1 << 23


def spans(starts: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For all the positions in [start, start + size), row after row: the row of each, and the position."""
    rows = np.repeat(np.arange(len(sizes)), sizes)
    return rows, np.arange(len(rows)) + (starts - sizes.cumsum() + sizes)[rows]


def walk_counts(steps: Sequence[sp.csr_array]) -> np.ndarray:
    """How many walks along the matrices' entries leave each node."""
    walks = np.diff(steps[-1].indptr).astype(float)
    for step in reversed(steps[:-1]):
        walks = sp.csr_array((np.ones(step.nnz), step.indices, step.indptr), step.shape) @ walks
    return walks


def batches(sizes: np.ndarray) -> list[slice]:
    """Runs of rows that fit in memory together, given each row's entries. There is at least one run."""
    cuts = np.flatnonzero(np.diff(sizes.cumsum() // ENTRIES_AT_ONCE)) + 1
    return [slice(*ends) for ends in pairwise([0, *cuts.tolist(), len(sizes)])]


def entry_rows(matrix: sp.csr_array) -> np.ndarray:
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def contains(matrix: sp.csr_array, columns: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Whether the matrix has entries at these places; by default `columns` is [rows, k]. -1 is never there."""
    starts = np.arange(matrix.shape[0], dtype=np.int64) * (matrix.shape[1] + 1)
    stored = np.repeat(starts, np.diff(matrix.indptr)) + matrix.sorted_indices().indices
    wanted = (starts[:, None] if rows is None else starts[rows]) + columns
    return np.append(stored, -2)[np.searchsorted(stored, wanted)] == wanted
