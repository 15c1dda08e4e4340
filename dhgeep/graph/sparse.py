"""Rows of unequal length, as in a CSR matrix."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import scipy.sparse as sp

ENTRIES_AT_ONCE = 1 << 23
MOST_SCANNED = 64  # SciPy reads a whole row for each value that it looks up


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


def only(matrix: sp.csr_array, kept: np.ndarray) -> sp.csr_array:
    """With the entries that a mask keeps."""
    places = np.flatnonzero(kept)
    return sp.csr_array((matrix.data[places], matrix.indices[places], places.searchsorted(matrix.indptr)), matrix.shape)


def values_at(matrix: sp.csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """matrix[rows, columns], for rising `rows`. The matrix's rows need not be sorted."""
    values, is_long = np.zeros(len(rows), matrix.dtype), np.diff(matrix.indptr) > MOST_SCANNED
    if matrix.nnz and (short := ~is_long[rows]).any():
        values[short] = matrix[rows[short], columns[short]]
    spread = np.zeros(matrix.shape[1] * is_long.any(), matrix.dtype)
    for row in np.flatnonzero(is_long):
        own, asked = slice(*matrix.indptr[row : row + 2]), slice(*rows.searchsorted([row, row + 1]))
        spread[matrix.indices[own]] = matrix.data[own]
        values[asked] = spread[columns[asked]]
        spread[matrix.indices[own]] = 0
    return values


def contains(matrix: sp.csr_array, columns: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
    """Whether a boolean matrix has these entries; by default `columns` is [rows, k]. One out of range is not there."""
    found = (columns >= 0) & (columns < matrix.shape[1]) & (matrix.nnz > 0)
    found[found.copy()] = values_at(matrix, found.nonzero()[0] if rows is None else rows[found], columns[found])
    return found
