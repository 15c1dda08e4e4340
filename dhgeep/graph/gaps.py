"""Gaps in time that are no part of the process: those before stray dates, and those where data is missing."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from dhgeep.graph.edges import Edges, row_hashes

FEWEST_EVENTS = 20  # with fewer, no gap is unusual
FEWEST_TIMES = 4
CONFIRMING = 10  # occasions after a gap, to show that time has really moved on; a basket is one occasion
# In usual gaps: the longest that recur, such as nights or weekends.
ALIKE = 1.25
SILENCE = 3
STRAY = 5
MISSED = 100  # events that a gap would usually hold: then less than STRAY is enough
FEWEST_MISSING = 10  # events that a silence would usually hold: a rare relation has long gaps by chance
FAR = 12  # in lengths of the history: as far off as a placeholder such as 9999-12-31


class UsualGaps(NamedTuple):
    longest: float  # the longest gap that recurs
    typical: int  # half of the time lies in gaps no longer than this

    @classmethod
    def of(cls, ordered: np.ndarray) -> "UsualGaps | None":
        """From the middle of the sorted times, since the start of a log is often thin and its end is in question."""
        if len(ordered) < FEWEST_EVENTS:
            return None
        in_question = max(_few(len(ordered)), min(CONFIRMING, len(ordered) // 5))
        gaps = np.diff(ordered[len(ordered) // 10 : -in_question])
        gaps = np.sort(gaps[gaps > 0])
        if len(gaps) < FEWEST_TIMES - 1:
            return None
        top = gaps[::-1][:5]
        longest = next((a for a, b in pairwise(top) if a <= ALIKE * b), top[-1])
        usual = gaps[gaps <= longest]
        elapsed = usual.cumsum()
        return cls(float(longest), int(usual[elapsed.searchsorted(elapsed[-1] / 2)]))


def _few(events: int) -> int:
    return max(1, events // 100)


def usual_range(relations: Sequence[Edges]) -> tuple[int, int]:
    """The first and last time, without the few events that lie far from all the rest."""
    timed = [(edges.src, edges.time) for edges in relations if edges.time is not None and len(edges.time)]
    if not timed:
        return 0, 0
    ordered = np.concatenate([times for _, times in timed])
    ordered.sort()
    few = _few(len(ordered))
    if len(ordered) < FEWEST_EVENTS or (span := int(ordered[-1 - few] - ordered[few])) == 0:
        return int(ordered[0]), int(ordered[-1])
    usual_gaps = UsualGaps.of(ordered)
    least_gap = float(span)
    if usual_gaps:
        least_gap = np.clip(MISSED * span / len(ordered), ALIKE * usual_gaps.longest, STRAY * usual_gaps.longest)

    def is_confirmed(run: np.ndarray) -> bool:
        if len(run) < CONFIRMING:
            return False
        stretches = (((times >= run.min()) & (times <= run.max()), sources, times) for sources, times in timed)
        occasions = np.concatenate([row_hashes(sources[rows], times[rows]) for rows, sources, times in stretches])
        return len(np.unique(occasions)) >= CONFIRMING

    def outermost(outward: np.ndarray, least_gap: float, far: float) -> int:
        """Drops runs of events from the end of `outward`, up to one that is confirmed and not a placeholder."""
        gaps, end = np.abs(np.diff(outward)), len(outward)
        for start in 1 + np.flatnonzero(gaps > least_gap)[::-1]:
            run, gap = outward[start:end], gaps[start - 1]
            is_placeholder = gap > (min(far, STRAY * span) if run[0] == run[-1] else far)
            if not (is_placeholder and len(outward) - start <= few) and is_confirmed(run):
                break
            end = start
        # Sparse events still make a new start if they lie close together beside the gap before them.
        dropped = outward[end:]
        is_together = len(dropped) > 1 and 0 < STRAY * float(gaps[end:].max()) < gaps[end - 1] < far
        return int(outward[-1] if is_together and is_confirmed(dropped) else outward[end - 1])

    outer = max(len(ordered) // 5, min(CONFIRMING, len(ordered) // 2))
    # A log may begin slowly, so a gap there must also be half as long as the history.
    first = outermost(ordered[outer::-1], max(least_gap, span / 2), span)
    return first, outermost(ordered[-1 - outer :], least_gap, FAR * span)


class Silence(NamedTuple):
    """A stretch between two ticks in which a relation has no events, far longer than is usual for it."""

    after: int
    before: int
    excess: int  # by how much it is longer than a typical gap
    is_ongoing: bool = False  # at the end of the history


def silences(times: np.ndarray, last: int) -> list[Silence]:
    """Of one relation's times without stray ones, in order. The history ends at `last`."""
    ordered = np.sort(times)
    if (usual_gaps := UsualGaps.of(ordered)) is None:
        return []
    ends = np.append(ordered[len(ordered) // 10 :], last)
    gaps = np.diff(ends)
    # Near the end, too little has followed to show that a gap was the relation's own.
    is_silent = gaps > SILENCE * usual_gaps.longest
    recent = slice(-max(CONFIRMING, _few(len(ordered))), None)
    is_silent[recent] = gaps[recent] > ALIKE * usual_gaps.longest
    found = [
        Silence(int(ends[i]), int(ends[i + 1]), int(gaps[i]) - usual_gaps.typical) for i in np.flatnonzero(is_silent)
    ]
    if gaps[-1] >= usual_gaps.longest:  # the next event, due one gap after `last`, would be late too
        found = [own for own in found if own.after < ordered[-1]]
        found.append(Silence(int(ordered[-1]), last, int(gaps[-1]), is_ongoing=True))
    rate = len(ordered) / max(1, last - int(ordered[0]) - sum(own.excess for own in found))
    found = [own for own in found if rate * (own.before - own.after) >= FEWEST_MISSING]
    missing = sum(own.excess for own in found)
    is_burst = missing > FAR * (last - int(ordered[0]) - missing)  # then silence is the rule, and not the exception
    return [] if is_burst else found
