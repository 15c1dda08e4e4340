import json

import numpy as np
import pandas as pd
import pytest
from helpers import MEMORISING, graph_of, noise, same_weights, shop, table

import dhgeep
from dhgeep import DHGEEP, InputError, TemporalGraph
from dhgeep.evaluation import paper
from dhgeep.evaluation.static import LinkTask
from dhgeep.graph.partners import Partners

QUICK = {"dim": 16, "epochs": 3, "batch_size": 400, "device": "cpu"}


def test_until_leaves_no_trace_of_what_came_later():
    events = shop(1200)
    cut, other = events.time[900], events.copy()
    other.loc[900:, ["src", "dst"]] = [[f"{i % 70}new", f"i{i % 50}"] for i in range(300)]
    other.loc[901:, "time"] += np.arange(299) * 10**6
    one, two = (DHGEEP(**QUICK).fit(TemporalGraph.from_events(e).until(cut - 1), "buys") for e in (events, other))
    assert same_weights(one, two)
    assert one.fitted.axis == two.fitted.axis
    assert one.predict().equals(two.predict())


@pytest.mark.parametrize("rolling", [1, 3])
def test_nothing_beats_chance_on_noise(rolling):
    result = dhgeep.evaluate(TemporalGraph.from_events(noise()), "buys", rolling=rolling, **MEMORISING)
    recall = result.table.query("links == 'all' and metric == 'recall@10'").set_index("scorer").value
    assert recall.to_dict() == pytest.approx(dict.fromkeys(recall.index, 10 / 150), abs=0.04)


def test_baselines_get_the_half_life_that_suits_the_history():
    events = shop(3000)
    events["dst"] = events.dst.where(np.arange(3000) < 2100, events.dst + "-new")  # the range is replaced
    result = dhgeep.evaluate(TemporalGraph.from_events(events), "buys", test_share=0.05, scorers=["distance"], **QUICK)
    assert result.facts["baseline_half_lives"]["popularity"].endswith(" d")
    assert result.value("popularity", "recall@10") > 0.15


def test_evaluate_agrees_with_counting_the_hits_of_predict(demo):
    result = dhgeep.evaluate(demo, "APA", cut=2022, k=[5], **QUICK)
    later = demo.to_events().query("relation == 'writes' and time >= 2022")
    truth = later.merge(later, on="dst").query("src_x != src_y").groupby("src_x").src_y.agg(set)
    model = DHGEEP(**QUICK).fit(demo.until(2021), "APA")
    for scorer in ("forecaster", "distance"):
        top = model.predict(top=5, scorer=scorer).groupby("src").dst.agg(set)
        hits = [len(set(top[source]) & set(truth[source])) for source in truth.index.intersection(top.index)]
        assert result.value(scorer, "precision@5") == pytest.approx(np.mean(hits) / 5)
    assert ((result.table.low <= result.table.value) & (result.table.value <= result.table.high)).all()
    assert set(result.table.links) == {"all", "repeat", "new"}


def test_says_plainly_when_the_model_loses(demo):
    result = dhgeep.evaluate(
        demo, "APA", scorers=["distance"], seeds=[0, 1], **QUICK | {"learning_rate": 1e-9, "epochs": 1}
    )
    assert "does NOT beat the best baseline" in result.verdict
    printed = json.loads(result.to_json())
    assert (printed["seeds"], printed["beats_baselines"]) == ([0, 1], False)


def test_rolling_takes_in_each_step_before_the_next():
    events = shop(1500)
    events.loc[1250:, "src"] += "-joined-later"
    graph = TemporalGraph.from_events(events)
    fixed, rolling = (dhgeep.evaluate(graph, "buys", rolling=steps, **QUICK) for steps in (1, 4))
    assert rolling.facts["steps"] == 4
    assert rolling.table.queries[0] > fixed.table.queries[0] + 40


def test_rolling_survives_a_step_without_a_known_source():
    result = dhgeep.evaluate(graph_of(r="a0-b0@1 a0-b1@2 a0-b0@3 a5-b0@4 a0-b1@5"), "r", cut=3, rolling=3, **QUICK)
    assert (result.facts["steps"], result.table.queries[0]) == (3, 2)


