"""Decides how a table is read: the first time from the user's options, and later from what was decided then."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any

from dhgeep.errors import EmptyError, InputError, listed
from dhgeep.io.columns import FORMAT_OPTIONS, Columns, Reading, column_name, count_found, places_of, plain_name
from dhgeep.io.formats import Table
from dhgeep.io.paths import files_of, without_endings
from dhgeep.io.rows import NAME_ROLES, EventRows, needed_columns
from dhgeep.io.tables import TableSource, open_table, paths_in
from dhgeep.io.times import COMPACT

Input = list[Reading]  # all the readings of one file

_GENERATED = re.compile(r"[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}.*|^part-?(?=\d)|.*=.*")  # as by Spark
# Kinds of event that are exported with the same columns as purchases or messages.
_KIND = re.compile(
    r"view|click|impression|cart|wish|favou?rite|return|refund|cancel|delet|block|(dis|un)?(like|follow)"
)
_WORD = re.compile(r"[^\W\d_]+(?:\d\d?(?!\d))?")  # r2 is a word, and orders2024 is orders


def _words(*parts: str) -> set[str]:
    """Those of a file's or folder's name, without its ending and its dates."""
    return {word for part in parts for word in _WORD.findall(_GENERATED.sub("", without_endings(part).casefold()))}


def _stem(name: str) -> str:
    return name.split(".")[0]


def identify(sources: Sequence[TableSource]) -> list[tuple[int, str | None]]:
    """A number for each distinct table, and what the model keeps of its path: enough to tell it from the others."""
    paths = [[Path(os.path.abspath(path)) for path in paths_in(source)] for source in sources]  # noqa: PTH100
    named = [own[0] if _words(own[0].name) else own[0].parent for own in paths if own]
    root = os.path.commonpath([path.parent for path in named]) if named else ""
    keys = [tuple(own) or id(source) for own, source in zip(paths, sources, strict=True)]
    names = [str(PurePath(*own[0].relative_to(root).parts[-3:])) if own else None for own in paths]
    return [(keys.index(key), name) for key, name in zip(keys, names, strict=True)]


def open_reading(source: TableSource, columns: Columns, number: int, name: str | None) -> tuple[Table, Reading]:
    table = open_table(source, needed_columns(columns), columns)
    reading = Reading.model_validate(dict(columns) | {"input": number, "file": name})
    has_types = columns.src_type and columns.dst_type
    if has_types and not (columns.relation or columns.relation_column or places_of(table.names, "relation")):
        reading = reading.model_copy(update={"relation": _default_relation(source)})
    if absent := [role for role, column in reading.used.items() if column == role and not places_of(table.names, role)]:
        options = " ".join("--" + role.replace("_", "-") for role in absent)
        raise InputError(
            f"{table.label} has no column {listed(absent)}; it has {listed(map(repr, table.names))}. "
            f"Say what to use with {options}"
        )
    return table, reading


def _default_relation(source: TableSource) -> str:
    """The file's name, or the folder's."""
    paths = paths_in(source)
    if len(paths) == 1 and paths[0].is_file():
        return _stem(paths[0].name) or "links"
    files = [file.absolute() for path in paths for file in files_of(path)]
    if not files:
        return "links"
    root = Path(os.path.commonpath([file.parent for file in files]))
    kinds = {frozenset(w.rstrip("0123456789") for w in _words(*f.relative_to(root).parts)): f for f in files}
    if len(kinds) > 1:
        raise InputError(
            f"{listed((file.relative_to(root) for file in kinds.values()), 3)} may hold different relations: "
            "give --relation if they hold one, or else list them in a TOML file"
        )
    if len(paths) == 1 and paths[0].is_dir():
        return _stem(paths[0].resolve().name) or "links"
    return "_".join(sorted(*kinds)) or _stem(root.name) or "links"


def settled(reading: Reading, rows: EventRows) -> Reading:
    """With what reading the rows has shown, so that it is not guessed again."""
    names, decided = rows.table.names, dict[str, Any]()
    decided["overridden"] = [role for role in NAME_ROLES if role not in rows.places and places_of(names, role)]
    decided["values"] = [column_name(names, column) for column in reading.values]
    if rows.clock and rows.clock.pattern in COMPACT:
        decided["time_format"] = rows.clock.pattern
    places = rows.places | {f"{role}_name": place for role, place in rows.name_places.items()}
    for role in ("src", "dst", "time", "src_name", "dst_name") if rows.table.has_header else ():
        place = places.get(role)  # a later file may have the same columns in another order
        if place is not None and any(map(str.isalpha, names[place])) and places_of(names, names[place]) == [place]:
            decided[role] = names[place].strip()
    return reading.model_copy(update=decided)


def layout_of(reading: Columns) -> dict[str, Any]:
    """What its rows mean, however they are written."""
    return reading.model_dump(exclude={"file", "input", "overridden", "src_name", "dst_name", *FORMAT_OPTIONS})


class Inputs:
    """The tables that a graph was read from, and its relations as (src_type, name, dst_type)."""

    def __init__(self, readings: Sequence[Reading], relations: Iterable[tuple[str, str, str]]) -> None:
        self.relations = list(relations)
        numbers = dict.fromkeys(reading.input for reading in readings)
        self.inputs = [[reading for reading in readings if reading.input == number] for number in numbers]

    def readings_for(self, source: TableSource, options: Mapping[str, Any]) -> list[tuple[TableSource, Columns]]:
        """How to read a later table: each of its files like the input that it continues. `options` win."""
        given = Columns.of(**options)
        changes = {name: getattr(given, name) for name in options}
        files = [file for path in paths_in(source) for file in files_of(path)]
        if not files:
            return [(source, reading) for reading in self._match(source, changes)]
        groups: list[tuple[list[Path], Input]] = []
        for file in files:
            try:
                readings = self._match(file, changes)
            except EmptyError:
                continue
            if (group := next((group for group in groups if group[1] == readings), None)) is None:
                groups.append(group := ([], readings))
            group[0].append(file)
        return [(own, reading) for own, readings in groups for reading in readings]

    def fits(self, source: TableSource) -> bool:
        """Whether it has the columns of any input, or of an event table."""
        readings = [Reading(), *(reading for own in self.inputs for reading in own if reading.header is not False)]
        return any(_names_if_fit(source, reading) for reading in readings)

    def has_times(self, source: TableSource, options: Mapping[str, Any]) -> bool:
        """False if it has just the other columns of an input, and nothing that may be its times by another name."""
        if "time" in options or self.fits(source):
            return True
        for reading in (Reading(), *(reading for own in self.inputs for reading in own)):
            untimed = reading.model_copy(update={**options, "time": None})
            if names := _names_if_fit(source, untimed):
                return any(re.search("time|date", name, re.I) for name in names)
        return True

    def _match(self, source: TableSource, changes: dict[str, Any]) -> Input:
        tiers = self._candidates(changes)
        for tier in tiers:
            if fitting := [own for own in tier if all(_names_if_fit(source, reading) for reading in own)]:
                break
        fitting = [own for own in fitting if own[0].header is not False] or fitting  # places fit any file
        plain = self._as_event_table(fitting, changes)
        if not (fitting and "relation" in changes) and _names_if_fit(source, plain):
            fitting = [own for own in fitting if all(map(_is_of_event_table, own))] or [[plain]]
        if not fitting:
            return _nearest(source, [*(own for tier in tiers for own in tier), [plain]])
        fitting = [[_with_names_from_rows(source, reading, changes) for reading in own] for own in fitting]
        label = listed(paths_in(source)) or "the table"
        chosen = _named_by(source, fitting) or (fitting[0] if _mean_the_same(fitting) else None)
        if chosen is None:
            raise _doubt(label, fitting, changes.get("relation"))
        if "relation" not in changes and all(reading.relation for reading in chosen):
            self._check_name(source, label, chosen)
        return chosen

    def _candidates(self, changes: dict[str, Any]) -> list[list[Input]]:
        """The inputs that a table may continue, with the changes. A tier is tried if none of the one before fits."""

        def changed(inputs: Iterable[Input], changes: dict[str, Any]) -> list[Input]:
            return [[reading.model_copy(update={"overlap": None} | changes) for reading in own] for own in inputs]

        apart = [[reading] for own in self.inputs for reading in own]
        whole = apart if set(changes) - {"relation", *FORMAT_OPTIONS} else self.inputs  # other columns are for one
        if not (relation := changes.get("relation")):
            return [changed(whole, {"relation": None} | changes if "relation_column" in changes else changes)]
        others = {name: value for name, value in changes.items() if name != "relation"}
        feeding = ([own for own in inputs if any(_feeds(r, relation) for r in own)] for inputs in (whole, apart))
        renamed: dict[str, Any] = (
            {"relation_column": None, "relation_names": {}, "where": []} | self._types_of(relation) | changes
        )
        return [*(changed(inputs, others) for inputs in feeding), changed(apart, renamed)]

    def _types_of(self, relation: str) -> dict[str, str]:
        alike = [own for own in self.relations if plain_name(own[1]) == plain_name(relation)]
        return {"src_type": alike[0][0], "dst_type": alike[0][2]} if len(alike) == 1 else {}

    def _as_event_table(self, fitting: Sequence[Input], changes: dict[str, Any]) -> Reading:
        like = fitting[0][0] if len(fitting) == 1 and fitting[0][0].header is not False else None
        kept = {"values", "where", "time_format", "time_zone", "missing", "skip_missing", "quotes"}
        kept |= {"src_name", "dst_name"}
        inherited = like.model_dump(include=kept) if like else {}
        return Reading.model_validate(inherited | self._types_of(changes.get("relation") or "") | changes)

    def _check_name(self, source: TableSource, label: str, chosen: Input) -> None:
        """views.csv is not taken for purchases just because it has their columns."""
        words = _words_of(source, 1)
        own = set().union(*(_words(*PurePath(r.file or "").parts, r.relation or "") for r in chosen))
        kinds = {found[0] for word in own if (found := _KIND.match(word))}
        others = sorted(word for word in words if (found := _KIND.match(word)) and found[0] not in kinds)
        if not words & own:
            others += [name for _, name, _ in self.relations if _words(name) and _words(name) <= words]
            others += [first.relation for first, *_ in self.inputs if first.relation and _evidence(words, first)]
        if others:
            raise InputError(
                f"{label} has the columns of {chosen[0].relation} and the name of {others[0]}: "
                "say which it holds with --relation"
            )


def _nearest(source: TableSource, candidates: Sequence[Input]) -> Input:
    """Reading the table so will name the column that it lacks."""

    def share_found(own: Input) -> float:
        needed = [column for reading in own for column in needed_columns(reading)]
        return count_found(open_table(source, needed, own[0]).names, needed) / len(needed)

    return max(candidates, key=share_found)


def _doubt(label: str, fitting: Sequence[Input], relation: str | None) -> InputError:
    if relation:
        remedy = "name its columns with --src, --dst, --time and --where, and its types with --src-type and --dst-type"
        return InputError(f"{label} can be read as {relation} in several ways: {remedy}")
    relations = dict.fromkeys(own[0].relation or "an event table" for own in fitting)
    return InputError(
        f"{label} has the columns of several inputs, and its name does not say which it continues: "
        f"choose from {listed(relations)} with --relation"
    )


def _mean_the_same(inputs: Sequence[Input]) -> bool:
    return all(list(map(layout_of, own)) == list(map(layout_of, inputs[0])) for own in inputs)


def _feeds(reading: Reading, relation: str) -> bool:
    return plain_name(reading.relation or "") == plain_name(relation)


def _is_of_event_table(reading: Reading) -> bool:
    return all(role in reading.used or role in reading.overridden for role in NAME_ROLES)


def _names_if_fit(source: TableSource, reading: Reading) -> list[str]:
    needed = needed_columns(reading)
    try:
        names = open_table(source, needed, reading).names
    except EmptyError:
        raise
    except InputError:  # it is written in another way than this input was
        return []
    return names if count_found(names, needed) == len(needed) else []


def _with_names_from_rows(source: TableSource, reading: Reading, changes: dict[str, Any]) -> Reading:
    """A table that names each row's relation or types, where the first one did not, is taken at its word."""
    fixed = [role for role in NAME_ROLES if role not in (*reading.used, *reading.overridden, *changes)]
    names = _names_if_fit(source, reading) if fixed else []
    taken = {place for column in needed_columns(reading) for place in places_of(names, column)}
    return reading.model_copy(update={role: None for role in fixed if set(places_of(names, role)) - taken})


