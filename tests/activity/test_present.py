"""No single row, silent relation or unfinished period decides what "now" is."""

import numpy as np
import pandas as pd
import pytest
from helpers import COLUMNS, quick

import dhgeep
from dhgeep import DHGEEP, TemporalGraph


def orders(first, last, a_day=17, relation="buys", seed=0):
    rng = np.random.default_rng(seed)
    days = np.repeat(pd.date_range(first, last).strftime("%Y-%m-%d"), a_day)
    users = rng.integers(30, size=len(days))
    items = np.where(rng.random(len(days)) < 0.7, users % 10, rng.integers(25, size=len(days)))
    return pd.DataFrame(dict(zip(COLUMNS, ["user", users, relation, "item", items, days], strict=True)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    events = pd.concat([orders("2024-01-01", "2024-06-28"), orders("2024-01-01", "2024-06-28", 5, "views", seed=1)])
    quick(TemporalGraph.from_events(events), "buys").save(folder := tmp_path_factory.mktemp("present") / "model")
    return folder


@pytest.fixture
def model(folder):
    return DHGEEP.load(folder, device="cpu")


def growth(model, horizon="14d"):
    return model.forecast(horizon).growth.set_index("relation").expected.to_dict()


def best(model, target="buys"):
    return model.predict(target, top=1, horizon="14d")


def assert_about_the_same(model, usual):
    assert growth(model) == pytest.approx({"buys": 14 * 17, "views": 14 * 5}, rel=0.25)
    assert model.forecast("14d").nodes.expected.sum() == pytest.approx(2 * 14 * 22, rel=0.25)
    now = best(model)
    assert now.probability.mean() == pytest.approx(usual.probability.mean(), rel=0.25)
    assert (now.dst == usual.dst).mean() > 0.9


STRAYS = {
    "day and month swapped": orders("2024-12-06", "2024-12-06", 1),
    "a week off": orders("2024-07-05", "2024-07-05", 1),
    "a whole basket": orders("2024-12-06", "2024-12-06", 30).assign(src=3),
    "several": pd.concat([orders(f"2024-{month}-06", f"2024-{month}-06", 3) for month in range(8, 13)]),
    "a placeholder": orders("2200-12-31", "2200-12-31", 30),
    "the wrong year": orders("2023-09-28", "2023-09-28", 1),
}


@pytest.mark.parametrize("kind", STRAYS)
def test_a_mistyped_date_is_named_and_changes_little(model, caplog, kind):
    usual, (_, src, _, _, dst, time) = best(model), STRAYS[kind].iloc[0]
    model.update(STRAYS[kind])
    assert f"{src} buys {dst} at {time}" in caplog.text
    assert model.forecast("14d").start == "2024-06-29"
    assert_about_the_same(model, usual)


def test_a_mistyped_date_in_training(model, caplog):
    events = pd.concat([model.graph.to_events(), STRAYS["day and month swapped"]])
    trained = quick(TemporalGraph.from_events(events), "buys")
    assert "at 2024-12-06" in caplog.text
    assert any("at 2024-12-06" in line for line in dhgeep.inspect(trained.graph).warnings)
    assert_about_the_same(trained, best(model))


@pytest.mark.parametrize("days", [1, 2, 3])
def test_a_date_that_is_a_little_off_changes_little(model, days):
    usual, day = best(model), pd.Timestamp("2024-06-29") + pd.Timedelta(days=days)
    assert_about_the_same(model.update(orders(day, day, 1)), usual)


@pytest.mark.parametrize("relation", ["buys", "views"])
@pytest.mark.parametrize("until", ["2024-07-01", "2024-07-31", "2024-12-31"])
def test_a_silent_relation_is_missing_data(model, caplog, relation, until):
    usual = best(model)
    model.update(orders("2024-06-29", until, 17 if relation == "buys" else 5, relation))
    assert f"no events between 2024-06-28 and {until}" in caplog.text
    assert_about_the_same(model, usual)


def test_the_manuals_own_update_keeps_the_views(cli, pytestconfig):
    data = pytestconfig.rootpath / "data"
    model = quick(dhgeep.load_data(data / "shop.toml").graph)
    before = growth(model)["views"]
    assert growth(model.update(data / "orders-july.csv"))["views"] == pytest.approx(before, rel=0.25)


@pytest.mark.parametrize("later", [orders("2025-04-01", "2025-04-01", 25), orders("2025-03-08", "2025-04-01", 1)])
def test_real_events_after_a_long_gap_are_the_present(model, later):
    model.update(later)
    assert model.forecast("14d").start == "2025-04-02"
    assert growth(model)["views"] == pytest.approx(14 * 5, rel=0.25)


def test_a_gap_in_the_middle_is_no_slump_and_paths_keep_their_true_times(model):
    usual = best(model)
    model.update(pd.concat([orders("2025-04-01", "2025-04-03"), orders("2025-04-01", "2025-04-03", 5, "views")]))
    assert_about_the_same(model, usual)
    cited = {time for times in model.explain(1, 1, top=20).times for time in times}
    assert cited <= set(model.graph.to_events().time) and min(cited) < "2024-07"


def test_a_period_that_is_not_over_is_no_collapse(model):
    assert growth(model.update(orders("2024-06-29", "2024-06-29", 2)), "1d")["buys"] == pytest.approx(17, rel=0.25)
    years = orders("2024-01-01", "2024-01-08", 200).assign(time=np.repeat(np.arange(2017, 2025), 200))[:-150]
    assert growth(quick(TemporalGraph.from_events(years)), 1)["buys"] == pytest.approx(200, rel=0.25)


def test_a_real_decline_and_weekends_are_no_missing_data():
    falling = pd.concat([orders("2024-01-01", "2024-04-30"), orders("2024-05-01", "2024-06-28", 2)])
    assert growth(quick(TemporalGraph.from_events(falling)))["buys"] == pytest.approx(14 * 2, rel=0.25)
    weekdays = (events := orders("2024-01-01", "2024-06-28"))[pd.to_datetime(events.time).dt.day_of_week < 5]
    assert growth(quick(TemporalGraph.from_events(weekdays)))["buys"] == pytest.approx(10 * 17, rel=0.1)


def test_a_short_burst_long_ago_is_not_forecast_to_go_on(model):
    model.update(orders("2024-02-01", "2024-02-08", 20, "votes"))
    assert growth(model)["votes"] < 5


@pytest.mark.parametrize(("later", "at"), [("2024-06-29", "2024-06-29"), ("2024-12-06", "2024-07-15")])
def test_only_events_strictly_before_at_are_evidence(folder, later, at):
    def asked(item):
        model = DHGEEP.load(folder, device="cpu").update(orders(later, later, 9).assign(src=1, dst=item))
        assert all(time < at for times in model.explain(1, item, at=at, top=50).times for time in times)
        return model.predict("buys", [1, "nobody"], top=25, at=at, horizon="7d", new_only=True, unknown="popular")

    pd.testing.assert_frame_equal(asked(20), asked(21))


def test_at_says_that_time_has_really_passed(model):
    assert not model.predict(at="2024-12-01").score.equals(model.predict().score)
    assert model.predict(at="2024-06-29").equals(model.predict())
