"""An update stores what it was given: under the right relation, on the model's clock, and once."""

import logging
from pathlib import Path

import pandas as pd
import pytest
from helpers import QUICK, TYPES, graph_of, quick, rows_of, same_weights, shop, sizes, table

import dhgeep
from dhgeep import DHGEEP, Columns, InputError, TemporalGraph

ROW = "src,dst,time\nu{0},i1,{0}\n"


def entry(file, relation):
    return f"[[events]]\nfile = '{file}'\nrelation = '{relation}'\nsrc_type = 'user'\ndst_type = 'item'\n"


@pytest.fixture
def train(cli, write):
    """Trains on files of one layout, given as {relation: name}."""

    def on(**files):
        for file in files.values():
            write(file, ROW.format(1))
        write("shop.toml", "".join(entry(file, relation) for relation, file in files.items()))
        assert cli("train", "shop.toml", *QUICK).status == 0

    return on


def saved_sizes():
    return sizes(DHGEEP.load("model").graph)


@pytest.mark.parametrize(
    ("buys", "views", "later"),
    [
        ("buys/2024.csv", "views/2024.csv", "views/2025.csv"),
        ("a/events.csv", "b/events.csv", "b/2025/events.csv"),
        ("orders.csv", "clicks.csv", "incoming/2025-01-clicks.csv"),
        ("orders.csv", "clicks.csv", "Views_2025.csv"),
        ("orders.csv", "orders_seen.csv", "orders-july-seen.csv"),
        ("shop.orders.csv", "shop.clicks.csv", "shop.clicks.2025.csv"),
        ("reviews.csv", "views.csv", "views2.csv"),
    ],
)
def test_a_file_continues_the_input_that_its_path_names(cli, write, train, buys, views, later):
    train(buys=buys, views=views)
    run = cli("update", "model", write(later, ROW.format(2)))
    assert run.err == "took in 1 new events and 1 new nodes; events: 1 views; nodes: 1 user\n"
    assert saved_sizes() == {"buys": 1, "views": 2}


@pytest.mark.parametrize("later", ["2025.csv", "buys-and-views.csv"])
def test_an_uncertain_relation_is_refused_and_an_option_names_it(cli, write, train, later):
    train(buys="buys/2024.csv", views="views/2024.csv")
    write(later, ROW.format(2))
    assert "choose from buys, views with --relation" in cli("update", "model", later).err
    assert cli("update", "model", later, "--relation", "views").status == 0
    assert saved_sizes() == {"buys": 1, "views": 2}


def test_a_folder_may_bring_files_of_several_inputs(cli, write, train):
    train(buys="buys.csv", views="views.csv")
    (
        write("new/buys-1.csv", ROW.format(2)),
        write("new/views-1.csv", ROW.format(3)),
        write("new/views-2.csv", ROW.format(4)),
    )
    assert cli("update", "model", "new").status == 0
    assert saved_sizes() == {"buys": 2, "views": 3}


def test_a_new_relation_is_named_once_and_then_known(cli, write, train):
    train(buys="buys.csv")
    assert (
        "1 returns (a new relation"
        in cli("update", "model", write("returns.csv", ROW.format(2)), "--relation", "returns").err
    )
    assert cli("update", "model", write("returns-2.csv", ROW.format(3))).status == 0
    assert "--relation" in cli("update", "model", write("tonight.csv", ROW.format(4))).err
    assert saved_sizes() == {"buys": 1, "returns": 2}


def test_a_file_with_the_name_of_one_relation_and_the_columns_of_another(cli, write, train):
    train(buys="buys.csv")
    table(views="user1-item1@2").to_csv("all.csv", index=False)
    cli("update", "model", "all.csv")
    assert "columns of buys and the name of views" in cli("update", "model", write("views.csv", ROW.format(3))).err


def test_frames_of_one_layout_are_not_taken_for_one():
    frames = [pd.DataFrame({"src": ["a"], "dst": "x", "time": time}) for time in (1, 2, 3)]
    tables = [(frame, Columns(relation=name, **TYPES)) for frame, name in zip(frames, ["buys", "views"], strict=False)]
    model = quick(TemporalGraph.from_tables(tables))
    with pytest.raises(InputError, match="--relation"):
        model.update(frames[2])
    assert sizes(model.update(frames[2], relation="views").graph) == {"buys": 1, "views": 2}


