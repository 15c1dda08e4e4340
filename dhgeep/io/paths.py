"""The files that a path, a folder or a glob stands for, and the format of each."""

import glob
import lzma
import os
import zipfile
from pathlib import Path
from typing import IO

import pyarrow as pa

from dhgeep.errors import InputError

FORMATS = {
    **dict.fromkeys([".csv", ".tsv", ".tab", ".txt", ".dat", ".edges"], "text"),
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".feather"], "arrow"),
    **dict.fromkeys([".jsonl", ".ndjson", ".json"], "json"),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], "workbook"),
}
_COMPRESSED = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".zip", ".lz4", ".snappy", ".br")
_HIDDEN = (".", "_", "~$")  # such as Spark's _SUCCESS, and Excel's lock files


def format_of(path: Path) -> str | None:
    endings = [ending.lower() for ending in path.suffixes if ending.lower() not in _COMPRESSED]
    return FORMATS.get(endings[-1]) if endings else None


def without_endings(name: str) -> str:
    """shop.views.csv.gz is shop.views."""
    while Path(name).suffix.lower() in (*FORMATS, *_COMPRESSED):
        name = Path(name).stem
    return name


def is_glob(path: Path) -> bool:
    return not os.path.lexists(path) and any(character in str(path) for character in "*?[")


def files_of(path: Path) -> list[Path]:
    """In the order of their names."""
    if is_glob(path):
        found = [Path(name) for name in sorted(glob.glob(str(path), recursive=True))]  # noqa: PTH207
        files = [file for own in found if not own.name.startswith(_HIDDEN) for file in _within(own)]
    elif path.is_file() or path.is_dir():
        files = _within(path)
    else:
        raise InputError(f"{path}: " + ("not a regular file" if path.exists() else "no such file"))
    if not files:
        raise InputError(f"{path}: " + ("no such file" if is_glob(path) else "the folder has no files"))
    return list(dict.fromkeys(files))


def _within(path: Path) -> list[Path]:
    """A folder's files, but for hidden ones and documents."""
    if not path.is_dir():
        return [path]
    entries = sorted(entry for entry in path.iterdir() if not entry.name.startswith(_HIDDEN))
    return [file for entry in entries if not _is_document(entry) for file in _within(entry)]


def _is_document(path: Path) -> bool:
    return path.suffix.lower() in (".md", ".pdf", ".toml", ".crc") or path.stem.upper() in ("README", "LICENSE")


def open_bytes(path: Path) -> IO[bytes]:
    """Decompressed, by the ending of the name."""
    ending = path.suffix.lower()
    if ending == ".xz":
        return lzma.open(path)
    if ending != ".zip":
        return pa.input_stream(path, compression="gzip" if ending in (".gz", ".gzip") else "detect")
    with zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")]
        if len(members) != 1:
            raise InputError(f"{path} holds {len(members)} files; unpack it and name the folder")
        return archive.open(members[0])
