"""How well activity, growth, link probabilities and waits are forecast, and what an update costs.

    python scripts/dynamics.py EVENTS TARGET [--validation] [--parts activity links update]

Four origins divide the time of the last fifth of the events evenly, and the horizon is the time between them.
Each baseline is smoothed toward the mean rate, with its settings fitted on the horizon before the origin.
--validation first drops that last fifth.
"""

import argparse
import copy
import itertools
import logging
import time

import numpy as np
import pandas as pd
from sklearn.metrics import mean_poisson_deviance

import dhgeep
from dhgeep.evaluation.held_out import HeldOutLinks
from dhgeep.graph.partners import Partners
from dhgeep.graph.split import cut_at_share
from dhgeep.links.plan import next_moment

SMOOTHING = (0.001, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 0.95)
HALF_LIVES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)  # in horizons
SOURCES = 1500
TIME_GRID = 32


def past_rates(groups, times, size, origin, horizon, first, half_life):
    """Events a horizon: in the last period, or as an exponential moving average."""
    ages = (origin - times[times < origin]) / horizon
    groups = groups[times < origin]
    if half_life is None:
        return np.bincount(groups[ages <= 1], minlength=size).astype(float)
    every_age = (origin - np.unique(np.linspace(first, origin - 1, 2000).astype(np.int64))) / horizon
    exposure = np.exp2(-every_age / half_life).mean() * (origin - first) / horizon
    return np.bincount(groups, np.exp2(-ages / half_life), size) / exposure


def counts_between(groups, times, size, start, end):
    return np.bincount(groups[(times >= start) & (times < end)], minlength=size)


def node_baselines(nodes, times, size, origin, horizon):
    """Both baselines' forecasts, for the nodes of one type."""
    born = np.full(size, np.inf)
    np.minimum.at(born, nodes, times)

    def forecast(at, half_life, smoothing):
        own = past_rates(nodes, times, size, at, horizon, times.min(), half_life)[born < at]
        return (1 - smoothing) * own + smoothing * max(own.mean(), 1e-3)

    seen = counts_between(nodes, times, size, origin - horizon, origin)[born < origin - horizon]
    for half_lives in ([None], HALF_LIVES):
        grid = itertools.product(half_lives, SMOOTHING)
        yield forecast(origin, *min(grid, key=lambda s: mean_poisson_deviance(seen, forecast(origin - horizon, *s))))


def growth_baselines(times, origin, horizon):
    zeros, first = np.zeros(len(times), int), times.min()

    def forecast(at, half_life, smoothing):
        mean = (times < at).sum() * horizon / (at - first)
        return (1 - smoothing) * past_rates(zeros, times, 1, at, horizon, first, half_life)[0] + smoothing * mean

    seen = counts_between(zeros, times, 1, origin - horizon, origin)[0]
    for half_lives in ([None], HALF_LIVES):
        grid = itertools.product(half_lives, SMOOTHING)
        yield forecast(origin, *min(grid, key=lambda s: abs(seen - forecast(origin - horizon, *s))))


def activity(graph, model, origin, horizon):
    outlook, nodes, growth = model.forecast(horizon), [], []
    for kind, size in graph.counts.items():
        steps = [step.along(graph.edges) for step in graph.schema.steps if step.start == kind]
        ends = np.concatenate([edges.src for edges in steps])
        times = np.concatenate([edges.time for edges in steps])
        ours = outlook.nodes[outlook.nodes.node_type == kind]
        seen = counts_between(ends, times, size, origin, origin + horizon)[graph.numbers(kind, ours.id)]
        nodes.append(np.column_stack([seen, ours.expected, *node_baselines(ends, times, size, origin, horizon)]))
    for (_, expected, low, high), edges in zip(outlook.growth.to_numpy(), graph.edges.values(), strict=True):
        seen = ((edges.time >= origin) & (edges.time < origin + horizon)).sum()
        errors = [abs(guess - seen) / seen for guess in (expected, *growth_baselines(edges.time, origin, horizon))]
        growth.append([*errors, low <= seen <= high])
    return np.concatenate(nodes), np.array(growth, float)


def linked_on_grid(graph, target, pairs, edges):
    """[pairs, periods]: whether each pair linked between two neighbouring `edges` of time."""
    src, dst = graph.numbers(target[0].start, pairs.src), graph.numbers(target[-1].end, pairs.dst)
    sources, row = np.unique(src, return_inverse=True)
    return np.column_stack([Partners(graph, target, a, b).of(sources)[row, dst] for a, b in itertools.pairwise(edges)])


