"""What is known of nodes apart from their events. It carries no time."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.errors import InputError
from dhgeep.io.kinds import LABELS, NUMBERS, VECTORS, vector_length
from dhgeep.io.nodes import MOST_ATTRIBUTES, NAME, NodeColumns

Attribute = tuple[str, str]  # a node type and a name

# A name from a column of the events. It comes with them, so unlike an attribute it does not make a node known earlier.
EVENT_NAME = " "
NAMES = (NAME, EVENT_NAME)
FEWEST_TEXTS = 64  # distinct ones; fewer phrases are categories


@dataclass(frozen=True, eq=False)
class Attributes:
    """A column has a cell for each node of its type, null where nothing is known. io/kinds.py has the types."""

    columns: Mapping[Attribute, pa.Array] = field(default_factory=dict)
    readings: tuple[NodeColumns, ...] = ()  # how the tables were read, so that later ones can be read alike

    def features(self) -> Iterator[tuple[Attribute, pa.Array]]:
        """Without the names, and without empty columns."""
        return (
            (key, own) for key, own in sorted(self.columns.items()) if key[1] not in NAMES and own.null_count < len(own)
        )

    def of_type(self, node_type: str) -> dict[str, pa.Array]:
        """What tables of nodes have said."""
        return {name: own for (kind, name), own in self.columns.items() if kind == node_type and name != EVENT_NAME}

    def names(self, node_type: str, nodes: np.ndarray | None = None) -> pa.Array | None:
        """Of all nodes or some, null for -1; None if the type has none. A table of nodes wins over the events."""
        columns = [self.columns[node_type, name] for name in NAMES if (node_type, name) in self.columns]
        if nodes is not None:
            columns = [own.take(pa.array(nodes, mask=nodes < 0)) for own in columns]
        return pc.coalesce(*columns) if columns else None

    def described(self, node_type: str, count: int) -> np.ndarray:
        """Marks the nodes of which anything is known."""
        return np.any([np.zeros(count, bool), *(own.is_valid() for own in self.of_type(node_type).values())], axis=0)

    def padded(self, counts: Mapping[str, int]) -> "Attributes":
        """For a graph that has further nodes."""

        def longer(column: pa.Array, count: int) -> pa.Array:
            spare = count - len(column)
            return pa.concat_arrays([column, pa.nulls(spare, column.type)]) if spare else column

        return replace(self, columns={key: longer(own, counts[key[0]]) for key, own in self.columns.items()})

    def filtered(self, masks: Mapping[str, np.ndarray]) -> "Attributes":
        return replace(self, columns={key: own.filter(masks[key[0]]) for key, own in self.columns.items()})

    def changed(self, node_type: str, count: int, nodes: np.ndarray, cells: Mapping[str, pa.Array]) -> "Attributes":
        """With other `cells` for some distinct nodes, of the `count` that the type has by now."""
        columns = dict(self.columns)
        for name, new in cells.items():
            old = columns.get((node_type, name), new[:0])
            old = new[:0] if old.null_count == len(old) else old
            if new.null_count == len(new):
                new = pa.nulls(len(new), old.type)
            elif len(old) and _shape(old) != _shape(new):
                raise InputError(f"the attribute {name!r} of {node_type} was {_shape(old)}, and is now {_shape(new)}")
            places = np.append(np.arange(len(old)), np.full(count - len(old), -1))
            places[nodes] = len(old) + np.arange(len(nodes))
            columns[node_type, name] = pa.concat_arrays([old, new]).take(pa.array(places, mask=places < 0))
        if sum(own == node_type and name not in NAMES for own, name in columns) > MOST_ATTRIBUTES:
            raise InputError(f"{node_type} has over {MOST_ATTRIBUTES} attributes: join the numbers into one vector")
        return replace(self, columns=columns)

    def read_by(self, *readings: NodeColumns) -> "Attributes":
        """A reading is kept unless an earlier one covers it."""
        kept = list(self.readings)
        for new in readings:
            if not any(
                (own.type, own.id) == (new.type, new.id) and {*new.described} <= {*own.described} for own in kept
            ):
                kept.append(new)
        return replace(self, readings=tuple(kept))

    def changes_from(self, earlier: "Attributes") -> int:
        """How many nodes have other attributes than they had, or any where they are new."""
        marks: dict[str, np.ndarray] = {}
        for key, column in self.columns.items():
            if (old := earlier.columns.get(key, column[:0])) is not column:
                differs = np.array(column.is_valid())
                differs[: len(old)] = cell_hashes(column[: len(old)]) != cell_hashes(old)
                marks[key[0]] = marks.get(key[0], False) | differs
        return sum(int(own.sum()) for own in marks.values())

    def checksum(self) -> str:
        digest = hashlib.sha256()
        for key, column in sorted(self.columns.items()):
            digest.update(repr(key).encode() + cell_hashes(column).tobytes())
        return digest.hexdigest()


def _shape(column: pa.Array) -> str:
    if column.type == VECTORS:
        return f"a vector of {vector_length(column)}"
    return "a number" if column.type == NUMBERS else "text"


def kind_of(column: pa.Array) -> str:
    """number, vector, category, list or text. Text is many labels that have several words, or that never recur."""
    if column.type != LABELS:
        return "number" if column.type == NUMBERS else "vector"
    labels = column.flatten()
    distinct = labels.unique()
    has_words = len(distinct) > FEWEST_TEXTS and pc.mean(pc.match_substring(distinct, " ")).as_py() > 0.5
    if (has_words and len(distinct) > len(labels) / 20) or (len(distinct) > max(8, 0.9 * len(labels))):
        return "text"
    return "list" if len(labels) > len(column) - column.null_count else "category"


def cell_hashes(column: pa.Array) -> np.ndarray:
    """64 bits for each cell."""
    if not pa.types.is_nested(column.type):
        return pd.util.hash_array(column.to_numpy(zero_copy_only=False), categorize=False)
    cells, hashes = pc.list_parent_indices(column).to_numpy(), np.zeros(len(column), np.uint64)
    places = np.arange(len(cells)) - cells.searchsorted(cells)
    np.add.at(hashes, cells, pd.util.hash_array(cell_hashes(column.flatten()) + places.astype(np.uint64)))
    return hashes
