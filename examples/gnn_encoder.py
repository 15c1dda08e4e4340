"""Trains a HeteroGraphConv encoder on node features with the DHGEEP loss. It never sees a batch's future."""

import torch

import dhgeep
from dhgeep import dgl  # DGL itself, set up to import beside this torch

DIM = 32

graph, _ = dhgeep.datasets.simulate(1000)

torch.manual_seed(0)
features = {node_type: torch.randn(count, DIM) for node_type, count in graph.counts.items()}


class Encoder(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = {name: dgl.nn.SAGEConv(DIM, DIM, "mean") for _, name, _ in dhgeep.message_types(graph)}
        self.convolution = dgl.nn.HeteroGraphConv(layers, aggregate="mean")

    def forward(self, block: dgl.DGLGraph) -> dict[str, torch.Tensor]:
        inputs = {kind: features[kind][block.srcnodes[kind].data[dgl.NID]] for kind in features}
        return self.convolution(block, inputs)


sampler = dhgeep.Sampler(graph, dim=DIM)
encoder, loss = Encoder(), dhgeep.Loss(sampler)
optimiser = torch.optim.Adam([*encoder.parameters(), *loss.parameters()], lr=0.02)
# Examples come in time order, so the events before a batch's first are most of its history.
batches = torch.utils.data.DataLoader(range(len(sampler)), batch_size=1000, collate_fn=sampler)

for epoch in range(3):
    total = 0.0
    for batch in batches:
        (block,) = dhgeep.past_blocks(graph, batch.nodes, before=batch.earliest, fanouts=[5], seed=epoch)
        losses = loss(batch, encoder(block))
        optimiser.zero_grad()
        losses.total.backward()
        optimiser.step()
        total += losses.total.item()
    print(f"epoch {epoch + 1}: loss {total / len(batches):.3f}")
