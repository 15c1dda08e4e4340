"""Gathers what the report shows, and fills in its template."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd

from dhgeep._runtime.files import replacing
from dhgeep._runtime.versions import versions
from dhgeep.activity.counts import Present, RunningCount
from dhgeep.activity.forecast import FEWEST_PERIODS, LOST_AFTER, RECENT_HORIZONS
from dhgeep.errors import printable
from dhgeep.graph import wording
from dhgeep.graph.partners import step_matrix
from dhgeep.graph.schema import MetaPath, Step
from dhgeep.graph.split import usual_span
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.clock import DIGITS_OF_A_SECOND, LIMIT
from dhgeep.links.plan import forecast_obstacle
from dhgeep.model import DHGEEP
from dhgeep.report import figures
from dhgeep.report.backtest import backtest

SAMPLE_SOURCES, SHOWN_AT_RISK = 4, 10
BUSY = (0.02, 0.3)  # where the samples lie among the active sources, as shares from the busiest
MOST_RELATIONS = 4  # the busiest, where every relation is a target
USUAL_HORIZONS = ("1h", "1d", "7d", "14d", "30d", "90d", "1y")
RULES = {
    "forecaster": "this model",
    "popularity": "the most popular of late",
    "repeat": "one's own most frequent",
    "recency": "one's own most recent",
    "walk": "one's own, and those of others who chose alike",
}


def write_report(model: DHGEEP, file: str | os.PathLike[str], *, horizon: float | str | None = None) -> None:
    """`horizon`, the period that it looks ahead, is by default about a sixteenth of the history."""
    model = DHGEEP.of(model.fitted)  # which no update changes meanwhile
    fitted, graph = model.fitted, model.graph
    timed = sorted((r for r, e in graph.edges.items() if e.time is not None), key=lambda r: -len(graph.edges[r]))
    targets = fitted.targets or [(Step(relation),) for relation in timed[:1]]
    targets = targets[:MOST_RELATIONS] if fitted.all_targets else targets
    mapped = targets[0][-1].end
    content: dict[str, Any] = {
        "graph": graph,
        "settings": fitted.settings.model_dump(),
        "versions": versions(),
        "training": figures.training(fitted) if len(fitted.curve) > 1 else None,
        "mapped": mapped,
        "map": figures.embedding_map(fitted, mapped),
    }
    if Present.is_in(graph):
        horizon = _usual_horizon(graph) if horizon is None else horizon
        outlook, length = model.forecast(horizon), graph.clock.duration(horizon)
        growth = outlook.growth.assign(before=_latest(graph, outlook.growth.relation, length))
        targets = [target for target in targets if not forecast_obstacle(graph, target)]
        asked = [graph.schema.name(target[0].relation) for target in targets[:1]]
        growth = growth.assign(is_asked=growth.relation.isin(asked))
        content |= {
            "horizon": wording.length_of_time(graph.clock, length),
            "relations": growth.sort_values(["is_asked", "expected"], ascending=False),
            "growth": figures.growth(fitted, outlook, length),
            "targets": [_target(model, target, horizon) for target in targets],
        }
        if targets and targets[0][0].relation in timed:
            content["at_risk"] = _at_risk(model, targets[0][0], horizon)
    loader = jinja2.PackageLoader("dhgeep.report", ".")
    templates = jinja2.Environment(loader=loader, autoescape=True, finalize=_printable)
    templates.globals |= {"words": wording, "rules": RULES}
    with replacing(Path(file)) as partial:
        partial.write_text(templates.get_template("page.html").render(content), encoding="utf-8")


def _printable(value: object) -> object:
    return printable(value) if type(value) is str else value


def _usual_horizon(graph: TemporalGraph) -> str:
    """A round one, where there is one near."""
    clock, grain = graph.clock, Present.of(graph).grain
    wanted = max(1, round(usual_span(graph.usual(graph.ticks())) / 16 / grain)) * grain
    options = [own for own in USUAL_HORIZONS if clock.unit in DIGITS_OF_A_SECOND and clock.duration(own) >= grain]
    misses = {own: abs(np.log(clock.duration(own) / wanted)) for own in options}
    return min(
        (own for own in options if misses[own] < 1), key=misses.__getitem__, default=clock.write_duration(wanted)
    )


def _latest(graph: TemporalGraph, relations: Iterable[str], length: float) -> list[float]:
    """The events of each in the last period of that length."""
    present, counts = Present.of(graph), []
    for relation in relations:
        times = graph.edges[graph.schema.path(relation)[0].relation].time
        assert times is not None
        counts.append(float(np.diff(RunningCount(times, present).by(np.array([-length, 0])))[0]))
    return counts


def _at_risk(model: DHGEEP, step: Step, horizon: float | str) -> dict[str, Any]:
    graph, table = model.graph, model.forecast(horizon, [step]).at_risk
    assert table is not None
    edges, rows = step.along(graph.edges), table.head(SHOWN_AT_RISK).to_dict("records")
    for row, node in zip(rows, graph.numbers(step.start, table.id.head(SHOWN_AT_RISK)), strict=True):
        last = edges.take(edges.src == node).between(-LIMIT, graph.last + 1).time
        assert last is not None
        row |= {"label": graph.label(step.start, node), "last": wording.moment(graph, last.max())}
    rule = {"fewest": FEWEST_PERIODS, "recent": RECENT_HORIZONS, "lost_after": LOST_AFTER}
    return {"count": len(table), "rows": rows, "step": step, **rule}


def _samples(model: DHGEEP, target: MetaPath, horizon: float | str) -> list[dict[str, Any]]:
    """For sources from busy to ordinary: the likeliest partner, and the likeliest new one."""
    graph, src_type, dst_type = model.graph, target[0].start, target[-1].end
    recent = step_matrix(graph, target[0], half_life=graph.clock.duration(horizon)).sum(axis=1)
    active = np.argsort(-recent, kind="stable")[: np.count_nonzero(recent)]
    places = np.unique((len(active) * np.geomspace(*BUSY, SAMPLE_SOURCES)).astype(int))
    sources = graph.id_column(src_type, active[places])
    lists = [
        model.predict(target, sources, top=1, new_only=own, horizon=horizon).assign(is_new=own) for own in (True, False)
    ]
    rows = pd.concat(lists).drop_duplicates(["src", "dst"]).sort_values(["src", "is_new"])
    return [
        {
            "src": graph.label(src_type, *graph.numbers(src_type, [row.src])),
            "dst": graph.label(dst_type, *graph.numbers(dst_type, [row.dst])),
            "is_new": row.is_new,
            "probability": row.probability,
            "reason": model.explain(row.src, row.dst, target).attrs["summary"],
        }
        for row in rows.itertuples()
    ]


def _target(model: DHGEEP, target: MetaPath, horizon: float | str) -> dict[str, Any]:
    graph = model.graph
    section: dict[str, Any] = {
        "name": graph.schema.spell(target),
        "src_type": target[0].start,
        "dst_type": target[-1].end,
    }
    section["samples"] = _samples(model, target, horizon)
    if held_out := backtest(model.fitted, target, horizon):
        table = held_out.evaluation.table
        precision = table[table.metric == "precision@10"]
        hits = 10 * precision.pivot(index="scorer", columns="links", values="value").reindex(list(RULES))
        hits = hits.filter(["all", "new"])
        section |= {
            "cut": wording.moment(graph, held_out.cut),
            "hits": hits,
            "rival": hits.iloc[1:, 0].max(),
            "is_clear": held_out.evaluation.facts["beats_baselines"],
            "asked": int(precision.queries.max()),
            "verdict": held_out.evaluation.verdict,
            "quality": figures.quality(table),
            "calibration": figures.calibration(held_out.calibration) if len(held_out.calibration) > 1 else None,
        }
    return section
