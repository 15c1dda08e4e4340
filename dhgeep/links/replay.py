"""Predicts each later event from all that lies strictly before it, and finds where its answer stood."""

from collections import deque
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import pad

from dhgeep.embedding.schedule import Observer, Progress
from dhgeep.graph.schema import is_cyclic
from dhgeep.io.clock import STATIC
from dhgeep.links.examples import is_listed
from dhgeep.links.later import LaterEvents
from dhgeep.links.outsiders import Outsiders
from dhgeep.links.priors import baseline_scores, best_scales
from dhgeep.links.questions import Questions, answers
from dhgeep.links.ranker import Ranker, Scored
from dhgeep.ops.arguments import check_range
from dhgeep.ops.nearest import best_first
from dhgeep.ranking.metrics import event_metrics

ROWS_AT_ONCE = 1 << 20


class _Asked(NamedTuple):
    """A batch of queries. Keys are as for Outsiders."""

    scored: Scored
    scores: Tensor  # [queries, 1 + priors, pool]; -inf where a candidate is not allowed
    allowed: Tensor  # [queries]: how many of the pool are
    barred: Tensor
    taken: Tensor
    starts: Tensor  # [queries]: the positions of the candidates that each knows of
    ends: Tensor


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

    def _barred(self, questions: Questions) -> Tensor:
        """Sorted keys of each query's source, where it is of the candidates' type, and maybe its past partners."""
        targets, width = self._later.targets, self._outsiders.width
        rows = np.flatnonzero(np.array(list(map(is_cyclic, targets)))[questions.targets])
        keys = rows * width + questions.sources[rows]
        if self._new_only:
            so_far = questions._replace(times=np.full_like(questions.times, STATIC), ends=questions.times)
            places, partners = answers(self._ranker.timeline, targets, so_far)
            keys = np.sort(np.concatenate([keys, places * width + partners]))
        return self._tensor(keys)

    def _ask(self, queries: slice) -> _Asked:
        ranker, questions = self._ranker, self.questions.take(queries)
        own = questions.queries(ranker.device)
        pools = ranker.gatherer.pools(own)
        baselines = baseline_scores(ranker.plan, pools)
        scored, barred = ranker.scored(own, pools), self._barred(questions)
        is_allowed = (pools.candidates >= 0) & ~is_listed(barred, pools.candidates, self._outsiders.width)
        scores = torch.cat([scored.log_shares[:, None], baselines], 1).masked_fill_(~is_allowed[:, None], -torch.inf)
        taken = self._outsiders.taken(pools.candidates, barred)
        return _Asked(scored, scores, is_allowed.sum(1), barred, taken, *self._known[queries].T)

    def _found_in(self, asked: _Asked, rows: np.ndarray, dst: np.ndarray) -> _Found:
        """How the events fared, given their queries' rows and their answers."""
        outsiders, width, (candidates, log_shares, shifts) = self._outsiders, self._outsiders.width, asked.scored
        keys, which = torch.unique(self._tensor(rows * width + dst), return_inverse=True)
        queries, nodes = keys // width, keys % width
        outside = asked.allowed[queries] + outsiders.places(asked.taken, queries, asked.starts[queries], nodes)
        places, shares = outside[:, None].repeat(1, asked.scores.shape[1]), shifts.new_full(keys.shape, torch.nan)
        pools, slots = is_listed(keys, candidates, width).nonzero().T
        inside = torch.searchsorted(keys, pools * width + candidates[pools, slots])
        places[inside], shares[inside] = _places_in_pool(asked.scores[pools], slots), log_shares[pools, slots]
        is_miss = ((outsiders.positions[nodes] >= asked.ends[queries]) | torch.isin(keys, asked.barred))[:, None]
        ranks = _filtered(queries, places.masked_fill(is_miss, width), width).masked_fill(is_miss, torch.inf)
        return _Found(ranks[which], shares[which], shifts[queries[which]])

    def _lists(self, asked: _Asked, top: int) -> np.ndarray:
        best, _ = best_first(asked.scored.candidates, asked.scores[:, 0].contiguous(), top)
        lists = pad(best, (0, top - best.shape[1]), value=-1)
        beyond = torch.arange(top, device=lists.device) - asked.allowed[:, None]
        if (most := int(beyond.max()) + 1) > 0:
            following = self._outsiders.first(asked.taken, asked.starts, asked.ends, most)
            lists = lists.where(beyond < 0, following.gather(1, beyond.clamp(min=0)))
        return lists.cpu().numpy()

    def _run(self, top: int = 1) -> Iterator[tuple[int, _Asked]]:
        """Yields each batch with its first query, and in the end keeps how the events fared."""
        count, parts = len(self._times), []
        at_once = max(1, min(self._ranker.at_once, ROWS_AT_ONCE // top))
        rows, dst = self.table["query"].to_numpy(), self.table.dst.to_numpy()
        for first, end in pairwise([*range(0, count, at_once), count]):
            self._observe(Progress("replay", first / count, None, is_steady=True))
            asked, events = self._ask(slice(first, end)), slice(*rows.searchsorted([first, end]))
            parts.append(self._found_in(asked, rows[events] - first, dst[events]))
            yield first, asked
        self._found = _Found(*map(torch.cat, zip(*parts, strict=True)))

    def _results(self) -> _Found:
        if self._found is None:
            deque(self._run(), maxlen=0)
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
            for first, asked in self._run(top):
                nodes = self._lists(asked, top)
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
