"""Text with a row on each line: CSV, TSV and edge lists."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dhgeep.errors import InputError
from dhgeep.io.columns import Column, Columns
from dhgeep.io.formats import Table
from dhgeep.io.layout import find_layout, split_lines
from dhgeep.io.paths import open_bytes

BLOCK = 1 << 22

_TEXT_AFTER_QUOTES = r'(^|[\t\n])"([^"\t\n]|"")*"[^"\t\r\n]'
_LITERAL = "if quotes in this file are part of the text, give --no-quotes"

csv.field_size_limit(2**31 - 1)  # Arrow has no such limit


class Record(NamedTuple):
    line: int  # its first
    cells: list[str]


class Delimited(Table):
    def __init__(self, path: Path, expected: Sequence[Column], options: Columns) -> None:
        self.path, self.label, self.quotes = path, str(path), options.quotes
        self.has_header = options.header is not False
        with self._text() as text:
            self.names, self.delimiter, self.skipped, self.width, self.first_named = find_layout(
                text, self.label, expected, options
            )

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(open_bytes(self.path), encoding="utf-8-sig", newline="")

    def _records(self, strict: bool = False) -> Iterator[Record]:
        """Slow: only to explain what went wrong."""
        line = read = self.skipped

        def counted(lines: Iterable[str]) -> Iterator[str]:
            nonlocal read
            for text in lines:
                read += 1
                yield text

        with self._text() as text:
            try:
                lines = counted(islice(text, self.skipped, None))
                for cells in split_lines(lines, self.delimiter, self.quotes, strict):
                    if len(cells) == self.width or "".join(cells).strip():
                        yield Record(line + 1, cells)
                    line = read
            except csv.Error:
                raise InputError(
                    f"{self.label}, line {line + 1}: a quote opens here and does not close at the end of a cell; "
                    + _LITERAL
                ) from None

    def _check_records(self) -> None:
        """A stray quote swallows whole rows. A file with cells of several lines has some that look like none."""
        swallowing, has_long_cells = None, bool(self.quotes)
        for line, cells in self._records(strict=True):
            text = self.delimiter.join(cells)
            is_long = "\n" in text or "\r" in text
            if len(cells) != self.width:
                hint = f"; {_LITERAL}" if is_long else ""
                raise InputError(
                    f"{self.label}, line {line}: {len(cells)} cells, where {self.width} were expected{hint}"
                )
            if is_long and not has_long_cells:
                counts = [own.count(self.delimiter) + 1 for own in text.splitlines() if own.strip()]
                has_long_cells = len(counts) < 2 or min(counts) < self.width
                swallowing = swallowing or (line, len(counts))
        if swallowing and not has_long_cells:
            raise InputError(
                f"{self.label}, line {swallowing[0]}: a quote opens here, and makes one row of {swallowing[1]} lines "
                f"that look like rows; {_LITERAL}, or else --quotes"
            )

    def _has_doubtful_quotes(self, rows: int) -> bool:
        """Whether the file has quotes, and either more lines than rows or, as in a TSV that does not quote, "a" b."""
        lines, has_quotes, last = 0, False, b""
        with open_bytes(self.path) as stream:
            while block := stream.read(BLOCK):
                lines += int(np.count_nonzero(np.frombuffer(block, np.uint8) == ord("\n")))
                last = block
                if b'"' in block:
                    has_quotes = True
                    if self.delimiter == "\t" and pc.match_substring_regex(block, _TEXT_AFTER_QUOTES).as_py():
                        return True
        return has_quotes and lines + 1 - last.count(b"\n", len(last.rstrip())) != self.skipped + rows

    def _parse(self, width: int, places: Sequence[int], threaded: bool, **options: object) -> list[pa.ChunkedArray]:
        names = [str(place) for place in range(width)]
        wanted = {names[place]: pa.string() for place in places}
        threaded &= self.path.suffix.lower() not in (".xz", ".zip")  # Arrow's threads must not outlive Python's file
        with open_bytes(self.path) as stream:
            table = pyarrow.csv.read_csv(
                stream,
                pyarrow.csv.ReadOptions(
                    use_threads=threaded, block_size=BLOCK, skip_rows=self.skipped, column_names=names
                ),
                pyarrow.csv.ParseOptions(**options),
                pyarrow.csv.ConvertOptions(include_columns=list(wanted), column_types=wanted),
            )
        return [table[names[place]] for place in places]

    def read(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        places = [self.first_named + place for place in places]
        if next(self._records(), None) is None:
            return [pa.chunked_array([], pa.string()) for _ in places]
        if len(self.delimiter) != 1:
            return self._read_whole_lines(places)
        is_quoted = self.quotes is not False
        options = {"delimiter": self.delimiter, "quote_char": is_quoted and '"', "newlines_in_values": is_quoted}
        try:
            columns = self._parse(self.width, places, True, **options)
        except pa.ArrowInvalid:
            self._check_records()  # if it passes, the only rows of another length are blank
            columns = self._parse(self.width, places, False, **options, invalid_row_handler=lambda row: "skip")
        else:
            if is_quoted and self._has_doubtful_quotes(len(columns[0])):
                self._check_records()
        return columns

    def _read_whole_lines(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        """Arrow's delimiter is one character, so it reads whole lines here."""
        lines = pc.utf8_trim_whitespace(self._parse(1, [0], True, delimiter="\x1f", quote_char=False)[0])
        lines = lines.filter(pc.not_equal(lines, ""))
        cells = pc.split_pattern(lines, self.delimiter) if self.delimiter else pc.utf8_split_whitespace(lines)
        if pc.any(pc.not_equal(pc.list_value_length(cells), self.width)).as_py():
            self._check_records()
        return [pc.list_element(cells, place) for place in places]

    def where(self, row: int) -> str:
        return f"{self.label}, line {next(islice(self._records(), row, None)).line}"
