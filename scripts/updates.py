"""What an update costs and loses, beside training again.

    python scripts/updates.py EVENTS TARGET

The model is judged on the last fifth of the events. It takes in the last twentieth of the others by updates.
"""

import argparse
import copy
import logging
import time

import numpy as np

import dhgeep
from dhgeep.evaluation.held_out import HeldOutLinks
from dhgeep.graph.split import cut_at_share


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
    args = parser.parse_args()
    logging.getLogger("dhgeep").setLevel("ERROR")
    graph = dhgeep.load_data(args.events).graph
    report_update(graph, graph.schema.path(args.target), cut_at_share(graph.ticks(), 0.8))


if __name__ == "__main__":
    main()
