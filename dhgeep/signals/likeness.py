"""Attributes as evidence: how like a candidate is to the source's latest partners. Nothing in it is learned."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from dhgeep.graph.schema import MetaPath
from dhgeep.ops.evidence import Pools, Queries
from dhgeep.signals.context import Content, Context, Encodings, LatestEvents
from dhgeep.signals.shelf import Quotas, Shelf
from dhgeep.signals.signal import Addition, Widths

PROFILED = 48  # events
FADES = (0.3, 0.75, 0.97)  # what is left of a partner's weight after each later event, in three profiles
GAIN = 4  # so that cosines are as large as the other features


class Likeness:
    """For each attribute, of a candidate's cosines with the latest partners: the mean and the power mean in each
    profile, the highest, and the mean weighted by each value. The fourth power tells one close match from many faint
    ones. Also its cosine with the source itself.
    """

    def __init__(self, context: Context, targets: Sequence[MetaPath], before: int, quotas: Quotas) -> None:
        self.context, graph = context, context.timeline.graph
        self._fades = (torch.tensor(FADES)[:, None] ** torch.arange(PROFILED)).to(context.device)
        ends = [graph.rows[target[-1].end] for target in targets]
        self._contents = [content for content in context.contents if content.nodes in ends]
        is_eligible = np.zeros(graph.num_nodes, bool)
        for content in self._contents:
            is_eligible[content.nodes] |= content.table.any(1).cpu().numpy()
        self._shelf = Shelf(context, targets, before, quotas, is_eligible, self._keys)

    @staticmethod
    def widths(encodings: Encodings) -> Widths:
        return Widths(pair=len(encodings.encoders) * (2 * len(FADES) + len(encodings.value_names) + 3))

    def _keys(self, nodes: Tensor) -> tuple[Tensor, Tensor]:
        return torch.cat([content.of(nodes) for content in self._contents], 1), torch.zeros_like(nodes).float()

    def _weights(self, history: LatestEvents, content: Content) -> Tensor:
        """[queries, profiles, events]: shares among the partners of the attribute's type."""
        weights = self._fades[:, history.later].transpose(0, 1) * (content.rows(history.nodes) >= 0)[:, None]
        return weights / weights.sum(2, keepdim=True).clamp(min=1e-20)

    def nominees(self, queries: Queries) -> list[Tensor]:
        if not self._contents:
            return []
        history = self.context.history(queries, PROFILED)
        profiles = [
            (self._weights(history, own).sum(1, keepdim=True) @ own.of(history.nodes))[:, 0] + own.of(queries.sources)
            for own in self._contents
        ]
        return [self._shelf.nominate(queries, torch.cat(profiles, 1))]

    def features(self, queries: Queries, pools: Pools) -> Addition:
        history, columns = self.context.history(queries, PROFILED), []
        compared = torch.cat([history.nodes, queries.sources[:, None]], 1)
        for content in self.context.contents:
            candidates, weights = content.of(pools.candidates), self._weights(history, content)
            cosines, own = (content.of(compared) @ candidates.transpose(1, 2)).split(PROFILED, 1)
            by_value = weights[:, -1:] * history.values.transpose(1, 2)
            peaks = (weights @ cosines.where(cosines > 0.01, 0).square_().square_()).sqrt_().sqrt_()
            means = torch.cat([weights, by_value], 1) @ cosines
            columns += [means, peaks, cosines.amax(1, keepdim=True), own, candidates.any(2)[:, None] / GAIN]
        return Addition(GAIN * torch.cat(columns, 1).transpose(1, 2))
