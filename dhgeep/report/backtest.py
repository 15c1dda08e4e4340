"""A forecaster fitted again on the earlier events alone, so that the report can show held-out figures."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from dhgeep.evaluation import baselines
from dhgeep.evaluation.held_out import KINDS, HeldOutLinks
from dhgeep.evaluation.result import Evaluation
from dhgeep.graph.partners import Partners, target_times
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.sparse import entry_rows
from dhgeep.graph.split import cut_at_share
from dhgeep.links.plan import forecast_obstacle
from dhgeep.model import DHGEEP
from dhgeep.pipeline.fitted import Fitted
from dhgeep.pipeline.learning import learn

SOURCES = 1000
BINS = 8
FEWEST_REPEATS = 0.05


class Backtest(NamedTuple):
    cut: int
    evaluation: Evaluation
    calibration: pd.DataFrame  # a row for each bin of predictions: probability, and the share that linked


def backtest(fitted: Fitted, target: MetaPath, horizon: float | str) -> Backtest | None:
    """None where the history is too short."""
    graph = fitted.graph
    cut = cut_at_share(target_times(graph, target), 0.8)
    if cut is None or forecast_obstacle(history := graph.before(cut), target):
        return None
    future = HeldOutLinks(graph, history, target, cut, max_sources=SOURCES)
    if len(future.sources) == 0:
        return None
    seed, device = fitted.settings.seed, fitted.embeddings.device
    forecaster, survival = learn(history, [target], fitted.metapaths, seed, device, has_next=False)
    earlier = DHGEEP.of(replace(fitted, graph=history, forecaster=forecaster, survival=survival))
    scorers = {"forecaster": earlier.scorer(target).full_scoring} | baselines.tuned(history, target)
    # Where links hardly repeat, as with films, a rule that offers past partners again would be too easy to beat.
    links = future.sources[entry_rows(future.truth)], future.truth.indices
    repeats = future.past.joins(*(own[links[1] < future.width] for own in links)).sum() / future.truth.nnz
    kinds = KINDS if repeats >= FEWEST_REPEATS else ["new"]
    runs = {name: [figures] for name, figures in future.measure(scorers, [10], kinds).items()}
    evaluation = Evaluation.of(runs, "precision@10", baselines.NAMES, {})

    ticks, calibration = graph.clock.duration(horizon), pd.DataFrame(columns=["probability", "linked"])
    if cut + ticks <= graph.end + 0.05 * ticks and ticks < cut - history.ticks().min():
        sources = np.random.default_rng(0).permutation(future.past.starters())[:SOURCES]
        pairs = earlier.predict(target, history.id_column(target[0].start, sources), horizon=horizon)
        asked, row = np.unique(graph.numbers(target[0].start, pairs.src), return_inverse=True)
        later = Partners(graph, target, cut, cut + round(ticks)).of(asked)
        pairs["linked"] = later[row, graph.numbers(target[-1].end, pairs.dst)]
        bins = pairs.probability.rank(method="first").sub(1) * BINS // len(pairs)
        calibration = pairs.groupby(bins)[["probability", "linked"]].mean()
    return Backtest(cut, evaluation, calibration)
