"""What a scorer must offer, and the paper's scorer."""

from typing import Protocol

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dhgeep._runtime.memory import empty
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.sparse import entry_rows
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.ops.nearest import Nearest, affinities
from dhgeep.ranking.scores import Scoring, in_dense_parts


class Scorer(Protocol):
    """Sources and candidates are numbered within their types. A higher score is a likelier link."""

    def top(self, sources: np.ndarray, k: int, excluded: sp.csr_array) -> tuple[Tensor, Tensor]:
        """Each source's k best candidates that `excluded` [sources, candidates] lacks, or -1; and their scores."""

    def score(self, sources: np.ndarray, candidates: np.ndarray) -> Tensor:
        """The scores of `candidates` [sources, n]; -inf at -1."""

    @property
    def full_scoring(self) -> Scoring:
        """For evaluation: values for all candidates, in the order of their scores."""


class DistanceScorer:
    """The paper's scorer: equation 1."""

    def __init__(self, graph: TemporalGraph, embeddings: Tensor, target: MetaPath) -> None:
        self.sources = embeddings[graph.rows[target[0].start]]
        self.nearest = Nearest(embeddings[graph.rows[target[-1].end]])

    def top(self, sources: np.ndarray, k: int, excluded: sp.csr_array) -> tuple[Tensor, Tensor]:
        pairs = np.stack([entry_rows(excluded), excluded.indices])
        return self.nearest(self.sources[sources], k, torch.from_numpy(pairs).to(self.sources.device))

    def score(self, sources: np.ndarray, candidates: np.ndarray) -> Tensor:
        rows = torch.tensor(candidates, dtype=torch.int32, device=self.sources.device).contiguous()
        return affinities(self.sources[sources], self.nearest.table, rows)

    @property
    def full_scoring(self) -> Scoring:
        table = self.nearest.table

        def closeness(sources: np.ndarray) -> np.ndarray:
            out = empty((len(sources), len(table)), torch.float32, table.device)  # torch's own would fragment the heap
            return self.nearest.closeness(self.sources[sources], out).cpu().numpy()

        return in_dense_parts(closeness, len(table))
