"""DHGEEP, the one object that users hold."""

from __future__ import annotations

import pathlib
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, overload

import pandas as pd
import torch
from torch import Tensor

from dhgeep.activity.forecast import ActivityForecast, counted_step
from dhgeep.distributed.group import ALONE, Group
from dhgeep.embedding.schedule import Observer, Validation
from dhgeep.errors import DhgeepError, DivergenceError, InputError
from dhgeep.graph.merge import followed_by
from dhgeep.graph.schema import MetaPath, MetaPathLike
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.bounds import Time
from dhgeep.io.cells import Ids, ids_as_text
from dhgeep.io.tables import File, TableSource, read_text_columns
from dhgeep.links.explain import explain
from dhgeep.links.later import LaterEvents
from dhgeep.links.replay import Replay
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.ops.arguments import check_range
from dhgeep.ops.placement import FEWEST_ASKED, FEWEST_TRAINED, choose_device
from dhgeep.pipeline.arrivals import Later, NodeTables, read_arrivals, read_history
from dhgeep.pipeline.fitted import Fitted
from dhgeep.pipeline.fitting import Fit
from dhgeep.pipeline.prediction import Predictor, Predictors
from dhgeep.pipeline.sessions import SessionPredictor
from dhgeep.pipeline.updating import updated
from dhgeep.ranking.scorer import Scorer
from dhgeep.settings import Settings
from dhgeep.storage import saved
from dhgeep.storage.export import export

MOST_ROWS = 200_000_000


