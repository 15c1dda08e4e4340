"""What a forecaster has fitted to values and attributes, and its learned vectors, for the manifest and as weights."""

from typing import Any

import torch
from torch import Tensor, nn

from dhgeep.graph.schema import Relation, Schema
from dhgeep.links.expectation import Expectation
from dhgeep.links.forecaster import Forecaster
from dhgeep.links.plan import Plan
from dhgeep.signals.context import Encodings, ValueScale
from dhgeep.signals.encoders import Encoder
from dhgeep.signals.vectors import Attention, Vectors
from dhgeep.storage.manifest import SavedForecaster

_ENCODER_FIELDS = ("weights", "landmarks", "axes")


def scale_weights(encodings: Encodings, prefix: str) -> dict[str, Tensor]:
    scales = enumerate(encodings.scales.values())
    return {f"{prefix}.{number}": torch.stack([torch.from_numpy(own) for own in scale]) for number, scale in scales}


def described_values(encodings: Encodings, schema: Schema) -> list[tuple[str, str]]:
    return [(schema.name(relation), name) for relation, name in encodings.scales]


def restored_scales(
    values: list[tuple[str, str]], weights: dict[str, Tensor], prefix: str, schema: Schema
) -> dict[tuple[Relation, str], ValueScale]:
    return {
        (schema.path(relation)[0].relation, name): ValueScale(*weights[f"{prefix}.{number}"].cpu().numpy())
        for number, (relation, name) in enumerate(values)
    }


def weights_of(forecaster: Forecaster) -> dict[str, Tensor]:
    encodings, vectors = forecaster.encodings, forecaster.vectors
    weights = scale_weights(encodings, "scales")
    for number, encoder in enumerate(encodings.encoders.values()):
        weights |= {f"encoders.{number}.{name}": getattr(encoder, name).contiguous() for name in _ENCODER_FIELDS}
    if vectors:
        weights |= vectors.attention.state_dict(prefix="vectors.attention.")
        weights |= {"vectors.table": vectors.table, "vectors.counts": vectors.counts}
        weights["vectors.nodes"] = torch.cat(list(vectors.nodes.values()))
    if forecaster.expectation:
        weights |= forecaster.expectation.state_dict(prefix="expectation.")
    return {f"forecaster.{name}": own for name, own in weights.items()}


def described(forecaster: Forecaster, schema: Schema) -> dict[str, Any]:
    encodings, vectors = forecaster.encodings, forecaster.vectors
    return {
        "values": described_values(encodings, schema),
        "attributes": [
            {"node_type": node_type, "name": name, "kind": encoder.kind, "terms": encoder.terms}
            for (node_type, name), encoder in encodings.encoders.items()
        ],
        "vectors": vectors and {node_type: len(numbers) for node_type, numbers in vectors.nodes.items()},
    }


def filled(module: nn.Module, weights: dict[str, Tensor], prefix: str, device: torch.device) -> Any:
    module.load_state_dict({name: weights[f"{prefix}.{name}"] for name in module.state_dict()})
    return module.to(device).requires_grad_(False)


def restored_encodings(saved: SavedForecaster, weights: dict[str, Tensor], schema: Schema) -> Encodings:
    scales, encoders = restored_scales(saved.values, weights, "forecaster.scales", schema), {}
    for number, own in enumerate(saved.attributes):
        tensors = (weights[f"forecaster.encoders.{number}.{name}"].cpu() for name in _ENCODER_FIELDS)
        encoders[own.node_type, own.name] = Encoder(own.kind, own.terms, *tensors)
    return Encodings(scales, encoders)


def restored_vectors(
    saved: SavedForecaster, weights: dict[str, Tensor], plan: Plan, encodings: Encodings, device: torch.device
) -> Vectors | None:
    if saved.vectors is None:
        return None
    table, counts, nodes = (weights[f"forecaster.vectors.{name}"] for name in ("table", "counts", "nodes"))
    attended = len(weights["forecaster.vectors.attention.position"])
    attention = Attention(table.shape[1], attended, encodings, len(plan.steps), len(plan.targets))
    by_type = dict(zip(saved.vectors, nodes.split(list(saved.vectors.values())), strict=True))
    return Vectors(filled(attention, weights, "forecaster.vectors.attention", device), by_type, table, counts)


def restored_expectation(weights: dict[str, Tensor], device: torch.device) -> Expectation | None:
    if (means := weights.get("forecaster.expectation.means")) is None:
        return None
    hidden = weights["forecaster.expectation.target"].shape[1]
    return filled(Expectation(*means.shape, hidden), weights, "forecaster.expectation", device)  # type: ignore[call-arg]
