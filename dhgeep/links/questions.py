"""Questions from the past whose answers are known: a source, a target, a time, and the partners that followed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from dhgeep._runtime.devices import CPU
from dhgeep.graph.partners import target_times
from dhgeep.graph.schema import MetaPath, flipped
from dhgeep.graph.sparse import batches, spans
from dhgeep.graph.split import cut_at_share
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT
from dhgeep.ops.evidence import Queries
from dhgeep.ops.timeline import Timeline

MOST_ACTS = 1 << 20  # more are sampled
MOST_FOLLOWED = 4096  # events in a step from one source, when its partners are sampled for training
FIRST_ORIGIN, LAST_ORIGIN, ORIGINS = 0.3, 0.93, 10  # as shares of the targets' events
FUTURE = 0.3


class Questions(NamedTuple):
    """Evidence is taken from before `times`, and answers from [times, ends)."""

    sources: np.ndarray  # numbered across all types
    targets: np.ndarray  # places in a list of targets
    times: np.ndarray
    ends: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Questions":
        return Questions(*(column[rows] for column in self))

    @classmethod
    def joined(cls, parts: Sequence["Questions"]) -> "Questions":
        return cls(*map(np.concatenate, zip(cls(*np.empty((4, 0), int)), *parts, strict=True)))

    def distinct(self) -> "Questions":
        return self.take(~pd.DataFrame(self._asdict()).duplicated().to_numpy())

    def queries(self, device: torch.device) -> Queries:
        sources, targets = (torch.tensor(own, dtype=torch.int32, device=device) for own in (self.sources, self.targets))
        return Queries(sources, targets, torch.tensor(self.times, device=device))


def answers(
    timeline: Timeline,
    targets: Sequence[MetaPath],
    questions: Questions,
    most: int | None = None,
    with_itself: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The questions' distinct partners, as a rising place and a node. By default no source is its own.

    With `most`, an even sample of so many events is followed in each step.
    """
    schema, nodes_in_all = timeline.graph.schema, timeline.graph.num_nodes
    asked, which = np.unique(questions.targets, return_inverse=True)
    arcs = np.full((len(asked), max((len(targets[number]) for number in asked), default=0)), -1)
    for place, number in enumerate(asked):
        arcs[place, : len(targets[number])] = schema.arcs(targets[number])
    places, nodes = np.arange(len(which)), questions.sources
    for column in arcs.T:
        arc = column[which[places]]
        first, sizes = timeline.window(nodes, arc, questions.times[places], questions.ends[places])
        stride = 1 + np.bincount(places, sizes)[places].astype(int) // (most or LIMIT)
        taken, reached = -(-sizes // stride), [(places * nodes_in_all + nodes)[arc < 0]]  # those of shorter targets
        for part in batches(taken):
            row, steps = spans(np.zeros_like(taken[part]), taken[part])
            slots = first[part][row] + steps * stride[part][row]
            reached.append(np.unique(places[part][row] * nodes_in_all + timeline.neighbours[slots]))
        places, nodes = np.divmod(np.unique(np.concatenate(reached)), nodes_in_all)
    is_other = (nodes != questions.sources[places]) | with_itself
    return places[is_other], nodes[is_other]


def acts_of(
    graph: TemporalGraph, targets: Sequence[MetaPath], after: int | None = None, most: int | None = None
) -> Questions:
    """The events of each target's first timed step, each as the question of its own tick; a sample of about `most`.

    Where static steps come before that one, see `traced_back`.
    """
    total, parts = sum(len(target_times(graph, target)) for target in targets), []
    for number, target in enumerate(targets):
        for step in [step for step in target if graph.edges[step.relation].time is not None][:1]:
            edges = step.along(graph.edges)
            edges = edges if after is None else edges.between(after, graph.end)
            if most and total > most:  # by a hash, which the order of the rows does not change
                edges = edges.take(edges.hashes() % np.uint64(total) < most)
            assert edges.time is not None
            sources = edges.src.astype(int) + graph.rows[step.start].start
            parts.append(Questions(sources, np.full(len(edges), number), edges.time, edges.time + 1))
    acts = Questions.joined(parts)
    return acts.take(np.lexsort((acts.sources, acts.targets, acts.times)))


def traced_back(timeline: Timeline, targets: Sequence[MetaPath], acts: Questions, most: int | None = None) -> Questions:
    """The same acts as questions of the targets' own sources, which reach them by static steps."""
    edges = timeline.graph.edges
    starts = [next((i for i, step in enumerate(own) if edges[step.relation].time is not None), 0) for own in targets]
    if not any(starts):
        return acts
    is_direct = np.array(starts)[acts.targets] == 0
    later = acts.take(~is_direct)
    places, sources = answers(timeline, [flipped(own[:n]) for own, n in zip(targets, starts, strict=True)], later, most)
    return Questions.joined([acts.take(is_direct), later.take(places)._replace(sources=sources)])


def are_repeats(
    timeline: Timeline, targets: Sequence[MetaPath], acts: Questions, rng: np.random.Generator
) -> pd.Series:
    """For each of a sample of the links of one-step targets, by target: whether the pair had had one before."""
    acts = acts.take(np.array([len(target) == 1 for target in targets])[acts.targets])
    acts = acts.take(rng.permutation(len(acts.times))[: MOST_FOLLOWED * 4])
    places, partners = answers(timeline, targets, acts, most=8)
    queries = acts.take(places).queries(CPU)
    arcs = torch.tensor(timeline.graph.schema.arcs(target[0] for target in targets), dtype=torch.int32)
    slots = timeline.last_slots(queries.sources, arcs[queries.targets], queries.times, torch.tensor(partners).int())
    return pd.Series((slots >= 0).numpy(), queries.targets.numpy())


def source_gaps(graph: TemporalGraph, targets: Sequence[MetaPath]) -> np.ndarray:
    """Times between one act of a source and its next along the same target, of a sample of the sources."""
    every = 1 + sum(len(target_times(graph, target)) for target in targets) // MOST_ACTS
    gaps = [np.empty(0, int)]
    for edges in (target[0].along(graph.edges) for target in targets):
        if edges.time is not None:
            sources, times = (own[edges.src % every == 0] for own in (edges.src, edges.time))
            order = np.lexsort((times, sources))
            own = np.diff(times[order])[np.diff(sources[order]) == 0]
            gaps.append(own[own > 0])
    return np.concatenate(gaps)


class Origin(NamedTuple):
    start: int
    end: int


def choose_origins(times: np.ndarray, end: int) -> list[Origin]:
    """Spread over the later of the times before `end`, each with a share of the next ones as its future."""
    times, origins = times[times < end], {}
    for share in np.linspace(FIRST_ORIGIN, LAST_ORIGIN, ORIGINS):
        if (start := cut_at_share(times, share)) is not None:
            until = cut_at_share(times, share + FUTURE) if share + FUTURE < 1 else None
            origins[start] = Origin(start, until if until is not None and until > start else end)
    return list(origins.values())


def at_origin(timeline: Timeline, acts: Questions, origin: Origin, most: int, rng: np.random.Generator) -> Questions:
    """A sample of the sources that were known at the origin, and act in its future."""
    own = acts.take((acts.times >= origin.start) & (acts.times < origin.end))
    keys = np.unique(own.targets * timeline.graph.num_nodes + own.sources)
    targets, sources = np.divmod(keys, timeline.graph.num_nodes)
    kept = rng.permutation(np.flatnonzero(timeline.first_times[sources] < origin.start))[:most]
    return Questions(sources[kept], targets[kept], *(np.full(len(kept), time) for time in origin))


def at_own_times(acts: Questions, start: int, end: int, most: int, rng: np.random.Generator) -> Questions:
    """A sample of the acts in [start, end), which leans to the later ones."""
    own = acts.take((acts.times >= start) & (acts.times < end)).distinct()
    lateness = np.sort(acts.times).searchsorted(own.times, "right")
    return own.take(np.argsort(rng.exponential(size=len(lateness)) / lateness, kind="stable")[:most])
