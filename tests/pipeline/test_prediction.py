import numpy as np
import pandas as pd
import pytest
from helpers import quick, shop

import dhgeep
from dhgeep import InputError

TARGET = "writes/^writes"


@pytest.fixture(scope="module")
def model(device):
    return dhgeep.DHGEEP(dim=16, epochs=2, batch_size=1000, device=device).fit(
        dhgeep.datasets.simulate(1500)[0], TARGET
    )


@pytest.fixture(params=["forecaster", "distance"])
def scorer(request):
    return request.param


def test_ranks_start_at_one_scores_fall_and_the_source_is_left_out(model, scorer):
    top = model.predict(top=5, scorer=scorer)
    assert list(top.columns) == ["src", "rank", "dst_type", "dst", "score"]
    assert top["rank"].tolist() == [1, 2, 3, 4, 5] * model.graph.counts["author"]
    assert (top.groupby("src").score.diff().dropna() <= 0).all()
    assert not (top.src == top.dst).any()


def test_a_ranking_does_not_depend_on_who_else_is_asked_for(model, scorer):
    everyone = model.predict(top=20, scorer=scorer).set_index("src")
    for sources in (["a7"], ["a300", "a2", "a99"], [f"a{i}" for i in range(37)]):
        some = model.predict(TARGET, sources, top=20, scorer=scorer).set_index("src")
        pd.testing.assert_frame_equal(
            some, everyone.loc[sources], check_exact=model.device.type == "cpu", check_index_type=False
        )


def test_new_only_leaves_out_exactly_the_past_partners_however_long_the_list(model, scorer):
    writes = model.graph.to_events().query("relation == 'writes'")
    partners = set(writes.src[writes.dst.isin(writes.dst[writes.src == "a8"])])
    listed = model.predict(TARGET, "a8", top=10**6, new_only=True, scorer=scorer)
    assert sorted(listed.dst) == sorted(set(writes.src) - partners)
    assert listed.score.is_monotonic_decreasing


def test_candidates_and_pairs_get_the_scores_of_the_ranking(model, scorer):
    top = model.predict(TARGET, ["a1", "a50", "a9"], top=7, scorer=scorer)
    pairs = pd.concat([top.iloc[::-1][:16], top[:1]])
    np.testing.assert_allclose(model.score(TARGET, pairs, scorer=scorer).score, pairs.score, rtol=1e-5)
    chosen = model.predict(TARGET, "a1", candidates=[top.dst[4], "a1", top.dst[2]], scorer=scorer)
    assert chosen.dst.tolist() == [top.dst[2], top.dst[4]]


def test_distance_is_equation_1(model):
    top = model.predict("writes/published_in", "a3", top=1, scorer="distance")
    distances = (model.embeddings("author", "a3") - model.embeddings("conference")).square().sum(1)
    assert top.score[0] == pytest.approx(-distances.min().item())


def test_an_unknown_id_is_an_error_or_on_request_gets_the_popular_choices(model):
    with pytest.raises(InputError, match="no author has the id 'nobody'"):
        model.predict(TARGET, ["a1", "nobody"])
    top = model.predict(TARGET, ["nobody", "a1"], top=2, unknown="popular", horizon=1)
    assert top.src.tolist() == ["nobody", "nobody", "a1", "a1"]
    assert top.basis.tolist() == ["popularity", "popularity", "forecaster", "forecaster"]
    assert top.probability.isna().tolist() == [True, True, False, False]


def test_no_sources_give_an_empty_table(model):
    assert model.predict(TARGET, [], horizon=1).shape == (0, 7)


def test_new_only_gives_the_same_in_small_parts(shop_model, monkeypatch):
    whole = shop_model.predict(new_only=True)
    monkeypatch.setattr("dhgeep.graph.sparse.ENTRIES_AT_ONCE", 50)
    assert shop_model.predict(new_only=True).equals(whole)


def test_the_limit_on_rows_counts_only_the_candidates(shop_model, monkeypatch):
    monkeypatch.setattr("dhgeep.ops.arguments.MOST_ROWS", 200)
    assert len(shop_model.predict(top=20_000, candidates=iter(["i1", "i2"]))) == 2 * 60
    with pytest.raises(InputError, match="predict_batches"):
        shop_model.predict(top=20_000)


@pytest.mark.parametrize("steps", [15, 31])
def test_a_long_target_is_ranked_and_saved(tmp_path, steps):
    target = "/".join(["buys", "^buys"] * (steps // 2) + ["buys"])
    quick(dhgeep.TemporalGraph.from_events(shop(20_000)), target).save(tmp_path / "m")
    top = dhgeep.DHGEEP.load(tmp_path / "m").predict(top=3, horizon="7d")
    assert len(top) == 3 * 60 and top[["score", "probability"]].gt(0).all(axis=None)


def test_asking_changes_nothing_that_is_saved(shop_model, tmp_path):
    shop_model.save(tmp_path / "before")
    shop_model.predict("^buys", horizon="7d", at=1_800_000_000)
    shop_model.explain("u0", "u4", "buys/^buys")
    shop_model.forecast("7d")
    shop_model.embeddings("user").zero_()
    shop_model.save(tmp_path / "after")
    assert (tmp_path / "after/manifest.json").read_text() == (tmp_path / "before/manifest.json").read_text()


def test_an_answer_after_an_update_does_not_depend_on_earlier_questions(shop_model):
    fresh, later = dhgeep.DHGEEP.of(shop_model.fitted), shop(300, seed=1)
    shop_model.predict("^buys")
    assert shop_model.update(later).predict("^buys").equals(fresh.update(later).predict("^buys"))
