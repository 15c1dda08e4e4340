"""The evidence for each candidate at one moment: path mass, both nodes' activity, and their distance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dhgeep._runtime.devices import CPU
from dhgeep.graph.schema import MetaPath, Step, flipped
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import STATIC
from dhgeep.links.network import PRIORS, Features, log_mass
from dhgeep.links.plan import PEER_PATH, TARGET_PATH, Plan
from dhgeep.ops.count import degrees
from dhgeep.ops.nearest import Nearest, affinities
from dhgeep.ops.reach import CHANCES, CHANNELS, COUNTS, SCALES, SLOW, UNDECAYED, Reach, Ties

BUDGET = 4096  # ties followed in a hop
FRONTIER = 128  # nodes that a hop starts from
POPULAR, NEAREST, REACHED = 40, 8, 80  # places in a source's pool
REPEATS = 32  # of those reached, the places that past partners may take from new ones
MOST_SEARCHED = 2048  # the most popular candidates, among which the nearest are sought
NODE_FEATURES_A_STEP = SCALES + 3
SAFE_STEPS, MOST_MASS = 3, 1e28  # counts of longer paths can overflow a float32


def feature_counts(plan: Plan) -> tuple[int, int]:
    """How many features a pair has, and a source."""
    candidate, source = (SCALES + NODE_FEATURES_A_STEP * len(s) for s in (plan.candidate_steps, plan.source_steps))
    return CHANNELS * len(plan.paths) + candidate + 3 * plan.uses_embedding, source


class Pool(NamedTuple):
    """Some sources' candidates, and the evidence that depends on the pair."""

    sources: Tensor  # [sources] int32, numbered within their type
    candidates: Tensor  # [sources, width] int32, likewise; -1 pads
    mass: Tensor  # [sources, width, paths, CHANNELS]

    def narrowed(self, places: Tensor) -> "Pool":
        rows = torch.arange(len(places), device=places.device)[:, None]
        return Pool(self.sources, self.candidates[rows, places], self.mass[rows, places])


