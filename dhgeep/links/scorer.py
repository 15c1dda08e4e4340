"""The forecaster as a scorer. A score is the candidate's expected share of the source's next partners."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, pad

from dhgeep.graph.sparse import contains
from dhgeep.links.evidence import Evidence, Pool
from dhgeep.links.network import Features, Forecaster
from dhgeep.ops.nearest import best_first
from dhgeep.ranking.scores import DefaultScores, Scoring, SparseScores

PAIRS_AT_ONCE = 1 << 15  # few enough for their features to stay in the cache
# A matrix product rounds in other ways when it is small or ends in a part of a tile. Padding to these sizes
# keeps a source's scores the same whoever else is asked for.
SOURCE_TILE, CANDIDATE_TILE = 16, 64


class ForecasterScorer:
    def __init__(self, evidence: Evidence, network: Forecaster) -> None:
        self.evidence, self.network, self.prior = evidence, network, int(network.heuristic)

    def _tensor(self, numbers: np.ndarray) -> Tensor:
        return torch.tensor(numbers, dtype=torch.int32, device=self.evidence.device)

    def logits(self, pool: Pool) -> tuple[Tensor, Tensor]:
        """Log-intensities, -inf at padding; and the log-odds that a link goes to none of the usual pool."""
        rows, width = pool.candidates.shape
        pair, source, priors = self.evidence.features(pool, self.prior)
        if spare := -width % CANDIDATE_TILE:
            pair, priors = pad(pair, (0, 0, 0, spare)), pad(priors, (0, 0, 0, spare))
        logits, rest = self.network(Features(pair, pad(source, (0, 0, 0, -rows % SOURCE_TILE)), priors))
        return logits[:, :width].where(pool.candidates >= 0, -torch.inf), rest[:rows]

    def pooled(self, sources: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """Each source's pool with its log shares, and what turns a log-intensity into a log share."""
        parts = []
        for part in self._tensor(sources).split(PAIRS_AT_ONCE // 128):
            pool = self.evidence.pool(part)
            logits, rest = self.logits(pool)
            shift = (logsigmoid(-rest.double()) - logits.double().logsumexp(1).clamp(min=-1e4)).float()[:, None]
            parts.append((pool.candidates, logits + shift, shift))
        candidates, log_shares, shifts = map(torch.cat, zip(*parts, strict=True))
        return candidates, log_shares, shifts

    def _log_shares(self, sources: np.ndarray, candidates: Tensor, shifts: Tensor) -> Tensor:
        at_once = max(1, PAIRS_AT_ONCE // max(1, candidates.shape[1]))
        rows = [
            torch.cat([self.logits(self.evidence.pool_of(own, part))[0] for part in given.split(PAIRS_AT_ONCE, 1)], 1)
            for own, given in zip(self._tensor(sources).split(at_once), candidates.split(at_once), strict=True)
        ]
        return (torch.cat(rows) + shifts).clamp(max=0)

    def top(self, sources: np.ndarray, k: int, excluded: sp.csr_array) -> tuple[Tensor, Tensor]:
        candidates, log_shares, shifts = self.pooled(sources)
        on_host = candidates.cpu().numpy()
        allowed = (on_host >= 0) & ~contains(excluded, on_host)
        log_shares = log_shares.where(torch.from_numpy(allowed).to(log_shares.device), -torch.inf)
        missing = np.minimum(k, excluded.shape[1] - np.diff(excluded.indptr)) - allowed.sum(1)
        if len(short := np.flatnonzero(missing > 0)):  # the next most popular make up the number
            by_popularity = self.evidence.by_popularity.cpu().numpy()
            more = np.full((len(sources), missing.max()), -1)
            for row in short:
                taken = np.concatenate(
                    [on_host[row], excluded.indices[excluded.indptr[row] : excluded.indptr[row + 1]]]
                )
                head = by_popularity[: missing[row] + len(taken)]
                more[row, : missing[row]] = head[~np.isin(head, taken)][: missing[row]]
            extra, scores = self._tensor(more), log_shares.new_full(more.shape, -torch.inf)
            scores[short] = self._log_shares(sources[short], extra[short], shifts[short])
            candidates, log_shares = torch.cat([candidates, extra], 1), torch.cat([log_shares, scores], 1)
        nodes, best = best_first(candidates, log_shares, k)
        return nodes, as_share(best)

    def score(self, sources: np.ndarray, candidates: np.ndarray) -> Tensor:
        """A source's share of itself is 0."""
        given = self._tensor(candidates)
        return as_share(self._log_shares(sources, given, self.pooled(sources)[2])).where(given >= 0, -torch.inf)

    @property
    def full_scoring(self) -> Scoring:
        """Those outside the pool come after it, by popularity."""
        usual = DefaultScores(-1.0 - self.evidence.by_popularity.argsort().cpu().numpy())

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
