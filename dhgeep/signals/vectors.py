"""Learned vectors: a candidate's against one that attention draws from the source's latest partners.

A node's vector is its own, if it has had a few events, plus a linear map of its attributes. So a new node has one too.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dhgeep.graph.schema import MetaPath
from dhgeep.ops.evidence import Pools, Queries
from dhgeep.ops.tiles import tiled
from dhgeep.signals.context import Context, Encodings, LatestEvents
from dhgeep.signals.shelf import Quotas, Shelf
from dhgeep.signals.signal import Addition, Widths

FADES = (1.0, 0.25, 0.03)  # how attention starts in each head, per later event
OUTLOOKS = 2  # the source's vector for its next partner, and for any of its later ones
POPULARITY = 0.8  # the power of a node's count by which its chance of a nomination grows


class Attention(nn.Module):
    """All that is learned but the nodes' own vectors. The last row of a table is for what training did not have."""

    def __init__(self, dim: int, attended: int, encodings: Encodings, steps: int, targets: int) -> None:
        super().__init__()
        heads, values = len(FADES), len(encodings.value_names)
        self.dim, self.attended = dim, attended
        self.contents = nn.ModuleList(nn.Linear(own.width, dim, bias=False) for own in encodings.encoders.values())
        self.position = nn.Parameter(-torch.arange(attended)[:, None] * torch.tensor(FADES))
        self.step = nn.Parameter(torch.zeros(steps + 1, heads))
        self.key = nn.Parameter(torch.zeros(heads, dim))
        self.age = nn.Parameter(torch.zeros(heads))
        self.value = nn.Parameter(torch.zeros(values, heads))  # a partner that was rated low may count against
        self.mix = nn.Linear((heads + 1) * dim, OUTLOOKS * dim, bias=False)
        self.mix.weight.data += torch.eye(dim).repeat(OUTLOOKS, heads + 1) / 2
        self.target = nn.Parameter(torch.zeros(targets + 1, 2, OUTLOOKS * dim))  # a term and a factor

    def described(self, context: Context, nodes: Tensor) -> Tensor:
        """[nodes, dim]: the part of their vectors that comes from attributes."""
        total = torch.zeros((len(nodes), self.dim), device=nodes.device)
        for content, layer in zip(context.contents, self.contents, strict=True):
            total = total + layer(tiled(content.of(nodes)))[: len(nodes)]
        return total

    def forward(self, partners: Tensor, history: LatestEvents, own: Tensor, steps: Tensor, targets: Tensor) -> Tensor:
        """[queries, OUTLOOKS, dim] from the vectors of the `partners` and the source's `own` attributes."""
        count, is_real = len(partners), (history.nodes >= 0)[:, None]
        fixed = self.position.index_select(0, history.later.flatten()) + self.step.index_select(0, steps.flatten())
        logits = self.key.expand(count, -1, -1) @ partners.transpose(1, 2)  # [queries, heads, events]
        logits = (
            logits + fixed.view(count, self.attended, -1).transpose(1, 2) + history.ages[:, None] * self.age[:, None]
        )
        weights = logits.where(is_real, -1e4).softmax(2) * is_real
        if len(self.value):
            weights = weights * (1 + self.value.T.expand(count, -1, -1) @ history.values.transpose(1, 2))
        mixed = self.mix(tiled(torch.cat([(weights @ partners).flatten(1), own], 1)))[:count]
        term, factor = self.target.index_select(0, targets).unbind(1)
        return (term + mixed * (1 + factor)).view(count, OUTLOOKS, -1)


class Vectors(NamedTuple):
    attention: Attention
    nodes: Mapping[str, Tensor]  # by type, the numbers of those that have a vector of their own
    table: Tensor  # [those nodes, dim]
    counts: Tensor  # [those nodes]: the examples that each was the answer of


class VectorSignal:
    def __init__(
        self,
        context: Context,
        targets: Sequence[MetaPath],
        before: int,
        quotas: Quotas,
        vectors: Vectors,
        tables: tuple[Tensor, Tensor],
    ) -> None:
        """`tables` have the attention's row for each arc of the graph, and for each target."""
        self.context, self.attention = context, vectors.attention
        self._steps, self._targets = tables
        graph, device = context.timeline.graph, context.device
        own = torch.cat([numbers + graph.rows[node_type].start for node_type, numbers in vectors.nodes.items()])
        is_held = torch.zeros(graph.num_nodes + 1, dtype=torch.bool, device=device).index_fill_(0, own.long(), True)
        for content in context.contents:
            is_held[content.nodes] |= content.table.any(1)
        self._rows = (is_held.cumsum(0, dtype=torch.int32) - 1).where(is_held, -1)  # the last is for no node
        nodes = torch.cat([is_held.nonzero()[:, 0], own.new_full((1,), -1)])
        self._described = self.attention.described(context, nodes)
        self._table = self._described.index_add(0, self._rows[own], vectors.table)
        counts = self._table.new_zeros(len(nodes)).index_copy_(0, self._rows[own].long(), vectors.counts)
        self._log_counts = counts.double().log1p().float()
        self._shelf = Shelf(context, targets, before, quotas, np.asarray(is_held[:-1].cpu()), self._keys)

    @staticmethod
    def widths() -> Widths:
        return Widths(pair=OUTLOOKS + 1)

    def _keys(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        return self._table[self._rows[nodes]], POPULARITY * self._log_counts[self._rows[nodes]]

    def _of_sources(self, queries: Queries) -> Tensor:
        history = self.context.history(queries, self.attention.attended)
        partners, own = self._table[self._rows[history.nodes]], self._described[self._rows[queries.sources]]
        return self.attention(partners, history, own, self._steps[history.arcs], self._targets[queries.targets])

    def nominees(self, queries: Queries) -> list[Tensor]:
        return [self._shelf.nominate(queries, self._of_sources(queries).mean(1))]

    def features(self, queries: Queries, pools: Pools) -> Addition:
        rows = self._rows[pools.candidates]
        scores = self._of_sources(queries) @ self._table[rows].transpose(1, 2)
        return Addition(torch.cat([scores.transpose(1, 2), self._log_counts[rows, None]], 2))
