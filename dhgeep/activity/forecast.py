"""How much will happen within a horizon: to each node, and in each relation."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from dhgeep.activity.counts import Present, RunningCount
from dhgeep.activity.growth import Series
from dhgeep.activity.outlook import Figures, Outlook
from dhgeep.errors import InputError
from dhgeep.graph.edges import Edges
from dhgeep.graph.observed import silences_of
from dhgeep.graph.schema import MetaPath, Step
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.graph.wording import moment
from dhgeep.io.clock import LIMIT, Clock

NODE_COLUMNS = ("node_type", "id", "name", "expected", "probability", "median_wait")
FEWEST_PERIODS, RECENT_HORIZONS = 3, 12  # a regular was active in so many of the latest
LOST_AFTER = 4  # horizons of silence, after which a regular is no longer at risk but gone


@dataclass
class ActivityForecast:
    start: Any  # of the horizon, as the data writes times
    nodes: pd.DataFrame  # node_type, id, the events expected, the probability of any, and the median_wait for it
    growth: pd.DataFrame  # relation, expected, and low and high: an 80% interval
    new_nodes: float
    start_in_words: str
    _overdue: Callable[[], pd.DataFrame] | None = field(default=None, repr=False)

    @cached_property
    def at_risk(self) -> pd.DataFrame | None:
        """With a target: the regulars who are overdue and will probably have no event, the greatest losses first."""
        if self._overdue is None:
            return None
        table = self.nodes.filter(["id", "name", "probability"]).join(self._overdue(), how="inner")
        table = table[table.probability < 0.5]
        return table.iloc[np.argsort(-(table.events * (1 - table.probability)), kind="stable")].reset_index(drop=True)


def counted_step(graph: TemporalGraph, target: MetaPath) -> Step:
    name = graph.schema.spell(target)
    if len(target) > 1:
        raise InputError(
            f"forecast counts one relation, such as {graph.schema.spell(target[:1])}, and {name} is a path"
        )
    if graph.edges[target[0].relation].time is None:
        raise InputError(f"{name} cannot be forecast: it has no times")
    return target[0]


def forecast_activity(graph: TemporalGraph, outlook: Outlook, horizon: float, step: Step | None) -> ActivityForecast:
    """Along one `step`, or in all relations. The graph is the outlook's history at its true times."""
    survival, present, silences = outlook.survival, Present.of(graph), silences_of(graph)
    start, growth, ends = max(0, outlook.start - present.now), [], dict.fromkeys(graph.ids, 0.0)
    for relation in [step.relation] if step else graph.edges:
        if (times := graph.edges[relation].time) is not None:
            rhythm = survival.rhythms.get(relation, survival.horizons.rhythm)
            series = Series(RunningCount(times, present), rhythm, present.now, silences.get(relation, ()))
            estimate = series.forecast(start, horizon)
            growth.append((graph.schema.name(relation), *estimate))
            for name in [step.start] if step else (relation.src_type, relation.dst_type):
                ends[name] += estimate.expected
    tables = [
        pd.DataFrame(
            {"node_type": name, "id": graph.ids[name].to_pandas()}
            | graph.name_column("name", name)
            | _within(outlook.nodes(name, step, horizon), ends[name])
        )
        for name in ([step.start] if step else graph.ids)
    ]
    births = RunningCount(_births(outlook.graph), outlook.series.count.present)
    return ActivityForecast(
        start=graph.clock.show_one(outlook.start),
        nodes=pd.concat(tables, ignore_index=True).filter(NODE_COLUMNS),
        growth=pd.DataFrame(growth, columns=["relation", "expected", "low", "high"]),
        new_nodes=Series(births, survival.horizons.rhythm, outlook.series.now).forecast(start, horizon).expected,
        start_in_words=moment(graph, outlook.start),
        _overdue=step and partial(_overdue, step.along(graph.edges), graph.clock, present.now, horizon),
    )


def _overdue(edges: Edges, clock: Clock, now: int, horizon: float) -> pd.DataFrame:
    """By node, the recent events and the last time of the regulars whose silence is longer than any between those."""
    edges = edges.between(int(max(-LIMIT, now - RECENT_HORIZONS * horizon)), now)
    assert edges.time is not None
    rows = pd.DataFrame({"node": edges.src, "time": edges.time, "period": (now - 1 - edges.time) // horizon})
    rows = rows.sort_values("time")
    by_node = rows.assign(gap=rows.groupby("node").time.diff()).groupby("node")
    table = by_node.time.agg(events="size", last_event="max")
    is_regular = (by_node.period.nunique() >= FEWEST_PERIODS) & (by_node.period.min() < LOST_AFTER)
    table = table[is_regular & (now - table.last_event > by_node.gap.max())]
    return table.assign(last_event=clock.show(table.last_event.to_numpy()))


def _within(nodes: Figures, total: float) -> Figures:
    """Known nodes are expected to have no more events than their relations, though each at least its chance of one."""
    chances = nodes["probability"]
    further, room = nodes["expected"] - chances, max(0, total - chances.sum())
    return nodes | {"expected": chances + further * np.float32(room / further.sum())} if further.sum() > room else nodes


def _births(graph: TemporalGraph) -> np.ndarray:
    """The time of each node's first event, or one after them all."""
    births = np.full(graph.num_nodes, LIMIT)
    for step in graph.schema.steps:
        if (edges := step.along(graph.edges)).time is not None:
            np.minimum.at(births[graph.rows[step.start]], edges.src, edges.time)
    return births
