"""A trained forecaster: all that decides its scores, apart from the events."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from dhgeep.links.expectation import Expectation
from dhgeep.links.gatherer import Outfit
from dhgeep.links.network import Compression, Network
from dhgeep.links.plan import LookAhead, Plan
from dhgeep.links.priors import DEFAULT_PRIOR, Prior
from dhgeep.signals.context import Encodings
from dhgeep.signals.vectors import Vectors


class Blend(NamedTuple):
    """A score is `prior_weight` times a prior's logarithm, plus `network_weight` times the members' mean."""

    prior: Prior = DEFAULT_PRIOR
    prior_weight: float = 1.0
    network_weight: float = 0.0


@dataclass(frozen=True)
class Head:
    """The part that is particular to one look-ahead."""

    half_lives: tuple[float, ...]  # in ticks, longest first
    outfit: Outfit
    compression: Compression
    network: Network
    blend: Blend
    held_out: Mapping[str, float]  # NDCG@10 of the forecaster and of the best heuristic, and how many queries; or empty


@dataclass(frozen=True)
class Forecaster:
    plan: Plan
    heads: Mapping[LookAhead, Head]
    encodings: Encodings
    vectors: Vectors | None  # where a head uses them
    expectation: Expectation | None  # where a target has values

    def rescaled(self, factor: int) -> "Forecaster":
        """For ticks that are finer by a factor."""
        heads = {
            name: replace(head, half_lives=tuple(factor * own for own in head.half_lives))
            for name, head in self.heads.items()
        }
        return replace(self, heads=heads)
