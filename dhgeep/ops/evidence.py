"""Pools of candidates and their evidence, each as of its query's own time; csrc/evidence/ has the contract."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import torch
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor

from dhgeep import _C
from dhgeep._runtime.devices import CPU, launch, spare_bytes
from dhgeep._runtime.memory import empty
from dhgeep.graph.schema import MetaPath, Step
from dhgeep.ops.timeline import ANY_ARC, SCALES, NodeEvents, Timeline

Pattern = tuple[Step | None, ...]  # a meta-path in which None stands for any relation, either way

CHANNELS = 2 * SCALES  # of a path's mass: the decayed counts, then the chances of a walk
COUNTS, CHANCES = slice(0, SCALES), slice(SCALES, CHANNELS)
ACTIVITY_FIELDS = (*["count"] * SCALES, "age", "age", "gap", "other")
SOURCE_FIELDS = (*2 * ACTIVITY_FIELDS, *["leaders"] * SCALES, *["leader"] * SCALES)
TOKEN_FIELDS = (
    *["tie count"] * SCALES,
    *["tie share"] * SCALES,
    *("age", "lifespan", "gap", "later", "is target", "is reverse", "later alike", "at once"),
)
SUCCESSION_WIDTHS = 16, 16  # features of a pair, and of the source
SUCCESSION_SENSITIVITY = 300.0
GPU_SCRATCH = 1 / 8  # of its spare memory, for as many warps as fit


def pair_fields(paths: int) -> tuple[str, ...]:
    return (*(["path count"] * SCALES + ["path chance"] * SCALES) * paths, *2 * ACTIVITY_FIELDS)


Count = Annotated[int, Field(ge=0, le=4096)]


class Limits(BaseModel):
    """What bounds the work of a query."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    budget: int = Field(ge=1, le=65_536)  # entries read in a hop of the first two patterns
    side_budget: int = Field(ge=1, le=65_536)  # in any other
    frontier: int = Field(ge=1, le=4096)  # nodes kept after each of the first two hops of the first two patterns
    deep_frontier: Count  # after their later hops
    side_frontier: Count  # after a hop of any other
    transit: Count  # entries read from one node, between a path's first hop and its last
    pool: int = Field(ge=1, le=4096)  # candidates
    popular: Count  # of those, from the leaderboard
    repeats: Count  # of those, the past partners that may take places from new ones
    ties: Count  # of the source, as tokens
    scanned: Count  # entries read to find them
    board: int = Field(ge=1, le=4096)  # nodes on a leaderboard
    smoothing: float = Field(ge=0, le=1000)  # events added to a decayed total, so that chances fade too
    seeds: int = Field(default=0, ge=0, le=64)  # the source's latest partners, for succession; 0 turns it off
    peers: int = Field(default=0, ge=0, le=256)  # entries read from the latest of them
    reach: int = Field(default=0, ge=0, le=64)  # entries of a peer read before, at and after its meeting


class Visits(NamedTuple):
    """Where the queries' sources have their own events, and up to when those are read."""

    entries: NodeEvents
    nodes: Tensor  # int32
    times: Tensor


class Queries(NamedTuple):
    sources: Tensor  # int32, numbered across all types; -1 for a visitor that the graph lacks
    targets: Tensor  # int32: places in the list that the Evidence was made for
    times: Tensor  # int64
    visits: Visits | None = None  # by default, their events are those of the graph

    def take(self, rows: Tensor | slice) -> "Queries":
        visits = self.visits and Visits(self.visits.entries, self.visits.nodes[rows], self.visits.times[rows])
        return Queries(self.sources[rows], self.targets[rows], self.times[rows], visits)

    def own_events(self, timeline: Timeline) -> Visits:
        return self.visits or Visits(timeline, self.sources, self.times)


class Pools(NamedTuple):
    """The figures are raw, and named by the fields above."""

    candidates: Tensor  # [queries, width] int32, numbered across all types; -1 pads
    pairs: Tensor  # [queries, width, pair fields]
    sources: Tensor  # [queries, 1, source fields]
    tokens: Tensor  # [queries, ties, token fields]
    token_keys: Tensor  # [queries, ties, 3] int32: a place in the pool, or -1 for no token; the arc; and the slot
    # Further features, which are on their final scales. The op gives those of succession.
    more_pairs: Tensor
    more_sources: Tensor
    more_tokens: Tensor

    @property
    def mass(self) -> Tensor:
        """[queries, width, paths, CHANNELS]"""
        return self.pairs[..., : -2 * len(ACTIVITY_FIELDS)].unflatten(2, (-1, CHANNELS))

    @property
    def popularity(self) -> Tensor:
        """[queries, width, SCALES]: each candidate's decayed count along the target's last step, over the leaders'."""
        own, leaders = self.pairs.shape[2] - 2 * len(ACTIVITY_FIELDS), SOURCE_FIELDS.index("leaders")
        return self.pairs[..., own : own + SCALES] / (self.sources[..., leaders : leaders + SCALES] + 1e-3)


