"""The caches for one state of a model: what was fitted after training, and the timelines."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

import torch

from dhgeep._runtime.memo import Memo
from dhgeep.activity.forecast import ActivityForecast, forecast_activity
from dhgeep.activity.growth import Series
from dhgeep.activity.outlook import LinkOutlook, Outlook
from dhgeep.activity.survival import Survival, fit_survival, with_links
from dhgeep.errors import listed
from dhgeep.graph.observed import without_late_strays, without_silences
from dhgeep.graph.partners import target_times
from dhgeep.graph.schema import MetaPath, Step
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT
from dhgeep.links.fit import ForecasterFit
from dhgeep.links.forecaster import Forecaster
from dhgeep.links.hindsight import Hindsight
from dhgeep.links.later import LaterEvents
from dhgeep.links.outsiders import Outsiders
from dhgeep.links.plan import LookAhead, next_moment
from dhgeep.links.ranker import Ranker
from dhgeep.links.scorer import ForecasterScorer
from dhgeep.ops.timeline import ANY_HALF_LIVES, Timeline
from dhgeep.pipeline.fitted import Fitted
from dhgeep.signals.context import Context, Encodings, fit_scales

log = logging.getLogger("dhgeep")


class Forecasts:
    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.device = fitted, fitted.embeddings.device
        self._fitted_later = Memo[tuple[tuple[MetaPath, ...], LookAhead], Hindsight]()
        self._survivals = Memo[int, Survival]()  # by the id of a forecaster
        self._views = Memo[tuple[int, tuple[float, ...]], _View]()

    def forecaster(self, targets: Sequence[MetaPath], look_ahead: LookAhead) -> Forecaster:
        return self._hindsight(targets, look_ahead).forecaster

    def _hindsight(self, targets: Sequence[MetaPath], look_ahead: LookAhead) -> Hindsight:
        """With the forecaster of training if it serves the targets, and else with one that is fitted now."""
        fitted, key = self.fitted, (tuple(targets), look_ahead)
        if fitted.forecaster and all(map(fitted.serves, targets)):
            return Hindsight(fitted.forecaster)

        def fit_now() -> Hindsight:
            fit = ForecasterFit(fitted.graph, targets, fitted.metapaths, fitted.settings.seed, self.device)
            fit.train(look_ahead)
            names = listed(map(fitted.graph.schema.spell, targets), 3)
            log.warning("%s was not a --target of training: its forecaster was fitted now", names)
            return fit.hindsight

        return self._fitted_later.get(key, fit_now)

    def _end(self, at: int | None) -> int:
        """What a timeline holds: the events before a time, all of them, or all with the stray ones moved back."""
        graph = self.fitted.graph
        return (LIMIT if graph.last + 1 < graph.end else graph.end) if at is None else min(at, graph.end)

    def _view(self, at: int | None, half_lives: tuple[float, ...] | None) -> "_View":
        """All later times share one. Without half-lives, any will do, and best one that `predict` needs too."""
        end, views, forecaster = self._end(at), self._views.listed(), self.fitted.forecaster
        if half_lives is None:
            usual = forecaster.heads["period"].half_lives if forecaster else ANY_HALF_LIVES
            half_lives = next((own for other, own in views if other == end), usual)
        for key in views:
            if key[0] != end:
                self._views.drop(key)
        return self._views.get((end, half_lives), lambda: _View(self._history(end), half_lives))

    def scorer(self, target: MetaPath, look_ahead: LookAhead, at: int | None) -> ForecasterScorer:
        """By default, just after the last event."""
        forecaster = self.forecaster([target], look_ahead)
        return self._view(at, forecaster.heads[look_ahead].half_lives).scorer(forecaster, look_ahead, target, at)

    @cached_property
    def _survival(self) -> Survival:
        if (fitted := self.fitted).survival:
            return fitted.survival
        context = Context(self._view(None, None).timeline, Encodings(fit_scales(fitted.graph)), self.device)
        survival = fit_survival(fitted.graph, context, fitted.settings.seed)
        log.warning("training left out the survival model: it was fitted now")
        return survival

    def links(self, target: MetaPath, at: int | None) -> LinkOutlook:
        hindsight = self._hindsight([target], "period")
        forecaster, half_lives = hindsight.forecaster, hindsight.forecaster.heads["period"].half_lives

        def fit_now() -> Survival:
            if forecaster is self.fitted.forecaster and self._survival.links:
                return self._survival
            context = self._view(None, half_lives).context(forecaster.encodings, self.device)
            return with_links(self._survival, hindsight, context, self.fitted.settings.seed)

        survival = self._survivals.get(id(forecaster), fit_now)
        outlook = self._view(at, half_lives).outlook(survival, at, self.device)
        return LinkOutlook(outlook, self.scorer(target, "period", at))

    def activity(self, horizon: float, step: Step | None, at: int | None) -> ActivityForecast:
        survival, graph = self._survival, self.fitted.graph
        outlook = self._view(at, None).outlook(survival, at, self.device)
        history = graph.between(-LIMIT, at, renumber=False) if at is not None and at < graph.end else graph
        return forecast_activity(history, outlook, outlook.check(horizon), step)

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
        self._scorers = Memo[tuple[MetaPath, LookAhead], ForecasterScorer]()
        self._series = cache(partial(Series.of, history))

    def context(self, encodings: Encodings, device: torch.device) -> Context:
        return self._contexts.setdefault(id(encodings), Context(self.timeline, encodings, device))

    def outlook(self, survival: Survival, at: int | None, device: torch.device) -> Outlook:
        return Outlook(survival, self.context(survival.encodings, device), self._series(survival.horizons.rhythm), at)

    def scorer(
        self, forecaster: Forecaster, look_ahead: LookAhead, target: MetaPath, at: int | None
    ) -> ForecasterScorer:
        history = self.timeline.graph

        def build() -> ForecasterScorer:
            context = self.context(forecaster.encodings, forecaster.heads[look_ahead].network.output.device)
            ranker = Ranker(forecaster, look_ahead, context, [target], history.end)
            now = next_moment(target_times(history, target), history)
            return ForecasterScorer(ranker, now, partial(self._outsiders, ranker.device))

        scorer = self._scorers.get((target, look_ahead), build)
        return scorer if at is None else replace(scorer, now=at)
