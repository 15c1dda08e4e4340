"""When a node is next active, and how many events it then has: in any relation, and given that, in one of them."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dhgeep.activity.cadence import LEVEL_SPANS, Cadence, Moments, cadence_widths
from dhgeep.activity.hazard import HazardNetwork, Inputs, Shape, both, fit_network
from dhgeep.activity.horizons import extended
from dhgeep.activity.origins import known_nodes, recent_events
from dhgeep.graph.schema import Step
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import STATIC
from dhgeep.ops.timeline import ANY_ARC

MOST_EXAMPLES, EXAMPLES_AN_EVENT = 64_000, 4
SAMPLED_EVENTS = 200_000
LATEST = 4  # events whose relations the network is told
AT_ONCE = 2048
LEVEL_GAIN, FRESHNESS_GAIN = 2, 3  # so that they are as large as the other features


class Curves(NamedTuple):
    """Logarithms [n, knots + 2], as Horizons reads them."""

    hazards: Tensor  # cumulative, of the first event
    further: Tensor  # events beyond the first, given that there is one


def timed_steps(graph: TemporalGraph) -> list[Step]:
    return [step for step in graph.schema.steps if graph.edges[step.relation].time is not None]


class Keys(NamedTuple):
    """The network's table has a row for each type, and two for each step: as the one asked, and as a latest event's.

    The last row is for any that training did not have.
    """

    types: tuple[str, ...]
    steps: tuple[Step, ...]

    @property
    def other(self) -> int:
        return len(self.types) + 2 * len(self.steps)


class NodeModel(NamedTuple):
    keys: Keys
    network: HazardNetwork


def node_shape(knots: int, keys: Keys) -> Shape:
    by_knot, shared = cadence_widths(knots)
    return Shape(knots, 2 * by_knot + len(LEVEL_SPANS) + 1, 2 * shared + 1, keys.other + 1, outputs=2)


class NodeReader:
    """The network's inputs. Nodes are numbered across all types, and asked about at a place among the moments."""

    def __init__(self, moments: Moments, keys: Keys) -> None:
        self.moments, graph, (types, steps) = moments, moments.timeline.graph, keys
        rows = {own: row for row, own in enumerate([*types, *steps])}
        asked = np.array([rows.get(step, keys.other) for step in graph.schema.steps])
        self._asked = moments.tensor(asked)
        self._latest = moments.tensor(np.where(asked < keys.other, asked + len(steps), asked))
        self._types = moments.tensor(np.array([rows.get(name, keys.other) for name in graph.counts]))
        self._type_ends = moments.tensor(np.array([own.stop for own in graph.rows.values()]))
        self._of_graph = torch.cat([LEVEL_GAIN * moments.levels, FRESHNESS_GAIN * moments.freshness], 2)
        timed = set(timed_steps(graph))
        choices = Counter(step.start for step in timed)
        self.is_timed = moments.tensor(np.array([step in timed for step in graph.schema.steps]))
        self.has_rivals = self.is_timed & moments.tensor(
            np.array([choices[own.start] > 1 for own in graph.schema.steps])
        )

    def overall(self, nodes: Tensor, places: Tensor) -> Inputs:
        moments, timeline = self.moments, self.moments.timeline
        own = moments.cadence(nodes, torch.full_like(nodes, ANY_ARC), places)
        slots = timeline.latest(nodes, moments.starts[places], LATEST)
        arcs = timeline.on(nodes.device).arcs[slots]
        keys = torch.cat(
            [self._types[torch.searchsorted(self._type_ends, nodes.long(), right=True), None], self._latest[arcs]], 1
        )
        weights = torch.cat([torch.ones_like(slots[:, :1]), (slots >= 0) / LATEST], 1)
        return _inputs(
            own, Cadence(*map(torch.zeros_like, own)), self._of_graph[places], keys, weights, own.by_knot[..., -2:]
        )

    def along(self, overall: Inputs, nodes: Tensor, arcs: Tensor, places: Tensor) -> Inputs:
        """For one arc each, given any event."""
        own = self.moments.cadence(nodes, arcs, places)
        every = Cadence(overall.by_knot[..., : own.by_knot.shape[2]], overall.shared[:, : own.shared.shape[1]])
        share = own.by_knot[..., -2] - every.by_knot[..., -2]
        guesses = torch.stack([share.clamp(max=0) + 0.7, own.by_knot[..., -1]], 2)
        keys = torch.cat([self._asked[arcs, None], overall.keys[:, 1:]], 1)
        return _inputs(own, every, self._of_graph[places], keys, overall.key_weights, guesses, is_along=True)

    def curves(self, network: HazardNetwork, nodes: Tensor, places: Tensor, arcs: Tensor) -> tuple[Curves, Curves]:
        """In any relation, and along each one's arc. Where that is ANY_ARC or static, they are the same."""
        overall = self.overall(nodes, places)
        logs = network(overall)
        every = Curves(extended(logs[..., 0], from_zero=True), extended(logs[..., 1], from_zero=False))
        if len(rows := (self.has_rivals[arcs] & (arcs != ANY_ARC)).nonzero()[:, 0]) == 0:
            return every, every
        logs = network(self.along(overall.take(rows), nodes[rows], arcs[rows], places[rows]))
        given, further = (extended(own, from_zero=False) for own in logs.unbind(2))
        hazards = every.hazards.index_copy(0, rows, both(every.hazards[rows], given))
        return every, Curves(hazards, every.further.index_copy(0, rows, further))


