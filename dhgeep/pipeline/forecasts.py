"""The forecaster's caches for one state of a model: what was fitted after training, and the timelines."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

from dhgeep.errors import listed
from dhgeep.graph.observed import without_late_strays, without_silences
from dhgeep.graph.partners import target_times
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT
from dhgeep.links.fit import fit_forecaster
from dhgeep.links.forecaster import Forecaster
from dhgeep.links.later import LaterEvents
from dhgeep.links.outsiders import Outsiders
from dhgeep.links.plan import LookAhead, next_moment
from dhgeep.links.ranker import Ranker
from dhgeep.links.scorer import ForecasterScorer
from dhgeep.ops.timeline import Timeline
from dhgeep.pipeline.fitted import Fitted
from dhgeep.signals.context import Context

log = logging.getLogger("dhgeep")


class Forecasts:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.device = fitted, fitted.embeddings.device
        self._fitted_later: dict[tuple[tuple[MetaPath, ...], LookAhead], Forecaster] = {}
        self._views: dict[tuple[int, tuple[float, ...]], _View] = {}

    def forecaster(self, targets: Sequence[MetaPath], look_ahead: LookAhead) -> Forecaster:
        """That of training if it serves the targets, and else one that is fitted now."""
        fitted, key = self.fitted, (tuple(targets), look_ahead)
        if fitted.forecaster and all(map(fitted.serves, targets)):
            return fitted.forecaster
        if key not in self._fitted_later:
            self._fitted_later[key] = fit_forecaster(
                fitted.graph, targets, fitted.metapaths, fitted.settings.seed, self.device, look_aheads=[look_ahead]
            )
            names = listed(map(fitted.graph.schema.spell, targets), 3)
            log.warning("%s was not a --target of training: its forecaster was fitted now", names)
        return self._fitted_later[key]

    def scorer(self, target: MetaPath, look_ahead: LookAhead, at: int | None) -> ForecasterScorer:
        """By default, just after the last event. All later times share one timeline."""
        graph, forecaster = self.fitted.graph, self.forecaster([target], look_ahead)
        has_strays = graph.last + 1 < graph.end
        # What the timeline holds: the events before a time, all of them, or all with the stray ones moved back.
        end = (LIMIT if has_strays else graph.end) if at is None else min(at, graph.end)
        key = end, forecaster.heads[look_ahead].half_lives
        if (view := self._views.get(key)) is None:
            view = _View(self._history(end), key[1])
            self._views = {other: own for other, own in self._views.items() if other[0] == end} | {key: view}
        return view.scorer(forecaster, look_ahead, target, at)

    def _history(self, end: int) -> TemporalGraph:
        graph = self.fitted.graph
        if end < graph.end:
            return without_silences(graph.between(-LIMIT, end, renumber=False))
        return without_late_strays(self.fitted.observed) if end == LIMIT else self.fitted.observed

    def ranker(self, later: LaterEvents, targets: Sequence[MetaPath], look_ahead: LookAhead) -> Ranker:
        """For the later events, by the forecaster of `targets`."""
        finer = 10 ** later.graph.clock.shift_from(self.fitted.graph.clock)
        forecaster = self.forecaster(targets, look_ahead).rescaled(finer)
        timeline = Timeline(later.graph, forecaster.heads[look_ahead].half_lives)
        return Ranker(
            forecaster, look_ahead, Context(timeline, forecaster.encodings, self.device), later.targets, later.start
        )


class _View:
    """A history at some time scales."""

    def __init__(self, history: TemporalGraph, half_lives: Sequence[float]) -> None:
        self.timeline = Timeline(history, half_lives)
        self._outsiders = cache(partial(Outsiders, self.timeline, history.end))
        self._contexts: dict[int, Context] = {}
        self._scorers: dict[tuple[MetaPath, LookAhead], ForecasterScorer] = {}

    def scorer(
        self, forecaster: Forecaster, look_ahead: LookAhead, target: MetaPath, at: int | None
    ) -> ForecasterScorer:
        history = self.timeline.graph
        if (scorer := self._scorers.get((target, look_ahead))) is None:
            fresh = Context(self.timeline, forecaster.encodings, forecaster.heads[look_ahead].network.output.device)
            context = self._contexts.setdefault(id(forecaster.encodings), fresh)
            ranker = Ranker(forecaster, look_ahead, context, [target], history.end)
            now = next_moment(target_times(history, target), history)
            scorer = ForecasterScorer(ranker, now, partial(self._outsiders, ranker.device))
            self._scorers[target, look_ahead] = scorer
        return scorer if at is None else replace(scorer, now=at)
