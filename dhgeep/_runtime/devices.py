"""The device that a call into the extension runs on."""

from functools import cache

import torch

from dhgeep import _C
from dhgeep.errors import InputError

CPU = torch.device("cpu")
MOST_BATCH_SCALE, BYTES_A_SCALE = 32, 1 << 29


def launch(device: torch.device = CPU) -> _C.Launch:
    """Torch's thread count, or its current stream on a GPU."""
    if device.type == "cpu":
        return _C.Launch(torch.get_num_threads(), -1, 0)
    stream = torch.cuda.current_stream(device)
    return _C.Launch(1, stream.device.index, stream.cuda_stream)


@cache
def batch_scale(device: torch.device) -> int:
    """A batch that suits a CPU's cache leaves a GPU idle, so there it is so many times larger."""
    if device.type == "cpu":
        return 1
    return min(MOST_BATCH_SCALE, 1 + torch.cuda.mem_get_info(device)[1] // BYTES_A_SCALE)


def spare_bytes(gpu: torch.device) -> int:
    """What is free, with what torch keeps for reuse."""
    return torch.cuda.mem_get_info(gpu)[0] + torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)


def cuda_obstacle() -> str | None:
    """Why no GPU can be used, with the remedy. It opens no context."""
    if not torch.backends.cuda.is_built():
        return "this torch has no CUDA support; install a CUDA build of torch"
    if not torch.cuda.is_available():
        return "torch finds no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES"
    if _C.CUDA_VERSION is None:
        return "dhgeep was built without CUDA; reinstall it with nvcc on the PATH"
    return None


def is_out_of_gpu_memory(error: BaseException) -> bool:
    """Only torch's allocator has a class for it."""
    signs = ("CUDA out of memory", "CUDA error: out of memory", "CUDA: out of memory", "_STATUS_ALLOC_FAILED")
    return isinstance(error, RuntimeError) and any(sign in str(error) for sign in signs)


def named_device(name: str | torch.device) -> torch.device:
    """The CPU, or a GPU that exists, with its number."""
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
