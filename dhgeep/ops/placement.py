"""Chooses the device. A GPU is used only once it has given the CPU's results."""

import logging
from functools import cache

import torch

from dhgeep import _C
from dhgeep._runtime.devices import CPU, cuda_obstacle, is_out_of_gpu_memory, named_device
from dhgeep.errors import InputError
from dhgeep.ops.trial import differing_ops

# Events. Starting a GPU takes seconds, and a single query is quicker on the CPU.
FEWEST_TRAINED, FEWEST_ASKED = 100_000, 1_000_000


def gpu_fault(gpu: torch.device) -> str | None:
    """Why it cannot be used, with the remedy."""
    try:
        return _verdict(gpu)
    except Exception as error:  # not remembered, since memory may come free
        if is_out_of_gpu_memory(error):
            return "its memory is full; free some, or name another with cuda:N"
        reason = (str(error) or repr(error)).splitlines()[0]
        return f"{reason}; update the driver, or reinstall dhgeep with an nvcc older than {_C.CUDA_VERSION}"


@cache
def _verdict(gpu: torch.device) -> str | None:
    wrong = differing_ops(gpu)
    return f"its results differ from the CPU's in {', '.join(wrong)}" if wrong else None


def choose_device(name: str | torch.device, is_small: bool = False) -> torch.device:
    """`auto` is the current GPU if it works and the job is not small, and else the CPU."""
    if name != "auto":
        device = named_device(name)
        if device != CPU and (fault := gpu_fault(device)):
            raise InputError(f"cannot use {name}: {fault}")
        return device
    if is_small or not torch.cuda.is_available():
        return CPU
    if fault := cuda_obstacle() or gpu_fault(named_device("cuda")):
        logging.getLogger("dhgeep").warning("there is a GPU, but the CPU is used: %s", fault)
        return CPU
    return named_device("cuda")
