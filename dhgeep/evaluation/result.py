"""Figures with their intervals, and what they say about the model."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from dhgeep.evaluation.held_out import QueryMetrics

RESAMPLES = 1000
MOST_RESAMPLED = 10_000  # rows; a mean of more is normal
CONFIDENCE = 0.95
FEWEST_QUERIES = 6  # fewer would all favour one side by chance more than one time in twenty


def bootstrap(values: np.ndarray) -> np.ndarray:
    """[2, columns]: the 95% interval of each column's mean, over resamples of the rows."""

    def means(resamples: np.ndarray, axis: int) -> np.ndarray:
        """Counting the rows is four times as fast as gathering them."""
        counts = (np.bincount(rows, minlength=len(values)) for rows in np.atleast_2d(resamples))
        found = np.column_stack([own @ values / len(values) for own in counts])
        return found if resamples.ndim > 1 else found[:, 0]

    if len(values) == 1:
        return values[[0, 0]]
    if len(values) > MOST_RESAMPLED:
        return values.mean(0) + np.outer(stats.norm.interval(CONFIDENCE), stats.sem(values))
    options = {"n_resamples": RESAMPLES, "batch": 50, "method": "percentile", "confidence_level": CONFIDENCE}
    result = stats.bootstrap((np.arange(len(values)),), means, random_state=np.random.default_rng(0), **options)
    return np.array(result.confidence_interval)


@dataclass
class Evaluation:
    """`table` has the columns scorer, links, metric, value, low, high, seed_sd and queries. Values are shares of 1."""

    table: pd.DataFrame
    verdict: str
    facts: dict[str, Any]  # the split, settings, seeds and versions

    @classmethod
    def of(
        cls,
        runs: Mapping[str, Sequence[Mapping[str, QueryMetrics]]],
        deciding: str,
        baselines: Sequence[str],
        facts: dict[str, Any],
    ) -> "Evaluation":
        """`runs[scorer][seed][links]` holds the figures. The first scorer is judged by the metric `deciding`."""
        rows, means = [], {}
        for scorer, seeds in runs.items():
            for links, figures in seeds[0].items():
                values = np.array([np.column_stack(list(seed[links].values())) for seed in seeds])
                if values.shape[1] == 0:
                    continue
                means[scorer, links] = values.mean(0)[:, list(figures).index(deciding)]
                spread = values.mean(1).std(0, ddof=1) if len(seeds) > 1 else np.full(len(figures), np.nan)
                columns = zip(figures, values.mean((0, 1)), *bootstrap(values.mean(0)), spread, strict=True)
                rows += [(scorer, links, *column, values.shape[1]) for column in columns]
        table = pd.DataFrame(rows, columns=["scorer", "links", "metric", "value", "low", "high", "seed_sd", "queries"])
        model, links = next(iter(means))
        best = max(baselines, key=lambda name: means[name, links].mean())
        gains = means[model, links] - means[best, links]
        low, high = bootstrap(gains[:, None])[:, 0]
        is_clear = bool(low > 0) and len(gains) >= FEWEST_QUERIES
        outcome = "beats" if is_clear else "does NOT beat" if gains.mean() <= 0 else "does NOT clearly beat"
        verdict = (
            f"The model ({model}) {outcome} the best baseline ({best}): {deciding} differs by "
            f"{100 * gains.mean():+.1f} points, with a 95% interval of {100 * low:+.1f} to {100 * high:+.1f}."
        )
        return cls(table, verdict, facts | {"beats_baselines": is_clear})

    def value(self, scorer: str, metric: str, links: str = "all") -> float:
        return float(self.table.set_index(["scorer", "links", "metric"]).value[scorer, links, metric])

    def to_json(self) -> str:
        results = json.loads(self.table.to_json(orient="records"))
        return json.dumps(self.facts | {"verdict": self.verdict, "results": results}, indent=1)
