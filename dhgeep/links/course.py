"""How one look-ahead's network comes about: examples in three slices of time, trials, and a last pass over all."""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from dhgeep._runtime.devices import batch_scale
from dhgeep._runtime.seeds import seeded
from dhgeep.graph.split import cut_at_share
from dhgeep.io.clock import LIMIT
from dhgeep.links.examples import Examples, batch_of, in_full, samples
from dhgeep.links.forecaster import Blend, Head
from dhgeep.links.gatherer import Gatherer, Outfit
from dhgeep.links.judge import Judge
from dhgeep.links.network import Compression, Network, Size
from dhgeep.links.plan import LookAhead, Plan
from dhgeep.links.questions import Origin, Questions, at_origin, at_own_times, choose_origins
from dhgeep.links.sequences import Stages
from dhgeep.links.training import Learner, Recipe, Trial

VALIDATION, HELD_OUT = 0.8, 0.9  # where these slices start, as shares of the targets' events
MOST_JUDGED = 2000
RACE = 120  # steps
# By how many standard errors a kind must be ahead. Vectors need fewer, since a race does not count what their nominees
# add. Values and attributes are there because the user named them.
ON_TRIAL = {"succession": 2, "vectors": 1}
SMALL = Size(members=4, hidden=16, layers=1, token=16)
LARGE = Size(members=1, hidden=32, layers=2, token=32)
RECIPES: dict[LookAhead, Recipe] = {
    "period": Recipe(
        (SMALL,),
        questions=8000,
        batch=64,
        width=48,
        rate=0.01,
        weight_decay=0.5,
        noise=0.15,
        most_steps=500,
        last_pass=1.5,
        new_weight=0.5,
    ),
    "next": Recipe(
        (SMALL, LARGE),
        questions=48_000,
        batch=128,
        width=24,
        rate=0.012,
        weight_decay=0.05,
        noise=0.05,
        most_steps=600,
        last_pass=1,
        new_weight=0,
    ),
}


class Slices(NamedTuple):
    """Networks learn from the links before `validation`, are chosen on those before `held_out`, and are measured on
    those before `end`. A slice is empty where there are too few distinct times.
    """

    validation: int
    held_out: int
    end: int

    @classmethod
    def of(cls, times: np.ndarray, end: int) -> "Slices":
        if (held_out := cut_at_share(times, HELD_OUT)) is None:
            return cls(end, end, end)
        validation = cut_at_share(times[times < held_out], VALIDATION / HELD_OUT)
        return cls(held_out, end, end) if validation is None else cls(validation, held_out, end)


