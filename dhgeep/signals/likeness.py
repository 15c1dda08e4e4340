"""Attributes as evidence: how like a candidate is to the source's latest partners. Nothing in it is learned."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from dhgeep.graph.schema import MetaPath
from dhgeep.ops.evidence import Pools, Queries
from dhgeep.signals.context import Content, Context, Encodings
from dhgeep.signals.shelf import Quotas, Shelf
from dhgeep.signals.signal import Addition, Widths, inner_products

PROFILED = 48  # events
FADES = (0.3, 0.75, 0.97)  # what is left of a partner's weight after each later event, in three profiles
GAIN = 4  # so that cosines are as large as the other features


class Likeness:
    """For each attribute: cosines with the profiles, with one for each value, and with the source's own attribute."""

    def __init__(self, context: Context, targets: Sequence[MetaPath], before: int, quotas: Quotas) -> None:
        self.context = context
        self._squares = [content.table.square().sum(1) for content in context.contents]
        self._fades = torch.tensor(FADES, device=context.device)[:, None] ** torch.arange(
            PROFILED, device=context.device
        )
        is_eligible = np.zeros(context.timeline.graph.num_nodes, bool)
        for content, squares in zip(context.contents, self._squares, strict=True):
            is_eligible[content.nodes] |= (squares > 0).cpu().numpy()
        ends = [context.timeline.graph.rows[target[-1].end] for target in targets]
        self._searched = [content for content in context.contents if content.nodes in ends]
        self._shelf = Shelf(context, targets, before, quotas, is_eligible, self._keys)

    @staticmethod
    def widths(encodings: Encodings) -> Widths:
        return Widths(pair=len(encodings.encoders) * (len(FADES) + len(encodings.value_names) + 2))

    def _keys(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        return torch.cat([content.of(nodes) for content in self._searched], 1), torch.zeros_like(nodes).float()

    def _profiles(self, queries: Queries, contents: Sequence[Content]) -> list[Tensor]:
        """For each attribute [queries, profiles, width]: weighted means over the partners that have it."""
        history, profiles = self.context.history(queries, PROFILED), []
        fades = self._fades[:, history.later].transpose(0, 1)
        for content in contents:
            rows = content.rows(history.nodes)[:, None]
            weights = fades * (rows >= 0)
            weights = weights / weights.sum(2, keepdim=True).clamp(min=1e-20)
            weights = torch.cat([weights, weights[:, -1:] * history.values.transpose(1, 2)], 1)
            bags = rows.clamp(min=0).expand_as(weights).flatten(0, 1)
            means = embedding_bag(bags, content.table, mode="sum", per_sample_weights=weights.flatten(0, 1))
            profiles.append(torch.cat([means.unflatten(0, weights.shape[:2]), content.of(queries.sources)[:, None]], 1))
        return profiles

    def nominees(self, queries: Queries) -> list[Tensor]:
        if not self._searched:
            return []
        profiles = [own[:, : len(FADES)].sum(1) + own[:, -1] for own in self._profiles(queries, self._searched)]
        return [self._shelf.nominate(queries, torch.cat(profiles, 1))]

    def features(self, queries: Queries, pools: Pools) -> Addition:
        contents, columns = self.context.contents, []
        for content, squares, profiles in zip(contents, self._squares, self._profiles(queries, contents), strict=True):
            rows = content.rows(pools.candidates)
            columns += [GAIN * inner_products(own, content.table, squares, rows) for own in profiles.unbind(1)]
            columns.append(((rows >= 0) & (squares[rows] > 0)).float())
        return Addition(torch.stack(columns, 2))
