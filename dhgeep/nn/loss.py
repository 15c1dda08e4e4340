"""The joint loss: equations 13 to 18."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import logsigmoid, smooth_l1_loss, softplus

from dhgeep._runtime.seeds import seeded
from dhgeep.nn.dynamics import GraphDynamics, Growth, NodeDynamics, NodeStates
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.ops.history import Instances
from dhgeep.settings import Settings


class Batch(NamedTuple):
    """One step's examples. Its node numbers are places in `rows`."""

    rows: Tensor  # [rows] int64: the nodes that the loss needs, rising
    sources: Tensor  # [batch] int32
    candidates: Tensor  # [batch, 1 + K] int32: the true target, then negatives or -1
    history: Instances
    activity: NodeStates | None
    growth: Growth
    dynamics: int  # the steps for which its dynamics losses stand; 0 leaves them out


class Losses(NamedTuple):
    total: Tensor
    semantic: Tensor
    node: Tensor
    graph: Tensor


def semantic_loss(intensity: Tensor, real: Tensor) -> Tensor:
    """Equation 15, the sampled form of 13 and 14, per example. Column 0 is the true target."""
    true, negatives = intensity.split([1, intensity.shape[1] - 1], dim=1)
    return -(logsigmoid(true).sum() + (logsigmoid(-negatives) * real[:, 1:]).sum()) / len(intensity)


def node_loss(predicted: Tensor, events: Tensor) -> Tensor:
    """Equation 16, per node and step."""
    return smooth_l1_loss(predicted, events, beta=1.0)


def graph_loss(predicted: Tensor, new_edges: Tensor) -> Tensor:
    """Equation 17, divided by the scale of the growth so that tau means the same on every graph."""
    return (new_edges - predicted).square().sum() / new_edges.square().sum().clamp(min=1)


class JointLoss(nn.Module):
    """Holds every parameter that is not a node's own. It sees a batch's block of rows, never the table."""

    def __init__(self, settings: Settings, metapaths: int, intensity: HawkesIntensity | None = None) -> None:
        super().__init__()
        self.epsilon, self.tau = settings.node_dynamics, settings.graph_dynamics
        self.intensity = intensity or HawkesIntensity(metapaths, settings.edges)
        with seeded(settings.seed):
            self.node_dynamics = NodeDynamics(settings.dim)
        self.graph_dynamics = GraphDynamics()

    def forward(self, block: Tensor, raw_decay: Tensor, batch: Batch) -> Losses:
        """`block` [rows, dim] and `raw_decay` [rows] belong to the nodes of `batch.rows`."""
        delta = softplus(raw_decay)
        base, excitation = self.intensity(block, delta, batch.sources, batch.candidates, batch.history)
        semantic = semantic_loss(base + excitation[:, None], batch.candidates >= 0)  # the sum is equation 9
        node = graph = semantic.new_zeros(())
        if self.epsilon and batch.activity is not None:
            node = batch.dynamics * node_loss(self.node_dynamics(block, delta, batch.activity), batch.activity.events)
        if self.tau and batch.dynamics:
            predicted = self.graph_dynamics(base[:, 0], batch.growth.nodes)
            graph = batch.dynamics * graph_loss(predicted, batch.growth.new_edges)
        return Losses(semantic + self.epsilon * node + self.tau * graph, semantic, node, graph)  # equation 18
