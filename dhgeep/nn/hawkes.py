"""The conditional intensity of a link: equations 1 to 9."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from dhgeep.ops.history import Instances
from dhgeep.ops.influence import influence

PairFunction = Callable[[Tensor, Tensor], Tensor]


def negative_squared_distance(u: Tensor, v: Tensor) -> Tensor:
    """Equation 1, over the last axis."""
    return -(u - v).square().sum(-1)


def exponential_decay(delta: Tensor, age: Tensor) -> Tensor:
    """The kernel of equation 8."""
    return torch.exp(-delta * age)


def take_rows(block: Tensor, rows: Tensor) -> Tensor:
    """block[rows], where -1 pads: the caller masks what comes back for it."""
    return block.index_select(0, rows.clamp(min=0).flatten()).view(*rows.shape, *block.shape[1:])


class HawkesIntensity(nn.Module):
    """Runs natively in its default form, and as plain PyTorch with an `affinity` or `decay` of your own."""

    def __init__(
        self,
        metapaths: int,
        hops: int,
        *,
        affinity: PairFunction = negative_squared_distance,
        decay: PairFunction = exponential_decay,
    ) -> None:
        super().__init__()
        self.metapath_logits = nn.Parameter(torch.zeros(metapaths))
        self.hop_logits = nn.Parameter(torch.zeros(hops))
        self.affinity, self.decay = affinity, decay

    @property
    def omega(self) -> Tensor:
        """Equation 3: attention over meta-paths."""
        return self.metapath_logits.softmax(0)

    @property
    def theta(self) -> Tensor:
        """Equation 6: attention over hops."""
        return self.hop_logits.softmax(0)

    @property
    def has_default_functions(self) -> bool:
        return self.affinity is negative_squared_distance and self.decay is exponential_decay

    def forward(
        self,
        block: Tensor,  # [rows, dim]
        delta: Tensor,  # [rows] positive rates of decay
        sources: Tensor,  # [batch] rows of the block
        candidates: Tensor,  # [batch, width] rows of the block, or -1
        history: Instances,  # on rows of the block
    ) -> tuple[Tensor, Tensor]:
        """The two terms of equation 9: the pair's own [batch, width], and the history's [batch]."""
        run = influence if self.has_default_functions and block.dtype == torch.float32 else self.plain
        return run(block, delta, self.omega, self.theta, sources, candidates, history)

    def plain(
        self,
        block: Tensor,
        delta: Tensor,
        omega: Tensor,
        theta: Tensor,
        sources: Tensor,
        candidates: Tensor,
        history: Instances,
    ) -> tuple[Tensor, Tensor]:
        """The equations as the paper writes them; also the reference for the native op."""
        base = self.affinity(take_rows(block, sources)[:, None], take_rows(block, candidates))
        walks, near = take_rows(block, history.nodes), history.nodes[..., :-1]
        kappa = self.decay(take_rows(delta, near), history.ages)
        edges = self.affinity(walks[:, :, :-1], walks[:, :, 1:]) * kappa  # equation 8
        instances = (theta * edges.where(history.nodes[..., 1:] >= 0, 0)).sum(-1)  # equations 5 and 7
        excitation = (take_rows(omega, history.metapath) * instances).sum(-1)  # equations 2 and 4
        return base.where(candidates >= 0, 0), excitation
