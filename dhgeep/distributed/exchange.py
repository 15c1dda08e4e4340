"""Brings a step's rows from the ranks that hold them, and takes their gradients back."""

import torch
from torch import Tensor

from dhgeep._runtime.memory import empty
from dhgeep.distributed.group import Group


class RowExchange:
    """Between the ranks of a group. In a group of one, every row is at hand."""

    def __init__(self, rows: Tensor) -> None:
        self.local = rows  # the distinct rows of this rank's shard that any rank asked for

    def fetch(self, local_block: Tensor) -> Tensor:
        return local_block

    def deliver(self, grads: Tensor) -> Tensor:
        return grads


class AllToAllExchange(RowExchange):
    def __init__(self, rows: Tensor, table_rows: int, group: Group) -> None:
        """`rows` rise; any at the end that lie beyond the table are padding."""
        bounds, ones = group.bounds(table_rows), [1] * group.size
        wanted = torch.searchsorted(rows, rows.new_tensor(bounds)).diff()
        self.group, self.length = group, len(rows)
        self.wanted = wanted.tolist()
        self.offered = group.all_to_all(wanted, ones, ones).tolist()
        asked = group.all_to_all(rows[: sum(self.wanted)], self.wanted, self.offered) - bounds[group.rank]
        self.local, self.places = asked.unique(return_inverse=True)

    def fetch(self, local_block: Tensor) -> Tensor:
        block = empty((self.length, local_block.shape[1]), local_block.dtype, local_block.device)
        block[sum(self.wanted) :] = 0
        self.group.all_to_all(
            local_block.index_select(0, self.places), self.offered, self.wanted, block[: sum(self.wanted)]
        )
        return block

    def deliver(self, grads: Tensor) -> Tensor:
        arrived = self.group.all_to_all(grads[: sum(self.wanted)], self.wanted, self.offered)
        return grads.new_zeros((len(self.local), grads.shape[1])).index_add_(0, self.places, arrived)


def exchange_for(rows: Tensor, table_rows: int, group: Group) -> RowExchange:
    return RowExchange(rows) if group.size == 1 else AllToAllExchange(rows, table_rows, group)
