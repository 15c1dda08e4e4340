"""The value that a link is expected to have, given that it forms.

A network shares the chance out among bins of the value's ranks, and among the last values of the pair, the candidate
and the source, since a price or a habit repeats exactly. The mean of that mixture suits any sign and skew.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dhgeep._runtime.seeds import seeded
from dhgeep.embedding.table import DenseAdam, flattened
from dhgeep.graph.partners import target_times
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.split import usual_span
from dhgeep.links.plan import LookAhead, Plan
from dhgeep.ops.evidence import Queries
from dhgeep.ops.tiles import tiled
from dhgeep.ops.timeline import VALUE_FIELDS
from dhgeep.signals.context import Context, Encodings
from dhgeep.signals.values import ROW_FEATURES, TIE_FEATURES, ValueSignal, of_rows, of_ties

BINS, COPIES, HIDDEN = 24, 3, 64
MOST_EXAMPLES = 150_000
BATCH, PASSES, FEWEST_STEPS, RATE, WEIGHT_DECAY = 256, 3, 300, 0.01, 0.1
_TIE, _ROW = VALUE_FIELDS.index("tie latest"), VALUE_FIELDS.index("row latest")


class Expectation(nn.Module):
    """One for all targets and values."""

    means: Tensor  # [targets, values, BINS]: of the values in each bin; NaN where a target lacks the value

    def __init__(self, targets: int, values: int, bins: int, hidden: int) -> None:
        super().__init__()
        self.first = nn.Linear(values * (TIE_FEATURES + 2 * ROW_FEATURES + 2) + 2, hidden)
        self.target = nn.Parameter(torch.zeros(targets, hidden))
        self.second, self.output = nn.Linear(hidden, hidden), nn.Linear(hidden, values * (bins + COPIES))
        self.prior = nn.Parameter(torch.zeros(targets, values, bins + COPIES))
        self.register_buffer("means", torch.full((targets, values, bins), torch.nan, dtype=torch.float64))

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


def _inputs(signal: ValueSignal, queries: Queries, partners: Tensor, targets: Tensor, is_next: Tensor) -> _Inputs:
    ties, candidates = signal.of_source(queries, partners[:, None]), signal.of_candidates(queries, partners[:, None])
    sources = signal.of_source(queries)
    counts = (own[..., VALUE_FIELDS.index("row count")].log1p() / 3 for own in (candidates, sources))
    features = torch.cat([of_ties(ties), of_rows(candidates), of_rows(sources), *counts], 2)[:, 0]
    idle = signal.context.history(queries, 1).ages / 3
    copies = torch.stack([ties[..., _TIE], candidates[..., _ROW], sources[..., _ROW]], 3)[:, 0]
    return _Inputs(torch.cat([features, idle, is_next[:, None]], 1), targets, copies)


def value_names(encodings: Encodings, target: MetaPath) -> list[str]:
    """A longer path has no event of its own to carry one."""
    return [
        name for name in encodings.value_names if len(target) == 1 and (target[0].relation, name) in encodings.scales
    ]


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
    encodings = context.encodings
    rows, is_next = torch.full_like(queries.times, row), torch.full_like(partners, look_ahead == "next").float()
    inputs = _inputs(ValueSignal(context, [target]), queries, partners, rows, is_next)
    chances, copies, expected = network(inputs).double().exp().cpu().numpy(), inputs.copies.cpu().numpy(), {}
    for name in value_names(encodings, target):
        number, scale = encodings.value_names.index(name), encodings.scales[target[0].relation, name]
        means = np.broadcast_to(network.means[row, number].cpu().numpy(), (len(copies), network.means.shape[2]))
        outcomes = np.hstack([means, scale.value(copies[:, number])])
        expected[name] = np.nansum(chances[:, number] * outcomes, 1)
    return expected


def _bins(ranks: Tensor) -> Tensor:
    return ((ranks + 1) * BINS / 2).clamp(max=BINS - 1).nan_to_num(-1).long()


def fit_expectation(context: Context, plan: Plan, seed: int) -> Expectation | None:
    """Learns from the latest events, half of them asked at their own times and half from some way before."""
    encodings, rng = context.encodings, np.random.default_rng(seed)
    if not (
        valued := [
            target
            for target in plan.targets
            if value_names(encodings, target) and len(target_times(context.timeline.graph, target))
        ]
    ):
        return None
    with seeded(seed):
        network = Expectation(len(plan.targets), len(encodings.value_names), BINS, HIDDEN)
    total = sum(len(target[0].along(context.timeline.graph.edges)) for target in valued)
    parts = [
        _examples(network, context, target, plan.targets.index(target), MOST_EXAMPLES / total, rng) for target in valued
    ]
    *columns, bins = map(torch.cat, zip(*parts, strict=True))
    _train(network.to(context.device), _Inputs(*columns), bins, rng)
    return network.requires_grad_(False)


def _examples(
    network: Expectation, context: Context, target: MetaPath, row: int, share: float, rng: np.random.Generator
) -> Sequence[Tensor]:
    """The fields of _Inputs, and each value's bin or -1. Also fills the target's row of the network's means."""
    (step,), graph, encodings, device = target, context.timeline.graph, context.encodings, context.device
    edges, bins = step.along(graph.edges), []
    times, count = target_times(graph, target), min(len(edges), max(100, int(share * len(edges))))
    rows = np.flatnonzero(times >= np.partition(times, -count)[-count])
    rows = rows[np.lexsort([own[rows] for own in (*edges.values.values(), edges.hashes(), times)])][-count:]
    for number, name in enumerate(encodings.value_names):
        scale, values = encodings.scales.get((step.relation, name)), edges.column(name)
        own = _bins(torch.from_numpy(scale.rank(values) if scale else np.full(len(edges), np.nan)).float()).numpy()
        sums, counts = (np.bincount(own + 1, weights, BINS + 1)[1:] for weights in (np.nan_to_num(values), None))
        network.means[row, number] = torch.from_numpy(sums) / torch.from_numpy(counts)
        bins.append(own[rows])
    is_next = rng.random(len(rows)) < 0.5
    lags = ~is_next * usual_span(graph.usual(times)) / 4 * np.exp2(-12 * rng.random(len(rows)))
    sources, partners = edges.src[rows] + graph.rows[step.start].start, edges.dst[rows] + graph.rows[step.end].start
    sources, partners, *others = (
        torch.tensor(own, device=device)
        for own in (
            sources,
            partners,
            times[rows] - lags.astype(int),
            np.full(len(rows), row),
            is_next,
            np.stack(bins, 1),
        )
    )
    queries = Queries(sources, torch.zeros_like(sources), others[0])
    return *_inputs(ValueSignal(context, [target]), queries, partners, others[1], others[2].float()), others[3]


def _train(network: Expectation, inputs: _Inputs, bins: Tensor, rng: np.random.Generator) -> None:
    optimiser, steps = DenseAdam(network), max(FEWEST_STEPS, PASSES * len(bins) // BATCH)
    for step in range(steps):
        rows = torch.tensor(rng.integers(len(bins), size=BATCH), device=bins.device)
        batch, answers = _Inputs(*(column[rows] for column in inputs)), bins[rows, :, None]
        is_right = torch.cat([answers == torch.arange(BINS, device=bins.device), answers == _bins(batch.copies)], 2)
        with torch.enable_grad():
            loss = -(network(batch).where(is_right, -1e4).logsumexp(2) * (answers[..., 0] >= 0)).mean()
        grads = torch.autograd.grad(loss, optimiser.parameters)
        optimiser.step(flattened(grads), RATE * (1 - step / steps), step + 1, WEIGHT_DECAY)
