"""Trains a network. Validation says when it stops."""

import copy
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from dhgeep.embedding.table import DenseAdam
from dhgeep.links.examples import Examples
from dhgeep.links.judge import assured, choice_loss, mean_logits
from dhgeep.links.network import Network, Size
from dhgeep.ops.rows import adam_pace

WARM_UP = 20  # steps
FEWEST_STEPS = 40
PATIENCE = 2  # checks without a better validation loss


class Recipe(NamedTuple):
    sizes: tuple[Size, ...]  # smallest first
    questions: int
    batch: int
    width: int  # candidates kept of a pool
    rate: float
    weight_decay: float
    noise: float  # on the features, so that a candidate cannot be told by its exact counts
    most_steps: int
    last_pass: float  # its steps, over those that validation chose
    new_weight: float  # of the choice among new partners alone, in the loss


class Trial(NamedTuple):
    network: Network
    steps: int
    losses: Tensor  # for each validation query


class Learner:
    """Adam at a constant rate. What is judged and kept is a running mean of the weights."""

    def __init__(self, network: Network, recipe: Recipe, seed: int) -> None:
        self.network, self.mean, self.recipe = network, copy.deepcopy(network).requires_grad_(False), recipe
        self.optimiser, self.steps = DenseAdam(network), 0
        self._averaged: tuple[list[Tensor], list[Tensor]] = list(self.mean.parameters()), list(network.parameters())
        self.generator = torch.Generator().manual_seed(seed)
        self.noise = torch.empty(0)
        self.best: Trial | None = None
        self.waited = 0  # checks since then

    def leads(self, other: "Learner", standard_errors: float = 2) -> bool:
        assert self.best and other.best
        return assured(other.best.losses - self.best.losses, standard_errors) > 0

    def _shuffled(self, batches: Sequence[Examples]) -> Iterator[Examples]:
        while True:
            yield from (batches[i] for i in torch.randperm(len(batches), generator=self.generator).tolist())

    def _noise_for(self, values: Tensor) -> Tensor:
        if len(self.noise) < 2 * values.numel():
            self.noise = self.recipe.noise * torch.randn(3 * values.numel(), generator=self.generator).to(values.device)
        shift = int(torch.randint(len(self.noise) - values.numel() + 1, (), generator=self.generator))
        return self.noise[shift : shift + values.numel()].view(values.shape)

    def _loss(self, pair_noise: Tensor, token_noise: Tensor, *columns: Tensor) -> Tensor:
        batch = Examples.of(columns)
        own = batch.features
        features = own._replace(pairs=own.pairs.float().add_(pair_noise), tokens=own.tokens.float().add_(token_noise))
        outside = 1 - ((batch.linked * batch.sample_weight).sum(1) / batch.links).clamp(max=1)
        members, rest = self.network(features, each_member=True)
        choice = choice_loss(members, batch)
        if self.recipe.new_weight:
            among_new = batch._replace(sample_weight=batch.sample_weight * batch.is_new)
            choice = choice.lerp(choice_loss(members, among_new), self.recipe.new_weight)
        return choice.mean() + binary_cross_entropy_with_logits(rest, outside)

    def step(self, batch: Examples, rate: float) -> None:
        self.steps += 1
        rate *= self.recipe.rate * min(1, self.steps / WARM_UP)
        pace = adam_pace(rate, self.steps, self.recipe.weight_decay)
        noises = self._noise_for(batch.features.pairs), self._noise_for(batch.features.tokens)
        self.optimiser.descend(self._loss, pace, *noises, *batch.columns)
        with torch.no_grad():
            torch._foreach_lerp_(*self._averaged, min(1, 8 / self.steps))

    def train(
        self, batches: Sequence[Examples], valid: Sequence[Examples], most: int, on_step: Callable[[], None]
    ) -> Trial:
        """Until validation stops improving, or `most` steps have been taken in all. Returns the best so far."""
        stream = self._shuffled(batches)
        while self.best is None or (self.waited < PATIENCE and self.steps < most):
            for batch in islice(stream, min(max(FEWEST_STEPS, self.steps // 2), most - self.steps)):
                self.step(batch, 1)
                on_step()
            losses = torch.cat([choice_loss(mean_logits(self.mean, batch), batch) for batch in valid])
            self.waited += 1
            if self.best is None or losses.mean() < self.best.losses.mean():
                self.best, self.waited = Trial(copy.deepcopy(self.mean), self.steps, losses), 0
        return self.best

    def anneal(self, batches: Sequence[Examples], steps: int, on_step: Callable[[], None]) -> Network:
        """The last pass, at a rate that falls to 0. `steps` are those that validation chose."""
        steps = round(steps * self.recipe.last_pass)
        for step, batch in enumerate(islice(self._shuffled(batches), steps)):
            self.step(batch, 1 - step / steps)
            on_step()
        return copy.deepcopy(self.network)
