"""The past paths behind a score, and what the score would be without each."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from dhgeep.graph.schema import MetaPath
from dhgeep.graph.sparse import spans
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.links.evidence import Pool
from dhgeep.links.scorer import ForecasterScorer
from dhgeep.ops.reach import CHANCES, CHANNELS, UNDECAYED, Ties

BEAM = 256
COLUMNS = ["metapath", "path", "nodes", "times", "score", "without", "fall"]


class _Walks(NamedTuple):
    slots: np.ndarray  # [walks, steps]: positions in the index
    mass: np.ndarray  # [walks, CHANNELS]


class _Found(NamedTuple):
    metapath: int  # its place in the plan
    slots: np.ndarray
    mass: np.ndarray


def explain(forecast: ForecasterScorer, recorded: TemporalGraph, source: int, candidate: int, top: int) -> pd.DataFrame:
    """The paths whose loss lowers the score most come first. `recorded` has the events' true times."""
    evidence, sources = forecast.evidence, np.array([source])
    graph, paths = evidence.graph, evidence.plan.paths
    pooled, _, shift = forecast.pooled(sources)
    pool = evidence.pool_of(pooled.new_tensor([source]), pooled.new_tensor([[candidate]]))
    ends = source + evidence.src_rows.start, candidate + evidence.dst_rows.start
    found = [
        _Found(number, slots, mass)
        for number, path in enumerate(paths)
        if pool.mass[0, 0, number].any()
        for slots, mass in zip(*_strongest_walks(evidence.ties, path, *ends), strict=True)
    ]
    # A walk that doubles back only repeats a shorter one.
    found = [
        walk for walk in found if len(set(graph.index().neighbours[walk.slots].tolist())) == len(walk.slots)
    ] or found
    masses = pool.mass.repeat(1, 1 + len(found), 1, 1)  # as it is, then without each walk
    for place, (number, _, mass) in enumerate(found, 1):
        left = masses[0, place, number] - masses.new_tensor(mass)
        masses[0, place, number] = left.where(left > 1e-4 * masses[0, place, number], 0)
    logits, rest = forecast.logits(Pool(pool.sources, pool.candidates.expand(1, masses.shape[1]).contiguous(), masses))
    score, *without = (logits + shift)[0].double().exp().clamp(max=1).tolist()
    if (pooled == candidate).any():  # what it loses, the rest of the pool gains
        in_pool = float(torch.sigmoid(-rest))
        without = [share * in_pool / max(in_pool - score + share, 1e-30) for share in without]

    # Every meta-path shows its strongest walk before any shows a second.
    falls = pd.DataFrame({"metapath": [walk.metapath for walk in found], "without": without})
    falls = falls.sort_values("without", kind="stable")
    shown = falls.groupby("metapath").cumcount().sort_values(kind="stable").index[:top]
    rows = []
    for place in falls.index[falls.index.isin(shown)]:
        number, slots, _ = found[place]
        described = _described(recorded, paths[number], source, graph.index().edge_ids[slots].tolist())
        rows.append([*described, score, without[place], score - without[place]])
    explanation = pd.DataFrame(rows, columns=COLUMNS)
    explanation.attrs["score"] = score
    return explanation


def _described(graph: TemporalGraph, path: MetaPath, source: int, edge_ids: list[int]) -> tuple[str, str, list, list]:
    """A walk in the user's terms: its meta-path, its text, its nodes' ids and its times."""
    text = graph.ids[path[0].start][source].as_py()
    nodes, times = [text], []
    for step, edge in zip(path, edge_ids, strict=True):
        edges = step.along(graph.edges)
        node = graph.ids[step.end][edges.dst[edge]].as_py()
        time = None if edges.time is None else graph.clock.show_one(edges.time[edge])
        nodes.append(node)
        times.append(time)
        label = step.relation.name + ("" if time is None else f" {time}")
        text += f" <-[{label}]- {node}" if step.reverse else f" -[{label}]-> {node}"
    return graph.schema.spell(path), text, nodes, times


def _strongest_walks(ties: Ties, path: MetaPath, source: int, candidate: int) -> _Walks:
    """A beam search over single events, among the nodes from which the candidate can still be reached."""
    index, arcs = ties.graph.index(), ties.graph.schema.arcs(path)
    neighbours, row_starts = index.neighbours.numpy(), index.row_starts.numpy()

    def events(arc: int, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each past event of the nodes: its node's place, that node's row, and its position."""
        rows = index.arc(arc).first_row + nodes - index.arc(arc).first_source
        place, slots = spans(row_starts[rows], row_starts[rows + 1] - row_starts[rows])
        past = ties.event_weights(slots)[:, UNDECAYED] > 0
        return place[past], rows[place[past]], slots[past]

    useful = [np.array([candidate])]
    for arc in reversed(arcs[1:]):
        *_, slots = events(arc ^ 1, useful[0])  # the same relation, backwards
        useful.insert(0, np.setdiff1d(neighbours[slots], [source]))
    walks, nodes = _Walks(np.empty((1, 0), np.int64), np.ones((1, CHANNELS))), np.array([source])
    for arc, allowed in zip(arcs, useful, strict=True):
        # Walks that stand on one node share its latest useful events, so that a hub is read once.
        distinct, which = np.unique(nodes, return_inverse=True)
        place, rows, slots = events(arc, distinct)
        options = pd.DataFrame({"place": place, "row": rows, "slot": slots})[np.isin(neighbours[slots], allowed)]
        moves = pd.DataFrame({"place": which}).reset_index().merge(options.groupby("place").tail(BEAM))
        walk, rows, slots = (moves[name].to_numpy() for name in ("index", "row", "slot"))
        weights = ties.event_weights(slots)
        mass = walks.mass[walk] * np.hstack([weights, weights / ties.totals.numpy()[rows]])
        best = np.argsort(-mass[:, CHANCES].sum(1), kind="stable")[:BEAM]
        walks = _Walks(np.column_stack([walks.slots[walk], slots])[best], mass[best])
        nodes = neighbours[slots[best]]
    return walks
