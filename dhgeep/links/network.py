"""The forecaster's network: from the evidence for each candidate to its share of the source's next links."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from dhgeep.ops.reach import SCALES, SLOW

MEMBERS = 4
HIDDEN = 16  # units in each member
# Simple scores from the same evidence. Unlike the baselines of `evaluate`, they decay at every step of a path.
PRIORS = [(name, scale) for name in ("popularity", "repeat", "path chance") for scale in range(SCALES)]

# Mass well below the inverse of these counts as none: a tenth of an event, or one walk in a thousand.
_SENSITIVITY = (10.0,) * SCALES + (1000.0,) * SCALES
_RIDGE = 0.5


def log_mass(mass: Tensor) -> Tensor:
    return mass.mul(mass.new_tensor(_SENSITIVITY)).add_(1).log_()  # faster than log1p


class Features(NamedTuple):
    pair: Tensor  # [sources, width, pair features]
    source: Tensor  # [sources, source features]
    priors: Tensor  # [sources, width, priors]: logarithms of their scores


class WhitenedLinear(nn.Module):
    """A linear layer that learns in decorrelated coordinates: time scales and paths repeat one another."""

    mean: Tensor
    whitening: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs)
        self.register_buffer("mean", torch.zeros(inputs))
        self.register_buffer("whitening", torch.eye(inputs))

    def adapt(self, samples: Tensor) -> None:
        variances, axes = torch.linalg.eigh(torch.atleast_2d(samples.double().T.cov(correction=0)))
        self.mean.copy_(samples.mean(0))
        self.whitening.copy_((axes * (variances.clamp(min=0) + _RIDGE).rsqrt()) @ axes.T)

    def forward(self, inputs: Tensor) -> Tensor:
        weight = self.linear.weight @ self.whitening
        return nn.functional.linear(inputs, weight, self.linear.bias - weight @ self.mean)


class Forecaster(nn.Module):
    """An ensemble of small networks, one for each fold of the sources, blended with the best prior.

    Cross-validation sets `heuristic`, that prior's place in PRIORS, and `blend`, its weight and the ensemble's.
    """

    heuristic: Tensor
    blend: Tensor

    def __init__(self, pair_features: int, source_features: int) -> None:
        super().__init__()
        self.pair = WhitenedLinear(pair_features, MEMBERS * HIDDEN)
        self.source = WhitenedLinear(source_features, (MEMBERS + 1) * HIDDEN)
        self.output = nn.Parameter(torch.randn(MEMBERS, HIDDEN) / HIDDEN)
        self.rest = nn.Linear(HIDDEN, 1)
        self.register_buffer("heuristic", torch.tensor(PRIORS.index(("path chance", SLOW))))
        self.register_buffer("blend", torch.tensor([1.0, 0.0]))

    def _hidden(self, pair: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
        shared, own = self.source(source).split([MEMBERS * HIDDEN, HIDDEN], dim=1)
        hidden = self.pair(pair).add_(shared[: len(pair), None]).relu_()
        return hidden, (own.relu() * self.rest.weight).sum(1) + self.rest.bias

    def members(self, pair: Tensor, source: Tensor) -> tuple[Tensor, Tensor]:
        """Each member's log-intensities [members, sources, width], and the log-odds [sources] that a link goes
        to none of the pool.
        """
        hidden, rest = self._hidden(pair, source)
        return (hidden @ torch.block_diag(*self.output).T).permute(2, 0, 1), rest

    def forward(self, features: Features) -> tuple[Tensor, Tensor]:
        """The log-intensities [sources, width], and the log-odds of the rest. It takes its own prior alone."""
        hidden, rest = self._hidden(features.pair, features.source)
        mean = hidden @ (self.output.flatten() / MEMBERS)
        return self.blend[0] * features.priors[..., 0] + self.blend[1] * mean, rest
