"""Tells an event that comes again because two exports overlap from one that happened twice."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd

from dhgeep.errors import InputError
from dhgeep.graph.edges import Edges
from dhgeep.graph.mirrors import is_in, untimed_if_zero

FEWEST_SHARED = 10  # rows, for two files of one table to count as overlapping
_REMEDY = "give --overlap if they are the same events, or --no-overlap if they happened twice"


def repeats(added: Edges, held: Edges) -> np.ndarray:
    """Marks the rows of `added` that `held` has too: of an event that it has n times, the first n."""
    held = held.during(added.time)
    if len(added) == 0 or len(held) == 0 or (added.time is None) != (held.time is None):
        return np.zeros(len(added), bool)
    new, old = pd.Series(added.hashes()), pd.Series(held.hashes())
    return (new.groupby(new).cumcount() < new.map(old.value_counts()).fillna(0)).to_numpy()


def only_backward(reverse: Edges, *forward: Edges) -> Edges:
    """The rows of a relation's reverse that it lacks, turned to its own direction."""
    rows = reverse.reversed()
    for own in forward:
        is_untimed = own.time is not None and untimed_if_zero(rows).time is None
        rows = rows.take(~(is_in(rows.with_time(None), own) if is_untimed else repeats(rows, own)))
    return rows


def new_rows(name: str, added: Edges, held: Edges, overlap: bool | None) -> Edges:
    """Without `overlap`, repeated rows are left out if they look like an export that began too early."""
    if overlap is False or not (is_repeat := repeats(added, held)).any():
        return added
    times, count = added.take(is_repeat).time, int(is_repeat.sum())
    if overlap is None and times is not None and not is_repeat.all():
        # An export has all the events of its time, or of some of its nodes. A true repeat stands among strangers.
        in_held, in_added = (len(edges.during(times)) for edges in (held, added))
        if count < in_held if times.min() == times.max() else 2 * count < min(in_held, in_added):
            raise InputError(
                f"{count:,} of the new {name} rows repeat earlier ones, but most others of their time do not: {_REMEDY}"
            )
    return added.take(~is_repeat)


def across_files(edges: Edges, starts: np.ndarray, labels: Sequence[str], overlap: bool | None) -> Edges:
    """The files of one table are taken to share no events, and refused where one plainly repeats another."""
    if len(starts) == 1 or overlap is False:
        return edges
    files = {n: slice(*ends) for n, ends in enumerate(pairwise([*starts, len(edges)])) if ends[0] < ends[1]}
    if overlap:
        rows = pd.DataFrame({"file": np.searchsorted(starts, np.arange(len(edges)), "right")})
        rows["hash"] = edges.hashes()
        rows["copy"] = rows.groupby(["file", "hash"]).cumcount()
        return edges.take(~rows.duplicated(["hash", "copy"]).to_numpy())
    if edges.time is None:
        return edges
    spans = {n: (edges.time[rows].min(), edges.time[rows].max()) for n, rows in files.items()}
    for one, other in pairwise(sorted(files, key=lambda n: spans[n])):
        if spans[other][0] <= spans[one][1]:
            later = edges.take(files[other])
            earlier = edges.take(files[one]).during(later.time)
            count = int(repeats(later.during(earlier.time), earlier).sum())
            if count >= max(FEWEST_SHARED, 0.9 * len(earlier)):
                raise InputError(f"{labels[other]} repeats {count:,} rows of {labels[one]}: {_REMEDY}")
    return edges
