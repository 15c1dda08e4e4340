from . import datasets as datasets
from ._runtime.backend import dgl as dgl
from ._runtime.versions import info as info
from .datasets.description import load_data as load_data
from .distributed.launch import launched as launched
from .embedding.workflows import Loss as Loss
from .embedding.workflows import Sampler as Sampler
from .errors import DhgeepError as DhgeepError
from .errors import InputError as InputError
from .evaluation.benchmark import evaluate_splits as evaluate_splits
from .evaluation.chronological import evaluate as evaluate
from .evaluation.paper import reproduce as reproduce
from .evaluation.result import Evaluation as Evaluation
from .evaluation.static import evaluate_classes as evaluate_classes
from .evaluation.static import evaluate_links as evaluate_links
from .graph.temporal import TemporalGraph as TemporalGraph
from .io.columns import Columns as Columns
from .model import DHGEEP as DHGEEP
from .nn.hawkes import HawkesIntensity as HawkesIntensity
from .ops.blocks import message_types as message_types
from .ops.blocks import past_blocks as past_blocks
from .ops.history import sample_history as sample_history
from .ops.walk import random_walk as random_walk
from .report.inspection import inspect as inspect
from .report.page import write_report as write_report
from .settings import Settings as Settings

__version__: str
