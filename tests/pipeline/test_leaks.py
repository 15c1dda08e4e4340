"""Training is given all the events, and no part of it may look at those that it is learning to predict."""

import numpy as np
import pytest
import torch
from helpers import MEMORISING, noise

import dhgeep.links.fit
from dhgeep import DHGEEP, TemporalGraph


@pytest.fixture(scope="module")
def on_noise():
    return DHGEEP(**MEMORISING).fit(TemporalGraph.from_events(noise()), "buys")


def test_the_embedding_validates_at_chance_on_noise(on_noise):
    assert max(epoch.validation or 0 for epoch in on_noise.fitted.curve) < 0.08  # by chance, 0.04


def test_the_forecaster_validates_at_chance_on_noise(on_noise):
    (trained,) = on_noise.fitted.forecasters.values()
    assert max(trained.validation.values()) < 0.08


def test_on_noise_the_best_candidates_are_no_likelier_than_any(on_noise):
    chance = 1 - np.exp(-2 * 2400 / 12 / 150**2)
    assert on_noise.predict(top=3, horizon=2).probability.mean() == pytest.approx(chance, rel=0.5)


@pytest.mark.parametrize("changed_from", [4, 9])
def test_an_origins_embedding_does_not_depend_on_what_follows_it(monkeypatch, changed_from):
    events, seen, collect = noise(), [], dhgeep.links.fit.collect

    def recording(evidence, origin, *arguments):
        if origin.start <= changed_from:
            seen[-1].append(None if evidence.embeddings is None else evidence.embeddings.clone())
        return collect(evidence, origin, *arguments)

    monkeypatch.setattr(dhgeep.links.fit, "collect", recording)
    shuffled, is_later = events.dst.copy(), events.time >= changed_from
    shuffled[is_later] = np.roll(shuffled[is_later], 1)  # each item keeps its degree, on which the random draws depend
    for items in (events.dst, shuffled):
        seen.append([])
        DHGEEP(dim=8, epochs=1, batch_size=500).fit(TemporalGraph.from_events(events.assign(dst=items)), "buys")
    assert seen[0] and (changed_from == 4 or any(table is not None for table in seen[0]))
    assert all(one is other or torch.equal(one, other) for one, other in zip(*seen, strict=True))
