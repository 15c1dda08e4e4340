"""A model's folder: data files named by their checksums, and a manifest that lists them.

Replacing the manifest is the one step that switches from the earlier model to the new one.
"""

import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import filelock

from dhgeep._runtime.devices import is_out_of_gpu_memory
from dhgeep._runtime.files import MANIFEST, check_reachable, flush, is_data_file, partial_name, replacing
from dhgeep.embedding.checkpoint import RUN, remove_checkpoints
from dhgeep.errors import DhgeepError, InputError

FORMAT = "dhgeep"
VERSION = 2
LOCK = ".lock"
CHECKPOINTS = "checkpoint"

T = TypeVar("T")


def _checksum(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()[:16]


def is_model(folder: Path) -> bool:
    """True also for a damaged one."""
    try:
        return json.loads((folder / MANIFEST).read_bytes())["format"] == FORMAT
    except (OSError, ValueError, KeyError, TypeError):
        return (folder / MANIFEST).is_file() and any(is_data_file(file) for file in folder.iterdir())


def has_checkpoints(folder: Path) -> bool:
    return (folder / CHECKPOINTS / RUN).is_file()


def check_destination(folder: Path, overwrite: bool) -> None:
    def is_leftover(file: Path) -> bool:
        is_unstarted = file.name == CHECKPOINTS and file.is_dir() and all(map(is_data_file, file.iterdir()))
        return is_data_file(file) or file.name == LOCK or is_unstarted

    check_reachable(folder)
    if has_checkpoints(folder):
        if not overwrite:
            raise InputError(
                f"{folder} holds an unfinished training; go on with --resume, or start afresh with --overwrite"
            )
    elif is_model(folder):
        if not overwrite:
            raise InputError(f"{folder} already holds a model; choose another folder, or replace it with --overwrite")
    elif folder.exists() and not (folder.is_dir() and all(map(is_leftover, folder.iterdir()))):
        raise InputError(f"{folder} exists and is not a model, so it is never replaced; choose another folder")
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise InputError(f"cannot write {folder}: {nearest} is not a folder that you may write to")


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Makes the writers of a folder wait for each other, so that no one's work is lost. A thread may nest it."""
    file = Path(os.path.realpath(folder), LOCK)
    lock = filelock.FileLock(file, is_singleton=True)
    try:
        lock.acquire()
    except (OSError, NotImplementedError) as error:
        raise DhgeepError(f"cannot lock {folder} against other writers ({error}); choose another folder") from None
    try:
        yield
    finally:
        if lock.lock_counter == 1:  # a waiter notices that its file is gone, and takes a new one
            file.unlink(missing_ok=True)
        lock.release()


class Version(NamedTuple):
    """Which model a folder held at some moment."""

    folder: str
    manifest: bytes

    @classmethod
    def of(cls, folder: Path) -> "Version":
        return cls(os.path.realpath(folder), (folder / MANIFEST).read_bytes() if (folder / MANIFEST).exists() else b"")


def write(
    folder: Path,
    manifest: dict[str, Any],
    files: Mapping[str, Callable[[Path], None]],
    overwrite: bool,
    replaced: Version | None,
    is_erasure: bool,
) -> Version:
    """`files` maps a name such as weights.safetensors to the function that writes it.

    `replaced` is the model that this one continues: if that came from this folder, it must still be there. After an
    erasure, the checkpoints go too.
    """
    check_destination(folder, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    with sole_writer(folder):
        check_destination(folder, overwrite)
        present = Version.of(folder)
        if replaced and replaced.folder == present.folder and present.manifest not in (b"", replaced.manifest):
            raise DhgeepError(
                f"{folder} has been saved to since this model was loaded, and that work would be lost: "
                "load it and update again, or save to another folder"
            )
        if is_erasure:  # first, so that a model without the nodes never lies beside them
            remove_checkpoints(folder / CHECKPOINTS)
        earlier, names = set(folder.iterdir()), {}
        try:
            for name, write_file in files.items():
                partial = partial_name(folder / name)
                write_file(partial)
                flush(partial)
                names[Path(name).stem] = partial.replace(folder / name.replace(".", f"-{_checksum(partial)}.")).name
            with replacing(folder / MANIFEST) as partial:
                described = {"format": FORMAT, "format_version": VERSION, "files": names} | manifest
                partial.write_text(json.dumps(described, indent=1) + "\n", encoding="utf-8")
        except OSError:
            _remove_unlisted(folder, keep=earlier)
            raise
        _remove_unlisted(folder, keep=set())
        return Version.of(folder)


def remove_leftovers(folder: Path) -> None:
    """Of a save that was cut short."""
    with sole_writer(folder):
        _remove_unlisted(folder, keep=set())


def _remove_unlisted(folder: Path, keep: set[Path]) -> None:
    manifest = Version.of(folder).manifest
    for file in set(folder.iterdir()) - keep:
        if is_data_file(file) and f'"{file.name}"'.encode() not in manifest:
            file.unlink()


def read(folder: Path, load: Callable[[dict[str, Any], dict[str, Path]], T]) -> tuple[T, Version]:
    """Calls `load` with the manifest and its checked files. A fault in what it reads is reported as damage.

    It takes no lock, so that a folder may be read-only: if a save replaces the files meanwhile, it starts again.
    """
    while True:
        if not is_model(folder):
            reason = f"it has no {MANIFEST} of ours" if folder.exists() else "no such folder"
            raise InputError(f"{folder} is not a model: {reason}")
        version = Version.of(folder)
        try:
            return load(*_checked(folder, json.loads(version.manifest))), version
        except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RuntimeError, OSError) as error:
            if Version.of(folder) != version:
                continue
            if isinstance(error, OSError) or is_out_of_gpu_memory(error):
                raise
            reason = f"its manifest lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
            raise InputError(f"the model in {folder} is damaged: {reason}") from error


def _checked(folder: Path, manifest: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Path]]:
    if manifest["format_version"] > VERSION:
        raise DhgeepError(
            f"{folder} has model format {manifest['format_version']}, newer than {VERSION}: upgrade dhgeep"
        )
    files = {role: folder / Path(name).name for role, name in manifest["files"].items()}
    for file in files.values():
        if not file.is_file() or _checksum(file) not in file.name:
            raise ValueError(f"{file.name} is missing or has changed")
    return manifest, files
