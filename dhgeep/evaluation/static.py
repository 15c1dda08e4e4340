"""Tasks without time, solved by logistic regression on the embeddings: link prediction and node classification."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from dhgeep.embedding.schedule import Observer
from dhgeep.errors import InputError
from dhgeep.evaluation.chronological import untrained
from dhgeep.graph.mirrors import find_mirrors, id_pairs
from dhgeep.graph.partners import Partners
from dhgeep.graph.schema import MetaPath, MetaPathLike, flipped, is_cyclic
from dhgeep.graph.sparse import batches
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.tables import TableSource, read_text_columns
from dhgeep.model import DHGEEP

HIDDEN = 0.25
PAIRS = 25_000  # linked, and as many unlinked
VALIDATION = 1 / 6  # of all pairs
FEWEST_PAIRS = 60
MOST_LISTED = 1 << 26  # linked pairs to choose from; past that, those of a sample of the sources


class Pairs(NamedTuple):
    src: np.ndarray  # rows of the embeddings
    dst: np.ndarray
    linked: np.ndarray

    def classify(self, embeddings: Tensor, fitted_share: float = 0.2) -> dict[str, float]:
        """Fits to the element-wise squared difference of some pairs, and measures on the others."""
        features = (embeddings[self.src] - embeddings[self.dst]).square().cpu().numpy()
        x, x_test, y, y_test = train_test_split(
            features, self.linked, train_size=fitted_share, stratify=self.linked, random_state=0
        )
        margin = _classifier().fit(x, y).decision_function(x_test)
        return {
            "auc": float(metrics.roc_auc_score(y_test, margin)),
            "f1": float(metrics.f1_score(y_test, margin > 0)),
            "accuracy": float(metrics.accuracy_score(y_test, margin > 0)),
        }


def _classifier() -> Any:
    return make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))


class LinkTask:
    """Deletes a quarter of the target's first relation, and samples linked and unlinked pairs.

    If `strict`, the linked pairs are those that the deletion really hid, and every row that repeats a deleted
    one goes too. Otherwise they come from the whole graph, so that training has seen most of them.
    """

    def __init__(self, graph: TemporalGraph, target: MetaPath, strict: bool, seed: int) -> None:
        rng, relation = np.random.default_rng(seed), target[0].relation
        hidden = {relation: rng.random(len(graph.edges[relation].src)) < HIDDEN}
        if strict:
            mirrors = [r for group in find_mirrors(graph.ids, graph.edges) if relation in group for r in group]
            keys = id_pairs(graph.ids, {r: graph.edges[r] for r in (relation, *mirrors)})
            distinct = np.unique(keys[relation])
            gone = distinct[rng.random(len(distinct)) < HIDDEN]
            hidden = {r: np.isin(own, gone) for r, own in keys.items()}
        self.graph = graph.keeping({r: ~mask for r, mask in hidden.items()}, renumber=False)

        whole, wanted = Partners(graph, target), round(PAIRS / (1 - VALIDATION))
        linked = _linked(whole, Partners(self.graph, target) if strict else None, wanted, rng)
        unlinked = _unlinked(whole, len(linked), rng)
        count = min(len(linked), len(unlinked))
        if count < FEWEST_PAIRS:
            raise InputError(f"link prediction needs {FEWEST_PAIRS} linked and unlinked pairs, and found {count}")
        first_rows = [graph.rows[target[0].start].start, graph.rows[target[-1].end].start]

        def pairs(part: slice) -> Pairs:
            both = np.concatenate([linked[part], unlinked[part]]) + first_rows
            return Pairs(both[:, 0], both[:, 1], np.arange(len(both)) < len(both) // 2)

        held_out = round(count * VALIDATION)
        self.validation, self.test = pairs(slice(held_out)), pairs(slice(held_out, count))

    def validate(self, embeddings: Tensor) -> float:
        return self.validation.classify(embeddings, 0.5)["auc"]


def _linked(whole: Partners, visible: Partners | None, wanted: int, rng: np.random.Generator) -> np.ndarray:
    """[pairs, 2], uniformly from those that `whole` joins and `visible` does not."""
    sources, kept, priority = whole.starters(), np.empty((0, 2), np.int64), np.empty(0)
    if (share := MOST_LISTED / whole.most_partners.sum().clip(1)) < 1:
        sources = sources[rng.random(len(sources)) < share]
    is_mutual = whole.path == flipped(whole.path)
    for part in batches(whole.most_partners[sources]):
        partners = whole.of(sources[part])
        row, dst = (partners if visible is None else partners > visible.of(sources[part])).nonzero()
        found = np.column_stack([sources[part][row], dst])
        found = found[found[:, 0] < found[:, 1]] if is_mutual else found
        kept, priority = np.concatenate([kept, found]), np.concatenate([priority, rng.random(len(found))])
        if len(kept) > wanted:
            best = np.argpartition(priority, wanted)[:wanted]
            kept, priority = kept[best], priority[best]
    return kept[np.argsort(priority)]


def _unlinked(whole: Partners, wanted: int, rng: np.random.Generator) -> np.ndarray:
    sizes = (whole.steps[0].shape[0], whole.steps[-1].shape[1])
    pairs = rng.permutation(np.unique(rng.integers(sizes, size=(3 * wanted, 2)), axis=0))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]] if is_cyclic(whole.path) else pairs
    return pairs[~whole.joins(*pairs.T)][:wanted]


def _over_seeds(run: Callable[[DHGEEP], dict[str, float]], models: Sequence[DHGEEP]) -> pd.DataFrame:
    return pd.DataFrame([{"seed": model.settings.seed} | run(model) for model in models])


def evaluate_links(
    graph: TemporalGraph,
    target: MetaPathLike,
    *,
    strict: bool = True,
    seeds: Sequence[int] | None = None,
    metapaths: Sequence[MetaPathLike] = (),
    progress: Observer = lambda progress: None,
    **settings: Any,
) -> pd.DataFrame:
    """A row for each seed: AUC, F1 and accuracy on the pairs of a `LinkTask`. Training stops on pairs of its own."""

    def run(model: DHGEEP) -> dict[str, float]:
        task = LinkTask(graph, graph.schema.path(target), strict, model.settings.seed)
        validate = task.validate if model.settings.validation else None
        model.fit(task.graph, metapaths=metapaths, validate=validate, survival=False, progress=progress)
        return task.test.classify(model.fitted.embeddings) | {"pairs": len(task.test.src)}

    return _over_seeds(run, untrained(seeds, settings))


def evaluate_classes(
    graph: TemporalGraph,
    labels: TableSource,
    *,
    seeds: Sequence[int] | None = None,
    metapaths: Sequence[MetaPathLike] = (),
    progress: Observer = lambda progress: None,
    **settings: Any,
) -> pd.DataFrame:
    """A row for each seed, from `labels` with the columns node_type, id and label: 80% fit and 20% test.

    `majority` is the accuracy of always naming the commonest class.
    """
    rows, classes = _read_labels(graph, labels)

    def run(model: DHGEEP) -> dict[str, float]:
        model.fit(graph, metapaths=metapaths, survival=False, progress=progress)
        split = partial(train_test_split, test_size=0.2, random_state=model.settings.seed % 2**32)
        x, x_test, y, y_test = split(model.fitted.embeddings[rows].cpu().numpy(), classes)
        if len(set(y)) < 2:
            raise InputError("classification needs more labelled nodes of a second class")
        predicted = _classifier().fit(x, y).predict(x_test)
        return {
            "accuracy": float(metrics.accuracy_score(y_test, predicted)),
            "macro_f1": float(metrics.f1_score(y_test, predicted, average="macro")),
            "majority": float(np.mean(y_test == np.bincount(y).argmax())),
            "nodes": len(y_test),
        }

    return _over_seeds(run, untrained(seeds, settings))


def _read_labels(graph: TemporalGraph, source: TableSource) -> tuple[np.ndarray, np.ndarray]:
    labels = read_text_columns(source, ["node_type", "id", "label"]).drop_duplicates()
    labels["row"] = -1
    for node_type, own in labels.groupby("node_type"):
        labels.loc[own.index, "row"] = graph.numbers(node_type, own.id) + graph.rows[node_type].start
    if (twice := labels.row.duplicated()).any():
        raise InputError(f"the {labels.node_type[twice].iloc[0]} {labels.id[twice].iloc[0]!r} has two different labels")
    if len(labels) < 10 or labels.label.nunique() < 2:
        raise InputError("classification needs ten or more labelled nodes, of two or more classes")
    labels = labels.sort_values("row")
    return labels.row.to_numpy(copy=True), pd.factorize(labels.label, sort=True)[0]