def test_rolling_keeps_ids_apart_that_the_whole_table_keeps_apart():
    events = table(r="a0-b0@1 a0-b1@2 a0-b0@3 a0-b2@4 a0-b2@5").replace({"b1": "7", "b2": "007"})
    assert dhgeep.evaluate(TemporalGraph.from_events(events), "r", cut=3, rolling=3, **QUICK).facts["steps"] == 3


def test_strict_pairs_were_really_hidden_along_with_their_mirror(demo):
    writes = demo.to_events().query("relation == 'writes'")
    mirror = writes.assign(relation="mirror", src_type="paper", src=writes.dst, dst=writes.src)
    graph = TemporalGraph.from_events(pd.concat([writes, mirror]))
    target = graph.schema.path("writes/^writes")
    task = LinkTask(graph, target, strict=True, seed=0)
    sizes = [len(edges.src) for edges in task.graph.edges.values()]
    assert sizes[0] == sizes[1] == pytest.approx(0.75 * len(writes), rel=0.05)
    whole, visible = (
        Partners(g, target).of(task.test.src)[np.arange(len(task.test.src)), task.test.dst] for g in (graph, task.graph)
    )
    assert np.array_equal(whole, task.test.linked)
    assert not visible.any()
    assert not set(zip(*task.test[:2], strict=True)) & set(zip(*task.validation[:2], strict=True))


def test_static_tasks_find_the_planted_structure():
    graph, labels = dhgeep.datasets.simulate(1000)
    settings = QUICK | {"learning_rate": 0.03}
    assert dhgeep.evaluate_links(graph, "APA", **settings).auc[0] > 0.75
    classes = dhgeep.evaluate_classes(graph, labels, **settings)
    assert classes.accuracy[0] > 0.85 > 0.5 > classes.majority[0]
    with pytest.raises(InputError, match="two different labels"):
        dhgeep.evaluate_classes(graph, pd.concat([labels, labels[:1].assign(label=9)]))


def test_reproduce_puts_the_papers_figures_beside_ours(monkeypatch, cli):
    monkeypatch.setattr(paper.datasets, "load", lambda name: dhgeep.datasets.simulate(300)[0])
    monkeypatch.setitem(paper.CUTS, "aminer", 2018)
    monkeypatch.setattr(paper, "DHGEEP", lambda **settings: DHGEEP(**settings | {"dim": 8, "batch_size": 2000}))
    rows = pd.DataFrame(json.loads(cli("reproduce", "aminer", "--epochs", 2, "--json").out)["results"])
    assert rows.paper.dropna().tolist()[::3] == [91.57, 14.59, 7.68, 10.48]
    assert rows.walk.notna().sum() == 8

    graph, small = dhgeep.datasets.simulate(300)[0], {"dim": 8, "batch_size": 2000}
    ranking = rows[rows.table == "3: co-author"].set_index("metric")
    assert (ranking.paper["precision@5"], ranking.paper["recall@5"]) == (14.59, 4.81)
    measured = dhgeep.evaluate(graph, "APA", cut=2018, k=[5, 10], min_partners=10, scorers=["distance"], **small)
    for column, scorer in (("default", "distance"), ("repeat", "repeat"), ("walk", "walk")):
        expected = [100 * measured.value(scorer, metric) for metric in ranking.index]
        assert ranking[column].tolist() == pytest.approx(expected)
    strict = rows[rows.table == "2: links, strict"].set_index("metric").default
    assert strict.tolist() == pytest.approx(100 * dhgeep.evaluate_links(graph, "APA", **small).iloc[0][strict.index])


def test_a_split_that_is_impossible_says_why():
    with pytest.raises(InputError, match="two different times"):
        dhgeep.evaluate(TemporalGraph.from_events(table(r="a0-b0@7 a1-b0@7")), "r")
    with pytest.raises(InputError, match="one side of 99"):
        dhgeep.evaluate(graph_of(r="a0-b0@1 a0-b1@2"), "r", cut=99)
