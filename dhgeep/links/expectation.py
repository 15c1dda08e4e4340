"""The value that a link is expected to have, given that it forms.

A network shares the chance out among bins of the value's ranks, and among the last values of the pair, the candidate
and the source, since a price or a habit repeats exactly. The mean of that mixture suits any sign and skew.
"""

import copy
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dhgeep._runtime.seeds import seeded
from dhgeep.embedding.table import DenseAdam
from dhgeep.graph.partners import target_times
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.split import usual_span
from dhgeep.links.plan import LookAhead, Plan
from dhgeep.ops.evidence import Queries
from dhgeep.ops.rows import adam_pace
from dhgeep.ops.tiles import tiled
from dhgeep.ops.timeline import VALUE_FIELDS
from dhgeep.signals.context import Context, Encodings
from dhgeep.signals.values import ROW_FEATURES, TIE_FEATURES, ValueSignal, of_rows, of_ties

BINS, COPIES, HIDDEN = 48, 3, 64
NEGLIGIBLE = 0.003  # a chance that training cannot tell from none, and by which a huge value would swamp a small one
MOST_EXAMPLES = 150_000
BATCH, RATE, WEIGHT_DECAY = 256, 0.007, 0.05
STEPS = (25, 100, 400, 1600)  # the lengths of training that are tried
VALIDATION = 0.2  # the latest share of the examples
ERROR_WEIGHT = 100  # beside the log loss; ranks that span 1 have small squared errors
_TIE, _ROW, _COUNT = map(VALUE_FIELDS.index, ("tie latest", "row latest", "row count"))


class Expectation(nn.Module):
    """One for all targets and values."""

    means: Tensor  # [targets, values, BINS]: of the values in each bin; NaN where a target lacks the value
    floors: Tensor  # like the prior: what is taken from each chance as negligible

    def __init__(self, targets: int, values: int, bins: int, hidden: int) -> None:
        super().__init__()
        self.first = nn.Linear(values * (TIE_FEATURES + 2 * ROW_FEATURES + 2) + 2, hidden)
        self.target = nn.Parameter(torch.zeros(targets, hidden))
        self.second, self.output = nn.Linear(hidden, hidden), nn.Linear(hidden, values * (bins + COPIES))
        self.prior = nn.Parameter(torch.full((targets, values, bins + COPIES), -5.0))
        for parameter in self.output.parameters():
            nn.init.zeros_(parameter)
        self.register_buffer("means", torch.full((targets, values, bins), torch.nan, dtype=torch.float64))
        self.register_buffer("floors", torch.full_like(self.prior, NEGLIGIBLE))

    def forward(self, inputs: "_Inputs") -> Tensor:
        """[pairs, values, BINS + COPIES]: log chances."""
        hidden = (self.first(tiled(inputs.features)) + self.target.index_select(0, tiled(inputs.targets))).relu()
        prior = self.prior.index_select(0, inputs.targets)
        logits = self.output(self.second(hidden).relu())[: len(prior)].view_as(prior) + prior
        is_void = torch.cat([self.means[inputs.targets].isnan(), inputs.copies.isnan()], 2)
        return logits.masked_fill(is_void, -1e4).log_softmax(2)


class _Inputs(NamedTuple):
    features: Tensor
    targets: Tensor  # rows of the network's tables
    copies: Tensor  # [pairs, values, COPIES]: ranks


def _inputs(
    context: Context, target: MetaPath, row: int, queries: Queries, partners: Tensor, is_next: Tensor
) -> _Inputs:
    """The two ends come in the relation's own order, so that both its directions teach each other."""
    signal, partners = ValueSignal(context, [target]), partners[:, None]
    ties = signal.of_source(queries, partners)
    ends = [signal.of_source(queries), signal.of_candidates(queries, partners)]
    ends = ends[::-1] if target[0].reverse else ends
    counts = (end[..., _COUNT].double().log1p().float() / 3 for end in ends)
    features = torch.cat([of_ties(ties), *map(of_rows, ends), *counts], 2)[:, 0]
    idle = context.history(queries, 1).ages / 3
    copies = torch.stack([ties[..., _TIE], *(end[..., _ROW] for end in ends)], 3)[:, 0]
    return _Inputs(torch.cat([features, idle, is_next[:, None]], 1), torch.full_like(queries.times, row), copies)


def value_names(encodings: Encodings, target: MetaPath) -> list[str]:
    """A longer path has no event of its own to carry one."""
    return [name for relation, name in encodings.scales if len(target) == 1 and relation == target[0].relation]


def expected_values(
    network: Expectation,
    row: int,
    context: Context,
    target: MetaPath,
    look_ahead: LookAhead,
    queries: Queries,
    partners: Tensor,
) -> dict[str, np.ndarray]:
    """For one partner a query, along the target that has a `row` of the network."""
    encodings, is_next = context.encodings, torch.full_like(partners, look_ahead == "next").float()
    inputs = _inputs(context, target, row, queries, partners, is_next)
    chances = (network(inputs).double().exp() - network.floors[row]).clamp(min=0).cpu().numpy()
    copies, expected = inputs.copies.cpu().numpy(), {}
    chances /= chances.sum(2, keepdims=True)
    for name in value_names(encodings, target):
        number, scale = encodings.value_names.index(name), encodings.scales[target[0].relation, name]
        means = np.broadcast_to(network.means[row, number].cpu().numpy(), (len(copies), network.means.shape[2]))
        outcomes = np.hstack([means, scale.value(copies[:, number])])
        expected[name] = np.nansum(chances[:, number] * outcomes, 1).astype(np.float32)
    return expected


