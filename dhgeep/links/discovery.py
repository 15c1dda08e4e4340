"""Finds the meta-paths that say most about a target, without listing all that the schema allows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import scipy.sparse as sp
import torch
from torch import Tensor

from dhgeep.graph.schema import MetaPath, flipped
from dhgeep.graph.sparse import contains, spans
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.evidence import Evidence
from dhgeep.links.examples import labelled_sources, subsample
from dhgeep.links.network import log_mass
from dhgeep.links.plan import Origin, Plan
from dhgeep.ops.reach import CHANCES, COUNTS, FAST, MEDIUM, UNDECAYED, Ties

SOURCES = 1000
LINKS = 400
TRIED = 20
CHOSEN = 5
FAN_OUTS = (32, 12)  # ties followed from a link's end, and then from each neighbour
MOST_ROWS = (20_000, 300_000)
LEAST_GAIN = 12  # twice the gain in log-likelihood; three useless features pass it one time in a hundred
CHANNELS_TRIED = [COUNTS.start + FAST, CHANCES.start + UNDECAYED, CHANCES.start + MEDIUM]


def choose_paths(
    graph: TemporalGraph, plan: Plan, origins: Sequence[Origin], offered: Sequence[MetaPath], rng: np.random.Generator
) -> Plan:
    """Adds the paths that best explain, beyond the plan's own, the links that followed the later origins."""
    labelled: list[tuple[int, np.ndarray, sp.csr_array]] = []
    for origin in reversed(origins[:-1] or origins):  # the last has the shortest future
        wanted = SOURCES - sum(len(sources) for _, sources, _ in labelled)
        if wanted > SOURCES // 4:
            labelled.append((origin.start, *labelled_sources(graph, plan.target, origin, wanted, rng)))
    labelled = [part for part in labelled if len(part[1])]
    if not labelled:
        return plan
    start, sources, truth = labelled[0]
    row, partner = truth.nonzero()
    links = rng.permutation(len(row))[:LINKS]
    ties = Ties(graph, graph.schema.steps, start, start, plan.half_lives)
    found = _joining_paths(ties, plan.target, sources[row[links]], partner[links], rng)
    del ties
    tried = [path for path in dict.fromkeys([*offered[: TRIED // 2], *found]) if path not in plan.paths][:TRIED]

    parts = []
    for start, sources, truth in labelled:
        evidence = Evidence(graph, replace(plan, paths=(*plan.paths, *tried)), start, start)
        pool = evidence.pool(torch.from_numpy(sources).int())
        linked = torch.from_numpy(contains(truth, pool.candidates.numpy()))
        places, sample_weight = subsample(evidence, pool, linked, rng)
        pool = pool.narrowed(places)
        popularity = evidence.candidate_features[pool.candidates][..., None, : len(CHANNELS_TRIED)]
        groups = torch.cat([popularity, log_mass(pool.mass)[..., CHANNELS_TRIED]], dim=2)
        parts.append((groups, sample_weight, linked.gather(1, places) * sample_weight))
    groups, sample_weight, labels = map(torch.cat, zip(*parts, strict=True))
    chosen = _forward_selection(groups, sample_weight, labels, 1 + len(plan.paths))
    return replace(plan, paths=(*plan.paths, *(tried[i] for i in chosen)))


def _joining_paths(
    ties: Ties, target: MetaPath, src: np.ndarray, dst: np.ndarray, rng: np.random.Generator
) -> list[MetaPath]:
    """The meta-paths of up to four steps by which the pairs were joined before they linked, commonest first.

    Two steps out from each end meet in the middle, at a cost that does not depend on the number of relations.
    """
    graph = ties.graph
    ends = [nodes + graph.rows[node_type].start for nodes, node_type in ((src, target[0].start), (dst, target[-1].end))]
    sides = []
    for nodes in ends:
        level = pd.DataFrame({"pair": np.arange(len(nodes)), "node": nodes, "route": 0})
        sides.append([level])
        for fan_out, most in zip(FAN_OUTS, MOST_ROWS, strict=True):
            level = _step_out(ties, level, fan_out, most, rng)
            level = level[level.node.to_numpy() != ends[0][level.pair]]  # no path returns to the source
            sides[-1].append(level)

    def spelled(route: int) -> MetaPath:
        route, arc = divmod(route, len(graph.schema.steps) + 1)
        return (*spelled(route), graph.schema.steps[arc - 1]) if arc else ()

    support: Counter[MetaPath] = Counter()
    for near, far in ((1, 0), (1, 1), (2, 1), (2, 2)):
        met = sides[0][near].merge(sides[1][far], on=["pair", "node"]).drop_duplicates(["pair", "route_x", "route_y"])
        for (out, back), pairs in met.value_counts(["route_x", "route_y"]).head(TRIED).items():
            # Long paths join many pairs by chance.
            support[spelled(out) + flipped(spelled(back))] = pairs * 2 ** (4 - near - far)
    return [path for path, _ in support.most_common()]


def _step_out(ties: Ties, level: pd.DataFrame, fan_out: int, most: int, rng: np.random.Generator) -> pd.DataFrame:
    """Follows each node's strongest ties, of every relation. A route is its arcs, as digits."""
    index, nodes = ties.graph.index(), level.node.to_numpy()
    by_arc = []
    for number, arc in enumerate(index.all_arcs()):
        own = np.flatnonzero((nodes >= arc.first_source) & (nodes < arc.first_source + arc.sources))
        rows = arc.first_row + nodes[own] - arc.first_source
        has_ties = ties.sizes.numpy()[rows] > 0
        by_arc.append((own[has_ties], np.full(has_ties.sum(), number), rows[has_ties]))
    place, arc_of, row = map(np.concatenate, zip(*by_arc, strict=True))
    taken = np.minimum(ties.sizes.numpy()[row], np.maximum(1, fan_out // np.bincount(place)[place]))
    tie, slots = spans(index.row_starts.numpy()[row], taken)
    kept = rng.permutation(len(tie))[:most] if len(tie) > most else slice(None)
    tie, before = tie[kept], level.iloc[place[tie[kept]]]
    route = before.route.to_numpy() * (len(index.arcs) + 1) + arc_of[tie] + 1
    found = {"pair": before.pair.to_numpy(), "node": ties.arrays.neighbours.numpy()[slots[kept]], "route": route}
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
        return slope.double(), curvature.double() + torch.eye(len(slope))

    base = features[..., : fixed * width].contiguous()
    coefficients = torch.zeros(base.shape[-1])
    for damping in (0.3, 0.5, 0.7, 1, 1, 1):
        slope, curvature = slope_and_curvature(base, base @ coefficients)
        move = torch.linalg.solve(curvature, slope - coefficients).float()
        coefficients += move * min(damping, 1 / float(move.abs().max() + 1e-9))
    slope, curvature = slope_and_curvature(features, base @ coefficients)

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
