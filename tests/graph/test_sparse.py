import numpy as np
import pytest
import scipy.sparse as sp

from dhgeep.graph.sparse import ENTRIES_AT_ONCE, batches, contains, spans, values_at


@pytest.mark.parametrize("fill", [0, 0.1, 1])
def test_look_ups_agree_with_the_dense_table_in_short_and_long_unsorted_rows(fill):
    rng = np.random.default_rng(0)
    table = rng.random((30, 500)) * (rng.random((30, 500)) < fill * rng.random((30, 1)) ** 2)
    backwards = sp.csr_array(table[:, ::-1])
    matrix = sp.csr_array((backwards.data, 499 - backwards.indices, backwards.indptr), table.shape)
    rows, columns = np.sort(rng.integers(30, size=900)), rng.integers(500, size=900)
    assert np.array_equal(values_at(matrix, rows, columns), table[rows, columns])

    asked = rng.integers(-1, 501, (30, 200))
    padded = np.pad(table, ((0, 0), (0, 2)))
    assert np.array_equal(contains(matrix.astype(bool), asked), np.take_along_axis(padded, asked, 1) > 0)


def test_spans_worked_by_hand():
    assert np.array_equal(spans(np.array([7, 0, 2]), np.array([2, 0, 1])), [[0, 0, 2], [7, 8, 2]])


def test_batches_cover_the_rows_and_hold_at_most_one_row_too_many():
    sizes = np.random.default_rng(0).integers(2 * ENTRIES_AT_ONCE, size=100) // np.arange(1, 101)
    parts = [sizes[part] for part in batches(sizes)]
    assert np.array_equal(np.concatenate(parts), sizes)
    assert all(part[1:].sum() <= ENTRIES_AT_ONCE for part in parts)
    assert batches(sizes[:0]) == [slice(0, 0)]
