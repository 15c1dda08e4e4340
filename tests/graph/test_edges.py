import numpy as np

from dhgeep.graph.edges import Edges

EDGES = Edges(np.array([0, 1, 2]), np.array([5, 6, 7]), np.array([1, 2, 3]), {"price": np.array([0.5, 1.5, 2.5])})


def test_a_window_has_its_start_and_not_its_end_and_every_static_edge():
    assert EDGES.between(2, 3).time.tolist() == [2]
    assert len(EDGES.with_time(None).between(2, 3)) == 3


def test_values_follow_their_rows():
    edges = Edges.concatenate([EDGES.between(3, 9), EDGES.take(np.array([0])).reversed()])
    assert (edges.src.tolist(), edges.values["price"].tolist()) == ([2, 5], [2.5, 0.5])
