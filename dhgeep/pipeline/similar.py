"""The nodes of a type whose embeddings are most like each other's."""

import logging

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import normalize

from dhgeep.errors import listed
from dhgeep.io.cells import Ids
from dhgeep.ops.arguments import check_range, check_rows
from dhgeep.ops.nearest import Nearest
from dhgeep.pipeline.fitted import Fitted

log = logging.getLogger("dhgeep")


class Neighbourhood:
    """A node without events is left out: its embedding is still random."""

    def __init__(self, fitted: Fitted, node_type: str) -> None:
        self.graph, self.node_type = fitted.graph, node_type
        self.graph.schema.check_type(node_type)
        self.nodes = np.flatnonzero(self.graph.mentioned(self.graph.edges)[node_type])
        self.nearest = Nearest(normalize(fitted.embeddings[self.graph.rows[node_type]][self.nodes]))

    def of(self, ids: Ids | None, top: int) -> pd.DataFrame:
        graph, node_type, table = self.graph, self.node_type, self.nearest.table
        top = min(check_range("top", top, 1, 2**31 - 1), max(1, len(self.nodes)))
        asked = self.nodes if ids is None else pd.unique(graph.numbers(node_type, ids))
        if not (has_events := np.isin(asked, self.nodes)).all():
            lonely = listed(graph.id_column(node_type, asked[~has_events]), 3)
            log.warning("nothing is listed for %s: similarity is learned from events, and there are none", lonely)
        asked = asked[has_events]
        check_rows(len(asked) * top, "ask for fewer ids at a time")
        own = torch.from_numpy(self.nodes.searchsorted(asked)).to(table.device)
        itself = torch.stack([torch.arange(len(own), device=own.device), own])
        found, affinities = (tensor.cpu().numpy() for tensor in self.nearest(table[own], top, itself))
        rows, places = np.nonzero(found >= 0)
        nodes, others = asked[rows], self.nodes[found[rows, places]]
        columns = {"id": graph.id_column(node_type, nodes)} | graph.name_column("name", node_type, nodes)
        columns |= {"rank": places + 1, "similar": graph.id_column(node_type, others)}
        columns |= graph.name_column("similar_name", node_type, others)
        return pd.DataFrame(columns | {"score": 1 + affinities[rows, places] / 2}, copy=False)  # the cosine
