"""Scores batches of queries. A score is the candidate's expected share of the source's next partners."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from dhgeep._runtime.devices import batch_scale
from dhgeep.graph.schema import MetaPath
from dhgeep.links.forecaster import Forecaster
from dhgeep.links.gatherer import Gatherer
from dhgeep.links.plan import LookAhead
from dhgeep.links.priors import log_priors
from dhgeep.ops.evidence import Pools, Queries
from dhgeep.signals.context import Context

PAIRS_AT_ONCE = 1 << 15  # few enough for their features to stay in the cache


class Scored(NamedTuple):
    candidates: Tensor  # [queries, pool]; -1 pads
    log_shares: Tensor  # -inf there
    shifts: Tensor  # [queries, 1]: what turns a log-intensity into a log share


class Ranker:
    """For some targets, which the forecaster need not have been trained on. Nodes are numbered across all types."""

    def __init__(
        self, forecaster: Forecaster, look_ahead: LookAhead, context: Context, targets: Sequence[MetaPath], before: int
    ) -> None:
        """No query is earlier than `before`."""
        self.forecaster, self.plan, self.head = forecaster, forecaster.plan, forecaster.heads[look_ahead]
        self.look_ahead = look_ahead
        self.timeline, self.device, self.targets = context.timeline, context.device, targets
        self.gatherer = Gatherer(context, self.plan, targets, self.head.outfit, before).use(forecaster.vectors)
        self.pairs_at_once = PAIRS_AT_ONCE * batch_scale(self.device)
        self.at_once = self.pairs_at_once // self.head.outfit.pool

    def logits(self, queries: Queries, pools: Pools, muted: str | None = None) -> tuple[Tensor, Tensor]:
        """Log-intensities, -inf at padding; and the log-odds that a link goes to none of the usual pool.

        It overwrites the pools' figures. A `muted` kind of evidence says nothing of the candidates.
        """
        head, (prior, prior_weight, network_weight), gatherer = self.head, self.head.blend, self.gatherer
        counted = prior_weight * log_priors(self.plan, pools, [prior])[..., 0] if prior_weight else 0.0
        completed = gatherer.completed(queries, pools)
        completed = gatherer.muted(completed, muted) if muted else completed
        learned, rest = head.network(
            head.compression(completed, gatherer.target_rows[queries.targets], gatherer.step_rows)
        )
        logits = counted + network_weight * learned
        return logits.where(pools.candidates >= 0, -torch.inf), rest

    def scored(self, queries: Queries, pools: Pools) -> Scored:
        logits, rest = self.logits(queries, pools)
        shifts = (logsigmoid(-rest.double()) - logits.double().logsumexp(1).clamp(min=-1e4)).float()[:, None]
        return Scored(pools.candidates, logits + shifts, shifts)

    def pooled(self, queries: Queries) -> Scored:
        parts = []
        for first in range(0, len(queries.sources), self.at_once):
            own = queries.take(slice(first, first + self.at_once))
            parts.append(self.scored(own, self.gatherer.pools(own)))
        return parts[0] if len(parts) == 1 else Scored(*map(torch.cat, zip(*parts, strict=True)))

    def log_shares(self, queries: Queries, given: Tensor, shifts: Tensor) -> Tensor:
        """Of `given` [queries, n], in or outside the pool. They are distinct within a row."""
        at_once, rows = max(1, min(self.at_once, self.pairs_at_once // max(1, given.shape[1]))), []
        for first in range(0, len(given), at_once):
            batch = slice(first, first + at_once)
            own, parts = queries.take(batch), given[batch].split(self.pairs_at_once, 1)
            rows.append(torch.cat([self.logits(own, self.gatherer.pools(own, part))[0] for part in parts], 1))
        return (torch.cat(rows) + shifts).clamp(max=0)
