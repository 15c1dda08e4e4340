import numpy as np
import pandas as pd
import pytest
import torch
from helpers import graph_of, graphs, heterograph, shop
from hypothesis import given
from hypothesis import strategies as st

from dhgeep import TemporalGraph
from dhgeep.io.clock import STATIC
from dhgeep.ops import reference
from dhgeep.ops.evidence import SUCCESSION_SENSITIVITY, Evidence, Limits, Pools, Queries, compress_
from dhgeep.ops.timeline import Timeline

HALF_LIVES = (8, 2, 0.5)
WIDE = {
    "budget": 2048,
    "side_budget": 2048,
    "frontier": 64,
    "deep_frontier": 64,
    "side_frontier": 64,
    "transit": 64,
    "pool": 5,
    "popular": 0,
    "repeats": 5,
    "ties": 64,
    "scanned": 256,
    "board": 8,
    "smoothing": 0,
}
TIMES = st.lists(st.integers(-3, 8), min_size=5, max_size=5)


def pattern(graph, text):
    return tuple(None if step == "*" else graph.schema.path(step)[0] for step in text.split("/"))


def gather(graph, paths, sources, times=100, given=None, device="cpu", **limits):
    """The first path is the target. Nodes are numbered across all types."""
    patterns = [[pattern(graph, path) for path in paths]]
    op = Evidence(Timeline(graph, HALF_LIVES), patterns, Limits(**WIDE | limits), torch.device(device))
    sources = torch.tensor(sources, dtype=torch.int32, device=device)
    times = torch.tensor(times, device=device).expand(len(sources)).contiguous()
    given = None if given is None else torch.tensor(given, dtype=torch.int32, device=device)
    return Pools(*(field.cpu() for field in op(Queries(sources, 0 * sources, times), given)))


