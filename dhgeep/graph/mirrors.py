"""Relations that repeat one another."""

import re
from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa

from dhgeep.graph.index import Edges
from dhgeep.graph.schema import Relation

_REVERSE_NAME = re.compile(r"(^|[\W_])(rev|reverse|reversed|inv|inverse|by)($|[\W_])|^\^", re.I)


def row_hashes(*columns: np.ndarray) -> np.ndarray:
    """64 bits for each row of integer columns."""
    hashes = np.zeros(len(columns[0]), np.uint64)
    for first in range(0, len(hashes), 1 << 15):  # in pieces that stay in the cache
        part = slice(first, first + (1 << 15))
        for column in columns:
            hashes[part] = pd.util.hash_array(hashes[part] + column[part].astype(np.uint64) + np.uint64(1))
    return hashes


def _same_rows(one: tuple[np.ndarray | None, ...], other: tuple[np.ndarray | None, ...]) -> bool:
    """Whether two tables hold the same rows in any order. A column that one of them lacks is not compared."""
    shared = [(a, b) for a, b in zip(one, other, strict=True) if a is not None and b is not None]
    if len(shared[0][0]) == 0 or any(len(a) != len(b) or a.sum() != b.sum() for a, b in shared):
        return False
    return bool(row_hashes(*(a for a, _ in shared)).sum() == row_hashes(*(b for _, b in shared)).sum())


def find_reverses(edges: Mapping[Relation, Edges]) -> dict[Relation, Relation]:
    """Maps each relation that is just another one backwards to that one."""
    ranked = sorted(edges, key=lambda r: (edges[r].time is None, bool(_REVERSE_NAME.search(r.name)), len(r.name), r))
    alike: dict[tuple[frozenset[str], int], list[Relation]] = {}
    for relation in ranked:
        alike.setdefault((frozenset(relation[::2]), len(edges[relation].src)), []).append(relation)
    reverses: dict[Relation, Relation] = {}
    for kept, other in (pair for group in alike.values() for pair in combinations(group, 2)):
        src, dst, time = edges[other]
        is_free = kept not in reverses and other not in reverses
        if is_free and kept.src_type == other.dst_type and _same_rows(edges[kept], (dst, src, time)):
            reverses[other] = kept
    return reverses


def id_pairs(ids: Mapping[str, pa.Array], relation: Relation, edges: Edges) -> np.ndarray:
    """A hash of each edge's two ids as text, whichever comes first and whatever their types."""
    src, dst = (
        pd.util.hash_array(ids[node_type].to_numpy(zero_copy_only=False), categorize=False)[numbers]
        for node_type, numbers in ((relation.src_type, edges.src), (relation.dst_type, edges.dst))
    )
    return row_hashes(np.minimum(src, dst), np.maximum(src, dst))


def find_mirrors(ids: Mapping[str, pa.Array], edges: Mapping[Relation, Edges], of: Relation) -> list[Relation]:
    """The other relations that join the same ids at the same times, if only as nodes of other types."""
    alike = [relation for relation in edges if relation != of and len(edges[relation].src) == len(edges[of].src)]
    own = (id_pairs(ids, of, edges[of]), edges[of].time) if alike else ()
    return [r for r in alike if _same_rows(own, (id_pairs(ids, r, edges[r]), edges[r].time))]
