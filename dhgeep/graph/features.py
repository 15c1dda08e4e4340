"""Reads the features of a user's DGL graph: `edata` as values, and `ndata` as attributes."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from torch import Tensor

from dhgeep.errors import InputError, listed
from dhgeep.graph.attributes import Attributes
from dhgeep.graph.schema import Relation
from dhgeep.io.columns import MOST_VALUES, one_or_many
from dhgeep.io.kinds import as_lists
from dhgeep.io.nodes import NodeColumns

log = logging.getLogger("dhgeep")

Names = str | Sequence[str]


def _matrix(name: str, feature: Tensor) -> np.ndarray:
    numbers = feature.detach().cpu().double().unsqueeze(-1).flatten(1).numpy().copy()
    if np.isinf(numbers).any():
        raise InputError(f"the feature {name!r} has infinite numbers; make those NaN")
    return numbers


def _chosen(option: str, asked: Names | None, present: Sequence[str], of: str) -> list[str]:
    """No feature is used unasked: it may be a label, a mask, or computed from later events."""
    if asked is None and (unused := [name for name in present if not name.startswith("_")]):
        log.warning("left out %s of %s; name those to learn from, or none, with %s=[...]", listed(unused), of, option)
    names = [] if asked is None else one_or_many(asked)
    if absent := [name for name in names if name not in present]:
        raise InputError(f"there is no feature {absent[0]!r} of {of}; there are {listed(present) or 'none'}")
    return names


def read_values(graph: Any, time: str, asked: Names | None) -> dict[Relation, dict[str, np.ndarray]]:
    """A feature of several numbers gives a value for each, as name[0], name[1], ..."""
    data = {Relation(*edge_type): graph.edges[edge_type].data for edge_type in graph.canonical_etypes}
    names = _chosen("values", asked, sorted({name for own in data.values() for name in own} - {time}), "the edges")
    values: dict[Relation, dict[str, np.ndarray]] = {relation: {} for relation in data}
    for relation, own in data.items():
        if (count := sum(own[name].shape[1:].numel() for name in names if name in own)) > MOST_VALUES:
            raise InputError(f"{relation.name} would have {count:,} values on an event; the limit is {MOST_VALUES}")
        for name in (name for name in names if name in own):
            columns = np.ascontiguousarray(_matrix(name, own[name]).T)
            labels = [name] if len(columns) == 1 else [f"{name}[{place}]" for place in range(len(columns))]
            values[relation] |= {label: c for label, c in zip(labels, columns, strict=True) if not np.isnan(c).all()}
    return values


def read_attributes(graph: Any, asked: Names | Mapping[str, Names] | None) -> Attributes:
    data = {node_type: graph.nodes[node_type].data for node_type in graph.ntypes}
    if isinstance(asked, Mapping):
        if unknown := set(asked) - set(data):
            raise InputError(f"no node type {min(unknown)!r}; the graph has {listed(data)}")
        names = {kind: _chosen("features", own, list(data[kind]), kind) for kind, own in asked.items()}
    else:
        chosen = _chosen("features", asked, sorted({name for own in data.values() for name in own}), "the nodes")
        names = {kind: [name for name in chosen if name in own] for kind, own in data.items()}
    attributes = Attributes()
    for kind in filter(names.__getitem__, names):
        count, cells = graph.num_nodes(kind), {name: _column(_matrix(name, data[kind][name])) for name in names[kind]}
        attributes = attributes.changed(kind, count, np.arange(count), cells)
        attributes = attributes.read_by(NodeColumns.of(type=kind, features=names[kind]))
    return attributes


def _column(numbers: np.ndarray) -> pa.Array:
    if numbers.shape[1] == 1:
        return pa.array(numbers[:, 0], from_pandas=True)
    is_known = ~np.isnan(numbers).all(1)
    return as_lists(pa.array(numbers[is_known].ravel(), pa.float32()), is_known * numbers.shape[1])
