"""Small graphs, drawn as text or by Hypothesis."""

import os
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import strategies as st

from dhgeep import DHGEEP, TemporalGraph
from dhgeep._runtime.backend import dgl
from dhgeep._runtime.devices import cuda_obstacle

COLUMNS = ["src_type", "src", "relation", "dst_type", "dst", "time"]

QUICK = ["--dim", 4, "--epochs", 1, "--batch-size", 2000]
MEMORISING = {"dim": 48, "epochs": 6, "learning_rate": 0.05, "batch_size": 200, "device": "cpu"}
TYPES = {"src_type": "user", "dst_type": "item"}

needs_gpu = pytest.mark.skipif(cuda_obstacle() is not None, reason=f"needs a GPU: {cuda_obstacle()}")
needs_data = pytest.mark.skipif("DHGEEP_DATA" not in os.environ, reason="DHGEEP_DATA is not set")


def table(**relations):
    """table(buys="u0-i0@1 u0-i1@2"). A node's letters are its type; an edge without @ is static."""
    rows = [
        (src_type, src_type + src, name, dst_type, dst_type + dst, int(time) if time else None)
        for name, edges in relations.items()
        for src_type, src, dst_type, dst, time in re.findall(r"([a-z]+)(\d+)-([a-z]+)(\d+)(?:@(-?\d+))?", edges)
    ]
    return pd.DataFrame(rows, columns=COLUMNS, dtype=object).astype({"time": "Int64"})


def graph_of(**relations):
    return TemporalGraph.from_events(table(**relations))


def rows_of(graph):
    return sorted(map(tuple, graph.to_events().astype(object).to_numpy().tolist()), key=str)


def sizes(graph):
    return {relation.name: len(edges.src) for relation, edges in graph.edges.items()}


def quick(graph, targets=(), **options):
    """A model whose embeddings do not matter."""
    return DHGEEP(dim=4, epochs=1, batch_size=20_000, device="cpu").fit(graph, targets, **options)


def heterograph(edges, counts=None, idtype=torch.int64, field="time"):
    """From {edge type: (src, dst, times or None)}."""
    ends = {
        etype: (torch.tensor(src, dtype=idtype), torch.tensor(dst, dtype=idtype))
        for etype, (src, dst, _) in edges.items()
    }
    graph = dgl.heterograph(ends, counts, idtype=idtype)
    for etype, (_, _, times) in edges.items():
        if times is not None:
            graph.edges[etype].data[field] = torch.as_tensor(np.array(times, dtype=None if len(times) else np.int64))
    return graph


@st.composite
def graphs(draw):
    """Five nodes of each of two types, with ties in time, repeats, loops and a static relation."""
    edges = {}
    for etype in (("a", "r", "b"), ("a", "s", "a"), ("b", "static", "b")):
        rows = draw(
            st.lists(st.tuples(st.integers(0, 4), st.integers(0, 4), st.integers(-2, 6)), min_size=1, max_size=20)
        )
        src, dst, times = zip(*rows, strict=True)
        edges[etype] = (src, dst, None if etype[1] == "static" else times)
    return TemporalGraph.from_dgl(heterograph(edges, {"a": 5, "b": 5}))


def shop(events=3000, users=60, items=40, seed=0):
    """Users buy mostly within their group of items, over a year of Unix seconds."""
    rng = np.random.default_rng(seed)
    user = rng.integers(users, size=events)
    item = np.where(
        rng.random(events) < 0.9, user % 4 + 4 * rng.integers(items // 4, size=events), rng.integers(items, size=events)
    )
    time = np.sort(rng.integers(1_700_000_000, 1_731_536_000, events))
    columns = ["user", [f"u{u}" for u in user], "buys", "item", [f"i{i}" for i in item], time]
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)))


def noise(events=2400, nodes=150, steps=12, seed=0):
    """Links that nothing earlier foretells, so that only a look at them can rank them well."""
    users, items, times = np.random.default_rng(seed).integers([nodes, nodes, steps], size=(events, 3)).T
    return pd.DataFrame(dict(zip(COLUMNS, ["user", users, "buys", "item", items, times], strict=True)))


def python(*arguments, env=None, **options):
    """Runs a fresh interpreter."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=200, env=os.environ | (env or {}), **options)


def same_weights(one, other):
    one, other = one.fitted.weights, other.fitted.weights
    return one.keys() == other.keys() and all(torch.equal(one[name], other[name]) for name in one)
