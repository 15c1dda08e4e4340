"""Tells one thing that is spelled in two ways, such as 7 and 7.0, from two things."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.errors import InputError
from dhgeep.io.cells import TEXT, matches, may_contain, trimmed
from dhgeep.io.columns import Spelling, plain_name

ROUNDED = r"^-?(\d(\.\d+)?[eE]\+\d+|\d{17,}\.0)$"  # what a float or a spreadsheet leaves of a long number
FEWEST_TWINS = 3  # of the form 7 and 7.0 in one file, to show that they are no coincidence

_FLOATED = r"^(-?\d+)\.0+$"

Holders = Callable[[], Sequence[np.ndarray]]  # for each file, the places of the distinct ids that it has


def _rewritten(ids: pa.Array, suspects: pa.Array, pattern: str) -> pa.Array:
    """With the pattern's group for the whole. A regular expression is slow, so only the suspects meet it."""
    if not pc.any(suspects).as_py():
        return ids
    return pc.replace_with_mask(ids, suspects, pc.replace_substring_regex(ids.filter(suspects), pattern, r"\1"))


def without_point(ids: pa.Array) -> pa.Array:
    return _rewritten(ids, pc.ends_with(ids, "0"), _FLOATED) if may_contain(ids, ".") else ids


def _without_zeros(ids: pa.Array) -> pa.Array:
    return _rewritten(without_point(ids), pc.starts_with(ids, "0"), r"^0+(\d+)$")


def _without_case(ids: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.utf8_normalize(_without_zeros(ids), "NFKC"))


_KEYS: dict[Spelling | None, Callable[[pa.Array], pa.Array]] = {
    "exact": lambda ids: ids,
    None: without_point,
    "numeric": _without_zeros,
    "caseless": _without_case,
}


def _key(ids: pa.Array, spelling: Spelling | None) -> pa.Array:
    return _KEYS[spelling](trimmed(ids))  # a saved model may hold padded ids


def places_among(held: pa.Array, asked: pa.Array) -> np.ndarray:
    """-1 for one that is not held. The few that are asked for are hashed, not the many that are held."""
    places = np.flatnonzero(pc.is_in(held, asked))
    return np.append(places, -1)[pc.index_in(asked, held.take(places)).fill_null(-1).to_numpy()]


def _hashed(index: pd.Index) -> pd.Index:
    """pandas fills its hash table at the first look-up, and a second thread would find it half full."""
    index.get_indexer(pd.Index([""], dtype=object))
    return index


class IdIndex:
    """Finds the places of one type's ids."""

    def __init__(self, ids: pa.Array, spelling: Spelling | None) -> None:
        self.ids, self.spelling = ids, spelling

    @cached_property
    def _exact(self) -> pd.Index:
        return _hashed(pd.Index(self.ids.to_numpy(zero_copy_only=False), dtype=object))

    @cached_property
    def _respelled(self) -> pd.Series:
        """The places of the ids that are not their own keys, by key."""
        keys = _key(self.ids, self.spelling)
        places = np.flatnonzero(pc.not_equal(keys, self.ids))
        found = pd.Series(places, pd.Index(keys.take(places).to_numpy(zero_copy_only=False), dtype=object))
        found = found[~found.index.duplicated()]
        _hashed(found.index)
        return found

    def find(self, text: Sequence[str]) -> np.ndarray:
        """-1 for one that is not there in any spelling that counts as the same."""
        found = self._exact.get_indexer(pd.Index(text, dtype=object))
        if len(lost := np.flatnonzero(found < 0)):
            keys = _key(pa.array([text[i] for i in lost.tolist()], TEXT), self.spelling)
            asked = pd.Index(keys.to_numpy(zero_copy_only=False), dtype=object)
            plain, other = self._exact.get_indexer(asked), self._respelled.index.get_indexer(asked)
            found[lost] = plain
            found[lost[(plain < 0) & (other >= 0)]] = self._respelled.to_numpy()[other[(plain < 0) & (other >= 0)]]
        return found


def _first_alike(keys: pa.Array) -> np.ndarray:
    """For each key, the place at which it first comes."""
    codes = keys.dictionary_encode().indices.to_numpy()
    is_first = codes > np.maximum.accumulate(np.append(np.int32(-1), codes[:-1]))
    return np.flatnonzero(is_first)[codes]


def _shares_a_file(firsts: np.ndarray, files: Sequence[np.ndarray]) -> bool:
    return any(len(np.unique(firsts[own])) < len(own) for own in files)


def _twins(ids: pa.Array, keys: pa.Array, held: int) -> tuple[np.ndarray, np.ndarray]:
    """Each id's first spelling, and the new ids that are not their own."""
    firsts = np.arange(len(ids)) if keys.equals(ids) else _first_alike(keys)
    return firsts, held + np.flatnonzero(firsts[held:] != np.arange(held, len(ids)))


