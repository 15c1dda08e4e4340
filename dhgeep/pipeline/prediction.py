"""Answers questions about one target, at one moment. Nothing here changes the model."""

import logging
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
import torch

from dhgeep._runtime.devices import batch_scale
from dhgeep.activity.outlook import WAITS, LinkOutlook
from dhgeep.distributed.group import Group
from dhgeep.errors import InputError
from dhgeep.graph.partners import Partners, target_times, themselves
from dhgeep.graph.schema import MetaPath
from dhgeep.graph.sparse import batches, contains
from dhgeep.graph.split import usual_span
from dhgeep.io.bounds import Time, to_tick
from dhgeep.io.cells import Ids, ids_as_text
from dhgeep.io.clock import LIMIT
from dhgeep.io.nodes import NAME
from dhgeep.links.plan import LookAhead
from dhgeep.links.scorer import ForecasterScorer
from dhgeep.ops.arguments import check_range
from dhgeep.ops.nearest import best_first
from dhgeep.pipeline.fitted import Fitted
from dhgeep.pipeline.forecasts import Forecasts
from dhgeep.ranking.heuristics import Heuristics
from dhgeep.ranking.scorer import DistanceScorer, Scorer

log = logging.getLogger("dhgeep")

SCORERS = ("forecaster", "distance")
SOURCES_AT_ONCE = 1024
ROWS_AT_ONCE = 1 << 20


