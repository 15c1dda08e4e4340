"""The links that followed a cut, in the terms of the history before it."""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from dhgeep.graph.partners import Partners, themselves
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.sparse import batches, contains, entry_rows, only
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT
from dhgeep.ranking.metrics import Ranks
from dhgeep.ranking.scores import Scoring, look_up

KINDS = ("all", "repeat", "new")

QueryMetrics = dict[str, np.ndarray]  # for each metric, a value a query


def renumbering(graph: TemporalGraph, history: TemporalGraph, node_type: str) -> np.ndarray:
    """Each node's number in the history. Those that it lacks are numbered after its own."""
    numbers = pc.index_in(graph.ids[node_type], history.ids[node_type]).fill_null(-1).to_numpy().astype(int)
    unseen = numbers < 0
    numbers[unseen] = history.counts[node_type] + np.arange(unseen.sum())
    return numbers


def joined(parts: Sequence[QueryMetrics]) -> QueryMetrics:
    return {metric: np.concatenate([part[metric] for part in parts]) for metric in parts[0]}


def joined_by_kind(parts: Sequence[Mapping[str, QueryMetrics]]) -> dict[str, QueryMetrics]:
    return {kind: joined([part[kind] for part in parts]) for kind in parts[0]}


class HeldOutLinks:
    """Sources are the nodes that take the target's first step in the history, and link in [start, end).

    Partners that the history never saw stay in the truth, as misses.
    """

    def __init__(
        self,
        graph: TemporalGraph,
        history: TemporalGraph,
        target: MetaPath,
        start: int,
        end: int = LIMIT,
        *,
        min_partners: int = 1,
        max_sources: int | None = None,
    ) -> None:
        self.target, self.min_partners = target, min_partners
        self.past, future = Partners(history, target), Partners(graph, target, start, end)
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
            is_unseen = np.repeat(~known, partners) | (dst_numbers[truth.indices] >= self.width)
            self.unseen_links += int(is_unseen.sum())
            is_asked = known & (partners >= min_partners)
            chosen.append(starters[part][is_asked])
            truths.append(truth[is_asked])
            if max_sources and sum(map(len, chosen)) >= max_sources:
                break
        self.sources = src_numbers[np.concatenate(chosen)[:max_sources]]
        truth = sp.vstack(truths, format="csr")[: len(self.sources)]
        shape = (len(self.sources), max(self.width, int(dst_numbers.max(initial=0)) + 1))
        self.truth = sp.csr_array((truth.data, dst_numbers[truth.indices], truth.indptr), shape)

    def measure(
        self, scorings: Mapping[str, Scoring], ks: Sequence[int], kinds: Sequence[str] = KINDS
    ) -> dict[str, dict[str, QueryMetrics]]:
        """By scorer and kind of link. `repeat` ranks a source's past partners alone, and `new` everyone else."""
        needs_past = set(kinds) != {"all"}
        parts: dict[str, list[dict[str, QueryMetrics]]] = {name: [] for name in scorings}
        for part in batches(np.diff(self.truth.indptr) + needs_past * self.past.most_partners[self.sources]):
            sources = self.sources[part]
            past = self.past.of(sources) if needs_past else sp.csr_array((len(sources), self.width), dtype=bool)
            questions = _Questions(sources, self.truth[part], past, themselves(self.target, sources, self.width))
            for name, scoring in scorings.items():
                ranks = questions.ranks(scoring, max(ks), self.min_partners)
                parts[name].append({kind: ranks[kind].by_query(ks) for kind in kinds})
        return {name: joined_by_kind(own) for name, own in parts.items()}


class _Questions:
    """Some sources, each with its later links, its past partners, and itself if it is a candidate."""

    def __init__(self, sources: np.ndarray, truth: sp.csr_array, past: sp.csr_array, itself: sp.csr_array) -> None:
        self.sources, self.past, self.itself = sources, past, itself
        is_repeat = contains(past, truth.indices, entry_rows(truth))
        self.truths = {"repeat": only(truth, is_repeat), "new": only(truth, ~is_repeat)}
        self.links = {kind: np.diff(links.indptr) for kind, links in (self.truths | {"all": truth}).items()}

    def ranks(self, scoring: Scoring, depth: int, fewest: int) -> dict[str, Ranks]:
        """Of each source's best `depth` links of a kind, if it has `fewest` or more of that kind."""
        found = {kind: [np.empty((3, 0))] for kind in KINDS}
        for rows, scores in scoring(self.sources) if len(self.sources) else ():
            past, itself = look_up(scores, self.past[rows]), look_up(scores, self.itself[rows])
            for kind, truth in self.truths.items():
                best = look_up(scores, truth[rows]).top(depth)
                query = np.repeat(rows, np.diff(best.starts))
                among_all, among_past = (
                    scores.count_above_and_tied(best) - itself.count_above_and_tied(best),
                    past.count_above_and_tied(best),
                )
                among_kind = among_past if kind == "repeat" else among_all - among_past
                for name, counts in (("all", among_all), (kind, among_kind)):
                    counts = np.where(best.values > -np.inf, counts, [[np.inf], [1.0]])  # no candidate: a miss
                    found[name].append(np.vstack([query, counts])[:, self.links[name][query] >= fewest])
        columns = {kind: np.hstack(parts) for kind, parts in found.items()}
        return {kind: Ranks(own[0].astype(int), own[1], own[2], self.links[kind]) for kind, own in columns.items()}
