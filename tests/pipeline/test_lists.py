"""What a list may not have, and how often a candidate may be used."""

import numpy as np
import pandas as pd
import pytest
from helpers import quick, shop
from hypothesis import given
from hypothesis import strategies as st

from dhgeep import InputError, TemporalGraph
from dhgeep.ranking.assignment import capped_lists

EVENTS = shop(1500).assign(relation=lambda own: np.where(own.index % 4, "buys", "returns"))


@pytest.fixture(scope="module")
def model():
    return quick(TemporalGraph.from_events(EVENTS), "buys")


def pairs(table):
    return set(zip(table.src, table.dst, strict=True))


def without(lists, barred, top):
    return pairs(
        lists[[pair not in barred for pair in zip(lists.src, lists.dst, strict=True)]].groupby("src").head(top)
    )


@pytest.mark.parametrize("scorer", ["forecaster", "distance"])
def test_excluded_paths_and_barred_pairs_just_drop_out_of_the_ranking(model, scorer):
    everything, returned = model.predict(top=40, scorer=scorer), pairs(EVENTS[EVENTS.relation == "returns"])
    assert pairs(model.predict(top=5, scorer=scorer)) & returned
    assert pairs(model.predict(top=5, scorer=scorer, exclude="returns")) == without(everything, returned, 5)
    barred = everything[everything["rank"] % 2 == 1]
    found = model.predict(top=5, scorer=scorer, exclude=["returns"], new_only=True, barred=barred)
    assert pairs(found) == without(everything, pairs(EVENTS) | pairs(barred), 5)


def test_exclusions_hold_for_visitors_and_for_unknown_sources(model, caplog):
    visit = EVENTS.head(2).assign(src="ann", relation=["buys", "returns"], dst=["i1", "i5"], time=EVENTS.time.max() + 1)
    barred = pd.DataFrame({"src": ["ann", "ann", "nobody"], "dst": ["i9", "gone", "i1"]})
    found = model.predict(history=visit, top=40, exclude="returns", barred=barred)
    assert set(EVENTS.dst) - set(found.dst) == {"i5", "i9"}
    assert "2 of the 3 barred pairs have an id that the model lacks" in caplog.text
    assert set(EVENTS.dst) - set(model.predict(sources=["ann"], top=40, unknown="popular", barred=barred).dst) == {"i9"}


def test_a_path_to_another_type_cannot_be_excluded(model):
    with pytest.raises(InputError, match="must lead from user to item"):
        model.predict(exclude="buys/^buys")


@given(st.integers(1, 12), st.integers(1, 30), st.integers(1, 4), st.integers(1, 5), st.integers(0, 99))
def test_the_cap_takes_pairs_by_falling_score(sources, choices, top, most, seed):
    rng, top = np.random.default_rng(seed), min(top, choices)
    scores = (rng.random((sources, choices)) + 3 * rng.random(choices)).astype(np.float32)
    scores[rng.random(scores.shape) < 0.2] = -np.inf

    def rank(rows, depth):
        order = np.argsort(-scores[rows], axis=1)[:, :depth]
        own = np.take_along_axis(scores[rows], order, 1)
        return np.where(own > -np.inf, order, -1), own

    expected = [[] for _ in range(sources)]
    for source, choice in sorted(np.argwhere(scores > -np.inf).tolist(), key=lambda pair: -scores[tuple(pair)]):
        if len(expected[source]) < top and sum(choice in own for own in expected) < most:
            expected[source].append(choice)
    nodes, _ = capped_lists(rank, np.arange(sources), top, most, choices)
    assert [own[own >= 0].tolist() for own in nodes] == expected


def test_a_capped_mailing_fills_every_list_that_it_can_in_any_order_of_sources(model, caplog):
    assert model.predict(top=4).dst.value_counts().max() > 7
    users = sorted(set(EVENTS.src))
    capped = model.predict(sources=users, top=4, max_per_candidate=7, horizon="30d")
    assert capped.dst.value_counts().max() == 7 and len(capped) == 240 and not caplog.text
    assert pairs(model.predict(sources=users[::-1], top=4, max_per_candidate=7)) == pairs(capped)
    np.testing.assert_allclose(model.score(None, capped, horizon="30d").probability, capped.probability, rtol=1e-4)
    assert len(model.predict(top=4, max_per_candidate=2)) == 80 and "lists are shorter than 4" in caplog.text


def test_pairs_with_unknown_ids_keep_their_rows(model, cli, tmp_path):
    asked = pd.DataFrame({"src": ["u1", "ann", "u1", "ann"], "dst": ["i1", "i1", "gone", "gone"]})
    model.save("model"), asked.to_csv("pairs.csv", index=False)
    assert "no user has the id 'ann'" in cli("predict", "model", "--pairs", "pairs.csv").err
    cli("predict", "model", "--pairs", "pairs.csv", "--unknown", "popular", "--horizon", "7d", "--out", "out.csv")
    found = pd.read_csv("out.csv")
    assert found[["src", "dst"]].equals(asked) and found.basis.tolist() == [
        "forecaster",
        "popularity",
        *["unknown"] * 2,
    ]
    assert found.score[0] == pytest.approx(model.score(None, asked[:1]).score[0]) and 0 < found.score[1] < 0.1
    assert found.score[2:].isna().all() and found.probability[1:].isna().all()


def test_similar_nodes_are_of_the_same_group_by_their_cosine(shop_model):
    found = shop_model.similar("item", top=3)
    assert list(found.columns) == ["id", "rank", "similar", "score"] and found["rank"].tolist() == [1, 2, 3] * 40
    assert (found.id.str[1:].astype(int) % 4 == found.similar.str[1:].astype(int) % 4).mean() > 0.9
    assert (found.id != found.similar).all()
    one, other = (shop_model.embeddings("item", own) for own in (found.id, found.similar))
    np.testing.assert_allclose(found.score, (one * other).sum(1) / one.norm(dim=1) / other.norm(dim=1), atol=1e-5)
    assert shop_model.similar("item", ["i7", "i7"], top=3).similar.tolist() == found.similar[found.id == "i7"].tolist()


def test_a_node_without_events_is_like_nothing(caplog):
    catalogue = pd.DataFrame({"id": ["i1", "fresh"], "title": ["Kettle", "Teapot"]})
    graph = TemporalGraph.from_events(shop(300)).with_nodes(catalogue, type="item", name="title")
    found = quick(graph, forecaster=False).similar("item", ["fresh", "i1"], top=99)
    assert set(found.name) == {"Kettle"} and len(found) == 39 and "nothing is listed for fresh" in caplog.text
