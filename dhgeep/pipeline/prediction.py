"""Answers questions about one target, at one moment. Nothing here changes the model."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import scipy.sparse as sp

from dhgeep._runtime.devices import batch_scale
from dhgeep._runtime.memo import Memo
from dhgeep.activity.outlook import WAITS, LinkOutlook
from dhgeep.errors import DhgeepError, InputError
from dhgeep.graph.partners import Partners, target_times, themselves
from dhgeep.graph.schema import MetaPath, MetaPathLike
from dhgeep.graph.sparse import batches
from dhgeep.graph.split import usual_span
from dhgeep.io.bounds import Time, to_tick
from dhgeep.io.cells import Ids, ids_as_text
from dhgeep.io.clock import LIMIT
from dhgeep.links.plan import LookAhead
from dhgeep.links.scorer import ForecasterScorer
from dhgeep.pipeline.fitted import Fitted
from dhgeep.pipeline.forecasts import Forecasts
from dhgeep.pipeline.similar import Neighbourhood
from dhgeep.ranking.heuristics import Heuristics
from dhgeep.ranking.scorer import DistanceScorer, Scorer

SCORERS = ("forecaster", "distance")
SOURCES_AT_ONCE = 1024
ROWS_AT_ONCE = 1 << 20
_TIMELESS = ("_pasts", "_popularity", "popular")

Timing = Callable[..., dict[str, np.ndarray]]


class Predictor:
    def __init__(self, forecasts: Forecasts, target: MetaPath, look_ahead: LookAhead, at: int | None) -> None:
        self.forecasts, self.target, self.look_ahead, self.at = forecasts, target, look_ahead, at
        self.fitted = fitted = forecasts.fitted
        self.graph = fitted.graph  # the events strictly before `at`
        if at is not None and at < fitted.graph.end:
            self.graph = fitted.graph.between(-LIMIT, at, renumber=False)
        self.src_type, self.dst_type = target[0].start, target[-1].end
        self.width = self.graph.counts[self.dst_type]
        self.at_once = SOURCES_AT_ONCE * batch_scale(forecasts.device)
        self._pasts = Memo[MetaPath, Partners]()

    @cached_property
    def distance(self) -> DistanceScorer:
        return DistanceScorer(self.graph, self.fitted.embeddings, self.target)

    @cached_property
    def forecaster(self) -> ForecasterScorer:
        return self.forecasts.scorer(self.target, self.look_ahead, self.at)

    def scorer(self, name: str) -> Scorer:
        if name not in SCORERS:
            raise InputError(f"scorer must be {' or '.join(SCORERS)}, got {name!r}")
        if name == "distance" and self.at is not None:
            raise InputError("distance does not change with time: use the forecaster with a time")
        if name == "distance" and self.look_ahead == "next":
            raise InputError("distance does not tell the next event from later ones: use the forecaster")
        return getattr(self, name)

    @cached_property
    def _links(self) -> LinkOutlook:
        return self.forecasts.links(self.target, self.at)

    def timing(self, scorer: str, horizon: float | str | None) -> Timing:
        """Gives the columns of a horizon, if there is one: see LinkOutlook."""
        if horizon is None:
            return lambda *pairs: {}
        if scorer != "forecaster":
            raise InputError("only the forecaster gives probabilities for a horizon")
        if self.look_ahead == "next":
            raise InputError("the next event has no horizon: ask for one or the other")
        ticks = self.graph.clock.duration(horizon)
        return partial(self._links, horizon=self._links.outlook.check(ticks))

    def past(self, path: MetaPath) -> Partners:
        return self._pasts.get(path, partial(Partners, self.graph, path))

    def excluded(self, sources: np.ndarray, paths: Sequence[MetaPath]) -> sp.csr_array:
        """The source itself, and its partners so far along the paths."""
        return sum((self.past(path).of(sources) for path in paths), themselves(self.target, sources, self.width))

    def sources(self, ids: Ids | None, unknown: str) -> tuple[pa.Array, np.ndarray]:
        """The distinct ids, and their numbers: -1 for one that the model has not seen."""
        find = self._finder(unknown)
        if ids is None:
            return self.graph.ids[self.src_type], np.arange(self.graph.counts[self.src_type])
        return self.graph.each_once(self.src_type, text := ids_as_text(ids), find(self.src_type, text))

    def _finder(self, unknown: str) -> Callable[[str, Ids], np.ndarray]:
        if unknown not in ("error", "popular"):
            raise InputError(f"unknown must be error or popular, got {unknown!r}")
        return self.graph.numbers if unknown == "error" else self.graph.find

    def _named(self, ids: Ids, unknown: str) -> tuple[pa.Array, np.ndarray]:
        """Each source's id and number."""
        numbers = self._finder(unknown)(self.src_type, ids)
        return self._spelled(self.src_type, ids, numbers), numbers

    def _spelled(self, node_type: str, ids: Ids, numbers: np.ndarray) -> pa.Array:
        """As the graph has them, if it does."""
        held = self.graph.ids[node_type].take(pa.array(numbers, mask=numbers < 0))
        return pc.coalesce(held, pa.array(ids_as_text(ids), held.type)) if held.null_count else held

    def _nodes(self, sources: np.ndarray) -> np.ndarray:
        """Their numbers in the graph, or -1."""
        return sources

    def parts(self, sources: np.ndarray, paths: Sequence[MetaPath]) -> list[np.ndarray]:
        """The places of the known sources, in runs whose partners along the paths fit in memory even beside a hub."""
        known = np.flatnonzero(sources >= 0)
        sizes = sum((self.past(path).most_partners[sources[known]] for path in paths), np.zeros(len(known)))
        return [known[part] for part in batches(sizes) if len(known)]

    @cached_property
    def _popularity(self) -> np.ndarray:
        """Each candidate's share of the recent links."""
        times = self.graph.usual(target_times(self.graph, self.target))
        counts = Heuristics(self.graph, self.target).popularity(usual_span(times) / 16 if len(times) else np.inf)
        return counts / (counts.sum() or 1)

    @cached_property
    def popular(self) -> np.ndarray:
        """The candidates, those with most recent links first."""
        return np.argsort(-self._popularity, kind="stable")

    def score(self, src: Ids, dst: Ids, scorer: str, horizon: float | str | None, unknown: str) -> pd.DataFrame:
        (ids, sources), partners = self._named(src, unknown), self._finder(unknown)(self.dst_type, dst)
        ranker, timing = self.scorer(scorer), self.timing(scorer, horizon)
        is_known, timed = (sources >= 0) & (partners >= 0), WAITS * (horizon is not None)
        columns = {name: np.full(len(sources), np.nan, np.float32) for name in ("score", *timed)}
        pairs, which = np.unique(sources[is_known] * self.width + partners[is_known], return_inverse=True)
        for name, own in self._scored(pairs, ranker, timing, list(columns)).items():
            columns[name][is_known] = own[which]
        scores, is_new = columns.pop("score"), (sources < 0) & (partners >= 0)
        if is_new.any() and scorer == "forecaster":
            scores[is_new] = self._popularity[partners[is_new]]
        frame = self.frame(ids, sources, partners, scores, ranker, {}, columns)
        if unknown == "error":
            return frame
        spelled = pd.arrays.ArrowStringArray(self._spelled(self.dst_type, dst, partners))
        return frame.assign(dst=spelled, basis=np.select([is_known, is_new], [scorer, "popularity"], "unknown"))

    def _scored(self, pairs: np.ndarray, ranker: Scorer, timing: Timing, names: list[str]) -> dict[str, np.ndarray]:
        """For rising pairs, each a source * width + a candidate."""
        asked, first, counts = np.unique(pairs // self.width, return_index=True, return_counts=True)
        widths = 1 << np.ceil(np.log2(counts)).astype(int)
        columns = {name: np.empty(len(pairs), np.float32) for name in names}
        for width in np.unique(widths):  # sources with about as many pairs share a batch
            alike, at_once = np.flatnonzero(widths == width), max(1, min(self.at_once, ROWS_AT_ONCE // width))
            for rows in np.split(alike, range(at_once, len(alike), at_once)):
                real = np.arange(width) < counts[rows, None]
                places = np.where(real, first[rows, None] + np.arange(width), 0)
                listed = np.where(real, pairs[places] % self.width, -1)
                scores = ranker.score(asked[rows], listed).cpu().numpy()
                for name, own in ({"score": scores[real]} | timing(asked[rows], listed, scores)).items():
                    columns[name][places[real]] = own
        return columns

    def frame(
        self,
        src: pa.Array,
        sources: np.ndarray,
        partners: np.ndarray,
        scores: np.ndarray,
        ranker: Scorer,
        rank: dict[str, np.ndarray],
        waits: dict[str, np.ndarray],
    ) -> pd.DataFrame:
        graph = self.graph
        types = pd.arrays.ArrowStringArray(pa.repeat(pa.scalar(self.dst_type, pa.large_string()), len(scores)))
        columns: dict[str, Any] = {"src": pd.arrays.ArrowStringArray(src)}
        columns |= graph.name_column("src_name", self.src_type, self._nodes(sources)) | rank
        columns |= {"dst_type": types, "dst": graph.id_column(self.dst_type, partners.clip(min=0))}
        columns |= graph.name_column("dst_name", self.dst_type, partners) | {"score": scores}
        if isinstance(ranker, ForecasterScorer):
            for name, own in ranker.expected(sources, partners.clip(min=0)).items():
                columns[f"expected_{name}"] = np.where(partners >= 0, own, np.float32("nan"))
        return pd.DataFrame(columns | waits, copy=False)

    def at_time(self, at: int | None) -> "Predictor":
        """With what does not depend on the time."""
        other = Predictor(self.forecasts, self.target, self.look_ahead, at)
        if other.graph is self.graph:
            vars(other).update({name: own for name, own in vars(self).copy().items() if name in _TIMELESS})
        return other

    def prepare_like(self, earlier: "Predictor") -> None:
        """Builds the caches that one of an earlier state of the model had."""
        for name in vars(earlier).copy().keys() & {"distance", "forecaster", "popular", "_links"}:
            getattr(self, name)
        for path in earlier._pasts.listed():
            self.parts(np.arange(0), [path])
        for node_type in (self.src_type, self.dst_type):
            self.graph.find(node_type, [""])


class Predictors:
    """One state of a model, with the latest Predictor of each target. A query holds on to it from start to end."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted, self.graph = fitted, fitted.graph
        self.forecasts = Forecasts(fitted)
        self._latest: dict[tuple[MetaPath, LookAhead], Predictor] = {}
        self._neighbourhoods = Memo[str, Neighbourhood]()
        self._askers: set[int] = set()  # threads

    def path(self, target: MetaPathLike | None) -> MetaPath:
        return self.graph.only_target(self.fitted.targets) if target is None else self.graph.schema.path(target)

    def tick(self, at: Time | None) -> int | None:
        graph = self.graph
        tick = None if at is None else to_tick(graph.clock, at)
        if tick is not None and tick < graph.last:
            last = graph.clock.show_one(graph.last)
            raise InputError(f"the model knows events up to {last}, after {at}: train with --until")
        return tick

    def get(self, target: MetaPathLike | None, at: Time | None = None, next: bool = False) -> Predictor:
        look_ahead: LookAhead = "next" if next else "period"
        key, tick = (self.path(target), look_ahead), self.tick(at)
        self._askers.add(threading.get_ident())
        if (latest := self._latest.get(key)) is None:
            latest = self._latest[key] = Predictor(self.forecasts, *key, tick)
        elif latest.at != tick:
            latest = self._latest[key] = latest.at_time(tick)
        return latest

    def neighbourhood(self, node_type: str) -> Neighbourhood:
        return self._neighbourhoods.get(node_type, partial(Neighbourhood, self.fitted, node_type))

    def followed_by(self, fitted: Fitted) -> "Predictors":
        """Where other threads are asking, the caches are built now, so that none of them has to wait."""
        later = Predictors(fitted)
        for key, earlier in self._latest.copy().items() if self._askers - {threading.get_ident()} else ():
            with suppress(DhgeepError, KeyError):  # a target that the later events no longer allow
                (predictor := Predictor(later.forecasts, *key, None)).prepare_like(earlier)
                later._latest[key] = predictor
        return later
