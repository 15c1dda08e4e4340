"""Reads a survival model at one moment, for any horizon."""

import numpy as np
import torch
from torch import Tensor

from dhgeep.activity.cadence import Moments
from dhgeep.activity.growth import Series
from dhgeep.activity.hazard import chance
from dhgeep.activity.nodes import Curves, NodeReader, timed_steps
from dhgeep.activity.pairs import PairReader
from dhgeep.activity.survival import Survival
from dhgeep.errors import InputError
from dhgeep.graph.schema import Step
from dhgeep.links.scorer import ForecasterScorer
from dhgeep.ops.timeline import ANY_ARC
from dhgeep.signals.context import Context

MOST_SPANS = 10
MEDIAN = np.log(np.log(2))  # the log hazard at an even chance

WAITS = ("probability", "median_wait")
Figures = dict[str, np.ndarray]  # by column


class Outlook:
    """`series` counts the context's events. By default it starts when the next one is due."""

    def __init__(self, survival: Survival, context: Context, series: Series, at: int | None) -> None:
        self.survival, self.graph, self.series = survival, context.timeline.graph, series
        self.start = series.now if at is None else max(at, series.now)
        moments = Moments(context, series, survival.horizons, np.array([self.start]))
        self.reader = NodeReader(moments, survival.nodes.keys)

    def check(self, horizon: float) -> float:
        if horizon > MOST_SPANS * (span := -self.series.count.first):
            shown = self.graph.clock.show_duration(span)
            raise InputError(f"the horizon is more than {MOST_SPANS} times the history, which spans {shown}")
        return horizon

    def columns(self, hazards: Tensor, horizon: float) -> Figures:
        """In single precision, which hides how the rounding of a batch depends on its size."""
        horizons = self.survival.horizons
        chances = chance(horizons.read(hazards, self.start, horizon)).cpu().numpy()
        waits = horizons.waits(hazards, self.start, MEDIAN) / self.graph.clock.waiting_unit
        return dict(zip(WAITS, (chances.astype(np.float32), waits.astype(np.float32)), strict=True))

    def _expected(self, curves: Curves, horizon: float) -> Tensor:
        hazards, events = (
            self.survival.horizons.read(own, self.start, horizon) for own in (curves.hazards, curves.events)
        )
        return events.maximum(chance(hazards))

    def nodes(self, node_type: str, step: Step | None, horizon: float) -> Figures:
        """For all of a type, along one step or any."""
        rows, device = self.graph.rows[node_type], self.reader.moments.device
        columns = _empty(rows.stop - rows.start, expected=0, probability=0, median_wait=np.nan)
        if rows.start == rows.stop or not any(own.start == node_type for own in timed_steps(self.graph)):
            return columns
        (arc,) = self.graph.schema.arcs([step]) if step else (ANY_ARC,)
        for first in range(rows.start, rows.stop, self.reader.at_once):
            nodes = torch.arange(first, min(first + self.reader.at_once, rows.stop), dtype=torch.int32, device=device)
            places, arcs = torch.zeros_like(nodes), torch.full_like(nodes, arc)
            overall, along = self.reader.curves(self.survival.nodes.network, nodes, places, arcs)
            expected = self._expected(along, horizon).minimum(self._expected(overall, horizon)).cpu().numpy()
            for name, own in ({"expected": expected} | self.columns(along.hazards, horizon)).items():
                columns[name][first - rows.start :][: len(own)] = own
        return columns


class LinkOutlook:
    """For the target of a scorer, whose forecaster the survival model's links were fitted for."""

    def __init__(self, outlook: Outlook, scorer: ForecasterScorer) -> None:
        self.outlook, self.scorer = outlook, scorer
        self.reader = PairReader(outlook.reader, scorer.ranker.forecaster, [scorer.target])

    def __call__(self, sources: np.ndarray, candidates: np.ndarray, scores: np.ndarray, horizon: float) -> Figures:
        """For `candidates` [sources, n] but those of -1, row after row. They are NaN for a source of -1."""
        rows, survival, moments = (candidates >= 0).nonzero()[0], self.outlook.survival, self.reader.moments
        columns, known = _empty(len(rows), probability=np.nan, median_wait=np.nan), np.flatnonzero(sources >= 0)
        if not (sources[rows] >= 0).any():
            return columns
        assert survival.links is not None
        asked = self.scorer.queries(sources[known])._replace(times=moments.starts.repeat(len(known)))
        nodes = np.where(candidates[known] >= 0, candidates[known] + self.scorer.dst_rows.start, -1).astype(np.int32)
        pairs = asked, moments.tensor(nodes), moments.tensor(scores[known])
        parts = [
            self.outlook.columns(own, horizon)
            for own in self.reader.curves(survival.nodes.network, survival.links, *pairs)
        ]
        for name, column in columns.items():
            column[sources[rows] >= 0] = np.concatenate([part[name] for part in parts])
        return columns


def _empty(count: int, **fills: float) -> Figures:
    return {name: np.full(count, fill, np.float32) for name, fill in fills.items()}
