"""Tables of nodes: how they are read, encoded, saved and updated."""

import io
import json
import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from helpers import graph_of, quick, shop

from dhgeep import DHGEEP, InputError, TemporalGraph, load_data
from dhgeep.graph.attributes import kind_of
from dhgeep.io.kinds import LABELS, VECTORS
from dhgeep.signals.encoders import Encoder

GRAPH = graph_of(buys="u0-i0@1 u0-i1@2")
TOML = """targets = ["buys"]
[[events]]
file = "events.csv"
values = ["stars"]
[[nodes]]
file = "items.csv"
type = "item"
id = "code"
name = "title"
features = ["shelf", "title"]
"""


def cells(table, name="x", graph=GRAPH, **columns):
    return graph.with_nodes(table, type="i", features=[name], **columns).attributes.columns["i", name].to_pylist()


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1995", "NA", "2001.0"], [1995, None, 2001]),
        (["1970-01-02", "", "1970-01-03 10:00"], [86_400, None, 172_800]),
        (["38", "XL", "40"], [["38"], ["XL"], ["40"]]),
        (["red", "", " dark blue "], [["red"], None, ["dark blue"]]),
        (["a|b", "|", "c| d"], [["a", "b"], None, ["c", "d"]]),
        (["['a b', 'c']", "[]", '["d"]'], [["a b", "c"], None, ["d"]]),
        (["1|2", "", "3"], [["1", "2"], None, ["3"]]),
        (["[0.5, -1]", "", "[ 2.  1.5]"], [[0.5, -1], None, [2, 1.5]]),
        (["0|1|0", "", "1|0|0"], [[0, 1, 0], None, [1, 0, 0]]),
        ([np.array([0.5, 1]), None, np.array([2.0, 3])], [[0.5, 1], None, [2, 3]]),
        ([["a", "b"], [], ["c"]], [["a", "b"], None, ["c"]]),
    ],
)
def test_a_column_becomes_numbers_labels_or_vectors(write, written, expected):
    table = pd.DataFrame({"id": ["i0", "i1", "i2"], "x": written})
    assert cells(table[::-1], separator="|") == expected
    assert cells(write("items.csv", table.to_csv(sep=";")), separator="|") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,x\ni0,a\ni1,b\ni0,c\n", "line 4: the id 'i0' has another 'x' at .*line 2"),
        ("id,x\ni0,a\n,b\n", "line 3, column 'id': the id is missing"),
        (
            "id,x\ni0,[0.5 1]\ni1,[0.5 1]\ni2,[1 2 3]\n",
            "line 4, column 'x': the vector has 3 numbers, and the others 2",
        ),
        ('id,x\ni0,12\ni1,"1,234"\n', "line 3, column 'x': '1,234' may have a decimal comma"),
        ("id,y\ni0,a\n", "has no column 'x'; it has 'id', 'y'"),
    ],
)
def test_a_bad_table_is_refused_by_its_line(write, text, message):
    with pytest.raises(InputError, match=message):
        cells(write("items.csv", text))


def test_one_bad_cell_does_not_turn_numbers_into_labels(caplog):
    table = pd.DataFrame({"id": [f"i{n:02}" for n in range(20)], "x": ["#DIV/0!", *["1,5"] * 19]})
    assert cells(table)[2:5] == [None, 1.5, 1.5]
    assert "row 1, column 'x': '#DIV/0!' is no number" in caplog.text


def test_a_later_table_changes_its_own_rows_and_keeps_the_kind():
    graph = GRAPH.with_nodes(pd.DataFrame({"id": ["i0", "i1", "i0"], "x": [1, 2, 1]}), type="i", features="x")
    assert cells(pd.DataFrame({"id": ["i5", "i1"], "x": [7, None]}), graph=graph) == [1, None, 7]
    with pytest.raises(InputError, match="row 1, column 'x': 'red' is not a number"):
        cells(pd.DataFrame({"id": ["i5"], "x": ["red"]}), graph=graph)
    assert graph.until(1).counts["i"] == 2 > GRAPH.until(1).counts["i"]


def test_ids_are_matched_as_those_of_events_are(caplog):
    graph = TemporalGraph.from_events(shop(50).assign(dst=range(50), dst_type="i"))
    assert cells(pd.DataFrame({"id": ["0.0", "1.0"], "x": [5, 6]}), graph=graph)[:3] == [5, 6, None]
    cells(pd.DataFrame({"id": ["a"], "x": [5]}), graph=graph)
    assert "no i with events is among its ids, such as 'a'" in caplog.text


def cosines(column):
    table = Encoder.fit(column, np.random.default_rng(0))(column)
    return (table @ table.T).numpy()


