"""Fits one target's forecaster, as embeddings become available for its origins."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dhgeep._runtime.seeds import derive_seed, seeded
from dhgeep.embedding.schedule import Observer, Progress
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT
from dhgeep.links.discovery import choose_paths
from dhgeep.links.evidence import Evidence, feature_counts
from dhgeep.links.examples import Examples, collect
from dhgeep.links.network import Forecaster
from dhgeep.links.plan import Plan, choose_origins
from dhgeep.links.training import learn

MOST_EXAMPLES = 12_000


class TrainedForecaster(NamedTuple):
    plan: Plan
    network: Forecaster
    validation: dict[str, float]  # NDCG@10 of the best heuristic and of the forecaster; empty without examples


def untrained_network(plan: Plan, seed: int, device: torch.device) -> Forecaster:
    with seeded(seed):
        return Forecaster(*feature_counts(plan)).to(device)


class ForecasterFit:
    def __init__(
        self,
        graph: TemporalGraph,
        target: MetaPath,
        offered: Sequence[MetaPath],
        seed: int,
        device: torch.device,
        uses_embedding: bool,
    ) -> None:
        """`offered` are meta-paths to try beside those that are found."""
        self.graph, self.device = graph, device
        self.seed = derive_seed(seed, "forecaster", graph.schema.spell(target))
        plan, self.origins = Plan.start(graph, target, uses_embedding), choose_origins(graph, target)
        fitting = [path for path in offered if (path[0].start, path[-1].end) == (target[0].start, target[-1].end)]
        self.plan = choose_paths(graph, plan, self.origins, fitting, np.random.default_rng(self.seed))
        self.examples: list[Examples] = []

    def collect(self, start: int, end: int, embeddings: Tensor | None) -> None:
        """Takes the evidence of the origins in [start, end). The embeddings know nothing from `start` on."""
        for number, origin in enumerate(self.origins):
            if start <= origin.start < end:
                evidence = Evidence(self.graph, self.plan, origin.start, origin.start, embeddings, self.device)
                rng = np.random.default_rng(derive_seed(self.seed, number))
                self.examples += collect(evidence, origin, MOST_EXAMPLES // len(self.origins), rng)
                del evidence  # as large as the index, so never two at once

    def joined_examples(self) -> Examples:
        self.examples = [Examples(*map(torch.cat, zip(*self.examples, strict=True)))]
        return self.examples[0]

    def finish(self, observe: Observer = lambda progress: None) -> TrainedForecaster:
        network, validation = untrained_network(self.plan, self.seed, self.device), {}
        task = f"forecaster for {self.graph.schema.spell(self.plan.target)}"
        if self.examples:
            validation = learn(
                network, self.joined_examples(), self.seed, lambda done: observe(Progress(task, done, None))
            )
        self.examples = []
        return TrainedForecaster(self.plan, network.requires_grad_(False), validation)


def without_embedding(
    graph: TemporalGraph, target: MetaPath, offered: Sequence[MetaPath], seed: int, device: torch.device
) -> TrainedForecaster:
    """For a target that comes after training, when the embedding has seen all the links to be learned from."""
    fit = ForecasterFit(graph, target, offered, seed, device, uses_embedding=False)
    fit.collect(-LIMIT, LIMIT, None)
    return fit.finish()
