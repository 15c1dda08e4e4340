"""What the state of the paper's equation 10 adds as an input of the survival model.

    python scripts/node_state.py EVENTS...

The state is a node's embedding, the decayed mean of its latest neighbours', and its recent counts, which the model has
anyway. Only the first four fifths of the events are used, at the first and the last origin of origins.py.
"""

import argparse
import logging
from contextlib import contextmanager, nullcontext
from unittest.mock import patch

import pandas as pd
import torch
from dynamics import activity, report_nodes
from origins import last_fifth, read_events, time_at_share

import dhgeep
from dhgeep.activity import cadence, nodes

NEIGHBOURS = 4


@contextmanager
def with_state(fitted):
    plain, table = cadence.Moments.cadence, fitted.embeddings / fitted.embeddings.std()
    decay = torch.nn.functional.softplus(fitted.weights["raw_decay"]).flatten() / fitted.axis.unit

    def extended(moments, own, arcs, places):
        now, columns = moments.starts[places], moments.timeline.on(own.device)
        slots = moments.timeline.latest(own, now, NEIGHBOURS)
        weights = torch.exp(-decay[own, None] * (now[:, None] - columns.times[slots]).clamp(min=0)) * (slots >= 0)
        summary = (weights[..., None] * table[columns.neighbours[slots]]).mean(1)
        usual = plain(moments, own, arcs, places)
        return usual._replace(shared=torch.cat([usual.shared, table[own], summary], 1))

    def widths(knots):
        by_knot, shared = cadence.cadence_widths(knots)
        return by_knot, shared + 2 * table.shape[1]

    with patch.object(cadence.Moments, "cadence", extended), patch.object(nodes, "cadence_widths", widths):
        yield


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", nargs="+")
    logging.getLogger("dhgeep").setLevel("ERROR")
    for file in parser.parse_args().events:
        events = read_events(file)
        events = events[events.time < time_at_share(events, 0.8)]
        (origins, horizon, _), results = last_fifth(events), {"without": [], "with": []}
        for origin in (origins[0], origins[-1]):
            graph = dhgeep.TemporalGraph.from_events(events[events.time < origin])
            fitted = dhgeep.DHGEEP(device="cpu").fit(graph, survival=False).fitted
            for name, own in results.items():
                with with_state(fitted) if name == "with" else nullcontext():
                    own.append(activity(events, dhgeep.DHGEEP.of(fitted), origin, horizon)[0])
        for name, own in results.items():
            print(f"{file}, {name} the state")
            report_nodes(pd.concat(own))


if __name__ == "__main__":
    main()