class Course:
    def __init__(
        self,
        look_ahead: LookAhead,
        plan: Plan,
        gatherer: Gatherer,
        stages: Stages | None,
        acts: Questions,
        seed: int,
        on_progress: Callable[[float], None],
    ) -> None:
        self.look_ahead, self.plan, self.gatherer, self.stages = look_ahead, plan, gatherer, stages
        self.acts, self.seed, self.recipe, self.rng = acts, seed, RECIPES[look_ahead], np.random.default_rng(seed)
        self.compression = Compression(plan.width).to(gatherer.device)
        self.on_progress, self.steps = on_progress, 0

    def run(self, slices: Slices) -> Head:
        recipe = self.recipe
        early = self._examples(-LIMIT, slices.validation, recipe.questions)
        valid = self._examples(slices.validation, slices.held_out, MOST_JUDGED, is_judged=True) if early else []
        learner, blend, figures = self._choose_evidence(early, valid), Blend(), {}
        network, outfit = learner.network, self.gatherer.outfit
        if valid:
            network, steps, _ = self._best_trial(learner, early, valid)
            blend = Judge(valid, network).choose_blend()
            if held_out := self._examples(slices.held_out, slices.end, MOST_JUDGED, outfit.pool, is_judged=True):
                figures = Judge(held_out, network).figures(blend)
            del held_out
            if blend.network_weight:
                trainer = Learner(copy.deepcopy(network).requires_grad_(True), recipe, self.seed)
                network = trainer.anneal(self._with_the_latest(early, slices), steps, self._count_step)
        return Head(self.gatherer.timeline.half_lives, outfit, self.compression, network.finished(), blend, figures)

    def _count_step(self) -> None:
        self.steps += 1
        self.on_progress(min(1, self.steps / (len(self.recipe.sizes) + 2) / self.recipe.most_steps))

    def _questions(self, start: int, end: int, most: int) -> Questions:
        """With their answers in [start, end)."""
        if self.look_ahead == "next":
            return at_own_times(self.acts, start, end, most, self.rng)
        origins = choose_origins(self.acts.times, end) if start == -LIMIT else [Origin(start, end)]
        timeline = self.gatherer.timeline
        return Questions.joined(
            [at_origin(timeline, self.acts, own, most // len(origins), self.rng) for own in origins]
        )

    def _examples(
        self, start: int, end: int, most: int, width: int | None = None, is_judged: bool = False
    ) -> list[Examples]:
        questions, batches, at_once = self._questions(start, end, most), [], self.recipe.batch
        at_once = at_once if is_judged else int(np.clip(len(questions.sources) // 8, 16, at_once))
        scale = batch_scale(self.gatherer.device)
        for own in self._by_stage(questions):
            for sample in samples(self.gatherer, own, at_once * scale, width or self.recipe.width, self.rng):
                gathered = batch_of(sample, self.plan, self.compression, is_judged)
                for batch in [gathered] if is_judged or scale == 1 else gathered.split(at_once):
                    batches.append(batch)
                    self._count_step()
        return [batches[i] for i in self.rng.permutation(len(batches))] if self.stages else batches

    def _by_stage(self, questions: Questions) -> Iterator[Questions]:
        """While each part is gathered, the vectors are those that know nothing of its answers."""
        if self.stages is None:
            yield questions
            return
        numbers = np.searchsorted(self.stages.starts, questions.times, "right") - 1
        for number in np.unique(numbers):
            self.gatherer.use(self.stages.vectors[number])
            yield questions.take(numbers == number)

    def _with_the_latest(self, early: list[Examples], slices: Slices) -> list[Examples]:
        """Examples up to the end. Those for a period are drawn anew, since their futures were cut short."""
        if self.look_ahead == "period":
            early.clear()
            return self._examples(-LIMIT, slices.end, self.recipe.questions * 3 // 2)
        later = self._examples(slices.validation, slices.end, self.recipe.questions // 2)
        return later + early[: 2 * len(later)]

    def _learner(self, size: Size, outfit: Outfit, examples: Sequence[Examples]) -> Learner:
        plan, widths = self.plan, outfit.total_widths(self.plan, self.gatherer.context.encodings)
        with seeded(self.seed):
            network = Network(size, widths, len(plan.steps), len(plan.targets)).to(self.gatherer.device)
        if seen := [(in_full(batch.features), batch.sample_weight > 0) for batch in examples[:16]]:
            columns = [(own.pairs[is_real], own.sources, own.tokens[own.token_pairs >= 0]) for own, is_real in seen]
            network.adapt(*map(torch.cat, zip(*columns, strict=True)))
        return Learner(network, self.recipe, self.seed)

    def _choose_evidence(self, early: list[Examples], valid: list[Examples]) -> Learner:
        """Races networks with and without the kinds that are on trial, each of which must be clearly ahead to be added.

        From then on, the examples and the gatherer have just the winner's.
        """
        gatherer, size = self.gatherer, self.recipe.sizes[0]
        offered, encodings = gatherer.outfit, gatherer.context.encodings
        tried: list[str] = [kind for kind in ON_TRIAL if kind in offered.kinds]
        few = early[:RACE] if tried else early

        def narrowed(batches: Sequence[Examples], left_out: set[str]) -> Iterator[Examples]:
            columns = [own.to(gatherer.device) for own in offered.columns(self.plan, encodings, left_out)]
            return (batch.with_columns(columns) if left_out else batch for batch in batches)

        def raced(left_out: set[str]) -> Learner:
            own = list(narrowed(few, left_out))
            learner = self._learner(size, offered.without(left_out), own)
            if valid:
                learner.train(own, list(narrowed(valid, left_out)), RACE, self._count_step)
            return learner

        best = raced(left_out := set(tried))
        for kind in tried if valid else ():
            if (rival := raced(left_out - {kind})).leads(best, ON_TRIAL[kind]):
                best, left_out = rival, left_out - {kind}
        if left_out:
            for batches in (early, valid):
                for number, batch in enumerate(narrowed(batches, left_out)):
                    batches[number] = batch  # one by one, so that they are never held twice
            outfit = offered.without(left_out)
            self.gatherer = Gatherer(gatherer.context, self.plan, gatherer.targets, outfit, gatherer.before)
            self.stages = None if "vectors" in left_out else self.stages
        return best

    def _best_trial(self, best: Learner, early: Sequence[Examples], valid: Sequence[Examples]) -> Trial:
        """Larger sizes race it for as long, and one goes on: a larger only if it is clearly ahead."""
        for size in self.recipe.sizes[1:]:
            rival = self._learner(size, self.gatherer.outfit, early)
            rival.train(early, valid, RACE, self._count_step)
            best = rival if rival.leads(best) else best
        return best.train(early, valid, self.recipe.most_steps, self._count_step)
