"""RecTools' SASRec and implicit's item-to-item methods as peers for a user's next new item.

    python scripts/sasrec.py EVENTS.parquet VALID TEST

It needs an environment of its own, since RecTools wants NumPy 1: pip install 'rectools[torch]' 'pyarrow<21'.
Both learn from the events before VALID, and are stopped or tuned on those before TEST. Each later event is a query
that knows all its user's earlier events. Popular items fill a short list, and a rank beyond 100 counts as 0.
"Refitted" has also learned from the events before TEST. The time is that up to the best epoch.
"""

import argparse
import copy
import time
import warnings
from itertools import islice, product

import numpy as np
import pandas as pd
import pytorch_lightning as lightning
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender, ItemItemRecommender, TFIDFRecommender
from rectools.dataset import Dataset
from rectools.models import SASRecModel
from scipy.sparse import csr_matrix

TOP, JUDGED, PATIENCE = 100, 3000, 5


class Period:
    """The queries of some events, each as a user of its own with the history before it."""

    def __init__(self, events, asked, popular):
        self.answers = asked.assign(user_id=asked.groupby(["src", "time"]).ngroup())
        pairs = self.answers.drop_duplicates("user_id").merge(events, on="src", suffixes=("_asked", ""))
        self.history = pairs[pairs.time < pairs.time_asked].sort_values("time", kind="stable")
        self.seen, self.popular = self.history.groupby("user_id").dst.agg(set).to_dict(), popular

    def mean_reciprocal_rank(self, lists):
        total = 0.0
        for query, answers in self.answers.groupby("user_id").dst.agg(set).items():
            seen, ranked = self.seen.get(query, ()), dict.fromkeys([*lists.get(query, ()), *self.popular])
            best = [item for item in ranked if item not in seen][:TOP]
            places = [place for place, item in enumerate(best, 1) if item in answers]
            total += sum(1 / (place - ahead) for ahead, place in enumerate(places))
        return 100 * total / len(self.answers)


def dataset(rows):
    return Dataset.construct(
        pd.DataFrame({"user_id": rows.user_id, "item_id": rows.dst, "weight": 1.0, "datetime": rows.index})
    )


def quiet_trainer():
    return lightning.Trainer(
        accelerator="cpu", logger=False, enable_checkpointing=False, enable_progress_bar=False, max_epochs=1
    )


def sasrec(train, seen, valid, test):
    """A long history is cut into several, since RecTools would train on its end alone."""
    length = int(np.clip(train.groupby("src").size().quantile(0.9), 10, 50))
    sizes = {"n_factors": 64, "n_blocks": 2, "n_heads": 2, "session_max_len": length, "batch_size": 64}

    def epochs(rows):
        """The model after each, and the seconds that training has taken."""
        pieces = rows.groupby("src").cumcount(ascending=False) // (length + 1)
        learned = dataset(rows.assign(user_id=rows.groupby(["src", pieces]).ngroup()))
        model, seconds = SASRecModel(**sizes, lr=0.003, dropout_rate=0.3, get_trainer_func=quiet_trainer), 0.0
        while True:
            began = time.perf_counter()
            model.fit_partial(learned, min_epochs=1, max_epochs=1)
            yield model, (seconds := seconds + time.perf_counter() - began)

    def figure(model, period):
        history = period.history.reset_index(drop=True)
        lists = model.recommend(history.user_id.unique(), dataset(history), TOP, True, on_unsupported_targets="ignore")
        return period.mean_reciprocal_rank(lists.groupby("user_id").item_id.agg(list).to_dict())

    best_figure = best_epoch = -1
    for epoch, (model, seconds) in enumerate(epochs(train)):
        if (found := figure(model, valid)) > best_figure:
            best_figure, best_epoch, best_seconds = found, epoch, seconds
            weights = copy.deepcopy(model.torch_model.state_dict())
        if epoch == best_epoch + PATIENCE:
            break
    model.torch_model.load_state_dict(weights)
    refitted, _ = next(islice(epochs(seen), best_epoch, None))
    return figure(model, test), figure(refitted, test), best_seconds


def item_to_item(train, seen, valid, test, items):
    """The best of four similarities, on a history in which each step back counts for less."""

    def fitted(method, rows):
        model = method(K=200)
        model.fit(csr_matrix((np.ones(len(rows)), (rows.src, rows.dst)), (rows.src.max() + 1, items)), False)
        return model.similarity

    def figure(similarity, period, decay):
        history = period.history
        weights = decay ** (history.groupby("user_id").time.rank(method="min", ascending=False).clip(upper=200) - 1)
        scores = csr_matrix((weights, (history.user_id, history.dst)), (history.user_id.max() + 1, items))
        rows = enumerate(scores @ similarity)
        return period.mean_reciprocal_rank({n: row.indices[np.argsort(-row.data)].tolist() for n, row in rows})

    choices = product([ItemItemRecommender, CosineRecommender, TFIDFRecommender, BM25Recommender], [0.2, 0.5, 0.8, 1.0])
    method, decay = max(choices, key=lambda choice: figure(fitted(choice[0], train), valid, choice[1]))
    began = time.perf_counter()
    similarity = fitted(method, train)
    seconds = time.perf_counter() - began
    return figure(similarity, test, decay), figure(fitted(method, seen), test, decay), seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events")
    parser.add_argument("cuts", type=int, nargs=2)
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    lightning.seed_everything(0, verbose=False)
    events = pd.read_parquet(args.events, columns=["src", "dst", "time"]).sample(frac=1)
    events = events.assign(src=pd.factorize(events.src)[0], dst=pd.factorize(events.dst)[0])
    events = events.sort_values("time", kind="stable", ignore_index=True)
    train, valid, test = (rows for _, rows in events.groupby(np.searchsorted(args.cuts, events.time, "right")))
    popular = train.tail(len(train) // 4).dst.value_counts().index[:2000].tolist()
    periods = Period(events, valid.sample(min(JUDGED, len(valid))), popular), Period(events, test, popular)
    seen, line = pd.concat([train, valid]), "MRR {:.2f}, refitted {:.2f}, training {:.1f} s"
    print("item-to-item:", line.format(*item_to_item(train, seen, *periods, events.dst.max() + 1)))
    print("SASRec:", line.format(*sasrec(train, seen, *periods)))


if __name__ == "__main__":
    main()
