"""The nodes among which a search by vectors nominates, and how new ones get their share of the places."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from dhgeep.graph.schema import MetaPath
from dhgeep.io.clock import LIMIT, STATIC
from dhgeep.ops.evidence import Queries
from dhgeep.ops.nearest import top_columns
from dhgeep.signals.context import Context

FEW_EVENTS = 5
RECENT_PARTNERS = 256  # events, whose other ends are in the pool anyway and are not nominated


class Quotas(NamedTuple):
    """Nominees from among the nodes with no event before the query's time, with a few, and with more."""

    unseen: int
    rare: int
    known: int
    shelf: int  # the most nodes of a type that are searched

    @property
    def total(self) -> int:
        return self.unseen + self.rare + self.known


class _Rack(NamedTuple):
    """A type's part of the shelf."""

    nodes: Tensor  # rising
    keys: Tensor  # [nodes, dim]
    bias: Tensor
    bounds: Tensor  # [4, nodes]: the times between which each is unseen, rare and known


class Shelf:
    """A search reads it all, so it is bounded: to the busiest as of `before`, and the rare that came last."""

    def __init__(
        self,
        context: Context,
        targets: Sequence[MetaPath],
        before: int,
        quotas: Quotas,
        is_eligible: np.ndarray,
        describe: Callable[[Tensor], tuple[Tensor, Tensor]],
    ) -> None:
        """`describe` gives some nodes' keys, and what is added to their scores."""
        self.context, self.quotas, timeline, device = context, quotas, context.timeline, context.device
        types = [target[-1].end for target in targets]
        self._racks, self._types = {}, torch.tensor(list(map(types.index, types)), device=device)
        for node_type in dict.fromkeys(types):
            rows = timeline.graph.rows[node_type]
            nodes = rows.start + np.flatnonzero(is_eligible[rows])
            if len(nodes) > quotas.shelf:
                counts = timeline.counts_before(nodes, before)
                rare = np.flatnonzero(counts < FEW_EVENTS)[-quotas.shelf // 2 :]
                counts[rare] = LIMIT
                nodes = np.sort(nodes[np.argsort(-counts, kind="stable")[: quotas.shelf]])
            if len(nodes):
                shelved = torch.tensor(nodes, dtype=torch.int32, device=device)
                keys, bias = describe(shelved)
                # Nodes that are just alike are told apart by a hash of their ids, and not by rounding.
                bias = bias + 1e-3 * (timeline.salts[nodes] / 2**63).to(device)
                first, fifth = (timeline.nth_times(nodes, number) for number in (0, FEW_EVENTS - 1))
                bounds = torch.tensor(np.stack(np.broadcast_arrays(STATIC, first, fifth, LIMIT)), device=device)
                self._racks[types.index(node_type)] = _Rack(shelved, keys, bias, bounds)

    def nominate(self, queries: Queries, vectors: Tensor) -> Tensor:
        """int32 [queries, all quotas]: those whose keys have the highest inner products with the `vectors`."""
        nominees = queries.sources.new_full((len(vectors), self.quotas.total), -1)
        _, partners = self.context.latest(queries, RECENT_PARTNERS)
        for number, rack in self._racks.items():
            if len(rows := (self._types[queries.targets] == number).nonzero()[:, 0]):
                nominees[rows] = _best(rack, vectors[rows], queries.times[rows], partners[rows], self.quotas)
        return nominees


def _best(rack: _Rack, vectors: Tensor, times: Tensor, partners: Tensor, quotas: Quotas) -> Tensor:
    scores = torch.addmm(rack.bias, vectors, rack.keys.T)
    places = torch.searchsorted(rack.nodes, partners).clamp_(max=len(rack.nodes) - 1)
    scores.scatter_add_(1, places, torch.where(rack.nodes[places] == partners, -torch.inf, 0.0))
    bands = [(count, (*own, times)) for count, own in zip(quotas[:3], pairwise(rack.bounds), strict=True)]
    parts = []
    for count, windows in bands if quotas.unseen or quotas.rare else [(quotas.known, None)]:
        best = top_columns(scores, min(count, len(rack.nodes)), windows)
        parts.append(pad(best, (0, count - best.shape[1]), value=-1))
    columns = torch.cat(parts, 1)
    return rack.nodes[columns].where(columns >= 0, -1)
