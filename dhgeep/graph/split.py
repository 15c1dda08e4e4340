"""Cuts through time, and its extent."""

import numpy as np


def cut_at_share(times: np.ndarray, share: float) -> int | None:
    """The time with about `share` of the events strictly before it. A tie is never cut through.

    Both sides keep an event; None where all events share one time.
    """
    if len(times) == 0:
        return None
    place = min(int(share * len(times)), len(times) - 1)
    tied = np.partition(times, place)[place]
    earlier, later = int(np.count_nonzero(times < tied)), times[times > tied]
    cuts = [(place - earlier, tied)] if earlier else []
    cuts += [(len(times) - len(later) - place, later.min())] if len(later) else []
    return int(min(cuts)[1]) if cuts else None


def usual_span(times: np.ndarray) -> int:
    """The length of a history that has no stray dates, without its thin first hundredth; at least 1."""
    return max(1, int(times.max()) - int(np.partition(times, len(times) // 100)[len(times) // 100]))
