"""On a shop whose customers buy in baskets, leave for good, and never come on a Sunday."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import COLUMNS, quick
from sklearn.metrics import roc_auc_score

from dhgeep import DHGEEP, InputError, TemporalGraph
from dhgeep.activity import hazard

START, DAYS, CUSTOMERS = pd.Timestamp("2024-01-01"), 237, 400  # a Monday; the history ends on a Saturday
HORIZONS = ["1h", "12h", "1d", "2d", "6d", "7d", "8d", "30d", "31d", "100d", "300d", "2000d"]


def shop():
    rng = np.random.default_rng(0)
    rates, leaves = rng.gamma(1.5, 0.02, CUSTOMERS), rng.exponential(400, CUSTOMERS)
    days = np.arange(DAYS + 30)
    users, days = np.nonzero(
        (rng.random((CUSTOMERS, len(days))) < rates[:, None]) & (days < leaves[:, None]) & (days % 7 < 6)
    )
    users, days = (np.repeat(own, 8) for own in (users, days))
    items = (users + rng.geometric(0.15, len(users))) % 60
    relations = np.where(rng.random(len(users)) < 0.04, "returns", "buys")
    return pd.DataFrame(dict(zip(COLUMNS, ["user", users, relations, "item", items, days], strict=True)))


def dated(events):
    return events.assign(time=(START + pd.to_timedelta(events.time, "D")).dt.strftime("%Y-%m-%d"))


EVENTS = shop()
PAST, LATER = EVENTS[EVENTS.time < DAYS], EVENTS[EVENTS.time >= DAYS]


@pytest.fixture(scope="module")
def model():
    return quick(TemporalGraph.from_events(dated(PAST)), "buys")


def test_a_basket_is_one_visit(model):
    users = model.forecast("30d", "buys").nodes
    came = users.id.astype(int).isin(LATER.src)
    assert set(users.node_type) == {"user"}
    assert users.probability.mean() == pytest.approx(came.mean(), rel=0.15)
    assert -np.expm1(-users.expected).mean() > 1.5 * came.mean()
    assert users.expected.sum() == pytest.approx(LATER.src.isin(PAST.src).sum(), rel=0.25)
    assert roc_auc_score(came, users.probability) > 0.72


def test_links_form_about_as_often_as_said(model):
    top = model.predict(horizon="30d").astype({"src": int, "dst": int})
    formed = top.merge(LATER[LATER.relation == "buys"][["src", "dst"]].drop_duplicates())
    assert top.probability.sum() == pytest.approx(len(formed), rel=0.2)


@pytest.mark.parametrize("at", [None, "2024-09-20"])
def test_chances_rise_with_the_horizon_and_agree_with_each_other(model, at):
    earlier = 0
    for horizon in HORIZONS:
        links = model.predict(top=3, horizon=horizon, at=at)
        along, overall = (
            model.forecast(horizon, target, at=at).nodes.query("node_type == 'user'").set_index("id").loc[links.src]
            for target in ("buys", None)
        )
        chain = np.column_stack([links.probability, along.probability, overall.probability])
        assert (chain >= earlier).all() and (np.diff(chain, append=1) >= 0).all()
        assert (along.expected >= along.probability).all() and (overall.expected >= overall.probability).all()
        earlier = chain


def test_a_median_is_where_the_chance_is_even_or_else_empty(model):
    users = model.forecast("40d", "buys").nodes
    assert ((users.median_wait < 40) == (users.probability > 0.5)).all()
    assert 0.05 < users.median_wait.isna().mean() < 0.95 and users.median_wait.max() < DAYS
    assert users.median_wait.equals(model.forecast("1d", "buys").nodes.median_wait)


def test_day_numbers_give_what_dates_give(model):
    numbered = quick(TemporalGraph.from_events(PAST), "buys")
    for days in (1, 9):
        for ours, theirs in (
            (numbered.predict(horizon=days), model.predict(horizon=f"{days}d")),
            (numbered.forecast(days).nodes, model.forecast(f"{days}d").nodes),
            (numbered.forecast(days).growth, model.forecast(f"{days}d").growth),
        ):
            pd.testing.assert_frame_equal(ours, theirs, rtol=1e-3)


def test_nobody_comes_on_a_sunday(model):
    sunday, monday = (model.forecast("1d", "buys", at=at) for at in (None, "2024-08-26"))
    assert (sunday.start, monday.start) == ("2024-08-25", "2024-08-26")
    assert sunday.nodes.probability.sum() < 0.2 * monday.nodes.probability.sum()
    assert sunday.growth.expected[0] < 0.2 * monday.growth.expected[0]


def test_a_long_absence_lowers_the_chance(model):
    soon, late = (model.predict(top=1, horizon="14d", at=at).probability.mean() for at in (None, "2024-12-01"))
    assert late < 0.7 * soon


def test_a_pairs_figures_are_the_same_however_it_is_asked(model):
    every = model.predict(top=4, horizon="9d")
    few = every[every.src.isin(every.src.unique()[[3, 77]])].reset_index(drop=True)
    pd.testing.assert_frame_equal(model.predict(sources=few.src, top=4, horizon="9d"), few, check_exact=True)
    scored = model.score(None, few[::-1], horizon="9d")[::-1].reset_index(drop=True)
    pd.testing.assert_frame_equal(scored, few.drop(columns="rank"), rtol=1e-4)


def test_a_saved_model_answers_alike_and_fits_nothing(model, tmp_path, monkeypatch):
    model.save(tmp_path / "model")
    monkeypatch.setattr(hazard, "DenseAdam", None)
    monkeypatch.setattr("dhgeep.activity.survival.fit_rhythm", None)
    loaded = DHGEEP.load(tmp_path / "model", device="cpu")
    assert loaded.predict(horizon="5d").equals(model.predict(horizon="5d"))
    for table in ("nodes", "growth"):
        assert getattr(loaded.forecast("5d"), table).equals(getattr(model.forecast("5d"), table))
    before = loaded.forecast("5d", "buys").nodes.set_index("id").probability
    idle = before.idxmin()
    loaded.update(dated(LATER[:8].assign(src=int(idle), time=DAYS + 1)))
    assert loaded.forecast("5d", "buys").nodes.set_index("id").probability[idle] > 1.5 * before[idle]


def test_what_training_left_out_is_fitted_once_when_asked(model, caplog):
    bare = quick(model.graph, forecaster=False)
    assert bare.forecast("5d").nodes.equals(model.forecast("5d").nodes)
    assert bare.predict("buys", horizon="5d").equals(model.predict(horizon="5d"))
    assert caplog.text.count("left out the survival model") == 1
    assert pickle.loads(pickle.dumps(bare)).fitted.survival is None


def test_a_later_relation_and_finer_times_are_forecast(model):
    later = pickle.loads(pickle.dumps(model))
    views = dated(LATER[:40].assign(relation="views", time=DAYS - 1))
    later.update(views.assign(time=views.time + "T00:00:00.5"))
    users = later.forecast("30d", "views").nodes
    viewed = users.id.astype(int).isin(views.src)
    assert users.probability[viewed].mean() > 2 * users.probability[~viewed].mean()
    usual, now = (own.forecast("30d", "buys").nodes.probability.mean() for own in (model, later))
    assert now == pytest.approx(usual, rel=0.15)


def test_the_command_writes_chances_and_valid_json(model, cli, tmp_path):
    model.save(folder := tmp_path / "model")
    cli("forecast", folder, "--horizon", "30d", "--target", "^returns", "--out", tmp_path / "items.csv")
    items = pd.read_csv(tmp_path / "items.csv")
    assert list(items) == ["node_type", "id", "expected", "probability", "median_wait"] and len(items) == 60
    printed = cli("forecast", folder, "--horizon", "30d", "--target", "returns", "--json").out
    facts = json.loads(printed, parse_constant=pytest.fail)
    assert [row["relation"] for row in facts["growth"]] == ["returns"]
    assert None in {row["median_wait"] for row in facts["nodes"]}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"target": "buys/^buys"}, "counts one relation"), ({"at": "2024-03-01"}, "knows events up to")],
)
def test_bad_questions(model, options, message):
    with pytest.raises(InputError, match=message):
        model.forecast("7d", **options)


@pytest.mark.parametrize("targets", [(), "rates"])
def test_those_who_gave_one_star_do_not_return(tmp_path, targets):
    rng, rows = np.random.default_rng(0), []
    for user in range(300):
        day, stars = rng.integers(100), 5
        while day < 100 and stars > 1:
            rows.append(("user", user, "rates", "film", rng.integers(20), day, stars := rng.integers(1, 6)))
            day += rng.integers(1, 10)
    events = pd.DataFrame(rows, columns=[*COLUMNS, "stars"])
    quick(TemporalGraph.from_events(events, values=["stars"]), targets).save(tmp_path / "model")
    chances = DHGEEP.load(tmp_path / "model").forecast(10, "rates").nodes.set_index("id").probability
    last = events.groupby(events.src.astype(str)).last().query("time >= 94")
    assert chances[last.index[last.stars == 1]].max() < 0.5 < chances[last.index[last.stars > 1]].min()
