"""Gathers all kinds of evidence that a network reads: the counts, and whichever others it uses."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from dhgeep.graph.schema import MetaPath
from dhgeep.links.network import counted_widths
from dhgeep.links.plan import Plan
from dhgeep.ops.evidence import SUCCESSION_WIDTHS, Evidence, Limits, Pools, Queries
from dhgeep.signals.context import Context, Encodings
from dhgeep.signals.likeness import Likeness
from dhgeep.signals.shelf import Quotas
from dhgeep.signals.signal import Signal, Widths
from dhgeep.signals.values import ValueSignal
from dhgeep.signals.vectors import Vectors, VectorSignal

EvidenceKind = Literal["succession", "values", "attributes", "vectors"]  # in the order of their features
KINDS: tuple[EvidenceKind, ...] = get_args(EvidenceKind)


class Outfit(NamedTuple):
    """What a head gathers."""

    limits: Limits
    kinds: tuple[EvidenceKind, ...] = ()
    by_attributes: Quotas = Quotas(0, 0, 0, 0)  # nominees, who join the pool
    by_vectors: Quotas = Quotas(0, 0, 0, 0)

    def without(self, kinds: Collection[str]) -> "Outfit":
        return self._replace(kinds=tuple(kind for kind in self.kinds if kind not in kinds))

    @property
    def pool(self) -> int:
        """The most candidates of a query."""
        quotas = {"attributes": self.by_attributes, "vectors": self.by_vectors}
        return self.limits.pool + sum(own.total for kind, own in quotas.items() if kind in self.kinds)

    def total_widths(self, plan: Plan, encodings: Encodings) -> Widths:
        return Widths.total([counted_widths(plan.width), *self.widths(encodings).values()])

    def columns(self, plan: Plan, encodings: Encodings, left_out: Collection[str]) -> list[Tensor]:
        """The places of the features of pairs, of sources and of tokens that are not of some kinds."""
        widths = {"counts": counted_widths(plan.width)} | self.widths(encodings)
        is_kept = torch.tensor([kind not in left_out for kind in widths])
        return [is_kept.repeat_interleave(own).nonzero()[:, 0] for own in torch.tensor(list(widths.values())).T]

    def widths(self, encodings: Encodings) -> dict[EvidenceKind, Widths]:
        each = (
            Widths(*SUCCESSION_WIDTHS),
            ValueSignal.widths(encodings),
            Likeness.widths(encodings),
            VectorSignal.widths(),
        )
        return {kind: own for kind, own in zip(KINDS, each, strict=True) if kind in self.kinds}


class Gatherer:
    """For some targets, which the plan need not have. Nodes are numbered across all types."""

    def __init__(self, context: Context, plan: Plan, targets: Sequence[MetaPath], outfit: Outfit, before: int) -> None:
        """Which nodes of a large type can be nominated depends on the events before `before`."""
        self.context, self.targets, self.outfit, self.before = context, targets, outfit, before
        self.timeline, self.device = context.timeline, context.device
        limits = outfit.limits if "succession" in outfit.kinds else outfit.limits.model_copy(update={"seeds": 0})
        self.evidence = Evidence(self.timeline, list(map(plan.patterns, targets)), limits, self.device)
        self.step_rows, self.target_rows = plan.table_rows(self.timeline.graph.schema, targets, self.device)
        self.signals: dict[EvidenceKind, Signal] = {}
        if "values" in outfit.kinds:
            self.signals["values"] = ValueSignal(context, targets)
        if "attributes" in outfit.kinds:
            self.signals["attributes"] = Likeness(context, targets, before, outfit.by_attributes)

    def use(self, vectors: Vectors | None) -> "Gatherer":
        if vectors and "vectors" in self.outfit.kinds:
            tables, quotas = (self.step_rows, self.target_rows), self.outfit.by_vectors
            self.signals["vectors"] = VectorSignal(self.context, self.targets, self.before, quotas, vectors, tables)
        return self

    def pools(self, queries: Queries, given: Tensor | None = None) -> Pools:
        """As Evidence gives them. The signals' features come with `completed`, for the candidates that are kept."""
        if given is not None:
            return self.evidence(queries, given)
        nominees = [own for signal in self.signals.values() for own in signal.nominees(queries)]
        return self.evidence(queries, torch.cat(nominees, 1) if nominees else None, filled=True)

    def muted(self, completed: Pools, kind: str) -> Pools:
        """As if one kind of evidence said nothing of any candidate."""
        widths, first = self.outfit.widths(self.context.encodings), Widths()
        pairs, tokens = completed.more_pairs.clone(), completed.more_tokens.clone()
        for name, own in widths.items():
            if name == kind:
                pairs[..., first.pair : first.pair + own.pair] = tokens[..., first.token : first.token + own.token] = 0
            first = Widths.total([first, own])
        return completed._replace(more_pairs=pairs, more_tokens=tokens)

    def completed(self, queries: Queries, pools: Pools) -> Pools:
        if not self.signals:
            return pools
        additions = [signal.features(queries, pools) for signal in self.signals.values()]
        by_field = zip((pools.more_pairs, pools.more_sources, pools.more_tokens), *additions, strict=True)
        pairs, sources, tokens = (torch.cat([own for own in parts if own is not None], 2) for parts in by_field)
        return pools._replace(more_pairs=pairs, more_sources=sources, more_tokens=tokens)
