"""A request for ranked lists: whom it is for, what it bars, and the lists, a batch at a time."""

import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import scipy.sparse as sp
import torch

from dhgeep.distributed.group import ALONE, Group
from dhgeep.errors import InputError
from dhgeep.graph.schema import MetaPath, MetaPathLike
from dhgeep.graph.sparse import contains
from dhgeep.io.cells import Ids
from dhgeep.io.columns import spelling_of
from dhgeep.io.spelling import IdIndex
from dhgeep.io.tables import TableSource, read_text_columns
from dhgeep.ops.arguments import check_range, check_rows
from dhgeep.ops.nearest import best_first
from dhgeep.pipeline.prediction import ROWS_AT_ONCE, Predictor
from dhgeep.ranking.assignment import Lists, capped_lists

log = logging.getLogger("dhgeep")


class ListOptions(NamedTuple):
    """See DHGEEP.predict."""

    top: int = 10
    new_only: bool = False
    scorer: str = "forecaster"
    candidates: Ids | None = None
    exclude: Sequence[MetaPathLike] | str | None = None
    barred: TableSource | None = None
    max_per_candidate: int | None = None
    horizon: float | str | None = None
    unknown: str = "error"


class RankedLists:
    """Checks all arguments at once. Sources are places among those that were asked for."""

    def __init__(self, predictor: Predictor, sources: Ids | None, options: ListOptions) -> None:
        self.predictor, self.options, graph = predictor, options, predictor.graph
        self.ids, self.numbers = predictor.sources(sources, options.unknown)
        candidates = options.candidates
        self.allowed = None if candidates is None else np.unique(graph.numbers(predictor.dst_type, candidates))
        self.choices = predictor.width if self.allowed is None else len(self.allowed)
        self.top = min(check_range("top", options.top, 1, 2**31 - 1), self.choices)
        if self.top == 0:
            raise InputError(f"there is no {predictor.dst_type} to choose from")
        if options.max_per_candidate is not None:
            check_range("max_per_candidate", options.max_per_candidate, 1, 2**31 - 1)
            check_rows(4 * self.rows, "ask for fewer sources, or without max_per_candidate")
        self.paths = [self._checked(path) for path in graph.schema.paths(options.exclude or ())]
        self.paths += [predictor.target] if options.new_only else []
        self.barred = None if options.barred is None else self._read_barred(options.barred)
        self.ranker, self.timing = predictor.scorer(options.scorer), predictor.timing(options.scorer, options.horizon)

    @property
    def rows(self) -> int:
        """At most."""
        return len(self.numbers) * self.top

    def _checked(self, path: MetaPath) -> MetaPath:
        predictor, ends = self.predictor, (path[0].start, path[-1].end)
        if ends != (predictor.src_type, predictor.dst_type):
            raise InputError(
                f"cannot exclude {predictor.graph.schema.spell(path)}, which leads from {ends[0]} to {ends[1]}: "
                f"like the target, it must lead from {predictor.src_type} to {predictor.dst_type}"
            )
        return path

    def _read_barred(self, table: TableSource) -> sp.csr_array:
        """Such a list outlives products and customers, so ids that are not in question are passed over."""
        pairs, predictor, graph = read_text_columns(table, ["src", "dst"]), self.predictor, self.predictor.graph
        rows = IdIndex(self.ids, spelling_of(graph.readings)).find(pairs.src.tolist())
        columns = graph.find(predictor.dst_type, pairs.dst)
        is_known = (columns >= 0) & ((rows >= 0) | (graph.find(predictor.src_type, pairs.src) >= 0))
        if not is_known.all():
            src, dst = pairs[~is_known].iloc[0]
            message = "%s of the %s barred pairs have an id that the model lacks, such as %r and %r"
            log.warning(message, f"{(~is_known).sum():,}", f"{len(pairs):,}", src, dst)
        kept = is_known & (rows >= 0)
        return sp.csr_array((kept[kept], (rows[kept], columns[kept])), (len(self.ids), predictor.width))

    def _at_once(self, depth: int) -> int:
        return max(1, min(self.predictor.at_once, ROWS_AT_ONCE // (depth if self.allowed is None else self.choices)))

    def _best(self, places: np.ndarray, depth: int) -> Lists:
        sources, excluded = self.numbers[places], self.predictor.excluded(self.numbers[places], self.paths)
        if self.barred is not None:
            excluded = excluded + self.barred[places]
        if self.allowed is None:
            nodes, scores = self.ranker.top(sources, depth, excluded)
        else:
            listed = np.tile(self.allowed, (len(sources), 1))
            listed[contains(excluded, listed)] = -1
            scores = self.ranker.score(sources, listed)
            nodes, scores = best_first(torch.from_numpy(listed).to(scores.device), scores, depth)
        return nodes.cpu().numpy(), scores.cpu().numpy()

    def _lists(self, places: np.ndarray, depth: int) -> Lists:
        nodes, scores = np.full((len(places), depth), -1), np.full((len(places), depth), np.nan, np.float32)
        for first in range(0, len(places), at_once := self._at_once(depth)):
            for rows in self.predictor.parts(self.numbers[places[first : first + at_once]], self.paths):
                best, own = self._best(places[first + rows], depth)
                nodes[first + rows, : best.shape[1]], scores[first + rows, : best.shape[1]] = best, own
        if len(unknown := np.flatnonzero(self.numbers[places] < 0)):
            popular = self.predictor.popular
            popular = popular if self.allowed is None else popular[np.isin(popular, self.allowed)]
            nodes[unknown] = popular[:depth]
            if self.barred is not None:
                for row in unknown[np.diff(self.barred.indptr)[places[unknown]] > 0]:
                    own = popular[~np.isin(popular, self.barred[[places[row]]].indices)][:depth]
                    nodes[row] = np.pad(own, (0, depth - len(own)), constant_values=-1)
        return nodes, scores

    def _capped(self, most: int) -> Lists:
        order = pc.sort_indices(self.ids).to_numpy().astype(int)
        nodes, scores = capped_lists(self._lists, order, self.top, most, self.choices)
        if short := int((nodes[:, -1] < 0).sum()):
            message = "%s of the %s lists are shorter than %s: each candidate is used at most %s times"
            log.warning(message, f"{short:,}", f"{len(nodes):,}", self.top, most)
        return nodes, scores

    def _frame(self, places: np.ndarray, nodes: np.ndarray, scores: np.ndarray) -> pd.DataFrame:
        own, (row, place) = self.numbers[places], np.nonzero(nodes >= 0)
        pairs = self.ids.take(places[row]), own[row], nodes[row, place], scores[row, place]
        frame = self.predictor.frame(*pairs, self.ranker, {"rank": place + 1}, self.timing(own, nodes, scores))
        if self.options.unknown == "error":
            return frame
        return frame.assign(basis=np.where(own[row] >= 0, self.options.scorer, "popularity"))

    def batches(self, group: Group = ALONE) -> Iterator[pd.DataFrame]:
        """In a group, the leader gets them."""
        at_once, most = self._at_once(self.top), self.options.max_per_candidate
        parts = np.split(np.arange(len(self.numbers)), range(at_once, len(self.numbers), at_once))
        if most is None:
            for turn in range(0, len(parts), group.size):
                mine = [
                    self._frame(own, *self._lists(own, self.top))
                    for own in parts[turn + group.rank : turn + group.rank + 1]
                ]
                yield from (frame for frames in group.all_gather(mine) if group.leads for frame in frames)
        elif group.leads:
            nodes, scores = self._capped(most)
            yield from (self._frame(own, nodes[own], scores[own]) for own in parts)
