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

Choice = str | Sequence[str] | Mapping[Any, str | Sequence[str]]  # of features: for all types, or by type


def _matrix(name: str, feature: Tensor) -> np.ndarray:
    numbers = feature.detach().cpu().double().unsqueeze(-1).flatten(1).numpy().copy()
    if np.isinf(numbers).any():
        raise InputError(f"the feature {name!r} has infinite numbers; make those NaN")
    return numbers


def _chosen(
    option: str, asked: Choice | None, data: Mapping[Any, Mapping[str, Tensor]], of: str
) -> dict[Any, list[str]]:
    """For each node or edge type. No feature is used unasked: it may be a label, a mask, or from later events."""
    if isinstance(asked, Mapping):
        chosen: dict[Any, list[str]] = {}
        for key, names in asked.items():
            if not (kinds := {own: data[own] for own in data if key in (own, getattr(own, "name", own))}):
                raise InputError(f"{option} names the type {key!r}, which none of the {of} has")
            chosen |= _chosen(option, names, kinds, f"{key} {of}")
        return chosen
    present, names = (
        sorted({name for own in data.values() for name in own}),
        [] if asked is None else one_or_many(asked),
    )
    if asked is None and (unused := [name for name in present if not name.startswith("_")]):
        log.warning(
            "left out %s of the %s; name those to learn from, or none, with %s=[...]", listed(unused), of, option
        )
    if absent := [name for name in names if name not in present]:
        raise InputError(f"there is no feature {absent[0]!r} of the {of}; there are {listed(present) or 'none'}")
    return {kind: found for kind, own in data.items() if (found := [name for name in names if name in own])}


def read_values(graph: Any, time: str, asked: Choice | None) -> dict[Relation, dict[str, np.ndarray]]:
    """A feature of several numbers gives a value for each, as name[0], name[1], ..."""
    data = {Relation(*kind): graph.edges[kind].data for kind in graph.canonical_etypes}
    data = {relation: {name: own[name] for name in own if name != time} for relation, own in data.items()}
    values: dict[Relation, dict[str, np.ndarray]] = {relation: {} for relation in data}
    for relation, names in _chosen("values", asked, data, "edges").items():
        if (count := sum(data[relation][name].shape[1:].numel() for name in names)) > MOST_VALUES:
            raise InputError(f"{relation.name} would have {count:,} values on an event; the limit is {MOST_VALUES}")
        for name in names:
            columns = np.ascontiguousarray(_matrix(name, data[relation][name]).T)
            labels = [name] if len(columns) == 1 else [f"{name}[{place}]" for place in range(len(columns))]
            values[relation] |= {label: c for label, c in zip(labels, columns, strict=True) if not np.isnan(c).all()}
    return values


def read_attributes(graph: Any, asked: Choice | None) -> Attributes:
    data, attributes = {node_type: graph.nodes[node_type].data for node_type in graph.ntypes}, Attributes()
    for kind, names in _chosen("features", asked, data, "nodes").items():
        count, cells = graph.num_nodes(kind), {name: _column(_matrix(name, data[kind][name])) for name in names}
        attributes = attributes.changed(kind, count, np.arange(count), cells)
        attributes = attributes.read_by(NodeColumns.of(type=kind, features=names))
    return attributes


def _column(numbers: np.ndarray) -> pa.Array:
    if numbers.shape[1] == 1:
        return pa.array(numbers[:, 0], from_pandas=True)
    is_known = ~np.isnan(numbers).all(1)
    return as_lists(pa.array(numbers[is_known].ravel(), pa.float32()), is_known * numbers.shape[1])
