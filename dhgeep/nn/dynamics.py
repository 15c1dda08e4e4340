"""Node dynamics (equation 10) and graph dynamics (equations 11 and 12)."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import embedding

from dhgeep.nn.hawkes import take_rows

WINDOWS = (1, 2, 4, 16)  # in steps; the whole past is counted too


class NodeStates(NamedTuple):
    """Nodes at the start of a step. Node numbers are rows of the block."""

    nodes: Tensor  # [m, 1 + neighbours] int32: the node, then its latest neighbours or -1
    ages: Tensor  # [m, neighbours]
    past: Tensor  # [m, len(WINDOWS) + 1] events before the step
    events: Tensor  # [m] events in the step


class Growth(NamedTuple):
    """The graph, step by step. Steps count from 1."""

    nodes: Tensor  # [steps] n(t): nodes seen by step t
    new_edges: Tensor  # [steps] e(t + 1) - e(t)


class NodeDynamics(nn.Module):
    def __init__(self, dim: int, hidden: int = 32) -> None:
        super().__init__()
        self.hidden = nn.Linear(2 * dim + len(WINDOWS) + 1, hidden)
        self.output = nn.Linear(hidden, 1)

    def state(self, block: Tensor, delta: Tensor, activity: NodeStates) -> Tensor:
        """h: the node's embedding, the decayed mean of its neighbours', and its recent counts."""
        # A sparse gradient spares a second pass over the whole block.
        is_sparse = block.is_leaf and not block.is_cuda
        vectors = (
            embedding(activity.nodes.clamp(min=0), block, sparse=True)
            if is_sparse
            else take_rows(block, activity.nodes)
        )
        own, neighbours = vectors.split([1, activity.ages.shape[1]], dim=1)
        rates = take_rows(delta, activity.nodes[:, :1])
        weights = torch.exp(-rates * activity.ages) * (activity.nodes[:, 1:] >= 0) / activity.ages.shape[1]
        summary = (weights[..., None] * neighbours).sum(1)
        return torch.cat([own.squeeze(1), summary, activity.past.log1p()], dim=1)

    def forward(self, block: Tensor, delta: Tensor, activity: NodeStates) -> Tensor:
        """Equation 10: each node's new events in the step."""
        return self.output(self.hidden(self.state(block, delta, activity)).relu()).squeeze(1)


class GraphDynamics(nn.Module):
    """Learns zeta through the curve's height at its centre, so that a change of an exponent only tilts it."""

    centre: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.shape = nn.Parameter(torch.zeros(3))  # log height, gamma, theta
        self.register_buffer("centre", torch.zeros(3))

    @staticmethod
    def _logs(nodes: Tensor) -> Tensor:
        steps = torch.arange(1, len(nodes) + 1, device=nodes.device)
        return torch.stack([torch.ones_like(nodes), (nodes - 1).clamp(min=1).log(), -steps.log()], dim=1)

    @property
    def constants(self) -> dict[str, float]:
        height, gamma, theta = self.shape.tolist()
        return {"zeta": float((height - self.shape.detach() @ self.centre).exp()), "gamma": gamma, "theta": theta}

    def forward(self, affinity: Tensor, nodes: Tensor) -> Tensor:
        """Equation 11, n r zeta (n - 1)^gamma, where r is equation 12: the mean of sigmoid(affinity) / t^theta."""
        return nodes * affinity.sigmoid().mean() * ((self._logs(nodes) - self.centre) @ self.shape).exp()

    @torch.no_grad()
    def calibrate(self, growth: Growth) -> None:
        """Starts from a curve of the right area, for embeddings that lie close together."""
        if growth.new_edges.sum() > 0:
            self.centre[1:] = (growth.new_edges / growth.new_edges.sum() @ self._logs(growth.nodes))[1:]
            self.shape[0] = (growth.new_edges.sum() / (growth.nodes.sum() / 2).clamp(min=1)).log()
