"""The forecaster's network: from the evidence for each candidate to its share of the source's next links."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn
from torch.nn.functional import linear

from dhgeep.ops.evidence import SOURCE_FIELDS, TOKEN_FIELDS, Pools, compress_, pair_fields
from dhgeep.ops.tiles import tiled
from dhgeep.signals.signal import Widths

# A figure well below the inverse of its sensitivity counts as none: a tenth of an event, or one walk in a thousand.
SENSITIVITY = {
    **dict.fromkeys(["path count", "tie count", "is target", "is reverse"], 10.0),
    **dict.fromkeys(["path chance", "tie share"], 1000.0),
    **dict.fromkeys(["age", "gap", "lifespan"], 4.0),
}
REST_HIDDEN = 16
_RIDGE = 0.5


def sensitivities(fields: Sequence[str]) -> Tensor:
    return torch.tensor([SENSITIVITY.get(field, 1.0) for field in fields])


class Size(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    members: int = Field(ge=1, le=64)  # networks side by side, whose scores are averaged
    hidden: int = Field(ge=1, le=1024)  # units in each layer of each
    layers: int = Field(ge=1, le=2)
    token: int = Field(ge=1, le=1024)  # units for each of the source's ties


class Features(NamedTuple):
    pairs: Tensor  # [queries, width, pair fields]
    sources: Tensor  # [queries, source fields]
    targets: Tensor  # [queries]: rows of the network's tables
    tokens: Tensor  # [tokens, token fields]
    token_steps: Tensor  # [tokens]: likewise
    token_pairs: Tensor  # [tokens]: query * width + place; -1 pads


def counted_widths(paths: int) -> Widths:
    """Those of the evidence that is always used."""
    return Widths(len(pair_fields(paths)), len(SOURCE_FIELDS), len(TOKEN_FIELDS))


def _joined(first: Tensor, more: Tensor) -> Tensor:
    """Along the last axis, without a copy where there is nothing to add."""
    return torch.cat([first, more], -1) if more.shape[-1] else first


class Compression(nn.Module):
    """From raw evidence to features, by log(1 + sensitivity * figure)."""

    pair: Tensor
    source: Tensor
    token: Tensor

    def __init__(self, paths: int) -> None:
        super().__init__()
        for name, fields in (("pair", pair_fields(paths)), ("source", SOURCE_FIELDS), ("token", TOKEN_FIELDS)):
            self.register_buffer(name, sensitivities(fields))

    def forward(self, pools: Pools, targets: Tensor, steps: Tensor) -> Features:
        """Overwrites the pools. `steps` has the network's row for each arc of the graph."""
        places, arcs, _ = pools.token_keys.flatten(0, 1).unbind(1)
        real = (places >= 0).nonzero()[:, 0]
        queries = real // max(1, pools.tokens.shape[1])
        tokens, more_tokens = (own.flatten(0, 1).index_select(0, real) for own in (pools.tokens, pools.more_tokens))
        return Features(
            pairs=_joined(compress_(pools.pairs, self.pair), pools.more_pairs),
            sources=_joined(compress_(pools.sources, self.source), pools.more_sources)[:, 0],
            targets=targets,
            tokens=_joined(compress_(tokens, self.token), more_tokens),
            token_steps=steps[arcs[real]],
            token_pairs=queries * pools.pairs.shape[1] + places[real],
        )


class WhitenedLinear(nn.Linear):
    """Between `adapt` and `fold` it learns in decorrelated coordinates: time scales and paths repeat one another."""

    _whitening: tuple[Tensor, Tensor] | None = None  # the mean, and the matrix

    def adapt(self, samples: Tensor) -> None:
        if len(samples):
            # The matrix is small, and a GPU's solver slow to load.
            variances, axes = torch.linalg.eigh(samples.T.cov(correction=0).cpu().double())
            self._whitening = samples.mean(0), ((axes * (variances.clamp(min=0) + _RIDGE).rsqrt()) @ axes.T).to(samples)

    def _plain(self) -> tuple[Tensor, Tensor]:
        if self._whitening is None:
            return self.weight, self.bias
        mean, matrix = self._whitening
        weight = self.weight @ matrix
        return weight, self.bias - weight @ mean

    def fold(self) -> None:
        self.weight.data, self.bias.data = (own.detach() for own in self._plain())
        self._whitening = None

    def forward(self, inputs: Tensor) -> Tensor:
        return linear(inputs, *self._plain())