class Predictor:
    def __init__(self, forecasts: Forecasts, target: MetaPath, look_ahead: LookAhead, at: int | None) -> None:
        self.forecasts, self.target, self.look_ahead, self.at = forecasts, target, look_ahead, at
        self.fitted = fitted = forecasts.fitted
        self.graph = fitted.graph  # the events strictly before `at`
        if at is not None and at < fitted.graph.end:
            self.graph = fitted.graph.between(-LIMIT, at, renumber=False)
        self.src_type, self.dst_type = target[0].start, target[-1].end
        self.width = self.graph.counts[self.dst_type]
        self._at_once = SOURCES_AT_ONCE * batch_scale(forecasts.device)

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

    def timing(self, scorer: str, horizon: float | str | None) -> Callable[..., dict[str, np.ndarray]]:
        """Gives the columns of a horizon, if there is one: see LinkOutlook."""
        if horizon is None:
            return lambda *pairs: {}
        if scorer != "forecaster":
            raise InputError("only the forecaster gives probabilities for a horizon")
        if self.look_ahead == "next":
            raise InputError("the next event has no horizon: ask for one or the other")
        ticks = self.graph.clock.duration(horizon)
        return partial(self._links, horizon=self._links.outlook.check(ticks))

    @cached_property
    def past(self) -> Partners:
        return Partners(self.graph, self.target)

    def excluded(self, sources: np.ndarray, new_only: bool) -> sp.csr_array:
        """The source itself, and with `new_only` its partners so far."""
        itself = themselves(self.target, sources, self.width)
        return itself + self.past.of(sources) if new_only else itself

    def rank(
        self,
        sources: Ids | None,
        top: int,
        new_only: bool,
        scorer: str,
        candidates: Ids | None,
        horizon: float | str | None,
        unknown: str,
        group: Group,
    ) -> Iterator[pd.DataFrame]:
        """Checks all arguments at once, and then ranks a batch at a time. In a group, the leader gets the batches."""
        if unknown not in ("error", "popular"):
            raise InputError(f"unknown must be error or popular, got {unknown!r}")
        names, numbers = self._sources(sources, unknown)
        allowed = None if candidates is None else np.unique(self.graph.numbers(self.dst_type, candidates))
        top = min(check_range("top", top, 1, 2**31 - 1), self.width if allowed is None else len(allowed))
        if top == 0:
            raise InputError(f"there is no {self.dst_type} to choose from")
        ranker, timing = self.scorer(scorer), self.timing(scorer, horizon)
        at_once = max(1, min(self._at_once, ROWS_AT_ONCE // (top if allowed is None else len(allowed))))

        def batch(first: int) -> pd.DataFrame:
            own = numbers[first : first + at_once]
            known = own >= 0
            nodes, scores = np.full((len(own), top), -1), np.full((len(own), top), np.nan, np.float32)
            for rows in self._parts(own, new_only):
                best, their_scores = self._best(ranker, own[rows], top, new_only, allowed)
                nodes[rows, : best.shape[1]], scores[rows, : best.shape[1]] = best, their_scores
            if not known.all():
                popular = self.popular if allowed is None else self.popular[np.isin(self.popular, allowed)]
                nodes[~known] = popular[:top]
            row, place = np.nonzero(nodes >= 0)
            pairs = names.take(first + row), own[row], nodes[row, place]
            frame = self._frame(*pairs, scores[row, place], ranker, {"rank": place + 1}, timing(own, nodes, scores))
            return frame if unknown == "error" else frame.assign(basis=np.where(known[row], scorer, "popularity"))

        def in_turn() -> Iterator[pd.DataFrame]:
            starts = range(0, max(1, len(numbers)), at_once)
            for turn in range(0, len(starts), group.size):
                mine = [batch(first) for first in starts[turn + group.rank : turn + group.rank + 1]]
                yield from (frame for frames in group.all_gather(mine) if group.leads for frame in frames)

        return in_turn()

    def _sources(self, sources: Ids | None, unknown: str) -> tuple[pa.Array, np.ndarray]:
        """The distinct ids, and their numbers: -1 for one that the model has not seen."""
        if sources is None:
            return self.graph.ids[self.src_type], np.arange(self.graph.counts[self.src_type])
        text, find = ids_as_text(sources), self.graph.numbers if unknown == "error" else self.graph.find
        return self.graph.each_once(self.src_type, text, find(self.src_type, text))

    def _named(self, sources: Ids) -> tuple[pa.Array, np.ndarray]:
        """Each source's id and number."""
        numbers = self.graph.numbers(self.src_type, sources)
        return self.graph.ids[self.src_type].take(numbers), numbers

    def _nodes(self, sources: np.ndarray) -> np.ndarray:
        """Their numbers in the graph, or -1."""
        return sources

    def _parts(self, sources: np.ndarray, new_only: bool) -> list[np.ndarray]:
        """The places of the known sources, in runs whose past partners fit in memory even beside a hub."""
        known = np.flatnonzero(sources >= 0)
        parts = batches(self.past.most_partners[sources[known]]) if new_only else [slice(None)]
        return [known[part] for part in parts if len(known)]

    def _best(
        self, ranker: Scorer, sources: np.ndarray, top: int, new_only: bool, allowed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        excluded = self.excluded(sources, new_only)
        if allowed is None:
            nodes, scores = ranker.top(sources, top, excluded)
        else:
            listed = np.tile(allowed, (len(sources), 1))
            listed[contains(excluded, listed)] = -1
            scores = ranker.score(sources, listed)
            nodes, scores = best_first(torch.from_numpy(listed).to(scores.device), scores, top)
        return nodes.cpu().numpy(), scores.cpu().numpy()

    @cached_property
    def popular(self) -> np.ndarray:
        """The candidates, those with most recent links first."""
        times = self.graph.usual(target_times(self.graph, self.target))
        half_life = usual_span(times) / 16 if len(times) else np.inf
        return np.argsort(-Heuristics(self.graph, self.target).popularity(half_life), kind="stable")

    def score(self, src: Ids, dst: Ids, scorer: str, horizon: float | str | None) -> pd.DataFrame:
        (ids, sources), partners = self._named(src), self.graph.numbers(self.dst_type, dst)
        ranker, timing = self.scorer(scorer), self.timing(scorer, horizon)
        pairs, which = np.unique(sources * self.width + partners, return_inverse=True)
        asked, first, counts = np.unique(pairs // self.width, return_index=True, return_counts=True)
        widths, timed = 1 << np.ceil(np.log2(counts)).astype(int), WAITS * (horizon is not None)
        columns = {name: np.empty(len(pairs), np.float32) for name in ("score", *timed)}
        for width in np.unique(widths):  # sources with about as many pairs share a batch
            alike, at_once = np.flatnonzero(widths == width), max(1, min(self._at_once, ROWS_AT_ONCE // width))
            for rows in np.split(alike, range(at_once, len(alike), at_once)):
                real = np.arange(width) < counts[rows, None]
                places = np.where(real, first[rows, None] + np.arange(width), 0)
                listed = np.where(real, pairs[places] % self.width, -1)
                scores = ranker.score(asked[rows], listed).cpu().numpy()
                for name, own in ({"score": scores[real]} | timing(asked[rows], listed, scores)).items():
                    columns[name][places[real]] = own
        waits = {name: columns[name][which] for name in timed}
        return self._frame(ids, sources, partners, columns["score"][which], ranker, {}, waits)

    def _frame(
        self,
        src: pa.Array,
        sources: np.ndarray,
        partners: np.ndarray,
        scores: np.ndarray,
        ranker: Scorer,
        rank: dict[str, np.ndarray],
        waits: dict[str, np.ndarray],
    ) -> pd.DataFrame:
        types = pd.arrays.ArrowStringArray(pa.repeat(pa.scalar(self.dst_type, pa.large_string()), len(scores)))
        columns = {
            "src": pd.arrays.ArrowStringArray(src),
            **self._name("src", self.src_type, self._nodes(sources)),
            **rank,
        }
        columns |= {"dst_type": types, "dst": self.graph.names(self.dst_type, partners)}
        columns |= self._name("dst", self.dst_type, partners) | {"score": scores}
        if isinstance(ranker, ForecasterScorer):
            columns |= {f"expected_{name}": own for name, own in ranker.expected(sources, partners).items()}
        return pd.DataFrame(columns | waits, copy=False)

    def _name(self, role: str, node_type: str, nodes: np.ndarray) -> dict[str, Any]:
        if (names := self.graph.attributes.columns.get((node_type, NAME))) is None:
            return {}
        return {f"{role}_name": pd.arrays.ArrowStringArray(names.take(pa.array(nodes, mask=nodes < 0)))}


class Predictors:
    """The latest Predictor of each target, for one state of a model."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted
        self.forecasts = Forecasts(fitted)
        self._latest: dict[tuple[MetaPath, LookAhead], Predictor] = {}

    def tick(self, at: Time | None) -> int | None:
        graph = self.fitted.graph
        tick = None if at is None else to_tick(graph.clock, at)
        if tick is not None and tick < graph.last:
            last = graph.clock.show_one(graph.last)
            raise InputError(f"the model knows events up to {last}, after {at}: train with --until")
        return tick

    def get(self, target: MetaPath, look_ahead: LookAhead, at: Time | None) -> Predictor:
        tick, latest = self.tick(at), self._latest.get((target, look_ahead))
        if latest is None or latest.at != tick:
            predictor = Predictor(self.forecasts, target, look_ahead, tick)
            if latest and latest.graph is predictor.graph:
                vars(predictor).update({name: own for name, own in vars(latest).items() if name in ("past", "popular")})
            latest = self._latest[target, look_ahead] = predictor
        return latest
