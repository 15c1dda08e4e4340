"""What each kind of evidence adds, on validation data: the last tenth of the events before each test period.

    python scripts/evidence.py EVENTS NODES [NAME ...] [--seeds 0 1 2]

EVENTS and NODES are folders of Parquet files. Each row adds a kind to those above it, whether or not the forecaster's
own validation would. Figures are in percent. "Rare" is the recall at 100 of answers with under five earlier events.
"""

import argparse
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import dhgeep
from dhgeep.evaluation.held_out import HeldOutLinks
from dhgeep.graph.split import cut_at_share
from dhgeep.links import course, fit
from dhgeep.links.plan import LOOK_AHEADS
from dhgeep.ops.timeline import Timeline


class Data(NamedTuple):
    target: str | None  # or all
    test: int  # where the test period starts
    new_only: bool = False
    values: tuple[str, ...] = ()
    nodes: dict | None = None


MOVIES = {"file": "movies", "type": "movie", "id": "movieId", "features": ["title", "genres"], "separator": "|"}
PRODUCTS = {"file": "products", "type": "product", "id": "StockCode", "features": ["Description"]}
DATA = {
    "movielens": Data("rates", 1498029446, True, ("rating",), MOVIES),
    "beauty": Data("reviews", 1399939201, True),
    "retail": Data("buys", 1320796800, False, ("quantity", "price"), PRODUCTS),
    "lastfm": Data("tagged", 1285891200, True),
    "collegemsg": Data("messages", 1086923004),
    "wikipedia": Data("edits", 2218289),
    "icews14": Data(None, 334),
}


def load(args, name):
    data, events = DATA[name], pd.read_parquet(Path(args.events, f"{name}.parquet"))
    graph = dhgeep.TemporalGraph.from_events(events[events.time < data.test], values=data.values)
    if columns := dict(data.nodes or {}):
        graph = graph.with_nodes(Path(args.nodes, f"{columns.pop('file')}.parquet"), **columns)
    return graph


def figures(model, data, graph, cut):
    replay = model.replay(graph.between(cut, graph.end), new_only=data.new_only)
    ranks, events = replay.ranks["forecaster"], replay.table
    whole = Timeline(replay._later.graph, (4, 2, 1))
    is_rare = whole.nth_times(events.dst.to_numpy(), 4) >= events.time.to_numpy()
    found = {"next MRR": np.mean((ranks <= 100) / ranks), "rare": np.mean(ranks[is_rare] <= 100)}
    if data.target:
        future = HeldOutLinks(graph, model.graph, graph.schema.path(data.target), cut, max_sources=5000)
        measured = future.measure({"": model.scorer(data.target).full_scoring}, [10])[""]
        found |= {f"period NDCG@10, {links}": measured[links]["ndcg@10"].mean() for links in ("all", "new")}
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events")
    parser.add_argument("nodes")
    parser.add_argument("names", nargs="*", default=list(DATA))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    args = parser.parse_args()
    course.ON_TRIAL, fit.MOST_REPEATED = {}, 1
    for name in args.names:
        data, graph = DATA[name], load(args, name)
        cut = cut_at_share(graph.ticks(), 0.9)
        model = dhgeep.DHGEEP(dim=4, epochs=1, device="cpu")
        base = model.fit(graph.before(cut), data.target or (), all_targets=not data.target, forecaster=False).fitted
        kinds, rows = ["succession", "vectors", *["values"] * bool(data.values), *["attributes"] * bool(data.nodes)], {}
        for count, label in enumerate(["counts", *(f"+ {kind}" for kind in kinds)]):
            runs = []
            for seed in args.seeds:
                arguments = base.graph, base.targets, base.metapaths, seed, model.device
                fitting = fit.ForecasterFit(*arguments, kinds=kinds[:count])
                for look_ahead in LOOK_AHEADS:
                    fitting.train(look_ahead)
                fitted = replace(base, forecaster=fitting.forecaster)
                runs.append(figures(dhgeep.DHGEEP.of(fitted), data, graph, cut))
            rows[label] = 100 * pd.DataFrame(runs).mean()
        print(name, pd.DataFrame(rows).T.round(2).to_string(), sep="\n", flush=True)


if __name__ == "__main__":
    main()
