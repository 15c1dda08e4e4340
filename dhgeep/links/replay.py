"""Predicts each later event from all that lies strictly before it, and finds where its answer stood."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor

from dhgeep.embedding.schedule import Observer, Progress
from dhgeep.io.clock import STATIC
from dhgeep.links.examples import is_listed
from dhgeep.links.later import LaterEvents
from dhgeep.links.outsiders import Outsiders
from dhgeep.links.priors import baseline_scores, best_scales
from dhgeep.links.questions import Questions, answers
from dhgeep.links.ranker import Ranker
from dhgeep.ops.arguments import check_range
from dhgeep.ops.nearest import best_first
from dhgeep.ranking.metrics import event_metrics

ROWS_AT_ONCE = 1 << 20


class _Found(NamedTuple):
    ranks: Tensor  # [events, 1 + priors]; inf for an answer that is no candidate
    log_shares: Tensor  # [events]; NaN for an answer outside the pool
    shifts: Tensor  # [events, 1]


class Replay:
    """`metrics`, `events` and `lists(top)` are worked out when first asked for. The model is left as it was."""

    def __init__(
        self,
        later: LaterEvents,
        ranker: Ranker,
        new_only: bool = False,
        observe: Observer = lambda progress: None,
        refreshed: np.ndarray | None = None,
    ) -> None:
        """The ranker has the targets of `later`. With `refreshed`, a query knows only what lies before the latest of
        these rising ticks that it has reached.
        """
        self._later, self._ranker, self._new_only, self._observe = later, ranker, new_only, observe
        self.table = later.table(ranker.timeline)
        is_first = ~self.table.duplicated(["time", "label", "src"]).to_numpy()
        self.table["query"] = is_first.cumsum() - 1
        self._first_events = np.append(np.flatnonzero(is_first), len(is_first))
        asked = self.table[is_first]
        self._times = times = asked.time.to_numpy()
        if refreshed is not None:
            times = refreshed[refreshed.searchsorted(times, "right") - 1]
        self.questions = Questions(asked.src.to_numpy(), asked.label.to_numpy(), times, times + 1)
        self._found: _Found | None = None

    @cached_property
    def _outsiders(self) -> Outsiders:
        return Outsiders(self._ranker.timeline, self._later.start, self._ranker.device)

    @cached_property
    def _known(self) -> Tensor:
        """[queries, 2]: the positions among the outsiders of the candidates that each query knows of."""
        timeline, spans = self._ranker.timeline, np.empty((len(self._times), 2), int)
        types = np.array([target[-1].end for target in self._later.targets])
        for node_type, rows in timeline.graph.rows.items():
            own = (types == node_type)[self.questions.targets]
            known = timeline.first_times[timeline.arrivals[rows]].searchsorted(self.questions.times[own])
            spans[own] = np.column_stack([np.full(len(known), rows.start), rows.start + known])
        return torch.from_numpy(spans).to(self._ranker.device)

    def _tensor(self, numbers: np.ndarray) -> Tensor:
        return torch.tensor(numbers, device=self._ranker.device)

    def _barred(self, questions: Questions, starts: Tensor) -> Tensor:
        """Sorted keys of each query's source, where it is of the candidates' type, and maybe its past partners."""
        timeline, width = self._ranker.timeline, self._outsiders.width
        is_cyclic = np.array([target[0].start == target[-1].end for target in self._later.targets])
        rows = np.flatnonzero(is_cyclic[questions.targets])
        keys = rows * width + questions.sources[rows]
        if self._new_only:
            so_far = questions._replace(times=np.full(len(starts), STATIC), ends=questions.times)
            places, partners = answers(timeline, self._later.targets, so_far)
            keys = np.sort(np.concatenate([keys, places * width + partners]))
        return self._tensor(keys)

    def _run(self, first: int, end: int, top: int) -> tuple[_Found, Tensor | None]:
        """For some consecutive queries: how their events fared, and their `top` lists."""
        ranker, outsiders, width = self._ranker, self._outsiders, self._outsiders.width
        questions, (starts, ends) = self.questions.take(slice(first, end)), self._known[first:end].T
        queries, events = questions.queries(ranker.device), slice(*self._first_events[[first, end]])
        pools = ranker.evidence(queries)
        baselines = baseline_scores(ranker.plan, pools)
        candidates, log_shares, shifts = ranker.scored(queries, pools)
        barred = self._barred(questions, starts)
        is_allowed = (candidates >= 0) & ~is_listed(barred, candidates, width)
        scores = torch.cat([log_shares[:, None], baselines], 1).masked_fill_(~is_allowed[:, None], -torch.inf)
        taken = outsiders.taken(candidates, barred)

        asked = self.table["query"].to_numpy()[events] - first, self.table.dst.to_numpy()[events]
        keys, which = torch.unique(self._tensor(asked[0] * width + asked[1]), return_inverse=True)
        rows, nodes = keys // width, keys % width
        in_pool, slots = (candidates[rows] == nodes[:, None]).max(1)
        places = torch.where(
            in_pool[:, None],
            _places_in_pool(scores[rows], slots),
            (is_allowed.sum(1)[rows] + outsiders.places(taken, rows, starts[rows], nodes))[:, None],
        )
        is_candidate = (outsiders.positions[nodes] < ends[rows]) & ~torch.isin(keys, barred)
        ranks = _filtered(rows, places.where(is_candidate[:, None], width), width).where(
            is_candidate[:, None], torch.inf
        )
        found = _Found(ranks[which], log_shares[rows, slots].where(in_pool, torch.nan)[which], shifts[rows[which]])
        if not top:
            return found, None
        lists = torch.nn.functional.pad(best_first(candidates, scores[:, 0].contiguous(), top)[0], (0, top), value=-1)[
            :, :top
        ]
        beyond = torch.arange(top, device=ranker.device) - is_allowed.sum(1, keepdim=True)
        if (most := int(beyond.max()) + 1) > 0:
            lists = lists.where(beyond < 0, outsiders.first(taken, starts, ends, most).gather(1, beyond.clamp(min=0)))
        return found, lists

    def _runs(self, top: int) -> Iterator[tuple[int, Tensor | None]]:
        count, parts = len(self._times), []
        at_once = max(1, min(self._ranker.at_once, ROWS_AT_ONCE // max(1, top)))
        for first, end in pairwise([*range(0, count, at_once), count]):
            self._observe(Progress("replay", first / count, None))
            found, lists = self._run(first, end, top)
            parts.append(found)
            yield first, lists
        self._found = _Found(*map(torch.cat, zip(*parts, strict=True)))

    def _results(self) -> _Found:
        for _ in self._runs(0) if self._found is None else ():
            pass
        assert self._found is not None
        return self._found

    @cached_property
    def ranks(self) -> dict[str, np.ndarray]:
        """For the forecaster and each baseline, the rank of each row of `events`; inf for a miss."""
        ranks = self._results().ranks.cpu().numpy().astype(float)
        return {"forecaster": ranks[:, 0]} | best_scales(ranks[:, 1:])

    @cached_property
    def metrics(self) -> pd.DataFrame:
        """MRR and hits, as shares of 1, with a row for the forecaster and for each baseline."""
        rows = [
            {"scorer": name} | {metric: own.mean() for metric, own in event_metrics(ranks).items()}
            for name, ranks in self.ranks.items()
        ]
        return pd.DataFrame(rows)

    @property
    def facts(self) -> dict[str, Any]:
        """How many answers there are, from when to when, and how many of them were no candidates."""
        first, last = self._later.show(self._times[[0, -1]]).tolist()
        unranked = int(np.isinf(self.ranks["forecaster"]).sum())
        return {"answers": len(self.table), "first": first, "last": last, "unranked": unranked}

    @cached_property
    def _ids(self) -> pa.Array:
        return pa.concat_arrays([ids.cast(pa.large_string()) for ids in self._later.graph.ids.values()])

    def _frame(self, queries: np.ndarray, before: dict[str, np.ndarray], dst: np.ndarray) -> pd.DataFrame:
        labels, text = pa.array(self._later.labels, pa.large_string()), pd.arrays.ArrowStringArray
        columns = {
            "target": text(labels.take(self.questions.targets[queries])),
            "src": text(self._ids.take(self.questions.sources[queries])),
            "time": self._later.show(self._times[queries]),
        }
        return pd.DataFrame(columns | before | {"dst": text(self._ids.take(dst))}, copy=False)

    @cached_property
    def events(self) -> pd.DataFrame:
        """A row for each event and target: target, src, time, dst, rank and surprise, which is -ln of its score."""
        _, log_shares, shifts = self._results()
        queries, dst = self.table["query"].to_numpy(), self.table.dst.to_numpy()
        if len(outside := log_shares.isnan().nonzero()[:, 0].cpu().numpy()):
            asked, given = self.questions.take(queries[outside]), self._tensor(dst[outside, None]).int()
            own = self._ranker.log_shares(asked.queries(self._ranker.device), given, shifts[outside])
            log_shares = log_shares.index_put((self._tensor(outside),), own[:, 0])
        ranks = pd.Series(self.ranks["forecaster"]).replace(np.inf, np.nan).astype("Int64")
        return self._frame(queries, {}, dst).assign(rank=ranks, surprise=(0 - log_shares).cpu().numpy())

    def list_batches(self, top: int = 10) -> Iterator[pd.DataFrame]:
        """As `lists`, in bounded memory."""
        top = min(check_range("top", top, 1, 2**31 - 1), max(self._later.graph.counts.values()))

        def frames() -> Iterator[pd.DataFrame]:
            for first, lists in self._runs(top):
                assert lists is not None
                nodes = lists.cpu().numpy()
                rows, places = np.nonzero(nodes >= 0)
                yield self._frame(first + rows, {"rank": places + 1}, nodes[rows, places])

        return frames()

    def lists(self, top: int = 10) -> pd.DataFrame:
        """What was predicted for each distinct query: target, src, time, rank and dst."""
        return pd.concat(self.list_batches(top), ignore_index=True)


def _places_in_pool(scores: Tensor, slots: Tensor) -> Tensor:
    """[answers, scorers]: how many come before each slot of `scores` [answers, scorers, pool], ties too."""
    own = scores.gather(2, slots[:, None, None].expand(-1, scores.shape[1], 1))
    is_earlier = torch.arange(scores.shape[2], device=slots.device) < slots[:, None, None]
    return ((scores > own) | ((scores == own) & is_earlier)).sum(2)


def _filtered(rows: Tensor, places: Tensor, width: int) -> Tensor:
    """Ranks from `places` [answers, scorers], without the other answers of the same row."""
    keys = (rows[:, None] * (width + 1) + places).T.contiguous()
    ahead = torch.searchsorted(keys.sort(1)[0], keys).T - torch.searchsorted(rows, rows)[:, None]
    return (1 + places - ahead).float()
