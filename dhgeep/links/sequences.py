"""Trains the learned vectors through the history in the order of time, and keeps them as they stood on the way.

A network then learns from each example with the vectors from before it, so no event vouches for itself.
"""

import copy
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from dhgeep._runtime.capture import CapturedSteps
from dhgeep._runtime.seeds import seeded
from dhgeep.embedding.table import DenseAdam, ParameterTable, flattened
from dhgeep.graph.split import cut_at_share
from dhgeep.io.clock import STATIC
from dhgeep.links.plan import Plan
from dhgeep.links.questions import Questions, answers
from dhgeep.nn.hawkes import take_rows
from dhgeep.ops.rows import adam_pace, localise
from dhgeep.signals.context import Context, LatestEvents
from dhgeep.signals.vectors import OUTLOOKS, Attention, Vectors

DIM, ATTENDED = 32, 16
MOST_EXAMPLES = 250_000
SHARES = (0.3, 0.5, 0.65)  # of the examples, at which stages end before validation
BATCH = 512
PASSES = 1.5  # over a stage's examples, each with as many earlier ones
FEWEST_STEPS = 30  # of a stage
RATE, TABLE_RATE, DECAY = 0.001, 0.012, 0.01
DROPOUT = 0.3  # of a node's own vector in a step, so that attributes learn to stand in
AHEAD = 16  # the later partner is one of so many next ones
FEWEST_EVENTS = 3  # as an answer or as the partner before one, for a vector of its own
SCALE = 0.05  # of a vector's first numbers
NEAR = 4096  # a batch lies within so many examples of its middle


class Stages(NamedTuple):
    """Each of the `vectors` has learned from the events before its start."""

    starts: list[int]
    vectors: list[Vectors]


def train_vectors(
    context: Context, plan: Plan, acts: Questions, cuts: Sequence[int], seed: int, on_progress: Callable[[float], None]
) -> Stages | None:
    """Stages also end at the `cuts`, the last of which is the end of the history. None where too few nodes recur."""
    rng, acts = np.random.default_rng(seed), acts.distinct()
    if len(acts.times) > MOST_EXAMPLES:
        acts = acts.take(np.sort(rng.permutation(len(acts.times))[:MOST_EXAMPLES]))
    acts = acts.take(np.argsort(acts.times, kind="stable"))
    places, partners = answers(context.timeline, plan.targets, acts, most=AHEAD)
    kept = np.sort(rng.permutation(len(places))[:MOST_EXAMPLES])
    if not context.contents and len(kept) < FEWEST_EVENTS * len(np.unique(partners[kept])):
        return None
    trainer = _VectorTrainer(context, plan, acts.take(places[kept]), partners[kept], seed, rng)
    times = trainer.questions.times
    stages, done = Stages([STATIC], [trainer.vectors()]), 0
    for end in sorted({*cuts, *(cut for share in SHARES if (cut := cut_at_share(times, share)) is not None)}):
        if (known := int(times.searchsorted(end))) > done:
            trainer.learn(done, known)
            stages.starts.append(end)
            stages.vectors.append(trainer.vectors())
            on_progress((done := known) / len(times))
    return stages