def test_a_table_that_names_its_relations_is_taken_at_its_word(read):
    model = quick(read(ROW.format(1), relation="buys", **TYPES))
    model.update(table(returns="user1-item1@2", tagged="item1-tag1@3"))
    model.update(pd.DataFrame({"src": ["u1"], "relation": "likes", "dst": "i1", "time": 4}))
    found = {(row[0], row[2], row[3]) for row in rows_of(model.graph)}
    assert found == {("user", name, "item") for name in ("buys", "returns", "likes")} | {("item", "tagged", "tag")}


def test_a_column_that_training_overrode_stays_overridden():
    model = quick(TemporalGraph.from_events(table(buys="u0-i0@1", views="u0-i1@2"), relation="any"))
    assert sizes(model.update(table(views="u0-i2@3")).graph) == {"any": 3}


def test_columns_given_by_place_are_found_by_name_later(read, write):
    model = quick(read("who,what,when\na,x,1\n", src=1, dst=2, time=3, **TYPES))
    assert model.update(write("2.csv", "what,who,when\nx,a,2\n")).graph.counts == {"item": 1, "user": 1}


def test_names_in_another_case_are_the_same_relation_and_types():
    later = table(Buys="u1-i0@2").assign(src_type="U")
    graph = quick(graph_of(buys="u0-i0@1")).update(later).graph
    assert (sizes(graph), graph.counts) == ({"buys": 2}, {"i": 1, "u": 2})


def edges(count, backwards=False):
    return " ".join(f"a{n + backwards}-a{n + 1 - backwards}@2" for n in range(count))


@pytest.mark.parametrize("count", [1, 30])
@pytest.mark.parametrize("later", ["apologises", "attacks"])
def test_two_relations_that_mirror_each_other_by_chance_stay_two(count, later):
    first = table(attacks=edges(count), apologises=edges(count, backwards=True))
    model = quick(TemporalGraph.from_events(first))
    assert len(model.graph.edges) == (2 if count == 1 else 1)
    model.update(more := table(**{later: "a52-a53@9"}))
    assert rows_of(model.graph) == sorted(map(tuple, pd.concat([first, more]).to_numpy().tolist()), key=str)


def test_a_mirror_whose_rows_go_on_mirroring_stays_one_relation():
    model = quick(graph_of(cites=edges(30), quoted=edges(30, backwards=True)))
    assert sizes(model.update([table(quoted="a53-a52@9"), table(cites="a52-a53@9")]).graph) == {"cites": 31}


@pytest.mark.parametrize("overlap", [None, False])
@pytest.mark.parametrize("trained_with_both", [True, False])
def test_a_purchase_written_both_ways_is_one_event(overlap, trained_with_both):
    model = quick(graph_of(buys="u0-i0@1", **({"bought_by": "i0-u0@1"} if trained_with_both else {})))
    assert sizes(model.update(table(buys="u1-i0@2", bought_by="i0-u1@2"), overlap=overlap).graph) == {"buys": 2}
    assert rows_of(model.update(table(bought_by="i0-u2@3"), overlap=overlap).graph)[2] == (
        "u",
        "u2",
        "buys",
        "i",
        "i0",
        3,
    )


def test_a_test_file_with_both_ways_asks_every_row(cli):
    events = shop(300)
    backwards = events.assign(src_type="item", src=events.dst, relation="bought_by", dst_type="user", dst=events.src)
    for name, rows in (("train", slice(250)), ("test", slice(250, None))):
        pd.concat([events[rows], backwards[rows]]).to_csv(f"{name}.csv", index=False)
    assert "tested on 100." in (out := cli("evaluate", "train.csv", "--test", "test.csv", *QUICK).out)
    assert "200 queries" in out


def times_after(first, later, **options):
    def frame(times):
        return pd.DataFrame({"src": "a", "dst": "x", "time": times})

    model = quick(TemporalGraph.from_events(frame(first), **TYPES, **options))
    return model.update(frame(later)).graph.to_events().time.tolist()[len(first) :]


def test_the_models_clock_reads_later_times():
    assert times_after([19_000_000, 19_995_000], [20010512]) == [20010512]
    assert times_after([10, 1400], [1600]) == [1600]
    assert times_after([2.8e8, 2.9e8], [3.1e8]) == [3.1e8]
    assert times_after([2e8, 2.9e8], [3.1e8], time_format="ms") == [3.1e8]
    assert times_after([1_700_000_000], [1_700_000_001_500]) == [1_700_000_001.5]
    assert times_after(["13/02/2024"], ["01/03/2024"], time_format="%d/%m/%Y") == ["01/03/2024"]
    assert times_after(["13/02/2024"], ["2024-03-01"], time_format="%d/%m/%Y") == ["01/03/2024"]
    assert times_after([202310, 202311, 202312, 202401, 202402, 202403], [202404]) == ["202404"]


