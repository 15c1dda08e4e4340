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
from dhgeep.graph.schema import MetaPathLike
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.bounds import Time
from dhgeep.io.cells import Ids, ids_as_text
from dhgeep.io.tables import File, TableSource, read_text_columns
from dhgeep.links.explain import explain
from dhgeep.links.later import LaterEvents
from dhgeep.links.replay import Replay
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.ops.arguments import check_range, check_rows
from dhgeep.ops.placement import FEWEST_ASKED, FEWEST_TRAINED, choose_device
from dhgeep.pipeline.arrivals import Later, NodeTables, read_arrivals, read_events_only, read_history
from dhgeep.pipeline.fitted import Fitted
from dhgeep.pipeline.fitting import Fit
from dhgeep.pipeline.forgetting import without_events, without_nodes
from dhgeep.pipeline.lists import ListOptions, RankedLists
from dhgeep.pipeline.prediction import Predictor, Predictors
from dhgeep.pipeline.sessions import SessionPredictor
from dhgeep.pipeline.updating import updated
from dhgeep.ranking.scorer import Scorer
from dhgeep.settings import Settings
from dhgeep.storage import saved
from dhgeep.storage.export import export


class DHGEEP:
    """`DHGEEP("paper", epochs=10)` is a preset with some of its `Settings` changed."""

    def __init__(self, preset: str = "default", *, device: str | torch.device = "auto", **settings: Any) -> None:
        self.settings = Settings.of(preset, **settings)
        self._device = device if device == "auto" else choose_device(device)
        self._state: Predictors | None = None  # replaced whole, so a query sees all of a change or none
        self._intensity: HawkesIntensity | None = None
        self._updating = threading.Lock()
        self._stored: saved.Version | None = None  # what it was loaded from, or last saved as
        self._is_updated = False  # since then
        self._has_forgotten = False

    def __getstate__(self) -> dict[str, Any]:
        """Without caches, and like a saved model without the user's own functions."""
        return vars(self) | {"_state": self._state and self.fitted, "_intensity": None, "_updating": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _state=state["_state"] and Predictors(state["_state"]), _updating=threading.Lock())

    @property
    def device(self) -> torch.device:
        """Where it computes. With `auto`, that is settled by the graph that it is fitted to or loaded with."""
        return self.fitted.embeddings.device if self.is_fitted else choose_device(self._device)

    @property
    def is_fitted(self) -> bool:
        return self._state is not None

    @property
    def _now(self) -> Predictors:
        if (state := self._state) is None:
            raise DhgeepError("the model is not trained yet: call fit or load")
        return state

    @property
    def fitted(self) -> Fitted:
        return self._now.fitted

    @property
    def graph(self) -> TemporalGraph:
        return self.fitted.graph

    def _adopt(self, fitted: Fitted | None) -> DHGEEP:
        self._state = Predictors(fitted) if fitted else None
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
            if not self.is_fitted:
                self._start_from(fit.result(fit.schedule.best_weights), intensity)
            raise
        except KeyboardInterrupt:
            if not self.is_fitted and group.size == 1:  # other ranks may have stopped elsewhere
                self._start_from(fit.result(fit.schedule.best_weights or fit.schedule.trainer.weights()), intensity)
            raise
        return self._start_from(fit.result(fit.schedule.best_weights), intensity)

    def _start_from(self, fitted: Fitted | None, intensity: HawkesIntensity | None) -> DHGEEP:
        with self._updating:
            self._intensity, self._is_updated, self._has_forgotten = intensity, False, False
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
            return self._changed_to(fitted)

    def forget(
        self,
        node_type: str | None = None,
        ids: Ids | None = None,
        *,
        events: Later | None = None,
        unknown: str = "error",
        **columns: Any,
    ) -> DHGEEP:
        """Removes nodes with their events, vectors, names and attributes; or takes back a table of `events`, which is
        read as by `update`. A failure changes nothing.

        Other nodes that are left with no events and no attributes go too. With `unknown="skip"`, an id that the model
        lacks is no error. `save` then removes what the folder held of them, checkpoints too.
        """
        with self._updating:
            if events is not None and node_type is None and ids is None:
                fitted = without_events(self.fitted, read_events_only(self.graph, events, columns))
            elif events is None and node_type is not None and ids is not None and not columns:
                fitted = without_nodes(self.fitted, node_type, ids, unknown)
            else:
                raise InputError("forget takes either a node type with ids, or events with their column options")
            self._has_forgotten = True
            return self._changed_to(fitted)

    def _changed_to(self, fitted: Fitted) -> DHGEEP:
        if fitted is not self.fitted:
            self._state, self._is_updated = self._now.followed_by(fitted), True
        return self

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
        fitted = (state := self._now).fitted
        if target is not None or not fitted.targets:
            targets = [state.path(target)]
        else:
            targets = [own for own in fitted.targets if fitted.serves(own)] or fitted.targets
        asked = None if fitted.all_targets and target is None else targets
        later = LaterEvents.of(*read_arrivals(fitted.graph, events, None, overlap, columns), asked, overlap)
        return Replay(later, state.forecasts.ranker(later, targets, "next"), new_only, progress)

    @overload
    def embeddings(self) -> dict[str, Tensor]: ...
    @overload
    def embeddings(self, node_type: str, ids: Ids | None = None) -> Tensor: ...
    def embeddings(self, node_type: str | None = None, ids: Ids | None = None) -> Tensor | dict[str, Tensor]:
        """A copy of one type's embeddings in the order of `graph.ids`, or of the given ids; or all, by type.

        They are on the device of the DGL graph that the model was fitted to, and else on the CPU.
        """
        fitted = self.fitted
        if node_type is None:
            return {node_type: fitted.embeddings_of(node_type) for node_type in fitted.graph.counts}
        return fitted.embeddings_of(node_type, ids)

    def similar(self, node_type: str, ids: Ids | None = None, *, top: int = 10) -> pd.DataFrame:
        """Each node's most alike of its type, as id, rank, similar and score: the cosine of their embeddings."""
        return self._now.neighbourhood(node_type).of(ids, top)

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
            return self._now.get(target, at, next)
        if scorer != "forecaster" or horizon is not None:
            raise InputError(
                "with a history, the forecaster ranks the next event: it takes no other scorer, and no horizon"
            )
        usual = self._now.get(target, at, next=True)
        return SessionPredictor(usual, read_history(usual.fitted.graph, history, columns or {}), sources)

    def scorer(self, target: MetaPathLike, name: str = "forecaster") -> Scorer:
        """Scores by node numbers, for evaluation."""
        return self._now.get(target).scorer(name)

    def predict(self, target: MetaPathLike | None = None, sources: Ids | None = None, **options: Any) -> pd.DataFrame:
        """Each source's `top` likeliest partners, as src, rank, dst_type, dst and score, with any names and expected
        values. By default every node of the target's first type is a source.

        `new_only` leaves out a source's past partners, `exclude` what it has reached along other paths, and `barred`
        the pairs of a table with the columns src and dst. `candidates` are the only ids to rank, and
        `max_per_candidate` is the most lists that one may be in.

        With `next`, it ranks the partners of the source's next event instead of those of a period ahead, and with `at`
        from a later time. `scorer="distance"` ranks as the paper does. `horizon` adds the columns probability and
        median_wait. With `unknown="popular"`, a source that the model has not seen gets the popular choices, and the
        column basis says so.

        `history` has a few events of visitors, known or not, who are then the sources. Their next events are ranked,
        and the model is left as it was. It is read as by `update`, and `history_columns` say what is different.
        """
        group = options.pop("group", ALONE)
        lists = self._lists(target, sources, **options)
        check_rows(lists.rows, "use predict_batches")
        batches = list(lists.batches(group))
        return batches[0] if len(batches) == 1 else pd.concat(batches, ignore_index=True)

    def predict_batches(
        self, target: MetaPathLike | None = None, sources: Ids | None = None, *, group: Group = ALONE, **options: Any
    ) -> Iterator[pd.DataFrame]:
        """As `predict`, in bounded memory. All batches come from the model as it was at the call."""
        return self._lists(target, sources, **options).batches(group)

    def _lists(
        self,
        target: MetaPathLike | None,
        sources: Ids | None,
        *,
        at: Time | None = None,
        next: bool = False,
        history: Later | None = None,
        history_columns: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> RankedLists:
        asked, ids = ListOptions(**options), None if sources is None else ids_as_text(sources)
        predictor = self._predictor_for(target, ids, at, next, history, history_columns, asked.scorer, asked.horizon)
        return RankedLists(predictor, ids, asked)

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
        unknown: str = "error",
    ) -> pd.DataFrame:
        """The score of each row of a table with the columns src and dst, in its order.

        With `unknown="popular"`, a new source gets the candidate's share of recent links, and a new candidate no score.
        """
        ids = read_text_columns(pairs, ["src", "dst"])
        predictor = self._predictor_for(target, ids.src, at, next, history, history_columns, scorer, horizon)
        return predictor.score(ids.src, ids.dst, scorer, horizon, unknown)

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
        """The past paths from `src` to `dst` that the forecaster's score rests on, with the `support` of each.

        `attrs["summary"]` says why in a sentence or two.
        """
        predictor = self._now.get(target, at, next)
        (source,) = predictor.graph.numbers(predictor.src_type, src)
        (candidate,) = predictor.graph.numbers(predictor.dst_type, dst)
        return explain(predictor.forecaster, predictor.graph, source, candidate, check_range("top", top, 1, 10_000))

    def forecast(
        self, horizon: float | str, target: MetaPathLike | None = None, *, at: Time | None = None
    ) -> ActivityForecast:
        """Each node's expected events within the horizon and its chance of any, and each relation's growth.

        With a `target`, such as `buys` or `^buys`, just that relation counts, for the nodes that it starts from.
        """
        predictors = self._now
        graph = predictors.fitted.graph
        step = None if target is None else counted_step(graph, graph.schema.path(target))
        return predictors.forecasts.activity(graph.clock.duration(horizon), step, predictors.tick(at))

    def export(self, file: File) -> None:
        """Writes the embeddings as .parquet, as word2vec text (.txt, .vec) or for NumPy (.npz, .npy)."""
        fitted = self.fitted
        export(saved.node_table(fitted.graph), fitted.embeddings.cpu().numpy(), pathlib.Path(file))

    def save(self, folder: File, *, overwrite: bool = False) -> None:
        """Replaces a model only with `overwrite`, and anything else never.

        An update is not saved over the folder that the model came from if another has been saved there meanwhile.
        """
        with self._updating:
            replaced = self._stored if self._is_updated else None
            self._stored = saved.save(self.fitted, pathlib.Path(folder), overwrite, replaced, self._has_forgotten)
            self._is_updated = False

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