def links(graph, model, target, origin, horizon, grain):
    """The top 10 of a sample of sources: our figures, the baselines', and what happened."""
    ids = model.graph.ids[target[0].start].to_numpy(zero_copy_only=False)
    sources = np.random.default_rng(0).permutation(ids[Partners(model.graph, target).starters()])[:SOURCES]
    pairs = model.predict(target, sources, horizon=horizon)
    pieces = min(TIME_GRID, horizon // grain)
    later = linked_on_grid(graph, target, pairs, origin + horizon * np.arange(pieces + 1) // pieces)
    first, width = graph.ticks().min(), max(grain, horizon // 8)
    earlier = linked_on_grid(graph, target, pairs, np.arange(origin, first - width, -width)[::-1])

    def own_rate(periods, prior, scale):
        """From the share of past periods in which the pair linked, smoothed toward that of all the pairs."""
        rate = (periods.sum(1) + prior * periods.mean()) / (periods.shape[1] + prior)
        return 1 - (1 - rate) ** (scale * horizon / width)

    recent = max(1, horizon // width)
    grid = itertools.product((0.1, 1, 3, 10, 30, 100), (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2))
    settings = min(grid, key=lambda s: np.mean((own_rate(earlier[:, :-recent], *s) - earlier[:, -recent:].any(1)) ** 2))
    since_first = np.where(earlier.any(1), earlier.shape[1] - earlier.argmax(1), earlier.shape[1])
    mean_gap = (since_first + 1) / (earlier.sum(1) + earlier.mean())
    wait = np.where(later.any(1), later.argmax(1), pieces)
    return pairs.assign(linked=later.any(1), wait=wait, own_rate=own_rate(earlier, *settings), mean_gap=mean_gap)


def concordance(pairs, column):
    """Harrell's C, as (concordant, comparable). A pair that never linked is later than all that did."""
    right = total = 0.0
    for wait in pairs.wait[pairs.linked].unique():
        early, late = pairs[column][pairs.wait == wait], np.sort(pairs[column][pairs.wait > wait])
        right += (len(late) - (np.searchsorted(late, early) + np.searchsorted(late, early, "right")) / 2).sum()
        total += len(early) * len(late)
    return right, total


def report_activity(results):
    nodes, growth = map(np.concatenate, zip(*results, strict=True))
    ours, last, average = (mean_poisson_deviance(nodes[:, 0], column.clip(1e-9)) for column in nodes.T[1:])
    print(f"deviance: ours {ours:.3f}, last {last:.3f}, average {average:.3f}: {ours / min(last, average) - 1:+.1%}")
    print(
        "growth error: ours {:.1%}, last period {:.1%}, average {:.1%}; in the interval {:.0%}".format(*growth.mean(0))
    )


def report_links(results):
    pairs = pd.concat(results, ignore_index=True)
    print(
        "Brier: ours {:.4f}, own rate {:.4f}".format(
            *(((pairs[c] - pairs.linked) ** 2).mean() for c in ("probability", "own_rate"))
        )
    )
    quartiles = pairs.groupby(pd.qcut(pairs.probability.rank(method="first"), 4), observed=True)[
        ["probability", "linked"]
    ].sum()
    print(
        "expected / observed by quartile:",
        ", ".join(f"{e:.0f}/{o:.0f} ({e / max(o, 1) - 1:+.0%})" for e, o in quartiles.to_numpy()),
    )
    ours, gap = (
        np.divide(*np.sum([concordance(r, column) for r in results], 0)) for column in ("median_wait", "mean_gap")
    )
    print(f"concordance: ours {ours:.3f}, mean gap {gap:.3f}")


def report_update(graph, target, cut):
    history = graph.before(cut)
    ticks = history.ticks()
    start = cut_at_share(ticks, 0.95)

    def precision(model):
        future = HeldOutLinks(graph, model.graph, target, cut)
        figures = future.measure({"own": model.scorer(target).full_scoring}, [10], ["all"])["own"]["all"]
        return figures["precision@10"].mean()

    began = time.perf_counter()
    retrained = dhgeep.DHGEEP().fit(history, [target])
    retraining, full = time.perf_counter() - began, precision(retrained)
    earlier = dhgeep.DHGEEP().fit(history.before(start), [target])
    late = history.between(start, cut).to_events()
    late = late.sort_values("time", kind="stable")
    for parts in (1, 30):
        model, began = copy.copy(earlier), time.perf_counter()
        for rows in np.array_split(np.arange(len(late)), parts):
            model.update(late.iloc[rows], overlap=False)
        each = (time.perf_counter() - began) / parts
        print(
            f"{parts} updates of {len(late) / len(ticks):.1%} in all: {each:.2f} s each, "
            f"{retraining / each:.0f}x faster than retraining; {precision(model) / full:.1%} of its P@10"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events")
    parser.add_argument("target")
    parser.add_argument("--validation", action="store_true")
    parser.add_argument("--parts", nargs="+", default=["activity", "links", "update"])
    args = parser.parse_args()
    logging.getLogger("dhgeep").setLevel("ERROR")
    graph = dhgeep.load_data(args.events).graph
    graph = graph.before(cut_at_share(graph.ticks(), 0.8)) if args.validation else graph
    ticks, target = graph.ticks(), graph.schema.path(args.target)
    cut, grain = cut_at_share(ticks, 0.8), next_moment(ticks, graph) - graph.last
    horizon = max(1, (graph.last + grain - cut) // 4 // grain) * grain
    origins = [o for o in cut + horizon * np.arange(4) if o <= graph.last]
    print(f"{args.events}: from {graph.clock.show_one(cut)}, horizon {graph.clock.show_duration(horizon)}")
    models = [fit(graph, origin, target) for origin in origins] if {"activity", "links"} & {*args.parts} else []
    if "activity" in args.parts:
        report_activity([activity(graph, m, o, horizon) for m, o in zip(models, origins, strict=True)])
    if "links" in args.parts:
        report_links([links(graph, m, target, o, horizon, grain) for m, o in zip(models, origins, strict=True)])
    if "update" in args.parts:
        report_update(graph, target, cut)


def fit(graph, origin, target):
    return dhgeep.DHGEEP().fit(graph.before(origin), [target])


if __name__ == "__main__":
    main()
