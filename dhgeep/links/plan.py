"""What a forecaster looks at: its meta-paths, its time scales and its limits."""

import logging
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

import numpy as np
import torch
from torch import Tensor

from dhgeep.graph.partners import target_times
from dhgeep.graph.schema import MetaPath, Schema, Step, flipped
from dhgeep.graph.split import usual_span
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.ops.evidence import Limits, Pattern

log = logging.getLogger("dhgeep")

# A period ahead: who will the source's partners be? The next event: given that it acts now, with whom?
LookAhead = Literal["period", "next"]
LOOK_AHEADS: tuple[LookAhead, ...] = get_args(LookAhead)
WORDS: dict[LookAhead, str] = {"period": "a period ahead", "next": "next event"}

# A meta-path in terms of the target, so that it means the same for each: T is the target, F its first step, and *
# any relation either way. A small letter goes backwards.
Shape = str
TARGET_PATH, PEER_PATH = 0, 1  # places among the shapes
FIXED_SHAPES = ("T", "FfT")
DIRECT = "*"
WILD_SHAPES = ("**", "***")

LIMITS: dict[LookAhead, Limits] = {
    # New partners, who matter more over a period, are found by sums over many peers.
    "period": Limits(
        budget=32_768,
        side_budget=8192,
        frontier=256,
        deep_frontier=96,
        side_frontier=56,
        transit=128,
        popular=40,
        repeats=32,
        ties=64,
        scanned=512,
        smoothing=0.1,
        seeds=24,
        peers=64,
        reach=8,
        pool=128,
        board=64,
    ),
    "next": Limits(
        budget=1024,
        side_budget=1024,
        frontier=32,
        deep_frontier=32,
        side_frontier=32,
        transit=64,
        popular=24,
        repeats=72,
        ties=128,
        scanned=1024,
        smoothing=0,
        seeds=16,
        peers=96,
        reach=8,
        pool=128,
        board=64,
    ),
}
# Its bounds, as shares of the history. Between them it is the usual gap between two of a source's events.
SHORTEST_HALF_LIFE: dict[LookAhead, tuple[float, float]] = {"period": (1 / 256, 1 / 64), "next": (1 / 65_536, 1 / 64)}


@dataclass(frozen=True)
class Plan:
    steps: tuple[Step, ...]  # those that the network has weights for
    shapes: tuple[Shape, ...]
    metapaths: Mapping[MetaPath, tuple[MetaPath, ...]]  # for each target, its own beside the shapes

    @classmethod
    def start(cls, schema: Schema, targets: Sequence[MetaPath], is_searched: bool) -> "Plan":
        """Longer shapes with * stand in for meta-paths that are not to be searched for, target by target."""
        shapes = list(FIXED_SHAPES)
        if most_readings(schema, targets, 1) > all(len(target) == 1 for target in targets):
            shapes.append(DIRECT)
        shapes += [shape for shape in WILD_SHAPES if not is_searched and most_readings(schema, targets, len(shape))]
        return cls(schema.steps, tuple(shapes), dict.fromkeys(targets, ()))

    @property
    def targets(self) -> list[MetaPath]:
        return list(self.metapaths)

    @cached_property
    def width(self) -> int:
        """How many patterns each target has."""
        return len(self.shapes) + max(map(len, self.metapaths.values()))

    def patterns(self, target: MetaPath) -> list[Pattern]:
        """Also for a target that training did not have. Empty ones make up the number."""
        letters: dict[str, Pattern] = {"T": target, "t": flipped(target), "F": target[:1], "f": flipped(target[:1])}
        shaped = [tuple(step for letter in shape for step in letters.get(letter, (None,))) for shape in self.shapes]
        own: list[Pattern] = [*shaped, *self.metapaths.get(target, ())]
        return own + [()] * (self.width - len(own))

    def table_rows(self, schema: Schema, targets: Sequence[MetaPath], device: torch.device) -> tuple[Tensor, Tensor]:
        """A network's row for each arc of a graph, and for each target. The last is for one that training lacked."""

        def rows_for(asked: Sequence[object], known: Sequence[object]) -> Tensor:
            rows = {own: row for row, own in enumerate(known)}
            return torch.tensor([rows.get(own, len(known)) for own in asked], device=device)

        return rows_for(schema.steps, self.steps), rows_for(targets, self.targets)


def most_readings(schema: Schema, targets: Sequence[MetaPath], length: int) -> int:
    """The most meta-paths of a length that join the two types of any target."""
    kinds = Counter((step.start, step.end) for step in schema.steps)
    most = 0
    for start, end in {(target[0].start, target[-1].end) for target in targets}:
        reached = Counter({start: 1})
        for _ in range(length):
            earlier, reached = reached, Counter()
            for (one, other), count in kinds.items():
                reached[other] += earlier[one] * count
        most = max(most, reached[end])
    return most


def limits_for(schema: Schema, targets: Sequence[MetaPath], look_ahead: LookAhead, repeat_share: float) -> Limits:
    """Where few links are repeats, past partners get few places in the pool."""
    limits, has_ties = LIMITS[look_ahead], most_readings(schema, targets, 1) > 0
    repeats = min(limits.repeats, math.ceil(8 * repeat_share * limits.pool))
    return limits.model_copy(update={"ties": limits.ties * has_ties, "repeats": repeats})


def all_targets(graph: TemporalGraph) -> list[MetaPath]:
    """Every timed relation in both directions, the busiest first."""
    timed = [step for step in graph.schema.steps if graph.edges[step.relation].time is not None]
    return [(step,) for step in sorted(timed, key=lambda step: -len(graph.edges[step.relation]))]


def forecast_obstacle(graph: TemporalGraph, *targets: MetaPath) -> str | None:
    """Why these targets, taken together, have no past to learn from."""
    timed = (own for target in targets if len(own := target_times(graph, target)))
    times = np.array([end for own in timed for end in (own.min(), own.max())])
    if len(times) and times.min() < times.max():
        return None
    reason = (
        f"all its events are at one time, {graph.clock.show_one(times[0])}" if len(times) else "it has no timed events"
    )
    return f"{graph.schema.spell(targets[0])} cannot be forecast: {reason}; --scorer distance ranks without time"


def forecastable(graph: TemporalGraph, targets: Sequence[MetaPath], together: bool) -> list[MetaPath]:
    """Those that have a past to learn from, each or `together`. The user is told of the others."""
    kept: list[MetaPath] = []
    for group in [targets] if together and targets else [[target] for target in targets]:
        if obstacle := forecast_obstacle(graph, *group):
            log.warning(obstacle)
        else:
            kept += group
    return kept


def next_moment(times: np.ndarray, graph: TemporalGraph) -> int:
    """When the next of these events is due: one usual gap after the graph's last. For yearly data, the next year."""
    times = graph.usual(times)
    latest = np.unique(np.partition(times, max(0, len(times) - 100_000))[-100_000:]) if len(times) else times
    gaps = np.diff(latest if len(latest) > 1 else np.unique(times))
    return graph.last + (int(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 1)


def choose_half_lives(times: np.ndarray, gaps: np.ndarray, look_ahead: LookAhead) -> tuple[float, float, float]:
    """From a quarter of the history down to the usual one of the `gaps` between a source's events."""
    span = usual_span(times)
    longest, usual_gap = span / 4, np.median(gaps) if len(gaps) else span
    least, most = (span * share for share in SHORTEST_HALF_LIFE[look_ahead])
    shortest = float(np.clip(usual_gap, least, most))
    return longest, (longest * shortest) ** 0.5, shortest
