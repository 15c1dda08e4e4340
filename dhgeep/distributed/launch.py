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

from dhgeep._runtime.devices import cuda_obstacle, named_device
from dhgeep.distributed.group import ALONE, Group
from dhgeep.errors import InputError
from dhgeep.ops.placement import choose_device

# The others wait while the leader fits forecasters and saves, however long that takes. A rank that dies is noticed
# by its closed connections, and by torchrun.
PATIENCE = timedelta(days=20)


@contextmanager
def launched(device: str = "auto") -> Iterator[Group]:
    """The group that torchrun started, on gloo and with GPUs on NCCL too; without torchrun, a group of one."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        yield Group(device=device)
        return
    gpu = _own_gpu(device)
    backend = "gloo" if gpu is None else "cpu:gloo,cuda:nccl"
    with ALONE.peer_errors():
        store, rank, size = next(dist.rendezvous("env://"))
        dist.init_process_group(backend, store=_fresh(store, rank, size), rank=rank, world_size=size, timeout=PATIENCE)
    group = Group(dist.get_rank(), dist.get_world_size(), "cpu")
    if all(group.all_gather(gpu is not None)):
        group.device = str(gpu)
    yield group
    group.all_gather(None)
    dist.destroy_process_group()
    # torch's caches can keep gloo's threads alive. They need the GIL to drop their last tensors, and abort the
    # process if Python is already shutting down.
    time.sleep(0.5)


def _own_gpu(device: str) -> torch.device | None:
    """That of this rank, which touches no other; None for the CPU."""
    if not (cuda_obstacle() if device == "auto" else named_device(device).type == "cpu"):
        ranks, gpus = int(os.environ["LOCAL_WORLD_SIZE"]), torch.cuda.device_count()
        if ranks > gpus:
            raise InputError(
                f"each of the {ranks} processes needs a GPU of its own, and this machine has {gpus}: "
                f"use --nproc-per-node {gpus}, or --device cpu"
            )
        if ranks > 1:
            device = device.partition(":")[0]
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    return own if (own := choose_device(device)).type == "cuda" else None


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
