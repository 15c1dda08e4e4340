import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TYPES, graph_of, graphs
from hypothesis import given, settings
from hypothesis import strategies as st

import dhgeep
from dhgeep import InputError, dgl

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.filterwarnings("ignore:.*(affinity|worker|fork)")
@pytest.mark.parametrize("library", ["torch", "dgl"])
@pytest.mark.parametrize("workers", [0, 2])
def test_the_sampler_works_in_both_data_loaders(demo, library, workers):
    sampler = dhgeep.Sampler(demo, dim=8)
    options, numbers = {"batch_size": 4000, "shuffle": True, "num_workers": workers}, torch.arange(len(sampler))
    if library == "dgl":
        loader = dgl.dataloading.DataLoader(demo.dgl, numbers, sampler, **options)
    else:
        loader = torch.utils.data.DataLoader(numbers, collate_fn=sampler, **options)
    tables = {kind: torch.randn(count, 8, requires_grad=True) for kind, count in demo.counts.items()}
    loss, examples = dhgeep.Loss(sampler), 0
    for batch in loader:
        loss(batch, {kind: tables[kind][nodes] for kind, nodes in batch.nodes.items()}).total.backward()
        examples += len(batch.examples.sources)
    assert examples == len(sampler)
    assert all(table.grad.any(1).all() for table in tables.values())


def test_the_loss_names_the_type_and_the_shape_it_needs(demo):
    sampler = dhgeep.Sampler(demo, dim=8)
    with pytest.raises(InputError, match=r"author must have the shape \[\d+, 8\], got none"):
        dhgeep.Loss(sampler)(sampler(range(100)), {})


@settings(max_examples=15)
@given(graphs(), st.integers(-3, 8))
def test_blocks_hold_real_past_edges_and_chain(graph, before):
    blocks = dhgeep.past_blocks(graph, {"a": [3, 1]}, before, fanouts=[2, 3])
    assert blocks[1].dstnodes["a"].data[dgl.NID].tolist() == [3, 1]
    assert all(torch.equal(blocks[0].dstnodes[k].data[dgl.NID], blocks[1].srcnodes[k].data[dgl.NID]) for k in "ab")
    for block in blocks:
        for step, kind in zip(graph.schema.steps, dhgeep.message_types(graph), strict=True):
            src, dst = block.edges(etype=kind)
            ends = [block.srcnodes[kind[0]].data[dgl.NID][src], block.dstnodes[kind[2]].data[dgl.NID][dst]]
            real = graph.edges[step.relation].take(block.edges[kind].data[dgl.EID].numpy())
            assert [end.tolist() for end in ends[:: -1 if step.reverse else 1]] == [
                real.src.tolist(),
                real.dst.tolist(),
            ]
            assert real.time is None or (real.time < before).all()


def test_a_block_holds_all_of_a_short_past():
    (block,) = dhgeep.past_blocks(graph_of(r="a0-b0@1 a0-b1@2 a0-b2@3"), {"a": [0]}, 3, fanouts=[50])
    assert block.edges["^r"].data[dgl.EID].tolist() == [0, 1]


def test_example_gnn_encoder(capsys):
    runpy.run_path(str(EXAMPLES / "gnn_encoder.py"))
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert losses[-1] < losses[0] / 2


def test_example_dgl_classifier(capsys):
    runpy.run_path(str(EXAMPLES / "dgl_classifier.py"))
    assert float(capsys.readouterr().out.split()[-1]) > 0.85


def test_example_own_decay():
    assert runpy.run_path(str(EXAMPLES / "own_decay.py"))["power_law"].hop_logits.any()


def test_no_batch_sees_its_own_first_event_in_nanoseconds():
    times = pd.to_datetime(np.sort(np.random.default_rng(0).integers(17 * 10**17, 18 * 10**17, 100)))
    events = pd.DataFrame({"src": range(100), "dst": range(100), "time": times})
    graph = dhgeep.TemporalGraph.from_events(events, **TYPES)
    sampler = dhgeep.Sampler(graph, dim=8)
    for first in range(0, 200, 2):
        batch = sampler([first])
        (block,) = dhgeep.past_blocks(graph, {"user": range(100)}, batch.earliest, fanouts=[1])
        assert block.num_edges() == first // 2


def test_all_node_numbers_fit_the_graphs_heterograph(demo):
    batch = dhgeep.Sampler(demo, dim=8)(range(100))
    assert demo.dgl.subgraph(batch.nodes).num_nodes() == sum(map(len, batch.nodes.values()))
    assert demo.dgl.out_degrees(dhgeep.random_walk(demo, [0], "writes")[:, 0], "writes") > 0
