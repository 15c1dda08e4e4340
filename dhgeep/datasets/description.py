"""What DATA means on the command line: a data set's name, an event table, or a TOML file that lists tables."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError

from dhgeep import datasets
from dhgeep.errors import InputError, listed
from dhgeep.graph.schema import MetaPathLike
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.columns import FORMAT_OPTIONS, Columns
from dhgeep.io.nodes import LAYOUT_OPTIONS, NodeColumns
from dhgeep.io.paths import is_glob
from dhgeep.io.tables import TableSource

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


class Data(NamedTuple):
    graph: TemporalGraph
    targets: Sequence[MetaPathLike]
    settings: dict[str, Any]  # arguments for DHGEEP


class _Description(BaseModel):
    model_config = ConfigDict(extra="forbid")

    events: list[dict[str, Any]] = []
    nodes: list[dict[str, Any]] = []
    targets: list[str] = []
    metapaths: list[str] = []
    settings: dict[str, Any] = {}


class Listing(NamedTuple):
    description: _Description
    events: list[tuple[list[Path], Columns]]
    nodes: list[tuple[list[Path], NodeColumns]]


def load_data(data: TableSource, **columns: Any) -> Data:
    """A data set's name wins over a file's: write ./dblp for the file.

    `columns` describe a single table. With a TOML file, those that say how files are written hold for all of its.
    """
    data = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    is_named = isinstance(data, str) and data in datasets.NAMES
    if refused := [name for name in columns if is_named or (is_toml(data) and name not in FORMAT_OPTIONS)]:
        raise InputError(f"{data} says which columns it has, so {listed(refused)} cannot be given")
    if is_named:
        return Data(datasets.load(str(data)), [], {})
    if is_toml(data):
        return _load_toml(Path(str(data)), columns)
    if isinstance(data, str) and not Path(data).exists() and not is_glob(Path(data)):
        raise InputError(f"{data}: no such file, and not one of {listed(datasets.NAMES)}")
    return Data(TemporalGraph.from_events(data, **columns), [], {})


def is_toml(data: object) -> bool:
    return isinstance(data, str | os.PathLike) and Path(data).suffix.lower() == ".toml"


def _load_toml(path: Path, defaults: dict[str, Any]) -> Data:
    listing = read_toml(path, defaults)
    if not listing.events:
        raise InputError(f"{path} has no [[events]]")
    graph = TemporalGraph.from_tables(listing.events, metapaths=listing.description.metapaths)
    for files, columns in listing.nodes:
        graph = graph.with_nodes(files, **dict(columns))
    return Data(graph, listing.description.targets, listing.description.settings)


def read_toml(path: Path, defaults: dict[str, Any]) -> Listing:
    """`defaults` say how all its files are written."""
    try:
        description = _Description(**tomllib.loads(path.read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        raise InputError(f"{path}: {InputError.from_validation(error, _Description)}") from None
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path}: {error}") from None

    def of_events(fields: dict[str, Any]) -> Columns:
        return Columns.of(**defaults | ({"time": None} if "src" in fields else {}) | fields)

    def of_nodes(fields: dict[str, Any]) -> NodeColumns:
        return NodeColumns.of(**{name: own for name, own in defaults.items() if name in LAYOUT_OPTIONS} | fields)

    def tables(key: str, columns_of: Callable[[dict[str, Any]], Any]) -> Iterator[tuple[list[Path], Any]]:
        for number, fields in enumerate(getattr(description, key), 1):
            try:
                files = fields.pop("file", [])
                files, columns = files if isinstance(files, list) else [files], columns_of(fields)
                if not files or not all(isinstance(file, str) for file in files):
                    raise InputError("it names no file")
            except InputError as error:
                raise InputError(f"{path}, [[{key}]] number {number}: {error}") from None
            yield [path.parent / Path(file).expanduser() for file in files], columns

    return Listing(description, list(tables("events", of_events)), list(tables("nodes", of_nodes)))
