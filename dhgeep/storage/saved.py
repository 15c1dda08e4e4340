"""A Fitted as files; docs/model-format.md describes them."""

import logging
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import torch
from torch import Tensor

from dhgeep._runtime.seeds import seeded
from dhgeep._runtime.versions import versions
from dhgeep.embedding.trainer import SHARDED
from dhgeep.graph.attributes import Attribute, Attributes
from dhgeep.graph.edges import Edges
from dhgeep.graph.events import Events
from dhgeep.graph.schema import Relation
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.plan import forecastable
from dhgeep.nn.loss import JointLoss
from dhgeep.pipeline.fitted import Fitted
from dhgeep.pipeline.learning import learn
from dhgeep.storage import folder, forecasters, survival
from dhgeep.storage.folder import Version
from dhgeep.storage.manifest import Manifest

log = logging.getLogger("dhgeep")

_EVENTS = {"relation": pa.int32(), "src": pa.int32(), "dst": pa.int32(), "time": pa.int64()}


def node_table(graph: TemporalGraph) -> pa.Table:
    """Every node's type and id, in the order of the embeddings."""
    types = pa.chunked_array([pa.repeat(node_type, count) for node_type, count in graph.counts.items()])
    return pa.table({"node_type": types, "id": pa.chunked_array(graph.ids.values())})


def save(fitted: Fitted, path: Path, overwrite: bool, replaced: Version | None, is_erasure: bool) -> Version:
    graph = fitted.graph

    def write_events(file: Path) -> None:
        most = max(len(edges.values) for edges in graph.edges.values())
        schema = pa.schema(_EVENTS | {f"value_{place}": pa.float64() for place in range(most)})
        with pq.ParquetWriter(file, schema) as writer:
            for number, edges in enumerate(graph.edges.values()):
                numbers = np.full(len(edges), number, np.int32)
                times = pa.nulls(len(edges)) if edges.time is None else edges.time
                values = [*edges.values.values(), *[pa.nulls(len(edges))] * (most - len(edges.values))]
                writer.write_table(pa.table([numbers, edges.src, edges.dst, times, *values], schema=schema))

    def write_nodes(file: Path) -> None:
        table = node_table(graph)
        for place, ((node_type, _), column) in enumerate(graph.attributes.columns.items()):
            parts = [
                column if kind == node_type else pa.nulls(count, column.type) for kind, count in graph.counts.items()
            ]
            table = table.append_column(f"attribute_{place}", pa.chunked_array(parts))
        pq.write_table(table, file)

    def write_weights(file: Path) -> None:
        weights = dict(fitted.weights)
        weights |= forecasters.weights_of(fitted.forecaster) if fitted.forecaster else {}
        weights |= survival.weights_of(fitted.survival) if fitted.survival else {}
        file.touch()
        mode = file.stat().st_mode  # safetensors would ignore the umask
        try:
            # The small ones are views of one buffer, which safetensors refuses.
            safetensors.torch.save_file(
                {n: w.cpu() if n in SHARDED else w.cpu().clone() for n, w in weights.items()}, file
            )
        except safetensors.SafetensorError as error:
            raise OSError(f"cannot write the weights: {error}") from None
        file.chmod(mode)

    manifest = {
        "versions": versions(),
        "settings": fitted.settings.model_dump(),
        "nodes": graph.counts,
        "relations": [
            r._asdict() | {"events": len(e), "static": e.time is None, "values": list(e.values)}
            for r, e in graph.edges.items()
        ],
        "reverses": list(graph.schema.reverses.items()),
        "clock": asdict(graph.clock),
        "axis": asdict(fitted.axis),
        "columns": [columns.model_dump(exclude_defaults=True) for columns in graph.readings],
        "attributes": list(graph.attributes.columns),
        "node_columns": [columns.model_dump(exclude_defaults=True) for columns in graph.attributes.readings],
        "metapaths": [graph.schema.spell(path) for path in fitted.metapaths],
        "targets": [graph.schema.spell(path) for path in fitted.targets],
        "all_targets": fitted.all_targets,
        "forecaster": fitted.forecaster and forecasters.described(fitted.forecaster, graph.schema),
        "survival": fitted.survival and survival.described(fitted.survival, graph.schema),
        "own_intensity": fitted.has_own_intensity,
        "curve": [epoch._asdict() for epoch in fitted.curve],
    }
    files = {"weights.safetensors": write_weights, "nodes.parquet": write_nodes, "events.parquet": write_events}
    return folder.write(path, manifest, files, overwrite, replaced, is_erasure)


