"""The candidates nearest to each source, in bounded memory."""

import torch
from torch import Tensor

from dhgeep import _C
from dhgeep._runtime.devices import batch_scale, launch

SCORES_AT_ONCE = 1 << 22
MARGIN = 8


def top_columns(scores: Tensor, k: int, windows: tuple[Tensor, Tensor, Tensor] | None = None) -> Tensor:
    """The columns of each row's k highest scores, highest first and ties in order; -1 once only -inf is left.

    With `windows` of after, until and times, a column counts only for the rows with `after < time <= until`.
    """
    columns = scores.new_empty((len(scores), k), dtype=torch.int32)
    _C.top_columns(launch(scores.device), scores, windows, columns)
    return columns


def affinities(queries: Tensor, table: Tensor, rows: Tensor) -> Tensor:
    """Equation 1 between `queries` [batch, dim] and `table[rows]`, for int32 `rows` [batch, k]; -inf at -1."""
    out = queries.new_empty(rows.shape)
    _C.affinities(launch(table.device), queries, table, rows, out)
    return out


def best_first(nodes: Tensor, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Each row's k best. Equal scores keep their order, and a score of -inf becomes the node -1."""
    order = top_columns(scores, min(k, scores.shape[1])).long()
    found, order = order >= 0, order.clamp(min=0)
    return nodes.gather(1, order).where(found, -1), scores.gather(1, order).where(found, -torch.inf)


class Nearest:
    def __init__(self, table: Tensor) -> None:
        self.table = table
        self.half_norms = table.square().sum(1) / 2

    def closeness(self, queries: Tensor, out: Tensor) -> Tensor:
        """Fills `out` [queries, rows] with values in the order of equation 1."""
        return torch.addmm(self.half_norms, queries, self.table.T, beta=-1, out=out)

    def __call__(self, queries: Tensor, k: int, excluded: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The k nearest rows and their affinities. `excluded` [2, n] lists pairs of a query and a row, by query.

        The rounding of a matrix product depends on the other queries, so it only draws up a shortlist.
        """
        width = min(k + MARGIN, len(self.table))
        shortlists = []
        at_once = max(32, SCORES_AT_ONCE * batch_scale(queries.device) // max(1, len(self.table)))
        buffer = queries.new_empty((min(at_once, len(queries)), len(self.table)))
        for first in range(0, max(1, len(queries)), at_once):
            part = queries[first : first + at_once]
            scores = self.closeness(part, buffer[: len(part)])
            if excluded is not None:
                begin, end = torch.searchsorted(excluded[0], excluded.new_tensor([first, first + at_once])).tolist()
                scores[excluded[0, begin:end] - first, excluded[1, begin:end]] = -torch.inf
            shortlists.append(top_columns(scores, width))
        shortlist = torch.cat(shortlists).sort(dim=1).values
        return best_first(shortlist, affinities(queries, self.table, shortlist), k)
