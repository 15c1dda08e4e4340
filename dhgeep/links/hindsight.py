"""What a forecaster would have ranked at times of its own history."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from dhgeep.io.clock import STATIC
from dhgeep.links.forecaster import Forecaster
from dhgeep.links.ranker import Ranker, Scored
from dhgeep.links.sequences import Stages
from dhgeep.ops.evidence import Queries
from dhgeep.signals.context import Context


class Hindsight(NamedTuple):
    forecaster: Forecaster
    stages: Stages | None = None  # of its vectors, so that none has seen what followed a query

    def pooled(self, context: Context, queries: Queries) -> Iterator[tuple[Tensor, Scored]]:
        """For a period and the plan's targets, a batch at a time, with the places of its queries."""
        forecaster = self.forecaster
        starts = self.stages.starts if self.stages else [STATIC]
        numbers = torch.searchsorted(queries.times.new_tensor(starts), queries.times, right=True) - 1
        for number in numbers.unique().tolist():
            rows = (numbers == number).nonzero()[:, 0]
            then = replace(forecaster, vectors=self.stages.vectors[number]) if self.stages else forecaster
            ranker = Ranker(then, "period", context, forecaster.plan.targets, int(queries.times[rows].min()))
            yield from ((own, ranker.pooled(queries.take(own))) for own in rows.split(ranker.at_once))
