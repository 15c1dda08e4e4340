"""The heuristics as baselines, with half-lives chosen on the history."""

import numpy as np

from dhgeep.evaluation.held_out import HeldOutLinks
from dhgeep.graph.partners import target_times
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.split import cut_at_share, usual_span
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.priors import NAMES
from dhgeep.ranking.heuristics import Heuristics
from dhgeep.ranking.scores import Scoring

SHARES_OF_SPAN = (np.inf, 1 / 4, 1 / 16, 1 / 64)  # the half-lives that are tried
VALIDATION_SOURCES = 500


def tuned(history: TemporalGraph, target: MetaPath) -> dict[str, Scoring]:
    return Heuristics(history, target).scorings(choose_half_lives(history, target))


def choose_half_lives(history: TemporalGraph, target: MetaPath) -> dict[str, float]:
    """Each heuristic's best on the last fifth of the history."""
    times = target_times(history, target)
    cut = cut_at_share(times, 0.8)
    if cut is None:
        return dict.fromkeys(NAMES, np.inf)
    earlier, span = history.before(cut), usual_span(history.usual(times))
    future = HeldOutLinks(history, earlier, target, cut, max_sources=VALIDATION_SOURCES)
    heuristics, tried = Heuristics(earlier, target), [span * share for share in SHARES_OF_SPAN]
    runs = [future.measure(heuristics.scorings(dict.fromkeys(NAMES, life)), [10], ["all"]) for life in tried]
    return {name: tried[np.argmax([run[name]["all"]["ndcg@10"].sum() for run in runs])] for name in NAMES}
