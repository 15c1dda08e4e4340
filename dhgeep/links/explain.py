"""The past paths behind a score, and what the score would be without each, or without a kind of evidence."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from dhgeep.graph.sparse import spans
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.graph.wording import moment
from dhgeep.io.clock import STATIC
from dhgeep.links.reasons import PastPath, Reasons
from dhgeep.links.scorer import ForecasterScorer
from dhgeep.ops.evidence import CHANCES, CHANNELS, TOKEN_FIELDS, Pattern, Pools
from dhgeep.ops.timeline import SCALES, Timeline

BEAM = 256
COLUMNS = ["metapath", "path", "nodes", "times", "score", "without", "fall", "support"]

Walk = tuple[int, ...]  # its events, as slots of the timeline


class _Events(NamedTuple):
    """Of some nodes, each one's by arc and time."""

    places: np.ndarray
    slots: np.ndarray


def explain(forecast: ForecasterScorer, recorded: TemporalGraph, source: int, candidate: int, top: int) -> pd.DataFrame:
    """The paths whose loss lowers the score most come first. `recorded` has the events' true times."""
    ranker, timeline, now = forecast.ranker, forecast.ranker.timeline, forecast.now
    query, end = forecast.queries(np.array([source])), candidate + forecast.dst_rows.start
    pooled, _, shift = ranker.pooled(query)
    pools = ranker.gatherer.pools(query, given := pooled.new_tensor([[end]]))
    masses: dict[Walk, dict[int, np.ndarray]] = defaultdict(dict)  # what each adds to the patterns that it fits
    for number, pattern in enumerate(ranker.plan.patterns(forecast.target)):
        if pools.mass[0, 0, number].any():
            for slots, mass in zip(*_strongest_walks(timeline, pattern, int(query.sources), end, now), strict=True):
                masses[tuple(slots.tolist())][number] = mass
    # A walk that doubles back only repeats a shorter one.
    walks = [walk for walk in masses if len(set(timeline.neighbours[list(walk)])) == len(walk)] or list(masses)

    copies = torch.zeros(1 + len(walks), dtype=torch.int64, device=ranker.device)  # as it is, then without each walk
    pools = Pools(*(field[copies] for field in pools))
    for row, walk in enumerate(walks, 1):
        for number, mass in masses[walk].items():
            left = pools.mass[row, 0, number] - pools.pairs.new_tensor(mass)
            pools.mass[row, 0, number] = left.where(left > 1e-4 * pools.mass[row, 0, number], 0)
        if len(walk) == 1:
            _take_from_tie(timeline, pools, row, int(query.sources), walk[0], now)
    logits, rest = ranker.logits(query.take(copies), pools)
    kinds = ranker.head.outfit.kinds
    muted = [ranker.logits(query, ranker.gatherer.pools(query, given), kind)[0] for kind in kinds]
    score, *without = (torch.cat([logits, *muted]) + shift)[:, 0].double().exp().clamp(max=1).tolist()
    if (pooled == end).any():  # what it loses, the rest of the pool gains
        in_pool = float(torch.sigmoid(-rest[0]))
        without = [share * in_pool / max(in_pool - score + share, 1e-30) for share in without]
    without, without_kinds = without[: len(walks)], dict(zip(kinds, without[len(walks) :], strict=True))

    supports = [_support(score, own) for own in without]
    by_kind = {kind: _support(score, own) for kind, own in without_kinds.items()}
    steps, start = recorded.schema.steps, int(query.sources)
    paths = [
        PastPath(tuple(steps[arc] for arc in timeline.arcs[slots]), (start, *timeline.neighbours[slots].tolist()), own)
        for slots, own in zip(map(list, walks), supports, strict=True)
    ]
    summary = Reasons(recorded, timeline, now, forecast.target, (start, end)).summary(paths, by_kind)

    # Every meta-path shows its strongest walk before any shows a second.
    falls = pd.DataFrame({"metapath": [timeline.arcs[list(walk)].tobytes() for walk in walks], "without": without})
    falls = falls.sort_values("without", kind="stable")
    shown = falls.groupby("metapath").cumcount().sort_values(kind="stable").index[:top]
    rows = [
        [
            *_described(recorded, timeline, source, walks[place]),
            score,
            without[place],
            score - without[place],
            supports[place],
        ]
        for place in falls.index[falls.index.isin(shown)]
    ]
    explanation = pd.DataFrame(rows, columns=COLUMNS)
    explanation.attrs |= {"summary": summary, "score": score, "without": without_kinds, "support": by_kind}
    return explanation


def _support(score: float, without: float) -> float:
    """The share of the score that would go; or, below 0, the share of the higher score that is lost now."""
    return (score - without) / max(score, without, 1e-300)


