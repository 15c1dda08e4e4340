"""Habits that one kind of evidence alone can find. Each is also tried without that kind."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import TYPES, noise, quick

from dhgeep import DHGEEP, TemporalGraph
from dhgeep.links.fit import ForecasterFit
from dhgeep.links.plan import Plan
from dhgeep.links.questions import acts_of
from dhgeep.links.sequences import train_vectors
from dhgeep.ops.timeline import Timeline
from dhgeep.signals.context import Context, Encodings

CPU = torch.device("cpu")
COLOURS = np.array(["red", "green", "blue", "black", "white", "pink"])


def graph_of(events, **columns):
    return TemporalGraph.from_events(events, **TYPES, relation="buys", **columns)


def model_with(graph, *kinds, look_ahead="next"):
    fitted = quick(graph, "buys", forecaster=False).fitted
    fit = ForecasterFit(graph, fitted.targets, [], 0, CPU, kinds=kinds)
    fit.train(look_ahead)
    return DHGEEP.of(replace(fitted, forecaster=fit.forecaster))


@pytest.mark.parametrize("look_ahead", ["next", "period"])
def test_users_return_to_the_one_item_that_they_rated_5(look_ahead):
    rng, rows, loved = np.random.default_rng(0), [], {}
    for user in range(700):
        items, best = rng.choice(60, 5, replace=False), rng.integers(5)
        rows += [(user, item, user + n, 5 if n == best else rng.integers(1, 5)) for n, item in enumerate(items)]
        rows += [(user, items[best], user + 150, np.nan)] if user < 550 else []
        loved[str(user)] = str(items[best])
    graph = graph_of(pd.DataFrame(rows, columns=["src", "dst", "time", "rating"]), values="rating")

    def hits(*kinds):
        model = model_with(graph, *kinds, look_ahead=look_ahead)
        top = model.predict(sources=range(550, 650), top=1, next=look_ahead == "next")
        return np.mean(top.dst == top.src.map(loved))

    assert hits("values") > 0.95 > 0.4 > hits()


def colourful(users):
    """Each item is bought once, by a user of its colour. The last 120 are still for sale."""
    rng = np.random.default_rng(0)
    colours = rng.integers(len(COLOURS), size=2120)
    buyers = colours[:2000] + len(COLOURS) * rng.integers(users // len(COLOURS), size=2000)
    graph = graph_of(pd.DataFrame({"src": buyers, "dst": range(2000), "time": range(2000)}))
    items = pd.DataFrame({"id": range(2120), "colour": COLOURS[colours]})
    return graph.with_nodes(items, type="item", features="colour"), colours


def share_new_and_of_their_colour(top, colours):
    items = top.dst.astype(int)
    return np.mean((items >= 2000) & (colours[items] == top.src.astype(int) % len(COLOURS)))


@pytest.mark.parametrize("look_ahead", ["next", "period"])
def test_users_buy_new_items_of_their_own_colour(look_ahead):
    graph, colours = colourful(users=180)

    def hits(*kinds):
        top = model_with(graph, *kinds, look_ahead=look_ahead).predict(top=5, next=look_ahead == "next")
        return share_new_and_of_their_colour(top, colours)

    assert hits("attributes") > 0.95 > 0.3 > hits()


def test_a_user_without_events_gets_what_users_of_its_kind_buy():
    graph, colours = colourful(users=60_000)
    users = np.union1d(graph.ids["user"].to_numpy(zero_copy_only=False).astype(int), range(60_000, 60_060))
    graph = graph.with_nodes(pd.DataFrame({"id": users, "town": users % 6}), type="user", features="town")

    def hits(*kinds):
        top = model_with(graph, *kinds).predict(sources=range(60_000, 60_060), top=5, next=True)
        return share_new_and_of_their_colour(top, colours)

    assert hits("attributes", "vectors") > 0.95 > 0.3 > hits("attributes")


@pytest.mark.parametrize("kind", ["succession", "vectors"])
def test_b_follows_a_but_a_does_not_follow_b(kind):
    """Each user buys an item and then the next on a ring, so that the one before is as often bought with it."""
    first = np.random.default_rng(0).integers(40, size=3000)
    columns = {"src": np.arange(6000) // 2, "dst": np.column_stack([first, first + 1]).ravel() % 40}
    graph = graph_of(pd.DataFrame(columns | {"time": np.arange(6000) // 2 * 1000 + np.arange(6000) % 2}))
    history = pd.DataFrame({"src": [f"v{item}" for item in range(40)], "dst": range(40), "time": graph.end})

    def hits(*kinds):
        top = model_with(graph, *kinds).predict(history=history, top=1)
        return np.mean(top.dst.astype(int) == (top.src.str[1:].astype(int) + 1) % 40)

    assert hits(kind) > 0.95 > 0.75 > hits()


def test_on_noise_validation_turns_order_down(monkeypatch):
    monkeypatch.setattr("dhgeep.links.course.ON_TRIAL", {"succession": 4, "vectors": 4})  # beyond any luck
    forecaster = quick(TemporalGraph.from_events(noise(6000, nodes=400, steps=300)), "buys").fitted.forecaster
    assert [head.outfit.kinds for head in forecaster.heads.values()] == [(), ()]
    assert forecaster.vectors is None


def test_vectors_know_nothing_of_the_events_that_they_are_evidence_for():
    def stages(events):
        graph = TemporalGraph.from_events(events)
        targets, context = graph.schema.paths("buys"), Context(Timeline(graph, (4, 2, 1)), Encodings(), CPU)
        plan = Plan.start(graph.schema, targets, is_searched=True)
        return train_vectors(context, plan, acts_of(graph, targets), [2400, 3000], 0, lambda done: None)

    events = noise(3000, nodes=50).assign(time=range(3000))
    one, other = stages(events), stages(events.assign(dst=events.dst.where(events.time < 2400, 49 - events.dst)))
    assert one.starts == other.starts and one.starts[-2:] == [2400, 3000]
    same = [torch.equal(a.table, b.table) for a, b in zip(one.vectors, other.vectors, strict=True)]
    assert same == [True] * (len(same) - 1) + [False]


def test_learned_vectors_do_not_teach_the_network_to_trust_what_they_memorised(monkeypatch):
    """Tokens that no two items share let the vectors learn any noise by heart."""
    monkeypatch.setattr("dhgeep.links.course.ON_TRIAL", {})
    monkeypatch.setattr("dhgeep.links.sequences.PASSES", 12)
    seen = []
    monkeypatch.setattr(
        "dhgeep.links.course.Course._best_trial", lambda self, best, early, valid: seen.extend(early) or best.best
    )
    model_with(TemporalGraph.from_events(noise(5000, nodes=500, steps=5000)), "vectors")
    scores, linked = (
        torch.cat(own) for own in zip(*((b.features.pairs[..., -3].float(), b.linked > 0) for b in seen), strict=True)
    )
    assert scores[linked].mean() < scores.mean() + 0.3 * scores.std() and scores.std() > 0.1
