"""A survival model as a part of the manifest, and as named weights."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from dhgeep._runtime.seeds import seeded
from dhgeep.activity.hazard import HazardNetwork
from dhgeep.activity.horizons import Horizons
from dhgeep.activity.nodes import Keys, NodeModel, node_shape
from dhgeep.activity.pairs import pair_shape
from dhgeep.activity.survival import Survival
from dhgeep.graph.schema import Schema, Step
from dhgeep.links.forecaster import Forecaster
from dhgeep.signals.context import Encodings
from dhgeep.storage.manifest import SavedSurvival
from dhgeep.storage.signals import described_values, filled, restored_scales, scale_weights


def weights_of(survival: Survival) -> dict[str, Tensor]:
    links = survival.links.state_dict(prefix="survival.links.") if survival.links else {}
    return (
        survival.nodes.network.state_dict(prefix="survival.nodes.")
        | links
        | scale_weights(survival.encodings, "survival.scales")
    )


def described(survival: Survival, schema: Schema) -> dict[str, Any]:
    keys = survival.nodes.keys
    return asdict(survival.horizons) | {
        "rhythms": {schema.spell([Step(relation)]): asdict(own) for relation, own in survival.rhythms.items()},
        "types": keys.types,
        "steps": [schema.spell([step]) for step in keys.steps],
        "values": described_values(survival.encodings, schema),
        "hidden": survival.nodes.network.knot.shape[1],
    }


def restored(
    saved: SavedSurvival,
    forecaster: Forecaster | None,
    weights: dict[str, Tensor],
    schema: Schema,
    device: torch.device,
) -> Survival:
    keys = Keys(tuple(saved.types), tuple(schema.path(step)[0] for step in saved.steps))
    own = Encodings(restored_scales(saved.values, weights, "survival.scales", schema))
    encodings = forecaster.encodings if forecaster else own  # the same scales, so that their sums are shared
    shapes = {"nodes": node_shape(saved.knots, keys, encodings)}
    shapes |= {"links": pair_shape(saved.knots, forecaster)} if forecaster else {}
    with seeded(0):  # modules draw their first weights
        networks = {
            name: filled(HazardNetwork(shape, saved.hidden), weights, f"survival.{name}", device)
            for name, shape in shapes.items()
        }
    return Survival(
        Horizons(saved.shortest, saved.knots, saved.rhythm),
        {schema.path(name)[0].relation: own for name, own in saved.rhythms.items()},
        encodings,
        NodeModel(keys, networks["nodes"]),
        networks.get("links"),
    )
