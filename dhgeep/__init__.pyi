from . import datasets as datasets
from .errors import DhgeepError as DhgeepError
from .errors import InputError as InputError
from .evaluation.result import Evaluation as Evaluation
from .graph.backend import dgl as dgl
from .graph.temporal import TemporalGraph as TemporalGraph
from .inspection import inspect as inspect
from .io.columns import Columns as Columns
from .model import DHGEEP as DHGEEP
from .nn.hawkes import HawkesIntensity as HawkesIntensity
from .ops.blocks import message_types as message_types
from .ops.blocks import past_blocks as past_blocks
from .ops.history import sample_history as sample_history
from .ops.walk import random_walk as random_walk
from .protocols.benchmark import evaluate_splits as evaluate_splits
from .protocols.chronological import evaluate as evaluate
from .protocols.paper import reproduce as reproduce
from .protocols.static import evaluate_classes as evaluate_classes
from .protocols.static import evaluate_links as evaluate_links
from .report.page import write_report as write_report
from .settings import Settings as Settings
from .sources import load_data as load_data
from .training.launch import launched as launched
from .versions import info as info
from .workflows import Loss as Loss
from .workflows import Sampler as Sampler

__version__: str
