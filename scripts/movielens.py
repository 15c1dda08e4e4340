"""Sessions, expected ratings and rarely rated films on MovieLens, after training on its first four fifths.

    python scripts/movielens.py RATINGS.parquet MOVIES.parquet [--seed 0]

RATINGS is an event table with the column rating, and MOVIES has movieId, title and genres.
"""

import argparse
import timeit

import numpy as np
import pandas as pd

import dhgeep

CUT = 1458635172
SESSIONS = {"Pixar": [1, 6377, 4886], "horror": [1258, 1997, 1982]}


def sessions(model):
    rows = [(name, film, CUT + 30 * n) for name, films in SESSIONS.items() for n, film in enumerate(films)]
    history = pd.DataFrame(rows, columns=["src", "dst", "time"]).assign(
        src_type="user", relation="rates", dst_type="movie"
    )
    top = model.predict(history=history)
    calls = [lambda: model.predict(history=history[:3]), lambda: model.predict(sources=["414"], next=True)]
    session, usual = (1000 * np.median(timeit.repeat(call, number=1, repeat=200)) for call in calls)
    return (
        f"two sessions share {top.dst.duplicated().sum()} of ten; one takes {session:.1f} ms, a known user {usual:.1f}"
    )


def recalls(model, events):
    """Of the answers that had under five ratings before, those that were no candidates included."""
    ranked = model.replay(events[events.time >= CUT], new_only=True).events
    earlier = events.assign(count=events.groupby("dst").time.rank(method="min") - 1).drop_duplicates(["dst", "time"])
    ranks = ranked.merge(earlier[earlier["count"] < 5][["dst", "time"]])["rank"].fillna(10**9)
    return f"of {len(ranks):,} rare answers, recall@10 {(ranks <= 10).mean():.2%} and @100 {(ranks <= 100).mean():.2%}"


def errors(model, past, later):
    later = later[later.src.isin(past.src) & later.dst.isin(past.dst)]
    mean, biases = past.rating.mean(), {end: past.rating.groupby(past[end]).mean() * 0 for end in ("src", "dst")}
    for end, other in [("dst", "src"), ("src", "dst")] * 10:
        rest = (past.rating - mean - past[other].map(biases[other])).groupby(past[end])
        biases[end] = rest.sum() / (rest.size() + 4)
    user, film = (later[end].map(past.groupby(end).rating.mean()) for end in ("src", "dst"))
    guesses = {
        "dhgeep": model.score("rates", later).expected_rating.to_numpy(),
        "user mean": user,
        "film mean": film,
        "their average": (user + film) / 2,
        "shrunk biases": (mean + later.src.map(biases["src"]) + later.dst.map(biases["dst"])).clip(0.5, 5),
    }
    figures = (f"{name} {((later.rating - own) ** 2).mean() ** 0.5:.3f}" for name, own in guesses.items())
    return f"RMSE on {len(later):,} later ratings of known users and films: {', '.join(figures)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("ratings")
    parser.add_argument("movies")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    events = pd.read_parquet(args.ratings)
    past, later = events[events.time < CUT], events[events.time >= CUT]
    rated = dhgeep.TemporalGraph.from_events(past, values="rating")
    described = rated.with_nodes(args.movies, type="movie", id="movieId", features=["title", "genres"], separator="|")
    for name, graph in (("with ratings", rated), ("with ratings, titles and genres", described)):
        model = dhgeep.DHGEEP(seed=args.seed).fit(graph, "rates")
        print(name, sessions(model), recalls(model, events), errors(model, past, later), sep="\n  ", flush=True)


if __name__ == "__main__":
    main()