def _words_of(source: TableSource, depth: int) -> set[str]:
    """Those of the last `depth` parts of its path that have any."""
    parts = [words for path in paths_in(source) for part in path.absolute().parts[-4:] if (words := _words(part))]
    found = set().union(*parts[-depth:])
    return found | {word.rstrip("0123456789") for word in found}


def _evidence(words: set[str], reading: Reading, shared: frozenset[str] = frozenset()) -> set[str]:
    """The words by which a name points to a reading: all that set its file apart, or those of its relation."""
    own, relation = _words(*PurePath(reading.file or "").parts), _words(reading.relation or "")
    is_named = any(marks and marks <= words for marks in (own - shared or own, relation))
    return (own | relation) & words if is_named else set()


def _named_by(source: TableSource, inputs: Sequence[Input]) -> Input | None:
    """The input that the source's path points to more than to any other."""
    paths = [PurePath(own[0].file or "").parts for own in inputs]
    words = _words_of(source, max(1, *(sum(bool(_words(part)) for part in parts) for parts in paths)))
    shared = frozenset(set.intersection(*(_words(*parts) for parts in paths)))
    evidence = [set().union(*(_evidence(words, reading, shared) for reading in own)) for own in inputs]
    best = [own for own, found in zip(inputs, evidence, strict=True) if found and all(found >= e for e in evidence)]
    return best[0] if best and _mean_the_same(best) else None
