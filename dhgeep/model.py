"""DHGEEP, the one object that users hold."""

from __future__ import annotations

import os
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any, overload

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dhgeep.errors import DhgeepError, DivergenceError, InputError
from dhgeep.fitted import Fitted
from dhgeep.fitting import Fit
from dhgeep.graph.schema import Path, PathLike
from dhgeep.graph.temporal import Ids, TemporalGraph
from dhgeep.native import choose_device
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.ops.arguments import within
from dhgeep.ranking import Distance, Ranking
from dhgeep.settings import Settings
from dhgeep.storage import saved
from dhgeep.storage.export import export
from dhgeep.training.schedule import Observer, Validation

File = str | os.PathLike[str]


class DHGEEP:
    """`DHGEEP("paper", epochs=10)` is a preset with some of its `Settings` changed."""

    def __init__(self, preset: str = "default", *, device: str | torch.device = "auto", **settings: Any) -> None:
        self.settings = Settings.of(preset, **settings)
        self.device = choose_device(device)
        self._fitted: Fitted | None = None
        self._rankings: dict[Path, Ranking] = {}

    @property
    def is_fitted(self) -> bool:
        return self._fitted is not None

    @property
    def fitted(self) -> Fitted:
        if self._fitted is None:
            raise DhgeepError("the model is not trained yet: call fit or load")
        return self._fitted

    @property
    def graph(self) -> TemporalGraph:
        return self.fitted.graph

    def _adopt(self, fitted: Fitted | None) -> DHGEEP:
        self._fitted, self._rankings = fitted, {}
        return self

    def fit(
        self,
        graph: TemporalGraph,
        targets: Sequence[PathLike] | str = (),
        *,
        metapaths: Sequence[PathLike] | str = (),
        progress: Observer = lambda progress: None,
        validate: Validation | None = None,
        intensity: HawkesIntensity | None = None,
    ) -> DHGEEP:
        """Trains from the start. `targets` are the paths that will be predicted.

        `validate` replaces the figure that training stops on. If training diverges or is interrupted, a model
        that was trained before stays as it was, and one that was not keeps the last good epoch.
        """
        if not isinstance(graph, TemporalGraph):
            raise InputError(f"fit takes a TemporalGraph, got {type(graph).__name__}: see its from_events and from_dgl")
        paths = graph.schema.paths
        fit = Fit(graph, self.settings, paths(metapaths), paths(targets), self.device, validate, intensity)
        try:
            fit.run(progress)
        except (DivergenceError, KeyboardInterrupt):
            self._adopt(self._fitted or fit.result())
            raise
        return self._adopt(fit.result())

    @overload
    def embeddings(self) -> dict[str, Tensor]: ...
    @overload
    def embeddings(self, node_type: str, ids: Ids | None = None) -> Tensor: ...
    def embeddings(self, node_type: str | None = None, ids: Ids | None = None) -> Tensor | dict[str, Tensor]:
        """A copy of one type's embeddings in the order of `graph.ids`, or of the given ids; or all, by type."""
        if node_type is None:
            return {node_type: self.embeddings(node_type) for node_type in self.graph.counts}
        self.graph.schema.check_type(node_type)
        table = self.fitted.embeddings[self.graph.rows[node_type]]
        return table.clone() if ids is None else table[self.graph.numbers(node_type, ids)]

    def predict(self, target: PathLike, sources: Ids | None = None, **options: Any) -> pd.DataFrame:
        """The likeliest partners of each source, as src, rank, dst_type, dst, score. See `predict_batches`."""
        return pd.concat(self.predict_batches(target, sources, **options), ignore_index=True)

    def predict_batches(
        self,
        target: PathLike,
        sources: Ids | None = None,
        *,
        top: int = 10,
        new_only: bool = False,
        scorer: str = "distance",
    ) -> Iterator[pd.DataFrame]:
        """As `predict`, in bounded memory. By default every node of the target's first type is a source."""
        path = self.graph.schema.path(target)
        if scorer != "distance":
            raise InputError(f"scorer must be distance, got {scorer!r}")
        ranking = self._rankings.setdefault(path, Ranking(self.graph, path))
        numbers = (
            np.arange(self.graph.counts[ranking.src_type])
            if sources is None
            else pd.unique(self.graph.numbers(ranking.src_type, sources))
        )
        return ranking.batches(
            Distance(self.graph, self.fitted.embeddings, path), numbers, within("top", top, 1, 2**31 - 1), new_only
        )

    def export(self, file: File) -> None:
        """Writes the embeddings as .parquet, as word2vec text (.txt, .vec) or for NumPy (.npz, .npy)."""
        export(saved.node_table(self.graph), self.fitted.embeddings.cpu().numpy(), pathlib.Path(file))

    def save(self, folder: File, *, overwrite: bool = False) -> None:
        """Replaces a model only with `overwrite`, and anything else never."""
        saved.save(self.fitted, pathlib.Path(folder), overwrite)

    @classmethod
    def load(cls, folder: File, *, device: str | torch.device = "auto") -> DHGEEP:
        fitted = saved.load(pathlib.Path(folder), choose_device(device))
        return cls(device=device, **fitted.settings.model_dump())._adopt(fitted)
