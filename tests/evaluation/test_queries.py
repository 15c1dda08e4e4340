import numpy as np
import pytest
from helpers import graph_of

from dhgeep.evaluation.queries import Queries
from dhgeep.io.clock import LIMIT
from dhgeep.ranking.scores import in_dense_parts


def written(rows):
    return " ".join(f"a{src}-b{dst}@{time}" for src, dst, time in rows)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("with_negatives", [False, True])
def test_ranks_are_those_of_the_definition(seed, with_negatives):
    """The history knows a0 to a3 and b0 to b4. The test adds a4, a5, b5 and b6, and the negatives add b7."""
    rng = np.random.default_rng(seed)
    test = [*rng.integers([0, 0, 5], [6, 7, 8], (40, 3)).tolist(), [4, 5, 5], [5, 6, 5]]
    negatives = [(src, dst, time) for src, _, time in test for dst in rng.integers(8, size=2)]
    graph = graph_of(r=written([(n % 4, n, 1) for n in range(5)] + test))
    own, popular = rng.integers(3, size=(4, 5)).astype(float), rng.integers(3, size=5).astype(float)

    expected = []
    for src, dst, time in test:
        scores = np.append(own[src] if src < 4 else popular, [-np.inf] * 3)
        rivals = {d for s, d, t in negatives if (s, t) == (src, time)} if with_negatives else set(range(7))
        others = scores[list(rivals - {d for s, d, t in test if (s, t) == (src, time)})]
        expected.append(1 + (others > scores[dst]).sum() + (others == scores[dst]).sum() / 2)

    queries = Queries(graph, graph.schema.steps[0], graph_of(r=written(negatives)) if with_negatives else None)
    scoring, fallback = (in_dense_parts(table.__getitem__, 5) for table in (own, popular[None]))
    found = queries.measure(graph.before(5), (5, LIMIT), {"own": scoring}, fallback)["own"]
    assert sorted(1 / found["mrr"]) == pytest.approx(sorted(expected))
