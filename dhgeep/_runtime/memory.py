"""Buffers for the extension to fill, placed so that filling and reading them is fast."""

import math
import mmap
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import torch

from dhgeep._runtime.devices import CPU

_NUMPY_TYPES = {torch.int32: np.int32, torch.int64: np.int64, torch.float32: np.float32}
_CACHE_LINE = 64
_HUGE_PAGE = 1 << 21
_SPARE_BYTES = 256 << 20


class _Spares:
    """Keeps a few freed buffers for reuse: the system would clear new ones, which takes as long as filling them."""

    def __init__(self) -> None:
        self.most_bytes = _SPARE_BYTES
        self.free: deque[np.ndarray] = deque()

    def borrow(self, size: int) -> np.ndarray:
        with suppress(IndexError):  # another thread took the last
            for _ in range(len(self.free)):
                if size <= len(memory := self.free.popleft()) <= 2 * size:
                    return self._lend(memory)
                self.free.append(memory)
        return self._lend(np.empty(size + size // 16, np.uint8))

    def _lend(self, memory: np.ndarray) -> np.ndarray:
        lent = np.frombuffer(memory.data, np.uint8)  # views of it keep this array alive, not `memory`
        weakref.finalize(lent, self._take_back, memory).atexit = False
        return lent

    def _take_back(self, memory: np.ndarray) -> None:
        self.free.append(memory)
        self.trim(self.most_bytes)

    def trim(self, most_bytes: int) -> None:
        with suppress(IndexError):
            while sum(map(len, list(self.free))) > most_bytes:
                self.free.popleft()


_spares = _Spares()


def empty(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device = CPU) -> torch.Tensor:
    """Like torch.empty. Large CPU buffers come from NumPy, which asks for huge pages: fewer faults and misses."""
    size = math.prod(shape) * dtype.itemsize
    if device.type != "cpu" or size < 2 * _HUGE_PAGE:
        return torch.empty(shape, dtype=dtype, device=device)
    return _aligned(_spares.borrow(size + _CACHE_LINE), _CACHE_LINE, shape, dtype)


def huge_page_zeros(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device = CPU) -> torch.Tensor:
    """Zeros that will be read at random for a long time. On the CPU they lie wholly on huge pages."""
    size = math.prod(shape) * dtype.itemsize
    if device.type != "cpu" or size < _HUGE_PAGE // 8 or not hasattr(mmap, "MADV_HUGEPAGE"):
        return torch.zeros(shape, dtype=dtype, device=device)
    memory = mmap.mmap(-1, size + 2 * _HUGE_PAGE, flags=mmap.MAP_PRIVATE)
    with suppress(OSError):  # a kernel without them
        memory.madvise(mmap.MADV_HUGEPAGE)
    return _aligned(np.frombuffer(memory, np.uint8), _HUGE_PAGE, shape, dtype)


def _aligned(memory: np.ndarray, alignment: int, shape: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    start = -memory.ctypes.data % alignment
    return torch.from_numpy(
        memory[start:][: math.prod(shape) * dtype.itemsize].view(_NUMPY_TYPES[dtype]).reshape(shape)
    )


@contextmanager
def reusing_buffers() -> Iterator[None]:
    """For a loop whose steps need the same buffers, which would else be faulted in again at every step."""
    # glibc keeps freed blocks only once it has seen a larger one freed (mallopt(3), M_MMAP_THRESHOLD).
    np.empty(31 << 20, np.uint8)
    _spares.most_bytes = 3 * _SPARE_BYTES
    try:
        yield
    finally:
        _spares.most_bytes = _SPARE_BYTES
        _spares.trim(0)
