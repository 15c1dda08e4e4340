"""The forecaster as the scorer of one target at one time, for nodes numbered within their types."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dhgeep.graph.schema import MetaPath
from dhgeep.graph.sparse import entry_rows, spans
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import STATIC
from dhgeep.links.examples import is_listed
from dhgeep.links.expectation import expected_values
from dhgeep.links.outsiders import Outsiders
from dhgeep.links.questions import Questions, answers
from dhgeep.links.ranker import Ranker, Scored
from dhgeep.ops.evidence import Queries, Visits
from dhgeep.ops.nearest import best_first
from dhgeep.ranking.scores import DefaultScores, Scoring, SparseScores


@dataclass(frozen=True)
class ForecasterScorer:
    ranker: Ranker  # of one target
    now: int
    outsiders: Callable[[], Outsiders]  # few queries need them
    visitors: tuple[np.ndarray, Visits] | None = None  # their numbers or -1; a source is then a place among these

    @property
    def graph(self) -> TemporalGraph:
        return self.ranker.timeline.graph

    @property
    def target(self) -> MetaPath:
        return self.ranker.targets[0]

    @property
    def dst_rows(self) -> slice:
        return self.graph.rows[self.target[-1].end]

    def _tensor(self, numbers: np.ndarray, kind: torch.dtype = torch.int32) -> Tensor:
        return torch.tensor(numbers, dtype=kind, device=self.ranker.device)

    def _shifted(self, nodes: Tensor, sign: int) -> Tensor:
        """From a candidate's number within its type to that across all types, or back."""
        return (nodes + sign * self.dst_rows.start).where(nodes >= 0, -1)

    def queries(self, sources: np.ndarray) -> Queries:
        """-1 is a source without a past."""
        visits = None
        if self.visitors:
            numbers, (entries, *columns) = self.visitors
            visits = Visits(entries, *(own[sources].to(self.ranker.device) for own in columns))
            sources = numbers[sources]
        nodes = self._tensor(np.where(sources < 0, -1, sources + self.graph.rows[self.target[0].start].start))
        return Queries(nodes, torch.zeros_like(nodes), torch.full_like(nodes, self.now, dtype=torch.int64), visits)

    def past_partners(self, sources: np.ndarray, path: MetaPath) -> tuple[np.ndarray, np.ndarray]:
        """Each with its source's place. A pair may come more than once."""
        timeline, (first, *rest) = self.ranker.timeline, path
        entries, nodes, times = self.queries(sources).own_events(timeline)
        (arc,) = self.graph.schema.arcs([first])
        places, slots = spans(*entries.window(nodes.cpu().numpy(), arc, STATIC, times.cpu().numpy()))
        partners = entries.neighbours[slots].astype(int)
        if rest:
            onward = Questions(partners, 0 * partners, *(np.full(len(partners), end) for end in (STATIC, self.now)))
            rows, partners = answers(timeline, [tuple(rest)], onward, with_itself=True)
            places = places[rows]
        return places, partners - self.dst_rows.start

    def expected(self, sources: np.ndarray, partners: np.ndarray) -> dict[str, np.ndarray]:
        """For each value of the target, what each pair's link is expected to have."""
        ranker, network = self.ranker, self.ranker.forecaster.expectation
        if network is None or self.target not in ranker.plan.metapaths:
            return {}
        context, row, parts = ranker.gatherer.context, ranker.plan.targets.index(self.target), []
        for first in range(0, max(1, len(sources)), ranker.pairs_at_once):
            batch = slice(first, first + ranker.pairs_at_once)
            queries, ends = self.queries(sources[batch]), self._tensor(partners[batch])
            parts.append(
                expected_values(network, row, context, self.target, ranker.look_ahead, queries, self._shifted(ends, 1))
            )
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def pooled(self, sources: np.ndarray) -> Scored:
        scored = self.ranker.pooled(self.queries(sources))
        return scored._replace(candidates=self._shifted(scored.candidates, -1))

    def top(self, sources: np.ndarray, k: int, excluded: sp.csr_array) -> tuple[Tensor, Tensor]:
        queries, width = self.queries(sources), self.graph.num_nodes
        candidates, log_shares, shifts = self.ranker.pooled(queries)
        barred = self._tensor(
            entry_rows(excluded) * width + excluded.indices + self.dst_rows.start, torch.int64
        ).sort()[0]
        log_shares = log_shares.masked_fill(is_listed(barred, candidates, width), -torch.inf)
        nodes, best = best_first(candidates, log_shares, k)
        if nodes.shape[1] < k or nodes.min() < 0:  # the next most active make up the number
            extra = self._first_outsiders(candidates, barred, k - (nodes >= 0).sum(1))
            if len(short := (extra[:, 0] >= 0).nonzero()[:, 0]):
                scores = best.new_full(extra.shape, -torch.inf)
                scores[short] = self.ranker.log_shares(queries.take(short), extra[short], shifts[short])
                nodes, best = best_first(torch.cat([nodes, extra], 1), torch.cat([best, scores], 1), k)
        return self._shifted(nodes, -1), as_share(best)

    def _first_outsiders(self, pools: Tensor, barred: Tensor, wanted: Tensor) -> Tensor:
        outsiders, rows = self.outsiders(), self.dst_rows
        starts, ends = (torch.full_like(wanted, position) for position in (rows.start, rows.stop))
        found = outsiders.first(outsiders.taken(pools, barred), starts, ends, int(wanted.max()))
        return found.where(torch.arange(found.shape[1], device=found.device) < wanted[:, None], -1)

    def score(self, sources: np.ndarray, candidates: np.ndarray) -> Tensor:
        """A source's share of itself is 0."""
        queries, given = self.queries(sources), self._shifted(self._tensor(candidates), 1)
        log_shares = self.ranker.log_shares(queries, given, self.ranker.pooled(queries).shifts)
        return as_share(log_shares).where(given >= 0, -torch.inf)

    @property
    def full_scoring(self) -> Scoring:
        """Those outside the pool come after it."""
        usual = DefaultScores(-1.0 - self.outsiders().positions[self.dst_rows].cpu().numpy())

        def scoring(sources: np.ndarray) -> Iterator[tuple[np.ndarray, SparseScores]]:
            candidates, log_shares, _ = (tensor.cpu().numpy() for tensor in self.pooled(sources))
            real = candidates >= 0
            positive = (log_shares[real].astype(float) + 1e4).clip(min=1)
            own = sp.csr_array((positive, (real.nonzero()[0], candidates[real])), (len(sources), len(usual.scores)))
            yield np.arange(len(sources)), SparseScores(own, usual)

        return scoring


def as_share(log_shares: Tensor) -> Tensor:
    """In double precision, where vector and scalar code agree on all the digits that are kept."""
    return log_shares.double().exp().float()
