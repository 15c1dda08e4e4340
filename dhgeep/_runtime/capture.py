"""Repeats a training step as a CUDA graph: launching its hundred small kernels one by one takes longer than they do."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor

from dhgeep._runtime.devices import is_out_of_gpu_memory


@cache
def _side_stream(gpu: torch.device, thread: int) -> torch.cuda.Stream:
    """The default stream cannot be captured. Each other one costs a cuBLAS workspace, so they are few."""
    return torch.cuda.Stream(gpu)


@contextmanager
def _aside(gpu: torch.device) -> Iterator[None]:
    own, side = torch.cuda.current_stream(gpu), _side_stream(gpu, threading.get_ident())
    side.wait_stream(own)
    with torch.cuda.stream(side):
        yield
    own.wait_stream(side)


class CapturedSteps:
    """A graph for each set of shapes that comes a second time. On the CPU, a step is simply called."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._pool: Any = None  # of memory, which its graphs share
        self._inputs: dict[tuple[Any, ...], list[Any]] = {}
        self._replays: dict[tuple[Any, ...], Callable[[], None] | None] = {}

    def run(self, step: Callable[..., None], *arguments: Any) -> None:
        """All that changes between steps must be among the arguments, whose tensors may come from the CPU. The step
        must leave its results in tensors that outlive it, and never make the host wait.
        """
        if self.device.type == "cpu":
            return step(*arguments)
        key = tuple(own.shape if isinstance(own, Tensor) else own for own in arguments)
        if (inputs := self._inputs.get(key)) is None:
            inputs = [own.to(self.device, copy=True) if isinstance(own, Tensor) else own for own in arguments]
            self._inputs[key] = inputs
            with _aside(self.device):  # torch sets up its libraries on first use, which a graph cannot hold
                return step(*inputs)
        for held, own in zip(inputs, arguments, strict=True):
            if isinstance(own, Tensor):
                held.copy_(own, non_blocking=True)
        if key not in self._replays:
            self._replays[key] = self._captured_if_possible(partial(step, *inputs))
        (self._replays[key] or partial(step, *inputs))()

    def _captured_if_possible(self, step: Callable[[], None]) -> Callable[[], None] | None:
        """What a graph can hold differs between versions of torch. A capture runs nothing, so none is half done."""
        try:
            return self._captured(step)
        except RuntimeError as error:
            if is_out_of_gpu_memory(error):
                raise
            reason = str(error.__context__ or error).partition("\n")[0]
            logging.getLogger("dhgeep").warning("training is slower, since a CUDA graph failed: %s", reason)
            return None

    def _captured(self, step: Callable[[], None]) -> Callable[[], None]:
        graph = torch.cuda.CUDAGraph()
        with _aside(self.device):
            # Relaxed, so that other threads and the garbage collector may use the GPU meanwhile.
            graph.capture_begin(self._pool, capture_error_mode="relaxed")
            try:
                step()
            finally:
                graph.capture_end()
        self._pool = graph.pool()
        return graph.replay
