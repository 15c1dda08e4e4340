"""Which columns of a table hold the events."""

import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator

from dhgeep.errors import InputError

Column = str | int  # a name, or a place counted from 1

CONDITION = re.compile(r"\s*(.+?)\s*(==|!=|>=|<=|=|>|<)\s*(.+?)\s*")


class Columns(BaseModel):
    """By default an event table, whose columns are src_type, src, relation, dst_type, dst and time."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    file: str | None = Field(default=None, description="the file, in a TOML description")
    src: Column = Field(default="src", description="column of the source's id")
    dst: Column = Field(default="dst", description="column of the target's id")
    time: Column | None = Field(default="time", description="column of the time")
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
    time_format: str | None = Field(
        default=None, description="a pattern such as %d/%m/%Y, or year, s, ms, us, ns, number"
    )
    header: bool = Field(default=True, description="whether the file has a header; if not, columns are 1, 2, ...")
    where: list[str] = Field(default=[], description="keep only the rows that meet this, such as 'rating >= 4'")
    missing: list[str] = Field(default=[], description="a value that means missing, as an empty cell does")
    skip_missing: bool = Field(default=False, description="skip and count rows with a missing value")

    @classmethod
    def of(cls, **fields: Any) -> "Columns":
        try:
            return cls(**fields)
        except ValidationError as error:
            raise InputError.from_validation(error, cls) from None

    @field_validator("where", "missing", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return [str(item) for item in (value if isinstance(value, list | tuple) else [value])]

    @field_validator("relation_names", mode="before")
    @classmethod
    def _codes_as_text(cls, value: Any) -> Any:
        return {str(code): name for code, name in value.items()} if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _consistent(self) -> "Columns":
        if self.relation and self.relation_column:
            raise ValueError("give relation or relation_column, not both")
        for condition in self.where:
            if not CONDITION.fullmatch(condition):
                raise ValueError(f"cannot read the condition {condition!r}: write it like 'rating >= 4'")
        return self

    @property
    def conditions(self) -> list[tuple[str, ...]]:
        """Each as (column, comparison, value)."""
        return [match.groups() for match in map(CONDITION.fullmatch, self.where) if match]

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
        roles |= {f"where {i}": column for i, (column, _, _) in enumerate(self.conditions)}
        return {role: column for role, column in roles.items() if column is not None}

    @property
    def stem(self) -> str:
        return Path(self.file).name.split(".")[0] if self.file else ""
