"""Which columns of a table hold the events, and how they are written."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from dhgeep.errors import InputError

Column = str | int  # a name, or a place counted from 1
Spelling = Literal["exact", "numeric", "caseless"]

# The options that say how a file is written. The others say what its rows mean.
FORMAT_OPTIONS = (
    *("time_format", "time_zone", "header", "delimiter", "quotes", "sheet"),
    *("missing", "skip_missing", "spelling", "overlap"),
)


MOST_VALUES = 32

_Own = TypeVar("_Own", bound="Options")


def one_or_many(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @classmethod
    def of(cls: type[_Own], **fields: Any) -> _Own:
        try:
            return cls(**fields)
        except ValidationError as error:
            raise InputError.from_validation(error, cls) from None


class Columns(Options):
    """By default an event table, whose columns are src_type, src, relation, dst_type, dst and time."""

    file: str | None = Field(default=None, description="the file, in a TOML description")
    src: Column = Field(default="src", description="column of the source's id")
    dst: Column = Field(default="dst", description="column of the target's id")
    time: Column | None = Field(default="time", description="column of the time")
    src_name: Column | None = Field(default=None, description="column of the source's name, shown beside its id")
    dst_name: Column | None = Field(default=None, description="column of the target's name, such as a description")
    src_type: str | None = Field(default=None, min_length=1, description="node type of every source")
    dst_type: str | None = Field(default=None, min_length=1, description="node type of every target")
    relation: str | None = Field(default=None, min_length=1, description="name of the relation; by default the file's")
    relation_column: Column | None = Field(default=None, description="column that names each row's relation")
    relation_names: dict[str, str] = Field(default={}, description="names for the codes in that column")
    src_separator: str | None = Field(
        default=None, min_length=1, description="what separates several sources in a cell"
    )
    dst_separator: str | None = Field(
        default=None, min_length=1, description="what separates several targets in a cell"
    )
    values: list[str] = Field(
        default=[], max_length=MOST_VALUES, description="column of a number on each event, such as a rating or a price"
    )
    where: list[str] = Field(default=[], description="keep only the rows that meet this, such as 'rating >= 4'")
    time_format: str | None = Field(
        default=None, description="a pattern such as %d/%m/%Y, or year, s, ms, us, ns, number"
    )
    time_zone: str | None = Field(default=None, description="zone of dates that name none, such as Europe/Paris")
    header: bool | None = Field(
        default=None, description="whether the file has a header; if not, columns are 1, 2, ..."
    )
    delimiter: str | None = Field(default=None, min_length=1, description="what stands between cells, such as ; or \\t")
    quotes: bool | None = Field(default=None, description='whether " encloses cells, or is part of their text')
    sheet: str | None = Field(default=None, description="the sheet of a workbook")
    missing: list[str] = Field(default=[], description="a value that means missing, as an empty cell does")
    skip_missing: bool = Field(default=False, description="skip and count rows with a missing value")
    spelling: Spelling | None = Field(
        default=None, description="exact: 7, 7.0 and 007 are three ids; numeric: one; caseless: so are a and A"
    )
    overlap: bool | None = Field(
        default=None, description="whether a row that comes again in another file is the same event"
    )

    _listed = field_validator("values", "where", "missing", mode="before")(one_or_many)

    @field_validator("relation_names", mode="before")
    @classmethod
    def _codes_as_text(cls, value: Any) -> Any:
        return {str(code): name for code, name in value.items()} if isinstance(value, dict) else value

    @field_validator("delimiter")
    @classmethod
    def _typed_tab(cls, value: str | None) -> str | None:
        return "\t" if value in ("\\t", "tab") else value

    @model_validator(mode="after")
    def _consistent(self) -> "Columns":
        if self.relation and self.relation_column:
            raise ValueError("give relation or relation_column, not both")
        for role in self.names.keys() & self.separators.keys():
            raise ValueError(f"a cell with several ids has no one name: give {role}_name or {role}_separator")
        return self

    @property
    def used(self) -> dict[str, Column]:
        """The column that each part of an event is read from."""
        roles = {
            "src_type": None if self.src_type else "src_type",
            "src": self.src,
            "relation": None if self.relation else self.relation_column or "relation",
            "dst_type": None if self.dst_type else "dst_type",
            "dst": self.dst,
            "time": self.time,
        }
        return {role: column for role, column in roles.items() if column is not None}

    @property
    def names(self) -> dict[str, Column]:
        given = {"src": self.src_name, "dst": self.dst_name}
        return {role: column for role, column in given.items() if column is not None}

    @property
    def separators(self) -> dict[str, str]:
        given = {"src": self.src_separator, "dst": self.dst_separator}
        return {role: separator for role, separator in given.items() if separator}


class Reading(Columns):
    """How a table was read, with all that was decided about it, so that later ones are read alike.

    `file` is the end of its path.
    """

    input: int = 0  # readings of one table have the same number
    overridden: list[str] = []  # an event table's columns that it had, and that an option took the place of


def spelling_of(readings: Iterable[Columns]) -> Spelling | None:
    """It holds for all of a graph's ids, whichever table was given it."""
    return next((reading.spelling for reading in readings if reading.spelling), None)


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name).strip().casefold()


def is_place(column: Column) -> bool:
    return isinstance(column, int) or column.isdecimal()


def places_of(names: Sequence[str], column: Column) -> list[int]:
    """Case and spaces in a name do not matter, unless two columns differ in nothing else."""
    if isinstance(column, str):
        found = [i for i, name in enumerate(names) if name == column]
        found = found or [i for i, name in enumerate(names) if plain_name(name) == plain_name(column)]
        if found or not column.isdecimal():
            return found
    return [int(column) - 1] if 1 <= int(column) <= len(names) else []


def column_name(names: Sequence[str], column: Column) -> str:
    """What a value or an attribute is called: as the user wrote it, or for a place as the header has it."""
    places = places_of(names, column)
    return (names[places[0]].strip() if is_place(column) and places else "") or str(column)


def count_found(names: Sequence[str], expected: Iterable[Column]) -> int:
    return sum(bool(places_of(names, column)) for column in expected)
