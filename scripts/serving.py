"""The latency of one query from several threads, while the model is left alone and while it is updated.

python scripts/serving.py MODEL EVENTS... [--threads 4]
"""

import argparse
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import dhgeep


def latencies(model, threads, work):
    """Each thread asks for one source after another, without a pause, until the work is done."""
    ids, done = model.graph.ids[model.fitted.targets[0][0].start].to_pylist(), threading.Event()

    def ask(seed):
        rng, seconds = np.random.default_rng(seed), []
        while not done.is_set():
            began = time.perf_counter()
            model.predict(sources=[ids[rng.integers(len(ids))]], top=10)
            seconds.append(time.perf_counter() - began)
        return seconds

    with ThreadPoolExecutor(threads) as pool:
        asking, began = [pool.submit(ask, seed) for seed in range(threads)], time.perf_counter()
        try:
            work()
        finally:
            done.set()
        return 1000 * np.concatenate([own.result() for own in asking]), time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("events", nargs="+")
    parser.add_argument("--threads", type=int, default=4)
    args = parser.parse_args()
    model = dhgeep.DHGEEP.load(args.model)
    latencies(model, 1, lambda: time.sleep(1))  # builds the caches
    print("| threads | meanwhile | queries | median | 99th percentile | slowest |\n" + "| --- " * 6 + "|")
    for threads, name, work in (
        (1, "nothing", lambda: time.sleep(5)),
        (args.threads, "nothing", lambda: time.sleep(5)),
        (args.threads, f"{len(args.events)} updates", lambda: [model.update(file) for file in args.events]),
    ):
        times, seconds = latencies(model, threads, work)
        figures = " | ".join(f"{own:.1f} ms" for own in np.quantile(times, [0.5, 0.99, 1]))
        print(f"| {threads} | {name}, {seconds:.0f} s | {len(times):,} | {figures} |")


if __name__ == "__main__":
    main()
