import numpy as np
from helpers import graphs
from hypothesis import given
from hypothesis import strategies as st

from dhgeep.graph.partners import Partners


@given(graphs(), st.sampled_from(["r", "r/static", "s/r/static", "s/r/^r/r"]))
def test_meeting_halfway_finds_the_partners_that_are_listed(graph, path):
    links, (dst, src) = Partners(graph, graph.schema.path(path)), np.divmod(np.arange(25), 5)
    listed = links.of(np.arange(5)).toarray()
    assert np.array_equal(links.joins(src, dst), listed[src, dst])
    assert (links.most_partners >= listed.sum(1)).all()
    assert links.starters().tolist() == np.flatnonzero(listed.any(1)).tolist()
