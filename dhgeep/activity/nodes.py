"""When a node is next active, and how many events it then has: in any relation, and given that, in one of them."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import softplus

from dhgeep._runtime.devices import batch_scale
from dhgeep.activity.cadence import LEVEL_SPANS, Cadence, Moments, cadence_widths
from dhgeep.activity.hazard import HazardInputs, HazardNetwork, Shape, both, chance, fit_network
from dhgeep.activity.horizons import extended
from dhgeep.activity.origins import known_nodes, recent_events
from dhgeep.graph.schema import Step
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import STATIC
from dhgeep.ops.timeline import ANY_ARC
from dhgeep.signals.context import Encodings
from dhgeep.signals.values import ROW_FEATURES, of_rows

MOST_EXAMPLES, EXAMPLES_AN_EVENT = 64_000, 4
SAMPLED_EVENTS = 200_000
LATEST = 4  # events whose relations the network is told
AT_ONCE = 2048
LEVEL_GAIN, GAIN = 2, 3  # so that levels, and figures from 0 to 1, are as large as the other features
SOLE_ARC = 0.7  # the first guess at a log hazard, given any event, where all past ones were along the arc


class Curves(NamedTuple):
    """Logarithms."""

    hazards: Tensor  # [n, knots + 2], as Horizons reads them: cumulative, of the first event
    sizes: Tensor  # [n, knots]: the events, given that there is one

    @property
    def events(self) -> Tensor:
        return extended(chance(self.hazards[:, 1:-1].exp()).log() + self.sizes, from_zero=True)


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


def node_shape(knots: int, keys: Keys, encodings: Encodings) -> Shape:
    by_knot, shared = cadence_widths(knots)
    values = ROW_FEATURES * len(encodings.value_names)
    return Shape(knots, 2 * by_knot + len(LEVEL_SPANS) + 1, 2 * shared + 1 + values, keys.other + 1, outputs=2)


class NodeReader:
    """The network's inputs. Nodes are numbered across all types, and asked about at a place among the moments."""

    def __init__(self, moments: Moments, keys: Keys) -> None:
        self.moments, graph, (types, steps) = moments, moments.timeline.graph, keys
        self.at_once = AT_ONCE * batch_scale(moments.device)
        rows = {own: row for row, own in enumerate([*types, *steps])}
        asked = np.array([rows.get(step, keys.other) for step in graph.schema.steps])
        self._asked = moments.tensor(asked)
        self._latest = moments.tensor(np.where(asked < keys.other, asked + len(steps), asked))
        self._types = moments.tensor(np.array([rows.get(name, keys.other) for name in graph.counts]))
        self._type_ends = moments.tensor(np.array([own.stop for own in graph.rows.values()]))
        self._of_graph = torch.cat([LEVEL_GAIN * moments.levels, GAIN * moments.freshness], 2)
        timed = set(timed_steps(graph))
        choices = Counter(step.start for step in timed)
        self.is_timed = moments.tensor(np.array([step in timed for step in graph.schema.steps]))
        has_choice = np.array([choices[step.start] > 1 for step in graph.schema.steps])
        self.has_rivals = self.is_timed & moments.tensor(has_choice)

    def overall(self, nodes: Tensor, places: Tensor) -> HazardInputs:
        """For any event. The first guess at the hazard follows the level of the graph."""
        moments, timeline = self.moments, self.moments.timeline
        own = moments.cadence(nodes, torch.full_like(nodes, ANY_ARC), places)
        slots = timeline.latest(nodes, moments.starts[places], LATEST)
        types = self._types[torch.searchsorted(self._type_ends, nodes.long(), right=True), None]
        keys = torch.cat([types, self._latest[timeline.on(nodes.device).arcs[slots]]], 1)
        weights = torch.cat([torch.ones_like(types), (slots >= 0) / LATEST], 1)
        guesses = torch.stack([own.log_hazard + moments.levels[places, :, -1], own.log_size], 2)
        return HazardInputs(*self._features(own, None, places, slots[:, 0]), keys, weights, guesses)

    def along(self, overall: HazardInputs, nodes: Tensor, arcs: Tensor, places: Tensor) -> HazardInputs:
        """For one arc each, given any event."""
        own = self.moments.cadence(nodes, arcs, places)
        every = Cadence(overall.by_knot[..., : own.by_knot.shape[2]], overall.shared[:, : own.shared.shape[1]])
        guesses = torch.stack([(own.log_hazard - every.log_hazard).clamp(max=0) + SOLE_ARC, own.log_size], 2)
        keys = torch.cat([self._asked[arcs, None], overall.keys[:, 1:]], 1)
        slots = self.moments.timeline.last_slots(nodes, arcs, self.moments.starts[places])
        return HazardInputs(*self._features(own, every, places, slots), keys, overall.key_weights, guesses)

    def _features(self, own: Cadence, every: Cadence | None, places: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
        """The values are those of the relation of each one's last event, at `slots`."""
        context = self.moments.context
        values = [of_rows(context.value_sums(context.timeline, slots))] if context.encodings.scales else []
        is_along = torch.full_like(own.shared[:, :1], GAIN * (every is not None))
        every = every or Cadence(*map(torch.zeros_like, own))
        by_knot = torch.cat([own.by_knot, every.by_knot, self._of_graph[places]], 2)
        return by_knot, torch.cat([own.shared, every.shared, is_along, *values], 1)

    def curves(self, network: HazardNetwork, nodes: Tensor, places: Tensor, arcs: Tensor) -> tuple[Curves, Curves]:
        """In any relation, and along each one's arc. Where that is ANY_ARC or static, they are the same."""
        overall = self.overall(nodes, places)
        logs = network(overall)
        every = Curves(extended(logs[..., 0], from_zero=True), softplus(logs[..., 1]))
        if len(rows := (self.has_rivals[arcs] & (arcs != ANY_ARC)).nonzero()[:, 0]) == 0:
            return every, every
        logs = network(self.along(overall.take(rows), nodes[rows], arcs[rows], places[rows]))
        hazards = both(every.hazards[rows], extended(logs[..., 0], from_zero=False))
        sizes = every.sizes.index_copy(0, rows, softplus(logs[..., 1]))
        return every, Curves(every.hazards.index_copy(0, rows, hazards), sizes)


def fit_nodes(moments: Moments, seed: int, on_progress: Callable[[float], None]) -> NodeModel:
    graph = moments.timeline.graph
    keys = Keys(tuple(graph.counts), graph.schema.steps)
    reader, parts = NodeReader(moments, keys), []
    questions = torch.tensor(_questions(moments, np.random.default_rng(seed)), dtype=torch.int32, device=moments.device)
    for batch in questions.split(reader.at_once):
        nodes, arcs, places = batch.T.contiguous()
        overall, is_seen = reader.overall(nodes, places), moments.is_seen[places]
        counts = moments.future(nodes, torch.full_like(nodes, ANY_ARC), places)
        parts.append((*overall, counts, is_seen))
        is_seen = is_seen & (counts > 0)
        rows = (reader.has_rivals[arcs] & is_seen.any(1)).nonzero()[:, 0]
        asked = nodes[rows], arcs[rows], places[rows]
        parts.append((*reader.along(overall.take(rows), *asked), moments.future(*asked), is_seen[rows]))
    shape = node_shape(moments.horizons.knots, keys, moments.context.encodings)
    return NodeModel(keys, fit_network(parts, shape, moments.device, seed, on_progress))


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
