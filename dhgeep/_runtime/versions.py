"""What is installed, and what the extension can do."""

import platform
from importlib.metadata import version

import numpy as np
import torch

from dhgeep import _C
from dhgeep._runtime.backend import dgl
from dhgeep._runtime.devices import cuda_obstacle


def versions() -> dict[str, str]:
    libraries = {library.__name__: str(library.__version__) for library in (torch, dgl, np)}
    return {"dhgeep": version("dhgeep"), "python": platform.python_version()} | libraries


def info() -> dict[str, str]:
    obstacle = cuda_obstacle()
    return versions() | {
        "threads": str(torch.get_num_threads()) if _C.THREADED else "1 (built without OpenMP)",
        "CUDA built": f"yes, with nvcc {_C.CUDA_VERSION}" if _C.CUDA_VERSION else "no",
        "GPU": f"none: {obstacle}" if obstacle else torch.cuda.get_device_name(),
    }
