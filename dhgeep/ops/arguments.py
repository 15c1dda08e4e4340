"""Checks of what users pass to the samplers."""

import operator
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor

from dhgeep._runtime.devices import named_device
from dhgeep.errors import InputError
from dhgeep.graph.index import as_tensor
from dhgeep.graph.temporal import TemporalGraph
from dhgeep.io.bounds import Times, to_ticks
from dhgeep.io.clock import LIMIT

Nodes: TypeAlias = Tensor | np.ndarray | Sequence[int]

MAX_OUTPUT = 2**31  # numbers that one call returns
MOST_ROWS = 200_000_000  # of a table in memory


def node_numbers(graph: TemporalGraph, node_type: str, nodes: Nodes) -> Tensor:
    """As int64 on the device they came on, once each is known to be a node of that type."""
    try:
        numbers = nodes if isinstance(nodes, Tensor) else torch.tensor(np.asarray(nodes))
    except TypeError:
        raise InputError(f"nodes must be numbers of {node_type} nodes; graph.find turns ids into them") from None
    numbers = torch.atleast_1d(numbers)
    if numbers.ndim != 1 or (len(numbers) and (numbers.is_floating_point() or numbers.dtype == torch.bool)):
        raise InputError(f"nodes must be a list of integers, got {numbers.dtype} of shape {list(numbers.shape)}")
    named_device(numbers.device)
    numbers, count = numbers.long().contiguous(), graph.counts[node_type]
    for extreme in torch.aminmax(numbers) if len(numbers) else ():
        if not 0 <= extreme < count:
            valid = f"the valid range is 0 to {count - 1}" if count else "the graph has none"
            raise InputError(f"there is no {node_type} node {int(extreme)}: {valid}")
    return numbers


def bounds(graph: TemporalGraph, times: Times | None, nodes: Tensor, name: str) -> Tensor:
    """One tick for each node, from one time or one for each. None is after every event."""
    if times is None:
        ticks = torch.tensor([LIMIT])
    elif (
        isinstance(times, Tensor)
        and times.dtype == torch.int64
        and graph.clock.decimals == 0
        and not graph.clock.pattern
    ):
        ticks = times  # already ticks, perhaps on the GPU
    else:
        ticks = as_tensor(to_ticks(graph.clock, times))
    if ticks.ndim > 1 or ticks.numel() not in (1, len(nodes)):
        raise InputError(f"{name} must be one time, or one for each of the {len(nodes)} nodes; got {ticks.numel()}")
    return ticks.to(nodes.device).expand(len(nodes)).contiguous()


def check_range(name: str, value: int, least: int, most: int) -> int:
    try:
        if least <= operator.index(value) <= most:
            return operator.index(value)
    except TypeError:
        pass
    raise InputError(f"{name} must be a whole number from {least} to {most:,}, got {value!r}")


def check_output(numbers: int) -> None:
    if numbers > MAX_OUTPUT:
        raise InputError(f"that asks for {numbers:,} numbers at once; the limit is {MAX_OUTPUT:,}, so ask in parts")


def check_rows(rows: int, remedy: str) -> None:
    if rows > MOST_ROWS:
        raise InputError(f"that is {rows:,} rows, and the limit in memory is {MOST_ROWS:,}: {remedy}")
