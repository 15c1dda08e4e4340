"""Speed beside the peers, in one run and on the same threads. Needs `pip install -e ".[bench]"`.

    python scripts/benchmark.py walks training whole predict loading next_events --threads 1 2 [--device cuda]

`--yardstick FILE` also times a script of plain PyTorch, called as `FILE THREADS DEVICE`, that prints "N events/s".
`next_events` needs `--events FOLDER`, with icews14.parquet and wikipedia.parquet as event tables. There and in
`predict`, `--earlier FOLDER` also times the release that `pip install --no-deps --target FOLDER` has put there.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import torch
from graphs import power_law
from peers import als, both_ways, pyg_sampler

import dhgeep
from dhgeep._runtime.backend import dgl
from dhgeep.graph.partners import Partners

LENGTH = 30
# What to train for, and where the published validation and test periods start.
NEXT_EVENTS = {"wikipedia": ("--target=edits", 1862653, 2218289), "icews14": ("--all-targets", 304, 334)}
TARGETS = ("writes/^writes", "writes/published_in")


def timed(action, device="cpu"):
    began = time.perf_counter()
    result = action()
    if device != "cpu":
        torch.cuda.synchronize()
    return time.perf_counter() - began, result


def row(work, ours, peer, theirs, ratio):
    print(f"| {work} | {torch.get_num_threads()} | {ours} | {peer} | {theirs} | {ratio:.1f}x |", flush=True)


def walks(args):
    """Each starts at a random event's source and time. Only the steps really taken are counted."""
    for name, graph, relation in (
        ("DBLP", dhgeep.datasets.load("dblp"), "writes"),
        ("10M edges", power_law(10**7, 10**6), "buys"),
    ):
        path = graph.schema.path(f"{relation}/^{relation}")
        edges, count = graph.edges[path[0].relation], 500_000 if args.device == "cpu" else 8_000_000
        events = np.random.default_rng(0).integers(len(edges.src), size=count)
        starts, before = torch.from_numpy(edges.src[events]).long(), torch.from_numpy(edges.time[events])
        theirs, own = both_ways(graph), (starts.to(args.device), before.to(args.device))
        cycle = [relation, f"^{relation}"] * (LENGTH // 2)
        samplers = {
            "ours": lambda: dhgeep.random_walk(graph, own[0], path, before=own[1], length=LENGTH),
            "DGL": lambda: dgl.sampling.random_walk(theirs, starts[:500_000], metapath=cycle)[0],
        }
        if args.device == "cpu":
            samplers["PyG"] = pyg_sampler(theirs, cycle, starts)
        for _ in each_thread_count(args):
            rates = {sampler: [] for sampler in samplers}
            for sampler, sample in list(samplers.items()) * 8:
                seconds, found = timed(sample, args.device)
                rates[sampler].append(int((found[:, 1:] >= 0).sum()) / seconds / 1e6)
            ours, *peers = ((np.median(own_rates[1:]), sampler) for sampler, own_rates in rates.items())
            row(
                f"walks, {name}",
                f"{ours[0]:.0f}M steps/s",
                max(peers)[1],
                f"{max(peers)[0]:.0f}M",
                ours[0] / max(peers)[0],
            )


def training(args):
    """An example is one source with its history, target and negatives: an event seen from one end."""
    graph = dhgeep.datasets.load("dblp")

    def rate(epochs, steps=None, intensity=None):
        """From the fit's progress, so that setting up is left out."""
        stamps = []

        def observe(progress):
            stamps.append(time.perf_counter())
            if len(stamps) == steps:
                raise KeyboardInterrupt

        with contextlib.suppress(KeyboardInterrupt):
            dhgeep.DHGEEP("paper", epochs=epochs, device=args.device).fit(graph, intensity=intensity, progress=observe)
        return 1000 * (len(stamps) - 2) / (stamps[-1] - stamps[1])

    for threads in each_thread_count(args):
        ours = rate(2)
        plain = rate(1, steps=22, intensity=dhgeep.HawkesIntensity(3, 6, decay=lambda delta, age: (-delta * age).exp()))
        row(
            "training",
            f"{ours / 1000:.0f}k examples/s",
            "ours without `influence`",
            f"{plain / 1000:.1f}k",
            ours / plain,
        )
        if args.yardstick:
            runs = [
                subprocess.check_output([sys.executable, args.yardstick, str(threads), args.device]) for _ in range(3)
            ]
            theirs = np.median([float(run.split()[0]) for run in runs])
            row(
                "training",
                f"{ours / 1000:.0f}k examples/s",
                "plain PyTorch step",
                f"{theirs / 1000:.1f}k",
                ours / theirs,
            )
    if args.device != "cpu":
        seconds, _ = timed(lambda: dhgeep.DHGEEP("paper", device=args.device).fit(graph), args.device)
        print(f"| --preset paper on DBLP | | {seconds:.0f} s | | | |")


def whole(args):
    """Both are whole processes."""
    for threads in each_thread_count(args):
        with tempfile.TemporaryDirectory() as folder:
            ours = ["-m", "dhgeep", "train", "dblp", "--out", f"{folder}/model", *(f"--target={t}" for t in TARGETS)]
            theirs = [str(Path(__file__).with_name("peers.py")), "--only-metapath2vec", "dblp"]
            own, peer = (process(*line, threads=threads)[0] for line in (ours, theirs))
        row("`dhgeep train dblp`, two targets", f"{own:.1f} s", "DGL walks and gensim", f"{peer:.1f} s", peer / own)


def predict(args):
    """Each release trains its own model, and is timed in processes of its own, turn about."""
    graph, script = dhgeep.datasets.load("dblp"), Path(__file__).resolve().with_name("latency.py")
    authors, packages = np.arange(graph.counts["author"]), [None, *filter(None, [args.earlier])]
    with tempfile.TemporaryDirectory() as folder:
        for threads, target in ((threads, target) for threads in each_thread_count(args) for target in TARGETS):

            def seconds(number):
                arguments = script, f"model-{number}", args.device, target, *TARGETS
                return json.loads(process(*arguments, threads=threads, package=packages[number], cwd=folder)[1])

            ours, *earlier = np.median([[seconds(n) for n in range(len(packages))] for _ in range(5)], axis=0)
            links = Partners(graph, graph.schema.path(target)).of(authors)
            theirs, _ = timed(
                lambda: als(links, threads).recommend(authors, None, 10, filter_already_liked_items=False)
            )
            works = ["top 10 for every author", "one source at a time", "each at a new time"]
            row(
                f"{works[0]}, `{target}`",
                f"{ours[0]:.1f} s",
                "ALS, fit and recommend",
                f"{theirs:.1f} s",
                theirs / ours[0],
            )
            for work, own, *others in zip(works, ours, *earlier, strict=True):
                peer = others[0] if others else np.nan
                row(
                    f"{work}, `{target}`",
                    f"{1000 * own:,.2f} ms",
                    "the earlier release",
                    f"{1000 * peer:,.2f} ms",
                    peer / own,
                )


def process(*arguments, threads, package=None, cwd=None):
    """The seconds and the output of a Python process, which may import dhgeep from another folder."""
    env = os.environ | {"OMP_NUM_THREADS": str(threads)} | ({"PYTHONPATH": package} if package else {})
    command = [sys.executable, *map(str, arguments)]
    return timed(lambda: subprocess.run(command, env=env, cwd=cwd, check=True, capture_output=True, text=True).stdout)


def next_events(args):
    """Ours is `train` on the training period and `replay` of the other two, with lists of 100, as whole processes."""
    for name, (targets, valid, test) in NEXT_EVENTS.items():
        events = pd.read_parquet(file := Path(args.events, f"{name}.parquet").resolve())
        for threads in each_thread_count(args):
            with tempfile.TemporaryDirectory() as folder:
                for part, rows in events.groupby(np.searchsorted([valid, test], events.time, "right")):
                    rows.to_parquet(f"{folder}/{part}.parquet", index=False)
                run = partial(process, threads=threads, cwd=folder)
                seconds, _ = run("-m", "dhgeep", "train", "0.parquet", targets)
                outputs = ["--lists=lists.parquet", "--top=100", "--out=ranks.parquet"]
                seconds += run("-m", "dhgeep", "replay", "model", "1.parquet", "2.parquet", *outputs)[0]
                ranks = pd.read_parquet(f"{folder}/ranks.parquet").query(f"time >= {test}")["rank"]
                if name == "wikipedia":
                    peer, (theirs, out) = (
                        "PyG's TGN",
                        run(Path(__file__).resolve().with_name("tgn.py"), file, valid, test),
                    )
                    figure = float(out.split()[0])
                elif args.earlier:
                    protocol = ["--valid=1.parquet", "--test=2.parquet", "--rolling", "--steps=31", "--json"]
                    theirs, out = run("-m", "dhgeep", "evaluate", "0.parquet", *protocol, package=args.earlier)
                    peer, figure = "the earlier `evaluate --rolling`", 100 * json.loads(out)["results"][0]["value"]
                else:
                    continue
            ours = f"{seconds:.0f} s, MRR {100 * (1 / ranks).fillna(0).mean():.1f}"
            row(f"train and replay, {name}", ours, peer, f"{theirs:.0f} s, MRR {figure:.1f}", theirs / seconds)


def loading(args):
    def arrow(file):
        table = pyarrow.csv.read_csv(
            file, convert_options=pyarrow.csv.ConvertOptions(column_types={"src": pa.string(), "dst": pa.string()})
        )
        return [table[name].dictionary_encode() for name in ("src", "dst")]

    with tempfile.TemporaryDirectory() as folder:
        pyarrow.csv.write_csv(pa.table(power_law(10**7, 10**6).to_events()), file := f"{folder}/events.csv")
        for _ in each_thread_count(args):
            runs = [
                [timed(lambda: read(file))[0] for read in (dhgeep.TemporalGraph.from_events, arrow)] for _ in range(3)
            ]
            ours, theirs = np.median(runs, axis=0)
            row(
                "10M rows of CSV to a graph",
                f"{ours:.1f} s",
                "pyarrow reads and encodes the ids",
                f"{theirs:.1f} s",
                theirs / ours,
            )


def each_thread_count(args):
    for threads in args.threads:
        torch.set_num_threads(threads)
        dgl.utils.set_num_threads(threads)
        pa.set_cpu_count(threads)
        yield threads


def main():
    parts = {part.__name__: part for part in (walks, training, whole, predict, loading, next_events)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=list(parts))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--yardstick")
    parser.add_argument("--events")
    parser.add_argument("--earlier", type=os.path.abspath)
    args = parser.parse_args()
    print("| work | threads | dhgeep | peer | its figure | our speed over its |\n" + "| --- " * 6 + "|")
    for part in args.parts:
        parts[part](args)


if __name__ == "__main__":
    main()