class Evidence:
    """Only events before `before` are read, and they are weighed as at `now`.

    `embeddings` must not have been trained on later ones. Without them, their evidence is neutral.
    """

    def __init__(
        self,
        graph: TemporalGraph,
        plan: Plan,
        before: int,
        now: int,
        embeddings: Tensor | None = None,
        device: torch.device = CPU,
    ) -> None:
        self.graph, self.plan, self.device = graph, plan, device
        self.src_rows, self.dst_rows = graph.rows[plan.target[0].start], graph.rows[plan.target[-1].end]
        self.ties = Ties(graph, plan.steps, before, now, plan.half_lives)
        self.reach = Reach(self.ties, plan.paths, BUDGET, FRONTIER, device)
        popularity = self._path_totals(flipped(plan.target))
        self.source_features = self._activity(self._path_totals(plan.target), plan.source_steps).to(device)
        self.candidate_features = self._activity(popularity, plan.candidate_steps).to(device)
        shares = popularity / popularity.sum(0).clamp(min=1e-30)
        self.popularity = shares.to(device)  # [candidates, SCALES]

        degree = degrees(graph.index(), before, self.dst_rows).numpy()
        order = np.lexsort((-degree, -shares[:, SLOW:].sum(1).numpy()))
        self.by_popularity = torch.from_numpy(order).int().to(device)
        self.seen = self.by_popularity[: max(1, np.count_nonzero(degree))]
        self.embeddings = embeddings if plan.uses_embedding else None
        if self.embeddings is not None:
            self.nearest = Nearest(self.embeddings[self.dst_rows][self.seen[:MOST_SEARCHED]])
            self.squares = torch.linalg.vector_norm(self.embeddings, dim=1).square()
            self.usual_square = self.squares[self.dst_rows][self.seen].mean()

    def _path_totals(self, path: MetaPath) -> Tensor:
        """[nodes, SCALES]: the mass of all the paths that leave each node."""
        totals = self.ties.totals[self.ties.rows(path[-1])].numpy()
        for step in reversed(path[:-1]):
            matrix, weights = self.ties.matrix(step)
            by_scale = (sp.csr_array((w, matrix.indices, matrix.indptr), matrix.shape) for w in weights.T.numpy())
            totals = np.stack([scaled @ totals[:, scale] for scale, scaled in enumerate(by_scale)], axis=1)
            totals /= np.maximum(1, totals.max(0, initial=0) / MOST_MASS)
        return torch.from_numpy(totals)

    def _activity(self, along_target: Tensor, steps: Sequence[Step]) -> Tensor:
        """[nodes, features]: for each step its decayed events, distinct neighbours, and first and last time."""
        index, columns = self.graph.index(), [along_target]
        for step in steps:
            rows = self.ties.rows(step)
            totals, first = self.ties.totals[rows], index.row_starts[rows].long()
            events = totals[:, UNDECAYED]
            ends = torch.stack([first, first + events.long() - 1], dim=1).clamp(0, len(index.entries) - 1)
            times = index.times[ends]
            ages = ((self.ties.now - times).double() / self.plan.half_lives[-1]).clamp(0, 1000).float()
            columns += [totals, self.ties.sizes[rows, None], ages.where((events[:, None] > 0) & (times != STATIC), 0)]
        return torch.cat(columns, dim=1).log1p()

    def pool(self, sources: Tensor) -> Pool:
        """The lately popular, the sources' nearest and what they reach; or every candidate, where they are few."""
        if len(self.seen) <= POPULAR + NEAREST + REACHED:
            return self.pool_of(sources, self.seen.expand(len(sources), -1))
        given = self.seen[:POPULAR].expand(len(sources), -1)
        if self.embeddings is not None:
            nearest, _ = self.nearest(self.embeddings[self.src_rows][sources], NEAREST)
            given = torch.cat([given, self.seen[nearest].where(nearest >= 0, -1)], dim=1)
        return self.pool_of(sources, given, REACHED)

    def pool_of(self, sources: Tensor, given: Tensor, reached: int = 0) -> Pool:
        """A candidate that is its own source, or comes again in a row of `given`, becomes -1."""
        first = self.dst_rows.start
        given = (given + first).where(given >= 0, -1).contiguous()
        found, mass = self.reach(sources + self.src_rows.start, given, reached, REPEATS)
        if self.reach.depth > SAFE_STEPS:
            mass.clamp_(max=MOST_MASS)
        return Pool(sources, (found - first).where(found >= 0, -1), mass)

    def features(self, pool: Pool, prior: int | None = None) -> Features:
        """A pair's features depend on that pair alone, not on the rest of the pool. Of the priors, all or one."""
        candidates = pool.candidates.clamp(min=0)
        columns = [log_mass(pool.mass).flatten(2), torch.embedding(self.candidate_features, candidates)]
        if self.embeddings is not None:
            sources = pool.sources + self.src_rows.start
            affinity = affinities(self.embeddings[sources], self.embeddings[self.dst_rows], candidates)
            own, other = self.squares[sources, None], self.squares[self.dst_rows][candidates]
            # Both are free of the table's scale, which grows as training goes on. 0 is as if unrelated.
            cosine = (affinity + own + other) / (4 * own * other + 1e-12).sqrt()
            closeness = 1 + affinity / (own + self.usual_square)
            columns.append(torch.stack([3 * cosine, 3 * closeness, torch.ones_like(cosine)], dim=2))
        elif self.plan.uses_embedding:
            columns.append(pool.mass.new_zeros((*candidates.shape, 3)))
        numbers = range(len(PRIORS)) if prior is None else [prior]
        priors = torch.stack([self._prior(pool.mass, candidates, number) for number in numbers], dim=2)
        return Features(torch.cat(columns, dim=2), self.source_features[pool.sources], priors.log_())

    def _prior(self, mass: Tensor, candidates: Tensor, number: int) -> Tensor:
        name, scale = PRIORS[number]
        popularity = self.popularity[:, scale].index_select(0, candidates.flatten()).view(candidates.shape)
        if name == "popularity":
            return popularity + 1e-9
        counts, chances = mass[..., COUNTS][..., scale], mass[..., CHANCES][..., scale]  # [sources, width, paths]
        repeats, path_chance = counts[..., TARGET_PATH], chances[..., TARGET_PATH] + 2 * chances[..., PEER_PATH]
        own = repeats if name == "repeat" else path_chance
        return own + 1e-3 * popularity + 1e-9