def load(path: Path, device_for: Callable[[int], torch.device]) -> tuple[Fitted, Version]:
    """`device_for` is told the number of events."""
    return folder.read(path, partial(_load, device_for=device_for))


def _load(fields: dict[str, Any], files: dict[str, Path], device_for: Callable[[int], torch.device]) -> Fitted:
    manifest = Manifest.of(fields)
    graph = _load_graph(manifest, files)
    device = device_for(graph.num_events)
    weights = safetensors.torch.load_file(files["weights"], str(device))
    saved, targets = manifest.forecaster, [graph.schema.path(target) for target in manifest.targets]
    forecaster = forecasters.restored(saved, weights, graph.schema, device) if saved else None
    if forecaster and not set(forecaster.encodings.encoders) <= set(graph.attributes.columns):
        raise ValueError("its forecaster needs an attribute that it lacks")
    timing = (
        survival.restored(manifest.survival, forecaster, weights, graph.schema, device) if manifest.survival else None
    )
    weights = {name: weight for name, weight in weights.items() if not name.startswith(("forecaster", "survival."))}
    _check_shapes(weights, manifest, graph)
    if manifest.forecasters and (learned := forecastable(graph, targets, together=False)):
        log.warning(
            "the model's forecaster is of an earlier release, and is fitted anew; the next update or save keeps it"
        )
        forecaster, timing = learn(graph, learned, graph.metapaths, manifest.settings.seed, device)
    return Fitted(
        settings=manifest.settings,
        graph=graph,
        metapaths=graph.metapaths,
        targets=targets,
        axis=manifest.axis,
        weights=weights,
        curve=manifest.curve,
        forecaster=forecaster,
        survival=timing,
        all_targets=manifest.all_targets,
        has_own_intensity=manifest.own_intensity,
    )


def _load_graph(manifest: Manifest, files: dict[str, Path]) -> TemporalGraph:
    nodes, events = pq.ParquetFile(files["nodes"]).read(), pq.ParquetFile(files["events"]).read()
    fits = len(nodes) == sum(manifest.nodes.values()) and len(events) == sum(r.events for r in manifest.relations)
    ids, edges, columns = {}, {}, dict[Attribute, pa.Array]()
    for node_type, count in manifest.nodes.items():
        own, nodes = nodes[:count], nodes[count:]
        ids[node_type] = own["id"].combine_chunks()
        described = [(place, key) for place, key in enumerate(manifest.attributes) if key[0] == node_type]
        columns |= {key: _as_written(own[f"attribute_{place}"].combine_chunks()) for place, key in described}
        fits &= count == 0 or own["node_type"][0].as_py() == own["node_type"][-1].as_py() == node_type
    for number, saved in enumerate(manifest.relations):
        own, events = events[: saved.events], events[saved.events :]
        src, dst = own["src"].to_numpy(), own["dst"].to_numpy()
        fits &= own["time"].null_count == saved.static * len(own) and bool((own["relation"].to_numpy() == number).all())
        fits &= (
            src.max(initial=-1) < manifest.nodes[saved.src_type]
            and dst.max(initial=-1) < manifest.nodes[saved.dst_type]
        )
        ticks = None if saved.static else own["time"].to_numpy()
        values = {name: own[f"value_{place}"].to_numpy() for place, name in enumerate(saved.values)}
        edges[Relation(saved.src_type, saved.name, saved.dst_type)] = Edges(src, dst, ticks, values)
    if not fits or any(original not in edges for _, original in manifest.reverses):
        raise ValueError("its manifest does not fit its files")
    events = Events(
        ids,
        edges,
        manifest.clock,
        manifest.columns,
        dict(manifest.reverses),
        Attributes(columns, tuple(manifest.node_columns)),
    )
    return TemporalGraph(events, manifest.metapaths)


def _as_written(column: pa.Array) -> pa.Array:
    """Parquet renames a list's items."""
    return column.cast(pa.large_list(column.type.value_type)) if pa.types.is_nested(column.type) else column


def _check_shapes(weights: dict[str, Tensor], manifest: Manifest, graph: TemporalGraph) -> None:
    with seeded(0):
        expected = {n: w.shape for n, w in JointLoss(manifest.settings, len(graph.metapaths)).state_dict().items()}
    expected["embeddings"] = torch.Size([graph.num_nodes, manifest.settings.dim])
    if any(weights[name].shape != shape for name, shape in expected.items()):
        raise ValueError("its settings do not fit its weights")
