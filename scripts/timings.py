"""Seconds and peak memory of every verb, from the command line and from Python.

    python scripts/timings.py small hub relations sparse          a table for each graph
    python scripts/timings.py 1M 10M --verbs inspect train predict   how the cost grows

The command line's figure is a whole process. Python's is the call alone, on a graph or model that is loaded.
"""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import time

import pandas as pd
from graphs import many_relations, power_law

import dhgeep

GRAPHS = {
    "small": (lambda: power_law(20_000, 2000), "buys"),
    "hub": (lambda: power_law(10**6, 10**5, hub=1 / 3), "buys"),
    "relations": (lambda: many_relations(10**6, 20_000, 300), "r0"),
    "sparse": (lambda: power_law(500_000, 10**6), "buys"),
    "1M": (lambda: power_law(10**6, 10**5), "buys"),
    "10M": (lambda: power_law(10**7, 10**6), "buys"),
}
SOURCES = 10_000
# A child's peak memory starts from that of its parent, so it is started by way of a small process.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def command_line(line: str) -> str:
    began = time.perf_counter()
    run = subprocess.run(
        [sys.executable, "-c", MEASURE, sys.executable, "-m", "dhgeep", *line.split()], capture_output=True, text=True
    )
    if run.returncode:
        raise SystemExit(run.stderr)
    return f"{time.perf_counter() - began:.1f} s, {int(run.stdout) / 2**20:.1f} GiB"


def measure(name: str, wanted: list[str] | None, in_python: bool, epochs: int | None) -> None:
    make, target = GRAPHS[name]
    events = make().to_events()
    is_late = events.time >= events.time.quantile(0.99)
    events[~is_late].to_parquet("events.parquet")
    events[is_late].to_parquet("late.parquet")
    first = events[~is_late & (events.relation == target)]
    sources, src, dst = first.src.unique()[:SOURCES], first.src.iloc[-1], first.dst.iloc[-1]
    pd.Series(sources).to_csv("sources.txt", index=False, header=False)
    del events, first

    def graph():
        return dhgeep.TemporalGraph.from_events("events.parquet")

    limit = f" --epochs {epochs}" if epochs else ""
    verbs = {
        "inspect": ("events.parquet", graph, dhgeep.inspect),
        "train": (
            f"events.parquet --target {target}{limit}",
            graph,
            lambda g: dhgeep.DHGEEP(epochs=epochs).fit(g, target),
        ),
        "evaluate": (f"events.parquet --target {target}", graph, lambda g: dhgeep.evaluate(g, target)),
        "predict": ("model --sources sources.txt", None, lambda m: m.predict(target, sources)),
        "predict --horizon 7d": (
            "model --sources sources.txt",
            None,
            lambda m: m.predict(target, sources, horizon="7d"),
        ),
        "explain": (f"model {src} {dst}", None, lambda m: m.explain(src, dst)),
        "forecast": ("model --horizon 7d", None, lambda m: m.forecast("7d")),
        "update": ("model late.parquet --out updated", None, lambda m: m.update("late.parquet")),
        "export": ("model --out e.parquet", None, lambda m: m.export("e.parquet")),
        "report": ("model", None, lambda m: dhgeep.write_report(m, "report.html")),
    }
    print(f"\n| {name} | command line | Python |\n| --- | --- | --- |")
    for verb, (arguments, prepare, call) in verbs.items():
        if wanted is None or verb in wanted:
            whole, own = command_line(f"{verb} {arguments}"), ""
            if in_python:
                subject, began = prepare() if prepare else dhgeep.DHGEEP.load("model"), time.perf_counter()
                call(subject)
                own = f"{time.perf_counter() - began:.2f} s"
            print(f"| {verb} | {whole} | {own} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="+", choices=list(GRAPHS))
    parser.add_argument("--verbs", nargs="+", help="those after train need it")
    parser.add_argument("--no-python", action="store_true")
    parser.add_argument("--epochs", type=int, help="for train, so that sizes compare")
    args = parser.parse_args()
    logging.getLogger("dhgeep").setLevel("ERROR")
    for name in args.graphs:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            measure(name, args.verbs, not args.no_python, args.epochs)


if __name__ == "__main__":
    main()
