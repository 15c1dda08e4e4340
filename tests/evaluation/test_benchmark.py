"""The protocols of temporal knowledge graphs and of the Temporal Graph Benchmark."""

import pickle
import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import graph_of, shop

import dhgeep
from dhgeep import DHGEEP, InputError, TemporalGraph

QUICK = {"dim": 8, "epochs": 1, "batch_size": 2000, "device": "cpu"}
TRAIN, VALID = graph_of(r="a0-b0@1 a0-b0@2 a1-b0@2 a0-b1@2"), graph_of(r="a1-b2@3")
TEST = graph_of(r="a0-b0@5 a0-b1@5 a0-b7@6")


def test_the_protocol_worked_by_hand():
    result = dhgeep.evaluate_splits(TRAIN, VALID, TEST, **QUICK)
    # a0's own counts rank b0, b1, b2; b0 and b1 filter each other, and b7 is no candidate yet. Backwards, a0 comes
    # first for b0 and b1, and for the unseen b7 after a1, who is lately more active.
    assert result.value("repeat", "mrr") == pytest.approx((1 + 1 + 0 + 1 + 1 + 1 / 2) / 6)
    assert result.facts["unseen_share"] == pytest.approx(1 / 3)
    with pytest.raises(InputError, match="must be later"):
        dhgeep.evaluate_splits(TRAIN, TEST, VALID, **QUICK)


def test_negatives_worked_by_hand(caplog):
    result = dhgeep.evaluate_splits(TRAIN, VALID, TEST, graph_of(r="a0-b2@5 a0-b1@6 a0-b8@6"), **QUICK)
    assert result.value("repeat", "mrr") == pytest.approx((1 + 1 + 1 / 2.5) / 3)  # b7 ties with b8, behind b1
    assert "1 of 3 negatives have an id that no event has, such as 'b8'" in caplog.text
    with pytest.raises(InputError, match="no rows for 'a0' r at 6"):
        dhgeep.evaluate_splits(TRAIN, VALID, TEST, graph_of(r="a0-b2@5"), **QUICK)
    with pytest.raises(InputError, match="2 of 2 negatives have an id that no event has"):
        dhgeep.evaluate_splits(TRAIN, VALID, TEST, graph_of(r="a0-b20@5 a0-b21@6"), **QUICK)


def test_lists_that_could_be_shared_or_not_are_refused_until_that_is_said():
    test, negatives = graph_of(r="a0-b1@5 a0-b7@5"), graph_of(r="a0-b2@5 a0-b0@5")

    def mrr(per):
        return dhgeep.evaluate_splits(TRAIN, VALID, test, negatives, negatives_per=per, **QUICK).value(
            "repeat", "hits@1"
        )

    with pytest.raises(InputError, match="--negatives-per"):
        mrr(None)
    assert (mrr("event"), mrr("source")) == (0.5, 0)


@pytest.mark.parametrize(("rolling", "steps"), [("each", 31), (31, 31), (1000, 31), (1, 1)])
def test_a_step_for_each_time_shows_each_day_to_the_next(rolling, steps):
    """An item is bought on two days running, and a few days have most of the events."""
    days = np.concatenate([np.arange(40), np.repeat([20, 30], 30)])
    rows = [f"a{user}-b{(day + shift) + 50 * user}@{day}" for day in days for user in range(2) for shift in (0, 1)]
    train, test = (graph_of(r=" ".join(r for r in rows if (int(r.split("@")[1]) >= 9) == late)) for late in (0, 1))
    result = dhgeep.evaluate_splits(train, None, test, rolling=rolling, scorers=["forecaster"], **QUICK)
    assert result.facts["steps"] == steps
    assert result.table.queries[0] == 2 * test.num_events
    assert (result.value("repeat", "hits@3") > 0.7) == (steps > 1)


