"""What is installed, and what the extension can do."""

import platform
from importlib.metadata import version

import numpy as np
import torch

from dhgeep import _C
from dhgeep._runtime.backend import dgl_version, import_dgl
from dhgeep._runtime.devices import cuda_obstacle
from dhgeep.errors import DhgeepError


def versions() -> dict[str, str]:
    libraries = {"torch": str(torch.__version__), "dgl": dgl_version(), "numpy": np.__version__}
    return {"dhgeep": version("dhgeep"), "python": platform.python_version()} | libraries


def info() -> dict[str, str]:
    found, obstacle = versions(), cuda_obstacle()
    try:
        import_dgl()
    except DhgeepError as error:
        found["dgl"] = str(error)
    return found | {
        "threads": str(torch.get_num_threads()) if _C.THREADED else "1 (built without OpenMP)",
        "instruction set": _C.INSTRUCTION_SET,
        "CUDA built": f"yes, with nvcc {_C.CUDA_VERSION}" if _C.CUDA_VERSION else "no",
        "GPU": f"none: {obstacle}" if obstacle else torch.cuda.get_device_name(),
    }
