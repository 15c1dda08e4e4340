"""A network that gives cumulative hazards at all horizons at once, and its training on censored outcomes."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding_bag

from dhgeep._runtime.seeds import seeded
from dhgeep.embedding.table import DenseAdam
from dhgeep.links.network import WhitenedLinear
from dhgeep.ops.rows import adam_pace
from dhgeep.ops.tiles import tiled

HIDDEN = 32
SHARPNESS = 4  # of the soft running maximum that keeps a curve rising
BATCH, RATE, WEIGHT_DECAY = 256, 0.015, 0.15
STEPS = {0: 0, 2000: 60, 30_000: 700}  # by the number of examples
WARM_UP, WHITENED = 10, 4096  # steps, and examples
SIZE_WEIGHT, SIZE_POWER = 0.1, 0.7  # a count's loss is divided by a power of its mean, or hubs would swamp the rest


class Shape(NamedTuple):
    knots: int
    knot_features: int
    shared_features: int
    keys: int
    outputs: int


class HazardInputs(NamedTuple):
    by_knot: Tensor  # [n, knots, features], relative to each horizon
    shared: Tensor  # [n, features]
    keys: Tensor  # [n, m]: rows of the network's table, such as that of a node type
    key_weights: Tensor
    guesses: Tensor  # [n, knots, outputs]: the logarithms that the network corrects

    def take(self, rows: Tensor) -> "HazardInputs":
        return HazardInputs(*(column.index_select(0, rows) for column in self))

    def split(self, size: int) -> list["HazardInputs"]:
        return [HazardInputs(*part) for part in zip(*(column.split(size) for column in self), strict=True)]


class Outcomes(NamedTuple):
    counts: Tensor  # [n, knots]: events within each horizon
    is_seen: Tensor  # false where the history ends first, or where the chance's condition does not hold


class HazardNetwork(nn.Module):
    """All horizons share its weights, so what holds for days carries over to months."""

    def __init__(self, shape: Shape, hidden: int) -> None:
        super().__init__()
        knots, knot_features, shared, keys, outputs = shape
        self.by_knot, self.shared = WhitenedLinear(knot_features, hidden), WhitenedLinear(shared, hidden)
        self.knot, self.key = nn.Parameter(torch.zeros(knots, hidden)), nn.Parameter(torch.zeros(keys, hidden))
        self.deeper = nn.Linear(hidden, hidden)
        self.output = nn.Parameter(torch.zeros(outputs, hidden))

    def forward(self, inputs: HazardInputs) -> Tensor:
        """[n, knots, outputs]: logarithms that rise with the horizon."""
        count = len(inputs.keys)
        shared = self.shared(tiled(inputs.shared))[:count]
        shared = shared + embedding_bag(inputs.keys, self.key, mode="sum", per_sample_weights=inputs.key_weights)
        hidden = tiled(shared)[:, None] + self.knot
        hidden = self.deeper(hidden.add_(self.by_knot(tiled(inputs.by_knot))).relu_().flatten(0, 1)).relu_()
        logs = inputs.guesses + (self.output @ hidden.T).T.unflatten(0, (-1, len(self.knot)))[:count]
        return (SHARPNESS * logs.double().clamp(-40, 40)).exp().cumsum(1).log() / SHARPNESS


def _loss(logs: Tensor, outcomes: Outcomes) -> Tensor:
    """The log loss of "any event" at each horizon; and with a second output, Poisson's for the count."""
    logs, happened = logs.float(), outcomes.counts > 0
    hazards = logs[..., 0].clamp(-20, 5).exp()
    loss = torch.where(happened, -chance(hazards).log(), hazards)
    if logs.shape[2] > 1:
        expected = chance(hazards.detach()) * (1 + logs[..., 1].exp())
        loss = (
            loss + SIZE_WEIGHT * (expected - outcomes.counts * expected.log()) / (1 + expected.detach()) ** SIZE_POWER
        )
    return (loss * outcomes.is_seen).mean()


def fit_network(
    parts: Sequence[Sequence[Tensor]],
    shape: Shape,
    device: torch.device,
    seed: int,
    on_progress: Callable[[float], None],
) -> HazardNetwork:
    """A part has the fields of HazardInputs and Outcomes. Few examples get few steps, and stay near the guesses."""
    with seeded(seed):
        network = HazardNetwork(shape, HIDDEN).to(device)
    if (count := sum(len(part[0]) for part in parts)) == 0:
        return network.requires_grad_(False)
    columns, rng = list(map(torch.cat, zip(*parts, strict=True))), np.random.default_rng(seed)

    def drawn(size: int) -> Tensor:
        return torch.from_numpy(rng.integers(count, size=min(size, count)))

    def examples(rows: Tensor) -> tuple[HazardInputs, Outcomes]:
        *inputs, counts, is_seen = (column.index_select(0, rows) for column in columns)
        return HazardInputs(*inputs), Outcomes(counts, is_seen)

    def loss(rows: Tensor) -> Tensor:
        inputs, outcomes = examples(rows)
        return _loss(network(inputs), outcomes)

    sample, _ = examples(drawn(WHITENED).to(device))
    network.by_knot.adapt(sample.by_knot.flatten(0, 1))
    network.shared.adapt(sample.shared)
    optimiser, steps = DenseAdam(network), round(np.interp(count, list(STEPS), list(STEPS.values())))
    for step in range(steps):
        rate = RATE * min(1, (step + 1) / WARM_UP) * (1 - step / steps)
        optimiser.descend(loss, adam_pace(rate, step + 1, WEIGHT_DECAY), drawn(BATCH))
        on_progress(step / steps)
    network.by_knot.fold()
    network.shared.fold()
    return network.requires_grad_(False)


def both(first: Tensor, second: Tensor) -> Tensor:
    """From the log hazards of one thing and of another given the first, that of both. It is no larger than either."""
    chances = chance(first.exp()).mul_(chance(second.exp())).clamp_(max=1 - 1e-15)
    return chances.neg_().log1p_().neg_().log_().minimum(first)


def chance(hazards: Tensor) -> Tensor:
    return -torch.expm1(-hazards)
