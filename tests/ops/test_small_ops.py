import numpy as np
import pytest
import torch
from helpers import graphs
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from dhgeep.embedding.table import ParameterTable
from dhgeep.ops import reference
from dhgeep.ops.count import degrees, latest_events
from dhgeep.ops.nearest import Nearest, top_columns
from dhgeep.ops.negatives import NegativeSampler
from dhgeep.ops.rows import adam_pace, initial_rows, localise


def past_times(graph, before):
    """For each node, the times of its events over all relations, latest first."""
    return [
        sorted(
            (
                e[0]
                for step in graph.schema.steps
                if step.start == kind
                for e in reference.row(graph, step, node)
                if e[0] < before
            ),
            reverse=True,
        )
        for kind, count in graph.counts.items()
        for node in range(count)
    ]


@given(graph=graphs(), before=st.integers(-3, 8))
def test_degrees_count_the_strict_past(graph, before, device):
    assert degrees(graph.index(device), before).tolist() == [len(times) for times in past_times(graph, before)]


@given(graphs(), st.integers(-3, 8), st.integers(1, 5))
def test_latest_events(graph, before, cap):
    wanted = degrees(graph.index(), before).clamp(max=cap)
    found = graph.index().times[latest_events(graph.index(), before, wanted)].split(wanted.tolist())
    assert [sorted(t.tolist(), reverse=True) for t in found] == [t[:cap] for t in past_times(graph, before)]


def test_negatives_have_the_targets_type_and_follow_degree_to_the_three_quarters(device):
    sampler = NegativeSampler(torch.tensor([0, 2, 7], device=device), torch.tensor([5, 5, 1, 16, 81, 0, 1]))
    sources = torch.zeros(6000, dtype=torch.int32, device=device)
    candidates = sampler(
        sources, sources + 6, torch.arange(6000, device=device), 6, torch.tensor(0, device=device)
    ).cpu()
    assert (candidates[:, 0] == 6).all()
    counts = candidates[:, 1:].flatten().bincount(minlength=7)
    assert counts.nonzero().flatten().tolist() == [2, 3, 4]
    assert chisquare(counts[2:5], np.array([1, 8, 27]) * 1000).pvalue > 1e-3


def test_where_no_negative_exists_none_is_made_up():
    one = torch.zeros(1, dtype=torch.int32)
    sampler = NegativeSampler(torch.tensor([0, 1, 2]), torch.tensor([1, 1]))
    assert sampler(one, one + 1, one.long(), 2, torch.tensor(0)).tolist() == [[1, -1, -1]]


@given(ids=st.lists(st.integers(-1, 199), min_size=2))
def test_localise(ids, device):
    arrays = [torch.tensor(part, dtype=torch.int32, device=device) for part in (ids[:1], ids[1:])]
    rows = localise(arrays, 200)
    assert rows[rows < 200].tolist() == sorted(set(ids) - {-1})
    assert [-1 if place < 0 else rows[place] for place in torch.cat(arrays)] == ids


def test_a_rows_first_values_do_not_depend_on_the_size_of_the_table(device):
    small, large = (initial_rows(rows, 50, 0.5, 3, device) for rows in (range(5, 10), range(2000)))
    assert torch.equal(small, large[5:10])
    assert large.std().item() == pytest.approx(0.5 / 3**0.5, rel=0.02)


def test_adam_on_rows_is_sparse_adam(device):
    torch.manual_seed(0)
    table = ParameterTable(torch.randn(30, 150, device=device))
    twin = torch.nn.Parameter(table.values.clone())
    optimiser = torch.optim.SparseAdam([twin], lr=0.01)
    for step in range(1, 8):
        rows, grads = torch.randperm(30, device=device)[:12], torch.randn(12, 150, device=device)
        torch.testing.assert_close(table.gather(rows), twin[rows])
        table.apply(rows, grads, adam_pace(0.01, step).to(device))
        twin.grad = torch.sparse_coo_tensor(rows[None], grads, twin.shape, check_invariants=True)
        optimiser.step()
    torch.testing.assert_close(table.values, twin.detach())


@given(width=st.integers(1, 300), k=st.integers(1, 20))
def test_top_columns_is_a_stable_sort_without_the_barred(width, k, device):
    scores = (
        torch.randint(-1, 30, (4, width), generator=torch.Generator().manual_seed(width)).float().clamp(min=0).log()
    ).to(device)
    ordered = scores.sort(descending=True, stable=True)
    expected = ordered.indices.where(ordered.values > -torch.inf, -1)[:, :k]
    assert top_columns(scores, min(k, width)).tolist() == expected.tolist()
    after, times = torch.arange(width, device=device) % 5, torch.arange(len(scores), device=device)
    within = scores.where((after < times[:, None]) & (times[:, None] <= after + 2), -torch.inf)
    assert torch.equal(top_columns(scores, k, (after, after + 2, times)), top_columns(within, k))


def test_nearest(device):
    torch.manual_seed(0)
    table, queries = torch.randn(500, 20, device=device), torch.randn(30, 20, device=device)
    distances = torch.cdist(queries.double(), table.double()).square()
    excluded = torch.stack([torch.arange(30, device=device), distances.argmin(1)])
    nodes, scores = Nearest(table)(queries, 5, excluded)
    expected = distances.topk(6, largest=False)
    assert nodes.tolist() == expected.indices[:, 1:].tolist()
    torch.testing.assert_close(scores, -expected.values[:, 1:].float())
