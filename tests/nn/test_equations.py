"""Each equation against a small example worked by hand."""

from math import exp, log

import pytest
import torch
from helpers import graph_of

from dhgeep import Settings
from dhgeep.embedding.trainer import Trainer
from dhgeep.graph.axis import TimeAxis
from dhgeep.nn.dynamics import GraphDynamics, NodeDynamics, NodeStates
from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.nn.loss import graph_loss, node_loss, semantic_loss
from dhgeep.ops.history import Instances

# Squared distances: 0-1 is 1, 1-2 is 4, 0-2 is 5.
BLOCK = torch.tensor([[0.0, 0.0], [1.0, 0.0], [1.0, 2.0]])
DELTA = torch.tensor([log(2), log(3), 1.0])


def ints(values):
    return torch.tensor(values, dtype=torch.int32)


def sigmoid(x):
    return 1 / (1 + exp(-x))


def intensity_terms(**replaced):
    intensity = HawkesIntensity(2, 2, **replaced)
    intensity.metapath_logits.data = torch.tensor([0, log(3)])  # omega = 1/4, 3/4
    intensity.hop_logits.data = torch.tensor([log(4), 0])  # theta = 4/5, 1/5
    # Meta-path 0 walks 0-1 (age 1) then 1-2 (age 2); meta-path 1 walks 0-2 (age 3) and ends.
    history = Instances(ints([[[0, 1, 2], [0, 2, -1]]]), torch.tensor([[[1.0, 2.0], [3.0, 0.0]]]), ints([[0, 1]]))
    return intensity(BLOCK, DELTA, ints([0]), ints([[1, 2]]), history)


def test_intensity():
    base, excitation = intensity_terms()
    assert base.tolist() == [[-1, -5]]
    by_hand = 1 / 4 * (4 / 5 * -1 / 2 + 1 / 5 * -4 / 9) + 3 / 4 * (4 / 5 * -5 / 8)
    assert excitation.item() == pytest.approx(by_hand, rel=1e-5)


def test_intensity_with_a_decay_of_the_users_own():
    _, excitation = intensity_terms(decay=lambda delta, age: 1 / (1 + age))
    assert excitation.item() == pytest.approx(1 / 4 * (4 / 5 * -1 / 2 + 1 / 5 * -4 / 3) + 3 / 4 * (4 / 5 * -5 / 4))


def test_semantic_loss():
    loss = semantic_loss(torch.tensor([[-1.0, -2.0, -3.0], [0.0, -4.0, 9.0]]), torch.tensor([[1, 1, 1], [1, 1, 0]]) > 0)
    first, second = -log(sigmoid(-1) * sigmoid(2) * sigmoid(3)), -log(sigmoid(0) * sigmoid(4))
    assert loss.item() == pytest.approx((first + second) / 2)


def test_node_dynamics():
    dynamics = NodeDynamics(dim=2, hidden=1)
    activity = NodeStates(
        ints([[0, 1, 2, -1]]), torch.tensor([[1.0, 2.0, 0.0]]), torch.tensor([[0.0, 1, 1, 3, 3]]), None
    )
    state = [0, 0, (1 / 2 + 1 / 4) / 3, 2 / 4 / 3, 0, log(2), log(2), log(4), log(4)]
    assert dynamics.state(BLOCK, DELTA, activity)[0].tolist() == pytest.approx(state)
    for parameter in dynamics.parameters():
        parameter.data.fill_(2)
    assert dynamics(BLOCK, DELTA, activity).item() == pytest.approx(2 * (2 * sum(state) + 2) + 2)


def test_node_loss_is_quadratic_near_and_linear_far():
    loss = node_loss(torch.tensor([1.5, 7.0]), torch.tensor([1.0, 4.0]))
    assert loss.item() == pytest.approx((0.5 * 0.5**2 + (3 - 0.5)) / 2)


def test_graph_dynamics_and_its_loss():
    dynamics = GraphDynamics()
    dynamics.shape.data = torch.tensor([log(3) + 0.5 * 2, 0.5, 2.0])
    dynamics.centre[1] = 2
    assert dynamics.constants == pytest.approx({"zeta": 3, "gamma": 0.5, "theta": 2})
    rate = (sigmoid(-1) + sigmoid(-4)) / 2
    predicted = dynamics(torch.tensor([-1.0, -4.0]), torch.tensor([5.0, 10.0]))
    assert predicted.tolist() == pytest.approx([5 * rate / 1**2 * 3 * 4**0.5, 10 * rate / 2**2 * 3 * 9**0.5], rel=1e-5)
    assert graph_loss(torch.tensor([2.0, 6.0]), torch.tensor([3.0, 4.0])).item() == pytest.approx((1 + 4) / (9 + 16))


def first_step(graph, **settings):
    trainer = Trainer(graph, graph.metapaths, TimeAxis.fit(graph.ticks()), Settings.of(**settings))
    sampler = trainer.sampler(graph.end)
    batch = sampler.sample(sampler.order(0)[:500], sampler.seeds(0))
    block, raw_decay = (t.gather(batch.rows).requires_grad_() for t in (trainer.embeddings, trainer.raw_decay))
    return trainer.loss(block, raw_decay[:, 0], batch), [block, raw_decay, *trainer.loss.parameters()]


def test_joint_loss_and_a_gradient_for_every_parameter(demo):
    losses, leaves = first_step(demo, node_dynamics=0.3, graph_dynamics=2)
    assert losses.total.item() == pytest.approx((losses.semantic + 0.3 * losses.node + 2 * losses.graph).item())
    grads = torch.autograd.grad(losses.total, leaves)
    assert all(grad.isfinite().all() and grad.any() for grad in grads)
    assert grads[2].all() and grads[3].all() and grads[-1].all()  # each omega and theta; zeta, gamma and theta


def test_thine_is_the_semantic_loss_alone(demo):
    losses, _ = first_step(demo, preset="thine")
    assert losses.total == losses.semantic


def test_a_batch_of_only_dead_ends_has_a_finite_loss():
    losses, leaves = first_step(graph_of(works_at="u0-c0@1", makes="c1-p0@1 c1-p1@1"))
    assert losses.total.isfinite()
    assert torch.autograd.grad(losses.total, leaves[0])[0].isfinite().all()