def unify_ids(
    node_type: str, ids: pa.Array, holders: Holders, files: int, spelling: Spelling | None, held: int = 0
) -> tuple[pa.Array, np.ndarray]:
    """One id for each node among distinct `ids`, and each one's node. The first `held` stay as they are.

    Without a `spelling`, 7.0 is 7. 007 and 7, or a and A, are two nodes; but where no file has both, one program
    has probably respelled what another wrote, and the user must say.
    """

    def refuse(first: int, twin: int, remedy: Spelling) -> None:
        raise InputError(
            f"the {node_type} ids {ids[first].as_py()!r} and {ids[twin].as_py()!r} may be one {node_type} or two: "
            f"give --spelling {remedy} if such ids are the same, or --spelling exact if they differ"
        )

    firsts, twins = _twins(ids, _key(ids, spelling), held)
    if spelling is None and len(twins):
        is_habit = len(twins) >= FEWEST_TWINS and not matches(ids, r"^-?\d+\.\d*[1-9]").any()
        if not is_habit and _shares_a_file(firsts, holders()):
            refuse(firsts[twins[0]], twins[0], "numeric")
    if spelling is None and files > 1:
        looser: list[Spelling] = ["numeric", "caseless"]
        closer = firsts
        for remedy in looser:
            loose, _ = _twins(ids, _key(ids, remedy), held)
            doubtful = held + np.flatnonzero(loose[held:] != closer[held:])
            if len(doubtful) and _looks_respelled(closer, loose, holders(), remedy):
                refuse(loose[doubtful[0]], doubtful[0], remedy)
            closer = loose

    firsts[:held] = np.arange(held)
    is_kept = firsts == np.arange(len(ids))
    kept = ids.filter(is_kept)
    if spelling != "exact" and (held or len(twins)):
        kept = pa.concat_arrays([kept[:held], _spelled_like(kept[:held], kept[held:])])
    return kept, (np.cumsum(is_kept, dtype=np.int32) - 1)[firsts]


def add_ids(ids: dict[str, pa.Array], node_type: str, more: pa.Array, spelling: Spelling | None) -> np.ndarray:
    """Appends those of the distinct `more` that are new, and returns the number of each."""
    held = ids.setdefault(node_type, more[:0])
    found = places_among(held, more)
    if (is_new := found < 0).any():
        found[is_new] = len(held) + np.arange(is_new.sum())
        spelled = pa.concat_arrays([held, more.filter(is_new)])
        ids[node_type], nodes = unify_ids(
            node_type, spelled, lambda: [np.arange(len(held)), found], 2, spelling, len(held)
        )
        found = nodes[found]
    return found.astype(np.int32)


def _looks_respelled(closer: np.ndarray, loose: np.ndarray, files: Sequence[np.ndarray], remedy: Spelling) -> bool:
    files = [np.unique(closer[own]) for own in files]
    if _shares_a_file(loose, files):
        return False
    # Words differ in case now and then. A program that changes it changes most of them.
    has_twin = np.bincount(loose[np.unique(closer)], minlength=len(loose))[loose] > 1
    return remedy == "numeric" or any(has_twin[own].sum() > max(1, len(own) / 2) for own in files)


def _spelled_like(held: pa.Array, new: pa.Array) -> pa.Array:
    """New whole numbers with or without .0, as those that are held have it."""
    sample = held[:10_000]
    floated, whole = matches(sample, _FLOATED).any(), matches(sample, r"^-?\d+$").any()
    if floated and whole:
        return new
    return pc.replace_substring_regex(new, r"^(-?\d+)$", r"\1.0") if floated else without_point(new)


def unify_names(
    what: str, tables: Sequence[Collection[str]], spelling: Spelling | None, held: Sequence[str] = ()
) -> dict[str, str]:
    """The name that each relation's or node type's name stands for. Case, spaces and .0 do not matter."""
    names = list(dict.fromkeys([*held, *sorted({name for table in tables for name in table})]))
    if spelling == "exact":
        return {name: name for name in names}
    keys = dict(zip(names, without_point(pa.array(map(plain_name, names), TEXT)).to_pylist(), strict=True))
    for table in tables if spelling != "caseless" else ():
        seen: dict[str, str] = {}
        for name in sorted(table):
            other = seen.setdefault(keys[name], name)
            if other != name and keys[name] not in map(keys.get, held):
                raise InputError(
                    f"{other!r} and {name!r} may be one {what} or two: give --spelling caseless if they are the same, "
                    "or --spelling exact if they differ"
                )
    firsts = {keys[name]: name for name in reversed(names)}
    return {name: firsts[keys[name]] for name in names} | {name: name for name in held}