def test_training_stops_on_the_validation_file(monkeypatch):
    events, slices, validated = shop(1500), [], []
    course, validation = dhgeep.links.fit.Course, dhgeep.pipeline.fitting.SliceValidation
    monkeypatch.setattr(course, "run", lambda self, own, run=course.run: slices.append(own) or run(self, own))
    monkeypatch.setattr(
        dhgeep.pipeline.fitting, "SliceValidation", lambda *own: validated.append(own[2:4]) or validation(*own)
    )
    parts = (TemporalGraph.from_events(events[rows]) for rows in (slice(500), slice(500, 1400), slice(1400, None)))
    dhgeep.evaluate_splits(*parts, **QUICK)
    assert {own[:2] for own in slices} == set(validated) == {(events.time[500], events.time[1399] + 1)}


def test_distance_does_not_rank_the_source_itself():
    rows = [f"a{2 * pair}-a{2 * pair + 1}@{time}" for pair in range(20) for time in range(30)]
    train, test = (graph_of(r=" ".join(r for r in rows if r.endswith("@29") == late)) for late in (0, 1))
    result = dhgeep.evaluate_splits(train, None, test, scorers=["distance"], dim=16, epochs=8, validation=0)
    assert result.value("distance", "hits@1") > 0.9


@pytest.fixture(scope="module")
def tgb(tmp_path_factory):
    """A data set as the benchmark's library holds it, with its own sampler of negatives. Events often share a time."""
    from tgb.linkproppred.negative_sampler import NegativeEdgeSampler

    events, rng = shop(1500, users=12), np.random.default_rng(0)
    src, dst = events.src.str[1:].astype(int).to_numpy(), 100 + events.dst.str[1:].astype(int).to_numpy()
    times = np.arange(1500) // 30
    lists = {
        (s, d, t): rng.permutation(np.setdiff1d(np.arange(100, 140), dst[(src == s) & (times == t)]))[:10]
        for s, d, t in zip(src, dst, times, strict=True)
    }
    (file := tmp_path_factory.mktemp("tgb") / "negatives.pkl").write_bytes(pickle.dumps(lists))
    sampler = NegativeEdgeSampler("tgbl-wiki")
    return SimpleNamespace(
        full_data={"sources": src, "destinations": dst, "timestamps": times.astype(float)},
        train_mask=times < 40,
        val_mask=(times >= 40) & (times < 45),
        test_mask=times >= 45,
        negative_sampler=sampler,
        load_test_ns=lambda: sampler.load_eval_set(str(file), "test"),
    )


@pytest.mark.parametrize("lists_are_told", [True, False])
def test_the_recipe_gives_what_the_benchmarks_own_evaluator_does(tgb, monkeypatch, lists_are_told):
    from tgb.linkproppred.evaluate import Evaluator

    fitted, fit, evaluate = [], DHGEEP.fit, dhgeep.evaluate_splits
    monkeypatch.setattr(DHGEEP, "fit", lambda *own, **options: fitted.append(fit(*own, **options)) or fitted[0])
    if not lists_are_told:
        monkeypatch.setattr(
            dhgeep, "evaluate_splits", lambda *own, **more: evaluate(*own, **more | {"negatives_per": None})
        )
    result = runpy.run_path(str(Path(__file__).parents[2] / "examples/tgb_benchmark.py"))["evaluate_tgb"](tgb, **QUICK)

    test = pd.DataFrame(dict(zip(["src", "dst", "time"], tgb.full_data.values(), strict=True)))[tgb.test_mask].astype(
        int
    )
    (model,), figures = fitted, []
    for time, events in test.groupby("time"):
        lists = tgb.negative_sampler.query_batch(*events.to_numpy().T, split_mode="test")
        for event, rivals in zip(events.itertuples(), lists, strict=True):
            pairs = pd.DataFrame({"src": event.src, "dst": [event.dst, *rivals]})
            scores = model.score("links", pairs, next=True, at=time).score.to_numpy()
            asked = {"y_pred_pos": scores[:1], "y_pred_neg": scores[1:], "eval_metric": ["mrr"]}
            figures.append(Evaluator("tgbl-wiki", k_value=3).eval(asked))
        model.update(events)
    for metric, expected in pd.DataFrame(figures).mean().items():
        assert result.value("forecaster", metric) == pytest.approx(expected, abs=1e-6)
