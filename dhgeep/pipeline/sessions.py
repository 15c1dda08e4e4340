"""Answers for visitors, who bring a few events that the model has not taken in."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import scipy.sparse as sp

from dhgeep.graph.events import Events
from dhgeep.graph.schema import MetaPath, is_cyclic
from dhgeep.io.cells import Ids, ids_as_text
from dhgeep.links.visitors import Visitors
from dhgeep.pipeline.prediction import Predictor


class SessionPredictor(Predictor):
    """A source's number is its place among the visitors."""

    def __init__(self, usual: Predictor, history: Sequence[Events], sources: Ids | None) -> None:
        super().__init__(usual.forecasts, usual.target, usual.look_ahead, None)
        scorer = usual.forecaster
        self.visitors = Visitors(
            scorer.graph, usual.target[0], history, None if sources is None else ids_as_text(sources)
        )
        visits = self.visitors.visits(scorer.ranker.timeline, scorer.now, is_exact=usual.at is not None)
        self.forecaster = replace(scorer, visitors=(self.visitors.numbers, visits))

    def sources(self, ids: Ids | None, unknown: str) -> tuple[pa.Array, np.ndarray]:
        return self.visitors.ids, np.arange(len(self.visitors.ids))

    def _named(self, ids: Ids, unknown: str) -> tuple[pa.Array, np.ndarray]:
        return self.visitors.ids.take(places := self.visitors.places(ids_as_text(ids))), places

    def _nodes(self, sources: np.ndarray) -> np.ndarray:
        return self.visitors.numbers[sources]

    def parts(self, sources: np.ndarray, paths: Sequence[MetaPath]) -> list[np.ndarray]:
        return [np.arange(len(sources))] if len(sources) else []

    def excluded(self, sources: np.ndarray, paths: Sequence[MetaPath]) -> sp.csr_array:
        rows = np.flatnonzero(self._nodes(sources) >= 0) if is_cyclic(self.target) else sources[:0]
        columns = self._nodes(sources[rows])
        for path in paths:
            places, partners = self.forecaster.past_partners(sources, path)
            rows, columns = np.append(rows, places), np.append(columns, partners)
        return sp.csr_array((np.ones(len(rows), bool), (rows, columns)), (len(sources), self.width))
