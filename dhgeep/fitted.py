"""All that a fit leaves behind, and that a saved model holds."""

from dataclasses import dataclass

from torch import Tensor

from dhgeep.graph.axis import TimeAxis
from dhgeep.graph.schema import Path
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.settings import Settings
from dhgeep.training.schedule import Epoch


@dataclass
class Fitted:
    settings: Settings
    graph: TemporalGraph
    metapaths: list[Path]
    targets: list[Path]
    axis: TimeAxis
    weights: dict[str, Tensor]
    curve: list[Epoch]

    @property
    def embeddings(self) -> Tensor:
        return self.weights["embeddings"]
