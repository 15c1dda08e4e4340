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


def usual_range(times: np.ndarray) -> tuple[int, int]:
    """The first and last time, leaving out stray dates far from all the rest."""
    few = max(len(times) // 100, int(len(times) >= 20))
    low, high = (int(t) for t in np.partition(times, [few, len(times) - 1 - few])[[few, len(times) - 1 - few]])
    margin = high - low
    if margin == 0:
        return int(times.min()), int(times.max())
    usual = times[(times - low >= -margin) & (times - high <= margin)]
    return int(usual.min()), int(usual.max())


def usual_span(times: np.ndarray) -> int:
    """The length of the history, without its thin first hundredth and without stray dates; at least 1."""
    first, last = usual_range(times)
    return max(1, last - max(first, int(np.partition(times, len(times) // 100)[len(times) // 100])))
