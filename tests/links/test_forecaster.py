import numpy as np
import pandas as pd
import pytest
from helpers import COLUMNS, graph_of, shop

import dhgeep
from dhgeep import DHGEEP, InputError, TemporalGraph

DAY = 86_400


def events(relation, users, items, times):
    return pd.DataFrame(dict(zip(COLUMNS, ["user", users, relation, "item", items, times], strict=True)))


def planted(noise_relations, half_life=5 * DAY):
    """A click leads to a purchase with chance 0.4, after a wait with a known half-life. All else is noise."""
    rng = np.random.default_rng(0)

    def at_random(relation, count):
        return events(
            relation, *rng.integers(300, size=(2, count)), 1_700_000_000 + rng.integers(120 * DAY, size=count)
        )

    clicks = at_random("clicks", 9000)
    bought = clicks.sample(frac=0.4, random_state=0).assign(relation="buys")
    bought["time"] += rng.exponential(half_life / np.log(2), len(bought)).astype(int) + 1
    noise = [at_random(f"other{i}", 30) for i in range(noise_relations)]
    table = pd.concat([clicks, bought, at_random("buys", 1000), at_random("views", 9000), *noise])
    return table[table.time < 1_700_000_000 + 120 * DAY].astype({"src": str, "dst": str})


@pytest.fixture(scope="module")
def clicked():
    table = planted(noise_relations=300)
    model = DHGEEP(dim=8, epochs=2, batch_size=4000).fit(TemporalGraph.from_events(table), "buys")
    once = table[~table.duplicated(["src", "dst"], keep=False)]
    return model, once.assign(age=(table.time.max() - once.time) / DAY)


def test_finds_the_planted_rule_among_300_relations_with_its_half_life(clicked):
    model, once = clicked
    assert model.graph.schema.path("clicks") in model.fitted.forecaster.plan.metapaths[model.graph.schema.path("buys")]

    def score(relation, days):
        return model.score("buys", once[(once.relation == relation) & once.age.between(*days)]).score.median()

    assert score("clicks", (0, 2)) > 10 * score("views", (0, 2))
    assert 3 < 10 / np.log2(score("clicks", (0, 2)) / score("clicks", (10, 12))) < 9  # planted: 5 days


def test_explain_names_the_click(clicked):
    model, once = clicked
    for click in once[once.relation == "clicks"].nsmallest(5, "age").itertuples():
        first = model.explain(click.src, click.dst, "buys").iloc[0]
        assert (first.metapath, first.nodes, first.times) == ("clicks", [click.src, click.dst], [click.time])
        assert first.without < first.score / 3
        assert first.score == pytest.approx(model.score("buys", pd.DataFrame([click._asdict()])).score[0], rel=1e-4)


def test_predicting_later_lets_a_click_fade(clicked):
    model, once = clicked
    fresh = once[once.relation == "clicks"].nsmallest(20, "age")
    assert (
        model.score("buys", fresh, at=once.time.max() + 20 * DAY).score.mean()
        < model.score("buys", fresh).score.mean() / 2
    )
    with pytest.raises(InputError, match="--until"):
        model.predict("buys", at=once.time.min())


def test_is_not_clearly_worse_than_the_heuristics_on_a_few_hundred_events():
    small = (TemporalGraph.from_events(shop(400, users=30, items=24, seed=seed)) for seed in range(8))
    results = [
        dhgeep.evaluate(graph, "buys", scorers=["forecaster"], dim=8, epochs=2, batch_size=100) for graph in small
    ]
    ours, *heuristics = (
        np.mean([r.value(n, "ndcg@10") for r in results]) for n in ("forecaster", "popularity", "repeat", "walk")
    )
    assert ours > max(heuristics) - 0.01


