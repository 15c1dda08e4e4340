"""Reads what comes after training: further events, tables of nodes, and visitors' histories."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from dhgeep.datasets.description import is_toml, read_toml
from dhgeep.errors import EmptyError, InputError, listed
from dhgeep.graph.catalogue import described
from dhgeep.graph.events import Events
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.columns import FORMAT_OPTIONS
from dhgeep.io.nodes import NodeColumns, reading_for
from dhgeep.io.paths import files_of
from dhgeep.io.tables import TableSource, in_memory, paths_in

Later: TypeAlias = TableSource | TemporalGraph
NodeTables: TypeAlias = TableSource | Mapping[str, TableSource]  # by node type, where their columns do not say


class Arrivals(NamedTuple):
    graph: TemporalGraph  # the model's, with the new and changed attributes
    events: list[TemporalGraph]


def _each(sources: Any) -> list[Any]:
    return [] if sources is None else list(sources) if isinstance(sources, list | tuple) else [sources]


def read_arrivals(
    graph: TemporalGraph, events: Later | None, nodes: NodeTables | None, overlap: bool | None, columns: dict[str, Any]
) -> Arrivals:
    """Among the `events` may be TOML files, and tables with the columns of a table of nodes and of no events."""
    if isinstance(events, TemporalGraph) and columns:
        raise InputError(f"a TemporalGraph has been read already, so {listed(columns)} cannot be given")
    later, tables, node_tables = [], list[tuple[Any, dict[str, Any]]](), list(_node_tables(graph, nodes))
    for source in _each(events):
        if isinstance(source, TemporalGraph):
            later.append(source)
        elif is_toml(source):
            listing = read_toml(Path(source), {name: own for name, own in columns.items() if name in FORMAT_OPTIONS})
            tables += [(files, own.model_dump(exclude_unset=True)) for files, own in listing.events]
            node_tables += listing.nodes
        else:
            tables += [(rest, columns) for rest in _without_node_tables(graph, in_memory(source), node_tables)]
    for table, options in tables:
        with suppress(EmptyError):
            later.append(TemporalGraph.like(graph, table, **{"overlap": overlap} | options))
    changed = graph.events
    for table, reading in node_tables:
        graph.schema.check_type(reading.type)
        with suppress(EmptyError):
            changed = described(changed, table, reading)
    return Arrivals(TemporalGraph(changed, graph.named_metapaths) if node_tables else graph, later)


def read_events_only(graph: TemporalGraph, events: Later, columns: dict[str, Any]) -> list[TemporalGraph]:
    """For taking them back. What attributes were before a table of nodes is not kept."""
    arrivals = read_arrivals(graph, events, None, columns.pop("overlap", None), columns)
    if arrivals.graph is not graph:
        raise InputError("a table of nodes cannot be taken back: update with the right one, or forget its nodes")
    return arrivals.events


def _without_node_tables(graph: TemporalGraph, source: TableSource, found: list[Any]) -> list[TableSource]:
    """Moves those to `found`, and returns what is left, if anything."""
    if not (readings := list(graph.attributes.readings)):
        return [source]
    files, rest = [file for path in paths_in(source) for file in files_of(path)], list[Any]()
    for table in (tables := list[Any](files) or [source]):
        with suppress(EmptyError):
            if not graph.inputs.fits(table) and (reading := reading_for(table, readings)):
                found.append((table, reading))
            else:
                rest.append(table)
    return [source] if len(rest) == len(tables) else [rest] if rest else []


def _node_tables(graph: TemporalGraph, nodes: NodeTables | None) -> Iterator[tuple[TableSource, NodeColumns]]:
    by_type: Mapping[Any, Any] = nodes if isinstance(nodes, Mapping) else {None: nodes}
    for node_type, tables in by_type.items():
        readings = [own for own in graph.attributes.readings if node_type in (None, own.type)]
        for table in map(in_memory, _each(tables)):
            if not readings:
                whose = f" of {node_type}" if node_type else ""
                raise InputError(f"the model has no attributes{whose}: train it again, with a [[nodes]] table")
            with suppress(EmptyError):  # reading it like the first will name the column that it lacks
                yield table, reading_for(table, readings) or readings[0]


def read_history(graph: TemporalGraph, history: Later, columns: Mapping[str, Any]) -> list[Events]:
    """A table may lack the values, and also the times."""
    tables = []
    for source in _each(history):
        if isinstance(source, TemporalGraph):
            tables.append(source.events)
            continue
        with suppress(EmptyError):
            source = in_memory(source)
            untimed = {} if graph.inputs.has_times(source, columns) else {"time": None}
            tables.append(graph.read_later(source, expects_values=False, **columns, **untimed))
    return tables
