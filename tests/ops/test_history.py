import pytest
import torch
from helpers import graph_of, graphs
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from dhgeep import InputError, sample_history
from dhgeep.ops import reference

# Walks along each of three meta-paths, and instances: also more than a warp has lanes, and than the small kernel holds.
SIZES = st.tuples(st.just(3), st.integers(1, 10)) | st.sampled_from([(15, 40), (25, 70)])


@given(graph=graphs(), before=st.integers(-3, 8), sizes=SIZES, edges=st.integers(1, 5))
def test_matches_the_reference(graph, before, sizes, edges, device):
    walks, instances = sizes
    names, nodes = ["r/^r", "s", "r/static"], torch.arange(5, device=device).repeat(8)
    found = sample_history(graph, nodes, names, before=before, instances=instances, edges=edges, walks=walks, seed=7)
    cyclic, loop, open_ended = graph.schema.paths(names)
    routes = [(cyclic * edges)[:edges], loop * edges, open_ended[:edges]] * walks
    for query, node in enumerate(nodes.tolist()):
        expected = reference.history(graph, routes, node, reference.Random.keyed(7, query), before, instances)
        assert found.mask[query].sum() == sum(len(taken) for _, taken in expected)
        for place, (route, taken) in enumerate(expected):
            got = [field[query, place, : len(taken)].tolist() for field in (found.time, found.dst, found.edge_id)]
            assert list(zip(*got, strict=True)) == taken
            assert found.metapath[query, place, 0] == route % 3


@given(graphs(), st.integers(-3, 8))
def test_edges_are_real_and_past_and_chain_from_the_node(graph, before):
    found = sample_history(graph, range(5), ["r/^r", "s/r/^r"], before=before, instances=6, edges=4)
    for node, instance, hop in found.mask.nonzero().tolist():
        edge = type(found)(*(field[node, instance, hop].item() for field in found))
        relation = graph.schema.relations[edge.relation]
        ends = [int(end) for end in graph.dgl.find_edges(edge.edge_id, etype=relation)]
        assert ends == ([edge.dst, edge.src] if edge.reverse else [edge.src, edge.dst])
        assert graph.dgl.edges[relation].data["time"][edge.edge_id] == edge.time < before
        assert edge.hop == hop
        assert edge.src == (found.dst[node, instance, hop - 1] if hop else node)
    assert all((field[~found.mask] == -1).all() for field in (found.src, found.dst, found.time, found.edge_id))


def test_keeps_the_latest_of_uniform_walks():
    graph = graph_of(r="a0-b0@1 a0-b1@2 a0-b2@3 a0-b3@9")
    found = sample_history(graph, [0] * 9000, "r/^r", before=9, walks=2, instances=1, edges=1)
    assert chisquare(found.dst.flatten().bincount(), [1000, 3000, 5000]).pvalue > 1e-3


def test_a_cyclic_metapath_is_rotated_for_an_inner_type():
    graph = graph_of(writes="a0-p0@1", appears="p0-c0@1")
    found = sample_history(graph, [0], "APCPA", node_type="c", instances=1, edges=4)
    names = [graph.schema.relations[number].name for number in found.relation[0, 0]]
    assert names == ["appears", "writes", "writes", "appears"]
    assert found.reverse[0, 0].tolist() == [True, True, False, False]


def test_a_tie_with_the_query_is_invisible():
    found = sample_history(graph_of(r="u0-i0@4 u0-i1@5 u0-i2@5"), [0], "r/^r", before=5)
    assert found.edge_id[found.mask].unique().tolist() == [0]


def test_metapaths_of_two_types_need_the_node_type():
    with pytest.raises(InputError, match="node_type"):
        sample_history(graph_of(r="a0-b0@1"), [0], ["r/^r", "^r/r"])