def test_a_product_known_only_from_the_catalogue_can_be_proposed():
    catalogue = pd.DataFrame(
        [["item", f"i{i}", "is_in", "group", str(i % 4), None] for i in range(44)], columns=COLUMNS
    )
    graph = TemporalGraph.from_events(
        pd.concat([shop().astype({"time": "Int64"}), catalogue.astype({"time": "Int64"})])
    )
    ranked = DHGEEP(dim=8, epochs=2, batch_size=500).fit(graph, "buys").predict("buys", "u0", top=44).set_index("dst")
    assert {"i40", "i41", "i42", "i43"} <= set(ranked.index)
    assert (ranked.score > 0).all()


def test_a_target_that_was_not_named_is_fitted_then_and_the_user_is_told(shop_model, caplog):
    similar = shop_model.predict("buys/^buys", top=3)
    assert "was not a --target" in caplog.text
    assert len(similar) == 180
    assert not (similar.src == similar.dst).any()


def test_one_timestamp_trains_and_a_forecast_is_refused_with_the_reason():
    model = DHGEEP(dim=4, epochs=1).fit(graph_of(r="a0-b0@7 a1-b0@7 a1-b1@7"), "r")
    assert len(model.predict("r", scorer="distance")) == 4
    with pytest.raises(InputError, match="all its events are at one time, 7"):
        model.predict("r")
    with pytest.raises(InputError, match="two different times"):
        model.forecast(1)


@pytest.mark.parametrize("edges", ["a0-b0@1 a0-b1@2", "a0-b0@1 a1-b1@2", "a0-a1@1 a1-a0@2 a0-a0@3"])
def test_the_smallest_graphs_get_answers(edges):
    model = DHGEEP(dim=4, epochs=1).fit(graph_of(r=edges), "r")
    top = model.predict(horizon=1)
    assert top.score.between(0, 1).all() and top.probability.between(0, 1).all()
    assert model.explain(top.src[0], top.dst[0]).attrs["score"] == pytest.approx(top.score[0], rel=1e-4)
    assert (model.forecast(1).nodes.expected >= 0).all()


@pytest.mark.parametrize("look_ahead", ["period", "next"])
def test_the_planted_rule_is_beyond_the_targets_own_counts_and_recency_is_the_heuristic_to_beat(clicked, look_ahead):
    figures = clicked[0].fitted.forecaster.heads[look_ahead].held_out
    assert figures["forecaster"] > figures["heuristic"] > 0.1  # by chance, 0.02


def test_a_recent_path_counts_for_more_than_the_same_path_long_ago(clicked):
    model, now = DHGEEP.of(clicked[0].fitted), int(clicked[1].time.max())
    model.update(events("clicks", ["new"] * 2, "5", [now - 60 * DAY, now]))
    paths = model.explain("new", "5", top=50).query("metapath == 'clicks'")
    assert paths.times.tolist() == [[now], [now - 60 * DAY]]
    assert paths.fall.iloc[0] > 2 * paths.fall.iloc[1]


def test_a_source_without_history_gets_the_best_sellers_of_a_large_catalogue():
    rng = np.random.default_rng(0)
    items = np.where(rng.random(4000) < 0.4, rng.integers(5, size=4000), rng.integers(600, size=4000))
    sales = events("buys", rng.integers(400, size=4000), items, np.arange(4000))
    newcomer = pd.DataFrame([["user", "new", "lives_in", "town", "x", None]], columns=COLUMNS)
    model = DHGEEP(dim=8, epochs=1).fit(TemporalGraph.from_events(pd.concat([sales, newcomer])), "buys")
    top = model.predict("buys", ["new", "nobody"], top=5, unknown="popular")
    assert [sorted(own.dst) for _, own in top.groupby("src")] == [list("01234")] * 2


def test_scores_are_shares_of_all_links_also_those_outside_the_pool():
    rng = np.random.default_rng(0)
    graph = TemporalGraph.from_events(events("buys", *rng.integers([300, 2000], size=(6000, 2)).T, np.arange(6000)))
    top = DHGEEP(dim=8, epochs=1).fit(graph, "buys").predict(sources=["1", "2", "3"], top=100)
    assert top.groupby("src").score.sum().max() < 0.25  # by chance, 0.05