class DHGEEP:
    """`DHGEEP("paper", epochs=10)` is a preset with some of its `Settings` changed."""

    def __init__(self, preset: str = "default", *, device: str | torch.device = "auto", **settings: Any) -> None:
        self.settings = Settings.of(preset, **settings)
        self._device = device if device == "auto" else choose_device(device)
        self._fitted: Fitted | None = None
        self._predictors: Predictors | None = None
        self._intensity: HawkesIntensity | None = None
        self._updating = threading.Lock()
        self._stored: saved.Version | None = None  # what it was loaded from, or last saved as
        self._is_updated = False  # since then

    def __getstate__(self) -> dict[str, Any]:
        """Without caches, and like a saved model without the user's own functions."""
        return vars(self) | {"_predictors": None, "_intensity": None, "_updating": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _updating=threading.Lock())

    @property
    def device(self) -> torch.device:
        """Where it computes. With `auto`, that is settled by the graph that it is fitted to or loaded with."""
        return self._fitted.embeddings.device if self._fitted else choose_device(self._device)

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
        self._fitted, self._predictors = fitted, None
        return self

    def fit(
        self,
        graph: TemporalGraph,
        targets: Sequence[MetaPathLike] | str = (),
        *,
        all_targets: bool = False,
        metapaths: Sequence[MetaPathLike] | str = (),
        valid: TemporalGraph | None = None,
        forecaster: bool = True,
        survival: bool = True,
        validate: Validation | None = None,
        intensity: HawkesIntensity | None = None,
        checkpoints: File | None = None,
        checkpoint_every: float = 10,
        resume: bool = False,
        group: Group = ALONE,
        progress: Observer = lambda progress: None,
    ) -> DHGEEP:
        """Trains the embeddings; a forecaster for the `targets`, or with `all_targets` for every timed relation in both
        directions; and the survival model, for horizons. `survival=False` leaves out the last, and `forecaster=False`
        both: they are then fitted when first asked for, and not saved.

        `valid` holds later events, which training stops on and then takes in; by default it uses the graph's latest.
        `validate` replaces the figure that the embeddings stop on. `checkpoints` is a folder, written at the end of an
        epoch every so many seconds. In a `group`, the leader ends up with the model.

        If training diverges or is interrupted, a model that was trained before stays as it was, and one that
        was not keeps its last good epoch.
        """
        if not isinstance(graph, TemporalGraph):
            raise InputError(f"fit takes a TemporalGraph, got {type(graph).__name__}: see its from_events and from_dgl")
        if resume and checkpoints is None:
            raise InputError("resume needs the folder of the checkpoints")
        if all_targets and targets:
            raise InputError("name the targets, or ask for all of them, but not both")
        graph, valid_from = (graph, None) if valid is None else followed_by(graph, valid, "validation")
        paths, asked = graph.schema.paths(metapaths), None if all_targets else graph.schema.paths(targets)
        device = group.device if self._device == "auto" else self._device
        fit = Fit(
            graph,
            self.settings,
            paths,
            asked,
            choose_device(device, is_small=graph.num_events < FEWEST_TRAINED),
            group,
            forecaster,
            survival,
            validate,
            intensity,
            valid_from,
        )
        try:
            fit.run(progress, None if checkpoints is None else pathlib.Path(checkpoints), resume, checkpoint_every)
        except DivergenceError:
            if self._fitted is None:
                self._start_from(fit.result(fit.schedule.best_weights), intensity)
            raise
        except KeyboardInterrupt:
            if self._fitted is None and group.size == 1:  # other ranks may have stopped elsewhere
                self._start_from(fit.result(fit.schedule.best_weights or fit.schedule.trainer.weights()), intensity)
            raise
        return self._start_from(fit.result(fit.schedule.best_weights), intensity)

    def _start_from(self, fitted: Fitted | None, intensity: HawkesIntensity | None) -> DHGEEP:
        with self._updating:
            self._intensity, self._is_updated = intensity, False
            return self._adopt(fitted)

    def update(
        self,
        events: Later | None = None,
        *,
        nodes: NodeTables | None = None,
        overlap: bool | None = None,
        intensity: HawkesIntensity | None = None,
        **columns: Any,
    ) -> DHGEEP:
        """Takes in more events, new nodes and changed attributes. A failure changes nothing.

        A table is read like the one that it continues; `columns`, such as `relation`, say what is different. Rows
        that repeat events of the model are left out where they show an overlap: `overlap` settles any doubt.
        `nodes` are tables like the model's [[nodes]] tables, or such by node type. Updates wait for each other.
        A loaded model that was trained with an `intensity` of your own needs it again.
        """
        with self._updating:
            arrivals = read_arrivals(self.graph, events, nodes, overlap, columns)
            fitted = updated(self.fitted, arrivals, overlap, intensity or self._intensity)
            self._intensity = intensity or self._intensity
            self._is_updated |= fitted is not self._fitted
            return self if fitted is self._fitted else self._adopt(fitted)

    def replay(
        self,
        events: Later,
        target: MetaPathLike | None = None,
        *,
        new_only: bool = False,
        overlap: bool | None = None,
        progress: Observer = lambda progress: None,
        **columns: Any,
    ) -> Replay:
        """Predicts each later event from all before it, for one target or all of the model's, and changes nothing.

        The events are read as by `update`. The result has `metrics`, `events` and `lists(top)`.
        """
        forecasts = self._caches().forecasts
        fitted = forecasts.fitted
        if target is not None or not fitted.targets:
            targets = [self._path(target)]
        else:
            targets = [own for own in fitted.targets if fitted.serves(own)] or fitted.targets
        asked = None if fitted.all_targets and target is None else targets
        later = LaterEvents.of(*read_arrivals(fitted.graph, events, None, overlap, columns), asked, overlap)
        return Replay(later, forecasts.ranker(later, targets, "next"), new_only, progress)

    @overload
    def embeddings(self) -> dict[str, Tensor]: ...
    @overload
    def embeddings(self, node_type: str, ids: Ids | None = None) -> Tensor: ...
    def embeddings(self, node_type: str | None = None, ids: Ids | None = None) -> Tensor | dict[str, Tensor]:
        """A copy of one type's embeddings in the order of `graph.ids`, or of the given ids; or all, by type.

        They are on the device of the DGL graph that the model was fitted to, and else on the CPU.
        """
        if node_type is None:
            return {node_type: self.embeddings(node_type) for node_type in self.graph.counts}
        self.graph.schema.check_type(node_type)
        table = self.fitted.embeddings[self.graph.rows[node_type]]
        return (table if ids is None else table[self.graph.numbers(node_type, ids)]).to(self.graph.home, copy=True)

    def _path(self, target: MetaPathLike | None) -> MetaPath:
        return self.graph.only_target(self.fitted.targets) if target is None else self.graph.schema.path(target)

    def _caches(self) -> Predictors:
        predictors = self._predictors
        if predictors is None or predictors.fitted is not self._fitted:
            predictors = self._predictors = Predictors(self.fitted)
        return predictors

    def _predictor(self, target: MetaPathLike | None, at: Time | None = None, next: bool = False) -> Predictor:
        return self._caches().get(self._path(target), "next" if next else "period", at)

    def _predictor_for(
        self,
        target: MetaPathLike | None,
        sources: Ids | None,
        at: Time | None,
        next: bool,
        history: Later | None,
        columns: Mapping[str, Any] | None,
        scorer: str,
        horizon: float | str | None,
    ) -> Predictor:
        if history is None:
            if columns:
                raise InputError("column options describe a history, and none was given")
            return self._predictor(target, at, next)
        if scorer != "forecaster" or horizon is not None:
            raise InputError(
                "with a history, the forecaster ranks the next event: it takes no other scorer, and no horizon"
            )
        usual = self._predictor(target, at, next=True)
        return SessionPredictor(usual, read_history(usual.fitted.graph, history, columns or {}), sources)

    def scorer(self, target: MetaPathLike, name: str = "forecaster") -> Scorer:
        """Scores by node numbers, for evaluation."""
        return self._predictor(target).scorer(name)

    def predict(self, target: MetaPathLike | None = None, sources: Ids | None = None, **options: Any) -> pd.DataFrame:
        """Each source's likeliest partners, as src, rank, dst_type, dst and score, and for each of the target's
        values the one that is expected. See `predict_batches`.
        """
        path, ids = self._path(target), None if sources is None else ids_as_text(sources)
        choices = self.graph.counts[path[-1].end]
        if options.get("candidates") is not None:
            options["candidates"] = ids_as_text(options["candidates"])
            choices = min(choices, len(options["candidates"]))
        ranked = self.predict_batches(path, ids, **options)
        everyone = self.graph.counts[path[0].start] if options.get("history") is None else 0
        asked = everyone if ids is None else len(ids)
        if (rows := asked * min(options.get("top", 10), choices)) > MOST_ROWS:
            raise InputError(f"that is {rows:,} rows, and the limit in memory is {MOST_ROWS:,}: use predict_batches")
        batches = list(ranked)
        return batches[0] if len(batches) == 1 else pd.concat(batches, ignore_index=True)

    def predict_batches(
        self,
        target: MetaPathLike | None = None,
        sources: Ids | None = None,
        *,
        top: int = 10,
        new_only: bool = False,
        scorer: str = "forecaster",
        at: Time | None = None,
        next: bool = False,
        history: Later | None = None,
        history_columns: Mapping[str, Any] | None = None,
        candidates: Ids | None = None,
        horizon: float | str | None = None,
        unknown: str = "error",
        group: Group = ALONE,
    ) -> Iterator[pd.DataFrame]:
        """As `predict`, in bounded memory. By default every node of the target's first type is a source.

        With `next`, it ranks the partners of the source's next event instead of those of a period ahead.
        `horizon` adds the columns probability and median_wait. With `unknown="popular"`, a source that the model
        has not seen gets the popular choices, and the column basis says so.

        `history` has a few events of visitors, known or not, who are then the sources. Their next events are ranked,
        and the model is left as it was. It is read as by `update`, and `history_columns` say what is different.
        """
        predictor = self._predictor_for(target, sources, at, next, history, history_columns, scorer, horizon)
        return predictor.rank(sources, top, new_only, scorer, candidates, horizon, unknown, group)

    def score(
        self,
        target: MetaPathLike | None,
        pairs: TableSource,
        *,
        scorer: str = "forecaster",
        at: Time | None = None,
        next: bool = False,
        history: Later | None = None,
        history_columns: Mapping[str, Any] | None = None,
        horizon: float | str | None = None,
    ) -> pd.DataFrame:
        """The score of each row of a table with the columns src and dst, in its order."""
        ids = read_text_columns(pairs, ["src", "dst"])
        predictor = self._predictor_for(target, ids.src, at, next, history, history_columns, scorer, horizon)
        return predictor.score(ids.src, ids.dst, scorer, horizon)

    def explain(
        self,
        src: str | int,
        dst: str | int,
        target: MetaPathLike | None = None,
        *,
        top: int = 5,
        at: Time | None = None,
        next: bool = False,
    ) -> pd.DataFrame:
        """The past paths from `src` to `dst` that the forecaster's score rests on, with its `fall` without each."""
        predictor = self._predictor(target, at, next)
        (source,) = self.graph.numbers(predictor.src_type, src)
        (candidate,) = self.graph.numbers(predictor.dst_type, dst)
        return explain(predictor.forecaster, predictor.graph, source, candidate, check_range("top", top, 1, 10_000))

    def forecast(
        self, horizon: float | str, target: MetaPathLike | None = None, *, at: Time | None = None
    ) -> ActivityForecast:
        """Each node's expected events within the horizon and its chance of any, and each relation's growth.

        With a `target`, such as `buys` or `^buys`, just that relation counts, for the nodes that it starts from.
        """
        predictors = self._caches()
        graph = predictors.fitted.graph
        step = None if target is None else counted_step(graph, graph.schema.path(target))
        return predictors.forecasts.activity(graph.clock.duration(horizon), step, predictors.tick(at))

    def export(self, file: File) -> None:
        """Writes the embeddings as .parquet, as word2vec text (.txt, .vec) or for NumPy (.npz, .npy)."""
        export(saved.node_table(self.graph), self.fitted.embeddings.cpu().numpy(), pathlib.Path(file))

    def save(self, folder: File, *, overwrite: bool = False) -> None:
        """Replaces a model only with `overwrite`, and anything else never.

        An update is not saved over the folder that the model came from if another has been saved there meanwhile.
        """
        with self._updating:
            replaced = self._stored if self._is_updated else None
            self._stored, self._is_updated = saved.save(self.fitted, pathlib.Path(folder), overwrite, replaced), False

    @classmethod
    def load(cls, folder: File, *, device: str | torch.device = "auto") -> DHGEEP:
        asked = cls(device=device)._device
        fitted, version = saved.load(pathlib.Path(folder), lambda events: choose_device(asked, events < FEWEST_ASKED))
        model = cls.of(fitted)
        model._device, model._stored = asked, version
        return model

    @classmethod
    def of(cls, fitted: Fitted) -> DHGEEP:
        return cls(device=fitted.embeddings.device, **fitted.settings.model_dump())._adopt(fitted)
