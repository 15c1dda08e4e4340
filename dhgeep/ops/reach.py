"""Decayed path mass from a source to each candidate; csrc/reach/reach.h has the contract."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dhgeep import _C
from dhgeep._runtime.devices import CPU, launch
from dhgeep._runtime.memory import empty, huge_page_zeros
from dhgeep.graph.schema import MetaPath, Step
from dhgeep.graph.sparse import spans
from dhgeep.graph.temporal import TemporalGraph

SCALES = 4  # a plain count, then one for each half-life
CHANNELS = 2 * SCALES  # the plain sums, then the chances of a walk
COUNTS, CHANCES = slice(0, SCALES), slice(SCALES, CHANNELS)
UNDECAYED, SLOW, MEDIUM, FAST = range(SCALES)
GPU_WORKERS = 1024


class TieArrays(NamedTuple):
    sizes: Tensor  # [rows]: the ties of each row, which stand at its start, strongest first
    totals: Tensor  # [rows, SCALES]
    neighbours: Tensor  # [entries]
    weights: Tensor  # [entries, SCALES]


class Ties:
    """The graph at one moment: the events between two nodes, summed. Only the given steps are filled in."""

    def __init__(
        self, graph: TemporalGraph, steps: Iterable[Step], before: int, now: int, half_lives: Sequence[float]
    ) -> None:
        self.graph, self.before, self.now, self.half_lives = graph, before, now, list(half_lives)
        index = graph.index()
        rows, entries = len(index.row_starts) - 1, len(index.entries)
        self.arrays = TieArrays(
            sizes=huge_page_zeros((rows,), torch.int32),
            totals=huge_page_zeros((rows, SCALES), torch.float32),
            neighbours=huge_page_zeros((entries,), torch.int32),
            weights=huge_page_zeros((entries, SCALES), torch.float32),
        )
        self.sizes, self.totals = self.arrays.sizes, self.arrays.totals
        for arc in graph.schema.arcs(set(steps)):
            _C.build_ties(launch(), index.native, self.arrays, arc, before, now, self.half_lives)

    def rows(self, step: Step) -> slice:
        """Where the step's rows lie in `sizes` and `totals`."""
        (arc,) = self.graph.schema.arcs([step])
        return self.graph.index().arc(arc).rows

    def event_weights(self, slots: np.ndarray) -> np.ndarray:
        """[slots, SCALES]: what each entry of the index adds to its tie; 0 for one that is not past."""
        times = torch.from_numpy(self.graph.index().times.numpy()[slots])
        weights = torch.empty((len(slots), SCALES))
        _C.event_weights(launch(), times, self.before, self.now, self.half_lives, weights)
        return weights.numpy()

    def matrix(self, step: Step) -> tuple[sp.csr_array, Tensor]:
        """The step's ties as [start nodes, end nodes] with rows strongest first, and their [ties, SCALES] weights."""
        rows = self.rows(step)
        sizes = self.sizes[rows].numpy()
        slots = torch.from_numpy(spans(self.graph.index().row_starts[rows].numpy(), sizes)[1])
        own = self.arrays.weights.index_select(0, slots)
        columns = self.arrays.neighbours[slots] - self.graph.rows[step.end].start
        shape = (len(sizes), self.graph.counts[step.end])
        return sp.csr_array((own[:, UNDECAYED].numpy(), columns.numpy(), np.append(0, sizes.cumsum())), shape), own


class Reached(NamedTuple):
    candidates: Tensor  # [batch, pool] int32, numbered across all types; -1 pads
    mass: Tensor  # [batch, pool, paths, CHANNELS]


class Reach:
    def __init__(
        self, ties: Ties, paths: Sequence[MetaPath], budget: int, frontier: int, device: torch.device = CPU
    ) -> None:
        self.index, self.arrays = ties.graph.index(device), TieArrays(*(array.to(device) for array in ties.arrays))
        self.budget, self.frontier, self.paths, self.depth = budget, frontier, len(paths), max(map(len, paths))
        ends = {tuple(ties.graph.schema.arcs(path)): number for number, path in enumerate(paths)}
        beginnings = sorted({arcs[:depth] for arcs in ends for depth in range(1, len(arcs) + 1)})
        branches = [[len(arcs), arcs[-1], ends.get(arcs, -1)] for arcs in beginnings]
        self.trie = torch.tensor(branches, dtype=torch.int32, device=device)

    def __call__(self, sources: Tensor, given: Tensor, found: int = 0, repeats: int = 0) -> Reached:
        """The pool is `given` [batch, n] and up to `found` more, of which `repeats` are for the first meta-path."""
        device, pool = self.index.device, given.shape[1] + found
        workers = max(1, min(len(sources), GPU_WORKERS if sources.is_cuda else torch.get_num_threads()))
        words = _C.reach_scratch(self.budget, self.frontier, self.depth, self.paths, pool)
        scratch = empty((workers, words), torch.int32, device)
        out = Reached(
            sources.new_empty((len(sources), pool)),
            empty((len(sources), pool, self.paths, CHANNELS), torch.float32, device),
        )
        limits = (self.depth, self.budget, self.frontier, repeats)
        _C.reach(launch(device), self.index.native, self.arrays, self.trie, *limits, sources, given, scratch, *out)
        return out