class _VectorTrainer:
    """A softmax over the answers of a batch. They are of about one time, so what it learns is not popularity."""

    def __init__(
        self,
        context: Context,
        plan: Plan,
        questions: Questions,
        partners: np.ndarray,
        seed: int,
        rng: np.random.Generator,
    ) -> None:
        self.context, self.questions, self.partners, self.rng = context, questions, partners, rng
        self.queries, device = questions.queries(context.device), context.device
        with seeded(seed):
            self.attention = Attention(DIM, ATTENDED, context.encodings, len(plan.steps), len(plan.targets)).to(device)
        self.optimiser, self.steps = DenseAdam(self.attention), 0
        self.captured = CapturedSteps(device)
        self.previous = context.latest(self.queries, 1)[1][:, 0].cpu().numpy()
        self.nodes = self._frequent(len(partners))  # all that will ever have a vector
        self.table = ParameterTable(torch.zeros((len(self.nodes), DIM), device=device))
        self.rows = torch.full((context.timeline.graph.num_nodes + 1,), -1, device=device)  # of those that have one
        self.known = 0

    def _frequent(self, known: int) -> np.ndarray:
        nodes, counts = np.unique(np.concatenate([self.partners[:known], self.previous[:known]]), return_counts=True)
        return nodes[(counts >= FEWEST_EVENTS) & (nodes >= 0)]

    def vectors(self) -> Vectors:
        graph, nodes = self.context.timeline.graph, (self.rows >= 0).nonzero()[:, 0]
        by_type = {t: (nodes[(nodes >= r.start) & (nodes < r.stop)] - r.start).int() for t, r in graph.rows.items()}
        counts = torch.from_numpy(np.bincount(self.partners[: self.known], minlength=graph.num_nodes))
        attention = copy.deepcopy(self.attention).requires_grad_(False)
        if self.steps == 0:
            attention.mix.weight.zero_()
        return Vectors(attention, by_type, self.table.values[self.rows[nodes]], counts.to(nodes.device)[nodes].float())

    def _tensor(self, numbers: np.ndarray) -> Tensor:
        return torch.tensor(numbers, device=self.context.device)

    def learn(self, first: int, known: int) -> None:
        """Takes in the examples from `first` up to `known`."""
        nodes, self.known = self._frequent(known), known
        nodes = nodes[(self.rows[nodes] < 0).cpu().numpy()]
        self.rows[nodes] = rows = self._tensor(self.nodes.searchsorted(nodes))
        self.table.values[rows] = self._tensor(SCALE * self.rng.standard_normal((len(nodes), DIM), np.float32))
        # By source, target and time: an example's later partners follow it.
        keys = pd.DataFrame({"source": self.questions.sources[:known], "target": self.questions.targets[:known]})
        order = keys.sort_values(["source", "target"], kind="stable").index.to_numpy()
        places, following = order.argsort(), keys.groupby(["source", "target"]).cumcount(ascending=False).to_numpy()
        steps = max(FEWEST_STEPS, int(2 * PASSES * (known - first) // BATCH))
        for step in range(steps):
            start = first if step % 2 else 0
            middle = int(self.rng.integers(start, known))
            low, high = max(start, middle - NEAR), min(known, middle + NEAR)
            batch = low + self.rng.choice(high - low, min(BATCH, high - low), replace=False)
            later = order[places[batch] + self.rng.integers(0, 1 + following[batch].clip(max=AHEAD))]
            self._step(batch, later, min(1, 2 * (1 - step / steps)))

    def _step(self, batch: np.ndarray, later: np.ndarray, rate: float) -> None:
        queries = self.queries.take(self._tensor(batch))
        history = self.context.history(queries, ATTENDED)
        places = [history.nodes, self._tensor(self.partners[np.stack([batch, later])]).int(), queries.sources]
        nodes = localise(places, len(self.rows) - 1)
        is_dropped = self._tensor(self.rng.random(len(nodes)) < DROPOUT * bool(self.context.contents))
        self.steps += 1
        paces = adam_pace(RATE * rate, self.steps), adam_pace(TABLE_RATE * rate, self.steps, DECAY / TABLE_RATE)
        self.captured.run(self._descend, *paces, nodes, is_dropped, queries.targets, *places[1:], *history)

    def _descend(self, pace: Tensor, table_pace: Tensor, *batch: Tensor) -> None:
        """The answers, the sources and the history's partners are places among the `nodes`."""
        nodes, is_dropped, targets, answered, sources, *columns = batch
        history, rows = LatestEvents(*columns), self.rows[nodes].masked_fill(is_dropped, -1)
        with torch.enable_grad():
            own = self.table.gather(rows).requires_grad_()
            described = self.attention.described(self.context, nodes)
            vectors = described + own
            met = take_rows(vectors, history.nodes)
            own_attributes = described.index_select(0, sources)
            outlooks = self.attention(met, history, own_attributes, history.arcs, targets.long())
            keys = take_rows(vectors, answered)
            logits = outlooks.transpose(0, 1) @ keys.transpose(1, 2)
            labels = torch.arange(len(sources), device=nodes.device).repeat(OUTLOOKS)
            loss = cross_entropy(logits.flatten(0, 1), labels)
        grad, *grads = torch.autograd.grad(loss, [own, *self.optimiser.parameters], materialize_grads=True)
        self.optimiser.apply(flattened(grads), pace)
        self.table.apply(rows, grad, table_pace)
