"""Fits one forecaster for all targets: its meta-paths, and then a network for each look-ahead."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import compress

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
from dhgeep.links.expectation import fit_expectation
from dhgeep.links.forecaster import Forecaster, Head
from dhgeep.links.gatherer import KINDS, Gatherer, Outfit
from dhgeep.links.hindsight import Hindsight
from dhgeep.links.plan import LOOK_AHEADS, WORDS, LookAhead, Plan, choose_half_lives, forecast_obstacle, limits_for
from dhgeep.links.questions import MOST_ACTS, acts_of, are_repeats, source_gaps, traced_back
from dhgeep.links.sequences import Stages, train_vectors
from dhgeep.ops.timeline import Timeline
from dhgeep.signals.context import Context, Encodings, fit_encoders, fit_scales
from dhgeep.signals.shelf import Quotas

MOST_TRACED = 4  # sources of an act that they reach by static steps
MOST_SEARCHED = 12  # targets; more have no meta-paths sought for each
# Vectors are not tried on fewer events, nor where more links are repeats, unless there are attributes to learn from.
FEWEST_SEQUENCED, MOST_REPEATED = 5000, 0.25
BY_ATTRIBUTES = Quotas(unseen=32, rare=32, known=16, shelf=1 << 15)
BY_VECTORS = Quotas(unseen=8, rare=8, known=32, shelf=1 << 15)


class ForecasterFit:
    """`offered` are meta-paths to try beside those that are found. No look-ahead's head depends on the others.

    With `valid_from`, the events from then on are the validation slice, and none are held out. Leaving out
    some `kinds` of evidence shows what they add.
    """

    def __init__(
        self,
        graph: TemporalGraph,
        targets: Sequence[MetaPath],
        offered: Sequence[MetaPath],
        seed: int,
        device: torch.device,
        observe: Observer = lambda progress: None,
        valid_from: int | None = None,
        kinds: Collection[str] = KINDS,
    ) -> None:
        if obstacle := forecast_obstacle(graph, *targets):
            raise InputError(obstacle)
        self.graph, self.targets, self.observe, self.device, self.kinds = graph, targets, observe, device, kinds
        self.seed = seed = derive_seed(seed, "forecaster")
        self.encodings = Encodings(
            fit_scales(graph) if "values" in kinds else {}, fit_encoders(graph, seed) if "attributes" in kinds else {}
        )
        acts, gaps = acts_of(graph, targets, most=MOST_ACTS), source_gaps(graph, targets)
        self.half_lives = {name: choose_half_lives(graph.usual(acts.times), gaps, name) for name in LOOK_AHEADS}
        self.slices = (
            Slices.of(acts.times, graph.end) if valid_from is None else Slices(valid_from, graph.end, graph.end)
        )
        self._context: Context | None = None
        self.acts = traced_back(self.context("period").timeline, targets, acts, most=MOST_TRACED)
        self.are_repeats = are_repeats(self.context("period").timeline, targets, self.acts, np.random.default_rng(seed))
        with reusing_buffers():
            self.plan = self._plan(offered)
            self.stages = self._vectors()
            self.expectation = fit_expectation(self.context("period"), self.plan, derive_seed(seed, "values"))
        self.heads: dict[LookAhead, Head] = {}

    @property
    def forecaster(self) -> Forecaster:
        """With the heads that have been trained so far."""
        is_used = any("vectors" in head.outfit.kinds for head in self.heads.values())
        vectors = self.stages.vectors[-1] if self.stages and is_used else None
        return Forecaster(self.plan, dict(self.heads), self.encodings, vectors, self.expectation)

    @property
    def hindsight(self) -> Hindsight:
        forecaster = self.forecaster
        return Hindsight(forecaster, self.stages if forecaster.vectors else None)

    def context(self, look_ahead: LookAhead, graph: TemporalGraph | None = None) -> Context:
        """By default, of the graph that is trained on."""
        wanted = graph or self.graph, self.half_lives[look_ahead]
        if self._context is None or (self._context.timeline.graph, self._context.timeline.half_lives) != wanted:
            self._context = None  # first, so that two timelines never coexist
            self._context = Context(Timeline(*wanted), self.encodings, self.device)
        return self._context

    def _reporting(self, stage: str) -> Callable[[float], None]:
        return lambda done: self.observe(Progress(stage, done, None))

    def _plan(self, offered: Sequence[MetaPath]) -> Plan:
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
        return choose_paths(self.context("period"), plan, alone, self.slices.held_out, offered, rng)

    def _vectors(self) -> Stages | None:
        is_promising = len(self.acts.times) >= FEWEST_SEQUENCED and self.are_repeats.mean() <= MOST_REPEATED
        if "vectors" not in self.kinds or not (is_promising or self.encodings.encoders):
            return None
        seed, report = derive_seed(self.seed, "vectors"), self._reporting("learned vectors")
        return train_vectors(self.context("period"), self.plan, self.acts, self.slices, seed, report)

    def _outfit(self, look_ahead: LookAhead, has_vectors: bool) -> Outfit:
        """All the evidence that the data offers."""
        is_direct, encodings = [len(target) == 1 for target in self.targets], self.encodings
        repeat_share = self.are_repeats.groupby(level=0).mean().max() if all(is_direct) and len(self.are_repeats) else 1
        offered = any(is_direct), encodings.scales, encodings.encoders, has_vectors
        return Outfit(
            limits=limits_for(self.graph.schema, self.targets, look_ahead, repeat_share),
            kinds=tuple(kind for kind in compress(KINDS, offered) if kind in self.kinds),
            by_attributes=BY_ATTRIBUTES,
            by_vectors=BY_VECTORS if encodings.encoders else BY_VECTORS._replace(unseen=0, rare=0),
        )

    def train(self, look_ahead: LookAhead) -> None:
        outfit = self._outfit(look_ahead, has_vectors=self.stages is not None)
        gatherer = Gatherer(self.context(look_ahead), self.plan, self.targets, outfit, self.slices.validation)
        seed, report = derive_seed(self.seed, look_ahead), self._reporting(f"forecaster, {WORDS[look_ahead]}")
        with reusing_buffers():
            course = Course(look_ahead, self.plan, gatherer, self.stages, self.acts, seed, report)
            self.heads[look_ahead] = course.run(self.slices)
