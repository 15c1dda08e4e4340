"""The one place that imports DGL, on first use: pip cannot install it by itself from Python 3.13 on."""

import importlib.metadata
import importlib.util
import os
import platform
import shlex
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

import torch

from dhgeep.errors import DhgeepError

dgl: ModuleType  # by __getattr__


def _lacks_graphbolt() -> bool:
    """DGL 2.1 imports GraphBolt at once, but ships its library only for torch up to 2.2.1."""
    spec = importlib.util.find_spec("dgl")
    if spec is None or spec.origin is None:
        return False
    folder = Path(spec.origin).parent / "graphbolt"
    built_for_this_torch = f"*graphbolt_pytorch_{torch.__version__.split('+')[0]}.*"
    return any(folder.glob("*graphbolt_pytorch_*")) and not any(folder.glob(built_for_this_torch))


def dgl_version() -> str:
    return next((package.version for package in importlib.metadata.distributions(name="dgl")), "none")


def _install_command() -> str:
    if sys.version_info < (3, 13):
        return f"pip install --force-reinstall --no-deps dgl=={'2.1.0' if sys.version_info >= (3, 12) else '1.1.3'}"
    # Its library loads through ctypes, so the wheel for 3.11 runs on later versions. 2.1 needs a torch of its own time.
    folder = shlex.quote(sysconfig.get_path("platlib"))
    return f"pip install --upgrade --no-deps --python-version 3.11 --target {folder} dgl==1.1.3"


def import_dgl() -> ModuleType:
    try:
        return importlib.import_module("dgl")
    except Exception as error:
        raise DhgeepError(
            f"DGL does not import ({type(error).__name__}: {error}). Found dgl {dgl_version()}, torch "
            f"{torch.__version__} and Python {platform.python_version()}; try: {_install_command()}"
        ) from error


def __getattr__(name: str) -> ModuleType:
    if name != "dgl":
        raise AttributeError(name)
    return import_dgl()


# Now, so that the user's own `import dgl` works too.
os.environ.setdefault("DGLBACKEND", "pytorch")  # else DGL prints to stdout and writes to the home folder
if "dgl" not in sys.modules and _lacks_graphbolt():
    sys.modules["dgl.graphbolt"] = ModuleType("dgl.graphbolt")
