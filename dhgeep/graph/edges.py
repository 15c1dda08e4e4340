"""One relation's edges, as named columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd


@dataclass(frozen=True, eq=False)
class Edges:
    """Nodes are numbered within their types."""

    src: np.ndarray
    dst: np.ndarray
    time: np.ndarray | None  # ticks; None for a static relation
    values: Mapping[str, np.ndarray] = field(default_factory=dict)  # numbers on the events; NaN where missing

    def __len__(self) -> int:
        return len(self.src)

    @classmethod
    def concatenate(cls, parts: Sequence["Edges"]) -> "Edges":
        names = dict.fromkeys(name for part in parts for name in part.values)
        times = [part.time for part in parts if part.time is not None]
        return cls(
            src=np.concatenate([part.src for part in parts]),
            dst=np.concatenate([part.dst for part in parts]),
            time=np.concatenate(times) if times else None,
            values={name: np.concatenate([part.column(name) for part in parts]) for name in names},
        )

    def column(self, name: str) -> np.ndarray:
        """A value, which the edges may lack."""
        return self.values[name] if name in self.values else np.full(len(self), np.nan)

    def take(self, rows: np.ndarray | slice) -> "Edges":
        time = None if self.time is None else self.time[rows]
        return Edges(self.src[rows], self.dst[rows], time, {name: own[rows] for name, own in self.values.items()})

    def reversed(self) -> "Edges":
        return replace(self, src=self.dst, dst=self.src)

    def with_time(self, time: np.ndarray | None) -> "Edges":
        return replace(self, time=time)

    def is_between(self, after: int, before: int) -> np.ndarray:
        """The time rule, as the extension has it: `after <= time < before`, and a static edge is in every window."""
        return np.ones(len(self), bool) if self.time is None else (self.time >= after) & (self.time < before)

    def between(self, after: int, before: int) -> "Edges":
        return self if self.time is None else self.take(self.is_between(after, before))

    def during(self, times: np.ndarray | None) -> "Edges":
        """From the first of the times to the last."""
        return self if times is None or len(times) == 0 else self.between(times.min(), times.max() + 1)

    def hashes(self) -> np.ndarray:
        """Of what makes an event the same event: its ends and its time."""
        return row_hashes(self.src, self.dst, self.time)

    def checksums(self) -> dict[str, int]:
        """Of the events and of each value, in any order of the rows."""
        hashes = self.hashes()
        by_value = {
            name: row_hashes(hashes, np.nan_to_num(own, nan=np.pi).view(np.uint64)) for name, own in self.values.items()
        }
        return {name: int(own.sum()) for name, own in ({"": hashes} | by_value).items()}


def row_hashes(*columns: np.ndarray | None) -> np.ndarray:
    """64 bits for each row of integer columns."""
    present = [column for column in columns if column is not None]
    hashes = np.zeros(len(present[0]), np.uint64)
    for first in range(0, len(hashes), 1 << 15):  # in pieces that stay in the cache
        part = slice(first, first + (1 << 15))
        for column in present:
            hashes[part] = pd.util.hash_array(hashes[part] + column[part].astype(np.uint64) + np.uint64(1))
    return hashes
