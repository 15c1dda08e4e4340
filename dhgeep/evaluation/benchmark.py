"""The protocol of temporal knowledge graphs and of the Temporal Graph Benchmark, on supplied files."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dhgeep.embedding.schedule import Observer
from dhgeep.evaluation import baselines
from dhgeep.evaluation.chronological import periods_of, provenance, untrained
from dhgeep.evaluation.held_out import QueryMetrics
from dhgeep.evaluation.negatives import negative_lists
from dhgeep.evaluation.result import Evaluation
from dhgeep.graph.merge import first_tick, followed_by
from dhgeep.graph.schema import MetaPathLike
from dhgeep.graph.sparse import spans
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.later import LaterEvents
from dhgeep.links.priors import baseline_scores, best_scales
from dhgeep.links.ranker import Ranker
from dhgeep.links.replay import Replay
from dhgeep.ops.nearest import Nearest, affinities
from dhgeep.pipeline.fitted import Fitted
from dhgeep.pipeline.forecasts import Forecasts
from dhgeep.pipeline.prediction import SCORERS
from dhgeep.ranking.metrics import event_metrics
from dhgeep.ranking.scores import DENSE_AT_ONCE, FEWEST_ROWS


def evaluate_splits(
    train: TemporalGraph,
    valid: TemporalGraph | None,
    test: TemporalGraph,
    negatives: TemporalGraph | None = None,
    /,
    *,
    seeds: Sequence[int] | None = None,
    scorers: Sequence[str] = SCORERS,
    rolling: int | Literal["each"] = 1,
    negatives_per: str | None = None,
    metapaths: Sequence[MetaPathLike] = (),
    progress: Observer = lambda progress: None,
    **settings: Any,
) -> Evaluation:
    """Each test event is asked from both ends. Its rivals are all nodes of the type, less the other true answers
    at that very time. With `negatives`, it is asked from its source, and its rivals are the `dst` of their rows with
    its src, relation and time: a list for each "event" or for the "source", which by default their lengths tell.

    Training stops early on `valid` and then takes it in; no weight changes after that. The test events become history
    in `rolling` steps, or after "each" time, which is the single-step setting.
    """
    models = untrained(seeds, settings, scorers)
    history = train if valid is None else followed_by(train, valid, "validation")[0]
    first_tick(history, test, "test")
    later = LaterEvents.of(history, [test], None, overlap=False, both_ways=negatives is None)
    times = np.concatenate([edges.time for edges in later.rows.values() if edges.time is not None])
    start, end = int(times.min()), later.graph.end
    refreshed = np.unique(times) if rolling == "each" else np.array(periods_of(times, start, end, rolling))[:, 0]
    is_frozen = len(refreshed) == 1 and start < times.max()

    runs: dict[str, list[dict[str, QueryMetrics]]] = defaultdict(list)
    for model in models:
        fitted = model.fit(
            train, all_targets=True, valid=valid, metapaths=metapaths, survival=False, progress=progress
        ).fitted
        ranker = Forecasts(fitted).ranker(later, fitted.targets, "period" if is_frozen else "next")
        replay = Replay(later, ranker, observe=progress, refreshed=refreshed)
        if negatives is None:
            ranks = replay.ranks | (
                {"distance": _distance_ranks(fitted, later, replay.table)} if "distance" in scorers else {}
            )
        else:
            ranks = _ranks_among(negative_lists(later, replay.table, negatives, negatives_per), replay, ranker, fitted)
        for name in (*scorers, *(baselines.NAMES if model is models[0] else ())):
            runs[name].append({"all": event_metrics(ranks[name])})

    is_seen = (_embedding_rows(fitted, later.graph)[replay.table[["src", "dst"]].to_numpy()] >= 0).all(1)
    facts = {
        "cut": later.graph.clock.show_one(start),
        "history_events": history.num_events,
        "test_events": len(times),
        "steps": len(refreshed),
        "unseen_share": float(1 - is_seen.mean()),
        "rivals": "all nodes, time-filtered, both directions" if negatives is None else "supplied negatives",
    }
    return Evaluation.of(runs, "mrr", baselines.NAMES, facts | provenance(models))


def _embedding_rows(fitted: Fitted, graph: TemporalGraph) -> np.ndarray:
    """For each node of a graph that continues the model's, and one more: its row of the embeddings, or -1."""
    rows = np.full(graph.num_nodes + 1, -1)
    for node_type, own in fitted.graph.rows.items():
        rows[graph.rows[node_type]][: own.stop - own.start] = np.arange(own.start, own.stop)
    return rows


