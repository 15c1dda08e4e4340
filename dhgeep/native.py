"""What every call into the extension needs: where it runs, and memory for its results."""

import hashlib
import math
import mmap
import weakref
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
import torch

from dhgeep import _C
from dhgeep.errors import InputError

CPU = torch.device("cpu")
_NUMPY_TYPES = {torch.int32: np.int32, torch.int64: np.int64, torch.float32: np.float32}
_CACHE_LINE = 64
_HUGE_PAGE = 1 << 21


def launch(device: torch.device = CPU) -> _C.Launch:
    """Torch's thread count, or its current stream on a GPU."""
    if device.type == "cpu":
        return _C.Launch(torch.get_num_threads(), -1, 0)
    stream = torch.cuda.current_stream(device)
    return _C.Launch(1, stream.device.index, stream.cuda_stream)


class _Spares:
    """Keeps a few freed buffers for reuse: the system would clear new ones, which takes as long as filling them."""

    MOST_BYTES = 256 << 20

    def __init__(self) -> None:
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
        with suppress(IndexError):
            while sum(map(len, list(self.free))) > self.MOST_BYTES:
                self.free.popleft()


_spares = _Spares()


def empty(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device = CPU) -> torch.Tensor:
    """Like torch.empty. Large CPU buffers come from NumPy, which asks for huge pages: fewer faults and misses."""
    size = math.prod(shape) * dtype.itemsize
    if device.type != "cpu" or size < 2 * _HUGE_PAGE:
        return torch.empty(shape, dtype=dtype, device=device)
    return _aligned(_spares.borrow(size + _CACHE_LINE), _CACHE_LINE, shape, dtype)


def lasting(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device = CPU) -> torch.Tensor:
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


def keep_freed_memory() -> None:
    """glibc returns large freed blocks to the system, to be faulted in again at every step, until it has seen
    a larger one freed (mallopt(3), M_MMAP_THRESHOLD). This shows it one of nearly the largest size that counts.
    """
    np.empty(31 << 20, np.uint8)


def derive_seed(seed: int, *purpose: object) -> int:
    """An independent 63-bit seed for each purpose, such as ("negatives", epoch)."""
    digest = hashlib.blake2b(repr((int(seed), *purpose)).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """For a module's first weights. The user's own random stream is left where it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def cuda_obstacle() -> str | None:
    """Why the GPU cannot be used, with the remedy; None if it can."""
    if not torch.backends.cuda.is_built():
        return "this torch has no CUDA support; install a CUDA build of torch"
    if not torch.cuda.is_available():
        return "torch finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES"
    if _C.CUDA_VERSION is None:
        return "dhgeep was built without CUDA; reinstall it with nvcc on the PATH"
    try:
        probe = torch.empty(1, 1, device="cuda")
        _C.initial_rows(launch(probe.device), 0, 1.0, 0, probe)
    except RuntimeError as error:
        return f"{error}; update the driver, or reinstall dhgeep with an nvcc older than {_C.CUDA_VERSION}"
    return None


def choose_device(name: str | torch.device) -> torch.device:
    """`auto` is CUDA where it works, else the CPU."""
    if name == "auto":
        name = "cpu" if cuda_obstacle() else "cuda"
    try:
        device = torch.device(name)
    except RuntimeError:
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise InputError(f"device must be auto, cpu, cuda or cuda:N, got {name!r}")
    if device.type == "cpu":
        return CPU
    if obstacle := cuda_obstacle():
        raise InputError(f"cannot use {name}: {obstacle}")
    number = torch.cuda.current_device() if device.index is None else device.index
    if number >= torch.cuda.device_count():
        raise InputError(f"cannot use {name}: there are {torch.cuda.device_count()} GPUs, numbered from 0")
    return torch.device("cuda", number)
