"""On Poisson processes, whose rates, chances and waits are known."""

import numpy as np
import pandas as pd
import pytest
from helpers import COLUMNS, graph_of, quick

from dhgeep import DHGEEP, InputError, TemporalGraph

DAY = 86_400
RATES = np.geomspace(0.01, 1, 120)  # a day: user i buys item i % 40 at this rate


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    users = np.repeat(np.arange(120), rng.poisson(200 * RATES))
    columns = ["user", users, "buys", "item", users % 40, 1_700_000_000 + rng.integers(200 * DAY, size=len(users))]
    graph = TemporalGraph.from_events(pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))))
    return DHGEEP(dim=8, epochs=1, batch_size=2000).fit(graph, "buys")


def test_expected_events_follow_each_nodes_rate(model):
    nodes = model.forecast("10d").nodes.query("node_type == 'user'")
    ratios = (nodes.expected / (10 * RATES[nodes.id.astype(int)]))[nodes.id.astype(int) >= 60]
    assert ratios.median() == pytest.approx(1, abs=0.1)
    assert ratios.between(0.6, 1.4).mean() > 0.85


def test_growth_has_the_truth_in_its_interval(model):
    (growth,) = model.forecast("10d").growth.itertuples()
    assert 0.8 * growth.expected < growth.low < 10 * RATES.sum() < growth.high < 1.25 * growth.expected


def test_chances_and_waits_match_the_rates(model):
    top = model.predict(top=1, horizon="4d")
    rates = RATES[top.src.astype(int)]
    errors = top.probability - (1 - np.exp(-4 * rates))
    assert abs(errors.mean()) < 0.04 and errors.abs().mean() < 0.12
    assert np.median((top.median_wait / (np.log(2) / rates))[rates > 0.1]) == pytest.approx(1, abs=0.25)
    assert ((top.median_wait < 4) == (top.probability > 0.5)).all()


def test_a_longer_horizon_raises_the_chance(model):
    short, long = (model.predict(top=1, horizon=horizon).probability.mean() for horizon in ("1d", "20d"))
    assert long > 2 * short


def test_a_growing_graph_is_forecast_to_grow_and_to_gain_nodes(demo):
    outlook = DHGEEP(dim=8, epochs=1, batch_size=4000).fit(demo.until(2022)).forecast(2)
    seen = demo.to_events().query("time > 2022").relation.value_counts()
    assert outlook.start == 2023
    assert outlook.growth.expected.tolist() == pytest.approx(seen[outlook.growth.relation].tolist(), rel=0.25)
    assert outlook.new_nodes == pytest.approx(demo.num_nodes - demo.until(2022).num_nodes, rel=0.25)


@pytest.mark.parametrize(
    ("horizon", "message"), [("soon", "cannot read"), ("0d", "above 0"), ("90y", "10 times the history")]
)
def test_bad_horizons(model, horizon, message):
    with pytest.raises(InputError, match=message):
        model.forecast(horizon)


def test_events_that_go_to_new_nodes_are_not_shared_among_known_ones():
    columns = ["user", np.arange(600) % 20, "writes", "post", np.arange(600), np.arange(600)]
    graph = TemporalGraph.from_events(pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))))
    expected = DHGEEP(dim=4, epochs=1).fit(graph).forecast(50).nodes.groupby("node_type").expected.sum()
    assert expected.to_dict() == pytest.approx({"user": 50, "post": 0}, abs=5)


def test_half_of_the_last_grain_holds_half_of_its_events(demo):
    model = DHGEEP(dim=4, epochs=1, batch_size=4000).fit(demo)
    half, whole = (model.forecast(years).nodes.nlargest(5, "expected").expected.sum() for years in (0.5, 1))
    assert half == pytest.approx(whole / 2, rel=0.05)


def test_four_events_teach_no_certainty():
    model = quick(graph_of(r="a0-b0@1 a1-b0@2 a1-b1@3 a0-b1@5"), "r")
    assert model.forecast(2).nodes.probability.between(0.03, 0.97).all()
