"""Feeds DHGEEP embeddings to a DGL classifier, which names each author's community."""

import torch

import dhgeep
from dhgeep import dgl  # DGL itself, set up to import beside this torch

simulated, labels = dhgeep.datasets.simulate(1000)

g = dgl.AddReverse(copy_edata=True)(simulated.dgl)  # stands for a heterograph of your own
model = dhgeep.DHGEEP(dim=32, device="cpu").fit(dhgeep.TemporalGraph.from_dgl(g, time="time"))
g.ndata["h"] = model.embeddings()

torch.manual_seed(0)
classes = torch.tensor(labels.label.to_numpy())
known = torch.rand(len(classes)) < 0.3
classifier = dgl.nn.SAGEConv(32, int(classes.max()) + 1, "mean")
optimiser = torch.optim.Adam(classifier.parameters(), lr=0.05)
for _ in range(60):
    logits = classifier(g["rev_writes"], (g.ndata["h"]["paper"], g.ndata["h"]["author"]))
    optimiser.zero_grad()
    torch.nn.functional.cross_entropy(logits[known], classes[known]).backward()
    optimiser.step()
print(f"accuracy {(logits.argmax(1) == classes)[~known].float().mean():.3f}")
