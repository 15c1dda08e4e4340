"""Relations that repeat one another."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from dhgeep.errors import InputError
from dhgeep.graph.edges import Edges, row_hashes
from dhgeep.graph.schema import Relation

FEWEST_MIRRORED = 20  # distinct rows, where the names do not say that one relation is the other's reverse
MOST_COMPARED = 16  # relations with the same sums, for each one

_MARKED = re.compile(r"(^|[\W_])(rev|reverse|reversed|inv|inverse)($|[\W_])|^\^|\^?-1$", re.I)
_PASSIVE = re.compile(r"(^|[\W_])[Bb][Yy]($|[\W_])|[a-z]By$")
_IRREGULAR = {
    **{"bought": "buy", "sold": "sell", "paid": "pay", "sent": "send", "made": "make", "built": "build"},
    **{"taught": "teach", "held": "hold", "led": "lead", "won": "win", "sung": "sing", "told": "tell"},
}


def _comparable(one: Edges, other: Edges) -> tuple[np.ndarray, np.ndarray]:
    """The hashes of both. Times count where both have them."""
    if one.time is None or other.time is None:
        one, other = one.with_time(None), other.with_time(None)
    return one.hashes(), other.hashes()


def _same_rows(one: Edges, other: Edges) -> bool:
    own, others = _comparable(one, other)
    return len(own) == len(others) and own.sum() == others.sum()


def _is_marked(relation: Relation) -> bool:
    return bool(_MARKED.search(relation.name) or _PASSIVE.search(relation.name))


def is_named_reverse(relation: Relation, of: Relation) -> bool:
    """Whether the names say so, as rev_buys does of buys, and as bought_by does."""
    if relation == of or (relation.src_type, relation.dst_type) != (of.dst_type, of.src_type):
        return False
    if _MARKED.search(relation.name):
        return _MARKED.sub("", relation.name, 1) == of.name
    participle, verb = (re.split(r"[\W_]|(?<=[a-z])(?=[A-Z])", own.name)[0].lower() for own in (relation, of))
    stem = re.sub(r"(ied|ies|ed|es|e|s|y)$", "", verb)
    is_passive = _PASSIVE.search(relation.name) and not _PASSIVE.search(of.name)
    return bool(is_passive) and len(stem) > 1 and _IRREGULAR.get(participle, participle).startswith(stem)


def find_reverses(edges: Mapping[Relation, Edges]) -> dict[Relation, Relation]:
    """Maps each relation that is just another one backwards to that one."""
    reverses = _named_reverses(edges)
    alike: dict[tuple[str, str, int, int, int], list[Relation]] = defaultdict(list)
    many = [r for r, own in edges.items() if len(own) >= FEWEST_MIRRORED and r not in reverses]
    for relation in sorted(many, key=lambda r: (edges[r].time is None, _is_marked(r), len(r.name), r)):
        own, (src_type, _, dst_type) = edges[relation], relation
        src_sum, dst_sum = int(own.src.sum()), int(own.dst.sum())
        originals = alike[dst_type, src_type, len(own), dst_sum, src_sum][:MOST_COMPARED]
        original = next((of for of in originals if _same_rows(edges[of], own.reversed())), None)
        if original and relation not in reverses.values() and len(np.unique(own.hashes())) >= FEWEST_MIRRORED:
            reverses[relation] = original
        else:
            alike[src_type, dst_type, len(own), src_sum, dst_sum].append(relation)
    return reverses


def _named_reverses(edges: Mapping[Relation, Edges]) -> dict[Relation, Relation]:
    """Where the names say so, most rows are enough: an export or a transform may have dropped a few."""
    by_start = defaultdict(list)
    for relation in edges:
        by_start[relation.name[:1].lower()].append(relation)
    reverses: dict[Relation, Relation] = {}
    for relation in filter(_is_marked, edges):
        start = _MARKED.sub("", relation.name, 1)[:1].lower()
        for of in (of for of in by_start[start] if of not in reverses and is_named_reverse(relation, of)):
            rows = untimed_if_zero(edges[relation]).reversed()
            if rows.time is not None and edges[of].time is None:
                continue
            is_shared = is_in(rows, edges[of])
            if rows.time is None and edges[of].time is not None and not is_shared.all():
                raise InputError(
                    f"{relation.name} has no times, and edges that {of.name} lacks, which would always count as "
                    "past: leave it out, since every relation is walked both ways"
                )
            if 2 * is_shared.sum() >= max(1, len(is_shared)):
                reverses[relation] = of
                break
    return reverses


def untimed_if_zero(edges: Edges) -> Edges:
    """DGL fills a missing feature with zeros."""
    return edges.with_time(None) if edges.time is not None and not edges.time.any() else edges


def is_in(rows: Edges, *others: Edges) -> np.ndarray:
    """Marks the rows that one of the others has. Times are compared where both sides have them."""
    found = np.zeros(len(rows), bool)
    for other in (own.during(rows.time) for own in others if len(rows)):
        found |= np.isin(*_comparable(rows, other))
    return found


def id_pairs(ids: Mapping[str, pa.Array], edges: Mapping[Relation, Edges]) -> dict[Relation, np.ndarray]:
    """A hash of each edge's two ids as text, whichever comes first and whatever their types."""
    types = {node_type for relation in edges for node_type in (relation.src_type, relation.dst_type)}
    hashes = {kind: pd.util.hash_array(ids[kind].to_numpy(zero_copy_only=False), categorize=False) for kind in types}
    ends = ((r, hashes[r.src_type][own.src], hashes[r.dst_type][own.dst]) for r, own in edges.items())
    return {relation: row_hashes(np.minimum(src, dst), np.maximum(src, dst)) for relation, src, dst in ends}


def find_mirrors(ids: Mapping[str, pa.Array], edges: Mapping[Relation, Edges]) -> list[list[Relation]]:
    """Groups of relations that join the same ids at the same times, if only as nodes of other types."""
    sizes = Counter(len(own) for own in edges.values())
    alike = {relation: own for relation, own in edges.items() if len(own) and sizes[len(own)] > 1}
    by_pairs: dict[int, dict[int | None, list[Relation]]] = defaultdict(lambda: defaultdict(list))
    for relation, pairs in id_pairs(ids, alike).items():
        times = edges[relation].time
        by_pairs[int(pairs.sum())][None if times is None else int(row_hashes(pairs, times).sum())].append(relation)
    groups = []
    for by_times in by_pairs.values():
        static = by_times.pop(None, [])  # it has no times to differ in
        groups += [sorted(timed + static) for timed in by_times.values() or [[]]]
    return [group for group in groups if len(group) > 1]
