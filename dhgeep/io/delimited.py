"""Text with a row on each line: CSV, TSV and edge lists."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from dhgeep.errors import EmptyError, InputError
from dhgeep.io.columns import Column, Columns, count_found, is_place
from dhgeep.io.formats import HEADER_SEARCH, Table
from dhgeep.io.paths import open_bytes

DELIMITERS = ("\t", ",", ";", "|", "::", " ")
BLANKS = ""  # as a delimiter: any run of spaces and tabs
BLOCK = 1 << 22

_COMMENT = re.compile(r"[#%]+([ \t]|\s*$)|[#%]\D*$")  # but #metoo,u1,5 is a row
_TEXT_AFTER_QUOTES = r'(^|[\t\n])"([^"\t\n]|"")*"[^"\t\r\n]'
_LITERAL = "if quotes in this file are part of the text, give --no-quotes"

csv.field_size_limit(2**31 - 1)  # Arrow has no such limit


class Record(NamedTuple):
    line: int  # its first
    cells: list[str]


class Delimited(Table):
    def __init__(self, path: Path, expected: Sequence[Column], options: Columns) -> None:
        """`expected` tells the header from a title above it, and the delimiter from other punctuation."""
        self.path, self.label, self.quotes = path, str(path), options.quotes
        self.has_header = options.header is not False
        lines = self._first_lines(has_times=options.time is not None)
        rows = [line for line, is_comment in lines.values() if not is_comment]
        if not rows:
            raise EmptyError(f"{path} is empty")
        number, self.delimiter, first = self._find_header(lines, expected, options)
        below = [line for place, (line, _) in lines.items() if place > number]
        if self.delimiter == " " and self._has_runs_of_blanks([first, *below]):
            self.delimiter = BLANKS
        cells = self._split(first, self.delimiter)
        self.names = cells if self.has_header else [str(place + 1) for place in range(len(cells))]
        self.skipped = number + self.has_header
        self.width, self.first_named = len(cells), 0
        self._allow_unnamed_cells([own for line in below if any(own := self._split(line, self.delimiter))])

    def _text(self) -> io.TextIOWrapper:
        return io.TextIOWrapper(open_bytes(self.path), encoding="utf-8-sig", newline="")

    def _first_lines(self, has_times: bool) -> dict[int, tuple[str, bool]]:
        """By number, those that are not blank, and whether each is a comment above the table."""
        lines: dict[int, tuple[str, bool]] = {}
        rows = 0
        with self._text() as text:
            for number, line in enumerate(text):
                if line.strip():
                    found = None if rows else _COMMENT.match(line)
                    is_comment = found is not None and (has_times or found[1] is not None)
                    lines[number] = (line.rstrip("\r\n"), is_comment)
                    rows += not is_comment
                if rows == HEADER_SEARCH:
                    break
        return lines

    def _split(self, line: str, delimiter: str) -> list[str]:
        return next(self._reader([line], delimiter), [])

    def _reader(self, lines: Iterable[str], delimiter: str, strict: bool = False) -> Iterator[list[str]]:
        if len(delimiter) != 1:
            return (line.strip().split(delimiter or None) for line in lines)
        quoting = csv.QUOTE_NONE if self.quotes is False else csv.QUOTE_MINIMAL
        return csv.reader(lines, delimiter=delimiter, quoting=quoting, strict=strict)  # type: ignore[arg-type]

    def _find_header(
        self, lines: dict[int, tuple[str, bool]], expected: Sequence[Column], options: Columns
    ) -> tuple[int, str, str]:
        """The number of the line that has most of the expected columns, its delimiter, and its text."""
        rows = {number: line for number, (line, is_comment) in lines.items() if not is_comment}
        tried = [(number, line, expected) for number, line in rows.items()][: None if self.has_header else 1]
        if self.has_header:  # NumPy and SNAP write it as a comment
            by_name = [column for column in expected if not is_place(column)]
            marked = {number: line for number, (line, _) in lines.items() if line[0] in "#%" and by_name}
            tried = [(number, line.lstrip("#% "), by_name) for number, line in marked.items()] + tried
        delimiters = [options.delimiter] if options.delimiter else DELIMITERS
        fits = {}
        for number, line, columns in tried:
            for delimiter in delimiters:
                cells = self._split(line, delimiter)
                found = count_found([cell.strip(' "') for cell in cells], columns)
                if found or number in rows:
                    fits[number, delimiter, line] = (found, len(cells) > 1 and delimiter != " ")
            if max(fits.values(), default=None) == (len(expected), True):
                break
        best = [reading for reading, fit in fits.items() if fit == max(fits.values())]
        best = [reading for reading in best if reading[::2] == best[0][::2] and reading[1] in reading[2]] or best[:1]
        if self.has_header or len(best) == 1 or best[0][1] == "\t":
            return best[0]
        # Without names, only the rows can tell the delimiter from a decimal comma or a separator of ids.
        best = [reading for reading in best if reading[1] not in options.separators.values()] or best
        steady = [own for own in best if len({len(self._split(line, own[1])) for line in rows.values()}) == 1]
        if len(steady) > 1:
            choices = " or ".join(f"'{delimiter}'" for _, delimiter, _ in steady)
            raise InputError(f"{self.label} can be cut into cells in several ways: give --delimiter {choices}")
        return (steady or best)[0]

    def _has_runs_of_blanks(self, lines: list[str]) -> bool:
        is_aligned = any(line.split(" ") != line.split() for line in lines)
        return is_aligned and len({len(line.split()) for line in lines}) == 1 and '"' not in "".join(lines)

    def _allow_unnamed_cells(self, rows: list[list[str]]) -> None:
        """Where every row has more cells than the header: features at the end, or R's row numbers at the start."""
        width = len(rows[0]) if rows else 0
        if width <= self.width or any(len(row) != width for row in rows):
            return
        firsts = [int(row[0]) for row in rows if row[0].strip().isdecimal()]
        is_rising = len(firsts) == len(rows) and all(a < b for a, b in pairwise(firsts))
        if width == self.width + 1 and is_rising and any(row[-1].strip() for row in rows):
            if firsts[0] > 1 or firsts[-1] - firsts[0] >= len(rows) or len(rows) < 3:
                raise InputError(
                    f"{self.label} has {self.width} names for {width} cells, and either the first or the last column "
                    "may be the one without: add its name to the header"
                )
            self.width, self.first_named = width, 1
        elif self.delimiter.strip(" "):  # after a space, the extra cell is as likely the time of day
            self.width = width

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
                for cells in self._reader(counted(islice(text, self.skipped, None)), self.delimiter, strict):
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
            return self._split_lines(places)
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

    def _split_lines(self, places: Sequence[int]) -> list[pa.ChunkedArray]:
        """Arrow's delimiter is one character, so it reads whole lines here."""
        lines = pc.utf8_trim_whitespace(self._parse(1, [0], True, delimiter="\x1f", quote_char=False)[0])
        lines = lines.filter(pc.not_equal(lines, ""))
        cells = pc.split_pattern(lines, self.delimiter) if self.delimiter else pc.utf8_split_whitespace(lines)
        if pc.any(pc.not_equal(pc.list_value_length(cells), self.width)).as_py():
            self._check_records()
        return [pc.list_element(cells, place) for place in places]

    def where(self, row: int) -> str:
        return f"{self.label}, line {next(islice(self._records(), row, None)).line}"
