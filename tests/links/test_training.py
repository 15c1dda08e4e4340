"""How the forecaster learns: from a fair sample of each pool, with a size and a stop that fit the data."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import COLUMNS, graphs, noise, quick, shop
from hypothesis import given
from hypothesis import strategies as st

from dhgeep import DHGEEP, TemporalGraph
from dhgeep.graph.partners import Partners
from dhgeep.links import course, network, plan
from dhgeep.links.examples import samples
from dhgeep.links.gatherer import Gatherer, Outfit
from dhgeep.links.questions import Questions, answers
from dhgeep.ops.timeline import Timeline
from dhgeep.signals.context import Context, Encodings


@given(graphs(), st.integers(-2, 6), st.integers(1, 5))
def test_answers_are_the_partners_of_the_window(graph, start, length):
    targets = graph.schema.paths(["r", "s/s", "r/static/^r"])
    asked, sources = np.divmod(np.arange(15), 5)
    questions = Questions(sources, asked, np.full(15, start), np.full(15, start + length))
    places, nodes = answers(Timeline(graph, (4, 2, 1)), targets, questions)
    expected = np.vstack([Partners(graph, own, start, start + length).of(np.arange(5)).toarray() for own in targets])
    assert [places.tolist(), (nodes % 5).tolist()] == [own.tolist() for own in expected.nonzero()]


def test_the_kept_candidates_weigh_as_much_as_the_whole_pool_and_keep_their_own_ties():
    graph = TemporalGraph.from_events(shop(1500, items=120))
    target = graph.schema.path("buys")
    own = plan.Plan.start(graph.schema, [target], is_searched=True)
    context = Context(Timeline(graph, (4e6, 2e6, 1e6)), Encodings(), torch.device("cpu"))
    gatherer = Gatherer(context, own, [target], Outfit(plan.LIMITS["period"]), graph.end)
    users = np.tile(np.arange(60) + graph.rows["user"].start, 5)
    questions = Questions(users, 0 * users, np.full(300, graph.last - 5_000_000), np.full(300, graph.end))
    (sample,) = samples(gatherer, questions, 300, 48, np.random.default_rng(0))
    assert sample.sample_weight.shape[1] == 48
    assert sample.sample_weight.sum(1).mean() == pytest.approx(120, rel=0.05)
    rows, tokens = (sample.pools.token_keys[..., 0] >= 0).nonzero().T
    counts = sample.pools.mass[rows, sample.pools.token_keys[rows, tokens, 0], 0, 0]
    assert len(counts) and torch.equal(counts, sample.pools.tokens[rows, tokens, 0])


def test_networks_that_have_learned_nothing_get_no_say(monkeypatch):
    monkeypatch.setitem(course.RECIPES, "period", course.RECIPES["period"]._replace(rate=0))
    top = quick(TemporalGraph.from_events(shop()), "buys").predict(top=5)
    assert np.mean(top.src.str[1:].astype(int) % 4 == top.dst.str[1:].astype(int) % 4) > 0.95


def test_on_noise_the_network_stays_small_and_training_stops_early():
    seen = []
    model = quick(TemporalGraph.from_events(noise(500)), "buys", progress=seen.append)
    assert model.fitted.forecaster.heads["next"].network.size == course.SMALL
    assert sum(progress.task.endswith("next event") for progress in seen) < course.RECIPES["next"].most_steps


def test_retuning_a_constant_changes_no_saved_model(shop_folder, monkeypatch):
    def ranked():
        model = DHGEEP.load(shop_folder, device="cpu")
        return [model.predict(next=look_ahead).to_csv() for look_ahead in (False, True)]

    before = ranked()
    for look_ahead, limits in list(plan.LIMITS.items()):
        monkeypatch.setitem(plan.LIMITS, look_ahead, limits.model_copy(update={"budget": 4, "frontier": 2, "pool": 9}))
    monkeypatch.setattr(network, "SENSITIVITY", {})
    assert ranked() == before


def test_one_network_tells_its_targets_apart():
    """Each of 14 relations has its own item for a user, whom all of them reach alike."""
    rng = np.random.default_rng(1)
    events, kinds = shop(4000), rng.integers(14, size=4000)
    users = events.src.str[1:].astype(int)
    events = events.assign(relation=[f"r{kind}" for kind in kinds], dst=((users * 7 + kinds * 3) % 90).astype(str))
    model = quick(TemporalGraph.from_events(events), all_targets=True)
    assert len(model.fitted.targets) == 28
    for kind in (0, 13):
        for look_ahead in (False, True):
            top = model.predict(f"r{kind}", top=1, next=look_ahead)
            assert np.mean(top.dst.astype(int) == (top.src.str[1:].astype(int) * 7 + kind * 3) % 90) > 0.9


def test_a_named_metapath_counts_also_among_many_targets():
    """What is bought lies four steps from the buyer, beyond the paths of any relation."""
    rng = np.random.default_rng(0)
    users, times = rng.permutation(600), np.arange(600)
    chain = [("user", "has", "card"), ("card", "of", "bank"), ("bank", "in", "town"), ("town", "makes", "item")]
    rows = [(src, n, name, dst, n, None) for src, name, dst in chain for n in range(600)]
    rows += [("user", n, "buys", "item", n, time) for n, time in zip(users[:500], times, strict=False)]
    rows += [("x", n, f"r{n % 7}", "y", n % 5, n) for n in range(70)]
    graph = TemporalGraph.from_events(pd.DataFrame(rows, columns=COLUMNS).astype({"time": "Int64"}))

    def hits(metapaths):
        top = quick(graph, all_targets=True, metapaths=metapaths).predict("buys", users[500:], top=1, next=True)
        return np.mean(top.src == top.dst)

    assert hits("has/of/in/makes") > 0.9 > 0.1 > hits(())
