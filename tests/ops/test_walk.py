import itertools
import textwrap

import numpy as np
import pytest
import torch
from helpers import graph_of, graphs, heterograph, python
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from dhgeep import InputError, TemporalGraph, random_walk
from dhgeep.ops import reference

PATHS = st.sampled_from(["r/^r", "s", "^s/r/static/^r", "s/^s"])


def star(times):
    return graph_of(r=" ".join(f"a0-b{leaf}@{time}" for leaf, time in enumerate(times)))


@given(graph=graphs(), path=PATHS, before=st.integers(-3, 8), after=st.integers(-3, 4), seed=st.integers(0, 99))
def test_matches_the_reference(graph, path, before, after, seed, device):
    starts = torch.arange(5, device=device).repeat(3)
    nodes, eids = random_walk(graph, starts, path, before=before, after=after, length=9, seed=seed, return_eids=True)
    steps = (graph.schema.path(path) * 9)[:9]
    for number, start in enumerate(starts.tolist()):
        edges = reference.walk(graph, steps, start, reference.Random.keyed(seed, number), before, after)
        padding = [-1] * (9 - len(edges))
        assert nodes[number].tolist() == [start, *(edge[1] for edge in edges), *padding]
        assert eids[number].tolist() == [edge[2] for edge in edges] + padding


@given(graphs(), PATHS, st.lists(st.integers(-3, 8), min_size=5, max_size=5), st.integers(1, 3))
def test_every_step_is_a_real_edge_strictly_before_the_bound(graph, path, bounds, recency):
    nodes, eids = random_walk(graph, range(5), path, before=bounds, length=8, recency=recency, return_eids=True)
    for walk, taken, bound in zip(nodes.tolist(), eids.tolist(), bounds, strict=True):
        for step, here, there, eid in zip(itertools.cycle(graph.schema.path(path)), walk, walk[1:], taken):
            if there < 0:
                assert here < 0 or all(time >= bound for time, _, _ in reference.row(graph, step, here))
                continue
            ends = [int(end) for end in graph.dgl.find_edges(eid, etype=step.relation)]
            assert ends == ([there, here] if step.reverse else [here, there])
            assert step.relation.name == "static" or graph.dgl.edges[step.relation].data["time"][eid] < bound


def test_steps_are_uniform_inside_the_window(device):
    starts = torch.zeros(30_000, dtype=torch.int64, device=device)
    counts = random_walk(star(range(10)), starts, "r", after=2, before=7)[:, 1].bincount(minlength=10).cpu()
    assert counts[:2].sum() == counts[7:].sum() == 0
    assert chisquare(counts[2:7]).pvalue > 1e-3


def test_recency_takes_the_latest_of_several_draws_and_treats_ties_alike():
    counts = random_walk(star([1, 2, 3, 3]), [0] * 32_000, "r", recency=2)[:, 1].bincount()
    assert chisquare(counts, np.array([1, 3, 6, 6]) * 2000).pvalue > 1e-3


def test_a_dead_end_stops_the_walk():
    graph = graph_of(works_at="u0-c0@1", makes="c1-p0@1 c1-p1@1")
    assert random_walk(graph, [0], "works_at/makes", before=2).tolist() == [[0, 0, -1]]


def test_an_isolated_node_has_an_empty_walk():
    graph = TemporalGraph.from_dgl(heterograph({("a", "r", "b"): ([0], [0], [1])}, {"a": 3, "b": 1}))
    assert random_walk(graph, [2], "r/^r", length=2).tolist() == [[2, -1, -1]]


@pytest.mark.parametrize("start", [2, -1, 2**40])
def test_a_start_out_of_range_names_the_type_the_id_and_the_range(start):
    with pytest.raises(InputError, match=f"no a node {start}: the valid range is 0 to 1"):
        random_walk(graph_of(r="a0-a1@1"), [start], "r")


def test_a_tie_with_the_query_is_invisible_at_every_hop():
    walks = random_walk(graph_of(r="u0-i0@4 u0-i1@5 u0-i2@5"), [0] * 50, "r/^r", before=5)
    assert walks.shape == (50, 31)
    assert (walks == 0).all()


def test_unsorted_rows():
    graph = graph_of(r="a0-b1@3 a0-b0@1", s="b0-a1@9")
    assert random_walk(graph, [0] * 20, "r/s", before=2, length=2).unique(dim=0).tolist() == [[0, 0, -1]]


@pytest.mark.parametrize("scale", [1, 10**9])
def test_close_times(scale):
    graph = star([1_700_000_000 * scale, 1_700_000_060 * scale])
    for before in (1_700_000_030 * scale, 1_700_000_000 * scale + 1):
        assert random_walk(graph, [0] * 50, "r", before=before)[:, 1].unique().tolist() == [0]


def test_threads_change_nothing_and_the_seed_does(threads):
    graph, starts = star([1] * 10), torch.zeros(100_000, dtype=torch.int64)
    walks = []
    for count, seed in ((1, 0), (8, 0), (8, 1)):
        threads(count)
        walks.append(random_walk(graph, starts, "r/^r", length=4, seed=seed))
    assert torch.equal(walks[0], walks[1])
    assert not torch.equal(walks[0], walks[2])


def test_forked_workers_finish_with_the_same_walks():
    script = """
        import torch, dhgeep
        graph = dhgeep.datasets.simulate(400)[0]
        def sample(seed):
            return dhgeep.random_walk(graph, torch.arange(50_000) % 50, "APA", length=4, seed=seed)
        torch.set_num_threads(4)
        here = [sample(seed) for seed in range(4)]
        loader = torch.utils.data.DataLoader(
            range(4), batch_size=None, collate_fn=sample, num_workers=2, multiprocessing_context="fork",
        )
        print(all(map(torch.equal, here, loader)))
    """
    assert python("-c", textwrap.dedent(script)).stdout == "True\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"length": 2}, "cannot repeat"),
        ({"length": -1}, "length must be"),
        ({"before": [1, 2, 3]}, "one for each"),
        ({"before": float("nan")}, "not a number"),
        ({"seed": -1}, "seed must be"),
        ({"nodes": [0.5]}, "integers"),
        ({"nodes": ["a0"]}, "graph.find"),
        ({"metapath": "r/^r", "nodes": [0] * 10_000, "length": 10**6}, "the limit is"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(InputError, match=message):
        random_walk(star([1]), **{"nodes": [0], "metapath": "r"} | arguments)


def test_no_nodes():
    assert random_walk(star([1]), [], "r/^r", before=[]).shape == (0, 31)
