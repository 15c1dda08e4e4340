"""Which pairs of nodes a path joins, exactly, within a window of time."""

from functools import cached_property, reduce
from operator import matmul

import numpy as np
import scipy.sparse as sp

from dhgeep.graph.schema import MetaPath, Step, is_cyclic
from dhgeep.graph.sparse import batches, contains, walk_counts
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT


def step_matrix(
    graph: TemporalGraph,
    step: Step,
    after: int = -LIMIT,
    before: int = LIMIT,
    half_life: float = np.inf,
    now: int | None = None,
) -> sp.csr_array:
    """Counts of one step's events with `after <= time < before`, halved for each `half_life` before `now`.

    That is by default the last usual one of them. Static edges are in every window, at full weight.
    """
    edges = step.along(graph.edges).between(after, before)
    weights = np.ones(len(edges))
    if edges.time is not None and len(weights) and half_life < np.inf:
        now = min(edges.time.max(), graph.last) if now is None else now
        weights = np.exp2((edges.time - now).clip(max=0) / half_life)
    return sp.csr_array((weights, (edges.src, edges.dst)), shape=(graph.counts[step.start], graph.counts[step.end]))


class Partners:
    """A node's partners are the nodes, itself aside, that it reaches along the path by events of the window."""

    def __init__(self, graph: TemporalGraph, path: MetaPath, after: int = -LIMIT, before: int = LIMIT) -> None:
        self.path = path
        self.steps = [step_matrix(graph, step, after, before).astype(bool) for step in path]

    @cached_property
    def most_partners(self) -> np.ndarray:
        """A bound for each node: its walks along the path, and no more than there are nodes at the end."""
        return walk_counts(self.steps).clip(max=self.steps[-1].shape[1])

    def starters(self) -> np.ndarray:
        """The nodes from which the whole path can be walked."""
        return np.flatnonzero(self.most_partners)

    def of(self, sources: np.ndarray) -> sp.csr_array:
        """[len(sources), nodes of the path's last type], True at each partner."""
        partners = reduce(matmul, self.steps[1:], self.steps[0][sources])
        if is_cyclic(self.path):
            partners.data[partners.indices == np.repeat(sources, np.diff(partners.indptr))] = False
            partners.eliminate_zeros()
        return partners

    def joins(self, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
        """Whether the path leads from each `src` to its `dst`. They meet halfway, so no hub's partners are listed."""
        if len(self.steps) == 1:
            order = src.argsort()
            return contains(self.steps[0], dst[order], src[order])[order.argsort()]
        middle = len(self.steps) // 2
        halves = self.steps[:middle], [step.T.tocsr() for step in reversed(self.steps[middle:])]
        sizes = walk_counts(halves[0])[src] + walk_counts(halves[1])[dst]
        met = []
        for part in batches(sizes):
            near, far = (
                reduce(matmul, half[1:], half[0][ends[part]]) for half, ends in zip(halves, (src, dst), strict=True)
            )
            met.append(np.diff(near.multiply(far).indptr) > 0)
        return np.concatenate(met)


def themselves(path: MetaPath, sources: np.ndarray, width: int) -> sp.csr_array:
    """[sources, candidates]: each source as its own candidate, which it can be only on a cyclic path."""
    own = sources if is_cyclic(path) else sources[:0]
    starts = np.arange(len(sources) + 1) * is_cyclic(path)
    return sp.csr_array((np.ones(len(own), bool), own, starts), (len(sources), width))


def target_times(graph: TemporalGraph, target: MetaPath) -> np.ndarray:
    """The times of the events of the target's first relation that has any, stray ones too."""
    timed = (graph.edges[step.relation].time for step in target)
    return next((times for times in timed if times is not None), np.empty(0, np.int64))
