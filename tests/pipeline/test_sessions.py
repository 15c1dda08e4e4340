"""Visitors, who bring a few events that the model has not taken in."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import COLUMNS, quick, shop

from dhgeep import InputError, TemporalGraph
from dhgeep.ops import timeline


def visit(user, items, time=1_731_536_000):
    return pd.DataFrame([("user", user, "buys", "item", f"i{n}", time + n) for n in items], columns=COLUMNS)


def test_each_visitor_gets_the_items_of_its_own_group_and_the_model_stays(shop_model):
    before, history = shop_model.predict(next=True), pd.concat([visit(f"v{n}", range(n, 20, 4)) for n in range(4)])
    for table in (history, history.drop(columns="time"), history.assign(time=history.time + 10**9)):
        top = shop_model.predict(history=table, top=4, new_only=True)
        items = top.dst.str[1:].astype(int)
        assert len(top) == 16 and (items >= 20).all() and (items % 4 == top.src.str[1:].astype(int)).all()
    alone, together = (shop_model.predict(history=own).query("src == 'v2'") for own in (history[10:15], history))
    assert alone.to_numpy().tolist() == together.to_numpy().tolist()
    pd.testing.assert_frame_equal(shop_model.predict(next=True), before)
    assert shop_model.graph.counts == {"item": 40, "user": 60}


def test_a_known_visitor_keeps_its_past_and_no_event_counts_twice(shop_model):
    own, usual = shop().query("src == 'u5'"), shop_model.predict(sources=["u5"], next=True)
    pd.testing.assert_frame_equal(shop_model.predict(history=own.tail(7)), usual, rtol=1e-5)
    pd.testing.assert_frame_equal(shop_model.predict(sources=["u5"], history=visit("v", [1])), usual, rtol=1e-5)
    changed = shop_model.predict(history=visit("u5", [2, 6]), new_only=True, top=40)
    assert set(changed.dst) == {f"i{n}" for n in range(40)} - {"i2", "i6", *own.dst}


def test_a_stranger_with_the_events_of_a_user_is_ranked_almost_as_that_user(shop_model):
    twin = shop_model.predict(history=shop().query("src == 'u5'").assign(src="twin"), top=40).set_index("dst")
    usual = shop_model.predict(sources=["u5"], next=True, top=40).set_index("dst")
    assert twin.score.corr(usual.score) > 0.99


def test_events_from_the_time_that_is_asked_on_are_not_seen(shop_model):
    history, at = visit("v", [0, 4, 9]), 1_731_536_009
    pd.testing.assert_frame_equal(*(shop_model.predict(history=own, at=at) for own in (history, history[:2])))
    assert not shop_model.predict(history=history, at=at + 1).equals(shop_model.predict(history=history[:2], at=at + 1))


def test_a_session_builds_nothing_as_large_as_the_graph(shop_model, monkeypatch):
    shop_model.predict(history=visit("v", [1]), new_only=True)
    sizes, build = [], timeline.NodeEvents.__init__
    monkeypatch.setattr(
        timeline.NodeEvents, "__init__", lambda self, *given: build(self, *given) or sizes.append(len(self.arcs))
    )
    monkeypatch.setattr(TemporalGraph, "__init__", None)
    shop_model.predict(history=visit("w", [1, 2, 3]), new_only=True)
    assert sizes == [3]


def test_within_one_type_the_senders_are_the_visitors_and_never_their_own_candidates():
    events = shop(600).assign(dst_type="user", relation="mails", dst=lambda own: own.dst.str.replace("i", "u"))
    model = quick(TemporalGraph.from_events(events), ["mails", "^mails", "mails/^mails"])
    history = events[:2].assign(src=["u1", "v"], dst=["u2", "u3"], time=model.graph.end)
    top = model.predict("mails", history=history, top=60)
    assert top.groupby("src").size().to_dict() == {
        "u1": model.graph.counts["user"] - 1,
        "v": model.graph.counts["user"],
    }
    assert set(model.predict("^mails", history=history).src) == {"u2", "u3"}
    peers = model.predict("mails/^mails", ["v"], history=history, new_only=True, top=60)
    assert set(peers.dst) == set(model.graph.ids["user"].to_pylist()) - set(events.src[events.dst == "u3"])


def test_the_command_line(cli, folder, write):
    file = write("today.csv", "who;what;when\nv;i1;1731536000\nv;gone;1731536001\n")
    options = [
        "--history",
        file,
        "--src",
        "who",
        "--dst",
        "what",
        "--time",
        "when",
        "--src-type",
        "user",
        "--dst-type",
        "item",
        "--relation",
        "buys",
    ]
    run = cli("predict", folder, *options, "--top", 3)
    top = pd.read_csv(io.StringIO(run.out))
    assert top.src.tolist() == ["v"] * 3 and "left out the history's events with gone" in run.err
    scored = cli("predict", folder, *options, "--pairs", write("pairs.csv", top[["src", "dst"]].to_csv())).out
    np.testing.assert_allclose(pd.read_csv(io.StringIO(scored)).score, top.score, rtol=1e-4)
    assert "no horizon" in cli("predict", folder, *options, "--horizon", "7d").err
    assert "none was given" in cli("predict", folder, "--src", "who").err


def test_a_history_that_says_nothing_is_refused(shop_model):
    with pytest.raises(InputError, match="no event of any user"):
        shop_model.predict(history=visit("v", []))
    with pytest.raises(InputError, match="relation 'eats', which the model lacks"):
        shop_model.predict(history=visit("v", [1]).assign(relation="eats"))
    with pytest.raises(InputError, match="no column time"):
        shop_model.predict(history=visit("v", [1]).rename(columns={"time": "timestamp"}))
