"""Embeds the nodes of a graph of typed, timestamped events, and predicts how it evolves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dhgeep import datasets as datasets
    from dhgeep.errors import DhgeepError as DhgeepError
    from dhgeep.errors import InputError as InputError
    from dhgeep.graph.columns import Columns as Columns
    from dhgeep.graph.temporal import TemporalGraph as TemporalGraph
    from dhgeep.model import DHGEEP as DHGEEP
    from dhgeep.ops.history import sample_history as sample_history
    from dhgeep.ops.walk import random_walk as random_walk
    from dhgeep.settings import Settings as Settings
    from dhgeep.sources import load_data as load_data
    from dhgeep.versions import info as info

# Imported on first use, so that `dhgeep --help` needs neither torch nor DGL.
_HOMES = {
    "Columns": "graph.columns",
    "DHGEEP": "model",
    "DhgeepError": "errors",
    "InputError": "errors",
    "Settings": "settings",
    "TemporalGraph": "graph.temporal",
    "info": "versions",
    "load_data": "sources",
    "random_walk": "ops.walk",
    "sample_history": "ops.history",
}
__all__ = [*_HOMES, "datasets"]


def __getattr__(name: str) -> Any:
    if name == "datasets":
        return import_module("dhgeep.datasets")
    if name == "__version__":
        return import_module("importlib.metadata").version("dhgeep")
    if name not in _HOMES:
        raise AttributeError(f"module 'dhgeep' has no attribute {name!r}")
    return getattr(import_module(f"dhgeep.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
