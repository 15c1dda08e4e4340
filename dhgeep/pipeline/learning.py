"""Fits what answers queries: the forecaster and the survival model, which take turns with one timeline."""

from collections.abc import Sequence

import torch

from dhgeep.activity.counts import Present
from dhgeep.activity.survival import Survival, fit_survival, with_links
from dhgeep.embedding.schedule import Observer
from dhgeep.graph.observed import without_silences
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.fit import ForecasterFit
from dhgeep.links.forecaster import Forecaster
from dhgeep.ops.timeline import ANY_HALF_LIVES, Timeline
from dhgeep.signals.context import Context, Encodings, fit_scales


def learn(
    graph: TemporalGraph,
    targets: Sequence[MetaPath],
    offered: Sequence[MetaPath],
    seed: int,
    device: torch.device,
    observe: Observer = lambda progress: None,
    *,
    valid_from: int | None = None,
    has_next: bool = True,
    has_survival: bool = True,
) -> tuple[Forecaster | None, Survival | None]:
    """Without targets there is no forecaster, and without two different times no survival model."""
    if not targets:
        if not (has_survival and Present.is_in(graph)):
            return None, None
        context = Context(Timeline(without_silences(graph), ANY_HALF_LIVES), Encodings(fit_scales(graph)), device)
        return None, fit_survival(graph, context, seed, observe)
    fit, survival = ForecasterFit(graph, targets, offered, seed, device, observe, valid_from), None
    fit.train("period")
    if has_survival and Present.is_in(graph):
        observed = without_silences(graph)
        survival = fit_survival(graph, fit.context("period", observed), seed, observe)
        survival = with_links(survival, fit.hindsight, fit.context("period", observed), seed, observe)
    if has_next:
        fit.train("next")
    return fit.forecaster, survival