@pytest.mark.parametrize(("first", "later"), [(1_700_000_000, 20240101), (2020, 20240101), (100, 1_700_000_000)])
def test_later_numbers_of_another_kind_are_refused(first, later):
    with pytest.raises(InputError, match=r"cannot be mixed.*--time-format"):
        times_after([first], [later])


def test_the_advice_for_a_gap_works(cli, write, train):
    train(buys="buys.csv")
    for text in ("src,dst,time\nu1,,2\nu1,i1,3\n", "src,dst,time\nu1,i1,\n"):
        assert "--skip-missing" in cli("update", "model", write("new.csv", text)).err
        assert cli("update", "model", "new.csv", "--skip-missing").status == 0
    assert saved_sizes() == {"buys": 2}
    Path("buys.csv").write_text("src,dst,time\nu1,,2\nu1,i1,3\n")
    assert "--skip-missing" in cli("inspect", "shop.toml").err
    assert cli("inspect", "shop.toml", "--skip-missing").status == 0


def test_a_second_purchase_of_a_day_is_not_taken_for_an_overlap():
    model, later = quick(graph_of(buys="u0-i0@1 u1-i0@1 u2-i0@1")), table(buys="u0-i0@1 u3-i0@1")
    with pytest.raises(InputError, match=r"1 of the new buys rows repeat.*--overlap.*--no-overlap"):
        model.update(later)
    assert model.update(later, overlap=False).graph.num_events == 5
    assert model.update(later).graph.num_events == 5  # the same file again


def test_update_says_what_went_where_from_python_too(caplog):
    model = quick(graph_of(buys="u0-i0@1", views="u0-i0@1"))
    with caplog.at_level(logging.INFO, "dhgeep"):
        model.update(table(buys="u0-i0@1 u1-i1@2 u2-i1@2", views="u1-i1@2"))
    assert caplog.messages[-1:] == [
        "took in 3 new events and 3 new nodes; events: 2 buys, 1 views; nodes: 1 i, 2 u; rows that repeat an event: 1"
    ]


def test_a_decay_of_the_users_own_is_used_again_or_asked_for(tmp_path):
    graph, later, calls = TemporalGraph.from_events(shop(200)[:150]), shop(200)[150:], []

    def power_law():
        def decay(delta, age):
            calls.append(age)
            return (1 + age) ** -delta

        return dhgeep.HawkesIntensity(len(graph.metapaths), 3, decay=decay)

    model = quick(graph, intensity=power_law())
    model.save(tmp_path / "m")
    calls.clear()
    model.update(later)
    assert calls
    loaded = DHGEEP.load(tmp_path / "m", device="cpu")
    with pytest.raises(InputError, match="intensity="):
        loaded.update(later)
    assert same_weights(model, loaded.update(later, intensity=power_law()))


@pytest.mark.parametrize("later", ["views.csv", "views/2025.csv", "cancelled_orders.csv", "shop.unlikes.csv"])
def test_a_file_that_is_named_for_another_kind_of_event_is_refused(cli, write, train, later):
    train(buys="orders.csv")
    assert "--relation" in cli("update", "model", write(later, ROW.format(2))).err
    assert saved_sizes() == {"buys": 1}


def test_a_new_relation_does_not_inherit_a_condition(read):
    model = quick(read("src,dst,time,q\na,x,1,5\n", where="q > 0", relation="buys", **TYPES))
    later = pd.DataFrame({"src": ["a"], "dst": "x", "time": 2, "q": -1})
    assert sizes(model.update(later, relation="returns").graph) == {"buys": 1, "returns": 1}


def test_a_passive_name_is_the_reverse_of_its_own_verb_alone():
    model = quick(graph_of(views="u0-i0@5", returned_by="i0-u0@5"))
    assert sizes(model.update(table(returned_by="i9-u3@9")).graph) == {"returned_by": 2, "views": 1}


def test_a_named_reverse_may_lack_rows_or_come_later():
    graph = graph_of(buys="u0-i0@1 u1-i0@2 u2-i0@3", bought_by="i0-u0@1 i0-u1@2 i0-u3@4")
    assert sizes(graph) == {"buys": 4}
    model = quick(graph).update(table(buys="u5-i0@6"), overlap=False)
    assert sizes(model.update(table(bought_by="i0-u5@6"), overlap=False).graph) == {"buys": 5}
    assert sizes(graph_of(buys="u0-i0@1 u1-i0@2", bought_by="i0-u0")) == {"buys": 2}
