"""The order of a fit: train until validation stops improving, then take in each later slice of time."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from dhgeep.embedding.sampler import REPLAY
from dhgeep.embedding.trainer import Trainer

MOST_EPOCHS = 40
BLIND_EPOCHS = 6  # where there is nothing to validate on

Validation = Callable[[Any], float]  # from the embeddings, which it indexes by row, to a figure; higher is better


class Epoch(NamedTuple):
    stage: int  # 0 trains from the start; each later one takes in a slice
    losses: dict[str, float]
    validation: float | None


class Progress(NamedTuple):
    task: str
    done: float  # as a share; it jumps ahead when training stops early
    last: Epoch | None
    is_steady: bool = False  # whether `done` grows evenly with time, so that the rest can be estimated


Observer = Callable[[Progress], None]


@dataclass
class Schedule:
    """Stage i trains on the events before `ends[i]`. All of its state is in `curve`, so it can be resumed."""

    trainer: Trainer
    ends: Sequence[int]
    validate: Validation | None
    curve: list[Epoch] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)  # the weights to fall back on

    @property
    def most_epochs(self) -> int:
        return self.trainer.settings.epochs or (MOST_EPOCHS if self.validate else BLIND_EPOCHS)

    @property
    def best_epoch(self) -> int:
        """Counted from 1, in the first stage."""
        figures = [-math.inf if e.validation is None else e.validation for e in self.curve if e.stage == 0]
        return figures.index(max(figures)) + 1 if figures and self.validate else len(figures)

    def _epochs_in(self, stage: int) -> int:
        return sum(epoch.stage == stage for epoch in self.curve)

    def _is_over(self, stage: int) -> bool:
        done = self._epochs_in(stage)
        if stage > 0:  # a later event gets as many passes as the earlier ones had
            return done >= self.best_epoch
        return done >= self.most_epochs or done - self.best_epoch >= self.trainer.settings.patience

    @cached_property
    def _epoch_costs(self) -> np.ndarray:
        """For each stage, about how many events one of its epochs reads."""
        times = [edges.time for edges in self.trainer.graph.edges.values() if edges.time is not None]
        events = np.diff([sum(np.count_nonzero(own < end) for own in times) for end in self.ends], prepend=0)
        return 1 + np.append(events[0], (1 + REPLAY) * events[1:])

    def _share_done(self, stage: int, within_epoch: float) -> float:
        costs = self._epoch_costs
        first, later = (self._epochs_in(0), self.best_epoch) if stage else (self.most_epochs, self.most_epochs)
        done = sum(costs[epoch.stage] for epoch in self.curve) + within_epoch * costs[stage]
        return float(done / (first * costs[0] + later * costs[1:].sum()))

    def _figure(self) -> float | None:
        if self.validate is None:
            return None
        group = self.trainer.group
        return group.all_gather(self.validate(self.trainer.embeddings.values if group.size == 1 else self.trainer))[0]

    def run(self, stage: int, observe: Observer) -> Iterator[Epoch]:
        """Trains what is left of a stage, and yields after each epoch."""
        if self._is_over(stage):
            return
        trainer, sampler = self.trainer, self.trainer.sampler(self.ends[stage])
        fresh = sampler.since(self.ends[stage - 1]) if stage else None

        def on_step(share: float) -> None:
            task = f"epoch {len(self.curve) + 1}" + (", later events" if stage else "")
            last, is_steady = self.curve[-1] if self.curve else None, stage > 0 or self.validate is None
            observe(Progress(task, self._share_done(stage, share), last, is_steady))

        while not self._is_over(stage):
            losses = trainer.epoch(sampler, fresh, on_step)
            figure = self._figure() if stage == 0 else None
            self.curve.append(Epoch(stage, losses, figure))
            if stage > 0 or self.best_epoch == len(self.curve):
                self.best_weights.clear()  # first, so that two copies never coexist
                self.best_weights = {name: weight.clone() for name, weight in trainer.weights().items()}
            elif self._is_over(0):
                for name, weight in trainer.weights().items():
                    weight.copy_(self.best_weights[name])
            yield self.curve[-1]
