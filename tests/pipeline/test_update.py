import shutil

import pandas as pd
import pytest
import torch
from helpers import COLUMNS, shop

from dhgeep import DHGEEP, InputError

LATER = 1_731_600_000


def purchases(*rows):
    return pd.DataFrame([("user", user, "buys", "item", item, time) for user, item, time in rows], columns=COLUMNS)


def test_new_nodes_get_embeddings_near_their_neighbours_and_take_part_at_once(shop_model):
    before = shop_model.embeddings("user")
    shop_model.update(purchases(("new", "i0", LATER), ("new", "i4", LATER), ("u0", "novelty", LATER)))
    distances = torch.cdist(
        shop_model.embeddings("user", "new"), shop_model.embeddings("item", [f"i{i}" for i in range(40)])
    )
    assert {int(i) % 4 for i in distances[0].argsort()[:5]} == {0}
    assert len(shop_model.predict("buys", "new")) == 10
    assert "novelty" in shop_model.predict("buys", "u0", top=41).dst.tolist()
    moved = (shop_model.embeddings("user")[:-1] != before).any(1)
    assert moved.nonzero().flatten().tolist() == shop_model.graph.numbers("user", "u0").tolist()


def test_the_forecaster_follows_the_new_events(shop_model):
    pair = purchases(("u0", "i1", 0))
    before = shop_model.score("buys", pair).score[0]
    shop_model.update(purchases(*[("u0", "i1", LATER + i) for i in range(10)]))
    assert shop_model.score("buys", pair).score[0] > 3 * before


def test_an_overlap_counts_once_and_a_real_repeat_is_kept(shop_model):
    export = pd.concat([shop().tail(500), purchases(("u1", "i1", LATER), ("u1", "i1", LATER))])
    assert shop_model.update(export).graph.num_events == 3002
    fitted = shop_model.fitted
    assert shop_model.update(export).fitted is fitted
    assert shop_model.update(export.tail(1), overlap=False).graph.num_events == 3003


def test_a_late_event_takes_its_place_in_time(shop_model):
    shop_model.update(purchases(("u0", "old", 1_700_000_001)))
    assert "old" in shop_model.graph.until(1_700_000_001).ids["item"].to_pylist()
    assert shop_model.explain("u0", "old").times[0] == [1_700_000_001]


def test_finer_times_and_a_new_relation_are_taken_in_and_saved(shop_model, tmp_path):
    before = shop_model.predict("buys", "u5")
    shop_model.update(
        pd.DataFrame([["brand", "x", "makes", "thing", "y", shop().time.max() - 0.5]], columns=COLUMNS)
    ).save(tmp_path / "m")
    after = DHGEEP.load(tmp_path / "m").predict("buys", "u5")
    pd.testing.assert_frame_equal(before, after, rtol=1e-4)


def test_a_failure_leaves_the_model_as_it_was(shop_model):
    fitted = shop_model.fitted
    with pytest.raises(InputError, match="row 2"):
        shop_model.update(purchases(("u0", "i0", LATER), ("u0", None, LATER)))
    with pytest.raises(InputError, match="cannot be mixed"):
        shop_model.update(purchases(("u0", "i0", 1984)))
    assert shop_model.fitted is fitted


def test_a_nightly_job_reuses_the_columns_and_survives_empty_and_bad_files(cli, tmp_path):
    orders = shop(300)[["src", "dst", "time"]].set_axis(["Customer ID", "Product", "Day"], axis=1)
    orders.assign(Day=pd.to_datetime(orders.Day, unit="s").dt.strftime("%d/%m/%Y")).to_csv("orders.csv", index=False)
    flags = ["--src", "Customer ID", "--dst", "Product", "--time", "Day", "--src-type", "user", "--dst-type", "item"]
    assert cli("train", "orders.csv", *flags, "--time-format", "%d/%m/%Y", "--dim", 4, "--epochs", 1).status == 0
    saved = (tmp_path / "model/manifest.json").read_bytes()
    for text, status in (("", 0), ("Customer ID,Product,Day\n", 0), ("Customer ID,Product,Day\nu1,i1,never\n", 1)):
        (tmp_path / "tonight.csv").write_text(text)
        assert cli("update", "model", "tonight.csv").status == status
        assert (tmp_path / "model/manifest.json").read_bytes() == saved
    (tmp_path / "tonight.csv").write_text("Product;Day;Customer ID\ni1;01/12/2024;newcomer\n")
    assert "1 new events and 1 new nodes" in cli("update", "model", "tonight.csv").err
    assert "newcomer -[orders 1 December 2024]-> i1" in cli("explain", "model", "newcomer", "i1").out


def test_updating_into_another_folder_leaves_the_first(cli, shop_folder, tmp_path):
    shutil.copytree(shop_folder, "model")
    purchases(("new", "i0", LATER)).to_csv("new.csv", index=False)
    assert cli("update", "model", "new.csv", "--out", "next").status == 0
    assert [DHGEEP.load(folder).graph.num_events for folder in ("model", "next")] == [3000, 3001]
    assert cli("update", "model", "new.csv", "--out", "next").status == 1
