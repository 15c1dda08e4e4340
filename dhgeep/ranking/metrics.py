"""From ranks to metrics. Tied candidates count as if their order were random."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dhgeep.graph.sparse import contains

HITS = (1, 3, 10)


def event_metrics(ranks: np.ndarray) -> dict[str, np.ndarray]:
    """For questions with one right answer each, as in benchmarks."""
    return {"mrr": 1 / ranks} | {f"hits@{k}": (ranks <= k).astype(float) for k in HITS}


def discounted_gain(places: np.ndarray, k: int) -> np.ndarray:
    """The DCG@k of a list whose first `places` places all hold true links."""
    return np.append(0, (1 / np.log2(np.arange(k) + 2)).cumsum())[np.clip(places, 0, k).astype(int)]


def ndcg(gain: np.ndarray, links: np.ndarray, k: int) -> np.ndarray:
    """A query's gain, as a share of the most that its links could have."""
    return gain / discounted_gain(np.maximum(links, 1), k)


class Ranks(NamedTuple):
    """Where true links stand among their queries' candidates. Those that cannot move a metric may be left out."""

    query: np.ndarray  # [listed]: each query to be measured comes at least once
    above: np.ndarray  # [listed]: candidates scored higher; inf for a link that was not ranked at all
    tied: np.ndarray  # [listed]: candidates scored the same, itself included
    links: np.ndarray  # [queries]: all its true links

    @property
    def mean(self) -> np.ndarray:
        return self.above + (self.tied + 1) / 2

    @classmethod
    def of_lists(cls, ranked: np.ndarray, truth: sp.csr_array) -> "Ranks":
        """`ranked` is [queries, k] nodes, best first. A link outside its list is a miss."""
        (query, place), links = contains(truth, ranked).nonzero(), np.diff(truth.indptr)
        missed = np.setdiff1d(np.flatnonzero(links), query)
        query, above = np.concatenate([query, missed]), np.concatenate([place, np.full(len(missed), np.inf)])
        return cls(query, above, np.ones(len(query)), links)

    def by_query(self, ks: Sequence[int]) -> dict[str, np.ndarray]:
        """Each metric, for each query that is listed, in rising order."""
        order = np.lexsort((self.above, self.query))
        measured, starts = np.unique(self.query[order], return_index=True)
        query, links = measured.searchsorted(self.query), self.links[measured]
        best = order[starts]  # each query's highest link
        beside_best = np.bincount(query, self.above == self.above[best][query], len(starts))
        figures: dict[str, np.ndarray] = {}
        for k in ks:
            # A link has an equal chance of each place that its tie spans.
            first, last = self.above, self.above + self.tied
            hits = np.bincount(query, (last.clip(max=k) - first.clip(max=k)) / self.tied, len(starts))
            gain = np.bincount(query, (discounted_gain(last, k) - discounted_gain(first, k)) / self.tied, len(starts))
            missed = np.ones(len(starts))  # the chance that no link of the best tie lands in the first k
            for drawn in range(k):
                left = self.tied[best] - drawn
                missed *= np.where((self.above[best] + drawn < k) & (left > 0), 1 - beside_best / left.clip(1), 1)
            figures |= {
                f"precision@{k}": hits / k,
                f"recall@{k}": hits / links,
                f"ndcg@{k}": ndcg(gain, links, k),
                f"hit@{k}": 1 - missed,
            }
        return figures | {"mrr": 1 / self.mean[best]}
