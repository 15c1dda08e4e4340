"""The report's figures. Each comes back as SVG in a data URL."""

import base64
import functools
import io
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter
from sklearn.manifold import TSNE
from torch.nn.functional import softplus

from dhgeep.activity.counts import Present, RunningCount
from dhgeep.activity.forecast import ActivityForecast
from dhgeep.errors import printable
from dhgeep.ops.count import degrees
from dhgeep.pipeline.fitted import Fitted

MAPPED_NODES = 1200
MOST_LINES = 6
PAST_HORIZONS = 24
STYLE: Any = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "dhgeep",
    "text.parse_math": False,  # names are the user's text, dollar signs and all
}

P = ParamSpec("P")


def figure(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, str]:
    @functools.wraps(draw)
    def render(*arguments: P.args, **options: P.kwargs) -> str:
        with mpl.rc_context(STYLE):
            canvas, svg = Figure(figsize=(5, 3.1), layout="constrained"), io.BytesIO()
            draw(canvas.subplots(), *arguments, **options)
            canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

    return render


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= 44 else name[:43] + "…"


@figure
def losses(axes: Axes, fitted: Fitted) -> None:
    epochs = np.arange(1, len(fitted.curve) + 1)
    for name in ("semantic", "node", "graph"):
        if any(values := [epoch.losses[name] for epoch in fitted.curve]):
            axes.plot(epochs, values, marker=".", label=name)
    if later := [number for number, epoch in zip(epochs, fitted.curve, strict=True) if epoch.stage]:
        axes.axvspan(later[0] - 0.5, later[-1] + 0.5, color="0.93", label="later events")
    axes.set(xlabel="epoch", ylabel="loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(ncols=5, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=0.8, handlelength=1)


@figure
def validation(axes: Axes, figures: list[float]) -> None:
    axes.plot(range(1, len(figures) + 1), figures, marker=".")
    axes.plot(np.argmax(figures) + 1, max(figures), "o")
    axes.set(xlabel="epoch", ylabel="NDCG@10 by distance")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


@figure
def quality(axes: Axes, table: pd.DataFrame) -> None:
    rows = table[table.metric == "ndcg@10"]
    for place, (scorer, own) in enumerate(rows.groupby("scorer", sort=False)):
        errors = [(own.value - own.low).clip(0), (own.high - own.value).clip(0)]
        axes.bar(np.arange(len(own)) + 0.17 * (place - 2), own.value, 0.15, yerr=errors, label=scorer)
    axes.set_xticks(range(rows.links.nunique()), [f"{links} links" for links in rows.links.unique()])
    axes.set_ylabel("NDCG@10")
    axes.legend(ncols=5, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=0.8, handlelength=1)


@figure
def calibration(axes: Axes, bins: pd.DataFrame) -> None:
    top = 1.1 * float(bins.to_numpy(float).max())
    axes.plot([0, top], [0, top], color="0.7", linestyle="--")
    axes.plot(bins.probability, bins.linked, marker="o")
    axes.set(xlabel="predicted chance", ylabel="share that linked")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


@figure
def embedding_map(axes: Axes, fitted: Fitted) -> None:
    graph, degree = fitted.graph, degrees(fitted.graph.index(), fitted.graph.end).numpy()
    types = sorted(graph.counts, key=lambda kind: -graph.counts[kind])[:MOST_LINES]
    chosen = [
        graph.rows[kind].start + np.argsort(-degree[graph.rows[kind]], kind="stable")[: MAPPED_NODES // len(types)]
        for kind in types
    ]
    vectors = fitted.embeddings[np.concatenate(chosen)].cpu().numpy()
    points = np.pad(vectors, ((0, 0), (0, 1)))[:, :2]
    if len(vectors) > 10 and vectors.shape[1] > 2:
        points = TSNE(perplexity=min(30, len(vectors) / 4), max_iter=400, random_state=0).fit_transform(vectors)
    parts = np.split(points, np.cumsum([len(rows) for rows in chosen])[:-1])
    dots = [axes.scatter(part[:, 0], part[:, 1], s=6, alpha=0.7, linewidths=0) for part in parts]
    axes.set_axis_off()
    axes.legend(dots, map(_short, types), markerscale=2, loc="center left", bbox_to_anchor=(1, 0.5))


@figure
def weights(axes: Axes, names: list[str], values: list[float]) -> None:
    axes.barh(range(len(names)), values, 0.6, tick_label=list(map(_short, names)))
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))


@figure
def half_lives(axes: Axes, fitted: Fitted) -> None:
    graph = fitted.graph
    ticks = np.log(2) * fitted.axis.unit / softplus(fitted.weights["raw_decay"][:, 0]).cpu().numpy().clip(1e-9)
    types = [kind for kind, count in graph.counts.items() if count][:12]
    spans = np.array([np.quantile(ticks[graph.rows[kind]], [0.05, 0.5, 0.95]) for kind in types])
    axes.errorbar(spans[:, 1], range(len(types)), xerr=np.abs(spans[:, ::2] - spans[:, 1:2]).T, fmt="o", capsize=3)
    axes.set_yticks(range(len(types)), map(_short, types))
    axes.margins(y=0.3)
    axes.xaxis.set_major_locator(MaxNLocator(5))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: graph.clock.show_duration(max(0, value))))


@figure
def growth(axes: Axes, fitted: Fitted, outlook: ActivityForecast, horizon: float) -> None:
    graph, present = fitted.graph, Present.of(fitted.graph)
    past = max(1, min(PAST_HORIZONS, int((present.now - present.first) // horizon)))
    times = {
        graph.schema.name(relation): edges.time for relation, edges in graph.edges.items() if edges.time is not None
    }
    rows, lines = outlook.growth.nlargest(MOST_LINES, "expected"), []
    for name, expected, low, high in rows.to_numpy():
        counts = np.diff(RunningCount(times[name], present).by(horizon * np.arange(-past, 1)))
        lines += axes.plot(range(-past, 0), counts, marker=".")
        axes.plot([-1, 0], [counts[-1], expected], linestyle=":", color=lines[-1].get_color())
        axes.errorbar(
            0, expected, [[expected - low], [high - expected]], fmt="o", color=lines[-1].get_color(), capsize=3
        )
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda back, _: str(graph.clock.show_one(present.now + int(back * horizon)))[:10])
    )
    axes.set(ylabel="new events", ylim=0)
    axes.legend(lines, map(_short, rows.relation))
