"""When a link forms, given that its source is active: from the forecaster's score, and its evidence for the pair."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from dhgeep._runtime.devices import batch_scale
from dhgeep.activity.hazard import HazardInputs, HazardNetwork, Outcomes, Shape, both, fit_network
from dhgeep.activity.horizons import extended
from dhgeep.activity.nodes import Curves, NodeReader
from dhgeep.activity.origins import known_nodes, recent_events
from dhgeep.graph.schema import MetaPath
from dhgeep.links.examples import is_listed
from dhgeep.links.forecaster import Forecaster
from dhgeep.links.hindsight import Hindsight
from dhgeep.links.network import sensitivities
from dhgeep.links.questions import MOST_ACTS, MOST_FOLLOWED, Questions, acts_of, answers, traced_back
from dhgeep.ops.evidence import ACTIVITY_FIELDS, Evidence, Queries, compress_, pair_fields
from dhgeep.ops.timeline import Timeline
from dhgeep.signals.context import Context

MOST_QUESTIONS, DRAWN = 5000, 4  # so many times as many are drawn, since a source that stays idle teaches nothing
EVEN = 0.75  # the share of the sources that are any known node, and not the end of a recent event
BEST, CANDIDATES = 10, 12  # places in a ranking that are learned from most; and how many pairs a question gives
SOFTENING = 0.75  # of a score and of a burst's size, in the first guess
LEAST_SCORE, LEAST_FEATURE = 1e-30, -12
HEDGE = 0.05  # the first guess keeps this weight: as tastes drift, unlikely links gain more than likely ones lose
AT_ONCE, IN_CACHE = 4096, 512  # pairs; and so few that their hidden units stay in the cache
PAIR_FIELDS, SOURCE_FIELDS = pair_fields(1), 2 * ACTIVITY_FIELDS


def pair_shape(knots: int, forecaster: Forecaster) -> Shape:
    shared = 1 + len(PAIR_FIELDS) + len(SOURCE_FIELDS)
    return Shape(knots, 3, shared, len(forecaster.plan.targets) + 1, outputs=1)


class PairReader:
    """For some targets of a forecaster. Its evidence is read along each target alone, which costs little."""

    def __init__(self, nodes: NodeReader, forecaster: Forecaster, targets: Sequence[MetaPath]) -> None:
        self.nodes, self.moments = nodes, nodes.moments
        timeline, device = self.moments.timeline, self.moments.device
        limits = forecaster.heads["period"].outfit.limits.model_copy(update={"seeds": 0, "ties": 0})
        self._evidence = Evidence(timeline, [[target] for target in targets], limits, device)
        self._scales = sensitivities([*PAIR_FIELDS, *SOURCE_FIELDS]).to(device)
        self._rows = forecaster.plan.table_rows(timeline.graph.schema, targets, device)[1]
        self.arcs = self.moments.tensor(np.array(timeline.graph.schema.arcs(own[0] for own in targets), np.int32))

    def inputs(
        self, source: Curves, asked: Queries, places: Tensor, candidates: Tensor, scores: Tensor
    ) -> Iterator[tuple[Tensor, HazardInputs]]:
        """For the `candidates` [queries, n] that are not -1, a batch at a time, with the row of each."""
        pools, freshness = self._evidence(asked, candidates), self.moments.freshness[places]
        sizes = source.sizes.float()
        for batch in (candidates >= 0).nonzero().split(AT_ONCE * batch_scale(scores.device)):
            rows, columns = batch.unbind(1)
            log_scores = (scores[rows, columns].double() + LEAST_SCORE).log().float()[:, None]
            guesses = SOFTENING * (log_scores + sizes[rows])
            own = torch.stack([sizes[rows], guesses], 2).clamp_(min=LEAST_FEATURE)
            evidence = torch.cat([pools.pairs[rows, columns], pools.sources[rows, 0, : len(SOURCE_FIELDS)]], 1)
            shared = torch.cat([log_scores.clamp(min=LEAST_FEATURE), compress_(evidence, self._scales)], 1)
            by_knot, keys = torch.cat([own, freshness[rows]], 2), self._rows[asked.targets[rows], None]
            yield rows, HazardInputs(by_knot, shared, keys, torch.ones_like(log_scores), guesses[..., None])

    def curves(
        self, of_nodes: HazardNetwork, of_links: HazardNetwork, asked: Queries, candidates: Tensor, scores: Tensor
    ) -> Iterator[Tensor]:
        """Log hazards for the first target at the first place, in the order of `inputs`."""
        places, must_act = torch.zeros_like(asked.sources), bool(self.nodes.is_timed[self.arcs[0]])
        _, source = self.nodes.curves(of_nodes, asked.sources, places, self.arcs[asked.targets])
        for rows, inputs in self.inputs(source, asked, places, candidates, scores):
            logs = torch.cat([of_links(part) for part in inputs.split(IN_CACHE * batch_scale(scores.device))])
            hedged = logs.exp_().lerp_(inputs.guesses.double().exp_(), HEDGE).log_()
            hazards = extended(hedged[..., 0], from_zero=not must_act)
            yield both(source.hazards[rows], hazards) if must_act else hazards


def fit_pairs(
    nodes: NodeReader,
    network: HazardNetwork,
    hindsight: Hindsight,
    context: Context,
    seed: int,
    on_progress: Callable[[float], None],
) -> HazardNetwork:
    """On the rankings that the forecaster gives at the moments of `nodes`, which the `network` is for."""
    moments, paths, rng = nodes.moments, hindsight.forecaster.plan.targets, np.random.default_rng(seed)
    reader, parts = PairReader(nodes, hindsight.forecaster, paths), []
    sources, targets, places, is_seen = _questions(reader, paths, rng)
    queries = Queries(sources, targets, moments.starts[places])
    for rows, (candidates, log_shares, _) in hindsight.pooled(context, queries):
        asked, kept = queries.take(rows), _kept(log_shares, rng)
        candidates, scores = candidates.gather(1, kept), log_shares.gather(1, kept).exp()
        linked = _linked(moments.timeline, paths, asked, moments.ends[places[rows]], is_seen[rows], candidates)
        _, source = nodes.curves(network, asked.sources, places[rows], reader.arcs[asked.targets])
        own, inputs = zip(*reader.inputs(source, asked, places[rows], candidates, scores), strict=True)
        outcomes = Outcomes(linked[candidates >= 0], is_seen[rows[torch.cat(own)]])
        parts.append((*map(torch.cat, zip(*inputs, strict=True)), *outcomes))
    return fit_network(
        parts, pair_shape(moments.horizons.knots, hindsight.forecaster), moments.device, seed, on_progress
    )


def _questions(reader: PairReader, paths: Sequence[MetaPath], rng: np.random.Generator) -> list[Tensor]:
    """Sources, targets and places; and [n, knots], whether the source was seen to be active within each horizon."""
    moments, timeline, starts = reader.moments, reader.moments.timeline, reader.moments.starts.cpu().numpy()
    acts = traced_back(timeline, paths, acts_of(timeline.graph, paths, most=MOST_ACTS // 4), most=1)
    count = min(MOST_QUESTIONS, len(acts.times))
    places = rng.integers(len(starts), size=DRAWN * count)
    picked = recent_events(acts.times, starts[places], rng)
    places, (sources, targets, _, _) = places[picked >= 0], acts.take(picked[picked >= 0])
    types, is_even = np.array([path[0].start for path in paths])[targets], rng.random(len(places)) < EVEN
    for name in np.unique(types):
        own = is_even & (types == name)
        sources[own] = known_nodes(timeline, name, starts[places[own]], rng)
    columns = [moments.tensor(own).int() for own in (sources, targets, places)]
    arcs = reader.arcs[columns[1]]
    is_active = (moments.future(columns[0], arcs, columns[2]) > 0) | ~reader.nodes.is_timed[arcs, None]
    is_seen = is_active & moments.is_seen[columns[2]]
    rows = is_seen.any(1).nonzero()[:count, 0]
    return [own[rows] for own in (*columns, is_seen)]


def _kept(log_shares: Tensor, rng: np.random.Generator) -> Tensor:
    """[queries, CANDIDATES]: places in each pool, most of them among its best."""
    order = log_shares.argsort(dim=1, descending=True, stable=True)
    weights = np.minimum(1, BEST / (1 + np.arange(order.shape[1]))) ** 2.5
    ranks = np.argsort(rng.exponential(size=order.shape) / weights, axis=1)[:, :CANDIDATES]
    return order.gather(1, torch.tensor(ranks, device=order.device))


def _linked(
    timeline: Timeline, targets: Sequence[MetaPath], asked: Queries, ends: Tensor, is_seen: Tensor, candidates: Tensor
) -> Tensor:
    """[queries, candidates, knots]: whether the link had formed within each horizon."""
    rows, knots = is_seen.nonzero().T
    questions = Questions(*(own.cpu().numpy().astype(int) for own in (*asked.take(rows)[:3], ends[rows, knots])))
    places, partners = answers(timeline, targets, questions, MOST_FOLLOWED)
    keys = torch.from_numpy(places * timeline.graph.num_nodes + partners).to(rows.device)
    linked = torch.zeros((*is_seen.shape, candidates.shape[1]), dtype=torch.bool, device=rows.device)
    linked[rows, knots] = is_listed(keys, candidates[rows], timeline.graph.num_nodes)
    return linked.cumsum(1).transpose(1, 2) > 0  # a hub's events are sampled, so a longer window may miss one
