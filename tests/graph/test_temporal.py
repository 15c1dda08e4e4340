import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TYPES, graph_of, heterograph

from dhgeep import InputError, TemporalGraph, random_walk
from dhgeep._runtime.backend import dgl
from dhgeep.graph.merge import extended
from dhgeep.graph.mirrors import find_mirrors

BUYS, BRAND = ("user", "buys", "item"), ("item", "has", "brand")
EDGES = {BUYS: ([1, 0, 0], [0, 2, 1], [3.5, 1.25, 2.0]), BRAND: ([0, 1], [0, 0], None)}


@pytest.mark.parametrize("idtype", [torch.int32, torch.int64])
def test_from_dgl_keeps_numbers_and_leaves_the_users_graph_alone(idtype):
    theirs = heterograph(EDGES, idtype=idtype, field="when")
    graph = TemporalGraph.from_dgl(theirs, time="when")
    assert [end.tolist() for end in graph.dgl.edges(etype="buys")] == [[1, 0, 0], [0, 2, 1]]
    assert graph.dgl.edges["buys"].data["time"].tolist() == [3.5, 1.25, 2.0]
    assert random_walk(graph, [0, 0, 1], "buys/has", before=[1.25, 1.3, 4]).tolist() == [
        [0, -1, -1],
        [0, 2, -1],
        [1, 0, 0],
    ]
    assert (theirs.idtype, list(theirs.edges["buys"].data), theirs.formats()["created"]) == (idtype, ["when"], ["coo"])


def test_from_dgl_names_a_missing_time_field():
    with pytest.raises(InputError, match="no relation has the edge feature 'time'"):
        TemporalGraph.from_dgl(heterograph(EDGES, field="when"))


@pytest.mark.parametrize("with_times", [True, False])
def test_a_reverse_that_the_user_added_is_not_counted_twice_or_leaked(with_times):
    graph = TemporalGraph.from_dgl(dgl.AddReverse(copy_edata=with_times)(heterograph(EDGES)))
    assert graph.num_events == 5
    assert graph.schema.path(["buys", "rev_buys"]) == graph.schema.path("buys/^buys")
    assert random_walk(graph, [0], "rev_buys", before=3).tolist() == [[0, -1]]
    assert graph.until(3).counts["user"] == 1


def test_until_keeps_its_time_and_drops_nodes_that_only_later_events_mention():
    graph = graph_of(r="a0-b0@9 a1-b1@5 a1-b2@6").until(5)
    assert graph.to_events()[["src", "dst", "time"]].to_numpy().tolist() == [["a1", "b1", 5]]
    assert graph.counts == {"a": 1, "b": 1}


def test_the_index_takes_32_bytes_an_edge(demo):
    assert demo.index().entries.nbytes == 32 * demo.num_events


def test_a_graph_can_be_sent_to_a_spawned_worker(demo):
    walks = random_walk(demo, range(50), "APA")
    assert torch.equal(random_walk(pickle.loads(pickle.dumps(demo)), range(50), "APA"), walks)


def test_the_index_follows_its_tensors_into_shared_memory():
    graph = graph_of(r="a0-b0@1")
    assert random_walk(graph, [0], "r").tolist() == [[0, 0]]
    graph.index().entries.share_memory_()[:, 0] = 9
    assert random_walk(graph, [0], "r", before=5).tolist() == [[0, -1]]


def test_a_graph_past_the_limits_is_refused_before_anything_is_allocated():
    huge = heterograph({BUYS: ([0], [0], [1])}, {"user": 2**40, "item": 1})
    with pytest.raises(InputError, match="nodes; the limit is 2,147,483,647"):
        TemporalGraph.from_dgl(huge)


def test_extending_appends_ids_and_counts_an_overlap_once():
    graph = extended(
        graph_of(r="a1-b0@1 a1-b0@2 a1-b0@2"), graph_of(r="a1-b0@2 a1-b0@2 a1-b0@2 a0-b0@0 a0-b0@0", s="b0-c0@3")
    )
    assert graph.ids["a"].to_pylist() == ["a1", "a0"]
    assert graph.to_events().time.tolist() == [1, 2, 2, 2, 0, 0, 3]


