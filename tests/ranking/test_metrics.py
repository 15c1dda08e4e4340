import itertools
from math import log2

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import graph_of, shop
from hypothesis import given
from hypothesis import strategies as st

from dhgeep import DhgeepError, Evaluation, TemporalGraph
from dhgeep.evaluation.held_out import HeldOutLinks
from dhgeep.ranking.heuristics import Heuristics
from dhgeep.ranking.metrics import Ranks
from dhgeep.ranking.scores import DefaultScores, DenseScores, SparseScores, in_dense_parts, look_up


def fixed(table):
    return in_dense_parts(np.array(table, float).__getitem__, len(table[0]))


def figures(scores, truth, k):
    """Of one source, whose links go to the candidates marked in `truth`. Any past the scores come only later."""
    past = " ".join(f"a0-b{n}@1" for n in range(len(scores)))
    graph = graph_of(r=past + "".join(f" a0-b{n}@2" for n in np.flatnonzero(truth)))
    measured = HeldOutLinks(graph, graph.before(2), graph.schema.path("r"), 2).measure({"own": fixed([scores])}, [k])
    return {name: values[0] for name, values in measured["own"]["all"].items()}


def test_worked_by_hand():
    # Links at places 2 and 4, and a third to a node that is no candidate.
    assert figures([9, 8, 7, 6], [0, 1, 0, 1, 1], k=3) == pytest.approx(
        {
            "precision@3": 1 / 3,
            "recall@3": 1 / 3,
            "ndcg@3": (1 / log2(3)) / (1 + 1 / log2(3) + 1 / 2),
            "hit@3": 1,
            "mrr": 1 / 2,
        }
    )


@pytest.mark.parametrize("place", [0, 4, 9])
def test_tied_scores_get_their_mean_rank_in_any_order(place):
    assert 1 / figures([0] * 10, np.arange(10) == place, k=1)["mrr"] == 5.5


@given(
    st.lists(st.tuples(st.integers(0, 2), st.booleans()), min_size=1, max_size=5).filter(
        lambda r: any(t for _, t in r)
    ),
    st.integers(1, 4),
)
def test_ties_count_as_the_mean_over_every_order(rows, k):
    scores, truth = map(np.array, zip(*rows, strict=True))
    orders = np.array([np.lexsort((order, -scores))[:k] for order in itertools.permutations(range(len(rows)))])
    listed = Ranks.of_lists(orders, sp.csr_array(np.tile(truth, (len(orders), 1)))).by_query([k])
    for name, value in figures(scores, truth, k).items():
        assert name == "mrr" or value == pytest.approx(listed[name].mean())


def test_a_nan_score_raises():
    with pytest.raises(DhgeepError, match="NaN"):
        figures([1, np.nan], [0, 1], k=1)


def test_repeat_and_new_links_are_ranked_apart_and_unseen_partners_are_misses():
    graph = graph_of(r="a0-b0@1 a0-b1@1 a1-b2@1 a1-b3@1 a0-b1@5 a0-b3@5 a0-b9@5 a7-b0@5")
    future = HeldOutLinks(graph, graph.before(5), graph.schema.path("r"), 5)
    measured = future.measure({"own": fixed([[4, 1, 2, 3]])}, [2])["own"]
    assert {kind: [f["recall@2"][0], f["mrr"][0]] for kind, f in measured.items()} == {
        "all": [1 / 3, 1 / 2],
        "repeat": [1, 1 / 2],
        "new": [1 / 2, 1],
    }
    assert (future.unseen_links, future.links) == (2, 4)


@pytest.mark.parametrize("sparse_cost", [0, 1e9])
def test_heuristics_worked_by_hand(sparse_cost, monkeypatch):
    monkeypatch.setattr("dhgeep.ranking.heuristics.SPARSE_COST", sparse_cost)
    graph = graph_of(r="a0-b0@1 a0-b1@2 a1-b1@2 a1-b2@2")
    expected = {"popularity": [1 / 7, 4 / 7, 2 / 7], "repeat": [1 / 2, 1, 0], "walk": [2 / 9, 4 / 9 + 1 / 6, 1 / 6]}
    for name, scoring in Heuristics(graph, graph.schema.path("r")).scorings(dict.fromkeys(expected, 1)).items():
        *_, (_, scores) = scoring(np.array([0]))
        assert scores.at(np.zeros(3, int), np.arange(3)) == pytest.approx(expected[name], abs=1e-8)


@pytest.mark.parametrize("share_linked", [0, 0.002, 0.1])
@pytest.mark.parametrize("share_own", [0, 0.05, 0.9])
def test_dense_and_sparse_scores_are_tallied_as_by_counting(share_linked, share_own):
    rng, shape = np.random.default_rng(0), (40, 1500)
    usual, own = rng.integers(-4, 5, shape[1]) * 1.0, rng.integers(1, 9, shape) * (rng.random(shape) < share_own) * 1.0
    table, links = np.where(own > 0, own, usual), sp.csr_array(rng.random(shape) < share_linked)
    rows, columns = links.nonzero()
    expected = [compare(table[rows], table[rows, columns, None]).sum(1) for compare in (np.greater, np.equal)]

    for scores in (DenseScores(table), SparseScores(sp.csr_array(own), DefaultScores(usual))):
        assert np.array_equal(scores.count_above_and_tied(look_up(scores, links)), expected)


def test_a_source_is_not_its_own_rival():
    graph = graph_of(r="a0-a1@1 a1-a2@1 a0-a2@5")
    future = HeldOutLinks(graph, graph.before(5), graph.schema.path("r"), 5)
    assert future.measure({"own": fixed([[9, 1, 5]])}, [1])["own"]["all"]["mrr"].tolist() == [1]


def test_figures_do_not_depend_on_batches_or_on_how_many_links_are_ranked(monkeypatch):
    graph = TemporalGraph.from_events(shop(300))
    cut, target = int(np.quantile(graph.ticks(), 0.4)), graph.schema.path("buys/^buys")
    future = HeldOutLinks(graph, history := graph.before(cut), target, cut)
    scorings = Heuristics(history, target).scorings(dict.fromkeys(["popularity", "repeat", "walk"], np.inf))
    deep = future.measure(scorings, [2, 100])
    monkeypatch.setattr("dhgeep.graph.sparse.ENTRIES_AT_ONCE", 200)
    for name, kinds in future.measure(scorings, [2]).items():
        for kind, metrics in kinds.items():
            assert len(metrics["mrr"]) > 20
            assert all(values == pytest.approx(deep[name][kind][metric]) for metric, values in metrics.items())


@pytest.mark.parametrize(("queries", "verdict"), [(2, "does NOT clearly beat"), (30, "(model) beats")])
def test_a_handful_of_queries_proves_nothing(queries, verdict):
    runs = {name: [{"all": {"mrr": np.full(queries, mrr)}}] for name, mrr in (("model", 1.0), ("baseline", 0.5))}
    assert verdict in Evaluation.of(runs, "mrr", ["baseline"], {}).verdict


def test_an_interval_is_the_95_percent_one():
    values = np.random.default_rng(0).normal(0.5, 0.1, 400)
    runs = {name: [{"all": {"mrr": values}}] for name in ("model", "baseline")}
    row = Evaluation.of(runs, "mrr", ["baseline"], {}).table.iloc[0]
    assert (row.high - row.low) / 2 == pytest.approx(1.96 * values.std() / 20, rel=0.1)