def _take_from_tie(timeline: Timeline, pools: Pools, row: int, source: int, slot: int, now: int) -> None:
    """Leaves one event out of its token's counts and age, or the token out if that was its only one."""
    keys = pools.token_keys[row]
    for token in ((keys[:, 0] >= 0) & (keys[:, 1] == int(timeline.arcs[slot]))).nonzero()[:, 0].tolist():
        _, slots = spans(*timeline.window(np.array([source]), timeline.arcs[slot], STATIC, now))
        slots = slots[timeline.neighbours[slots] == timeline.neighbours[slot]]
        if len(slots) == 1:
            keys[token, 0] = -1
            return
        ages, figures = _ages(timeline, slots, now), pools.tokens[row, token]
        weights = _weights(timeline, ages - ages.min())
        figures[: 2 * SCALES] *= figures.new_tensor(weights[slots != slot].sum(0) / weights.sum(0)).repeat(2)
        figures[TOKEN_FIELDS.index("age")] = ages[slots != slot].min() / timeline.half_lives[-1]


def _described(graph: TemporalGraph, timeline: Timeline, source: int, walk: Walk) -> tuple[str, str, list, list]:
    """A walk in the user's terms: its meta-path, its text, its nodes' ids and its times."""
    path = [graph.schema.steps[timeline.arcs[slot]] for slot in walk]
    text, nodes, times = graph.label(path[0].start, source), [graph.ids[path[0].start][source].as_py()], []
    for step, slot in zip(path, walk, strict=True):
        edges, edge = step.along(graph.edges), timeline.edge_ids[slot]
        node = graph.label(step.end, edges.dst[edge])
        nodes.append(graph.ids[step.end][edges.dst[edge]].as_py())
        times.append(None if edges.time is None else graph.clock.show_one(edges.time[edge]))
        label = step.relation.name + ("" if edges.time is None else f" {moment(graph, edges.time[edge])}")
        text += f" <-[{label}]- {node}" if step.reverse else f" -[{label}]-> {node}"
    return graph.schema.spell(path), text, nodes, times


def _ages(timeline: Timeline, slots: np.ndarray, now: int) -> np.ndarray:
    times = timeline.times[slots]
    return now - np.where(times == STATIC, now, times)


def _weights(timeline: Timeline, ages: np.ndarray) -> np.ndarray:
    """[events, SCALES]"""
    return np.exp2(-ages[:, None] / np.array([np.inf, *timeline.half_lives]))


def _past_events(timeline: Timeline, nodes: np.ndarray, arc: int | None, now: int) -> _Events:
    places, arcs = timeline.rows_of(nodes) if arc is None else (np.arange(len(nodes)), arc)
    rows, slots = spans(*timeline.window(nodes[places], arcs, STATIC, now))
    return _Events(places[rows], slots)


def _strongest_walks(
    timeline: Timeline, pattern: Pattern, source: int, candidate: int, now: int
) -> tuple[np.ndarray, np.ndarray]:
    """Their slots [walks, steps] and mass [walks, CHANNELS], by a beam search over single events, among the nodes
    from which the candidate can still be reached.
    """
    arcs = [timeline.graph.schema.arcs([step])[0] if step else None for step in pattern]
    useful = [np.array([candidate])]
    for arc in reversed(arcs[1:]):
        backwards = None if arc is None else arc ^ 1
        useful.insert(
            0, np.setdiff1d(timeline.neighbours[_past_events(timeline, useful[0], backwards, now).slots], source)
        )
    walks, masses, nodes = np.empty((1, 0), np.int64), np.ones((1, CHANNELS)), np.array([source])
    for arc, allowed in zip(arcs, useful, strict=True):
        # Walks that stand on one node share its latest useful events, so that a hub is read once.
        distinct, which = np.unique(nodes, return_inverse=True)
        places, slots = _past_events(timeline, distinct, arc, now)
        ages, youngest = _ages(timeline, slots, now), np.full(len(distinct), np.iinfo(np.int64).max)
        np.minimum.at(youngest, places, ages)
        relative = _weights(timeline, ages - youngest[places])  # so that no total is 0
        totals = np.column_stack([np.bincount(places, column, len(distinct)) for column in relative.T])
        options = pd.DataFrame({"place": places, "event": np.arange(len(slots)), "age": ages})
        options = options[np.isin(timeline.neighbours[slots], allowed)].sort_values("age", kind="stable")
        moves = pd.DataFrame({"place": which}).reset_index().merge(options.groupby("place").head(BEAM))
        walk, event = moves["index"].to_numpy(), moves.event.to_numpy()
        mass = masses[walk] * np.hstack([_weights(timeline, ages[event]), relative[event] / totals[places[event]]])
        best = np.argsort(-mass[:, CHANCES].sum(1), kind="stable")[:BEAM]
        walks, masses = np.column_stack([walks[walk], slots[event]])[best], mass[best]
        nodes = timeline.neighbours[walks[:, -1]]
    return walks, masses
