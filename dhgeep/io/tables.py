"""Opens a frame, a file, a folder or several files as one table, and says where a row came from."""

import csv
import lzma
import os
import zipfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from dhgeep.errors import EmptyError, InputError, listed
from dhgeep.io.cells import Coded, as_text
from dhgeep.io.columns import Column, Columns, places_of
from dhgeep.io.delimited import Delimited
from dhgeep.io.formats import ArrowFrame, JsonLines, PandasFrame, Parquet, Sheet, Table, open_arrow
from dhgeep.io.paths import files_of, format_of


class ArrowStream(Protocol):
    """Such as a polars frame or a DuckDB relation."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any: ...


File: TypeAlias = str | os.PathLike[str]
TableSource: TypeAlias = File | Sequence[File] | pd.DataFrame | pa.Table | ArrowStream


def paths_in(source: TableSource) -> list[Path]:
    """As they were given; none for a table in memory."""
    named: Sequence[Any] = source if isinstance(source, list | tuple) else [source]
    return [Path(path) for path in named] if all(isinstance(path, str | os.PathLike) for path in named) else []


def in_memory(source: TableSource) -> TableSource:
    """A stream as a table, since it may not be readable twice."""
    is_stream = hasattr(source, "__arrow_c_stream__") and not isinstance(source, pd.DataFrame | pa.Table)
    return pa.table(source) if is_stream else source


def open_table(source: TableSource, expected: Sequence[Column], options: Columns) -> Table:
    """`expected` are the columns to look for, and `options` say how the file is written."""
    source = in_memory(source)
    if isinstance(source, pd.DataFrame):
        return PandasFrame(source)
    if isinstance(source, pa.Table):
        return ArrowFrame(source)
    if not (paths := paths_in(source)):
        raise InputError(f"expected a file, a list of files or a DataFrame, got {type(source).__name__}")
    files = {file.resolve(): file for path in paths for file in files_of(path)}
    return Files(list(files.values()), listed(paths, 3), expected, options)


def place_of(table: Table, column: Column) -> int:
    found = places_of(table.names, column)
    if len(found) > 1:
        raise InputError(
            f"{table.label} has {len(found)} columns named {column!r}; give the place of one, such as {found[0] + 1}"
        )
    if not found:
        raise InputError(f"{table.label} has no column {column!r}; it has {listed(map(repr, table.names))}")
    return found[0]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (UnicodeError, pa.ArrowException, OSError, EOFError, csv.Error, lzma.LZMAError, zipfile.BadZipFile) as error:
        is_encoding = isinstance(error, UnicodeError) or "UTF8" in str(error)
        reason = "it is not UTF-8 text; save it as CSV UTF-8" if is_encoding else str(error).splitlines()[0]
        raise InputError(f"cannot read {path}: {reason}") from None


def read_lines(path: Path) -> list[str]:
    """The lines of a list of ids, without the blank ones."""
    with _reading(path):
        return [line for line in path.read_text(encoding="utf-8-sig").split("\n") if line.strip()]


def read_text_columns(source: TableSource, names: Sequence[str]) -> pd.DataFrame:
    """A small table, such as one of labels or of pairs, as text. Blank rows are left out; a gap is an error."""
    table = open_table(source, names, Columns(time=None))
    columns = [Coded.of(column) for column in table.read([place_of(table, name) for name in names])]
    frame = pd.DataFrame(
        {n: c.values.take(c.codes).fill_null("").to_pandas() for n, c in zip(names, columns, strict=True)}
    )
    gaps = np.column_stack([frame[name] == "" for name in names])
    for row, column in np.argwhere(gaps & ~gaps.all(1, keepdims=True))[:1]:
        raise InputError(f"{table.where(row)}, column {names[column]!r}: the value is missing")
    return frame[~gaps.any(1)].reset_index(drop=True)


def _open_file(path: Path, expected: Sequence[Column], options: Columns) -> Table:
    match format_of(path):
        case "parquet":
            return Parquet(path)
        case "arrow":
            return open_arrow(path)
        case "json":
            return JsonLines(path)
        case "workbook":
            return Sheet(path, expected, options)
    return Delimited(path, expected, options)


def _partition_of(path: Path) -> dict[str, str | None]:
    """The values that folders such as day=2024-01-02 hold for their rows, as text."""
    folders = [folder for folder in path.parent.parts if "=" in folder]
    if not folders:
        return {}
    import pyarrow.dataset

    keys = pa.schema({folder.partition("=")[0]: pa.string() for folder in folders})
    expression = pyarrow.dataset.partitioning(keys, flavor="hive").parse("/".join(["", *folders, path.name]))
    return pyarrow.dataset.get_partition_keys(expression)


class _File(Table):
    """One of any format, with its partition's values as further columns."""

    def __init__(self, path: Path, expected: Sequence[Column], options: Columns) -> None:
        with _reading(path):
            partition = _partition_of(path)
            self.path, self.own = path, _open_file(path, [c for c in expected if c not in partition], options)
        self.partition = {name: value for name, value in partition.items() if name not in self.own.names}
        self.label, self.names = self.own.label, [*self.own.names, *self.partition]

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        stored = [place for place in places if place < len(self.own.names)] or [0]
        with _reading(self.path):
            columns = dict(zip(stored, self.own.read(stored), strict=True))
        for place in set(places) - set(stored):
            value = pa.scalar(self.partition[self.names[place]], pa.string())
            columns[place] = pa.chunked_array([pa.repeat(value, len(columns[stored[0]]))])
        return [columns[place] for place in places]


class Files(Table):
    """Each is opened by itself, so their formats, and the order and types of their columns, may differ."""

    def __init__(self, paths: Sequence[Path], label: str, expected: Sequence[Column], options: Columns) -> None:
        self.files = []
        for path in paths:
            with suppress(EmptyError):
                self.files.append(_File(path, expected, options))
        if not self.files:
            raise EmptyError(f"{label} is empty")
        first = self.files[0]
        self.label, self.names, self.has_header = first.label, first.names, first.own.has_header

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        parts = [
            file.read(places if file.names == self.names else [place_of(file, self.names[p]) for p in places])
            for file in self.files
        ]
        self.starts = [0]
        for part in parts[:-1]:
            self.starts.append(self.starts[-1] + len(part[0]))
        return [_joined(columns) for columns in zip(*parts, strict=True)]

    @property
    def labels(self) -> list[str]:
        return [file.label for file in self.files]

    def where(self, row: int) -> str:
        number = bisect_right(self.starts, row) - 1
        return self.files[number].own.where(row - self.starts[number])


def _joined(columns: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    columns = [column for column in columns if len(column)] or columns[:1]
    if len({column.type for column in columns}) > 1:
        columns = [pa.chunked_array(map(as_text, column.chunks)) for column in columns]
    return pa.chunked_array([chunk for column in columns for chunk in column.chunks], columns[0].type)
