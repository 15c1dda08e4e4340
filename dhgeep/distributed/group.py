"""The processes that train one model together. A single process is a group of one."""

import os
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from dhgeep._runtime.memory import empty
from dhgeep.errors import DhgeepError, PeerError
from dhgeep.graph.index import TimeIndex
from dhgeep.graph.temporal import TemporalGraph

T = TypeVar("T")


class Group:
    def __init__(self, rank: int = 0, size: int = 1, device: str = "auto") -> None:
        self.rank, self.size, self.device = rank, size, device
        self.bytes_sent = 0  # to other ranks, by `all_to_all`

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @contextmanager
    def peer_errors(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            reason = str(error).splitlines()[0].rpartition("] ")[2].partition(". ")[0]
            raise PeerError(
                f"rank {self.rank} lost another rank ({reason}); --resume continues from the last checkpoint"
            ) from None

    def all_gather(self, value: T) -> list[T]:
        values: list[Any] = [value] * self.size
        if self.size > 1:
            with self.peer_errors():
                dist.all_gather_object(values, value)
        return values

    def on_leader(self, action: Callable[[], T]) -> T:
        """Runs on the leader; every rank gets its result, or its error."""
        if self.size == 1:
            return action()
        outcome: Any
        try:
            outcome = action() if self.leads else None
        except (DhgeepError, OSError) as error:
            outcome = error
        if isinstance(outcome := self.all_gather(outcome)[0], Exception):
            raise outcome
        return outcome

    def all_reduce(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            with self.peer_errors():
                dist.all_reduce(tensor)
        return tensor

    def all_to_all(self, rows: Tensor, sent: list[int], received: list[int], into: Tensor | None = None) -> Tensor:
        """Sends `sent[r]` of the rows to rank r, in order, and returns what came."""
        into = empty((sum(received), *rows.shape[1:]), rows.dtype, rows.device) if into is None else into
        with self.peer_errors():
            dist.all_to_all_single(into, rows.contiguous(), received, sent)
        self.bytes_sent += (sum(sent) - sent[self.rank]) * rows[:1].nbytes
        return into

    def bounds(self, rows: int) -> list[int]:
        """Where each rank's rows start, as torch.chunk would cut them."""
        return [min(rows, -(-rows // self.size) * rank) for rank in range(self.size + 1)]

    def gather(self, shard: Tensor, rows: int) -> Tensor:
        """All of a sharded table on the leader, and no rows elsewhere."""
        if self.size == 1:
            return shard
        bounds = torch.tensor(self.bounds(rows))
        return self.all_to_all(shard, [len(shard)] + [0] * (self.size - 1), (bounds.diff() * self.leads).tolist())

    def share_index(self, graph: TemporalGraph) -> None:
        """The first rank of each host builds the index, and all of them map the one copy."""
        hosts = self.all_gather((socket.gethostname(), os.environ.get("GROUP_RANK")))
        if len(set(hosts)) == self.size:
            return
        builder = hosts.index(hosts[self.rank])
        # The file goes once all have mapped it, so that nothing is left behind if they are killed later.
        with tempfile.TemporaryDirectory(prefix="dhgeep-") as folder:
            if self.rank == builder:
                torch.save(graph.index().__getstate__(), Path(folder, "index"))
            file = Path(self.all_gather(folder)[builder], "index")
            graph.adopt_index(TimeIndex(**torch.load(file, mmap=True, weights_only=True)))
            self.all_gather(None)


ALONE = Group()
