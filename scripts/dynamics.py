"""How well nodes' activity and relations' growth are forecast.

    python scripts/dynamics.py EVENTS... [--validation] [--equation-10]

At each origin of origins.py. Each baseline is smoothed toward the mean rate, with its settings fitted on the horizon
before the origin. --validation first drops the last fifth. --equation-10 also measures what that state adds.
"""

import argparse
import itertools
import logging

import numpy as np
import pandas as pd
from origins import between, last_fifth, read_events, time_at_share
from sklearn.metrics import mean_poisson_deviance

import dhgeep

SMOOTHING = (0.001, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 0.95)
HALF_LIVES = (1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2, 4, 8)  # in horizons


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


def activity(events, model, origin, horizon):
    """A row for each known node, and one for each relation."""
    outlook, nodes, growth = model.forecast(horizon), [], []
    ends = pd.concat(
        events[[f"{end}_type", end, "time"]].set_axis(["kind", "id", "time"], axis=1) for end in ("src", "dst")
    )
    for kind, own in ends.groupby("kind"):
        (numbers, ids), times = pd.factorize(own.id), own.time.to_numpy()
        known = np.unique(numbers[times < origin])
        ours = outlook.nodes[outlook.nodes.node_type == kind].set_index("id").loc[ids[known]]
        last, average = node_baselines(numbers, times, len(ids), origin, horizon)
        seen = counts_between(numbers, times, len(ids), origin, origin + horizon)[known]
        nodes.append(ours.assign(seen=seen, last=last, average=average))
    for relation, expected, low, high in outlook.growth.to_numpy():
        own = events[events.relation == relation]
        seen, guesses = (
            len(between(own, origin, origin + horizon)),
            growth_baselines(own.time.to_numpy(), origin, horizon),
        )
        growth.append([*(abs(guess - seen) / seen for guess in (expected, *guesses)), low <= seen <= high])
    return pd.concat(nodes), pd.DataFrame(growth, columns=["ours", "last period", "average", "in the interval"])


def report_nodes(nodes):
    ours, last, average = (
        mean_poisson_deviance(nodes.seen, nodes[name].clip(1e-9)) for name in ("expected", "last", "average")
    )
    brier = ((nodes.probability - (nodes.seen > 0)) ** 2).mean()
    print(
        f"  nodes' deviance: ours {ours:.3f}, last period {last:.3f}, average {average:.3f}; Brier {brier:.4f}; "
        f"active, expected:observed {nodes.probability.sum():.0f}:{(nodes.seen > 0).sum()}"
    )


def shown(figures):
    return ", ".join(f"{name} {figure:.1%}" for name, figure in figures.items())


def fit(events, origin):
    """The embeddings play no part."""
    return dhgeep.DHGEEP(dim=4, epochs=1).fit(dhgeep.TemporalGraph.from_events(events[events.time < origin]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", nargs="+")
    parser.add_argument("--validation", action="store_true")
    args, growths = parser.parse_args(), []
    logging.getLogger("dhgeep").setLevel("ERROR")
    for file in args.events:
        events = read_events(file)
        events = events[events.time < time_at_share(events, 0.8)] if args.validation else events
        origins, horizon, _ = last_fifth(events)
        print(f"{file}: origins {origins}, horizon {horizon}")
        results = [activity(events, fit(events, origin), origin, horizon) for origin in origins]
        nodes, growth = map(pd.concat, zip(*results, strict=True))
        report_nodes(nodes)
        print(f"  growth's error: {shown(growth.mean())}", flush=True)
        growths.append(growth)
    held = pd.concat(growths)["in the interval"]
    print(f"mean of the data sets: {shown(pd.DataFrame([own.mean() for own in growths]).mean())}")
    print(f"{held.sum()} of all {len(held)} outcomes are in their intervals: {held.mean():.1%}")


if __name__ == "__main__":
    main()
