"""A link-prediction data set of the Temporal Graph Benchmark, by its protocol. Needs `pip install py-tgb`.

python examples/tgb_benchmark.py tgbl-wiki
"""

import sys

import numpy as np
import pandas as pd

import dhgeep


def evaluate_tgb(dataset, **settings):
    """`dataset` is a LinkPropPredDataset of a tgbl set. Each test event is ranked among its own negatives."""
    data = dataset.full_data
    columns = {"src": data["sources"], "dst": data["destinations"], "time": data["timestamps"]}
    events = pd.DataFrame(columns).astype("int64")
    test = events[dataset.test_mask]
    dataset.load_test_ns()
    lists = dataset.negative_sampler.query_batch(*test.to_numpy().T, split_mode="test")
    negatives = test.loc[test.index.repeat(list(map(len, lists)))].assign(dst=np.concatenate(lists))

    is_bipartite = not np.isin(events.src, events.dst).any()
    types = (
        {"src_type": "source", "dst_type": "destination"} if is_bipartite else {"src_type": "node", "dst_type": "node"}
    )
    tables = events[dataset.train_mask], events[dataset.val_mask], test, negatives
    graphs = [
        dhgeep.TemporalGraph.from_events(table, relation="links", time_format="number", **types) for table in tables
    ]
    return dhgeep.evaluate_splits(*graphs, rolling="each", negatives_per="event", scorers=["forecaster"], **settings)


if __name__ == "__main__":
    from tgb.linkproppred.dataset import LinkPropPredDataset

    print(evaluate_tgb(LinkPropPredDataset(name=sys.argv[1], root="datasets")).table)