class Evidence:
    """`patterns` has as many for each target, the target itself first. An empty one has no mass."""

    def __init__(
        self, timeline: Timeline, patterns: Sequence[Sequence[Pattern]], limits: Limits, device: torch.device = CPU
    ) -> None:
        self.timeline, self.limits, self.device = timeline, limits, device
        self.paths, self.depth = len(patterns[0]), max(len(pattern) for own in patterns for pattern in own)
        graph = timeline.graph
        targets: list[MetaPath] = [tuple(filter(None, own[0])) for own in patterns]
        boards = {step: timeline.boards(step, limits.board) for step in dict.fromkeys(path[-1] for path in targets)}
        board_spans, end = {}, 0
        for step, own_boards in boards.items():
            board_spans[step] = end, (end := end + len(own_boards.times))
        rows, trie = [], list[list[int]]()
        for target, own in zip(targets, patterns, strict=True):
            first_branch, nodes = len(trie), graph.rows[target[-1].end]
            trie += self._branches(own)
            arcs = graph.schema.arcs([target[0], target[-1].flipped()])
            rows.append(
                [first_branch, len(trie), *arcs, len(target) == 1, *board_spans[target[-1]], nodes.start, nodes.stop]
            )
        tables = (
            torch.tensor(rows, dtype=torch.int32),
            torch.tensor(trie, dtype=torch.int32),
            *map(torch.cat, zip(*boards.values(), strict=True)),
            *timeline.arrival_tables(device),
        )
        self._tables = tuple(table.to(device) for table in tables)
        self._succession_scales = torch.full(SUCCESSION_WIDTHS[:1], SUCCESSION_SENSITIVITY, device=device)
        self._scratch_bytes = int(GPU_SCRATCH * spare_bytes(device)) if device.type == "cuda" else None

    def _branches(self, patterns: Sequence[Pattern]) -> list[list[int]]:
        schema = self.timeline.graph.schema
        ends: dict[tuple[int, ...], int] = {}
        for number, pattern in enumerate(patterns):
            ends.setdefault(tuple(schema.arcs([step])[0] if step else ANY_ARC for step in pattern), number)
        limits, bounds = self.limits, dict[tuple[int, ...], tuple[int, int]]()
        for arcs, number in ends.items():
            for depth in range(1, len(arcs) + 1):
                main = limits.budget, limits.frontier if depth <= 2 else limits.deep_frontier
                bounds.setdefault(arcs[:depth], main if number < 2 else (limits.side_budget, limits.side_frontier))
        return [[len(arcs), arcs[-1], ends.get(arcs, -1), *bounds[arcs]] for arcs in sorted(bounds)]

    def __call__(self, queries: Queries, given: Tensor | None = None, filled: bool = False) -> Pools:
        """With int32 `given` [queries, n], these are the pool, or if it is to be `filled` its first places. One that is
        the source or comes again becomes -1.
        """
        count, limits, device = len(queries.sources), self.limits, self.device
        found = limits.pool if given is None or filled else 0
        given = queries.sources.new_empty((count, 0)) if given is None else given.contiguous()
        width = given.shape[1] + found
        places = (given.shape[1], found, limits.popular, limits.repeats, limits.ties, limits.scanned)
        succession, has_succession = (limits.seeds, limits.peers, limits.reach), limits.seeds > 0
        sizes = (limits.budget, limits.frontier, limits.transit, self.depth, self.paths, *places, *succession)
        words = _C.evidence_scratch(sizes, limits.board, self.timeline.graph.num_nodes)
        workers = torch.get_num_threads() if self._scratch_bytes is None else self._scratch_bytes // (4 * words)
        scratch = empty((max(1, min(count, workers)), words), torch.int32, device)
        pools = Pools(
            candidates=given.new_empty((count, width)),
            pairs=empty((count, width, len(pair_fields(self.paths))), torch.float32, device),
            sources=empty((count, 1, len(SOURCE_FIELDS)), torch.float32, device),
            tokens=empty((count, limits.ties, len(TOKEN_FIELDS)), torch.float32, device),
            token_keys=given.new_empty((count, limits.ties, 3)),
            more_pairs=empty((count, width, SUCCESSION_WIDTHS[0] * has_succession), torch.float32, device),
            more_sources=empty((count, 1, SUCCESSION_WIDTHS[1] * has_succession), torch.float32, device),
            more_tokens=torch.empty((count, limits.ties, 0), device=device),
        )
        visits = queries.visits and (queries.visits.entries.native(device), *queries.visits[1:])
        arguments = self._tables, sizes, limits.smoothing, queries[:3], visits, given, scratch, pools[:-1]
        _C.evidence(launch(device), self.timeline.native(device), *arguments)
        if has_succession:
            compress_(pools.more_pairs, self._succession_scales)
        return pools


def compress_(values: Tensor, scales: Tensor) -> Tensor:
    """log(1 + values * scales) in place, along the last axis."""
    _C.compress(launch(values.device), scales, values.view(-1, len(scales)))
    return values