class Network(nn.Module):
    """One for all targets. The last row of each table is for a relation or a target that training did not have."""

    def __init__(self, size: Size, widths: Widths, steps: int, targets: int) -> None:
        super().__init__()
        self.size, units = size, size.members * size.hidden
        self.pair = WhitenedLinear(widths.pair, units)
        self.source = WhitenedLinear(widths.source, units + REST_HIDDEN)
        self.target = nn.Parameter(torch.zeros(targets + 1, units + REST_HIDDEN))
        self.token = WhitenedLinear(widths.token, size.token)
        # A tie's relation, and how it excites the target: each has a term of its own, and a factor.
        self.token_step = nn.Parameter(torch.randn(steps + 1, 2, size.token) * torch.tensor([[0.0], [0.5]]))
        self.token_target = nn.Parameter(torch.zeros(targets + 1, 2, size.token))
        self.token_deeper = nn.Linear(size.token, size.token) if size.layers > 1 else None
        self.token_output = nn.Linear(size.token, units, bias=False)
        self.deeper = nn.Linear(size.hidden, units) if size.layers > 1 else None
        self.output = nn.Parameter(torch.randn(size.members, size.hidden) / size.hidden)
        self.rest = nn.Linear(REST_HIDDEN, 1)

    def adapt(self, pairs: Tensor, sources: Tensor, tokens: Tensor) -> None:
        for layer, samples in ((self.pair, pairs), (self.source, sources), (self.token, tokens)):
            layer.adapt(samples)

    def finished(self) -> "Network":
        for layer in (self.pair, self.source, self.token):
            layer.fold()
        return self.requires_grad_(False)

    def _excitation(self, features: Features, pairs: int) -> Tensor:
        """[pairs, token units]: the sum over the source's ties to each candidate."""
        count, width = len(features.tokens), features.pairs.shape[1]
        step_term, step_factor = self.token_step.index_select(0, features.token_steps).unbind(1)
        targets = features.targets[features.token_pairs // width]
        target_term, target_factor = self.token_target.index_select(0, targets).unbind(1)
        own = self.token(tiled(features.tokens))[:count]
        hidden = (own + step_term + target_term + step_factor * target_factor).relu_()
        if self.token_deeper is not None:
            hidden = self.token_deeper(tiled(hidden))[:count].relu()
        sums = hidden.new_zeros((pairs + 1, hidden.shape[1]))  # the last row takes the padding
        return sums.index_add_(0, features.token_pairs % (pairs + 1), hidden)[:-1]

    def forward(self, features: Features, each_member: bool = False) -> tuple[Tensor, Tensor]:
        """Log-intensities [queries, width], or with `each_member` [members, queries, width]; and the log-odds
        [queries] that a link goes to none of the pool.
        """
        (queries, width, _), size = features.pairs.shape, self.size
        context = self.source(tiled(features.sources))[:queries] + self.target.index_select(0, features.targets)
        shared, own = context.split([size.members * size.hidden, REST_HIDDEN], dim=1)
        hidden = self.pair(tiled(features.pairs.flatten(0, 1)))
        if len(features.tokens):
            hidden.addmm_(self._excitation(features, len(hidden)), self.token_output.weight.T)
        if len(hidden) == queries * width and not hidden.requires_grad:  # spares a copy of the largest tensor
            hidden.view(queries, width, -1).add_(shared[:, None])
        else:
            hidden = tiled((hidden[: queries * width].view(queries, width, -1) + shared[:, None]).flatten(0, 1))
        hidden = hidden.relu_()
        if self.deeper is not None:
            weight = torch.block_diag(*self.deeper.weight.split(size.hidden))
            hidden = linear(hidden, weight, self.deeper.bias).relu_()
        rest = (own.relu() * self.rest.weight).sum(1) + self.rest.bias
        if each_member:
            return (hidden @ torch.block_diag(*self.output).T)[: queries * width].T.reshape(-1, queries, width), rest
        return (hidden @ (self.output.flatten() / size.members))[: queries * width].view(queries, width), rest
