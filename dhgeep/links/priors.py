"""Counting heuristics, read from the evidence. The best is blended with the network, and all are its baselines."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dhgeep.links.plan import DIRECT, PEER_PATH, TARGET_PATH, Plan
from dhgeep.ops.evidence import CHANCES, Pools
from dhgeep.ops.timeline import MEDIUM, SCALES, SLOW

NAMES = ("popularity", "repeat", "recency", "walk")
Prior = tuple[str, int]  # a name and a scale
PRIORS: list[Prior] = [(name, scale) for name in NAMES for scale in range(SCALES)]
DEFAULT_PRIOR = ("walk", SLOW)


def _own(plan: Plan, pools: Pools, name: str) -> Tensor:
    """[queries, width, SCALES]. Chances rank as counts do, and last through a long silence."""
    if name == "popularity":
        return pools.popularity
    chances = pools.mass[..., CHANCES]
    if name == "walk":
        return chances[:, :, TARGET_PATH] + 2 * chances[:, :, PEER_PATH]
    if name == "recency" and DIRECT in plan.shapes:
        return chances[:, :, plan.shapes.index(DIRECT)]
    return chances[:, :, TARGET_PATH]


def log_priors(plan: Plan, pools: Pools, priors: Sequence[Prior] = PRIORS) -> Tensor:
    """[queries, width, priors]: log scores, smoothed by popularity."""
    own, popularity = {name: _own(plan, pools, name) for name in dict(priors)}, pools.popularity
    scores = torch.stack([own[name][..., scale] + 1e-4 * popularity[..., scale] for name, scale in priors], 2)
    return scores.double().add_(1e-9).log_().float()  # in double, where vector and scalar code agree


def baseline_scores(plan: Plan, pools: Pools) -> Tensor:
    """[queries, PRIORS, width]. Popularity only breaks ties."""
    popularity = 1e-30 * pools.popularity[..., MEDIUM, None]
    return torch.cat([_own(plan, pools, name) + popularity for name in NAMES], 2).transpose(1, 2)


def best_scales(ranks: np.ndarray) -> dict[str, np.ndarray]:
    """From `ranks` [events, PRIORS], each heuristic's at the scale that suits these very events best."""
    by_name = np.split(ranks, len(NAMES), axis=1)
    return {name: own[:, (1 / own).sum(0).argmax()] for name, own in zip(NAMES, by_name, strict=True)}
