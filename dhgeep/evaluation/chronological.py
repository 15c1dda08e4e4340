"""Train on the events before a cut, and rank the links that came after it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from dhgeep._runtime.versions import versions
from dhgeep.embedding.schedule import Observer
from dhgeep.errors import InputError
from dhgeep.evaluation import baselines
from dhgeep.evaluation.held_out import HeldOutLinks, QueryMetrics, joined_by_kind
from dhgeep.evaluation.result import Evaluation
from dhgeep.graph.events import Events
from dhgeep.graph.partners import target_times
from dhgeep.graph.schema import MetaPath, MetaPathLike
from dhgeep.graph.split import cut_at_share
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.bounds import Time, to_tick
from dhgeep.io.columns import Reading
from dhgeep.model import DHGEEP
from dhgeep.ops.arguments import check_range
from dhgeep.pipeline.prediction import SCORERS
from dhgeep.ranking.heuristics import Heuristics
from dhgeep.ranking.scores import Scoring


def evaluate(
    graph: TemporalGraph,
    target: MetaPathLike,
    *,
    cut: Time | None = None,
    test_share: float = 0.2,
    k: Sequence[int] = (10,),
    seeds: Sequence[int] | None = None,
    scorers: Sequence[str] = SCORERS,
    min_partners: int = 1,
    max_sources: int = 5000,
    rolling: int = 1,
    metapaths: Sequence[MetaPathLike] = (),
    progress: Observer = lambda progress: None,
    **settings: Any,
) -> Evaluation:
    """The test period starts at `cut`, or else holds the last `test_share` of the target's events.

    With `rolling` above 1 it is replayed in that many steps: predict one, then take it in with `update`.
    `settings` are those of DHGEEP.
    """
    path, ks = graph.schema.path(target), [check_range("k", n, 1, 10_000) for n in ([k] if isinstance(k, int) else k)]
    models = untrained(seeds, settings, scorers)
    check_range("min_partners", min_partners, 1, 2**31), check_range("max_sources", max_sources, 1, 2**31)
    times = target_times(graph, path)
    if not 0 < test_share < 1:
        raise InputError(f"test_share must lie between 0 and 1, got {test_share}")
    start = cut_at_share(times, 1 - test_share) if cut is None else to_tick(graph.clock, cut)
    if start is None or not (times < start).any() or not (times >= start).any():
        reason = "they do not have two different times" if cut is None else f"they all lie on one side of {cut}"
        raise InputError(f"cannot split the events of {graph.schema.spell(path)}: {reason}")
    history, periods = graph.before(start), periods_of(times[times >= start], start, graph.end, rolling)
    ask = partial(HeldOutLinks, graph, min_partners=min_partners, max_sources=max_sources)
    first = ask(history, path, start)
    if len(first.sources) == 0:
        raise InputError(
            f"no {path[0].start} that is known before the cut has {min_partners} or more partners after it"
        )

    half_lives = baselines.choose_half_lives(history, path)
    runs: dict[str, list[dict[str, QueryMetrics]]] = defaultdict(list)
    for model in models:
        model.fit(
            history, [path], metapaths=metapaths, forecaster="forecaster" in scorers, survival=False, progress=progress
        )
        parts = defaultdict(list)
        for period in roll_forward(model, graph, periods):
            future = first if len(periods) == 1 else ask(model.graph, path, *period)
            scorings = scorings_of(model, path, scorers, half_lives if model is models[0] else {})
            for name, figures in future.measure(scorings, ks).items():
                parts[name].append(figures)
        for name, measured in parts.items():
            runs[name].append(joined_by_kind(measured))
    facts = {
        "target": graph.schema.spell(path),
        "cut": graph.clock.show_one(start),
        "history_events": history.num_events,
        "test_events": graph.num_events - history.num_events,
        "steps": len(periods),
        "unseen_share": first.unseen_links / first.links,
        "baseline_half_lives": {n: graph.clock.show_duration(h) if h < np.inf else None for n, h in half_lives.items()},
    }
    return Evaluation.of(runs, f"ndcg@{ks[0]}", baselines.NAMES, facts | provenance(models))


def untrained(seeds: Sequence[int] | None, settings: dict[str, Any], scorers: Sequence[str] = SCORERS) -> list[DHGEEP]:
    """A model for each seed."""
    if not scorers or set(scorers) - set(SCORERS):
        raise InputError(f"scorer must be {' or '.join(SCORERS)}, got {', '.join(scorers)!r}")
    changes: list[dict[str, Any]] = [{"seed": seed} for seed in seeds] if seeds else [{}]
    return [DHGEEP(**settings | change) for change in changes]


def provenance(models: Sequence[DHGEEP]) -> dict[str, Any]:
    settings = models[0].settings.model_dump(exclude={"seed"})
    return {"seeds": [model.settings.seed for model in models], "settings": settings, "versions": versions()}


def periods_of(times: np.ndarray, start: int, end: int, steps: int) -> list[tuple[int, int]]:
    """Up to `steps` stretches with about as many events each; one for each time, where those are no more."""
    cuts = set(np.unique(times)[1:].tolist())
    if len(cuts) >= check_range("rolling", steps, 1, 100_000):
        cuts = {cut for share in np.arange(1, steps) / steps if (cut := cut_at_share(times, share)) is not None}
    return list(pairwise([start, *sorted(cuts), end]))


def roll_forward(model: DHGEEP, graph: TemporalGraph, periods: Sequence[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Yields each period once the model has taken in all before it."""
    yield periods[0]
    for earlier, period in pairwise(periods):
        step = graph.between(*earlier)
        exactly = [Reading(spelling="exact")]  # the whole graph has settled which ids are the same
        model.update(TemporalGraph(Events(step.ids, step.edges, step.clock, exactly, step.schema.reverses)))
        yield period


def scorings_of(
    model: DHGEEP, target: MetaPath, scorers: Sequence[str], half_lives: dict[str, float]
) -> dict[str, Scoring]:
    own = {name: model.scorer(target, name).full_scoring for name in scorers}
    return own | Heuristics(model.graph, target).scorings(half_lives)
