"""Numbers on events: how they are read, kept, and expected."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TYPES, heterograph, quick, shop

from dhgeep import DHGEEP, InputError, TemporalGraph


def values_of(read, cells, delimiter=";", **columns):
    rows = "".join(f"u{delimiter}i{n}{delimiter}{n}{delimiter}{cell}\n" for n, cell in enumerate(cells))
    graph = read(delimiter.join(["src", "dst", "time", "Price\n"]) + rows, **TYPES, values="price", **columns)
    return graph.to_events().sort_values("time").price.tolist()


@pytest.mark.parametrize(
    "cells",
    [
        ["1234.5", "-2", "", "0.25"],
        ["1234,5", "-2", "NA", ",25"],
        ["1,234.50", "(2.00)", "#N/A", "0.25"],
        ["1.234,50 €", "\u22122,00 €", "-", "0,25 €"],
        ["$1,234.50", "-$2.00", "null", "2.5E-1"],
        ["1\u202f234,5", "2-", "NaN", " +0,25 "],
    ],
)
def test_numbers_are_read_however_a_spreadsheet_dresses_them(read, cells):
    np.testing.assert_equal(values_of(read, cells), [1234.5, -2, np.nan, 0.25])


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["1", "2", "free"], "line 4, column 'Price': 'free' is not a number"),
        (["12", "1,234"], "line 3, column 'Price': '1,234' may have a decimal comma"),
        (["1.5", "2.5", "3,5"], "line 4.*'3,5' is not a number like the others"),
        (["1", "1e999"], "line 3.*infinite"),
    ],
)
def test_a_doubtful_number_is_refused_by_its_line(read, cells, message):
    with pytest.raises(InputError, match=message):
        values_of(read, cells)


def test_rows_that_are_left_out_need_no_number_and_missing_names_a_gap(read):
    np.testing.assert_equal(values_of(read, ["free", "-99", "3"], where="time > 0", missing="-99"), [np.nan, 3])


def test_values_follow_their_rows_through_lists_of_ids_and_stay_with_their_relation(read):
    text = "src,relation,dst,time,stars\nu,rates,a|b,1,5\nu,views,c,2,\nv,rates,c,3,1\n"
    graph = read(text, **TYPES, values=5, dst_separator="|")
    assert [list(edges.values) for edges in graph.edges.values()] == [["stars"], []]
    assert graph.until(2).to_events().dropna()[["dst", "stars"]].to_numpy().tolist() == [["a", 5], ["b", 5]]


def test_from_dgl_takes_the_features_that_are_named_and_tells_of_the_others(caplog):
    dgl_graph = heterograph({("a", "r", "b"): ([0, 1], [1, 0], [1, 2])})
    dgl_graph.edata.update({"w": torch.tensor([[2], [-3]]), "pair": torch.tensor([[1.0, 2], [3, 4]])})
    dgl_graph.nodes["b"].data["x"] = torch.eye(2)
    assert not TemporalGraph.from_dgl(dgl_graph).edges["a", "r", "b"].values
    assert "left out pair, w of the edges" in caplog.text and "left out x of the nodes" in caplog.text
    caplog.clear()
    graph = TemporalGraph.from_dgl(dgl_graph, values={"r": ["w", "pair"]}, features={"b": "x"})
    assert graph.to_events().iloc[:, 6:].to_dict("list") == {"w": [2, -3], "pair[0]": [1, 3], "pair[1]": [2, 4]}
    assert graph.dgl.edata["w"].tolist() == [2, -3] and not caplog.text
    assert graph.attributes.columns["b", "x"].to_pylist() == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="no feature 'v' of the edges; there are pair, w"):
        TemporalGraph.from_dgl(dgl_graph, values="v")


def priced():
    """A price belongs to the item, and spans six powers of ten. A gain belongs to the user, and is often missing."""
    events, rng = shop(4000), np.random.default_rng(1)
    users, items = (events[end].str[1:].astype(int) for end in ("src", "dst"))
    gains = users % 3 - 1 + rng.normal(0, 0.3, 4000)
    return events.assign(price=10 ** (items / 7), gain=gains.where(rng.random(4000) < 0.6))


@pytest.fixture(scope="module")
def model():
    return quick(TemporalGraph.from_events(priced(), values=["price", "gain"]), ["buys", "^buys", "buys/^buys"])


def test_the_expected_value_is_in_the_users_own_units(model):
    for target, users, items in (("buys", "src", "dst"), ("^buys", "dst", "src")):
        top = model.predict(target, top=20)
        np.testing.assert_allclose(top.expected_price, 10 ** (top[items].str[1:].astype(int) / 7), rtol=0.1)
        assert (top.expected_gain - (top[users].str[1:].astype(int) % 3 - 1)).abs().mean() < 0.12
        pd.testing.assert_frame_equal(model.score(target, top), top.drop(columns="rank"), rtol=1e-4)
    assert not [name for name in model.predict("buys/^buys") if name.startswith("expected")]


def test_a_value_that_is_noise_is_expected_to_be_its_mean():
    events = shop(400).assign(stars=np.random.default_rng(5).integers(1, 6, 400))
    top = quick(TemporalGraph.from_events(events, values="stars"), "buys").predict()
    assert (top.expected_stars - events.stars.mean()).abs().max() < 0.3


def test_a_rare_large_value_keeps_its_part_of_the_mean():
    events = shop(2000).assign(refund=np.where(np.arange(2000) % 400 == 7, 800, 0))
    top = quick(TemporalGraph.from_events(events, values="refund"), "buys").predict()
    assert top.expected_refund.mean() == pytest.approx(2, rel=0.5)


def test_values_are_saved_and_updated(model, cli, caplog):
    model.save("model")
    pd.testing.assert_frame_equal(
        DHGEEP.load("model", device="cpu").predict("buys"), model.predict("buys"), check_exact=True
    )
    later = priced()[:12].assign(dst="new", time=model.graph.end + np.arange(12), price=1000)
    later.drop(columns="gain").to_csv("later.csv", index=False)
    assert "later.csv has no column 'gain'" in cli("update", "model", "later.csv").err
    loaded = DHGEEP.load("model", device="cpu")
    assert loaded.graph.to_events().price.sum() == pytest.approx(priced().price.sum() + 12_000)
    assert loaded.score("buys", later[:1].assign(src="u7")).expected_price[0] == pytest.approx(1000, rel=0.1)


def test_inspect_shows_values_and_a_resume_notices_other_ones(cli):
    events, options = priced()[:300], ["--value", "price", "--value", "gain"]
    events.to_csv("events.csv", index=False)
    _, gain = json.loads(cli("inspect", "events.csv", *options, "--json").out)["values"]
    assert (gain["value"], gain["missing"], gain["least"]) == ("gain", events.gain.isna().mean(), events.gain.min())
    assert cli("train", "events.csv", *options, "--epochs", 1).status == 0
    assert "nothing to resume" in cli("train", "events.csv", *options, "--epochs", 1, "--resume").err
    events.assign(price=1).to_csv("events.csv", index=False)
    assert "another run" in cli("train", "events.csv", *options, "--epochs", 1, "--resume").err
