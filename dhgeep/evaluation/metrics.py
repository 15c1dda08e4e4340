"""From ranks to metrics. Tied candidates count as if their order were random."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dhgeep.graph.sparse import contains, entry_rows


class Ranks(NamedTuple):
    """Where each true link stands among its query's candidates."""

    query: np.ndarray  # [links], rising
    above: np.ndarray  # [links]: candidates scored higher; inf for a link that was not ranked at all
    tied: np.ndarray  # [links]: candidates scored the same, itself included

    @property
    def mean(self) -> np.ndarray:
        return self.above + (self.tied + 1) / 2

    @classmethod
    def of_tally(cls, truth: sp.csr_array, scores: np.ndarray, counts: np.ndarray) -> "Ranks":
        """`scores` and `counts` are those of the links in `truth`. One that scores -inf was no candidate."""
        above, tied = np.where(scores > -np.inf, counts, [[np.inf], [1.0]])
        return cls(entry_rows(truth), above, tied)

    def only(self, links: np.ndarray, fewest: int) -> "Ranks":
        """The masked links, of the queries that have at least `fewest` of them."""
        links = links & (np.bincount(self.query, links)[self.query] >= fewest)
        return Ranks(*(field[links] for field in self))

    @classmethod
    def of_lists(cls, ranked: np.ndarray, truth: sp.csr_array) -> "Ranks":
        """`ranked` is [queries, k] nodes, best first. A link outside its list is a miss."""
        query, place = contains(truth, ranked).nonzero()
        missed = np.repeat(np.arange(len(ranked)), np.diff(truth.indptr) - np.bincount(query, minlength=len(ranked)))
        query, above = np.concatenate([query, missed]), np.concatenate([place, np.full(len(missed), np.inf)])
        order = np.argsort(query, kind="stable")
        return cls(query[order], above[order], np.ones(len(order)))

    def _share_of(self, gains: np.ndarray) -> np.ndarray:
        """Each link's expected gain, where `gains` are those of the first places."""
        total = np.concatenate([[0], gains.cumsum()])
        first, last = (np.minimum(place, len(gains)).astype(int) for place in (self.above, self.above + self.tied))
        return (total[last] - total[first]) / self.tied

    def by_query(self, ks: Sequence[int]) -> dict[str, np.ndarray]:
        """Each metric, for each query that has a link."""
        _, starts, query, links = np.unique(self.query, return_index=True, return_inverse=True, return_counts=True)
        best = np.lexsort((self.above, query))[starts]
        beside_best = np.bincount(query, self.above == self.above[best][query], len(starts))
        figures: dict[str, np.ndarray] = {}
        for k in ks:
            discounts = 1 / np.log2(np.arange(k) + 2)
            hits, gain = (np.bincount(query, self._share_of(g), len(starts)) for g in (np.ones(k), discounts))
            missed = np.ones(len(starts))  # the chance that no link of the best tie lands in the first k
            for drawn in range(k):
                left = self.tied[best] - drawn
                missed *= np.where((self.above[best] + drawn < k) & (left > 0), 1 - beside_best / left.clip(1), 1)
            figures |= {
                f"precision@{k}": hits / k,
                f"recall@{k}": hits / links,
                f"ndcg@{k}": gain / discounts.cumsum()[np.minimum(links, k) - 1],
                f"hit@{k}": 1 - missed,
            }
        return figures | {"mrr": 1 / self.mean[best]}
