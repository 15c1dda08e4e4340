"""An event table cut at several origins, and what happened after each. It uses pandas alone."""

from typing import NamedTuple

import numpy as np
import pandas as pd

ORIGINS = 4


class Origins(NamedTuple):
    times: list[int]  # each lies between two times of events
    horizon: int
    grain: int  # the usual gap between distinct times


def time_at_share(events, share):
    return int(np.sort(events.time)[int(share * len(events))])


def last_fifth(events):
    """They divide the time of the last fifth of the events evenly. Each is moved back to just after an event."""
    times, cut = np.unique(events.time), time_at_share(events, 0.8)
    grain = int(np.quantile(np.diff(times), 0.5, method="lower"))
    horizon = max(1, (int(times[-1]) + grain - cut) // ORIGINS // grain) * grain
    latest = times[times.searchsorted(cut + horizon * np.arange(ORIGINS)) - 1]
    return Origins([int(time) + (grain + 1) // 2 for time in np.unique(latest[latest < times[-1]])], horizon, grain)


def between(events, start, end):
    return events[(events.time >= start) & (events.time < end)]


def along(events, step):
    """The events of a step such as `writes` or `^writes`, as src, dst and time."""
    own = events[events.relation == step.removeprefix("^")]
    return (own.rename(columns={"src": "dst", "dst": "src"}) if step[0] == "^" else own)[["src", "dst", "time"]]


def link_times(events, target, pairs):
    """Each time at which the target's path joins a row of `pairs`, as `pair` and `time`: that of its last event."""
    first, *rest = target.split("/")
    paths = along(events, first)
    paths = paths[paths.src.isin(pairs.src)]
    for step in rest:
        paths = paths.merge(along(events, step), left_on="dst", right_on="src", suffixes=("", "_next"))
        paths = pd.DataFrame({"src": paths.src, "dst": paths.dst_next, "time": np.maximum(paths.time, paths.time_next)})
    return paths.merge(pairs[["src", "dst"]].assign(pair=np.arange(len(pairs))))[["pair", "time"]]


def read_events(file):
    return pd.read_parquet(file).astype({"src": str, "dst": str, "relation": str, "src_type": str, "dst_type": str})
