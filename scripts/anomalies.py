"""Whether replay's surprise finds events that were given another source's partner.

    python scripts/anomalies.py EVENTS [--share 0.02] [--seeds 0 1 2] [--validation]

EVENTS has one relation. The model is trained on its first 85%, and a share of the later events each get the partner of
another one, whose source differs. --validation first drops those last 15%.
"""

import argparse
import logging

import numpy as np
from origins import read_events, time_at_share
from sklearn.metrics import average_precision_score, roc_auc_score

import dhgeep

TRAINED = 0.85


def corrupted(later, share, rng):
    rows = np.flatnonzero(rng.random(len(later)) < share)
    src, dst = later.src.to_numpy(), later.dst.to_numpy().copy()
    dst[rows] = [rng.choice(later.dst.to_numpy()[(src != src[row]) & (dst != dst[row])]) for row in rows]
    return later.assign(dst=dst, is_planted=np.isin(np.arange(len(later)), rows))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events")
    parser.add_argument("--share", type=float, default=0.02)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--validation", action="store_true")
    args = parser.parse_args()
    logging.getLogger("dhgeep").setLevel("ERROR")
    events = read_events(args.events)
    events = events[events.time < time_at_share(events, TRAINED)] if args.validation else events
    cut = time_at_share(events, TRAINED)
    graph = dhgeep.TemporalGraph.from_events(events[events.time < cut])
    for seed in args.seeds:
        model = dhgeep.DHGEEP(seed=seed).fit(graph, events.relation.iloc[0])
        later = corrupted(events[events.time >= cut], args.share, np.random.default_rng(seed))
        scores = model.replay(later.drop(columns="is_planted"), overlap=False).events[
            ["src", "dst", "time", "surprise"]
        ]
        own = later.merge(scores.drop_duplicates(["src", "dst", "time"]), how="left", validate="many_to_one")
        auc, precision = (measure(own.is_planted, own.surprise) for measure in (roc_auc_score, average_precision_score))
        planted = f"{own.is_planted.sum()} of {len(own):,} planted"
        print(f"seed {seed}: {planted}; AUC {auc:.4f}, average precision {precision:.3f}")


if __name__ == "__main__":
    main()
