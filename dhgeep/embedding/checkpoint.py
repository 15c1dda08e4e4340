"""The state of an unfinished fit, through torch.distributed.checkpoint. It resumes on any number of ranks."""

import json
import shutil
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from dhgeep._runtime.files import replacing
from dhgeep.embedding.schedule import Epoch, Schedule
from dhgeep.embedding.trainer import SHARDED
from dhgeep.errors import DhgeepError, InputError

RUN = "run.json"
MOST_OVERHEAD = 0.1  # of the time, spent on saving


class Checkpoints:
    """`run.json` names the latest whole checkpoint; replacing it is what commits a new one."""

    def __init__(self, folder: Path, schedule: Schedule, identity: dict[str, Any], every: float) -> None:
        self.folder, self.schedule, self.identity, self.every = folder, schedule, identity, every
        self.trainer, self.group = schedule.trainer, schedule.trainer.group
        self.due = time.monotonic() + every
        if self.group.size > 1 and torch.__version__ < "2.5":
            raise DhgeepError(
                f"training in several processes needs torch 2.5 or later, and this is {torch.__version__}"
            )
        # Said only inside a process group of the user's own, since torch 2.3 lacks the option.
        self._alone = {"no_dist": True} if self.group.size == 1 and torch.distributed.is_initialized() else {}

    def start(self, resume: bool) -> None:
        """Restores the schedule if there is something to resume."""
        run = self.group.on_leader(self._read_run) if resume else None
        if run is None or not run["curve"]:
            self.group.on_leader(lambda: self._commit(None))
            return
        self.schedule.best_weights = {name: torch.empty_like(weight) for name, weight in self.trainer.weights().items()}
        with self._library("read") as library:
            library.load(self._state(), checkpoint_id=self.folder / run["latest"], **self._alone)
        self.schedule.curve[:] = [Epoch(**epoch) for epoch in run["curve"]]
        self.trainer.resume_at(len(run["curve"]), run["steps"])

    def is_due(self) -> bool:
        return self.group.all_gather(time.monotonic() >= self.due)[0]

    def save(self) -> None:
        name = f"epoch-{self.trainer.epochs}"
        with self._library("write") as library:
            started = time.monotonic()
            self.group.on_leader(lambda: shutil.rmtree(self.folder / name, ignore_errors=True))
            library.save(self._state(), checkpoint_id=self.folder / name, **self._alone)
        self.group.on_leader(lambda: self._commit(name))
        now = time.monotonic()
        self.due = now + (self.every and max(self.every, (now - started) / MOST_OVERHEAD))

    def _read_run(self) -> dict[str, Any] | None:
        if not (self.folder / RUN).is_file():
            return None
        try:
            run = json.loads((self.folder / RUN).read_bytes())
            changed = [name for name, value in self.identity.items() if run["identity"][name] != value]
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{self.folder / RUN} is damaged; start afresh with --overwrite") from None
        if changed:
            raise InputError(
                f"cannot resume: {', '.join(changed)} changed since the checkpoint; start afresh with --overwrite"
            )
        return run

    def _commit(self, latest: str | None) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        curve = [epoch._asdict() for epoch in self.schedule.curve]
        with replacing(self.folder / RUN) as file:
            file.write_text(
                json.dumps({"identity": self.identity, "latest": latest, "steps": self.trainer.steps, "curve": curve})
            )
        _remove_epochs(self.folder, keep=latest)

    def _state(self) -> dict[str, Tensor]:
        parts = {
            "weights": self.trainer.weights(),
            "moments": self.trainer.moments(),
            "good": self.schedule.best_weights,
        }
        return {
            f"{part}.{name}": self._placed(name, tensor)
            for part, tensors in parts.items()
            for name, tensor in tensors.items()
        }

    def _placed(self, name: str, tensor: Tensor) -> Tensor:
        if name not in SHARDED or self.group.size == 1:
            return tensor
        from torch.distributed.tensor import DeviceMesh, DTensor, Shard

        mesh = DeviceMesh.from_group(torch.distributed.group.WORLD, tensor.device.type)  # type: ignore[arg-type]
        shape = torch.Size((self.trainer.graph.num_nodes, *tensor.shape[1:]))
        return DTensor.from_local(tensor, mesh, [Shard(0)], shape=shape, stride=tensor.stride())

    @contextmanager
    def _library(self, verb: str) -> Iterator[Any]:
        import torch.distributed.checkpoint as library  # slow to import, and short runs never need it

        try:
            with warnings.catch_warnings(), self.group.peer_errors():
                warnings.filterwarnings("ignore", "torch.distributed is (disabled|unavailable)")
                yield library
        except library.CheckpointException as error:
            cause = next(iter(error.failures.values()))[0]
            raise DhgeepError(f"cannot {verb} the checkpoint in {self.folder}: {cause.__context__ or cause}") from None


def _remove_epochs(folder: Path, keep: str | None) -> None:
    for epoch in folder.glob("epoch-[0-9]*"):
        if epoch.name != keep and epoch.name.removeprefix("epoch-").isdecimal():
            shutil.rmtree(epoch)


def remove_checkpoints(folder: Path) -> None:
    """Leaves whatever else the folder holds."""
    (folder / RUN).unlink(missing_ok=True)
    _remove_epochs(folder, keep=None)
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()
