"""A model's folder: data files named by their checksums, and a manifest that lists them.

Replacing the manifest is the one step that switches from the earlier model to the new one.
"""

import fcntl
import hashlib
import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from dhgeep.errors import DhgeepError, InputError
from dhgeep.files import MANIFEST, flush, is_data_file, partial_name, replacing
from dhgeep.training.checkpoint import RUN

FORMAT = "dhgeep"
VERSION = 1
CHECKPOINTS = "checkpoint"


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
        return is_data_file(file) or (
            file.name == CHECKPOINTS and file.is_dir() and all(map(is_data_file, file.iterdir()))
        )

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
def _locked(folder: Path, mode: int) -> Iterator[None]:
    """Keeps a save from deleting the files that another process is reading or writing."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, mode)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def sole_writer(folder: Path | None) -> Iterator[None]:
    """Makes updates of one model wait for each other, so that none is lost."""
    if folder is None or not is_model(folder):
        yield
        return
    (folder / ".lock").touch()
    with _locked(folder / ".lock", fcntl.LOCK_EX):
        yield


def write(folder: Path, manifest: dict[str, Any], files: Mapping[str, Callable[[Path], None]], overwrite: bool) -> None:
    """`files` maps a name such as weights.safetensors to the function that writes it."""
    check_destination(folder, overwrite)
    folder.mkdir(parents=True, exist_ok=True)
    with _locked(folder, fcntl.LOCK_EX):
        check_destination(folder, overwrite)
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


def _remove_unlisted(folder: Path, keep: set[Path]) -> None:
    manifest = (folder / MANIFEST).read_bytes() if (folder / MANIFEST).exists() else b""
    for file in set(folder.iterdir()) - keep:
        if is_data_file(file) and f'"{file.name}"'.encode() not in manifest:
            file.unlink()


@contextmanager
def read(folder: Path) -> Iterator[tuple[dict[str, Any], dict[str, Path]]]:
    """Yields the manifest and its checked files. A fault in what the block reads from them is reported as damage."""
    if not is_model(folder):
        raise InputError(
            f"{folder} is not a model: " + (f"it has no {MANIFEST} of ours" if folder.exists() else "no such folder")
        )
    with _locked(folder, fcntl.LOCK_SH):
        try:
            manifest = json.loads((folder / MANIFEST).read_bytes())
            if manifest["format_version"] > VERSION:
                raise DhgeepError(
                    f"{folder} has model format {manifest['format_version']}, newer than {VERSION}: upgrade dhgeep"
                )
            files = {role: folder / Path(name).name for role, name in manifest["files"].items()}
            for file in files.values():
                if not file.is_file() or _checksum(file) not in file.name:
                    raise ValueError(f"{file.name} is missing or has changed")
            yield manifest, files
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            reason = f"its manifest lacks {error}" if isinstance(error, KeyError) else str(error).splitlines()[0]
            raise InputError(f"the model in {folder} is damaged: {reason}") from error
