"""Negative samples: nodes of the true target's type, in proportion to degree ** 0.75."""

from itertools import pairwise

import torch
from torch import Tensor

from dhgeep import _C
from dhgeep._runtime.devices import launch


class NegativeSampler:
    def __init__(self, type_starts: Tensor, degrees: Tensor) -> None:
        weights = degrees.cpu().float() ** 0.75
        keep, alias = torch.empty_like(weights), torch.empty_like(weights, dtype=torch.int32)
        for start, end in pairwise(type_starts.tolist()):
            _C.build_alias(launch(), weights[start:end], start, keep[start:end], alias[start:end])
        self.tables = (type_starts, keep.to(type_starts.device), alias.to(type_starts.device))

    def __call__(self, sources: Tensor, targets: Tensor, keys: Tensor, negatives: int, seed: Tensor) -> Tensor:
        """[batch, 1 + negatives]: each target, then its negatives; -1 where no other node was found."""
        candidates = sources.new_empty((len(sources), 1 + negatives))
        _C.negatives(launch(sources.device), *self.tables, sources, targets, keys, seed, candidates)
        return candidates