def _bins(ranks: Tensor) -> Tensor:
    return ((ranks + 1) * BINS / 2).clamp(max=BINS - 1).nan_to_num(-1).long()


class _Lessons(NamedTuple):
    inputs: _Inputs
    bins: Tensor  # [pairs, values]: that of the true value, or -1

    def take(self, rows: Tensor) -> "_Lessons":
        return _Lessons(_Inputs(*(column[rows] for column in self.inputs)), self.bins[rows])

    def loss(self, network: Expectation) -> Tensor:
        """Log loss, and the squared error of the mean rank, without which a near miss is as bad as any."""
        every = torch.arange(BINS, device=self.bins.device).expand(*self.bins.shape, -1)
        outcomes, log_chances = torch.cat([every, _bins(self.inputs.copies)], 2), network(self.inputs)
        log_loss = -log_chances.where(outcomes == self.bins[..., None], -1e4).logsumexp(2)
        error = ((log_chances.exp() * outcomes).sum(2) - self.bins) / BINS
        return ((log_loss + ERROR_WEIGHT * error.square()) * (self.bins >= 0)).mean()


def fit_expectation(context: Context, plan: Plan, seed: int) -> Expectation | None:
    """It starts as the plain mean. The latest events say how long training improves on that."""
    graph, encodings, rng = context.timeline.graph, context.encodings, np.random.default_rng(seed)
    sizes = {own: len(target_times(graph, own)) for own in plan.targets if value_names(encodings, own)}
    if not any(sizes.values()):
        return None
    with seeded(seed):
        start = Expectation(len(plan.targets), len(encodings.value_names), BINS, HIDDEN).requires_grad_(False)
    parts = []
    for row, target in enumerate(plan.targets):
        if size := sizes.get(target):
            count = min(size, max(100, size * MOST_EXAMPLES // sum(sizes.values())))
            parts.append(_examples(context, target, row, count, _count_bins(start, context, target, row), rng))
    *columns, bins, is_late = map(torch.cat, zip(*parts, strict=True))
    lessons, start = _Lessons(_Inputs(*columns), bins), start.to(context.device)
    early, late = lessons.take(~is_late), lessons.take(is_late)
    steps, least = 0, late.loss(start)
    for longer in STEPS if len(early.bins) and len(late.bins) else ():
        if not (loss := late.loss(_trained(start, early, longer, rng))) < least:
            break
        steps, least = longer, loss
    return _trained(start, lessons, steps, rng)


def _count_bins(network: Expectation, context: Context, target: MetaPath, row: int) -> np.ndarray:
    """Fills the target's row of the tables. Returns [events, values]: each one's bin, or -1."""
    edges, encodings = target[0].along(context.timeline.graph.edges), context.encodings
    bins = np.full((len(edges), len(encodings.value_names)), -1, np.int8)
    for name in value_names(encodings, target):
        number, values = encodings.value_names.index(name), edges.column(name)
        bins[:, number] = _bins(torch.from_numpy(encodings.scales[target[0].relation, name].rank(values)).float())
        sums, counts = (np.bincount(bins[:, number] + 1, own, BINS + 1)[1:] for own in (np.nan_to_num(values), None))
        network.means[row, number] = torch.from_numpy(sums) / torch.from_numpy(counts)
        network.prior[row, number, :BINS] = torch.from_numpy(np.log((counts + 1e-3) / counts.sum()))
        network.floors[row, number, :BINS] = torch.from_numpy(0.1 * counts / counts.sum()).clamp(max=NEGLIGIBLE)
    return bins


def _examples(
    context: Context, target: MetaPath, row: int, count: int, bins: np.ndarray, rng: np.random.Generator
) -> Sequence[Tensor]:
    """Of the latest events that have a value: the fields of _Inputs, the bins, and whether each is among the last.

    Half are asked at their own times, and half from some way before.
    """
    (step,), graph = target, context.timeline.graph
    edges, times = step.along(graph.edges), target_times(graph, target)
    rows = np.flatnonzero((bins >= 0).any(1))
    rows = rows[times[rows] >= np.sort(times[rows])[-count:][0]]
    rows = rows[np.lexsort([*bins[rows].T, edges.take(rows).hashes(), times[rows]])][-count:]
    is_next, is_late = rng.random(len(rows)) < 0.5, np.arange(len(rows)) >= (1 - VALIDATION) * len(rows)
    lags = ~is_next * usual_span(graph.usual(times)) / 4 * np.exp2(-12 * rng.random(len(rows)))
    sources, partners = edges.src[rows] + graph.rows[step.start].start, edges.dst[rows] + graph.rows[step.end].start
    tensor = partial(torch.tensor, device=context.device)
    queries = Queries(tensor(sources), tensor(0 * sources), tensor(times[rows] - lags.astype(int)))
    inputs = _inputs(context, target, row, queries, tensor(partners), tensor(is_next).float())
    return *inputs, tensor(bins[rows]), tensor(is_late)


def _trained(start: Expectation, lessons: _Lessons, steps: int, rng: np.random.Generator) -> Expectation:
    network = copy.deepcopy(start).requires_grad_(True)
    optimiser = DenseAdam(network)
    for step in range(steps):
        pace = adam_pace(RATE * (1 - step / steps), step + 1, WEIGHT_DECAY)
        batch = torch.from_numpy(rng.integers(len(lessons.bins), size=BATCH))
        optimiser.descend(lambda rows: lessons.take(rows).loss(network), pace, batch)
    return network.requires_grad_(False)
