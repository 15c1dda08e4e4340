"""The numbers on past events as evidence: those of each tie, and those that either node usually has."""

from collections.abc import Sequence

import torch
from torch import Tensor

from dhgeep.graph.schema import MetaPath
from dhgeep.ops.evidence import Pools, Queries
from dhgeep.signals.context import Context, Encodings
from dhgeep.signals.signal import Addition, Widths

TIE_FEATURES, ROW_FEATURES = 4, 4
GAIN = 2  # so that ranks are as large as the other features


def of_ties(sums: Tensor) -> Tensor:
    """[..., names * TIE_FEATURES] from Context.value_sums."""
    latest, mean, _, _, usual, _ = sums.unbind(-1)
    features = [(~latest.isnan()).float(), GAIN * latest, GAIN * mean, GAIN * (latest - usual)]
    return torch.stack(features, -1).nan_to_num_().flatten(-2)


def of_rows(sums: Tensor) -> Tensor:
    """[..., names * ROW_FEATURES]. The means of a few values are shrunk."""
    _, _, latest, recent, mean, count = sums.unbind(-1)
    trust = count / (count + 3)
    return torch.stack([trust, latest, GAIN * trust * recent, GAIN * trust * mean], -1).nan_to_num_().flatten(-2)


class ValueSignal:
    def __init__(self, context: Context, targets: Sequence[MetaPath]) -> None:
        self.context = context
        arcs = [context.timeline.graph.schema.arcs([target[0], target[-1].flipped()]) for target in targets]
        self._arcs = torch.tensor(arcs, dtype=torch.int32, device=context.device)

    @staticmethod
    def widths(encodings: Encodings) -> Widths:
        return Widths(*(len(encodings.value_names) * own for own in (ROW_FEATURES, ROW_FEATURES, TIE_FEATURES)))

    def nominees(self, queries: Queries) -> list[Tensor]:
        return []

    def of_source(self, queries: Queries, partners: Tensor | None = None) -> Tensor:
        """Its value sums along the target's first step [queries, 1, ...], or those of its ties to `partners`."""
        entries, nodes, times = queries.own_events(self.context.timeline)
        slots = entries.last_slots(nodes[:, None], self._arcs[queries.targets, :1], times[:, None], partners)
        return self.context.value_sums(entries, slots)

    def of_candidates(self, queries: Queries, candidates: Tensor) -> Tensor:
        timeline = self.context.timeline
        slots = timeline.last_slots(candidates, self._arcs[queries.targets, 1:], queries.times[:, None])
        return self.context.value_sums(timeline, slots)

    def features(self, queries: Queries, pools: Pools) -> Addition:
        entries, (places, _, slots) = queries.own_events(self.context.timeline).entries, pools.token_keys.unbind(2)
        real = of_ties(self.context.value_sums(entries, slots[places >= 0]))
        tokens = real.new_zeros((*places.shape, real.shape[1])).index_put_((places >= 0,), real)
        return Addition(
            of_rows(self.of_candidates(queries, pools.candidates)), of_rows(self.of_source(queries)), tokens
        )
