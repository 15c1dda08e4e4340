"""The device that a call into the extension runs on."""

import logging

import torch

from dhgeep import _C
from dhgeep.errors import InputError

CPU = torch.device("cpu")


def launch(device: torch.device = CPU) -> _C.Launch:
    """Torch's thread count, or its current stream on a GPU."""
    if device.type == "cpu":
        return _C.Launch(torch.get_num_threads(), -1, 0)
    stream = torch.cuda.current_stream(device)
    return _C.Launch(1, stream.device.index, stream.cuda_stream)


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
        obstacle = cuda_obstacle()
        if obstacle and torch.cuda.is_available():
            logging.getLogger("dhgeep").warning("there is a GPU, but the CPU is used: %s", obstacle)
        name = "cpu" if obstacle else "cuda"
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
