"""The protocol of temporal knowledge graphs and of the Temporal Graph Benchmark, on supplied files."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dhgeep.embedding.schedule import Observer, Progress
from dhgeep.errors import InputError
from dhgeep.evaluation import baselines
from dhgeep.evaluation.chronological import periods_of, provenance, roll_forward, scorings_of, untrained
from dhgeep.evaluation.held_out import QueryMetrics, joined, renumbering
from dhgeep.evaluation.queries import Queries
from dhgeep.evaluation.result import Evaluation
from dhgeep.graph.merge import extended
from dhgeep.graph.schema import MetaPath, MetaPathLike, Step
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.fit import without_embedding
from dhgeep.links.plan import forecast_obstacle
from dhgeep.model import DHGEEP
from dhgeep.pipeline.prediction import SCORERS
from dhgeep.ranking.heuristics import Heuristics

MOST_WITH_EMBEDDING = 8


def evaluate_splits(
    train: TemporalGraph,
    valid: TemporalGraph | None,
    test: TemporalGraph,
    negatives: TemporalGraph | None = None,
    /,
    *,
    seeds: Sequence[int] | None = None,
    scorers: Sequence[str] = SCORERS,
    rolling: int = 1,
    metapaths: Sequence[MetaPathLike] = (),
    progress: Observer = lambda progress: None,
    **settings: Any,
) -> Evaluation:
    """Each test event is asked from both ends. Its rivals are all nodes of the type, less the other true answers
    at that very time. With `negatives`, it is asked from its source, and its rivals are the `dst` of their
    rows with its src, relation and time.

    Training stops early on `valid` and then takes it in. `rolling` is as in `evaluate`.
    """
    history = train if valid is None else extended(train, valid, overlap=False)
    if valid is not None:
        settings = {"validation": min(0.5, valid.num_events / history.num_events)} | settings
    models = untrained(seeds, settings, scorers)
    graph = extended(history, test, overlap=False)
    times = graph.clock.convert(test.ticks(), test.clock)
    if len(times) == 0 or times.min() <= graph.clock.convert(np.array([history.end - 1]), history.clock)[0]:
        raise InputError("every test event must be later than every training and validation event")
    start = int(times.min())
    history, periods = graph.before(start), periods_of(times, start, graph.end, rolling)
    relations = [r for r, edges in graph.edges.items() if edges.time is not None and (edges.time >= start).any()]
    steps = [Step(r, reverse) for r in relations for reverse in ((False, True) if negatives is None else (False,))]
    queries = {step: Queries(graph, step, negatives) for step in steps}
    learned: list[MetaPath] = [(step,) for step in steps if not forecast_obstacle(history, (step,))]
    half_lives = {step: baselines.choose_half_lives(history, (step,)) for step in steps}

    runs: dict[str, list[dict[str, QueryMetrics]]] = defaultdict(list)
    for unfitted in models:
        model = _fit(unfitted, history, learned if "forecaster" in scorers else [], metapaths, progress)
        parts = defaultdict(list)
        for period in roll_forward(model, graph, periods):
            for step in (step for step in steps if len(queries[step].during(period))):
                own = scorers if (step,) in learned else [s for s in scorers if s != "forecaster"]
                scorings = scorings_of(model, (step,), own, half_lives[step] if unfitted is models[0] else {})
                heuristics = Heuristics(model.graph, (step,))
                popular = heuristics.scorings({"popularity": half_lives[step]["popularity"]})["popularity"]
                asked = queries[step].measure(model.graph, period, dict.fromkeys(scorers, popular) | scorings, popular)
                for name, figures in asked.items():
                    parts[name].append(figures)
        for name, measured in parts.items():
            runs[name].append({"all": joined(measured)})

    known = {kind: renumbering(graph, history, kind) < history.counts[kind] for kind in graph.counts}
    later = graph.between(start, graph.end, renumber=False).edges
    seen = np.concatenate([known[r.src_type][later[r].src] & known[r.dst_type][later[r].dst] for r in relations])
    facts = {
        "cut": graph.clock.show_one(start),
        "history_events": history.num_events,
        "test_events": len(seen),
        "steps": len(periods),
        "unseen_share": float(1 - seen.mean()),
        "rivals": "all nodes, time-filtered, both directions" if negatives is None else "supplied negatives",
    }
    return Evaluation.of(runs, "mrr", baselines.NAMES, facts | provenance(models))


def _fit(
    model: DHGEEP,
    history: TemporalGraph,
    targets: list[MetaPath],
    metapaths: Sequence[MetaPathLike],
    progress: Observer,
) -> DHGEEP:
    """Targets that train beside the embedding hold their examples in memory meanwhile, so only the largest do."""
    targets = sorted(targets, key=lambda target: -len(history.edges[target[0].relation]))
    fitted = model.fit(history, targets[:MOST_WITH_EMBEDDING], metapaths=metapaths, progress=progress).fitted
    forecasters = dict(fitted.forecasters)
    for number, target in enumerate(targets[MOST_WITH_EMBEDDING:]):
        progress(Progress("forecasters", number / (len(targets) - MOST_WITH_EMBEDDING), None))
        forecasters[target] = without_embedding(history, target, fitted.metapaths, model.settings.seed, model.device)
    return DHGEEP.of(replace(fitted, forecasters=forecasters))
