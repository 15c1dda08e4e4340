import pytest
import torch

from dhgeep.nn.hawkes import HawkesIntensity
from dhgeep.ops.history import Instances
from dhgeep.ops.influence import influence


def example(dim, device, rows=40, batch=150, instances=5, edges=3):
    torch.manual_seed(dim)
    leaves = [torch.randn(rows, dim), torch.rand(rows) * 3, torch.rand(2), torch.rand(edges)]
    lengths = torch.randint(edges + 1, (batch, instances))
    nodes = torch.randint(1, rows, (batch, instances, edges + 1))
    nodes[(torch.arange(edges + 1) > lengths[..., None]) | (lengths[..., None] == 0)] = -1
    history = (
        nodes.int(),
        torch.rand(batch, instances, edges) * 2,
        torch.randint(2, lengths.shape).where(lengths > 0, -1).int(),
    )
    candidates = torch.randint(rows, (batch, 4))
    pairs = torch.randint(1, rows, (batch,)).int(), candidates.where(candidates > 0, -1).int()
    return (
        [leaf.to(device).requires_grad_() for leaf in leaves],
        (*(tensor.to(device) for tensor in pairs), Instances(*(tensor.to(device) for tensor in history))),
    )


def outputs_and_grads(function, leaves, indices):
    outputs = function(*leaves, *indices)
    upstream = [torch.linspace(-1, 2, output.numel()).view(output.shape).to(output.device) for output in outputs]
    return *outputs, *torch.autograd.grad(outputs, leaves, upstream)


@pytest.mark.parametrize("dim", [1, 7, 16, 33, 64, 100, 128, 300])
def test_matches_plain_torch_forward_and_backward(dim, device):
    leaves, indices = example(dim, device)
    plain = outputs_and_grads(HawkesIntensity(2, 3).plain, leaves, indices)
    for native, expected in zip(outputs_and_grads(influence, leaves, indices), plain, strict=True):
        torch.testing.assert_close(native, expected, rtol=1e-4, atol=2e-5 * expected.abs().max().item())


def test_padding_gives_no_node_a_gradient(device):
    _, _, block_grad, delta_grad, *_ = outputs_and_grads(influence, *example(20, device))  # row 0 is never used
    assert not block_grad[0].any()
    assert not delta_grad[0].any()
    assert block_grad[1:].any(1).all()


def test_gradients_are_summed_in_one_order_on_any_number_of_threads(threads):
    results = []
    for count in (1, 3):
        threads(count)
        results.append(outputs_and_grads(influence, *example(100, "cpu", batch=500)))
    assert torch.equal(results[0][2], results[1][2])
