"""The links that followed a cut, in the terms of the history before it."""

from collections.abc import Callable, Sequence

import numpy as np
import scipy.sparse as sp

from dhgeep.evaluation.metrics import Ranks
from dhgeep.graph.clock import LIMIT
from dhgeep.graph.links import Links, contains
from dhgeep.graph.schema import Path, is_cyclic
from dhgeep.graph.temporal import TemporalGraph

KINDS = ("all", "repeat", "new")
SCORES_AT_ONCE = 1 << 23

Figures = dict[str, np.ndarray]  # for each metric, a value a query


def renumbering(graph: TemporalGraph, history: TemporalGraph, node_type: str) -> np.ndarray:
    """Each node's number in the history. Those that it lacks are numbered after its own."""
    numbers = history.find(node_type, graph.ids[node_type])
    unseen = numbers < 0
    numbers[unseen] = history.counts[node_type] + np.arange(unseen.sum())
    return numbers


def batches(rows: int, width: int) -> list[slice]:
    at_once = max(1, min(1024, SCORES_AT_ONCE // max(1, width)))
    return [slice(first, first + at_once) for first in range(0, max(1, rows), at_once)]


def joined(parts: Sequence[Figures]) -> Figures:
    return {metric: np.concatenate([part[metric] for part in parts]) for metric in parts[0]}


class Future:
    """Sources are the nodes that take the target's first step in the history, and link in [start, end).

    Partners that the history never saw stay in the truth, as misses.
    """

    def __init__(
        self,
        graph: TemporalGraph,
        history: TemporalGraph,
        target: Path,
        start: int,
        end: int = LIMIT,
        *,
        min_partners: int = 1,
        max_sources: int | None = None,
    ) -> None:
        self.target, self.min_partners = target, min_partners
        self.past, future = Links(history, target), Links(graph, target, start, end)
        src_numbers, dst_numbers = (renumbering(graph, history, kind) for kind in (target[0].start, target[-1].end))
        self.width = history.counts[target[-1].end]
        takers = np.flatnonzero(np.diff(self.past.steps[0].indptr))
        starters = np.random.default_rng(0).permutation(future.starters())
        self.links = self.unseen_links = 0
        chosen, truths = [starters[:0]], [future.of(starters[:0])]
        for part in batches(len(starters), len(dst_numbers)):
            truth = future.of(starters[part])
            known, partners = np.isin(src_numbers[starters[part]], takers), np.diff(truth.indptr)
            self.links += truth.nnz
            self.unseen_links += int((np.repeat(~known, partners) | (dst_numbers[truth.indices] >= self.width)).sum())
            chosen.append(starters[part][known & (partners >= min_partners)])
            truths.append(truth[known & (partners >= min_partners)])
            if max_sources and sum(map(len, chosen)) >= max_sources:
                break
        self.sources = src_numbers[np.concatenate(chosen)[:max_sources]]
        truth = sp.vstack(truths, format="csr")[: len(self.sources)]
        shape = (len(self.sources), max(self.width, int(dst_numbers.max(initial=0)) + 1))
        self.truth = sp.csr_array((truth.data, dst_numbers[truth.indices], truth.indptr), shape)

    def measure(
        self, score: Callable[[np.ndarray], np.ndarray], ks: Sequence[int], kinds: Sequence[str] = KINDS
    ) -> dict[str, Figures]:
        """`repeat` ranks a source's past partners alone, and `new` everyone else."""
        parts: dict[str, list[Figures]] = {kind: [] for kind in kinds}
        for part in batches(len(self.sources), self.width):
            sources, truth = self.sources[part], self.truth[part]
            scores = score(sources)
            if is_cyclic(self.target):
                scores[np.arange(len(sources)), sources] = -np.inf
            ranks = {"all": Ranks.of_scores(scores, truth)}
            if set(kinds) != {"all"}:
                past = self.past.of(sources)
                repeats = Ranks.of_scores(scores, truth, past)
                is_repeat = contains(past, truth.indices, repeats.query) & (truth.indices < self.width)
                ranks["repeat"] = repeats.only(is_repeat, self.min_partners)
                ranks["new"] = ranks["all"].without(repeats).only(~is_repeat, self.min_partners)
            for kind in kinds:
                parts[kind].append(ranks[kind].by_query(ks))
        return {kind: joined(figures) for kind, figures in parts.items()}
