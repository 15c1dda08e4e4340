"""Writes a file so that a failure or a kill leaves the earlier one whole."""

import errno
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dhgeep.errors import InputError

PARTIAL = ".partial-"
MANIFEST = "manifest.json"
_DATA_FILE = re.compile(rf"(weights|nodes|events)-[0-9a-f]{{16}}\.(safetensors|parquet)|{re.escape(PARTIAL)}\w+\.\w+")


def is_data_file(path: Path) -> bool:
    """Whether it has the name of one of a model's data files, or of one half written."""
    return bool(_DATA_FILE.fullmatch(path.name))


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def partial_name(path: Path) -> Path:
    return path.with_name(f"{PARTIAL}{secrets.token_hex(4)}{path.suffix}")


def check_reachable(path: Path) -> None:
    """Against a loop of links, which most of pathlib takes for a file that is not there."""
    try:
        path.stat()
    except OSError as error:
        if error.errno == errno.ELOOP:
            raise InputError(f"cannot write {path}: its links lead in a circle") from None


def descriptor_of(path: Path) -> int | None:
    """The open file of this process that a name such as /dev/stdout stands for."""
    while path.is_symlink():
        if Path(os.path.realpath(path.parent)) == Path(os.path.realpath("/dev/fd")):
            return int(path.name)
        path = path.parent / path.readlink()
    return None


def check_writable(path: Path, *inputs: Path | None) -> None:
    """`inputs` are files that are read, and models' folders, whose own files must not be replaced."""
    check_reachable(path)
    if path.exists():
        replaced = {path.resolve()}
        if is_data_file(path) or path.name == MANIFEST:
            replaced.add(path.resolve().parent)
        if any(source and source.exists() and source.resolve() in replaced for source in inputs):
            raise InputError(f"cannot write {path}: it is one of the inputs")
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file to write, which takes the place of `path` if the block ends well."""
    check_writable(path)
    if path.exists() and not path.is_file():  # a pipe or a device
        yield path
        return
    if (descriptor := descriptor_of(path)) is not None:  # the shell has opened it, perhaps to append
        with tempfile.NamedTemporaryFile() as written:
            yield Path(written.name)
            with os.fdopen(descriptor, "wb", closefd=False) as file:
                shutil.copyfileobj(written, file)
        return
    path = path.resolve()
    partial = partial_name(path)
    try:
        yield partial
        if path.exists():
            partial.chmod(path.stat().st_mode)
        flush(partial)
        partial.replace(path)
        flush(path.parent)
    finally:
        partial.unlink(missing_ok=True)
