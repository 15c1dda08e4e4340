"""Will this customer buy again? Beside boosted trees on recency, frequency and spend.

    python scripts/returning.py EVENTS DATE... [--days 30]

EVENTS has the relation `buys` with `quantity` and `price`, in Unix seconds. The trees learn from the customers as they
stood at the last origin from which the horizon can be seen to its end, or at several such, whichever does better.
"""

import argparse
import logging

import numpy as np
import pandas as pd
from origins import between, read_events
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import brier_score_loss, roc_auc_score

import dhgeep

DAY = 86_400


def customers(buys, origin, horizon):
    """Their features before the origin, and whether they bought within the horizon."""
    past = buys[buys.time < origin].groupby("src")
    features = {"recency": origin - past.time.max(), "frequency": past.time.nunique(), "spend": past.spend.sum()}
    table = pd.DataFrame(features)
    return table, table.index.isin(between(buys, origin, origin + horizon).src)


def by_trees(buys, origin, horizon):
    """Chances by several fits, each with its name."""
    asked, _ = customers(buys, origin, horizon)
    earlier = [origin - back * horizon for back in range(1, 7) if origin - (back + 1) * horizon > buys.time.min()]
    for origins in (earlier[:1], earlier):
        features, bought = zip(*(customers(buys, own, horizon) for own in origins), strict=True)
        for options in ({}, {"max_depth": 3, "learning_rate": 0.05}):
            trees = HistGradientBoostingClassifier(random_state=0, **options).fit(
                pd.concat(features), np.concatenate(bought)
            )
            yield f"trees on {len(origins)} origins{', shallow' * bool(options)}", trees.predict_proba(asked)[:, 1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events")
    parser.add_argument("dates", nargs="+")
    parser.add_argument("--days", type=int, default=30)
    parser.add_argument("--values", nargs="*", default=["quantity", "price"], help="what dhgeep is given of them")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    logging.getLogger("dhgeep").setLevel("ERROR")
    events, horizon = read_events(args.events), args.days * DAY
    buys = events[events.relation == "buys"].assign(spend=lambda own: own.quantity * own.price)
    for date in args.dates:
        origin = int(pd.Timestamp(date).timestamp())
        table, bought = customers(buys, origin, horizon)
        graph = dhgeep.TemporalGraph.from_events(events[events.time < origin], values=args.values)
        model = dhgeep.DHGEEP(dim=4, epochs=1, seed=args.seed).fit(graph)  # the embeddings play no part
        ours = model.forecast(f"{args.days}d", "buys").nodes.set_index("id").probability[table.index]
        print(f"{date}: {bought.mean():.1%} of {len(table):,} customers bought again")
        for name, chances in [("dhgeep", ours), *by_trees(buys, origin, horizon)]:
            auc, brier = roc_auc_score(bought, chances), brier_score_loss(bought, chances)
            print(f"  {name:28} AUC {auc:.4f}, Brier {brier:.4f}, mean chance {chances.mean():.1%}", flush=True)


if __name__ == "__main__":
    main()
