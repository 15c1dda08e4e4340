import json

import numpy as np
import pandas as pd
import pytest
from helpers import COLUMNS, QUICK, graph_of, quick, shop, table

from dhgeep import DHGEEP, InputError, TemporalGraph

QUERY = ["target", "src", "time"]
CUT = 50


def log(seed=0):
    """Many events a day. More items than a pool holds, and users and items that come late."""
    events = shop(3000, users=80, items=400, seed=seed).assign(time=np.arange(3000) // 50)
    is_late = (events.time >= CUT) & (events.index % 7 == 0)
    events.loc[is_late, "src"] += "-late"
    events.loc[is_late.shift(1, fill_value=False), "dst"] = "i-late" + (events.time // 2).astype(str)
    return events.assign(relation=np.where(events.index % 3, "buys", "views"))


@pytest.fixture(scope="module")
def trained(device):
    events = log()
    model = DHGEEP(dim=4, epochs=1, batch_size=20_000, device=device)
    return model.fit(TemporalGraph.from_events(events[events.time < CUT]), all_targets=True), events[events.time >= CUT]


def both_ways(events):
    rows = events.rename(columns={"relation": "target"})[[*QUERY, "dst"]]
    return pd.concat([rows, rows.assign(target="^" + rows.target, src=rows.dst, dst=rows.src)], ignore_index=True)


@pytest.mark.parametrize("new_only", [False, True])
def test_every_row_is_asked_both_ways_and_its_rank_is_its_filtered_place_in_the_list(trained, new_only):
    model, later = trained
    replay = model.replay(later, new_only=new_only)
    lists, events = replay.lists(top=10_000), replay.events
    assert sorted(events[[*QUERY, "dst"]].to_numpy().tolist()) == sorted(both_ways(later).to_numpy().tolist())

    found = both_ways(later).drop_duplicates().merge(lists).sort_values("rank")
    found["rank"] -= found.groupby(QUERY).cumcount()
    compared = events.merge(found, how="left", on=[*QUERY, "dst"])
    assert compared.rank_x.astype(float).equals(compared.rank_y.astype(float))
    assert compared.rank_x.max() > 200 and compared.rank_x.isna().any()
    assert replay.metrics.mrr[0] == pytest.approx((1 / compared.rank_y).fillna(0).mean())
    assert lists[lists["rank"] <= 3].reset_index(drop=True).equals(replay.lists(top=3))


def test_a_list_has_just_the_nodes_seen_before_its_time_and_with_new_only_no_past_partner(trained):
    model, later = trained
    events = log()
    for new_only in (False, True):
        lists = model.replay(later, "buys", new_only=new_only).lists(top=10_000)
        for (src, time), own in list(lists.groupby(["src", "time"]))[::9]:
            past = events[events.time < time]
            bought = set(past.dst[(past.src == src) & (past.relation == "buys")]) if new_only else set()
            assert sorted(own.dst) == sorted(set(past.dst) - bought)


def test_it_is_predict_next_after_an_update_with_all_earlier_events(trained):
    model, later = trained
    replay, day = model.replay(later, "^views"), CUT + 6
    lists, events = (own[own.time == day] for own in (replay.lists(), replay.events))
    updated = DHGEEP.of(model.fitted).update(later[later.time < day])
    known = lists[updated.graph.find("item", lists.src) >= 0]
    expected = updated.predict("^views", known.src.unique(), next=True, at=day)
    assert len(known) and known.dst.tolist() == expected.dst.tolist()
    pairs = events[events.src.isin(known.src) & events["rank"].notna()]
    scores = updated.score("^views", pairs, next=True, at=day).score
    np.testing.assert_allclose(pairs.surprise, -np.log(scores), rtol=1e-5)


def test_neither_later_events_nor_the_order_of_rows_change_a_list(trained):
    model, later = trained
    day = CUT + 4
    other = later.assign(dst=later.dst.where(later.time < day, "0" + later.dst.iloc[::-1].to_numpy()))
    other = pd.concat([other, other[other.time > day].assign(relation="adds", src="newcomer")]).sample(
        frac=1, random_state=0
    )
    one, two = (model.replay(own).lists(200).query(f"time <= {day} and target == 'buys'") for own in (later, other))
    assert one.time.max() == day
    assert sorted(one.to_numpy().tolist()) == sorted(two.to_numpy().tolist())


def test_a_mirror_is_asked_under_its_own_name_and_breaking_it_later_changes_no_earlier_list():
    visits = shop(1200).assign(relation="visits", dst_type="user", time=np.arange(1200) // 20)
    hosts = visits.assign(relation="hosts", src=visits.dst, dst=visits.src)
    events = pd.concat([visits, hosts], ignore_index=True)
    model, later = (
        quick(TemporalGraph.from_events(events[events.time < CUT]), all_targets=True),
        events[events.time >= CUT],
    )
    assert model.graph.schema.reverses
    broken = later.assign(dst=later.dst.mask((later.time > 55) & (later.relation == "hosts"), "u1"))
    one, two = (model.replay(own).lists().query("time <= 55") for own in (later, broken))
    assert set(one.target) == {"visits", "^visits", "hosts", "^hosts"}
    assert one.equals(two)
    assert len(model.replay(broken).events) == 2 * len(broken)


def test_a_new_relation_between_new_types_is_asked_too(trained):
    model, later = trained
    more = table(follows="p0-q0@51 p1-q0@52 p0-q0@53")
    events = model.replay(pd.concat([later, more])).events.query("target == 'follows'")
    assert events["rank"].tolist() == [pd.NA, 1, 1]


def test_the_events_of_a_longer_path_are_the_pairs_of_one_time(demo):
    model, later = quick(demo.until(2021), "APA"), demo.to_events().query("time > 2021")
    writes = later.query("relation == 'writes'")
    pairs = writes.merge(writes, on=["dst", "time"]).query("src_x != src_y")[["src_x", "time", "src_y"]]
    replay = model.replay(later)
    assert set(map(tuple, replay.events[["src", "time", "dst"]].to_numpy())) == set(map(tuple, pairs.to_numpy()))
    assert replay.metrics.mrr[0] > 3 * replay.metrics.set_index("scorer").mrr["popularity"]


def test_recency_sees_other_relations_and_the_forecaster_learns_which_one_leads():
    rng = np.random.default_rng(0)
    users, times = rng.integers(100, size=2000), 10 * np.arange(2000)
    seen, passed = rng.integers(300, size=(2, 2000))
    parts = [("carts", seen, times), ("skips", passed, times), ("buys", seen, times + 1)]
    events = pd.concat(pd.DataFrame(dict(zip(COLUMNS, ["u", users, r, "i", i, t], strict=True))) for r, i, t in parts)
    model = quick(TemporalGraph.from_events(events[events.time < 16_000]), "buys")
    mrr = model.replay(events[events.time >= 16_000]).metrics.set_index("scorer").mrr
    assert mrr["repeat"] < 0.1 and 0.6 < mrr["recency"] < 0.85 and mrr["forecaster"] > 0.97


def test_only_events_after_the_models_are_asked(caplog):
    model = quick(graph_of(r="a0-b0@1 a0-b1@2 a1-b1@3"), "r")
    assert model.replay(table(r="a1-b1@3 a1-b0@4")).events.time.tolist() == [4]
    assert "1 events are no later than the model's last, at 3" in caplog.text
    for rows, fault in ((table(r="a1-b1@3"), "no event is later"), (table(s="a1-b1@4"), "no later event is of r")):
        with pytest.raises(InputError, match=fault):
            model.replay(rows)


def test_the_command_spells_times_as_the_file_does_and_leaves_the_model_alone(cli, tmp_path):
    events = shop(600).assign(time=lambda rows: pd.to_datetime(rows.time, unit="s").dt.strftime("%d.%m.%Y"))
    is_later = events.index >= events.index[events.time == events.time[500]][0]
    events[~is_later].to_csv("old.csv", index=False)
    events[is_later].assign(src=lambda rows: rows.src.replace("u1", "=1+1")).to_csv("new.csv", index=False)
    assert "held-out NDCG@10" in cli("train", "old.csv", "--all-targets", "--time-format", "%d.%m.%Y", *QUICK).err
    before = {file: file.read_bytes() for file in (tmp_path / "model").iterdir()}
    printed = cli("replay", "model", "new.csv", "--out", "out.csv", "--lists", "lists.parquet", "--top", 3, "--json")
    out, lists, facts = pd.read_csv("out.csv"), pd.read_parquet("lists.parquet"), json.loads(printed.out)
    assert list(out) == [*QUERY, "dst", "rank", "surprise"] and list(lists) == [*QUERY, "rank", "dst"]
    assert set(out.time) == set(lists.time) == set(events.time[is_later])
    assert "'=1+1" in set(out.src) and lists["rank"].max() == 3
    assert facts["answers"] == len(out) == 2 * is_later.sum()
    assert facts["results"][0]["mrr"] == pytest.approx((1 / out["rank"]).fillna(0).mean())
    assert {file: file.read_bytes() for file in (tmp_path / "model").iterdir()} == before
    assert "recency" in cli("replay", "model", "new.csv").out
    for wrong in (["--out", "new.csv"], ["--top", 3], ["--out", "a.csv", "--lists", "a.csv"]):
        assert cli("replay", "model", "new.csv", *wrong).status == 1
