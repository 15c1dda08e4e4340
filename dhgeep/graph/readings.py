"""Matches a later table with one of those that a graph was read from."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from dhgeep.errors import InputError, listed
from dhgeep.graph.columns import Columns
from dhgeep.graph.tables import TableSource, open_table, places_of


def readings_for(source: TableSource, known: Sequence[Columns]) -> list[Columns]:
    """How to read a later table: like the earlier file whose columns it has, or else as an event table."""
    by_file: dict[str | None, list[Columns]] = defaultdict(list)
    for columns in known:
        by_file[columns.file].append(columns)

    def fits(columns: Columns) -> bool:
        names = open_table(source, list(columns.used.values()), columns.header).names
        return all(places_of(names, column) for column in columns.used.values())

    def meaning(readings: list[Columns]) -> list[Columns]:
        return [columns.model_copy(update={"file": None}) for columns in readings]

    fitting = [readings for readings in by_file.values() if all(map(fits, readings))]
    if not fitting:
        return [Columns()] if fits(Columns()) or not known else next(iter(by_file.values()))
    if any(meaning(readings) != meaning(fitting[0]) for readings in fitting):
        name = Path(source).name if isinstance(source, str | os.PathLike) else ""
        named = [readings for readings in fitting if readings[0].stem and name.startswith(readings[0].stem)]
        if not named:
            stems = listed(readings[0].stem or "a table" for readings in fitting)
            raise InputError(
                f"{name or 'the table'} has the columns of several inputs: begin its name with one of {stems}"
            )
        return max(named, key=lambda readings: len(readings[0].stem))
    return fitting[0]
