"""Answers questions about one target, at one moment."""

import logging
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse as sp
import torch

from dhgeep.errors import InputError
from dhgeep.evaluation.baselines import Heuristics
from dhgeep.fitted import Fitted
from dhgeep.forecasting.evidence import Evidence
from dhgeep.forecasting.fit import without_embedding
from dhgeep.forecasting.plan import next_moment
from dhgeep.forecasting.scorer import Forecast
from dhgeep.graph.links import Links, target_times, themselves
from dhgeep.graph.observed import without_silences
from dhgeep.graph.schema import Path
from dhgeep.graph.sparse import batches, contains
from dhgeep.graph.split import usual_span
from dhgeep.io.cells import Ids, ids_as_text
from dhgeep.io.clock import LIMIT
from dhgeep.ops.arguments import within
from dhgeep.ops.nearest import best_first
from dhgeep.ranking import Distance, Scorer
from dhgeep.training.group import Group

if TYPE_CHECKING:
    from dhgeep.dynamics.timing import Timing

log = logging.getLogger("dhgeep")

SCORERS = ("forecaster", "distance")
SOURCES_AT_ONCE = 1024
ROWS_AT_ONCE = 1 << 20


class Predictor:
    def __init__(self, fitted: Fitted, target: Path, at: int | None = None) -> None:
        self.fitted, self.target, self.at = fitted, target, at
        self.knows_later = at is not None and at < fitted.graph.end
        self.graph = fitted.graph  # the events strictly before `at`
        if at is not None and self.knows_later:
            self.graph = fitted.graph.between(-LIMIT, at, renumber=False)
        self.src_type, self.dst_type = target[0].start, target[-1].end
        self.width = self.graph.counts[self.dst_type]
        self._timings: dict[float, Timing] = {}

    @cached_property
    def distance(self) -> Distance:
        return Distance(self.graph, self.fitted.embeddings, self.target)

    @cached_property
    def forecaster(self) -> Forecast:
        fitted, graph, device = self.fitted, self.fitted.graph, self.fitted.embeddings.device
        if self.target not in fitted.forecasters:
            trained = without_embedding(graph, self.target, fitted.metapaths, fitted.settings.seed, device)
            name = graph.schema.spell(self.target)
            log.warning("%s was not a --target of training: its forecaster was fitted now, without the embedding", name)
            fitted.forecasters[self.target] = trained
        plan, network, _ = fitted.forecasters[self.target]
        history = without_silences(self.graph) if self.knows_later else fitted.observed
        now = next_moment(target_times(history, self.target), history) if self.at is None else self.at
        embeddings = None if self.knows_later else fitted.embeddings  # they were trained on the later events too
        return Forecast(Evidence(history, plan, history.end, now, embeddings, device), network)

    def scorer(self, name: str) -> Scorer:
        if name not in SCORERS:
            raise InputError(f"scorer must be {' or '.join(SCORERS)}, got {name!r}")
        if name == "distance" and self.at is not None:
            raise InputError("distance does not change with time: use the forecaster with a time")
        return getattr(self, name)

    def timing(self, scorer: str, horizon: float | str | None) -> "Timing | None":
        if horizon is None:
            return None
        if scorer != "forecaster":
            raise InputError("only the forecaster gives probabilities for a horizon")
        from dhgeep.dynamics.timing import Timing  # scikit-learn is slow to import

        ticks = self.graph.clock.duration(horizon)
        if ticks not in self._timings:
            self._timings[ticks] = Timing(self.forecaster, ticks)
        return self._timings[ticks]

    @cached_property
    def past(self) -> Links:
        return Links(self.graph, self.target)

    def barred(self, sources: np.ndarray, new_only: bool) -> sp.csr_array:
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
        names, numbers = self._sources(sources, unknown)
        allowed = None if candidates is None else np.unique(self.graph.numbers(self.dst_type, candidates))
        top = min(within("top", top, 1, 2**31 - 1), self.width if allowed is None else len(allowed))
        if top == 0:
            raise InputError(f"there is no {self.dst_type} to choose from")
        ranker, timing = self.scorer(scorer), self.timing(scorer, horizon)
        at_once = max(1, min(SOURCES_AT_ONCE, ROWS_AT_ONCE // (top if allowed is None else len(allowed))))

        def batch(first: int) -> pd.DataFrame:
            own = numbers[first : first + at_once]
            known = own >= 0
            nodes, scores = np.full((len(own), top), -1), np.full((len(own), top), np.nan, np.float32)
            for rows in self._parts(own, new_only):
                nodes[rows], scores[rows] = self._best(ranker, own[rows], top, new_only, allowed)
            if not known.all():
                popular = self.popular if allowed is None else self.popular[np.isin(self.popular, allowed)]
                nodes[~known] = popular[:top]
            row, place = np.nonzero(nodes >= 0)
            src = pd.arrays.ArrowStringArray(names.take(first + row))
            frame = self._frame(src, own[row], nodes[row, place], scores[row, place], timing, {"rank": place + 1})
            return frame if unknown == "error" else frame.assign(basis=np.where(known[row], scorer, "popularity"))

        def in_turn() -> Iterator[pd.DataFrame]:
            starts = range(0, max(1, len(numbers)), at_once)
            for turn in range(0, len(starts), group.size):
                mine = [batch(first) for first in starts[turn + group.rank : turn + group.rank + 1]]
                yield from (frame for frames in group.everyones(mine) if group.leads for frame in frames)

        return in_turn()

    def _sources(self, sources: Ids | None, unknown: str) -> tuple[pa.Array, np.ndarray]:
        """The distinct ids, and their numbers: -1 for one that the model has not seen."""
        if unknown not in ("error", "popular"):
            raise InputError(f"unknown must be error or popular, got {unknown!r}")
        if sources is None:
            return self.graph.ids[self.src_type], np.arange(self.graph.counts[self.src_type])
        text, ids = ids_as_text(sources), self.graph.ids[self.src_type]
        found = (self.graph.numbers if unknown == "error" else self.graph.find)(self.src_type, text)
        spelled = ids.take(pa.array(found, mask=found < 0)).to_pylist()
        numbers = {own or asked.strip(): number for own, asked, number in zip(spelled, text, found, strict=True)}
        return pa.array(list(numbers), pa.large_string()), np.array(list(numbers.values()), int)

    def _parts(self, sources: np.ndarray, new_only: bool) -> list[np.ndarray]:
        """The places of the known sources, in runs whose past partners fit in memory even beside a hub."""
        known = np.flatnonzero(sources >= 0)
        parts = batches(self.past.most_partners[sources[known]]) if new_only else [slice(None)]
        return [known[part] for part in parts if len(known)]

    def _best(
        self, ranker: Scorer, sources: np.ndarray, top: int, new_only: bool, allowed: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        barred = self.barred(sources, new_only)
        if allowed is None:
            nodes, scores = ranker.top(sources, top, barred)
        else:
            listed = np.tile(allowed, (len(sources), 1))
            listed[contains(barred, listed)] = -1
            scores = ranker.listed(sources, listed)
            nodes, scores = best_first(torch.from_numpy(listed).to(scores.device), scores, top)
        return nodes.cpu().numpy(), scores.cpu().numpy()

    @cached_property
    def popular(self) -> np.ndarray:
        """The candidates, those with most recent links first."""
        times = self.graph.usual(target_times(self.graph, self.target))
        half_life = usual_span(times) / 16 if len(times) else np.inf
        return np.argsort(-Heuristics(self.graph, self.target).popularity(half_life), kind="stable")

    def score(self, src: Ids, dst: Ids, scorer: str, horizon: float | str | None) -> pd.DataFrame:
        sources, partners = self.graph.numbers(self.src_type, src), self.graph.numbers(self.dst_type, dst)
        ranker, timing = self.scorer(scorer), self.timing(scorer, horizon)
        pairs, which = np.unique(sources * self.width + partners, return_inverse=True)
        asked, first, counts = np.unique(pairs // self.width, return_index=True, return_counts=True)
        scores, widths = np.empty(len(pairs), np.float32), 1 << np.ceil(np.log2(counts)).astype(int)
        for width in np.unique(widths):  # sources with about as many pairs share a batch
            alike, at_once = np.flatnonzero(widths == width), max(1, min(SOURCES_AT_ONCE, ROWS_AT_ONCE // width))
            for rows in np.split(alike, range(at_once, len(alike), at_once)):
                real = np.arange(width) < counts[rows, None]
                places = np.where(real, first[rows, None] + np.arange(width), 0)
                listed = np.where(real, pairs[places] % self.width, -1)
                scores[places[real]] = ranker.listed(asked[rows], listed).cpu().numpy()[real]
        return self._frame(self.graph.names(self.src_type, sources), sources, partners, scores[which], timing, {})

    def _frame(
        self,
        src: object,
        sources: np.ndarray,
        partners: np.ndarray,
        scores: np.ndarray,
        timing: "Timing | None",
        rank: dict[str, np.ndarray],
    ) -> pd.DataFrame:
        types = pd.arrays.ArrowStringArray(pa.repeat(pa.scalar(self.dst_type, pa.large_string()), len(scores)))
        dst = self.graph.names(self.dst_type, partners)
        columns = {"src": src, **rank, "dst_type": types, "dst": dst, "score": scores}
        return pd.DataFrame(columns | (timing(sources, scores) if timing else {}), copy=False)
