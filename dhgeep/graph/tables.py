"""Reads named columns from a CSV, TSV or Parquet file, or a DataFrame, and says where a row came from."""

import csv
import io
import lzma
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Protocol, TypeAlias

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from dhgeep.errors import EmptyError, InputError, listed
from dhgeep.graph.columns import Column

TableSource: TypeAlias = str | os.PathLike[str] | pd.DataFrame | pa.Table

DELIMITERS = "\t,;| "
HEADER_SEARCH = 50  # lines


class Table(Protocol):
    label: str
    names: list[str]

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]: ...
    def where(self, row: int) -> str: ...


def open_table(source: TableSource, expected: Sequence[Column], header: bool = True) -> Table:
    """`expected` tells the header from a title above it, and the delimiter from other punctuation."""
    if isinstance(source, pd.DataFrame | pa.Table):
        return _Frame(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"expected a file or a DataFrame, got {type(source).__name__}")
    path = Path(source)
    if not path.is_file():
        raise InputError(f"{path}: " + ("not a regular file" if path.exists() else "no such file"))
    if path.suffix.lower() in (".xls", ".xlsx", ".ods"):
        raise InputError(f"{path}: spreadsheets are not read; save the sheet as CSV UTF-8")
    with _reading(path):
        return _Parquet(path) if path.suffix.lower() in (".parquet", ".pq") else _Text(path, expected, header)


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def places_of(names: Sequence[str], column: Column) -> list[int]:
    """Case and spaces in a name do not matter, unless two columns differ in nothing else."""
    if isinstance(column, str):
        found = [i for i, name in enumerate(names) if name == column]
        found = found or [i for i, name in enumerate(names) if _plain(name) == _plain(column)]
        if found or not column.isdecimal():
            return found
    return [int(column) - 1] if 1 <= int(column) <= len(names) else []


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


class _Frame:
    label = "the table"

    def __init__(self, frame: pd.DataFrame | pa.Table) -> None:
        self.frame = frame
        self.names = frame.column_names if isinstance(frame, pa.Table) else [str(name) for name in frame.columns]

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        if isinstance(self.frame, pa.Table):
            return [self.frame.column(place) for place in places]
        columns = [self.frame.iloc[:, place] for place in places]
        mixed = ("mixed-integer", "mixed-integer-float")  # such as the ids 7 and "a7" in one column
        columns = [c.astype("string") if pd.api.types.infer_dtype(c) in mixed else c for c in columns]
        try:
            return pa.table(columns, names=[str(place) for place in places]).columns
        except (pa.ArrowException, OverflowError) as error:
            raise InputError(f"cannot read the table: {error}") from None

    def where(self, row: int) -> str:
        return f"{self.label}, row {row + 1}"


class _Parquet:
    def __init__(self, path: Path) -> None:
        self.path, self.label = path, str(path)
        self.names = pyarrow.parquet.read_schema(path).names

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        with _reading(self.path), pyarrow.parquet.ParquetFile(self.path) as file:
            table = file.read([self.names[place] for place in places])
            return [table.column(self.names[place]) for place in places]

    def where(self, row: int) -> str:
        return f"{self.label}, row {row + 1}"


class _Text:
    def __init__(self, path: Path, expected: Sequence[Column], header: bool) -> None:
        self.path, self.label = path, str(path)
        with self._text() as text:
            lines = list(islice(text, HEADER_SEARCH))
        readings = [
            (number, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))
            for number, line in enumerate(lines)
            if line.strip()
            for delimiter in DELIMITERS
        ]
        if not readings:
            raise EmptyError(f"{path} is empty")
        if not header:
            readings = readings[: len(DELIMITERS)]

        def fit(reading: tuple[int, str, list[str]]) -> tuple[int, bool]:
            _, delimiter, cells = reading
            return sum(bool(places_of(cells, column)) for column in expected), len(cells) > 1 and delimiter != " "

        number, self.delimiter, cells = max(readings, key=fit)
        self.names = cells if header else [str(place + 1) for place in range(len(cells))]
        self.skipped = number + header
        # Spaces after every delimiter of the first line are the file's style, not part of its values.
        self.padded = 0 < lines[number].count(self.delimiter + " ") == len(cells) - 1

    def _open(self) -> IO[bytes]:
        suffix = self.path.suffix.lower()
        if suffix != ".zip":
            return lzma.open(self.path) if suffix == ".xz" else pa.input_stream(self.path)
        with zipfile.ZipFile(self.path) as archive:
            members = [
                name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX")
            ]
            if len(members) != 1:
                raise InputError(f"{self.path} holds {len(members)} files; unpack it and name one")
            return archive.open(members[0])

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(self._open(), encoding="utf-8-sig", newline="")

    def _records(self, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
        """Each record with its first line. Slow: only to explain what went wrong."""
        with self._text() as text:
            reader = csv.reader(islice(text, self.skipped, None), delimiter=self.delimiter, strict=strict)
            line = self.skipped + 1
            try:
                for cells in reader:
                    if len(cells) == len(self.names) or "".join(cells).strip():
                        yield line, cells
                    line = self.skipped + reader.line_num + 1
            except csv.Error:
                raise InputError(f"{self.label}, line {line}: a quote opens here and is not closed") from None

    def _check_records(self) -> None:
        for line, cells in self._records(strict=True):
            if len(cells) != len(self.names):
                raise InputError(
                    f"{self.label}, line {line}: {len(cells)} cells, where {len(self.names)} were expected"
                )

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        names = [str(place) for place in range(len(self.names))]
        wanted = list(dict.fromkeys([*(names[place] for place in places), names[-1]]))
        text = dict.fromkeys(wanted, pa.string())

        def parse(threaded: bool, **options: object) -> pa.Table:
            with self._open() as stream:
                return pyarrow.csv.read_csv(
                    stream,
                    pyarrow.csv.ReadOptions(
                        use_threads=threaded, skip_rows=self.skipped, column_names=names, block_size=1 << 22
                    ),
                    pyarrow.csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=True, **options),
                    pyarrow.csv.ConvertOptions(include_columns=wanted, column_types=text),
                )

        with _reading(self.path):
            if next(self._records(), None) is None:
                return [pa.chunked_array([], pa.string()) for _ in places]
            try:
                table = parse(threaded=self.path.suffix.lower() not in (".xz", ".zip"))
            except pa.ArrowInvalid:
                self._check_records()  # if it passes, the only rows of another length are blank
                table = parse(threaded=False, invalid_row_handler=lambda row: "skip")
            if pc.any(pc.match_substring(table[names[-1]], "\n")).as_py():
                self._check_records()  # an open quote in the last column swallows rows without an error
        columns = [table[names[place]] for place in places]
        return [pc.utf8_ltrim(column, " ") for column in columns] if self.padded else columns

    def where(self, row: int) -> str:
        return f"{self.label}, line {next(islice(self._records(), row, None))[0]}"
