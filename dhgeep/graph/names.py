"""What people call nodes: names from the events, and what a mistyped id may have meant."""

import difflib
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from dhgeep.io.cells import TEXT, Coded

MOST_COMPARED = 5000  # texts, since difflib is slow
LONGEST_COMPARED = 200
CLOSENESS = 0.66


def commonest_names(columns: Sequence[tuple[np.ndarray, Coded]], count: int) -> pa.Array:
    """From rows of a node and a name. Exports have notes such as "damaged" in place of a few."""
    parts = []
    for nodes, (codes, values) in columns:
        pairs, rows = np.unique(nodes.astype(np.int64) * len(values) + codes, return_counts=True)
        names = pd.arrays.ArrowStringArray(values.cast(TEXT).take(pairs % len(values)))
        parts.append(pd.DataFrame({"node": pairs // len(values), "name": names, "rows": rows}))
    totals = pd.concat(parts).groupby(["node", "name"], as_index=False).rows.sum()
    best = totals.sort_values("rows", ascending=False, kind="stable").drop_duplicates("node")
    return pa.array(best.set_index("node").name.reindex(range(count)).to_numpy(object, na_value=None), TEXT)


def closest(texts: pa.Array, asked: str, is_part: bool = False) -> int | None:
    """The place of the text that is most like `asked`, in any case; or with `is_part`, the shortest that has it."""
    asked, lower = asked.strip().lower()[:LONGEST_COMPARED], pc.utf8_lower(texts.fill_null(""))
    lengths, third = pc.utf8_length(lower).to_numpy(), max(1, len(asked) // 3)
    if is_part and len(having := np.flatnonzero(pc.match_substring(lower, asked))):
        return int(having[lengths[having].argmin()])
    # One slip leaves the start or the end as it was, and often both.
    starts, ends = np.asarray(pc.starts_with(lower, asked[:third])), np.asarray(pc.ends_with(lower, asked[-third:]))
    places = np.flatnonzero((starts | ends) & (np.abs(lengths - len(asked)) <= 1 + third))
    places = places[np.argsort(~(starts & ends)[places], kind="stable")[:MOST_COMPARED]]
    options = lower.take(places).to_pylist()
    return next(
        (int(places[options.index(own)]) for own in difflib.get_close_matches(asked, options, 1, CLOSENESS)), None
    )
