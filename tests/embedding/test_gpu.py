"""The GPU's step against the CPU's. Its fixed-capacity batches are also run on the CPU."""

import torch
from helpers import needs_gpu

import dhgeep
from dhgeep.embedding.trainer import Trainer
from dhgeep.graph.axis import TimeAxis
from dhgeep.ops.rows import localise_padded


def first_batch(graph, device):
    trainer = Trainer(graph, graph.metapaths, TimeAxis.of(graph), dhgeep.Settings.of("paper"), torch.device(device))
    sampler = trainer.sampler(graph.end)
    return trainer, sampler, sampler.order(0)[:20]


def losses_and_grads(graph, device):
    trainer, sampler, examples = first_batch(graph, device)
    batch = sampler.sample(examples, sampler.seeds(0))
    leaves = [table.gather(batch.rows).requires_grad_() for table in (trainer.embeddings, trainer.raw_decay)]
    losses, real = trainer.loss(leaves[0], leaves[1][:, 0], batch), batch.rows < graph.num_nodes
    grads = torch.autograd.grad(losses.total, [*leaves, *trainer.loss.parameters()])
    return [tensor.cpu() for tensor in (*losses, batch.rows[real], grads[0][real], grads[1][real], *grads[2:])]


def test_a_padded_batch_gives_the_same_losses_and_gradients(demo, monkeypatch):
    expected = losses_and_grads(demo, "cpu")
    monkeypatch.setattr(
        "dhgeep.embedding.sampler.localise", lambda arrays, nodes: localise_padded(arrays, nodes, nodes)
    )
    torch.testing.assert_close(losses_and_grads(demo, "cpu"), expected)


@needs_gpu
def test_losses_and_gradients_agree_with_the_cpus(demo):
    torch.testing.assert_close(losses_and_grads(demo, "cuda:0"), losses_and_grads(demo, "cpu"), rtol=1e-3, atol=1e-5)


@needs_gpu
def test_walks_equal_the_cpus_bit_for_bit_on_any_stream(demo):
    starts = torch.arange(100_000) % 200
    with torch.cuda.stream(torch.cuda.Stream()):
        walks = dhgeep.random_walk(demo, starts.cuda(), "APCPA", before=2020).cpu()
    assert torch.equal(walks, dhgeep.random_walk(demo, starts, "APCPA", before=2020))


@needs_gpu
def test_replayed_steps_train_as_the_cpus_do(demo):
    def weights(device):
        trainer, sampler, _ = first_batch(demo, device)
        return [trainer.epoch(sampler, batch_size=len(sampler) // 20 + 1) for _ in range(2)], trainer.weights()

    torch.testing.assert_close(weights("cuda:0"), weights("cpu"), rtol=1e-2, atol=2e-3, check_device=False)