def test_encoded_attributes_are_close_where_the_nodes_are_alike():
    skewed = cosines(pa.array([*np.exp(np.arange(100.0)), None]))
    assert skewed[3, 4] > 0.9 and skewed[3, 40] == 0 and skewed[97, 98] > 0.9 and not skewed[-1].any()
    codes = cosines(pa.array(np.arange(300.0) // 3))
    assert codes[0, 1] == pytest.approx(1) and codes[0, 3] < 0.7
    titles = pa.array([[f"The w{n} w{n + 1000} story"] for n in range(500)] + [["W7, w1007: part two"]], LABELS)
    assert kind_of(titles) == "text" and cosines(titles)[-1, :-1].argmax() == 7
    vectors = np.random.default_rng(0).normal(size=(200, 300)) + 50
    assert cosines(pa.array([*vectors, vectors[9] + 0.1 * vectors[8] - 5], VECTORS))[-1, :-1].argmax() == 9
    for odd in (
        pa.array([3.0, 3]),
        pa.array([["?"], ["?"]], LABELS),
        pa.array([["!" * n] for n in range(1, 20)], LABELS),
    ):
        np.testing.assert_allclose(cosines(odd), 1, rtol=1e-5)


def catalogue(items):
    return pd.DataFrame({"code": [f"i{n}" for n in items], "shelf": [f"s{n % 4}" for n in items]}).assign(
        title=[f"{['mug', 'hat', 'pen', 'toy'][n % 4]} number {n}" for n in items]
    )


def fresh_stock():
    """Each of 600 items sells for a short while, to the users of its shelf."""
    events, rng = shop(2400), np.random.default_rng(0)
    items = 4 * (np.arange(2400) // 16) + events.src.str[1:].astype(int) % 4
    return events.assign(dst=[f"i{n}" for n in items], stars=rng.integers(1, 6, 2400))


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stock")
    fresh_stock().to_csv(folder / "events.csv", index=False)
    catalogue(range(604)).to_csv(folder / "items.csv", index=False)
    (folder / "shop.toml").write_text(TOML)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dhgeep.links.course.ON_TRIAL", {})  # so that every kind of evidence is used
        model = quick(load_data(folder / "shop.toml").graph, "buys")
    return model, folder


def test_a_model_with_all_kinds_of_evidence_is_saved_whole_and_without_a_pickle(trained, tmp_path):
    model, _ = trained
    assert len(model.fitted.forecaster.heads["next"].outfit.kinds) == 4
    model.save(tmp_path / "model")
    assert {file.suffix for file in (tmp_path / "model").iterdir()} == {".json", ".parquet", ".safetensors"}
    for other in (DHGEEP.load(tmp_path / "model", device="cpu"), pickle.loads(pickle.dumps(model))):
        assert other.graph.checksum() == model.graph.checksum()
        for look_ahead in (False, True):
            pd.testing.assert_frame_equal(*(own.predict(next=look_ahead) for own in (other, model)), check_exact=True)


def test_a_source_gets_the_same_alone_as_among_others(trained):
    model, _ = trained
    everyone = model.predict(next=True).set_index("src")
    for source in ("u0", "u31", "u59"):
        alone = model.predict(sources=[source], next=True).set_index("src")
        pd.testing.assert_frame_equal(alone, everyone.loc[source], check_exact=True)


def test_update_takes_new_and_changed_attributes(trained, cli):
    model, folder = trained
    model.save("model")

    def listed():
        top = pd.read_csv(io.StringIO(cli("predict", "model", "--next", "--top", 8).out))
        return top.query("src == 'u1'").set_index("dst").dst_name.to_dict()

    assert "i601" in listed() and "i602" not in listed()
    catalogue([605, 606]).to_csv("new.csv", index=False)
    assert "nodes with new or changed attributes: 2" in cli("update", "model", "new.csv").err
    assert listed()["i605"] == "hat number 605" and "i606" not in listed()

    catalogue([609]).assign(code="i606").to_csv("changed.csv", index=False)
    assert cli("update", "model", "--nodes", "changed.csv").status == 0
    assert listed()["i606"] == "hat number 609"
    before = DHGEEP.load("model", device="cpu")
    assert before.fitted is before.update("changed.csv").fitted
    assert "new or changed attributes: 4" not in cli("update", "model", folder / "shop.toml").err
    assert DHGEEP.load("model", device="cpu").graph.num_events == 2400


def test_replay_ranks_an_item_that_only_its_attributes_announce_and_sees_no_later_event(trained):
    model, _ = trained
    later = fresh_stock()[:3].assign(
        src=["u1", "u2", "u3"], dst=["i605", "i602", "i603"], time=model.graph.end + np.arange(3)
    )
    assert model.replay(later).events["rank"].isna().tolist() == [True, False, False]
    assert model.replay([later, catalogue([605])]).events["rank"].max() <= 5
    one, other = (
        model.replay(own).lists(20)
        for own in (later, later.assign(dst=["i605", "i7", "i999"], stars=[*later.stars[:1], 1, 1]))
    )
    pd.testing.assert_frame_equal(one[:40], other[:40])


def test_inspect_and_explain_show_attributes(trained, cli):
    model, folder = trained
    found = json.loads(cli("inspect", folder / "shop.toml", "--json").out)["attributes"]
    assert [(own["attribute"], own["kind"]) for own in found] == [("shelf", "category"), ("title", "text")]
    assert found[0]["without_events"] == 604 - fresh_stock().dst.nunique()
    facts = model.explain("u1", "i601", next=True).attrs
    assert facts["without"]["attributes"] < facts["score"] / 2


def test_a_dgl_graph_brings_vectors_and_an_update_changes_them():
    source = TemporalGraph.from_events(shop(300)).dgl
    source.nodes["item"].data["x"] = torch.eye(40)[torch.arange(40) % 4]
    model = quick(TemporalGraph.from_dgl(source, features="x"), "buys")
    model.update(nodes={"item": pd.DataFrame({"id": [40], "x": [np.eye(40)[1]]})})
    assert model.graph.attributes.columns["item", "x"].to_pylist()[40][:2] == [0, 1]
    assert "40" in set(model.predict(top=41).dst)
    model.update(nodes=pd.DataFrame({"id": [3], "x": [None]}))
    assert model.graph.attributes.columns["item", "x"].null_count == 1
    with pytest.raises(InputError, match="the vector has 2 numbers, and the others 40"):
        model.update(nodes=pd.DataFrame({"id": [41], "x": [[0.5, 1]]}))
