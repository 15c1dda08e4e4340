"""Seconds and peak memory of every verb, from the command line and from Python.

    python scripts/timings.py small hub relations sparse
    python scripts/timings.py 1M 10M --verbs inspect train predict --no-python

Each figure comes from a process of its own. The command line's seconds are the whole process. Python's are the call
alone, on a graph or model that is loaded; its memory is the whole process too.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
from typing import NamedTuple

import pandas as pd
from graphs import many_relations, power_law

GRAPHS = {
    "small": (lambda: power_law(20_000, 2000), "buys"),
    "hub": (lambda: power_law(10**6, 10**5, hub=1 / 3), "buys"),
    "relations": (lambda: many_relations(10**6, 20_000, 300), "r0"),
    "sparse": (lambda: power_law(500_000, 10**6), "buys"),
    "1M": (lambda: power_law(10**6, 10**5), "buys"),
    "10M": (lambda: power_law(10**7, 10**6), "buys"),
}
SOURCES = 10_000


class Verb(NamedTuple):
    arguments: str
    loading: str
    call: str


GRAPH = "graph = dhgeep.TemporalGraph.from_events('events.parquet')"
MODEL = "model = dhgeep.DHGEEP.load('model'); sources = open('sources.txt').read().split()"
VERBS = {
    "inspect": Verb("events.parquet", GRAPH, "dhgeep.inspect(graph)"),
    "train": Verb("events.parquet --target {target}", GRAPH, "dhgeep.DHGEEP().fit(graph, '{target}')"),
    "train --all-targets": Verb("events.parquet --out all", GRAPH, "dhgeep.DHGEEP().fit(graph, all_targets=True)"),
    "predict": Verb("model --sources sources.txt", MODEL, "model.predict(sources=sources)"),
    "predict --horizon 7d": Verb("model --sources sources.txt", MODEL, "model.predict(sources=sources, horizon='7d')"),
    "predict --max-per-candidate 20": Verb(
        "model --sources sources.txt", MODEL, "model.predict(sources=sources, max_per_candidate=20)"
    ),
    "similar": Verb("model {src_type} --ids sources.txt", MODEL, "model.similar('{src_type}', sources)"),
    "forget": Verb("model {src_type} --ids one.txt --out forgot", MODEL, "model.forget('{src_type}', sources[:1])"),
    "explain": Verb("model {src} {dst}", MODEL, "model.explain('{src}', '{dst}')"),
    "forecast": Verb("model --horizon 7d", MODEL, "model.forecast('7d')"),
    "update": Verb("model late.parquet --out updated", MODEL, "model.update('late.parquet')"),
    "replay": Verb("model late.parquet", MODEL, "model.replay('late.parquet').metrics"),
    "export": Verb("model --out vectors.parquet", MODEL, "model.export('vectors.parquet')"),
    "report": Verb("model", MODEL, "dhgeep.write_report(model, 'report.html')"),
    "evaluate": Verb("events.parquet --target {target}", GRAPH, "dhgeep.evaluate(graph, '{target}')"),
    "evaluate --static": Verb("events.parquet --target {target}", GRAPH, "dhgeep.evaluate_links(graph, '{target}')"),
}
WITHOUT_GRAPH = {
    "--help": Verb("", "", ""),
    "info": Verb("", "dhgeep.info", "dhgeep.info()"),
    "reproduce aminer --epochs 1": Verb("", "dhgeep.reproduce", "dhgeep.reproduce('aminer', epochs=1)"),
}

# A child's peak memory starts from that of its parent, so it is started by way of a small process.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20)
"""
CALL = "import dhgeep, time\n{}\nbegan = time.perf_counter()\n{}\nprint(time.perf_counter() - began)"


def last_words(*arguments: str) -> list[str]:
    """Of what Python prints for these arguments. The very last are its seconds and its GiB."""
    run = subprocess.run([sys.executable, "-c", MEASURE, sys.executable, *arguments], capture_output=True, text=True)
    if run.returncode:
        raise SystemExit(run.stderr)
    return run.stdout.rsplit(maxsplit=3)[-3:]


def measure(name: str, verb: Verb, in_python: bool, **names: str) -> str:
    arguments, loading, call = (text.format(**names) for text in verb)
    figures = [last_words("-m", "dhgeep", *shlex.split(f"{name} {arguments}"))[-2:]]
    if in_python and call:
        figures.append(last_words("-c", CALL.format(loading, call))[::2])
    seconds, memory = (" / ".join(f"{float(x):.1f}" for x in column) for column in zip(*figures, strict=True))
    print(name, seconds, memory, sep="; ", file=sys.stderr)
    return f"{seconds} s, {memory} GiB"


def write_inputs(name: str) -> dict[str, str]:
    """The last hundredth of the events is kept for `update` and `replay`. Returns the names that the verbs need."""
    make, target = GRAPHS[name]
    events = make().to_events()
    is_late = events.time >= events.time.quantile(0.99)
    events[~is_late].to_parquet("events.parquet")
    events[is_late].to_parquet("late.parquet")
    own = events[~is_late & (events.relation == target)]
    pd.Series(own.src.unique()[:SOURCES]).to_csv("sources.txt", index=False, header=False)
    own.src.head(1).to_csv("one.txt", index=False, header=False)
    return {"target": target, "src_type": own.src_type.iloc[0], "src": own.src.iloc[-1], "dst": own.dst.iloc[-1]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("graphs", nargs="+", choices=list(GRAPHS))
    parser.add_argument("--verbs", nargs="+", choices=list(VERBS), help="those that read a model need train")
    parser.add_argument("--no-python", action="store_true")
    args = parser.parse_args()
    verbs, columns = [name for name in VERBS if name in (args.verbs or VERBS)], []
    for graph in args.graphs:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            names = write_inputs(graph)
            columns.append([measure(name, VERBS[name], not args.no_python, **names) for name in verbs])
            os.chdir("/")
    rows = [["", *args.graphs], ["---"] * (1 + len(columns)), *zip(map("`{}`".format, verbs), *columns, strict=True)]
    for row in rows:
        print("|", " | ".join(row), "|", flush=True)
    for name, verb in {} if args.verbs else WITHOUT_GRAPH.items():
        print(f"`{name}`:", measure(name, verb, not args.no_python))


if __name__ == "__main__":
    main()
