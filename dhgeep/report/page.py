"""Gathers what the report shows, and fills in its template."""

import os
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from dhgeep._runtime.files import replacing
from dhgeep._runtime.versions import versions
from dhgeep.activity.counts import Present
from dhgeep.graph import schema
from dhgeep.graph.partners import step_matrix
from dhgeep.graph.split import usual_span
from dhgeep.links.plan import forecast_obstacle
from dhgeep.model import DHGEEP
from dhgeep.report import figures
from dhgeep.report.backtest import backtest
from dhgeep.report.inspection import inspect

SAMPLE_SOURCES = 3
MOST_RELATIONS = 4  # the busiest, where every relation is a target


def write_report(model: DHGEEP, file: str | os.PathLike[str], *, horizon: float | str | None = None) -> None:
    """`horizon`, for growth and calibration, is by default about a sixteenth of the history."""
    fitted, graph, ticks = model.fitted, model.graph, model.graph.ticks()
    validation = [epoch.validation for epoch in fitted.curve if epoch.validation is not None]
    omega, theta = (fitted.weights[f"intensity.{name}_logits"].softmax(0).tolist() for name in ("metapath", "hop"))
    content: dict[str, Any] = {
        "graph": graph,
        "data": inspect(graph),
        "settings": fitted.settings.model_dump(),
        "versions": versions(),
        "losses": figures.losses(fitted) if fitted.curve else None,
        "validation": figures.validation(validation) if validation else None,
        "map": figures.embedding_map(fitted),
        "omega": figures.weights([graph.schema.spell(path) for path in fitted.metapaths], omega),
        "theta": figures.weights([f"hop {hop + 1}" for hop in range(len(theta))], theta),
        "half_lives": figures.half_lives(fitted),
    }
    if Present.is_in(graph):
        if horizon is None:
            grain = Present.of(graph).grain
            horizon = graph.clock.write_duration(max(1, round(usual_span(graph.usual(ticks)) / 16 / grain)) * grain)
        outlook, length = model.forecast(horizon), graph.clock.duration(horizon)
        busiest = max((r for r, e in graph.edges.items() if e.time is not None), key=lambda r: len(graph.edges[r]))
        targets = [t for t in fitted.targets or [(schema.Step(busiest),)] if not forecast_obstacle(graph, t)]
        targets = targets[:MOST_RELATIONS] if fitted.all_targets else targets
        content |= {
            "horizon": graph.clock.show_duration(length),
            "outlook": outlook,
            "growth": figures.growth(fitted, outlook, length),
            "targets": [_target(model, target, horizon) for target in targets],
        }
    templates = jinja2.Environment(loader=jinja2.PackageLoader("dhgeep.report", "."), autoescape=True)
    with replacing(Path(file)) as partial:
        partial.write_text(templates.get_template("page.html").render(content), encoding="utf-8")


def _target(model: DHGEEP, target: schema.MetaPath, horizon: float | str) -> dict[str, Any]:
    graph = model.graph
    recent = step_matrix(graph, target[0], half_life=graph.clock.duration(horizon)).sum(axis=1)
    sources = graph.names(target[0].start, np.argsort(-recent, kind="stable")[:SAMPLE_SOURCES])
    samples = model.predict(target, sources, top=2, horizon=horizon).to_dict("records")
    for sample in samples:
        sample["paths"] = model.explain(sample["src"], sample["dst"], target, top=2).to_dict("records")
    section = {"name": graph.schema.spell(target), "samples": samples}
    if held_out := backtest(model.fitted, target, horizon):
        section |= {
            "cut": graph.clock.show_one(held_out.cut),
            "verdict": held_out.evaluation.verdict,
            "quality": figures.quality(held_out.evaluation.table),
            "calibration": figures.calibration(held_out.calibration) if len(held_out.calibration) else None,
        }
    return section
