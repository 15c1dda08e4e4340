"""A graph's values and attributes on the scales that a forecaster was trained with, and sources' latest events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from dhgeep.graph.attributes import Attribute
from dhgeep.graph.schema import Relation
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import STATIC
from dhgeep.ops.evidence import Queries
from dhgeep.ops.rows import gather_rows
from dhgeep.ops.timeline import VALUE_FIELDS, NodeEvents, Timeline
from dhgeep.signals.encoders import Encoder

QUANTILES = 1025


class ValueScale(NamedTuple):
    """From a value to its rank between -1 and 1, and back. Neither its sign, its unit nor its skew matters then."""

    knots: np.ndarray
    ranks: np.ndarray

    @classmethod
    def fit(cls, values: np.ndarray) -> "ValueScale":
        known = np.sort(values[~np.isnan(values)])
        knots = np.unique(known[np.linspace(0, len(known) - 1, QUANTILES).astype(int)])
        return cls(knots, (known.searchsorted(knots) + known.searchsorted(knots, "right")) / len(known) - 1)

    def rank(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), np.nan, np.interp(values, self.knots, self.ranks))

    def value(self, ranks: np.ndarray) -> np.ndarray:
        return np.interp(ranks, self.ranks, self.knots)


@dataclass(frozen=True)
class Encodings:
    scales: Mapping[tuple[Relation, str], ValueScale] = field(default_factory=dict)
    encoders: Mapping[Attribute, Encoder] = field(default_factory=dict)

    @cached_property
    def value_names(self) -> list[str]:
        return sorted({name for _, name in self.scales})


def fit_scales(graph: TemporalGraph) -> dict[tuple[Relation, str], ValueScale]:
    values = {(r, name): own for r, edges in graph.edges.items() for name, own in sorted(edges.values.items())}
    return {key: ValueScale.fit(own) for key, own in values.items() if not np.isnan(own).all()}


def fit_encoders(graph: TemporalGraph, seed: int) -> dict[Attribute, Encoder]:
    return {key: Encoder.fit(own, np.random.default_rng(seed)) for key, own in graph.attributes.features()}


class Content(NamedTuple):
    """One encoded attribute."""

    nodes: slice  # of its type, among all
    table: Tensor  # [those nodes, width]

    def rows(self, nodes: Tensor) -> Tensor:
        """-1 for a node of another type."""
        return (nodes - self.nodes.start).where((nodes >= self.nodes.start) & (nodes < self.nodes.stop), -1)

    def of(self, nodes: Tensor) -> Tensor:
        rows = self.rows(nodes)
        block = self.table.new_empty((rows.numel(), self.table.shape[1]))
        return gather_rows(self.table, rows.flatten().long(), block).unflatten(0, rows.shape)


class LatestEvents(NamedTuple):
    """[queries, events]: the sources' latest events of any relation, the latest first."""

    nodes: Tensor  # int32; -1 pads
    arcs: Tensor
    later: Tensor  # how many of them are strictly later
    ages: Tensor  # a logarithm
    values: Tensor  # [..., names]: ranks; 0 for none


class Context:
    def __init__(self, timeline: Timeline, encodings: Encodings, device: torch.device) -> None:
        self.timeline, self.encodings, self.device = timeline, encodings, device
        self._sums: WeakKeyDictionary[NodeEvents, Tensor] = WeakKeyDictionary()

    @cached_property
    def contents(self) -> list[Content]:
        graph = self.timeline.graph
        return [
            Content(graph.rows[key[0]], encoder(graph.attributes.columns[key]).to(self.device))
            for key, encoder in self.encodings.encoders.items()
        ]

    def value_sums(self, entries: NodeEvents, slots: Tensor) -> Tensor:
        """[..., names, VALUE_FIELDS] at slots of the timeline, or of visitors' entries."""
        if (sums := self._sums.get(entries)) is None:
            names = self.encodings.value_names
            sums = torch.empty((len(entries.arcs) + 1, len(names), len(VALUE_FIELDS)))
            for number, name in enumerate(names):
                sums[:, number] = entries.value_sums(self._ranks(entries, name))
            sums = self._sums[entries] = sums.to(self.device)
        return sums[slots]

    def _ranks(self, entries: NodeEvents, name: str) -> list[np.ndarray | None]:
        scales = (self.encodings.scales.get((step.relation, name)) for step in self.timeline.graph.schema.steps)
        return [scale and scale.rank(edges.column(name)) for scale, edges in zip(scales, entries.edges, strict=True)]

    def latest(self, queries: Queries, count: int) -> tuple[Tensor, Tensor]:
        """[queries, count]: the slots of the sources' latest events, and their other ends; -1 pads."""
        entries, nodes, times = queries.own_events(self.timeline)
        slots = entries.latest(nodes, times, count)
        return slots, _at(entries.on(self.device).neighbours, slots).where(slots >= 0, -1)

    def history(self, queries: Queries, count: int) -> LatestEvents:
        entries, _, now = queries.own_events(self.timeline)
        (slots, nodes), columns = self.latest(queries, count), entries.on(self.device)
        times = _at(columns.times, slots).where(slots >= 0, STATIC)
        is_first = torch.cat([torch.ones_like(slots[:, :1], dtype=torch.bool), times[:, 1:] != times[:, :-1]], 1)
        later = (torch.arange(count, device=self.device) * is_first).cummax(1).values
        elapsed = (now[:, None] - times).where(times != STATIC, 0).double() / entries.half_lives[-1]
        values = self.value_sums(entries, slots)[..., VALUE_FIELDS.index("tie latest")].nan_to_num()
        return LatestEvents(nodes, _at(columns.arcs, slots), later, (elapsed * 1e3).log1p().float(), values)


def _at(column: Tensor, slots: Tensor) -> Tensor:
    return column[slots] if len(column) else column.new_zeros(slots.shape)
