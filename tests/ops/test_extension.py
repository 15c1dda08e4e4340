"""Bad arguments to the extension itself raise, or count as padding. None may crash it."""

import contextlib

import pytest
import torch
from helpers import graph_of
from hypothesis import given, settings
from hypothesis import strategies as st

from dhgeep import _C
from dhgeep._runtime.devices import launch
from dhgeep.ops.evidence import Evidence, Limits
from dhgeep.ops.timeline import Timeline

GRAPH = graph_of(r="a0-b0@1 a1-b0@2 a1-b1@3")
INDEX = GRAPH.index().native
TIMELINE = Timeline(GRAPH, (4, 2, 1))
LIMITS = Limits(
    budget=8,
    side_budget=8,
    frontier=2,
    deep_frontier=2,
    side_frontier=2,
    transit=4,
    pool=3,
    popular=1,
    repeats=1,
    ties=2,
    scanned=4,
    board=2,
    smoothing=0,
)


def ints(*shape):
    return torch.zeros(shape, dtype=torch.int32)


def longs(*shape):
    return torch.full(shape, 1)


def floats(*shape):
    return torch.ones(shape)


UNBUILT = (torch.tensor([0, 1, 1], dtype=torch.int32), ints(2, 2), ints(2, 8), ints(2, 4), ints(2, 4), ints(2, 8))


def calls():
    """A good call of each op. The index and the timeline are the extension's own work, and are not varied."""
    types = torch.tensor([0, 2, 4])
    history = (
        floats(4, 20),
        floats(4),
        floats(1),
        floats(2),
        ints(2),
        ints(2, 3),
        ints(2, 2, 3),
        floats(2, 2, 2),
        ints(2, 2),
        floats(2, 2, 2, 2),
    )
    sizes = (8, 2, 4, 3, 1, 1, 2, 1, 1, 2, 4, 2, 2, 2)
    scratch = ints(1, _C.evidence_scratch(sizes, 2, GRAPH.num_nodes))
    tables = Evidence(TIMELINE, [[GRAPH.schema.path("r/^r/r")]], LIMITS)._tables
    pools = (
        ints(2, 3),
        floats(2, 3, 24),
        floats(2, 1, 24),
        floats(2, 2, 16),
        ints(2, 2, 3),
        floats(2, 3, 16),
        floats(2, 1, 16),
    )
    arcs, timeline = [(ints(2), ints(2), longs(2), 0, 1)], TIMELINE.native()
    return {
        "build_arc": [ints(2), ints(2), longs(2), 0, 0, ints(3), longs(2, 2)],
        "latest_events": [INDEX, 9, torch.tensor([0, 1, 2]), ints(2)],
        "walk": [INDEX, [0, 1], longs(2), longs(2), longs(2) + 5, 2, 0, longs(2, 5), longs(2, 4)],
        "history": [
            INDEX,
            types,
            ints(2, 2),
            ints(1, 3),
            ints(2),
            longs(2) + 5,
            longs(2),
            1.0,
            longs(),
            ints(2, 2, 3),
            floats(2, 2, 2),
            ints(2, 2),
            ints(2, 2, 2),
        ],
        "count": [INDEX, ints(2), longs(2, 2), ints(2, 2)],
        "build_alias": [floats(3), 0, floats(3), ints(3)],
        "negatives": [types, floats(4), ints(4), ints(2), ints(2), longs(2), longs(), ints(2, 3)],
        "influence_forward": [history, floats(2, 3), floats(2)],
        "influence_backward": [history, floats(2, 3), floats(2), floats(2, 3), floats(4, 20), floats(4)],
        "initial_rows": [0, 1.0, 0, floats(2, 3)],
        "gather_rows": [longs(2), floats(4, 20), floats(2, 20)],
        "adam_rows": [longs(1), floats(1, 20), floats(2), 0.9, 0.9, 1e-8, floats(4, 20), floats(4, 2, 20)],
        "localise": [[ints(3)], 4, longs(4)],
        "affinities": [floats(2, 20), floats(4, 20), ints(2, 3), floats(2, 3)],
        "top_columns": [floats(2, 70), (longs(70), longs(70) + 5, longs(2) + 1), ints(2, 3)],
        "count_rows": [arcs, ints(2, 2)],
        "build_timeline": [arcs, 2 * UNBUILT[0], longs(2), longs(2), _C.Timeline(*UNBUILT, (4, 2, 1))],
        "build_boards": [ints(3), longs(3), torch.tensor([1, 3]), longs(2), (4, 2, 1), ints(2, 2)],
        "window": [timeline, ints(2), ints(2), longs(2), longs(2) + 5, ints(2, 2)],
        "last_slot": [timeline, ints(2), ints(2), longs(2) + 5, ints(2), ints(2)],
        "latest": [timeline, ints(2), longs(2) + 5, ints(2, 3)],
        "tally": [timeline, ints(2), ints(2), ints(2), longs(1, 3) + 5, ints(2, 3), longs(2, 2)],
        "sum_values": [timeline, floats(6), floats(6, 6)],
        "evidence": [
            timeline,
            tables,
            sizes,
            0.5,
            (ints(2), ints(2), longs(2) + 5),
            (timeline, ints(2), longs(2) + 5),
            ints(2, 1),
            scratch,
            pools,
        ],
        "compress": [floats(3), floats(2, 3)],
    }


EXTREMES = st.sampled_from([-(2**31), -2, -1, 0, 1, 3, 4, 5, 1000, 2**31 - 1])


def spoil(value, draw):
    if isinstance(value, list | tuple):
        place = draw(st.integers(0, len(value) - 1))
        return type(value)(spoil(item, draw) if i == place else item for i, item in enumerate(value))
    if not isinstance(value, torch.Tensor):
        return draw(EXTREMES) if isinstance(value, int | float) else value
    extreme = draw(EXTREMES)
    filled = torch.full_like(value, torch.nan if value.is_floating_point() and extreme == 3 else extreme)
    last = value.flatten().index_fill(0, torch.tensor(value.numel() - 1), extreme).view(value.shape)
    rows = torch.atleast_1d(value)
    shapes = [rows[:0], rows[1:], rows[..., :0], rows[..., 1:].contiguous(), value[None], value.sum()]
    changes = [filled, last, *shapes, value.double(), rows.repeat_interleave(2, -1)[..., ::2], None]
    return changes[draw(st.integers(0, len(changes) - 1))]


@pytest.mark.parametrize("op", calls())
@settings(max_examples=120)
@given(data=st.data())
def test_no_argument_crashes_it(op, data):
    getattr(_C, op)(launch(), *calls()[op])
    with contextlib.suppress(ValueError, TypeError, RuntimeError):
        getattr(_C, op)(launch(), *spoil(calls()[op], data.draw))
    assert GRAPH.index().times.tolist() == [1, 2, 3, 1, 2, 3]


def test_errors_name_the_argument_what_was_expected_and_what_came():
    with pytest.raises(ValueError, match=r"counts: expected shape \[2, 2\], got \[2, 3\]"):
        _C.count(launch(), INDEX, ints(2), longs(2, 2), ints(2, 3))
    with pytest.raises(TypeError, match="int32"):
        _C.count(launch(), INDEX, longs(2), longs(2, 2), ints(2, 2))
    with pytest.raises(ValueError, match="another device"):
        _C.count(_C.Launch(1, 0, 0), INDEX, ints(2), longs(2, 2), ints(2, 2))
