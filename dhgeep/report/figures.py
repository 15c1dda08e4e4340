"""The report's figures. Each comes back as SVG in a data URL."""

import base64
import functools
import io
import warnings
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec

import matplotlib as mpl
import numpy as np
import pandas as pd
import pyarrow.compute as pc
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter
from sklearn.manifold import TSNE
from torch.nn.functional import normalize

from dhgeep.activity.counts import Present, RunningCount
from dhgeep.activity.forecast import ActivityForecast
from dhgeep.errors import printable
from dhgeep.graph.wording import moment
from dhgeep.ops.count import degrees
from dhgeep.pipeline.fitted import Fitted

MAPPED_NODES, FEWEST_MAPPED = 800, 12
LONGEST_LABEL = 32  # characters
LETTER, LINE = 0.0088, 0.075  # the room for each, as shares of the map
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


def figure(width: float = 5, height: float = 3.1) -> Callable[[Callable[Concatenate[Axes, P], None]], Callable[P, str]]:
    def decorate(draw: Callable[Concatenate[Axes, P], None]) -> Callable[P, str]:
        @functools.wraps(draw)
        def render(*arguments: P.args, **options: P.kwargs) -> str:
            with mpl.rc_context(STYLE), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text, in its own fonts
                canvas, svg = Figure(figsize=(width, height), layout="constrained"), io.BytesIO()
                draw(canvas.subplots(), *arguments, **options)
                canvas.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
            return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()

        return render

    return decorate


def _short(name: str, most: int = 44) -> str:
    name = printable(name)
    return name if len(name) <= most else name[: most - 1] + "…"


@figure()
def training(axes: Axes, fitted: Fitted) -> None:
    """The validation figure, or without one the loss."""
    scores = [epoch.validation for epoch in fitted.curve if epoch.validation is not None]
    values = scores if len(scores) > 1 else [epoch.losses["total"] for epoch in fitted.curve]
    axes.plot(range(1, len(values) + 1), values, marker=".")
    if values is scores:
        axes.plot(np.argmax(scores) + 1, max(scores), "o", label="kept")
        axes.legend()
    axes.set(xlabel="epoch", ylabel="NDCG@10 by distance, on later events" if values is scores else "loss")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))


@figure()
def quality(axes: Axes, table: pd.DataFrame) -> None:
    rows = table[table.metric == "ndcg@10"]
    for place, (scorer, own) in enumerate(rows.groupby("scorer", sort=False)):
        errors = [(own.value - own.low).clip(0), (own.high - own.value).clip(0)]
        axes.bar(np.arange(len(own)) + 0.17 * (place - 2), own.value, 0.15, yerr=errors, label=scorer)
    axes.set_xticks(range(rows.links.nunique()), [f"{links} links" for links in rows.links.unique()])
    axes.set_ylabel("NDCG@10")
    axes.legend(ncols=5, loc="lower center", bbox_to_anchor=(0.5, 1), columnspacing=0.8, handlelength=1)


@figure()
def calibration(axes: Axes, bins: pd.DataFrame) -> None:
    top = 1.1 * float(bins.to_numpy(float).max())
    axes.plot([0, top], [0, top], color="0.7", linestyle="--")
    axes.plot(bins.probability, bins.linked, marker="o")
    axes.set(xlabel="predicted chance", ylabel="share that linked")
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def embedding_map(fitted: Fitted, node_type: str) -> str | None:
    """Of the type's busiest nodes; None where they are too few to show anything."""
    graph = fitted.graph
    degree = degrees(graph.index(), graph.end, graph.rows[node_type]).numpy()
    nodes = np.argsort(-degree, kind="stable")[: min(MAPPED_NODES, np.count_nonzero(degree))]
    if len(nodes) < FEWEST_MAPPED or fitted.settings.dim < 2:
        return None
    vectors = normalize(fitted.embeddings[graph.rows[node_type]][nodes]).cpu().numpy()
    points = TSNE(perplexity=min(30, len(nodes) / 4), max_iter=400, random_state=0).fit_transform(vectors)
    names, ids = graph.attributes.names(node_type, nodes), graph.ids[node_type].take(nodes)
    return _labelled_points(points, degree[nodes], (pc.coalesce(names, ids) if names else ids).to_pylist())


@figure(10, 6)
def _labelled_points(axes: Axes, points: np.ndarray, sizes: np.ndarray, labels: list[str]) -> None:
    """The earlier ones are labelled, wherever there is room."""
    points = (points - points.min(0)) / np.ptp(points, axis=0).clip(min=1e-9)
    areas, boxes = 8 + 60 * sizes / sizes.max(), np.empty((0, 3))
    axes.scatter(points[:, 0], points[:, 1], s=areas, color="C0", alpha=0.3, linewidths=0)
    for (x, y), area, label in zip(points, areas, (_short(own, LONGEST_LABEL) for own in labels), strict=True):
        half = LETTER * (len(label) + 3) / 2
        if not ((np.abs(boxes[:, 0] - x) < boxes[:, 2] + half) & (np.abs(boxes[:, 1] - y) < LINE)).any():
            boxes = np.vstack([boxes, [x, y, half]])
            axes.scatter(x, y, s=area, color="C0", linewidths=0)
            axes.annotate(label, (x, y), (0, 5), textcoords="offset points", ha="center", fontsize=7.5)
    axes.set(xlim=(-0.13, 1.13), ylim=(-0.03, 1.05))
    axes.set_axis_off()


@figure()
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
    axes.xaxis.set_major_locator(MaxNLocator(3, integer=True))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda back, _: moment(graph, present.now + int(back * horizon))))
    axes.set(ylabel="new events", ylim=0)
    axes.yaxis.set_major_formatter("{x:,g}")
    axes.legend(lines, map(_short, rows.relation))
