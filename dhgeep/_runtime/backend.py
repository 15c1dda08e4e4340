"""The one place that imports DGL."""

import importlib.metadata
import importlib.util
import os
import platform
import sys
from pathlib import Path
from types import ModuleType

import torch

from dhgeep.errors import DhgeepError


def _lacks_graphbolt() -> bool:
    """DGL 2.1 imports GraphBolt at once, but ships its library only for torch up to 2.2.1."""
    spec = importlib.util.find_spec("dgl")
    if spec is None or spec.origin is None:
        return False
    folder = Path(spec.origin).parent / "graphbolt"
    built_for_this_torch = f"*graphbolt_pytorch_{torch.__version__.split('+')[0]}.*"
    return any(folder.glob("*graphbolt_pytorch_*")) and not any(folder.glob(built_for_this_torch))


def _import_dgl() -> ModuleType:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # else DGL prints to stdout and writes to the home folder
    try:
        if "dgl" not in sys.modules and _lacks_graphbolt():
            sys.modules["dgl.graphbolt"] = ModuleType("dgl.graphbolt")
        return importlib.import_module("dgl")
    except Exception as error:
        found = next((package.version for package in importlib.metadata.distributions(name="dgl")), "none")
        wanted = "2.1.0" if sys.version_info >= (3, 12) else "1.1.3"
        raise DhgeepError(
            f"DGL does not import ({type(error).__name__}: {error}). Found dgl {found}, torch "
            f"{torch.__version__} and Python {platform.python_version()}; "
            f"try: pip install --force-reinstall --no-deps dgl=={wanted}"
        ) from error


dgl = _import_dgl()
