"""How much will happen within a horizon: to each node, and in each relation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from dhgeep.activity.shares import NodeShares
from dhgeep.activity.window import ForecastWindow
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import LIMIT


@dataclass
class ActivityForecast:
    start: Any  # of the horizon, as the data writes times
    nodes: pd.DataFrame  # node_type, id, and the events expected, over all relations
    growth: pd.DataFrame  # relation, expected, and low and high: an 80% interval
    new_nodes: float


def forecast_activity(graph: TemporalGraph, horizon: float, gamma: float, theta: float) -> ActivityForecast:
    """`gamma` and `theta` are the learned exponents of equations 11 and 12."""
    window = ForecastWindow.of(graph, graph.ticks(), horizon)
    tables, births = [], []
    for node_type, ids in graph.ids.items():
        shares = NodeShares(graph, node_type, window)
        expected = shares.at(window.now)[0] * shares.total()
        tables.append(pd.DataFrame({"node_type": node_type, "id": ids.to_pandas(), "expected": expected}))
        births.append(shares.born[shares.born < LIMIT])
    arrivals = window.series(np.concatenate(births))

    def equation_11(backs: np.ndarray) -> np.ndarray:
        """Its ratio from one horizon to the next. n(t) is itself forecast, from what was known `backs` ticks ago."""
        nodes, elapsed = arrivals.count(backs, np.inf), np.maximum(arrivals.span - backs, window.grain)
        coming = np.exp(np.median(arrivals.guesses(backs), axis=1))
        return np.clip((1 + coming / np.maximum(1, nodes)) ** (1 + gamma) * (1 + horizon / elapsed) ** -theta, 0.1, 10)

    growth = [
        (graph.schema.name(relation), *window.series(edges.time).forecast(equation_11))
        for relation, edges in graph.edges.items()
        if edges.time is not None
    ]
    return ActivityForecast(
        start=graph.clock.show_one(window.now),
        nodes=pd.concat(tables, ignore_index=True),
        growth=pd.DataFrame(growth, columns=["relation", "expected", "low", "high"]),
        new_nodes=arrivals.forecast().expected,
    )
