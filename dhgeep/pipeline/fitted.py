"""All that a fit leaves behind, and that a saved model holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from torch import Tensor

from dhgeep.activity.survival import Survival
from dhgeep.embedding.schedule import Epoch
from dhgeep.graph.axis import TimeAxis
from dhgeep.graph.observed import without_silences
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.cells import Ids
from dhgeep.links.forecaster import Forecaster
from dhgeep.links.plan import all_targets
from dhgeep.settings import Settings


@dataclass(frozen=True)
class Fitted:
    settings: Settings
    graph: TemporalGraph
    metapaths: list[MetaPath]
    targets: list[MetaPath]
    axis: TimeAxis
    weights: dict[str, Tensor]
    curve: list[Epoch]
    forecaster: Forecaster | None
    survival: Survival | None = None  # its links are for that forecaster
    all_targets: bool = False  # every timed relation is one, also any that comes later
    has_own_intensity: bool = False  # the user's functions were trained with, which a file cannot hold

    @cached_property
    def observed(self) -> TemporalGraph:
        return without_silences(self.graph)

    @property
    def embeddings(self) -> Tensor:
        return self.weights["embeddings"]

    def embeddings_of(self, node_type: str, ids: Ids | None = None) -> Tensor:
        """A copy, where the user has the graph."""
        self.graph.schema.check_type(node_type)
        table = self.embeddings[self.graph.rows[node_type]]
        return (table if ids is None else table[self.graph.numbers(node_type, ids)]).to(self.graph.home, copy=True)

    def serves(self, target: MetaPath) -> bool:
        """Whether training fitted the forecaster for it."""
        if self.forecaster is None:
            return False
        edges = self.graph.edges.get(target[0].relation)
        is_relation = len(target) == 1 and (edges is None or edges.time is not None)
        return target in self.forecaster.plan.metapaths or (self.all_targets and is_relation)

    def came_from(
        self,
        graph: TemporalGraph,
        settings: Settings,
        metapaths: Sequence[MetaPath],
        targets: Sequence[MetaPath] | None,
    ) -> bool:
        """Without `targets`, all relations are."""
        targets = all_targets(graph) if targets is None else targets
        return identity(graph, settings, metapaths, targets) == identity(
            self.graph, self.settings, self.metapaths, self.targets
        )


def identity(
    graph: TemporalGraph, settings: Settings, metapaths: Sequence[MetaPath], targets: Sequence[MetaPath]
) -> dict[str, Any]:
    """What must be the same for one run to continue another."""
    paths = {"metapaths": metapaths or graph.metapaths, "targets": targets}
    spelled = {name: list(map(graph.schema.spell, own)) for name, own in paths.items()}
    return {"the data": graph.checksum()} | spelled | settings.model_dump()
