"""Finds the meta-paths that say most about a target, without listing all that the schema allows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from dhgeep._runtime.devices import batch_scale
from dhgeep.graph.schema import MetaPath, flipped
from dhgeep.graph.sparse import spans
from dhgeep.io.clock import STATIC
from dhgeep.links.examples import samples
from dhgeep.links.gatherer import Gatherer, Outfit
from dhgeep.links.network import sensitivities
from dhgeep.links.plan import LIMITS, Plan
from dhgeep.links.questions import MOST_FOLLOWED, Questions, answers, at_origin, choose_origins
from dhgeep.ops.evidence import CHANCES, CHANNELS, COUNTS, compress_, pair_fields
from dhgeep.ops.timeline import FAST, MEDIUM, UNDECAYED, Timeline
from dhgeep.signals.context import Context

SOURCES = 2500
WIDTH = 48  # candidates kept of a pool
BUDGET = 4096  # of a hop of the paths that are tried
LINKS = 400
TRIED = 20
CHOSEN = 5
FAN_OUTS = (32, 12)  # events followed from a link's end, and then from each neighbour
MOST_ROWS = (20_000, 300_000)
LEAST_GAIN = 20  # twice the gain in log-likelihood, far beyond what chance gives three useless features
CHANNELS_TRIED = [COUNTS.start + FAST, CHANCES.start + UNDECAYED, CHANCES.start + MEDIUM]


def choose_paths(
    context: Context, plan: Plan, acts: Questions, end: int, offered: Sequence[MetaPath], rng: np.random.Generator
) -> tuple[MetaPath, ...]:
    """The paths that best explain, beyond the shapes, the links before `end`. The plan has one target."""
    timeline, device = context.timeline, context.device
    (target,), origins, parts = plan.targets, choose_origins(acts.times, end), list[Questions]()
    for origin in reversed(origins[:-1] or origins):  # the last has the shortest future
        if (wanted := SOURCES - sum(len(part.sources) for part in parts)) > SOURCES // 4:
            parts.append(at_origin(timeline, acts, origin, wanted, rng))
    questions = Questions.joined(parts)
    places, partners = answers(timeline, [target], questions, MOST_FOLLOWED)
    if len(places) == 0:
        return ()
    links = rng.permutation(len(places))[:LINKS]
    found = _joining_paths(timeline, questions.take(places[links]), partners[links], rng)
    tried = [path for path in dict.fromkeys([*offered[: TRIED // 2], *found]) if path not in plan.patterns(target)]

    wider = replace(plan, metapaths={target: tuple(tried[:TRIED])})
    outfit = Outfit(LIMITS["period"].model_copy(update={"ties": 0, "side_budget": BUDGET}))
    gatherer = Gatherer(context, wider, [target], outfit, end)
    scales, columns = sensitivities(pair_fields(wider.width)).to(device), []
    for sample in samples(gatherer, questions, 128 * batch_scale(device), WIDTH, rng):
        groups = compress_(sample.pools.pairs, scales).unflatten(2, (-1, CHANNELS))
        popularity = groups[:, :, wider.width, None, : len(CHANNELS_TRIED)]
        groups = torch.cat([popularity, groups[:, :, : wider.width, CHANNELS_TRIED]], dim=2)
        columns.append((groups, sample.sample_weight, sample.linked * sample.sample_weight))
    groups, sample_weight, labels = map(torch.cat, zip(*columns, strict=True))
    return tuple(tried[i] for i in _forward_selection(groups, sample_weight, labels, 1 + len(plan.shapes)))


def _joining_paths(
    timeline: Timeline, links: Questions, partners: np.ndarray, rng: np.random.Generator
) -> list[MetaPath]:
    """The meta-paths of up to four steps by which the pairs were joined before they linked, commonest first.

    Two steps out from each end meet in the middle, at a cost that does not depend on the number of relations.
    """
    steps, sides = timeline.graph.schema.steps, []
    for nodes in (links.sources, partners):
        level = pd.DataFrame({"pair": np.arange(len(nodes)), "node": nodes, "route": 0})
        sides.append([level])
        for fan_out, most in zip(FAN_OUTS, MOST_ROWS, strict=True):
            level = _step_out(timeline, level, links.times, fan_out, most, rng)
            level = level[level.node.to_numpy() != links.sources[level.pair]]  # no path returns to the source
            sides[-1].append(level)

    def spelled(route: int) -> MetaPath:
        route, arc = divmod(route, len(steps) + 1)
        return (*spelled(route), steps[arc - 1]) if arc else ()

    support: Counter[MetaPath] = Counter()
    for near, far in ((1, 0), (1, 1), (2, 1), (2, 2)):
        met = sides[0][near].merge(sides[1][far], on=["pair", "node"]).drop_duplicates(["pair", "route_x", "route_y"])
        for (out, back), pairs in met.value_counts(["route_x", "route_y"]).head(TRIED).items():
            # Long paths join many pairs by chance.
            support[spelled(out) + flipped(spelled(back))] = pairs * 2 ** (4 - near - far)
    return [path for path, _ in support.most_common()]


def _step_out(
    timeline: Timeline, level: pd.DataFrame, times: np.ndarray, fan_out: int, most: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Follows each node's latest events before its pair's time, of every relation. A route is its arcs, as digits."""
    nodes, pairs, routes = (level[name].to_numpy() for name in ("node", "pair", "route"))
    place, arcs = timeline.rows_of(nodes)
    first, sizes = timeline.window(nodes[place], arcs, STATIC, times[pairs[place]])
    relations = np.bincount(place, sizes > 0).astype(int).clip(min=1)
    taken = np.minimum(sizes, np.maximum(1, fan_out // relations[place]))
    row, slots = spans(first + sizes - taken, taken)
    kept = rng.permutation(len(row))[:most] if len(row) > most else slice(None)
    row, slots = row[kept], slots[kept]
    route = routes[place[row]] * (len(timeline.graph.schema.steps) + 1) + arcs[row] + 1
    found = {"pair": pairs[place[row]], "node": timeline.neighbours[slots], "route": route}
    return pd.DataFrame(found).drop_duplicates()


def _forward_selection(groups: Tensor, sample_weight: Tensor, labels: Tensor, fixed: int) -> list[int]:
    """Which further `groups` [sources, pool, groups, features] most improve a log-linear softmax: Rao's score test."""
    width, usable = groups.shape[-1], labels.sum(1) > 0
    features, offsets = groups[usable].flatten(2), sample_weight[usable].log()
    labels = labels[usable] / labels[usable].sum(1, keepdim=True).sqrt()
    weight = labels.sum(1, keepdim=True)

    def slope_and_curvature(x: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        share = (logits + offsets).softmax(1)
        centred = x - share[:, None] @ x
        scaled = (centred * (weight * share).sqrt()[..., None]).flatten(0, 1)
        slope, curvature = labels.flatten() @ centred.flatten(0, 1), scaled.T @ scaled
        return slope.cpu().double(), curvature.cpu().double() + torch.eye(len(slope))

    base = features[..., : fixed * width].contiguous()
    coefficients = torch.zeros(base.shape[-1])
    for damping in (0.3, 0.5, 0.7, 1, 1, 1):
        slope, curvature = slope_and_curvature(base, base @ coefficients.to(base))
        move = torch.linalg.solve(curvature, slope - coefficients).float()
        coefficients += move * min(damping, 1 / float(move.abs().max() + 1e-9))
    slope, curvature = slope_and_curvature(features, base @ coefficients.to(base))

    def gain(chosen: list[int]) -> float:
        columns = torch.arange(len(slope)).view(-1, width)[[*range(fixed), *chosen]].flatten()
        return float(slope[columns] @ torch.linalg.solve(curvature[columns][:, columns], slope[columns]))

    chosen: list[int] = []
    while len(chosen) < CHOSEN:
        gains = {group: gain([*chosen, group]) for group in range(fixed, groups.shape[2]) if group not in chosen}
        if not gains or max(gains.values()) - gain(chosen) < LEAST_GAIN:
            break
        chosen.append(max(gains, key=lambda group: gains[group]))
    return [group - fixed for group in chosen]
