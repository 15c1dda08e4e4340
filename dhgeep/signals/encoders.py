"""Attributes as vectors of length 1, whose inner product says how alike two nodes are. No event goes into them."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp
import torch
from torch import Tensor

from dhgeep.graph.attributes import cell_hashes, kind_of
from dhgeep.io.cells import TEXT, as_text
from dhgeep.io.kinds import LABELS, NUMBERS, VECTORS, as_lists, vector_length

Kind = Literal["number", "vector", "category", "list", "text"]

PRINCIPAL, RANDOM = 32, 128  # the axes to which a wider encoding is reduced
KNOTS = 8
MOST_TERMS = 20_000
MOST_FITTED = 200_000  # nodes
_WORD = r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+"  # Chinese and Japanese have no spaces


class Encoder(NamedTuple):
    """What scikit-learn's encoders have fitted, as plain data. They are imported late, since that is slow."""

    kind: Kind
    terms: Sequence[str]  # words or labels; for whole numbers, which may be codes, those that recur
    weights: Tensor  # the terms' inverse document frequencies
    landmarks: Tensor  # float64: a number's knots, or the mean of the vectors
    axes: Tensor  # [width, PRINCIPAL + RANDOM], or empty

    @classmethod
    def fit(cls, column: pa.Array, rng: np.random.Generator) -> "Encoder":
        kind: Any = kind_of(column)
        cells = column.drop_null()
        cells = cells.take(np.sort(rng.permutation(len(cells))[:MOST_FITTED]))
        terms, weights, landmarks = [], np.empty(0), np.empty(0)
        if kind == "vector":
            known = np.ma.masked_invalid(_matrix(cells))
            landmarks = known.mean(0).filled(0)
        elif kind == "number":
            landmarks = np.unique(np.quantile(cells.to_numpy(), np.linspace(0, 1, KNOTS), method="lower"))
        if kind != "vector" and _has_terms(cells, kind):
            vectorizer = _vectorizer(kind, max_features=MOST_TERMS).fit(_documents(cells, kind))
            terms, weights = vectorizer.get_feature_names_out().tolist(), vectorizer.idf_
        encoder = cls(kind, terms, torch.tensor(weights).float(), torch.tensor(landmarks).double(), torch.empty(0))
        return encoder._replace(axes=_axes(encoder._wide(cells), rng))

    @property
    def width(self) -> int:
        return self.axes.shape[1] if len(self.axes) else max(1, len(self.terms) + len(self.landmarks))

    def fits(self, column: pa.Array) -> bool:
        kind = {"number": NUMBERS, "vector": VECTORS}.get(self.kind, LABELS)
        return column.type == kind and (kind != VECTORS or vector_length(column) in (0, len(self.landmarks)))

    def limited_to(self, column: pa.Array) -> "Encoder":
        """Without the words and labels that no cell has, such as a surname. Their places stay, and match nothing."""
        words = _vectorizer(self.kind).build_analyzer() if self.terms else None
        used = {term for own in _documents(column.drop_null(), self.kind) for term in words(own)} if words else ()
        return self._replace(terms=[own if own in used else f"\0{place}" for place, own in enumerate(self.terms)])

    def __call__(self, column: pa.Array) -> Tensor:
        """[nodes, width]; zeros where nothing is known."""
        table, rows = torch.zeros((len(column), self.width)), np.flatnonzero(column.is_valid())
        for first in range(0, len(rows), MOST_FITTED):
            cells = column.take(part := rows[first : first + MOST_FITTED])
            _, distinct, which = np.unique(cell_hashes(cells), return_index=True, return_inverse=True)
            wide = self._wide(cells.take(distinct))
            narrow = wide @ self.axes.numpy() if len(self.axes) else wide.toarray() if sp.issparse(wide) else wide
            table[part] = torch.nn.functional.normalize(torch.from_numpy(narrow).float())[which]
        return table

    def _wide(self, cells: pa.Array) -> Any:
        from sklearn.preprocessing import SplineTransformer, normalize

        landmarks, parts = self.landmarks.numpy(), []
        if self.kind == "vector":
            return normalize(np.nan_to_num(_matrix(cells) - landmarks))
        if len(landmarks) > 1:  # on the scale of the knots' ranks, which no skew upsets
            knots = np.arange(len(landmarks), dtype=float)
            spline = SplineTransformer(degree=1, knots=knots[:, None]).fit(knots[:, None])
            parts.append(sp.csr_array(normalize(spline.transform(np.interp(cells, landmarks, knots)[:, None]))))
        elif len(landmarks) == 1 or not self.terms:
            parts.append(sp.csr_array(np.ones((len(cells), 1))))
        if self.terms:
            vectorizer = _vectorizer(self.kind, vocabulary=self.terms)
            vectorizer.idf_ = self.weights.numpy()
            parts.append(vectorizer.transform(_documents(cells, self.kind)))
        return normalize(sp.hstack(parts, format="csr"))


def _matrix(vectors: pa.Array) -> np.ndarray:
    return vectors.flatten().to_numpy(zero_copy_only=False).reshape(-1, vector_length(vectors))


def _has_terms(cells: pa.Array, kind: Kind) -> bool:
    if kind == "number":
        return not (cells.to_numpy() % 1).any() and 2 < len(cells.unique()) <= len(cells) / 3
    return kind != "text" or pc.any(pc.match_substring_regex(cells.flatten(), r"[\pL\pN]")).as_py()


def _documents(cells: pa.Array, kind: Kind) -> list[Any]:
    if cells.type == NUMBERS:
        cells = as_lists(as_text(cells), np.ones(len(cells), int))
    return (pc.binary_join(cells, pa.scalar(" ", TEXT)) if kind == "text" else cells).to_pylist()


def _vectorizer(kind: Kind, **options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer

    if kind == "text":
        return TfidfVectorizer(token_pattern=_WORD, lowercase=True, binary=True, **options)
    return TfidfVectorizer(analyzer=lambda labels: list(map(str.casefold, labels)), binary=True, **options)


def _axes(wide: Any, rng: np.random.Generator) -> Tensor:
    """The principal axes keep what many nodes share. A random projection of the rest keeps a rare word's match."""
    from sklearn.utils.extmath import randomized_svd

    if wide.shape[1] <= PRINCIPAL + RANDOM:
        return torch.empty(0)
    principal = randomized_svd(wide, min(PRINCIPAL, wide.shape[0]), n_iter=4, random_state=0)[2].T
    random = rng.standard_normal((wide.shape[1], RANDOM)) / RANDOM**0.5
    return torch.from_numpy(np.hstack([principal, random - principal @ (principal.T @ random)])).float()
