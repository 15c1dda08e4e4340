"""Takes a table of nodes into a graph: new nodes are numbered after the others."""

import logging

import numpy as np
import pyarrow.compute as pc

from dhgeep.errors import InputError
from dhgeep.graph.attributes import cell_hashes
from dhgeep.graph.events import Events
from dhgeep.io.columns import spelling_of
from dhgeep.io.nodes import NodeColumns, NodeRows, read_nodes
from dhgeep.io.spelling import add_ids
from dhgeep.io.tables import TableSource

log = logging.getLogger("dhgeep")


def described(events: Events, source: TableSource, columns: NodeColumns) -> Events:
    """A row replaces what was known of its node in the table's columns, also by an empty cell."""
    node_type, ids, held = columns.type, dict(events.ids), events.attributes.of_type(columns.type)
    found = read_nodes(source, columns, held)
    distinct = found.ids.unique().sort()
    numbers = add_ids(ids, node_type, distinct, spelling_of(events.readings))
    nodes = numbers[pc.index_in(found.ids, distinct).to_numpy()]
    if not held and len(nodes) and nodes.min() >= len(events.ids[node_type]) > 0:
        log.warning(
            "%s: no %s with events is among its ids, such as %r; one of the events' is %r",
            *(found.table.label, node_type, distinct[0].as_py(), events.ids[node_type][0].as_py()),
        )
    rows = _first_rows(found, nodes)
    cells = {name: column.take(rows) for name, column in found.columns.items()}
    attributes = events.attributes.changed(node_type, len(ids[node_type]), nodes[rows], cells)
    return events._replace(ids=ids, attributes=attributes.read_by(found.reading))


def _first_rows(found: NodeRows, nodes: np.ndarray) -> np.ndarray:
    """A node may come again, if its rows agree."""
    _, firsts, which = np.unique(nodes, return_index=True, return_inverse=True)
    for name, column in found.columns.items() if len(firsts) < len(nodes) else ():
        hashes = cell_hashes(column)
        for row in np.flatnonzero(hashes != hashes[firsts[which]])[:1]:
            here, there = (found.table.where(int(found.rows[own])) for own in (row, firsts[which[row]]))
            what = repr(name) if name else "name"
            raise InputError(f"{here}: the id {found.ids[row].as_py()!r} has another {what} at {there}; keep one row")
    return firsts
