import torch
from helpers import graph_of

from dhgeep import Settings
from dhgeep.embedding.sampler import EventSampler
from dhgeep.graph.axis import TimeAxis


def sampler_of(graph, end=None, **settings):
    return EventSampler(graph, graph.metapaths, TimeAxis.fit(graph.ticks()), Settings.of(**settings), end or graph.end)


def pairs(sampler):
    batch = sampler.sample(sampler.order(0), sampler.seeds(0))
    return sorted(zip(batch.rows[batch.sources].tolist(), batch.rows[batch.candidates[:, 0]].tolist(), strict=True))


def test_an_event_trains_from_both_ends_and_s_keeps_the_latest():
    graph = graph_of(r="a0-b0@1 a0-b1@3", s="a0-b2@2")
    assert pairs(sampler_of(graph)) == [(0, 1), (0, 2), (0, 3), (1, 0), (2, 0), (3, 0)]
    assert pairs(sampler_of(graph, events_per_node=2)) == [(0, 2), (0, 3), (1, 0), (2, 0), (3, 0)]


def test_a_node_that_comes_after_the_end_is_never_touched():
    sampler = sampler_of(graph_of(r="a0-b0@1 a0-b1@2 a1-b0@2 a0-b2@3"), end=3)
    assert sampler.sample(sampler.order(0).repeat(50), sampler.seeds(0)).rows.tolist() == [0, 1, 2, 3]


def test_growth_is_nodes_seen_and_the_next_steps_edges():
    growth = sampler_of(graph_of(r="a0-b0@1 a0-b1@2 a1-b0@2 a0-b0@4")).growth
    assert growth.nodes.tolist() == [2, 4, 4]
    assert growth.new_edges.tolist() == [2, 0, 1]


def test_node_dynamics_trains_evenly_on_steps_with_and_without_events():
    sampler = sampler_of(graph_of(r="a0-b0@1 a0-b0@2 a0-b0@2 a0-b0@4"))
    activity = sampler._activity(torch.arange(24_000), torch.tensor(0))
    states, counts = torch.column_stack([activity.past, activity.events]).unique(dim=0, return_counts=True)
    assert states.tolist() == [[0, 2, 3, 3, 3, 1], [1, 1, 1, 1, 1, 2], [2, 3, 3, 3, 3, 0]]
    assert (counts - 2000).abs().max() < 150


def test_what_an_example_draws_does_not_depend_on_its_batch(demo):
    sampler = sampler_of(demo)
    many, one = (sampler.sample(sampler.order(0)[first:200], sampler.seeds(3)) for first in (0, 199))
    assert torch.equal(many.rows[many.candidates[-1]], one.rows[one.candidates[-1]])
    assert torch.equal(many.history.ages[-1], one.history.ages[-1])


def test_an_examples_history_is_strictly_before_it():
    sampler = sampler_of(graph_of(r="a0-b0@5 a0-b1@5 a1-b0@5"))
    assert (sampler.sample(sampler.order(0), sampler.seeds(0)).history.nodes[..., 1:] == -1).all()


def test_later_events_are_mixed_with_half_as_many_others(demo):
    sampler = sampler_of(demo)
    fresh = sampler.since(2023)
    order = sampler.order(0, fresh)
    assert len(order) == len(fresh) + len(fresh) // 2
    assert set(fresh.tolist()) < set(order.tolist())
