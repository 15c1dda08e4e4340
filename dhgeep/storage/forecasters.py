"""A forecaster as a part of the manifest, and as named weights."""

from typing import Any

import torch
from torch import Tensor

from dhgeep._runtime.seeds import seeded
from dhgeep.graph.schema import Schema
from dhgeep.links.forecaster import Blend, Forecaster, Head
from dhgeep.links.gatherer import Outfit
from dhgeep.links.network import Compression, Network
from dhgeep.links.plan import FIXED_SHAPES, LOOK_AHEADS, Plan
from dhgeep.signals.shelf import Quotas
from dhgeep.storage import signals
from dhgeep.storage.manifest import SavedForecaster


def weights_of(forecaster: Forecaster) -> dict[str, Tensor]:
    weights = signals.weights_of(forecaster)
    for look_ahead, head in forecaster.heads.items():
        for name in ("compression", "network"):
            weights |= getattr(head, name).state_dict(prefix=f"forecaster.{look_ahead}.{name}.")
    return weights


def described(forecaster: Forecaster, schema: Schema) -> dict[str, Any]:
    plan = forecaster.plan
    heads: dict[str, Any] = {
        look_ahead: {
            "half_lives": head.half_lives,
            "limits": head.outfit.limits.model_dump(),
            "evidence": head.outfit.kinds,
            "nominees": {"attributes": head.outfit.by_attributes, "vectors": head.outfit.by_vectors},
            "size": head.network.size.model_dump(),
        }
        | head.blend._asdict()
        | {"held_out": head.held_out}
        for look_ahead, head in forecaster.heads.items()
    }
    return {
        "steps": [schema.spell([step]) for step in plan.steps],
        "shapes": plan.shapes,
        "metapaths": {schema.spell(target): list(map(schema.spell, own)) for target, own in plan.metapaths.items()},
        **signals.described(forecaster, schema),
        **heads,
    }


def restored(saved: SavedForecaster, weights: dict[str, Tensor], schema: Schema, device: torch.device) -> Forecaster:
    if tuple(saved.shapes[: len(FIXED_SHAPES)]) != FIXED_SHAPES:
        raise ValueError("the forecaster lacks its first meta-paths")
    metapaths = {schema.path(target): tuple(map(schema.path, own)) for target, own in saved.metapaths.items()}
    plan = Plan(tuple(schema.path(step)[0] for step in saved.steps), tuple(saved.shapes), metapaths)
    encodings, heads = signals.restored_encodings(saved, weights, schema), {}
    with seeded(0):  # modules draw their first weights
        for look_ahead in LOOK_AHEADS:
            own = getattr(saved, look_ahead)
            quotas = {f"by_{kind}": Quotas(*counts) for kind, counts in own.nominees.items()}
            outfit = Outfit(own.limits, tuple(own.evidence), **quotas)
            network = Network(own.size, outfit.total_widths(plan, encodings), len(plan.steps), len(metapaths))
            network = signals.filled(network, weights, f"forecaster.{look_ahead}.network", device)
            compression = signals.filled(
                Compression(plan.width), weights, f"forecaster.{look_ahead}.compression", device
            )
            blend = Blend(own.prior, own.prior_weight, own.network_weight)
            heads[look_ahead] = Head(own.half_lives, outfit, compression, network, blend, own.held_out)
        vectors = signals.restored_vectors(saved, weights, plan, encodings, device)
        return Forecaster(plan, heads, encodings, vectors, signals.restored_expectation(weights, device))
