"""Lists in which no candidate is used more than so often."""

from collections.abc import Callable

import numpy as np

DEEPER = 4  # each time that a source's list runs out
MOST_PAIRS = 30_000_000
CHUNK = 1 << 15

Lists = tuple[np.ndarray, np.ndarray]  # [sources, depth]: candidates, best first, with -1 for none; and their scores


def capped_lists(
    rank: Callable[[np.ndarray, int], Lists], order: np.ndarray, top: int, most: int, choices: int
) -> Lists:
    """Takes the pairs by falling score, unless the source has its `top` or the candidate has been used `most` times.

    `rank(sources, depth)` gives lists from among so many `choices`. Of equal scores, the source that is first in
    `order` wins. NaN is the lowest score.
    """
    count, depth, depths = len(order), top, np.zeros(len(order), int)
    sources, candidates, scores = np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0, np.float32)
    short, taken, turns = order, np.empty(0, int), order.argsort()
    while len(short) and len(taken) < most * choices:
        depths[short] = depth = min(DEEPER * depth, choices)
        nodes, own = rank(short, depth)
        is_kept, is_real = ~np.isin(sources, short), nodes >= 0
        sources = np.concatenate([sources[is_kept], short[is_real.nonzero()[0]]], dtype=np.int32)
        candidates = np.concatenate([candidates[is_kept], nodes[is_real]], dtype=np.int32)
        scores = np.concatenate([scores[is_kept], own[is_real]])
        by_score = np.lexsort((turns[sources], -scores))
        taken = by_score[_greedy(sources[by_score], candidates[by_score], count, top, most)]
        short = np.flatnonzero((np.bincount(sources[taken], minlength=count) < top) & (depths < choices))
        if len(short) * min(DEEPER * depth, choices) > MOST_PAIRS:
            break
    taken = taken[sources[taken].argsort(kind="stable")]
    rows = sources[taken]
    places = np.arange(len(rows)) - rows.searchsorted(rows)
    nodes, own = np.full((count, top), -1), np.full((count, top), np.nan, np.float32)
    nodes[rows, places], own[rows, places] = candidates[taken], scores[taken]
    return nodes, own


def _greedy(sources: np.ndarray, candidates: np.ndarray, count: int, top: int, most: int) -> list[int]:
    wanted, room, taken = np.full(count, top), np.full(candidates.max(initial=0) + 1, most), []
    for first in range(0, len(sources), CHUNK):
        part = slice(first, first + CHUNK)
        is_open = (wanted[sources[part]] > 0) & (room[candidates[part]] > 0)
        for pair in (first + np.flatnonzero(is_open)).tolist():
            source, candidate = sources[pair], candidates[pair]
            if wanted[source] and room[candidate]:
                wanted[source] -= 1
                room[candidate] -= 1
                taken.append(pair)
    return taken
