"""The processes that train one model together. A single process is a group of one."""

import os
import secrets
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from dhgeep.errors import DhgeepError, PeerError
from dhgeep.graph.index import TimeIndex
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.memory import empty
from dhgeep.native import choose_device

T = TypeVar("T")


class Group:
    def __init__(self, rank: int = 0, size: int = 1, device: str = "auto") -> None:
        self.rank, self.size, self.device = rank, size, device
        self.bytes_sent = 0  # to other ranks, by `exchange`

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @contextmanager
    def talking(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            reason = str(error).splitlines()[0].rpartition("] ")[2].partition(". ")[0]
            raise PeerError(
                f"rank {self.rank} lost another rank ({reason}); --resume continues from the last checkpoint"
            ) from None

    def everyones(self, value: T) -> list[T]:
        values: list[Any] = [value] * self.size
        if self.size > 1:
            with self.talking():
                dist.all_gather_object(values, value)
        return values

    def led(self, action: Callable[[], T]) -> T:
        """Runs on the leader; every rank gets its result, or its error."""
        if self.size == 1:
            return action()
        outcome: Any
        try:
            outcome = action() if self.leads else None
        except (DhgeepError, OSError) as error:
            outcome = error
        if isinstance(outcome := self.everyones(outcome)[0], Exception):
            raise outcome
        return outcome

    def summed(self, tensor: Tensor) -> Tensor:
        if self.size > 1:
            with self.talking():
                dist.all_reduce(tensor)
        return tensor

    def exchange(self, rows: Tensor, sent: list[int], received: list[int], into: Tensor | None = None) -> Tensor:
        """Sends `sent[r]` of the rows to rank r, in order, and returns what came."""
        into = empty((sum(received), *rows.shape[1:]), rows.dtype, rows.device) if into is None else into
        with self.talking():
            dist.all_to_all_single(into, rows.contiguous(), received, sent)
        self.bytes_sent += (sum(sent) - sent[self.rank]) * rows[:1].nbytes
        return into

    def bounds(self, rows: int) -> list[int]:
        """Where each rank's rows start, as torch.chunk would cut them."""
        return [min(rows, -(-rows // self.size) * rank) for rank in range(self.size + 1)]

    def whole(self, shard: Tensor, rows: int) -> Tensor:
        """All of a sharded table on the leader, and no rows elsewhere."""
        if self.size == 1:
            return shard
        bounds = torch.tensor(self.bounds(rows))
        return self.exchange(shard, [len(shard)] + [0] * (self.size - 1), (bounds.diff() * self.leads).tolist())

    def share_index(self, graph: TemporalGraph) -> None:
        """The first rank of each host builds the index, and all of them map the one copy."""
        hosts = self.everyones((socket.gethostname(), os.environ.get("GROUP_RANK")))
        if len(set(hosts)) == self.size:
            return
        builder = hosts.index(hosts[self.rank])
        # The file goes once all have mapped it, so that nothing is left behind if they are killed later.
        with tempfile.TemporaryDirectory(prefix="dhgeep-") as folder:
            if self.rank == builder:
                torch.save(graph.index().__getstate__(), Path(folder, "index"))
            file = Path(self.everyones(folder)[builder], "index")
            graph.adopt_index(TimeIndex(**torch.load(file, mmap=True, weights_only=True)))
            self.everyones(None)


ALONE = Group()


@contextmanager
def launched(device: str = "auto") -> Iterator[Group]:
    """The group that torchrun started, on gloo and with GPUs on NCCL too; without torchrun, a group of one."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or "TORCHELASTIC_RUN_ID" not in os.environ:
        yield Group(device=device)
        return
    backend = "gloo"
    if choose_device(device).type == "cuda":
        backend, device = "cpu:gloo,cuda:nccl", f"cuda:{os.environ['LOCAL_RANK']}"
        torch.cuda.set_device(choose_device(device))
    with ALONE.talking():
        store, rank, size = next(dist.rendezvous("env://"))
        dist.init_process_group(backend, store=_fresh(store, rank, size), rank=rank, world_size=size)
    group = Group(dist.get_rank(), dist.get_world_size(), device)
    yield group
    group.everyones(None)
    dist.destroy_process_group()
    # torch's caches can keep gloo's threads alive. They need the GIL to drop their last tensors, and abort the
    # process if Python is already shutting down.
    time.sleep(0.5)


def _fresh(store: Any, rank: int, size: int) -> Any:
    """A part of torchrun's store that this attempt alone uses. After a restart the store still holds the dead
    ranks' addresses, so the leader hands each living rank a new prefix, in answer to a name never used before.
    """
    name = secrets.token_hex(8)
    if rank > 0:
        store.set(f"dhgeep/asks/{rank}", name)
        name = store.get(f"dhgeep/answers/{name}").decode()
        store.add(f"dhgeep/joined/{name}", 1)
    while rank == 0 and store.add(f"dhgeep/joined/{name}", 0) < size - 1:
        for other in range(1, size):
            store.set(f"dhgeep/answers/{store.get(f'dhgeep/asks/{other}').decode()}", name)
        time.sleep(0.02)
    return dist.PrefixStore(name, store)


def was_restarted(checkpoints: Path) -> bool:
    """Whether torchrun has started the job again, after an attempt that had begun to train."""
    return os.environ.get("TORCHELASTIC_RESTART_COUNT", "0") != "0" and checkpoints.is_dir()
