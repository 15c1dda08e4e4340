"""The figure that training stops on: how well distance ranks the links of a later slice of time."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dhgeep._runtime.seeds import derive_seed
from dhgeep.graph.partners import Partners
from dhgeep.graph.schema import MetaPath, is_cyclic
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.ops.count import degrees
from dhgeep.ops.nearest import Nearest
from dhgeep.ranking.metrics import Ranks

TOP = 10
MOST_SOURCES = 1000  # for a path
FEWEST_SOURCES = 20
MOST_PATHS = 4
MOST_CANDIDATES = 100_000


class SliceValidation:
    """NDCG@10 over the links in [start, end) whose two ends were seen before it, averaged over the paths."""

    def __init__(self, graph: TemporalGraph, paths: Sequence[MetaPath], start: int, end: int, seed: int) -> None:
        seen = (degrees(graph.index(), start) > 0).numpy()
        rng = np.random.default_rng(derive_seed(seed, "validation"))
        self.tasks = []
        for path in paths:
            src_rows, dst_rows = graph.rows[path[0].start], graph.rows[path[-1].end]
            if all(graph.edges[step.relation].time is None for step in path):
                continue
            links = Partners(graph, path, start, end)
            starters = links.starters()
            sources = rng.permutation(starters[seen[src_rows][starters]])[:MOST_SOURCES]
            truth = links.of(sources)
            known = np.flatnonzero(seen[dst_rows])
            rivals = rng.permutation(known)[:MOST_CANDIDATES]
            candidates = np.union1d(rivals, np.intersect1d(known, truth.indices))
            truth = truth[:, candidates]
            linked = np.diff(truth.indptr) > 0
            # Among a handful of candidates every ranking is a good one.
            if linked.sum() >= FEWEST_SOURCES and len(candidates) > TOP:
                sources, truth = sources[linked], truth[linked]
                own = np.flatnonzero(np.isin(sources, candidates) & is_cyclic(path))
                excluded = torch.from_numpy(np.stack([own, np.searchsorted(candidates, sources[own])]))
                self.tasks.append((sources + src_rows.start, candidates + dst_rows.start, excluded, truth))
            if len(self.tasks) == MOST_PATHS:
                break

    def __bool__(self) -> bool:
        return bool(self.tasks)

    def __call__(self, embeddings: Tensor) -> float:
        figures = []
        for sources, candidates, excluded, truth in self.tasks:
            queries = embeddings[sources]
            ranked, _ = Nearest(embeddings[candidates])(queries, TOP, excluded.to(queries.device))
            figures.append(Ranks.of_lists(ranked.cpu().numpy(), truth).by_query([TOP])[f"ndcg@{TOP}"].mean())
        # Geometric, so that a path with high figures does not outvote the others.
        mean = float(np.exp(np.log(np.maximum(figures, 1e-4)).mean()))
        return round(mean, 3)  # a smaller gain is one lucky source, and no reason for another epoch


def stand_in_targets(graph: TemporalGraph, metapaths: Sequence[MetaPath]) -> list[MetaPath]:
    """What to validate on when no target is named: the short meta-paths, and the relations that they use."""
    steps = [(step._replace(reverse=False),) for path in metapaths for step in path]
    return list(dict.fromkeys([path for path in metapaths if len(path) <= 2][:1] + steps + list(metapaths)))
