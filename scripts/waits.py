"""How well the chances and the waits of links are forecast.

    python scripts/waits.py EVENTS TARGET [--validation] [--save FILE] [--beside FILE]

The pairs are the top 10 of 1,500 sources at each origin of origins.py. --validation first drops the last fifth.
To compare two releases, run one with --save and the other with --beside, which also scores the saved pairs.
"""

import argparse
import itertools
import logging

import numpy as np
import pandas as pd
from origins import along, between, last_fifth, link_times, read_events, time_at_share

import dhgeep

SOURCES = 1500
TIME_GRID = 32


def fit(events, origin, target):
    return dhgeep.DHGEEP().fit(dhgeep.TemporalGraph.from_events(events[events.time < origin]), [target])


def outcomes(events, target, pairs, origin, horizon, grain):
    """Whether each pair linked, and in which piece of the horizon; one that did not is later than all."""
    first = link_times(between(events, origin, origin + horizon), target, pairs).groupby("pair").time.min()
    pieces = min(TIME_GRID, horizon // grain)
    wait = ((first - origin) * pieces // horizon).reindex(range(len(pairs)), fill_value=pieces).to_numpy()
    return pairs.assign(origin=origin, linked=wait < pieces, wait=wait)


def own_past(events, target, pairs, origin, horizon, grain):
    """The baseline: the share of past periods in which the pair linked, smoothed as suited the last horizon."""
    width = max(grain, horizon // 8)
    past = link_times(events[events.time < origin], target, pairs)
    earlier = np.zeros((len(pairs), (origin - 1 - events.time.min()) // width + 1), bool)
    earlier[past.pair, -1 - (origin - 1 - past.time) // width] = True

    def chance(periods, prior, scale):
        rate = (periods.sum(1) + prior * periods.mean()) / (periods.shape[1] + prior)
        return 1 - (1 - rate) ** (scale * horizon / width)

    recent = max(1, horizon // width)
    grid = itertools.product((0.1, 1, 3, 10, 30, 100), (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2))
    settings = min(grid, key=lambda s: np.mean((chance(earlier[:, :-recent], *s) - earlier[:, -recent:].any(1)) ** 2))
    return pairs.assign(probability=chance(earlier, *settings), median_wait=np.nan)


def concordance(pairs):
    """Harrell's C within each origin, by the median wait. Pairs without one come last, the likelier first."""
    right = total = 0.0
    for _, own in pairs.groupby("origin"):
        order = own.median_wait.rank().fillna(len(own) + (-own.probability).rank())
        for wait in own.wait[own.linked].unique():
            early, late = order[own.wait == wait], np.sort(order[own.wait > wait])
            right += (len(late) - (np.searchsorted(late, early) + np.searchsorted(late, early, "right")) / 2).sum()
            total += len(early) * len(late)
    return right / total


def report(name, pairs):
    places = pd.qcut(pairs.probability.rank(method="first"), 4, labels=False)
    quartiles = pairs.groupby(places)[["probability", "linked"]].sum().to_numpy()
    print(
        f"{name:24} Brier {((pairs.probability - pairs.linked) ** 2).mean():.4f}, "
        f"concordance {concordance(pairs):.3f}, by chance alone {concordance(pairs.assign(median_wait=np.nan)):.3f}; "
        "expected:observed " + ", ".join(f"{e:.0f}:{o:.0f} ({e / max(o, 1) - 1:+.0%})" for e, o in quartiles)
    )


def measure(events, target, models, horizon, grain, saved=None):
    """`models` are by origin. Returns their pairs."""
    rows = {"ours": [], "the pair's own past": [], "ours on the saved pairs": []}
    for origin, model in models.items():
        starters = np.unique(along(events[events.time < origin], target.split("/")[0]).src)
        sources = np.random.default_rng(0).permutation(starters)[:SOURCES]
        moment = origin, horizon, grain
        pairs = outcomes(events, target, model.predict(target, sources, horizon=horizon).astype({"src": str}), *moment)
        rows["ours"].append(pairs)
        rows["the pair's own past"].append(own_past(events, target, pairs, *moment))
        if saved is not None:
            scored = model.score(target, saved[saved.origin == origin][["src", "dst"]], horizon=horizon)
            rows["ours on the saved pairs"].append(outcomes(events, target, scored, *moment))
    tables = {name: pd.concat(own, ignore_index=True) for name, own in rows.items() if own}
    for name, pairs in (tables | ({} if saved is None else {"saved": saved})).items():
        report(name, pairs)
    return tables["ours"]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events")
    parser.add_argument("target")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--save")
    parser.add_argument("--beside")
    args = parser.parse_args()
    logging.getLogger("dhgeep").setLevel("ERROR")
    events = read_events(args.events)
    events = events[events.time < time_at_share(events, 0.8)] if args.validation else events
    origins, horizon, grain = last_fifth(events)
    print(f"{args.events}: origins {origins}, horizon {horizon}")
    models = {origin: fit(events, origin, args.target) for origin in origins}
    pairs = measure(events, args.target, models, horizon, grain, args.beside and pd.read_parquet(args.beside))
    if args.save:
        pairs.to_parquet(args.save)


if __name__ == "__main__":
    main()
