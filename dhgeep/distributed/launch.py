"""Joins the processes that torchrun started."""

import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from dhgeep._runtime.devices import choose_device
from dhgeep.distributed.group import ALONE, Group

# The others wait while the leader fits forecasters and saves, however long that takes. A rank that dies is noticed
# by its closed connections, and by torchrun.
PATIENCE = timedelta(days=20)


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
    with ALONE.peer_errors():
        store, rank, size = next(dist.rendezvous("env://"))
        dist.init_process_group(backend, store=_fresh(store, rank, size), rank=rank, world_size=size, timeout=PATIENCE)
    group = Group(dist.get_rank(), dist.get_world_size(), device)
    yield group
    group.all_gather(None)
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
