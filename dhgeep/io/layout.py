"""Finds in the first lines of delimited text where its table starts, and how a line is cut into cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from dhgeep.errors import EmptyError, InputError
from dhgeep.io.columns import Column, Columns, count_found, is_place, places_of
from dhgeep.io.formats import HEADER_SEARCH

BLANKS = ""  # as a delimiter: any run of spaces and tabs
DELIMITERS = ("\t", ",", ";", "|", "::", " ", BLANKS)
MOST_COMMENTS = 1000


class Layout(NamedTuple):
    names: list[str]
    delimiter: str
    skipped: int  # lines above the first row
    width: int  # cells in a row
    first_named: int  # the cell that has the first name


class _Header(NamedTuple):
    number: int  # of its line
    delimiter: str
    text: str


def split_lines(lines: Iterable[str], delimiter: str, quotes: bool | None, strict: bool = False) -> Iterator[list[str]]:
    if len(delimiter) != 1:
        return (line.strip().split(delimiter or None) for line in lines)
    return csv.reader(lines, delimiter=delimiter, quoting=csv.QUOTE_NONE if quotes is False else 0, strict=strict)


def find_layout(text: Iterable[str], label: str, expected: Sequence[Column], options: Columns) -> Layout:
    """`expected` tells the header from a title above it, and the delimiter from other punctuation."""
    return _Head(text, label, expected, options).layout()


class _Head:
    def __init__(self, text: Iterable[str], label: str, expected: Sequence[Column], options: Columns) -> None:
        self.label, self.expected, self.options = label, expected, options
        self.has_header = options.header is not False
        marked: dict[int, str] = {}
        self.rows: dict[int, str] = {}  # by the number of the line
        for number, line in enumerate(text):
            if line.strip():
                is_marked = line[0] in "#%" and not self.rows and len(marked) < MOST_COMMENTS
                (marked if is_marked else self.rows)[number] = line.rstrip("\r\n")
            if len(self.rows) == HEADER_SEARCH:
                break
        self.comments = {}
        for number, line in marked.items():
            if not self._is_comment(line):
                break
            self.comments[number] = line
        self.rows = {number: line for number, line in marked.items() if number not in self.comments} | self.rows
        if self.rows and marked.get(0, "").startswith("%%MatrixMarket"):
            del self.rows[min(self.rows)]  # the matrix's size
        if not self.rows:
            raise EmptyError(f"{label} is empty")

    def _is_comment(self, line: str) -> bool:
        """#metoo,u1,5 is a row."""
        if re.match(r"[#%]+(\s|$)", line) or (self.options.time is not None and not re.search(r"\d", line)):
            return True
        row = next(iter(self.rows.values()), line)
        delimiters = [own for own in "\t,;|:" if own in row and (own != ":" or "::" in row)] or [" "]
        return all(line.count(own) != row.count(own) for own in delimiters)

    def _split(self, line: str, delimiter: str) -> list[str]:
        return next(split_lines([line], delimiter, self.options.quotes), [])

    def layout(self) -> Layout:
        number, delimiter, text = self._choose(self._likeliest_headers())
        below = [line for own, line in self.rows.items() if own > number]
        if delimiter == " " and _is_aligned([text, *below]):
            delimiter = BLANKS
        cells = self._split(text, delimiter)
        if not self.has_header:
            return Layout([str(place + 1) for place in range(len(cells))], delimiter, number, len(cells), 0)
        skipped = max(number + 1, min(self.rows))
        return self._with_unnamed_cells(Layout(cells, delimiter, skipped, len(cells), 0), below)

    def _likeliest_headers(self) -> list[_Header]:
        """The first line that has most of the expected columns, with each delimiter that gives it so many."""
        first_row = next(iter(self.rows.values()))
        tried = list(self.rows.items())[: None if self.has_header else 1]
        if self.has_header:  # NumPy and SNAP write it as a comment
            comments = list(self.comments.items())[::-1][:HEADER_SEARCH]
            tried = [(number, own) for number, line in comments for own in (line.lstrip("#% "), line)] + tried
        by_name, fits = [column for column in self.expected if not is_place(column)], {}
        for number, line in tried:
            for delimiter in [self.options.delimiter] if self.options.delimiter else DELIMITERS:
                cells = [cell.strip(' "') for cell in self._split(line, delimiter)]
                is_row = number in self.rows
                fits_rows = is_row or len(cells) == len(self._split(first_row, delimiter))
                if (found := count_found(cells, self.expected if fits_rows else by_name)) or is_row:
                    fits[_Header(number, delimiter, line)] = (found, len(cells) > 1 and not _is_blank(delimiter))
            if max(fits.values(), default=None) == (len(self.expected), True):
                break
        best = max(fits, key=fits.__getitem__)
        return [own for own in fits if fits[own] == fits[best] and (own.number, own.text) == (best.number, best.text)]

    def _choose(self, headers: list[_Header]) -> _Header:
        """Without names, only the rows can tell the delimiter from a decimal comma or a separator of ids."""
        headers = [own for own in headers if own.delimiter in own.text] or headers[:1]
        if self.has_header or headers[0].delimiter == "\t" or _is_blank(headers[0].delimiter):
            return headers[0]
        headers = [own for own in headers if own.delimiter not in self.options.separators.values()] or headers
        widths = {own: {len(self._split(line, own.delimiter)) for line in self.rows.values()} for own in headers}
        steady = [own for own in headers if len(widths[own]) == 1 and not _is_blank(own.delimiter)]
        if len(steady) > 1:
            choices = " or ".join(f"'{own.delimiter}'" for own in steady)
            raise InputError(f"{self.label} can be cut into cells in several ways: give --delimiter {choices}")
        return (steady or headers)[0]

    def _with_unnamed_cells(self, layout: Layout, lines: list[str]) -> Layout:
        """Where every row has more cells than the header: features at the end, or R's row names at the start."""
        rows = [row for line in lines if any(row := self._split(line, layout.delimiter))]
        unnamed = len(rows[0]) - layout.width if rows else 0
        if unnamed <= 0 or any(len(row) != len(rows[0]) for row in rows):
            return layout
        wide = layout._replace(width=layout.width + unnamed)
        if not any(cell.strip() for row in rows for cell in row[layout.width :]):
            return wide
        firsts = [row[0].strip() for row in rows]
        if unnamed == 1 and len(set(firsts)) == len(rows):
            numbers = [int(first) for first in firsts if first.isdecimal()]
            is_count = len(rows) > 2 and numbers in ([*range(len(rows))], [*range(1, len(rows) + 1)])
            is_from_r = all(line.startswith('"') and not line.endswith('"') for line in lines)
            if is_count or (is_from_r and (len(numbers) == len(rows) or len(rows) >= 20)):
                return wide._replace(first_named=1)
            if len(rows) >= 20 or (len(numbers) == len(rows) and all(a < b for a, b in pairwise(numbers))):
                raise InputError(
                    f"{self.label} has {layout.width} names for {wide.width} cells, and either the first or the last "
                    "column may be the one without: add its name to the header"
                )
        # A space may stand before the time of day, and a comma within a price that precedes the columns to be read.
        used = {place for column in self.expected for place in places_of(layout.names, column)}
        may_be_split = max(used, default=0) + 1 - len(used) + len(self.options.where)
        return layout if _is_blank(layout.delimiter) or (layout.delimiter == "," and unnamed <= may_be_split) else wide


def _is_blank(delimiter: str) -> bool:
    return delimiter in (" ", BLANKS)


def _is_aligned(lines: list[str]) -> bool:
    has_runs = any(line.split(" ") != line.split() for line in lines)
    return has_runs and len({len(line.split()) for line in lines}) == 1 and '"' not in "".join(lines)