def test_a_mirror_in_another_id_space_is_found():
    graph = TemporalGraph.from_dgl(
        heterograph(
            {
                ("a", "writes", "p"): ([0, 1], [2, 3], [5, 6]),
                ("p", "cites", "p"): ([3, 2], [1, 0], [6, 5]),
                ("p", "x", "p"): ([3, 2], [0, 1], [6, 5]),
            }
        )
    )
    assert [[r.name for r in group] for group in find_mirrors(graph.ids, graph.edges)] == [["writes", "cites"]]


FOLLOWS = ("user", "follows", "user")


@pytest.mark.parametrize(
    "transform",
    [
        dgl.AddReverse(),
        dgl.AddReverse(copy_edata=True),
        dgl.AddReverse(sym_new_etype=True),
        lambda graph: dgl.add_reverse_edges(graph, copy_edata=True),
        dgl.Compose([dgl.AddReverse(), dgl.AddSelfLoop(allow_duplicate=True)]),
    ],
)
def test_reverses_and_loops_within_one_type_are_not_events(transform):
    edges = ([0, 1, 3], [1, 2, 3], [900, 10, 20])
    graph = TemporalGraph.from_dgl(transform(heterograph({FOLLOWS: edges})))
    read = graph.edges[FOLLOWS]
    assert (read.src.tolist(), read.dst.tolist(), read.time.tolist()) == edges
    assert random_walk(graph, [1], "^follows", before=50, length=1).tolist() == [[1, -1]]


def test_untimed_reverses_that_cannot_be_told_apart_are_refused():
    nodes = list(range(30))
    shuffled = dgl.AddReverse()(heterograph({FOLLOWS: (nodes, [n + 1 for n in nodes], [n + 5 for n in nodes])}))
    for edited in (dgl.reorder_graph(shuffled, edge_permute_algo="dst"), dgl.remove_edges(shuffled, [3, 40, 41])):
        with pytest.raises(InputError, match="reverses of time 0"):
            TemporalGraph.from_dgl(edited)
    both = dgl.AddReverse()(heterograph(EDGES))
    assert TemporalGraph.from_dgl(dgl.remove_edges(both, [0], "rev_buys")).num_events == 5
    with pytest.raises(InputError, match="rev_buys has no times"):
        TemporalGraph.from_dgl(dgl.remove_edges(both, [0], "buys"))


def test_times_of_any_type_of_number():
    graph = heterograph({BUYS: ([0, 1], [0, 0], [1, 2]), BRAND: ([0], [0], [2**53 + 1])})
    graph.edges["buys"].data["time"] = torch.tensor([3, 200], dtype=torch.bfloat16)
    read = TemporalGraph.from_dgl(graph)
    assert sorted(read.ticks()) == [3, 200, 2**53 + 1]
    assert random_walk(read, [0, 1], "buys", before=torch.tensor([4, 4]).bfloat16()).tolist() == [[0, 0], [1, -1]]


@pytest.mark.parametrize("kind", ["nanoseconds", "float32", "rounded to float32"])
def test_no_event_is_before_its_own_time_as_a_float(kind):
    rng, nodes = np.random.default_rng(0), np.arange(200)
    times = {
        "nanoseconds": pd.to_datetime(rng.integers(17 * 10**17, 18 * 10**17, 200)),
        "float32": rng.uniform(0, 100, 200).round(2).astype(np.float32),
        "rounded to float32": rng.integers(17 * 10**8, 18 * 10**8, 200),
    }[kind]
    graph = TemporalGraph.from_events(pd.DataFrame({"src": nodes, "dst": nodes, "time": times}), **TYPES)
    (src, _), own = graph.dgl.edges(), graph.dgl.edata["time"]
    bounds = {"nanoseconds": own, "float32": own.float().tolist(), "rounded to float32": own.float()}[kind]
    assert (random_walk(graph, src, "links", before=bounds)[:, 1] == -1).all()
    assert (random_walk(graph, src, "links", before=own * (1 + 1e-6) + 1e-3)[:, 1] >= 0).all()
