"""Tables 2 to 4 of the paper beside our figures. docs/evaluation.md says where the protocol is a reconstruction."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import pandas as pd
from torch import Tensor

from dhgeep import datasets
from dhgeep.embedding.schedule import Observer
from dhgeep.errors import InputError, listed
from dhgeep.evaluation import baselines
from dhgeep.evaluation.held_out import HeldOutLinks
from dhgeep.evaluation.static import LinkTask
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.model import DHGEEP


class RankingTable(NamedTuple):
    name: str
    target: str
    min_partners: int
    ks: tuple[int, int]
    published: dict[str, tuple[float, ...]]  # both precisions, then both recalls


LINK_TARGETS = {"aminer": "writes/^writes", "dblp": "writes/^writes", "yelp": "reviews/^reviews"}
TABLE_2 = {"aminer": (91.57, 88.85, 88.98), "dblp": (94.72, 91.67, 91.71), "yelp": (79.99, 72.41, 72.93)}
CUTS = {"aminer": 1984, "dblp": 1994}  # the years that hold the 80th percentile of co-author instances
RANKING_TABLES = (
    RankingTable(
        "3: co-author",
        "writes/^writes",
        10,
        (5, 10),
        {"aminer": (14.59, 13.65, 4.81, 7.68), "dblp": (11.94, 9.98, 3.67, 5.85)},
    ),
    RankingTable(
        "4: author-conference",
        "writes/published_in",
        4,
        (2, 4),
        {"aminer": (30.23, 24.07, 10.48, 16.29), "dblp": (4.56, 4.34, 1.61, 2.82)},
    ),
)
DEPARTURES = (
    "The paper's test pairs were not published, so these protocols are reconstructions, and a gap to its figures may "
    "be one of protocol. Table 2 deletes edges at random and classifies element-wise squared differences, where the "
    "paper's text also speaks of a chronological split and of their norm; its linked pairs come from the whole graph. "
    "The strict rows use only pairs that the deletion hid, and delete mirrored rows too. On Yelp, users are linked "
    "if they share a business: the data lacks the paper's friendships."
)


def reproduce(
    name: str, *, epochs: int = 100, seed: int = 0, device: str = "auto", progress: Observer = lambda progress: None
) -> pd.DataFrame:
    """In percent, by the embeddings alone. `stopped` has the paper's settings, stopped on validation data within
    `epochs`; `fixed` runs them all; `default` has our default settings.
    """
    if name not in TABLE_2:
        raise InputError(f"the paper has no data set {name!r}; choose from {listed(TABLE_2)}")
    default: dict[str, Any] = {"seed": seed, "device": device}
    fixed: dict[str, Any] = default | {"preset": "paper", "epochs": epochs}
    variants = {"stopped": fixed | {"validation": 0.1}, "fixed": fixed, "default": default}
    DHGEEP(**fixed)  # refuses bad settings before any training
    graph = datasets.load(name)
    tables = [*_link_tables(graph, name, variants, progress)]
    tables += _ranking_tables(graph, name, variants, progress) if name in CUTS else []
    return pd.concat(tables, ignore_index=True)


def _link_tables(
    graph: TemporalGraph, name: str, variants: dict[str, Any], progress: Observer
) -> Iterator[pd.DataFrame]:
    for strict in (False, True):
        task = LinkTask(graph, graph.schema.path(LINK_TARGETS[name]), strict, variants["default"]["seed"])
        columns = {variant: task.test.classify(table) for variant, table in _link_embeddings(task, variants, progress)}
        figures = 100 * pd.DataFrame(columns).rename_axis("metric")
        figures.insert(0, "paper", float("nan") if strict else TABLE_2[name])
        yield figures.reset_index().assign(table="2: links, strict" if strict else "2: links")


def _link_embeddings(task: LinkTask, variants: dict[str, Any], progress: Observer) -> Iterator[tuple[str, Tensor]]:
    """One run to the end serves for both the best epoch and the last."""
    last: list[Tensor] = []

    def validate(embeddings: Tensor) -> float:
        last[:] = [embeddings.clone()]
        return task.validate(embeddings)

    model = DHGEEP(**variants["fixed"], patience=variants["fixed"]["epochs"])
    yield "stopped", model.fit(task.graph, validate=validate, survival=False, progress=progress).fitted.embeddings
    yield "fixed", last[0]
    model = DHGEEP(**variants["default"])
    yield "default", model.fit(task.graph, validate=task.validate, survival=False, progress=progress).fitted.embeddings


def _ranking_tables(
    graph: TemporalGraph, name: str, variants: dict[str, Any], progress: Observer
) -> Iterator[pd.DataFrame]:
    history = graph.before(CUTS[name])
    models: dict[str, DHGEEP] = {}
    for table in RANKING_TABLES:
        target = graph.schema.path(table.target)
        for variant, settings in variants.items():
            if variant not in models or models[variant].settings.validation:  # else the target changes nothing
                models[variant] = DHGEEP(**settings).fit(history, [target], forecaster=False, progress=progress)
        scorers = {variant: model.scorer(target, "distance").full_scoring for variant, model in models.items()}
        scorers |= baselines.tuned(history, target)
        future = HeldOutLinks(graph, history, target, CUTS[name], min_partners=table.min_partners)
        metrics = [f"{metric}@{k}" for metric in ("precision", "recall") for k in table.ks]
        figures = future.measure(scorers, table.ks, ["all"])
        columns = {scorer: [100 * own["all"][metric].mean() for metric in metrics] for scorer, own in figures.items()}
        yield pd.DataFrame({"table": table.name, "metric": metrics, "paper": table.published[name]} | columns)
