"""Training is given all the events, and no part of it may look at those that it is learning to predict."""

import numpy as np
import pytest
from helpers import MEMORISING, noise, quick, shop

from dhgeep import DHGEEP, TemporalGraph


@pytest.fixture(scope="module")
def on_noise():
    return DHGEEP(**MEMORISING).fit(TemporalGraph.from_events(noise()), "buys")


def test_the_embedding_validates_at_chance_on_noise(on_noise):
    assert max(epoch.validation or 0 for epoch in on_noise.fitted.curve) < 0.08  # by chance, 0.04


def test_the_forecaster_validates_at_chance_on_noise(on_noise):
    for head in on_noise.fitted.forecaster.heads.values():
        assert max(head.held_out["forecaster"], head.held_out["heuristic"]) < 0.08


def test_on_noise_the_best_candidates_are_no_likelier_than_any(on_noise):
    chance = 1 - np.exp(-2 * 2400 / 12 / 150**2)
    assert on_noise.predict(top=3, horizon=2).probability.mean() == pytest.approx(chance, rel=0.5)


def test_the_held_out_links_choose_nothing_and_so_their_figure_can_be_a_loss():
    events = shop(3000, items=200)
    is_held_out = events.time >= events.time[2700]
    popular = events.assign(dst=events.dst.mask(is_held_out, "i" + (events.index % 3).astype(str)))
    usual, changed = (quick(TemporalGraph.from_events(own), "buys").fitted.forecaster for own in (events, popular))
    assert usual.plan == changed.plan
    assert all(head.blend == changed.heads[look_ahead].blend for look_ahead, head in usual.heads.items())
    figures = changed.heads["next"].held_out
    assert figures["forecaster"] < figures["heuristic"] - 0.1
