"""Embeds the nodes of a graph of typed, timestamped events, and predicts how it evolves."""

from importlib.metadata import version

import lazy_loader

# The public names are those of __init__.pyi. Each is imported on first use, so `dhgeep --help` needs no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
__version__ = version("dhgeep")
