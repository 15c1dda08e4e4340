"""What a forecaster learns from: pools as they stood at past origins, and the links that followed."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import pad

from dhgeep.graph.partners import Partners
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.sparse import contains
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.evidence import Evidence, Pool
from dhgeep.links.plan import TARGET_PATH, Origin
from dhgeep.ops.count import degrees
from dhgeep.ops.reach import CHANCES, FAST, MEDIUM, UNDECAYED

WIDTH = 48  # candidates kept of a pool
MOST_LINKS = 16  # of those, the true ones
SOURCES_AT_ONCE = 256


class Examples(NamedTuple):
    """A row for each source at each origin."""

    pair: Tensor  # the three fields of Features
    source: Tensor
    priors: Tensor
    sample_weight: Tensor  # [rows, WIDTH]: how many of the pool a kept candidate represents; 0 pads
    linked: Tensor  # [rows, WIDTH]: 1 where the link followed
    is_new: Tensor  # [rows, WIDTH]: not a past partner
    links: Tensor  # [rows]: all that followed, also outside the pool
    node: Tensor  # [rows]


def labelled_sources(
    graph: TemporalGraph, target: MetaPath, origin: Origin, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, sp.csr_array]:
    """A sample of the sources that were known at the origin and linked in its future, with their partners."""
    future = Partners(graph, target, *origin)
    starters = future.starters()
    known = degrees(graph.index(), origin.start, graph.rows[target[0].start].start + starters).numpy() > 0
    sources = np.sort(rng.permutation(starters[known])[:most])
    truth = future.of(sources)
    linked = np.diff(truth.indptr) > 0
    return sources[linked], truth[linked]


def collect(evidence: Evidence, origin: Origin, most: int, rng: np.random.Generator) -> list[Examples]:
    sources, truth = labelled_sources(evidence.graph, evidence.plan.target, origin, most, rng)
    parts = []
    for first in range(0, len(sources), SOURCES_AT_ONCE):
        own = truth[first : first + SOURCES_AT_ONCE]
        pool = evidence.pool(torch.from_numpy(sources[first : first + SOURCES_AT_ONCE]).int().to(evidence.device))
        linked = torch.from_numpy(contains(own, pool.candidates.cpu().numpy())).to(evidence.device)
        places, sample_weight = subsample(evidence, pool, linked, rng)
        pool, linked = pool.narrowed(places), linked.gather(1, places).float()
        is_new = pool.mass[:, :, TARGET_PATH, UNDECAYED] == 0
        links = torch.from_numpy(np.diff(own.indptr)).to(sample_weight)
        parts.append(Examples(*evidence.features(pool), sample_weight, linked, is_new, links, pool.sources))
    return parts


def subsample(evidence: Evidence, pool: Pool, linked: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Keeps the true links and the likelier rivals, weighted so that sums over the pool stay unbiased.

    This is priority sampling (Duffield, Lund and Thorup, 2007).
    """
    real = pool.candidates >= 0
    chances = pool.mass[..., CHANCES][..., :FAST].sum((2, 3))
    promise = [chances, evidence.popularity[pool.candidates, MEDIUM] * real]
    reached, popular = (part / part.sum(1, keepdim=True).clamp(min=1e-30) for part in promise)
    rival = (reached + 0.3 * popular + 0.3 / real.shape[1]).sqrt() * real
    # True links are all kept, unless they are so many that they would crowd out the rivals.
    links = linked.sum(1, keepdim=True)
    link_weight = torch.where(links <= MOST_LINKS, 1e6, rival.sum(1, keepdim=True) / links)
    weight = rival.where(~linked, link_weight.maximum(rival))
    uniform = torch.from_numpy(1 - rng.random(real.shape, np.float32)).to(weight.device)
    priority = pad(weight / uniform, (0, WIDTH))
    best = priority.topk(WIDTH + 1)
    places = best.indices[:, :-1].clamp(max=real.shape[1] - 1)
    sample_weight = (best.values[:, -1:] / weight.gather(1, places)).clamp(min=1)
    return places, sample_weight.where(best.values[:, :-1] > 0, 0)
