"""A Fitted as files; docs/model-format.md describes them."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.torch
import torch

from dhgeep.fitted import Fitted
from dhgeep.forecasting.fit import Trained, untrained_network
from dhgeep.forecasting.plan import Plan
from dhgeep.graph.axis import TimeAxis
from dhgeep.graph.clock import Clock
from dhgeep.graph.columns import Columns
from dhgeep.graph.events import Events
from dhgeep.graph.index import Edges
from dhgeep.graph.schema import Relation
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.settings import Settings
from dhgeep.storage import folder
from dhgeep.training.schedule import Epoch
from dhgeep.training.trainer import SHARDED
from dhgeep.versions import versions

_EVENTS = pa.schema({"relation": pa.int32(), "src": pa.int32(), "dst": pa.int32(), "time": pa.int64()})


def node_table(graph: TemporalGraph) -> pa.Table:
    """Every node's type and id, in the order of the embeddings."""
    types = pa.chunked_array([pa.repeat(node_type, count) for node_type, count in graph.counts.items()])
    return pa.table({"node_type": types, "id": pa.chunked_array(graph.ids.values())})


def save(fitted: Fitted, path: Path, overwrite: bool) -> None:
    graph = fitted.graph

    def write_events(file: Path) -> None:
        with pq.ParquetWriter(file, _EVENTS) as writer:
            for number, (src, dst, ticks) in enumerate(graph.edges.values()):
                numbers, times = np.full(len(src), number, np.int32), pa.nulls(len(src)) if ticks is None else ticks
                writer.write_table(pa.table([numbers, src, dst, times], schema=_EVENTS))

    def write_weights(file: Path) -> None:
        weights = dict(fitted.weights)
        for number, trained in enumerate(fitted.forecasters.values()):
            weights |= trained.network.state_dict(prefix=f"forecasters.{number}.")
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
        "relations": [r._asdict() | {"events": len(e.src), "static": e.time is None} for r, e in graph.edges.items()],
        "reverses": list(graph.schema.reverses.items()),
        "clock": asdict(graph.clock),
        "axis": asdict(fitted.axis),
        "columns": [columns.model_dump(exclude_defaults=True) for columns in graph.columns],
        "metapaths": [graph.schema.spell(path) for path in fitted.metapaths],
        "targets": [graph.schema.spell(path) for path in fitted.targets],
        "forecasters": [
            asdict(plan) | {"paths": list(map(graph.schema.spell, plan.paths)), "validation": validation}
            for plan, _, validation in fitted.forecasters.values()
        ],
        "curve": [epoch._asdict() for epoch in fitted.curve],
    }
    files = {
        "weights.safetensors": write_weights,
        "nodes.parquet": lambda file: pq.write_table(node_table(graph), file),
        "events.parquet": write_events,
    }
    folder.write(path, manifest, files, overwrite)


def load(path: Path, device: torch.device) -> Fitted:
    with folder.read(path) as (manifest, files):
        names, events = pq.ParquetFile(files["nodes"]).read()["id"], pq.ParquetFile(files["events"]).read()
        ids, edges = {}, {}
        for node_type, count in manifest["nodes"].items():
            ids[node_type], names = names[:count].combine_chunks(), names[count:]
        for relation in manifest["relations"]:
            own, events = events[: relation["events"]], events[relation["events"] :]
            ticks = None if relation["static"] else own["time"].to_numpy()
            edges[Relation(*(relation[f] for f in Relation._fields))] = Edges(
                own["src"].to_numpy(), own["dst"].to_numpy(), ticks
            )
        weights = safetensors.torch.load_file(files["weights"], str(device))
        if len(names) or len(events) or len(weights["embeddings"]) != sum(manifest["nodes"].values()):
            raise ValueError("its manifest does not fit its files")
        columns = [Columns(**fields) for fields in manifest["columns"]]
        reverses = {Relation(*name): Relation(*original) for name, original in manifest["reverses"]}
        graph = TemporalGraph(Events(ids, edges, Clock(**manifest["clock"]), columns, reverses), manifest["metapaths"])
        forecasters = {}
        for number, saved in enumerate(manifest["forecasters"]):
            plan = Plan(
                tuple(map(graph.schema.path, saved["paths"])), tuple(saved["half_lives"]), saved["uses_embedding"]
            )
            network = untrained_network(plan, 0, device).requires_grad_(False)
            for name, weight in network.state_dict().items():
                weight.copy_(weights.pop(f"forecasters.{number}.{name}"))
            forecasters[plan.target] = Trained(plan, network, saved["validation"])
        return Fitted(
            settings=Settings(**manifest["settings"]),
            graph=graph,
            metapaths=graph.metapaths,
            targets=[graph.schema.path(target) for target in manifest["targets"]],
            axis=TimeAxis(**manifest["axis"]),
            weights=weights,
            curve=[Epoch(**epoch) for epoch in manifest["curve"]],
            forecasters=forecasters,
        )
