"""Embeds the nodes of a graph of typed, timestamped events, and predicts how it evolves."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from dhgeep import datasets as datasets
    from dhgeep.errors import DhgeepError as DhgeepError
    from dhgeep.errors import InputError as InputError
    from dhgeep.evaluation.result import Evaluation as Evaluation
    from dhgeep.graph.backend import dgl as dgl
    from dhgeep.graph.columns import Columns as Columns
    from dhgeep.graph.temporal import TemporalGraph as TemporalGraph
    from dhgeep.inspection import inspect as inspect
    from dhgeep.model import DHGEEP as DHGEEP
    from dhgeep.nn.hawkes import HawkesIntensity as HawkesIntensity
    from dhgeep.ops.blocks import message_types as message_types
    from dhgeep.ops.blocks import past_blocks as past_blocks
    from dhgeep.ops.history import sample_history as sample_history
    from dhgeep.ops.walk import random_walk as random_walk
    from dhgeep.protocols.benchmark import evaluate_splits as evaluate_splits
    from dhgeep.protocols.chronological import evaluate as evaluate
    from dhgeep.protocols.paper import reproduce as reproduce
    from dhgeep.protocols.static import evaluate_classes as evaluate_classes
    from dhgeep.protocols.static import evaluate_links as evaluate_links
    from dhgeep.report.page import write_report as write_report
    from dhgeep.settings import Settings as Settings
    from dhgeep.sources import load_data as load_data
    from dhgeep.training.group import launched as launched
    from dhgeep.versions import info as info
    from dhgeep.workflows import Loss as Loss
    from dhgeep.workflows import Sampler as Sampler

# Imported on first use, so that `dhgeep --help` needs neither torch nor DGL.
_HOMES = {
    "Columns": "graph.columns",
    "DHGEEP": "model",
    "DhgeepError": "errors",
    "InputError": "errors",
    "Settings": "settings",
    "TemporalGraph": "graph.temporal",
    "evaluate": "protocols.chronological",
    "evaluate_splits": "protocols.benchmark",
    "evaluate_links": "protocols.static",
    "evaluate_classes": "protocols.static",
    "reproduce": "protocols.paper",
    "Evaluation": "evaluation.result",
    "Sampler": "workflows",
    "Loss": "workflows",
    "past_blocks": "ops.blocks",
    "message_types": "ops.blocks",
    "HawkesIntensity": "nn.hawkes",
    "inspect": "inspection",
    "write_report": "report.page",
    "launched": "training.group",
    "dgl": "graph.backend",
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
