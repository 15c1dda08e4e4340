"""What a forecaster looks at, and the moments in the history at which it learns."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dhgeep.errors import InputError
from dhgeep.graph.partners import target_times
from dhgeep.graph.schema import MetaPath, Step, flipped
from dhgeep.graph.split import cut_at_share, usual_span
from dhgeep.graph.temporal import TemporalGraph

TARGET_PATH, PEER_PATH = 0, 1  # places in a plan
MOST_STEPS_OF_A_NODE = 6
FIRST_ORIGIN, LAST_ORIGIN, ORIGINS = 0.3, 0.93, 10  # as shares of the target's events
FUTURE = 0.3
SHORTEST_HALF_LIFE = (1 / 256, 1 / 64)  # its bounds, as shares of the history


@dataclass(frozen=True)
class Plan:
    paths: tuple[MetaPath, ...]  # the target, the path through the source's peers, then those that validation chose
    half_lives: tuple[float, ...]  # in ticks, longest first
    uses_embedding: bool

    @classmethod
    def start(cls, graph: TemporalGraph, target: MetaPath, uses_embedding: bool) -> "Plan":
        """With the priors' paths alone."""
        if obstacle := forecast_obstacle(graph, target):
            raise InputError(obstacle)
        through_peers = (target[0], target[0].flipped(), *target)
        return cls((target, through_peers), _half_lives(graph, target), uses_embedding)

    @property
    def target(self) -> MetaPath:
        return self.paths[TARGET_PATH]

    @property
    def source_steps(self) -> list[Step]:
        """The steps by which the source's activity is measured."""
        return list(dict.fromkeys(path[0] for path in self.paths))[:MOST_STEPS_OF_A_NODE]

    @property
    def candidate_steps(self) -> list[Step]:
        return list(dict.fromkeys(path[-1].flipped() for path in self.paths))[:MOST_STEPS_OF_A_NODE]

    @property
    def steps(self) -> set[Step]:
        return {*(step for path in self.paths for step in path), *flipped(self.target), *self.candidate_steps}


class Origin(NamedTuple):
    """Evidence is taken from before `start`, and labels from [start, end)."""

    start: int
    end: int


def forecast_obstacle(graph: TemporalGraph, target: MetaPath) -> str | None:
    times = target_times(graph, target)
    if len(times) and times.min() < times.max():
        return None
    reason = (
        f"all its events are at one time, {graph.clock.show_one(times[0])}" if len(times) else "it has no timed events"
    )
    return f"{graph.schema.spell(target)} cannot be forecast: {reason}; --scorer distance ranks without time"


def next_moment(times: np.ndarray, graph: TemporalGraph) -> int:
    """When the next of these events is due: one usual gap after the graph's last. For yearly data, the next year."""
    times = graph.usual(times)
    latest = np.unique(np.partition(times, max(0, len(times) - 100_000))[-100_000:])
    gaps = np.diff(latest if len(latest) > 1 else np.unique(times))
    return graph.last + (int(np.quantile(gaps, 0.5, method="lower")) if len(gaps) else 1)


def _half_lives(graph: TemporalGraph, target: MetaPath) -> tuple[float, ...]:
    """From a quarter of the history down to the usual gap between two of a source's events."""
    span, index = usual_span(graph.usual(target_times(graph, target))), graph.index()
    starts = index.row_starts[index.arc(graph.schema.arcs(target)[0]).row_bounds].numpy()
    gaps = np.diff(index.times[starts[0] : starts[-1]].numpy(), append=0)
    gaps[starts[starts > starts[0]] - starts[0] - 1] = 0  # from one row to the next
    usual_gap = np.median(gaps[gaps > 0]) if (gaps > 0).any() else span
    longest = span / 4
    least, most = (span * share for share in SHORTEST_HALF_LIFE)
    shortest = float(np.clip(usual_gap, least, most))
    return longest, (longest * shortest) ** 0.5, shortest


def choose_origins(graph: TemporalGraph, target: MetaPath) -> list[Origin]:
    """Spread over the target's later events, each with a share of the next ones as its future."""
    times, origins = target_times(graph, target), {}
    for share in np.linspace(FIRST_ORIGIN, LAST_ORIGIN, ORIGINS):
        if (start := cut_at_share(times, share)) is not None:
            end = cut_at_share(times, share + FUTURE) if share + FUTURE < 1 else None
            origins[start] = Origin(start, end if end is not None and end > start else graph.end)
    return list(origins.values())
