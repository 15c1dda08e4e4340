"""Relations that repeat one another."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from dhgeep.errors import InputError
from dhgeep.graph.index import Edges
from dhgeep.graph.schema import Relation

FEWEST_MIRRORED = 20  # distinct rows, where the names do not say that one relation is the other's reverse
MOST_COMPARED = 16  # relations with the same sums, for each one

_MARKED = re.compile(r"(^|[\W_])(rev|reverse|reversed|inv|inverse)($|[\W_])|^\^|\^?-1$", re.I)
_PASSIVE = re.compile(r"(^|[\W_])[Bb][Yy]($|[\W_])|[a-z]By$")


def row_hashes(*columns: np.ndarray | None) -> np.ndarray:
    """64 bits for each row of integer columns."""
    present = [column for column in columns if column is not None]
    hashes = np.zeros(len(present[0]), np.uint64)
    for first in range(0, len(hashes), 1 << 15):  # in pieces that stay in the cache
        part = slice(first, first + (1 << 15))
        for column in present:
            hashes[part] = pd.util.hash_array(hashes[part] + column[part].astype(np.uint64) + np.uint64(1))
    return hashes


def _same_rows(one: tuple[np.ndarray | None, ...], other: tuple[np.ndarray | None, ...]) -> bool:
    """Whether two tables hold the same rows in any order. A column that one of them lacks is not compared."""
    shared = [(a, b) for a, b in zip(one, other, strict=True) if a is not None and b is not None]
    if len(shared[0][0]) == 0 or any(len(a) != len(b) or a.sum() != b.sum() for a, b in shared):
        return False
    return bool(row_hashes(*(a for a, _ in shared)).sum() == row_hashes(*(b for _, b in shared)).sum())


def _is_marked(relation: Relation) -> bool:
    return bool(_MARKED.search(relation.name) or _PASSIVE.search(relation.name))


def is_named_reverse(relation: Relation, of: Relation) -> bool:
    """Whether the names say so, as rev_buys does of buys, and bought_by of a relation between the same two types."""
    if relation == of or (relation.src_type, relation.dst_type) != (of.dst_type, of.src_type):
        return False
    if _MARKED.search(relation.name):
        return _MARKED.sub("", relation.name, 1) == of.name
    if not _PASSIVE.search(relation.name) or _PASSIVE.search(of.name):
        return False
    return of.src_type != of.dst_type or relation.name[:3].lower() == of.name[:3].lower()


def find_reverses(edges: Mapping[Relation, Edges]) -> dict[Relation, Relation]:
    """Maps each relation that is just another one backwards to that one."""

    def rank(relation: Relation) -> tuple[bool, bool, int, Relation]:
        return edges[relation].time is None, _is_marked(relation), len(relation.name), relation

    alike: dict[tuple[str, str, int, int, int], list[Relation]] = defaultdict(list)
    reverses: dict[Relation, Relation] = {}
    for relation in sorted(edges, key=rank):
        own, (src_type, _, dst_type) = edges[relation], relation
        src_sum, dst_sum = int(own.src.sum()), int(own.dst.sum())
        originals = alike[dst_type, src_type, len(own.src), dst_sum, src_sum]
        if _is_marked(relation):
            originals = sorted(originals, key=lambda of: not is_named_reverse(relation, of))
        if original := next((of for of in originals[:MOST_COMPARED] if _mirrors(relation, of, edges)), None):
            reverses[relation] = original
        else:
            alike[src_type, dst_type, len(own.src), src_sum, dst_sum].append(relation)
    return reverses | _untimed_reverses({r: e for r, e in edges.items() if r not in reverses})


def _mirrors(relation: Relation, of: Relation, edges: Mapping[Relation, Edges]) -> bool:
    own, original = edges[relation].reversed(), edges[of]
    if is_named_reverse(relation, of):
        is_zeroed = own.time is not None and not own.time.any()  # DGL fills a missing feature so
        return _same_rows(original, own._replace(time=None) if is_zeroed else own)
    is_many = len(own.src) >= FEWEST_MIRRORED
    return is_many and _same_rows(original, own) and len(np.unique(row_hashes(*own))) >= FEWEST_MIRRORED


def _untimed_reverses(edges: Mapping[Relation, Edges]) -> dict[Relation, Relation]:
    """A reverse without times from which edges were removed. As a static relation it would show the future."""
    reverses = {}
    for relation, own in edges.items():
        original = Relation(relation.dst_type, _MARKED.sub("", relation.name, 1), relation.src_type)
        if (
            own.time is None
            and original.name != relation.name
            and original in edges
            and edges[original].time is not None
        ):
            if not np.isin(row_hashes(own.dst, own.src), row_hashes(*edges[original][:2])).all():
                raise InputError(
                    f"{relation.name} has no times, and edges that {original.name} lacks, which would always count as "
                    "past: leave it out, since every relation is walked both ways"
                )
            reverses[relation] = original
    return reverses


def id_pairs(ids: Mapping[str, pa.Array], edges: Mapping[Relation, Edges]) -> dict[Relation, np.ndarray]:
    """A hash of each edge's two ids as text, whichever comes first and whatever their types."""
    types = {node_type for relation in edges for node_type in (relation.src_type, relation.dst_type)}
    hashes = {kind: pd.util.hash_array(ids[kind].to_numpy(zero_copy_only=False), categorize=False) for kind in types}
    ends = ((r, hashes[r.src_type][own.src], hashes[r.dst_type][own.dst]) for r, own in edges.items())
    return {relation: row_hashes(np.minimum(src, dst), np.maximum(src, dst)) for relation, src, dst in ends}


def find_mirrors(ids: Mapping[str, pa.Array], edges: Mapping[Relation, Edges]) -> list[list[Relation]]:
    """Groups of relations that join the same ids at the same times, if only as nodes of other types."""
    sizes = Counter(len(own.src) for own in edges.values())
    alike = {relation: own for relation, own in edges.items() if len(own.src) and sizes[len(own.src)] > 1}
    by_pairs: dict[int, dict[int | None, list[Relation]]] = defaultdict(lambda: defaultdict(list))
    for relation, pairs in id_pairs(ids, alike).items():
        times = edges[relation].time
        by_pairs[int(pairs.sum())][None if times is None else int(row_hashes(pairs, times).sum())].append(relation)
    groups = []
    for by_times in by_pairs.values():
        static = by_times.pop(None, [])  # it has no times to differ in
        groups += [sorted(timed + static) for timed in by_times.values() or [[]]]
    return [group for group in groups if len(group) > 1]