def _inputs(
    own: Cadence,
    every: Cadence,
    of_graph: Tensor,
    keys: Tensor,
    weights: Tensor,
    guesses: Tensor,
    is_along: bool = False,
) -> Inputs:
    flag = torch.full_like(own.shared[:, :1], 3 * is_along)
    by_knot, shared = (
        torch.cat([own.by_knot, every.by_knot, of_graph], 2),
        torch.cat([own.shared, every.shared, flag], 1),
    )
    return Inputs(by_knot, shared, keys, weights, guesses)


def fit_nodes(moments: Moments, seed: int, on_progress: Callable[[float], None]) -> NodeModel:
    graph = moments.timeline.graph
    keys = Keys(tuple(graph.counts), graph.schema.steps)
    reader, parts = NodeReader(moments, keys), []
    questions = torch.tensor(_questions(moments, np.random.default_rng(seed)), dtype=torch.int32, device=moments.device)
    for batch in questions.split(AT_ONCE):
        nodes, arcs, places = batch.T.contiguous()
        overall, is_seen = reader.overall(nodes, places), moments.is_seen[places]
        counts = moments.future(nodes, torch.full_like(nodes, ANY_ARC), places)
        parts.append((*overall, counts, is_seen))
        is_seen = is_seen & (counts > 0)
        rows = (reader.has_rivals[arcs] & is_seen.any(1)).nonzero()[:, 0]
        asked = nodes[rows], arcs[rows], places[rows]
        parts.append((*reader.along(overall.take(rows), *asked), moments.future(*asked), is_seen[rows]))
    return NodeModel(
        keys, fit_network(parts, node_shape(moments.horizons.knots, keys), moments.device, seed, on_progress)
    )


def _questions(moments: Moments, rng: np.random.Generator) -> np.ndarray:
    """[n, 3]: a node, an arc and a place. Half are of any known node, and half of the end of a recent event."""
    timeline, graph = moments.timeline, moments.timeline.graph
    count, starts = min(MOST_EXAMPLES, EXAMPLES_AN_EVENT * graph.num_events) // 2, moments.starts.cpu().numpy()
    slots = rng.choice(len(timeline.times), min(len(timeline.times), SAMPLED_EVENTS), replace=False)
    slots, places = slots[timeline.times[slots] != STATIC], rng.integers(len(starts), size=count)
    picked = recent_events(timeline.times[slots], starts[places], rng)
    slots, places = slots[picked[picked >= 0]], places[picked >= 0]
    parts = [np.column_stack([timeline.node_starts.searchsorted(slots, "right") - 1, timeline.arcs[slots], places])]

    steps = timed_steps(graph)
    arcs, types = np.array(graph.schema.arcs(steps)), np.array([step.start for step in steps])
    sizes = np.sqrt([len(graph.edges[step.relation]) for step in steps])
    shares = {name: np.sqrt(graph.counts[name]) for name in graph.counts if sizes[types == name].any()}
    for name, share in shares.items():
        places = rng.integers(len(starts), size=round(count * share / sum(shares.values())))
        chances = sizes[types == name] / sizes[types == name].sum()
        own = known_nodes(timeline, name, starts[places], rng), rng.choice(arcs[types == name], len(places), p=chances)
        parts.append(np.column_stack([*own, places])[own[0] >= 0])
    return np.concatenate(parts)
