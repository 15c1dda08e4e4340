"""Tables whose columns have types: frames, Parquet, Arrow, JSON Lines and workbooks. A library reads each."""

import io
import json
import warnings
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from dhgeep.errors import EmptyError, InputError, listed
from dhgeep.io.cells import column_of, plain_column
from dhgeep.io.columns import Column, Columns, count_found
from dhgeep.io.paths import open_bytes

HEADER_SEARCH = 50  # rows
SPREADSHEET_DIGITS = 15  # of a number; it rounds off the others


class Table:
    label = "the table"
    names: list[str]
    has_header = False  # whether the names come from a row that could have been data
    starts: Sequence[int] = (0,)  # after `read`, the first row of each file

    @property
    def labels(self) -> list[str]:
        """Of its files."""
        return [self.label]

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        raise NotImplementedError

    def where(self, row: int) -> str:
        return f"{self.label}, row {row + 1}"


class PandasFrame(Table):
    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame, self.names = frame, [str(name) for name in frame.columns]

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        return [column_of(self.frame.iloc[:, place]) for place in places]


class ArrowFrame(Table):
    def __init__(self, frame: pa.Table, label: str = Table.label) -> None:
        self.frame, self.names, self.label = frame, frame.column_names, label

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        return [plain_column(self.frame.column(place)) for place in places]


def _register_periods() -> None:
    """pandas tells Arrow of its periods when it first converts one. Until then they are read as bare counts."""
    pa.array(pd.array([], "period[D]"))


def open_arrow(path: Path) -> Table:
    _register_periods()
    return ArrowFrame(pa.ipc.open_file(pa.memory_map(str(path))).read_all(), str(path))


class Parquet(Table):
    def __init__(self, path: Path) -> None:
        _register_periods()
        self.path, self.label = path, str(path)
        self.names = pyarrow.parquet.read_schema(path).names

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        # Spark's INT96 times overflow as nanoseconds after 2262, and it writes no finer ones.
        with pyarrow.parquet.ParquetFile(self.path, coerce_int96_timestamp_unit="us") as file:
            table = file.read([self.names[place] for place in places])
        return [plain_column(table.column(self.names[place])) for place in places]


class JsonLines(Table):
    def __init__(self, path: Path) -> None:
        self.path, self.label = path, str(path)
        if not (fields := [field for record in islice(self._records(), 1000) for field in record.items()]):
            raise EmptyError(f"{path} is empty")
        self.names = list(dict(fields))
        self.texts = {name for name, value in fields if isinstance(value, str)}

    def _records(self) -> Iterator[dict[str, Any]]:
        with io.TextIOWrapper(open_bytes(self.path), encoding="utf-8-sig") as text:
            for number, line in enumerate(text, 1):
                try:
                    yield from [{**json.loads(line)}] if line.strip() else ()
                except (ValueError, TypeError):
                    remedy = "write one whole object on each line"
                    raise InputError(f"{self.path}, line {number}: this is not JSON Lines; {remedy}") from None

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        # Arrow would make timestamps of text that looks like one, and drop its zone.
        schema = pa.schema({name: pa.string() for name in self.texts})
        options = pyarrow.json.ReadOptions(use_threads=False, block_size=1 << 24), pyarrow.json.ParseOptions(schema)
        try:
            with open_bytes(self.path) as stream:
                table = pyarrow.json.read_json(stream, *options)
        except pa.ArrowInvalid as error:
            if "changed from" not in str(error):
                raise
            records = list(self._records())  # Arrow takes no field with both numbers and text
            return [column_of([record.get(self.names[place]) for record in records]) for place in places]
        return [plain_column(table[self.names[place]]) for place in places]


class Sheet(Table):
    def __init__(self, path: Path, expected: Sequence[Column], options: Columns) -> None:
        sheets = _read_workbook(path, options.sheet)
        self.has_header = options.header is not False

        def header_of(rows: list[list[Any]]) -> tuple[int, int]:
            """How many of the expected columns the likeliest row has, and its number."""
            filled = [number for number, row in enumerate(rows[:HEADER_SEARCH]) if any(cell != "" for cell in row)]
            found = {n: count_found(_names(rows[n]), expected) for n in (filled if self.has_header else filled[:1])}
            return max(((count, number) for number, count in found.items()), key=lambda fit: fit[0], default=(-1, 0))

        headers = {name: header_of(rows) for name, rows in sheets.items()}
        most = max((found for found, _ in headers.values()), default=-1)
        if most < 0:
            raise EmptyError(f"{path} is empty")
        name, *others = (name for name, (found, _) in headers.items() if found == most)
        if others and most == len(expected):
            choices = listed(map(repr, [name, *others]))
            raise InputError(f"{path} has these columns on several sheets: choose from {choices} with --sheet")
        number = headers[name][1]
        self.label, self.skipped = f"{path}, sheet {name!r}", number + self.has_header
        self.rows, first = sheets[name][self.skipped :], sheets[name][number]
        self.names = _names(first if self.has_header else range(1, len(first) + 1))

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        return [column_of([_cell(row[place]) for row in self.rows]) for place in places]

    def where(self, row: int) -> str:
        return super().where(self.skipped + row)


def _read_workbook(path: Path, only: str | None) -> dict[str, list[list[Any]]]:
    import python_calamine

    try:
        book = python_calamine.CalamineWorkbook.from_path(str(path))
        if only is not None and only not in book.sheet_names:
            raise InputError(f"{path} has no sheet {only!r}; it has {listed(map(repr, book.sheet_names))}")
        names = book.sheet_names if only is None else [only]
        with warnings.catch_warnings():  # of a default for merged cells, whose option older versions lack
            warnings.simplefilter("ignore", DeprecationWarning)
            return {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except python_calamine.CalamineError as error:
        raise InputError(f"cannot read {path}: {error}") from None


def _names(row: Sequence[Any]) -> list[str]:
    return [f"{cell:g}" if isinstance(cell, float) else str(cell) for cell in row]


def _cell(value: Any) -> Any:
    if isinstance(value, float | int) and abs(value) >= 10**SPREADSHEET_DIGITS:
        return np.format_float_scientific(value, trim="0")
    return None if value == "" else value
