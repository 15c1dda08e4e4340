"""What a kind of further evidence must offer."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from torch import Tensor

from dhgeep.ops.evidence import Pools, Queries


class Widths(NamedTuple):
    """How many features there are."""

    pair: int = 0
    source: int = 0
    token: int = 0

    @classmethod
    def total(cls, parts: Iterable["Widths"]) -> "Widths":
        return cls(*map(sum, zip(cls(), *parts, strict=True)))


class Addition(NamedTuple):
    """Features to follow those of Pools, with the same first two axes."""

    pairs: Tensor
    sources: Tensor | None = None
    tokens: Tensor | None = None


class Signal(Protocol):
    def nominees(self, queries: Queries) -> list[Tensor]:
        """Each int32 [queries, n]: candidates that no path may reach; -1 pads."""

    def features(self, queries: Queries, pools: Pools) -> Addition:
        """What is said of a candidate depends on no other candidate or query."""