def named(node):
    return "ab"[node // 5], node % 5


def test_lists_longer_than_a_warp_match_the_exact_sums(device):
    graph = TemporalGraph.from_dgl(heterograph({("a", "r", "b"): np.random.default_rng(0).integers(70, size=(3, 500))}))
    wide = {"pool": 70, "frontier": 70, "deep_frontier": 70, "seeds": 32, "peers": 128, "reach": 32}
    pools = gather(graph, ["r", "r/^r/r"], [3], 60, device=device, **wide)
    exact = reference.ExactEvidence(graph, 60, HALF_LIVES)
    mass, successors = (
        exact.mass(("a", 3), pattern(graph, "r/^r/r")),
        exact.succession(("a", 3), *pattern(graph, "r"), 32),
    )
    pool = [("b", node - 70) for node in pools.candidates[0].tolist() if node >= 0]
    assert len(set(pool)) == len(pool) and set(pool) >= set(mass) and len(mass) > 40
    for place, candidate in enumerate(pool):
        np.testing.assert_allclose(pools.mass[0, place, 1, :2], mass.get(candidate, np.zeros(8))[:2], rtol=2e-4)
        expected = np.log1p(SUCCESSION_SENSITIVITY * successors.get(candidate, np.zeros(16))).flatten()
        np.testing.assert_allclose(pools.more_pairs[0, place], expected, rtol=2e-4, atol=1e-5)


@given(graph=graphs(), times=TIMES, target=st.sampled_from(["r", "s", "s/r"]))
def test_each_query_matches_the_exact_sums_at_its_own_time(graph, times, target, device):
    ends = {"r": ["r/^r/r", "s/r/static", "^s/*/r"], "s": ["^s", "r/^r"]}[target[-1]]
    paths, steps = [target, "*", "*/*", "*/*/*", *ends], graph.schema.path(target)
    pools = gather(graph, paths, range(5), times, device=device)
    for source, now in enumerate(times):
        exact, node = reference.ExactEvidence(graph, now, HALF_LIVES), named(source)
        masses = [exact.mass(node, pattern(graph, path)) for path in paths]
        pool = [named(candidate) for candidate in pools.candidates[source].tolist() if candidate >= 0]
        assert len(set(pool)) == len(pool) and node not in pool
        assert set(pool) >= {end for own in masses for end in own if end[0] == steps[-1].end}
        for candidate, found in zip(pool, pools.pairs[source], strict=False):
            expected = [own.get(candidate, np.zeros(8)) for own in masses]
            expected += [exact.activity(candidate, steps[-1].flipped()), exact.activity(candidate, None)]
            np.testing.assert_allclose(found, np.concatenate(expected), rtol=2e-4, atol=1e-9)
        expected = exact.activity(node, steps[0]) + exact.activity(node, None)
        np.testing.assert_allclose(pools.sources[source, 0, :16], expected, rtol=2e-4, atol=1e-9)

        tokens = {tie: own for tie, own in exact.tokens(node, steps).items() if tie[1] in pool}
        for (place, arc, _), found in zip(pools.token_keys[source].tolist(), pools.tokens[source], strict=True):
            if place >= 0:
                np.testing.assert_allclose(found, tokens.pop((graph.schema.steps[arc], pool[place])), 2e-4, 1e-9)
        assert not tokens


@given(graph=graphs(), times=TIMES, target=st.sampled_from(["r", "s", "^s"]))
def test_succession_matches_the_exact_sums(graph, times, target, device):
    pools = gather(graph, [target], range(5), times, device=device, seeds=32, peers=128, reach=32)
    for source, now in enumerate(times):
        exact = reference.ExactEvidence(graph, now, HALF_LIVES).succession(named(source), *pattern(graph, target), 32)
        pool = [named(candidate) for candidate in pools.candidates[source].tolist() if candidate >= 0]
        assert set(pool) >= set(exact) - {named(source)}
        for candidate, found in zip(pool, pools.more_pairs[source], strict=False):
            expected = np.log1p(SUCCESSION_SENSITIVITY * exact.get(candidate, np.zeros(16))).flatten()
            np.testing.assert_allclose(found, expected, rtol=2e-4, atol=1e-5)


@given(graphs(), st.integers(-3, 8), st.data())
def test_running_means_of_values_are_those_of_the_events_so_far(graph, now, data):
    edges, timeline = graph.edges["a", "r", "b"], Timeline(graph, HALF_LIVES)
    some = st.lists(st.sampled_from([np.nan, -1, 0.25, 1]), min_size=len(edges), max_size=len(edges))
    values, (arc,) = np.array(data.draw(some)), graph.schema.arcs(graph.schema.path("r"))
    sums = timeline.value_sums([values if own == arc else None for own in range(len(graph.schema.steps))])
    past = pd.DataFrame({"src": edges.src, "dst": edges.dst + 5, "time": edges.time, "value": values})
    past = past[past.time < now].dropna()

    def latest_and_mean(rows):
        return [rows.value[rows.time == rows.time.max()].mean(), rows.value.mean()]

    sources, partners = torch.arange(5, dtype=torch.int32), torch.arange(5, 10, dtype=torch.int32)
    asked = sources[:, None], torch.tensor(arc, dtype=torch.int32), torch.tensor(now)
    of_rows, of_ties = sums[timeline.last_slots(*asked)], sums[timeline.last_slots(*asked, partners)]
    for source in range(5):
        row = past[past.src == source]
        np.testing.assert_allclose(of_rows[source, 0, [2, 4, 5]], [*latest_and_mean(row), len(row)], atol=1e-6)
        expected = [latest_and_mean(row[row.dst == partner]) for partner in range(5, 10)]
        np.testing.assert_allclose(of_ties[source, :, :2], expected, atol=1e-6)


@given(graphs(), st.integers(-3, 8))
def test_the_latest_events_are_those_before_the_time_latest_first(graph, now):
    timeline, exact = Timeline(graph, HALF_LIVES), reference.ExactEvidence(graph, now, HALF_LIVES)
    slots = timeline.latest(torch.arange(10, dtype=torch.int32), torch.full((10,), now), 4).numpy()
    for node, own in enumerate(slots):
        expected = [time for time, _, _ in exact.events(named(node), None)][::-1][:4]
        assert timeline.times[own[own >= 0]].tolist() == expected


def figures(pools):
    """Without what the op leaves unwritten."""
    return [
        *pools[:3],
        pools.tokens[pools.token_keys[..., 0] >= 0],
        pools.token_keys[pools.token_keys[..., 0] >= 0][:, :2],
        pools.more_pairs,
        pools.more_sources,
    ]


@given(graphs(), st.integers(-2, 7), st.integers(1, 4), st.randoms(use_true_random=False))
def test_nothing_depends_on_events_from_its_time_on_or_on_the_order_of_rows(graph, now, budget, random):
    def changed(edges):
        rows = edges.take(np.array(random.sample(range(len(edges)), len(edges))))
        if rows.time is None:
            return rows.src, rows.dst, None
        return rows.src, np.where(rows.time < now, rows.dst, (rows.dst + 1) % 5), rows.time + (rows.time > now)

    def everyone_has_a_static_edge(edges):
        return TemporalGraph.from_dgl(heterograph(edges | {("a", "is", "b"): (range(5), range(5), None)}))

    one = everyone_has_a_static_edge({r: (e.src, e.dst, e.time) for r, e in graph.edges.items()})
    other = everyone_has_a_static_edge({relation: changed(edges) for relation, edges in graph.edges.items()})
    if one.schema.relations == other.schema.relations:  # else one was taken for another's reverse
        tight = {"budget": budget, "frontier": 1, "pool": 3, "popular": 1, "ties": 2, "board": 2}
        tight |= {"seeds": 2, "peers": 2, "reach": 1}
        found = [figures(gather(own, ["r", "*", "*/*/r"], range(5), now, **tight)) for own in (one, other)]
        assert all(map(torch.equal, *found))


@given(graphs(), st.integers(1, 3), st.integers(0, 3))
def test_pruned_mass_never_exceeds_the_exact_and_given_candidates_get_the_same(graph, frontier, spare):
    paths, everyone = ["s/^s", "r/^r/s/s", "*/*"], [list(range(5))] * 5
    tight = {"budget": frontier + spare, "frontier": frontier}
    exact, pruned = (gather(graph, paths, range(5), given=everyone, **limits) for limits in ({}, tight))
    assert (pruned.mass <= exact.mass * 1.0001).all()
    found = gather(graph, paths, range(5), pool=3, **tight)
    for row, place in (found.candidates >= 0).nonzero():
        assert torch.equal(found.pairs[row, place], pruned.pairs[row, found.candidates[row, place]])
    assert torch.equal(found.sources, pruned.sources)


def test_mass_worked_by_hand():
    mass = gather(graph_of(r="a0-b0@8 a0-b0@6 a0-b1@8 a0-b1@10"), ["r"], [0], 10, [[1]]).mass
    recent, old = np.array([1, 2**-0.25, 1 / 2, 1 / 16]), np.array([1, 2**-0.5, 1 / 4, 1 / 256])
    assert mass[0, 0, 0].tolist() == pytest.approx([*(recent + old), *((recent + old) / (2 * recent + old))], rel=1e-5)


def test_chances_outlast_any_silence_unless_they_are_smoothed(device):
    mass = gather(graph_of(r="a0-b0@1 a0-b1@1"), ["r"], [0], 10**15, [[1]], device).mass
    assert mass[0, 0, 0].tolist() == pytest.approx([1, 0, 0, 0, 0.5, 0.5, 0.5, 0.5])
    pools, left = (
        gather(graph_of(r="a0-b0@1 a0-b1@1"), ["r"], [0], 3, [[1]], smoothing=1),
        2 ** (-2 / np.array(HALF_LIVES)),
    )
    for chances in (pools.mass[0, 0, 0, 4:], pools.tokens[0, 0, 4:8]):
        assert chances.tolist() == pytest.approx([0.5, *left / (2 * left + 1)], rel=1e-5)


def test_the_source_other_types_and_repeats_in_the_given_become_padding():
    pools = gather(graph_of(r="a0-a1@1 a0-a2@1", s="a0-b0@1"), ["r"], [0], given=[[1, 0, 1, -1, 3, 2]])
    assert pools.candidates.tolist() == [[1, -1, -1, -1, -1, 2]]


def test_past_partners_leave_room_for_new_ones():
    graph = graph_of(r=" ".join(f"a0-b{i}@1" for i in range(6)), s="a0-b6@1 a0-b7@1 a0-b8@1 a0-b9@1")
    assert (gather(graph, ["r", "s"], [0], repeats=2).candidates <= 6).sum() == 2


def test_the_pool_has_the_popular_of_its_own_time_and_no_node_from_later():
    graph = graph_of(r="a1-b0@1 a1-b1@1 a2-b1@1 a0-b2@20 a1-b3@21 a2-b3@21 a3-b3@21 a3-b4@30")
    pools = gather(graph, ["r"], [0] * 4, [1, 2, 22, 31], pool=6, popular=1).candidates - 4
    assert pools[1:, 0].tolist() == [1, 3, 4]
    assert [sorted(pool[pool >= 0].tolist()) for pool in pools] == [[], [0, 1], [0, 1, 2, 3], [0, 1, 2, 3, 4]]


def test_a_leaderboard_is_the_exact_order_at_its_time():
    graph = TemporalGraph.from_events(shop(2000))
    half_lives = np.array([8e6, 1e6, 1e5])
    boards = Timeline(graph, half_lives).boards(graph.schema.steps[0], 20)
    (edges,) = graph.edges.values()
    assert 60 < len(boards.times) < 120
    for time, nodes in list(zip(boards.times.tolist(), boards.nodes.numpy(), strict=True))[40:]:
        past = edges.between(0, time + 1)
        weights = np.exp2((past.time - time)[:, None] / half_lives)
        shares = np.bincount(past.dst, (weights / weights.sum(0)).sum(1))
        np.testing.assert_allclose(shares[nodes - graph.rows["item"].start], np.sort(shares)[::-1][:20], rtol=1e-4)


def test_a_hub_costs_no_more_than_the_budget_and_its_latest_ties_are_kept():
    fans = np.arange(50_000)
    graph = TemporalGraph.from_dgl(heterograph({("a", "r", "b"): (fans, 0 * fans, fans // 1000)}))
    pools = gather(graph, ["r/^r"], [0], 40, budget=100, pool=500, repeats=500)
    reached = pools.candidates[pools.mass[..., 0, 0] > 0]
    assert len(reached) == 100
    assert reached.min() >= 39_000 and reached.max() < 40_000


def test_threads_and_repeats_change_nothing(demo, threads, device):
    results = []
    for count in (1, 4):
        threads(count)
        pools = gather(
            demo, ["writes/^writes", "*/*/*"], range(200), list(range(1925, 2125)), None, device, pool=30, popular=5
        )
        results.append(figures(pools))
    assert all(map(torch.equal, *results))


@given(graphs(), st.integers(-3, 8), st.integers(0, 4))
def test_a_window_has_the_events_of_the_time_rule(graph, after, length):
    timeline = Timeline(graph, HALF_LIVES)
    for arc, step in enumerate(graph.schema.steps):
        first, sizes = timeline.window(graph.rows[step.start].start + np.arange(5), arc, after, after + length)
        edges = step.along(graph.edges)
        for node, (begin, size) in enumerate(zip(first, sizes, strict=True)):
            expected = np.flatnonzero((edges.src == node) & edges.is_between(after, after + length))
            assert sorted(timeline.edge_ids[begin : begin + size]) == expected.tolist()


def test_memory_does_not_grow_with_nodes_times_relations():
    def words(relations):
        rows = np.arange(3000).reshape(relations, -1)
        edges = {("a", f"r{n}", "b"): (own, own, own) for n, own in enumerate(rows)}
        return sum(map(torch.numel, Timeline(TemporalGraph.from_dgl(heterograph(edges)), HALF_LIVES).arrays))

    assert words(300) == words(1)


def test_compression_is_the_logarithm(device):
    values, scales = torch.cat([torch.zeros(7), torch.logspace(-8, 25, 700)]).view(-1, 7), torch.logspace(0, 3, 7)
    found = compress_(values.to(device, copy=True), scales.to(device)).cpu()
    torch.testing.assert_close(found, (values * scales).log1p(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_a_tally_counts_the_timed_events_before_each_time(seed, device):
    rng = np.random.default_rng(seed)
    edges = " ".join(f"a{a}-b{b}@{time}" for a, b, time in rng.integers((4, 3, 12), size=(40, 3)))
    timeline = Timeline(graph_of(r=edges, s="a0-b0@5 a1-b1@5", fixed="a0-b1 a2-b2"), (4, 2, 1))
    times = rng.integers(-1, 14, size=(3, 6))
    asked = [(node, arc, row) for node in range(-1, 7) for arc in range(-1, 6) for row in range(3)]
    columns = torch.tensor(asked, dtype=torch.int32, device=device).T.contiguous()
    counts, ends = timeline.tally(*columns, torch.tensor(times, device=device))
    owners = np.repeat(np.arange(7), np.diff(timeline.node_starts))
    for (node, arc, row), own_counts, own_ends in zip(asked, counts.tolist(), ends.tolist(), strict=True):
        own = timeline.times[(owners == node) & ((timeline.arcs == arc) | (arc < 0)) & (timeline.times != STATIC)]
        past = own[own < times[row, 0]]
        assert own_counts == [(own < time).sum() for time in times[row]]
        assert own_ends == ([past.min(), past.max()] if len(past) else [STATIC, STATIC])
