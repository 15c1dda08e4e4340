"""The links that followed a cut, in the terms of the history before it."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse as sp

from dhgeep.evaluation.metrics import Ranks
from dhgeep.evaluation.scores import Scoring, standing, tally
from dhgeep.graph.clock import LIMIT
from dhgeep.graph.links import Links, themselves
from dhgeep.graph.schema import Path
from dhgeep.graph.sparse import batches, contains, entry_rows
from dhgeep.graph.temporal import TemporalGraph

KINDS = ("all", "repeat", "new")

Figures = dict[str, np.ndarray]  # for each metric, a value a query


def renumbering(graph: TemporalGraph, history: TemporalGraph, node_type: str) -> np.ndarray:
    """Each node's number in the history. Those that it lacks are numbered after its own."""
    numbers = history.find(node_type, graph.ids[node_type])
    unseen = numbers < 0
    numbers[unseen] = history.counts[node_type] + np.arange(unseen.sum())
    return numbers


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
        takes_step = np.diff(self.past.steps[0].indptr, append=self.past.steps[0].nnz) > 0  # last: any unseen node
        starters = np.random.default_rng(0).permutation(future.starters())
        self.links = self.unseen_links = 0
        chosen, truths = [], []
        for part in batches(future.most_partners[starters]):
            truth = future.of(starters[part])
            known, partners = takes_step.take(src_numbers[starters[part]], mode="clip"), np.diff(truth.indptr)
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

    def measure(self, scoring: Scoring, ks: Sequence[int], kinds: Sequence[str] = KINDS) -> dict[str, Figures]:
        """`repeat` ranks a source's past partners alone, and `new` everyone else."""
        parts = [self._ranks(scoring, part) for part in batches(self.past.most_partners[self.sources])]
        return {kind: joined([ranks[kind].by_query(ks) for ranks in parts]) for kind in kinds}

    def _ranks(self, scoring: Scoring, part: slice) -> dict[str, Ranks]:
        sources, truth = self.sources[part], self.truth[part]
        past, itself = self.past.of(sources), themselves(self.target, sources, self.width)
        scores, counts, (past_scores, own_scores) = standing(scoring, sources, truth, past, itself)
        counts -= tally(own_scores, itself.indptr, scores, truth.indptr)
        among_past = tally(past_scores, past.indptr, scores, truth.indptr)
        is_repeat = contains(past, truth.indices, entry_rows(truth)) & (truth.indices < self.width)
        return {
            "all": Ranks.of_tally(truth, scores, counts),
            "repeat": Ranks.of_tally(truth, scores, among_past).only(is_repeat, self.min_partners),
            "new": Ranks.of_tally(truth, scores, counts - among_past).only(~is_repeat, self.min_partners),
        }
