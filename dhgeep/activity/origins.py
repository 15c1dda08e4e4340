"""Past moments to learn from, and the nodes to ask about at them. No choice depends on what came after."""

import numpy as np

from dhgeep.activity.growth import Series
from dhgeep.ops.timeline import Timeline

ORIGINS = 512
BY_TIME = 4  # every so many origins go by time alone, since long horizons need old ones
RECENT = 1 / 16  # of the history: origins thin out as one over their age plus this


def draw_origins(series: Series, rng: np.random.Generator) -> np.ndarray:
    """Whole grains before its end, and some the same. Where events have thickened, their count tells the age."""
    count = series.count
    grains = max(1, round((count.end - count.first) / count.grain) - 1)
    shares = RECENT * np.expm1(np.log1p(1 / RECENT) * (np.arange(ORIGINS) + rng.random(ORIGINS)) / ORIGINS)
    reached = np.interp((1 - shares) * count.by(np.array(count.end)), count.before, count.starts)
    by_time, by_events = grains * shares, ((count.end - reached) / count.grain).clip(min=0)
    ages = np.where(np.arange(ORIGINS) % BY_TIME == 0, by_time, np.minimum(by_time, by_events))
    origins = int(count.end) - count.grain * (1 + ages.astype(int))
    # Uneven grains, such as months, start at an event.
    following = np.append(count.starts, 0)[count.starts.searchsorted(origins - count.grain / 2, "right")]
    return series.now + np.minimum(origins, following)


def known_nodes(timeline: Timeline, node_type: str, before: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each time, any one of the type's nodes that was known by then; or -1."""
    arrivals = timeline.arrivals[timeline.graph.rows[node_type]]
    known = timeline.first_times[arrivals].searchsorted(before)
    return np.append(arrivals.astype(int), -1)[np.where(known > 0, (known * rng.random(len(before))).astype(int), -1)]


def recent_events(times: np.ndarray, before: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each time, the place of one of the `times` before it, most often a late one; or -1."""
    order = times.argsort(kind="stable")
    earlier = times[order].searchsorted(before)
    return np.append(order, -1)[earlier - 1 - (earlier * rng.random(len(before)) ** 4).astype(int)]
