"""How the forecaster learns: from a fair sample of each pool, judged on sources that it did not learn from."""

import numpy as np
import pytest
import torch
from helpers import quick, shop

from dhgeep import TemporalGraph
from dhgeep.io.clock import LIMIT
from dhgeep.links import training
from dhgeep.links.fit import ForecasterFit, untrained_network

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def fit():
    graph = TemporalGraph.from_events(shop(1500, items=120))
    fit = ForecasterFit(graph, graph.schema.path("buys"), [], 0, CPU, uses_embedding=False)
    fit.collect(-LIMIT, LIMIT, None)
    return fit


def test_the_kept_candidates_weigh_as_much_as_the_whole_pool(fit):
    examples = fit.joined_examples()
    assert examples.sample_weight.shape[1] < 60
    assert examples.sample_weight.sum(1).mean() == pytest.approx(120, rel=0.05)


def test_a_network_learns_nothing_from_its_own_fold(fit):
    examples, outputs = fit.joined_examples(), []
    in_fold = (training._fold(examples.node) == 0)[:, None]
    for linked in (examples.linked, examples.linked.where(~in_fold, examples.linked.flip(1))):
        network = untrained_network(fit.plan, 0, CPU)
        training.learn(network, examples._replace(linked=linked), 0, lambda done: None)
        outputs.append(network.members(examples.pair, examples.source)[0])
    assert [torch.allclose(*pair, atol=1e-4) for pair in zip(*outputs, strict=True)] == [True, False, False, False]


def test_networks_that_have_learned_nothing_get_no_say(monkeypatch):
    monkeypatch.setattr(training, "RATE", 0)
    top = quick(TemporalGraph.from_events(shop()), "buys").predict(top=5)
    assert np.mean(top.src.str[1:].astype(int) % 4 == top.dst.str[1:].astype(int) % 4) > 0.95