def _mean_ranks(own: Tensor, rivals: Tensor, is_rival: Tensor) -> Tensor:
    """Along the last axis. Ties count half, as in the Temporal Graph Benchmark."""
    return 1 + (((rivals > own) & is_rival).sum(-1) + ((rivals >= own) & is_rival).sum(-1)) / 2


def _distance_ranks(fitted: Fitted, later: LaterEvents, events: pd.DataFrame) -> np.ndarray:
    """Among the nodes that training saw, less the source. An event with another node is a miss."""
    table, rows = fitted.embeddings, _embedding_rows(fitted, later.graph)
    src, dst, query = rows[events.src], rows[events.dst], events["query"].to_numpy()
    first, types = query.searchsorted(query), np.array([target[-1].end for target in later.targets])[events.label]
    ranks, answers = np.full(len(events), np.inf), query.searchsorted(query, "right") - first
    for node_type, own in fitted.graph.rows.items():
        asked = np.flatnonzero((types == node_type) & (src >= 0) & (dst >= 0) & (src != dst))
        nearest = Nearest(table[own])
        at_once = max(FEWEST_ROWS, DENSE_AT_ONCE // max(1, len(nearest.table)))
        for part in np.split(asked, range(at_once, len(asked), at_once)) if len(asked) else ():
            scores = nearest.closeness(table[src[part]], table.new_empty((len(part), len(nearest.table))))
            event, others = spans(first[part], answers[part])
            event, barred = np.concatenate([event, np.arange(len(part))]), np.concatenate([dst[others], src[part]])
            is_rival, is_there = torch.ones_like(scores, dtype=torch.bool), (barred >= own.start) & (barred < own.stop)
            is_rival[event[is_there], barred[is_there] - own.start] = False
            answer = scores[np.arange(len(part)), dst[part] - own.start, None]
            ranks[part] = _mean_ranks(answer, scores, is_rival).cpu().numpy()
    return ranks


def _ranks_among(lists: pd.DataFrame, replay: Replay, ranker: Ranker, fitted: Fitted) -> dict[str, np.ndarray]:
    """Of each event's answer within its list, by every scorer."""
    events, graph, device = replay.table, ranker.timeline.graph, ranker.device
    rows = torch.from_numpy(_embedding_rows(fitted, graph)).int().to(device)
    starts, rivals = lists.event.to_numpy().searchsorted(np.arange(len(events) + 1)), lists.dst.to_numpy()
    at_once, parts = max(1, ranker.pairs_at_once // (1 + int(np.diff(starts).max()))), []
    for first in range(0, len(events), at_once):
        own, bounds = events[first : first + at_once], starts[first : first + at_once + 1]
        places = bounds[:-1, None] + np.arange(np.diff(bounds).max())
        is_rival = places < bounds[1:, None]
        listed = np.full(places.shape, -1)
        listed[is_rival] = rivals[places[is_rival]]
        given = torch.tensor(np.column_stack([own.dst, listed]), dtype=torch.int32, device=device)
        queries = replay.questions.take(own["query"].to_numpy()).queries(device)
        pools = ranker.gatherer.pools(queries, given)
        pools.candidates[given >= graph.num_nodes] = graph.num_nodes  # no node, and so one without a past
        heuristics = baseline_scores(ranker.plan, pools).masked_fill(pools.candidates[:, None] < 0, -torch.inf)
        sources, others = rows[queries.sources], rows[pools.candidates.where(given < graph.num_nodes, -1)]
        distance = affinities(fitted.embeddings[sources], fitted.embeddings, others.where(sources[:, None] >= 0, -1))
        scores = torch.cat([ranker.logits(queries, pools)[0][:, None], distance[:, None], heuristics], 1)
        parts.append(_mean_ranks(scores[..., :1], scores[..., 1:], torch.from_numpy(is_rival).to(device)[:, None]))
    ranks = torch.cat(parts).cpu().numpy().astype(float)
    return {"forecaster": ranks[:, 0], "distance": ranks[:, 1]} | best_scales(ranks[:, 2:])
