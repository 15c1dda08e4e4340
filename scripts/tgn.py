"""PyG's TGN as a peer for next events: trained for some epochs, then ranking every candidate for each test event.

    python scripts/tgn.py EVENTS.parquet VALID TEST [--epochs 10]

EVENTS has one relation between two types; VALID and TEST are the times at which those periods start. The sizes are
those of PyG's example, and memory is updated after each batch of 200 events, as in the Temporal Graph Benchmark.
"""

import argparse
import time

import numpy as np
import pandas as pd
import torch
from torch import nn
from torch_geometric.nn import TGNMemory, TransformerConv
from torch_geometric.nn.models.tgn import IdentityMessage, LastAggregator, LastNeighborLoader

DIM, BATCH, NEIGHBOURS = 100, 200, 10


class TGN(nn.Module):
    def __init__(self, src, dst, times):
        super().__init__()
        self.src, self.dst, self.times, nodes = src, dst, times, int(dst.max()) + 1
        self.memory = TGNMemory(nodes, 1, DIM, DIM, IdentityMessage(1, DIM, DIM), LastAggregator())
        self.attention = TransformerConv(DIM, DIM // 2, heads=2, dropout=0.1, edge_dim=DIM)
        self.as_source, self.as_candidate, self.output = nn.Linear(DIM, DIM), nn.Linear(DIM, DIM), nn.Linear(DIM, 1)
        self.neighbours, self.places = LastNeighborLoader(nodes, NEIGHBOURS), torch.empty(nodes, dtype=torch.int64)

    def forward(self, sources, candidates):
        """Logits for `candidates` [sources, n], or [1, n] for all sources. Each node is embedded once."""
        nodes, edges, events = self.neighbours(torch.cat([sources, candidates.flatten()]).unique())
        self.places[nodes] = torch.arange(len(nodes))
        state, updated = self.memory(nodes)
        state = self.attention(state, edges, self.memory.time_enc((updated[edges[0]] - self.times[events]).float()))
        own, others = self.as_source(state[self.places[sources]]), self.as_candidate(state[self.places[candidates]])
        return self.output((own[:, None] + others).relu_())[..., 0]

    def take_in(self, rows):
        self.memory.update_state(self.src[rows], self.dst[rows], self.times[rows], torch.zeros(len(rows), 1))
        self.neighbours.insert(self.src[rows], self.dst[rows])


def train(model, rows, candidates, epochs):
    optimiser = torch.optim.Adam(model.parameters(), 1e-4)
    for _ in range(epochs):
        model.train()
        model.memory.reset_state()
        model.neighbours.reset_state()
        for batch in rows.split(BATCH):
            negatives = candidates[torch.randint(len(candidates), batch.shape)]
            logits = model(model.src[batch], torch.stack([model.dst[batch], negatives], 1))
            loss = nn.functional.softplus(logits * torch.tensor([-1, 1])).mean(0).sum()
            model.take_in(batch)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            model.memory.detach()


@torch.no_grad()
def mean_reciprocal_rank(model, valid, test, candidates):
    model.eval()
    for batch in valid.split(BATCH):
        model.take_in(batch)
    ranks = []
    for batch in test.split(BATCH):
        logits = model(model.src[batch], candidates[None])
        own = logits.gather(1, model.dst[batch, None] - candidates[0])
        ranks.append(((logits > own).sum(1) + (logits >= own).sum(1) + 1) / 2)
        model.take_in(batch)
    return float(torch.cat(ranks).reciprocal().mean())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events")
    parser.add_argument("cuts", type=int, nargs=2)
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()
    torch.manual_seed(0)
    events = pd.read_parquet(args.events).sort_values("time", kind="stable")
    src, dst = (torch.tensor(pd.factorize(events[end])[0]) for end in ("src", "dst"))
    dst += src.max() + 1
    model, candidates = TGN(src, dst, torch.tensor(events.time.to_numpy())), dst.unique()
    earlier, valid, test = torch.arange(len(events)).tensor_split(np.searchsorted(events.time, args.cuts).tolist())
    began = time.perf_counter()
    train(model, earlier, candidates, args.epochs)
    trained = time.perf_counter()
    figure = mean_reciprocal_rank(model, valid, test, candidates)
    print(f"{100 * figure:.1f} MRR, training {trained - began:.0f} s, ranking {time.perf_counter() - trained:.0f} s")


if __name__ == "__main__":
    main()
