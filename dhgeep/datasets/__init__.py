"""Data by name: the paper's three data sets, and a simulated one."""

import logging

import pandas as pd

from dhgeep.datasets.demo import simulate
from dhgeep.datasets.thine import PUBLISHED, load_published, published_labels
from dhgeep.errors import InputError, listed
from dhgeep.graph.temporal import TemporalGraph

__all__ = ["NAMES", "labels", "load", "simulate"]

log = logging.getLogger("dhgeep")

NAMES = (*PUBLISHED, "demo")


def _check(name: str) -> None:
    if name not in NAMES:
        raise InputError(f"no data set {name!r}; choose from {listed(NAMES)}")


def load(name: str) -> TemporalGraph:
    _check(name)
    if name != "demo":
        return load_published(name)
    log.info("demo is simulated data: its authors, papers and conferences are not real")
    return simulate()[0]


def labels(name: str) -> pd.DataFrame:
    """The classes of some of a data set's nodes, as the columns node_type, id and label."""
    _check(name)
    return simulate()[1] if name == "demo" else published_labels(name)
