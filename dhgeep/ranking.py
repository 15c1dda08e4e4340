"""Ranks the candidates of a target path for many sources, a batch at a time."""

from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from torch import Tensor

from dhgeep.graph.links import Links
from dhgeep.graph.schema import Path, is_cyclic
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.ops.nearest import Nearest, affinities

SOURCES_AT_ONCE = 1024
ROWS_AT_ONCE = 1 << 20


class Scorer(Protocol):
    """Sources and candidates are numbered within their types. A higher score is a likelier link."""

    def top(self, sources: np.ndarray, k: int, barred: sp.csr_array) -> tuple[Tensor, Tensor]:
        """Each source's k best candidates that `barred` [sources, candidates] lacks, or -1; and their scores."""

    def listed(self, sources: np.ndarray, candidates: np.ndarray) -> Tensor:
        """The scores of `candidates` [sources, n]; -inf at -1."""

    def dense(self, sources: np.ndarray) -> np.ndarray:
        """[sources, every candidate]: values in the order of the scores."""


class Distance:
    """The paper's scorer: equation 1."""

    def __init__(self, graph: TemporalGraph, embeddings: Tensor, target: Path) -> None:
        self.sources = embeddings[graph.rows[target[0].start]]
        self.nearest = Nearest(embeddings[graph.rows[target[-1].end]])

    def top(self, sources: np.ndarray, k: int, barred: sp.csr_array) -> tuple[Tensor, Tensor]:
        pairs = np.stack([np.repeat(np.arange(len(sources)), np.diff(barred.indptr)), barred.indices])
        return self.nearest(self.sources[sources], k, torch.from_numpy(pairs).to(self.sources.device))

    def listed(self, sources: np.ndarray, candidates: np.ndarray) -> Tensor:
        rows = torch.tensor(candidates, dtype=torch.int32, device=self.sources.device).contiguous()
        return affinities(self.sources[sources], self.nearest.table, rows)

    def dense(self, sources: np.ndarray) -> np.ndarray:
        return torch.addmm(self.nearest.half_norms, self.sources[sources], self.nearest.table.T, beta=-1).cpu().numpy()


class Ranking:
    """What is the same for every scorer of one target: who may be asked, and who may not be proposed."""

    def __init__(self, graph: TemporalGraph, target: Path) -> None:
        self.graph, self.target = graph, target
        self.src_type, self.dst_type = target[0].start, target[-1].end

    @cached_property
    def past(self) -> Links:
        return Links(self.graph, self.target)

    def barred(self, sources: np.ndarray, new_only: bool) -> sp.csr_array:
        """The source itself, and with `new_only` its partners so far."""
        own = sources if is_cyclic(self.target) else sources[:0]
        starts = np.arange(len(sources) + 1) * is_cyclic(self.target)
        itself = sp.csr_array((np.ones(len(own), bool), own, starts), (len(sources), self.graph.counts[self.dst_type]))
        return itself + self.past.of(sources) if new_only else itself

    def batches(self, scorer: Scorer, sources: np.ndarray, top: int, new_only: bool) -> Iterator[pd.DataFrame]:
        top = min(top, self.graph.counts[self.dst_type])
        at_once = max(1, min(SOURCES_AT_ONCE, ROWS_AT_ONCE // max(1, top)))
        for first in range(0, max(1, len(sources)), at_once):
            batch = sources[first : first + at_once]
            nodes, scores = (found.cpu().numpy() for found in scorer.top(batch, top, self.barred(batch, new_only)))
            row, place = np.nonzero(nodes >= 0)
            yield pd.DataFrame(
                {
                    "src": self.graph.names(self.src_type, batch[row]),
                    "rank": place + 1,
                    "dst_type": self.dst_type,
                    "dst": self.graph.names(self.dst_type, nodes[row, place]),
                    "score": scores[row, place],
                }
            )
