"""A forecaster as a part of the manifest, and as named weights."""

from typing import Any

import torch
from torch import Tensor, nn

from dhgeep._runtime.seeds import seeded
from dhgeep.graph.schema import Schema
from dhgeep.links.forecaster import Blend, Forecaster, Head
from dhgeep.links.network import Compression, Network
from dhgeep.links.plan import FIXED_SHAPES, LOOK_AHEADS, Plan
from dhgeep.storage.manifest import SavedForecaster


def _modules(look_ahead: str, head: Head) -> dict[str, nn.Module]:
    return {f"forecaster.{look_ahead}.{name}.": getattr(head, name) for name in ("compression", "network")}


def weights_of(forecaster: Forecaster) -> dict[str, Tensor]:
    weights: dict[str, Tensor] = {}
    for look_ahead, head in forecaster.heads.items():
        for prefix, module in _modules(look_ahead, head).items():
            weights |= module.state_dict(prefix=prefix)
    return weights


def described(forecaster: Forecaster, schema: Schema) -> dict[str, Any]:
    plan = forecaster.plan
    heads: dict[str, Any] = {
        look_ahead: {
            "half_lives": head.half_lives,
            "limits": head.limits.model_dump(),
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
        **heads,
    }


def restored(saved: SavedForecaster, weights: dict[str, Tensor], schema: Schema, device: torch.device) -> Forecaster:
    if tuple(saved.shapes[: len(FIXED_SHAPES)]) != FIXED_SHAPES:
        raise ValueError("the forecaster lacks its first meta-paths")
    metapaths = {schema.path(target): tuple(map(schema.path, own)) for target, own in saved.metapaths.items()}
    plan = Plan(tuple(schema.path(step)[0] for step in saved.steps), tuple(saved.shapes), metapaths)
    heads = {}
    for look_ahead in LOOK_AHEADS:
        own = getattr(saved, look_ahead)
        with seeded(0):
            network = Network(own.size, plan.width, len(plan.steps), len(metapaths))
        blend = Blend(own.prior, own.prior_weight, own.network_weight)
        heads[look_ahead] = Head(own.half_lives, own.limits, Compression(plan.width), network, blend, own.held_out)
        for prefix, module in _modules(look_ahead, heads[look_ahead]).items():
            module.load_state_dict({name: weights[prefix + name] for name in module.state_dict()})
            module.to(device).requires_grad_(False)
    return Forecaster(plan, heads)
