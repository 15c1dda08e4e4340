"""Fits one forecaster for all targets: its meta-paths, and then a network for each look-ahead."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from dhgeep._runtime.memory import reusing_buffers
from dhgeep._runtime.seeds import derive_seed
from dhgeep.embedding.schedule import Observer, Progress
from dhgeep.errors import InputError
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.course import Course, Slices
from dhgeep.links.discovery import CHOSEN, choose_paths
from dhgeep.links.forecaster import Forecaster, Head
from dhgeep.links.plan import LOOK_AHEADS, WORDS, LookAhead, Plan, choose_half_lives, forecast_obstacle, limits_for
from dhgeep.links.questions import MOST_ACTS, acts_of, source_gaps, traced_back
from dhgeep.ops.evidence import Evidence
from dhgeep.ops.timeline import Timeline

MOST_TRACED = 4  # sources of an act that they reach by static steps
MOST_SEARCHED = 12  # targets; more have no meta-paths sought for each


def fit_forecaster(
    graph: TemporalGraph,
    targets: Sequence[MetaPath],
    offered: Sequence[MetaPath],
    seed: int,
    device: torch.device,
    observe: Observer = lambda progress: None,
    look_aheads: Sequence[LookAhead] = LOOK_AHEADS,
    valid_from: int | None = None,
) -> Forecaster:
    """`offered` are meta-paths to try beside those that are found. No look-ahead's head depends on the others.

    With `valid_from`, the events from then on are the validation slice, and none are held out.
    """
    if obstacle := forecast_obstacle(graph, *targets):
        raise InputError(obstacle)
    fit = _Fit(graph, targets, derive_seed(seed, "forecaster"), observe, valid_from)
    with reusing_buffers():
        plan = fit.plan(offered)
        return Forecaster(plan, {look_ahead: fit.head(plan, look_ahead, device) for look_ahead in look_aheads})


class _Fit:
    def __init__(
        self, graph: TemporalGraph, targets: Sequence[MetaPath], seed: int, observe: Observer, valid_from: int | None
    ) -> None:
        self.graph, self.targets, self.seed, self.observe = graph, targets, seed, observe
        acts, gaps = acts_of(graph, targets, most=MOST_ACTS), source_gaps(graph, targets)
        self.half_lives = {name: choose_half_lives(graph.usual(acts.times), gaps, name) for name in LOOK_AHEADS}
        self.slices = (
            Slices.of(acts.times, graph.end) if valid_from is None else Slices(valid_from, graph.end, graph.end)
        )
        self._timeline: Timeline | None = None
        self.acts = traced_back(self.timeline("period"), targets, acts, most=MOST_TRACED)

    def timeline(self, look_ahead: LookAhead) -> Timeline:
        if self._timeline is None or self._timeline.half_lives != self.half_lives[look_ahead]:
            self._timeline = None  # first, so that two never coexist
            self._timeline = Timeline(self.graph, self.half_lives[look_ahead])
        return self._timeline

    def plan(self, offered: Sequence[MetaPath]) -> Plan:
        is_searched = len(self.targets) <= MOST_SEARCHED
        if not is_searched and not self.graph.named_metapaths and offered == self.graph.metapaths:
            offered = []  # they were only drawn from the schema
        plan, metapaths = Plan.start(self.graph.schema, self.targets, is_searched), {}
        for number, target in enumerate(self.targets):
            fitting = [path for path in offered if (path[0].start, path[-1].end) == (target[0].start, target[-1].end)]
            if is_searched:
                self.observe(Progress("meta-paths", number / len(self.targets), None))
                metapaths[target] = self._search(replace(plan, metapaths={target: ()}), number, fitting)
            else:
                metapaths[target] = tuple(path for path in fitting if path not in plan.patterns(target))[:CHOSEN]
        return replace(plan, metapaths=metapaths)

    def _search(self, plan: Plan, number: int, offered: Sequence[MetaPath]) -> tuple[MetaPath, ...]:
        acts = self.acts.take(self.acts.targets == number)
        rng = np.random.default_rng(derive_seed(self.seed, self.graph.schema.spell(self.targets[number])))
        alone = acts._replace(targets=np.zeros_like(acts.targets))
        return choose_paths(self.timeline("period"), plan, alone, self.slices.held_out, offered, rng)

    def head(self, plan: Plan, look_ahead: LookAhead, device: torch.device) -> Head:
        def on_progress(done: float) -> None:
            self.observe(Progress(f"forecaster, {WORDS[look_ahead]}", done, None))

        limits = limits_for(self.graph.schema, self.targets, look_ahead)
        evidence = Evidence(self.timeline(look_ahead), list(map(plan.patterns, self.targets)), limits, device)
        course = Course(look_ahead, plan, evidence, self.acts, derive_seed(self.seed, look_ahead), on_progress)
        return course.run(self.slices)
