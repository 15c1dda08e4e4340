import numpy as np
import pytest
import torch
from helpers import graph_of, graphs, heterograph
from hypothesis import given
from hypothesis import strategies as st

from dhgeep import TemporalGraph
from dhgeep.ops import reference
from dhgeep.ops.reach import Reach, Ties

HALF_LIVES = (8, 2, 0.5)


def reach(graph, paths, sources, given, before=100, budget=2048, frontier=64, device="cpu", **pool):
    ties = Ties(graph, graph.schema.steps, before, before, HALF_LIVES)
    op = Reach(ties, graph.schema.paths(paths), budget, frontier, torch.device(device))
    sources, given = (torch.tensor(nodes, dtype=torch.int32, device=device) for nodes in (sources, given))
    return [tensor.cpu() for tensor in op(sources, given, **pool)]


@given(graph=graphs(), before=st.integers(-3, 8))
def test_matches_the_exact_sums(graph, before, device):
    paths = ["r", "r/^r/r", "s/r/static", "^s/s/r", "r/^static"]
    candidates, mass = reach(graph, paths, range(5), [[]] * 5, before, device=device, found=5, repeats=5)
    for source in range(5):
        exact = [reference.reach(graph, path, source, before, before, HALF_LIVES) for path in graph.schema.paths(paths)]
        assert {node - 5 for node in candidates[source].tolist() if node >= 0} == set().union(*exact)
        for node, found in zip(candidates[source].tolist(), mass[source], strict=True):
            np.testing.assert_allclose(found, [ends.get(node - 5, np.zeros(8)) for ends in exact], rtol=1e-4)


@given(graphs(), st.integers(1, 3), st.integers(0, 3))
def test_pruned_mass_never_exceeds_the_exact_and_given_candidates_get_the_same(graph, frontier, spare):
    paths, everyone = ["s/^s", "r/^r/s/s"], [list(range(5))] * 5
    _, exact = reach(graph, paths, range(5), everyone)
    _, pruned = reach(graph, paths, range(5), everyone, budget=frontier + spare, frontier=frontier)
    found, mass = reach(graph, paths, range(5), [[]] * 5, budget=frontier + spare, frontier=frontier, found=4)
    assert (pruned <= exact * 1.0001).all()
    assert all(torch.equal(mass[row, place], pruned[row, found[row, place]]) for row, place in (found >= 0).nonzero())


def test_mass_worked_by_hand():
    _, mass = reach(graph_of(r="a0-b0@8 a0-b0@6 a0-b1@8 a0-b1@10"), ["r"], [0], [[1]], before=10)
    recent, old = np.array([1, 2**-0.25, 1 / 2, 1 / 16]), np.array([1, 2**-0.5, 1 / 4, 1 / 256])
    assert mass[0, 0, 0].tolist() == pytest.approx([*(recent + old), *((recent + old) / (2 * recent + old))], rel=1e-5)


def test_the_source_and_repeats_in_the_given_become_padding():
    candidates, _ = reach(graph_of(r="a0-a1@1 a0-a2@1"), ["r"], [0], [[1, 0, 1, -1]], found=2)
    assert candidates.tolist() == [[1, -1, -1, -1, 2, -1]]


def test_past_partners_leave_room_for_new_ones():
    graph = graph_of(r=" ".join(f"a0-b{i}@1" for i in range(6)), s="a0-b6@1 a0-b7@1 a0-b8@1 a0-b9@1")
    candidates, _ = reach(graph, ["r", "s"], [0], [[]], found=5, repeats=2)
    assert (candidates <= 6).sum() == 2


def test_a_hub_costs_no_more_than_the_budget_and_its_strongest_ties_are_kept():
    fans = np.arange(50_000)
    graph = TemporalGraph.from_dgl(heterograph({("a", "r", "b"): (fans, 0 * fans, fans // 1000)}))
    candidates, _ = reach(graph, ["r/^r"], [0], [[]], before=50, budget=100, found=500, repeats=500)
    assert (candidates >= 0).sum() == 100
    assert candidates[candidates >= 0].min() >= 49_000


def test_threads_change_nothing(demo, threads):
    results = []
    for count in (1, 4):
        threads(count)
        results.append(reach(demo, ["APA", "APCPA"], range(200), [[0]] * 200, before=2025, found=30, repeats=10))
    assert all(map(torch.equal, *results))


def test_single_events_weigh_as_in_their_ties():
    graph = graph_of(r="a0-b0@1 a0-b0@3 a0-b0@5")
    ties = Ties(graph, graph.schema.steps, 5, 7, (4, 2, 1))
    weights = ties.event_weights(np.arange(3))
    expected = [[1, 2**-1.5, 2**-3, 2**-6], [1, 2**-1, 2**-2, 2**-4], [0, 0, 0, 0]]
    np.testing.assert_allclose(weights, expected, rtol=1e-5)
    np.testing.assert_allclose(weights.sum(0), ties.totals[0], rtol=1e-6)
