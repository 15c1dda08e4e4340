"""The extension. Each op's header in csrc/ gives its contract and shapes."""

from collections.abc import Sequence

from torch import Tensor

CUDA_VERSION: str | None
INSTRUCTION_SET: str
THREADED: bool
MAX_WALKS: int

class Launch:
    def __init__(self, threads: int, gpu: int, stream: int, /) -> None: ...

class Index:
    def __init__(self, arcs: Tensor, row_starts: Tensor, entries: Tensor, listed: list[list[int]], /) -> None: ...

def build_arc(
    launch: Launch,
    sources: Tensor,
    targets: Tensor,
    times: Tensor | None,
    first_target: int,
    first_entry: int,
    row_starts: Tensor,
    entries: Tensor,
    /,
) -> None: ...
def latest_events(launch: Launch, index: Index, before: int, starts: Tensor, slots: Tensor, /) -> None: ...
def walk(
    launch: Launch,
    index: Index,
    path: list[int],
    starts: Tensor,
    after: Tensor | None,
    before: Tensor,
    recency: int,
    seed: int,
    nodes: Tensor,
    edge_ids: Tensor | None,
    /,
) -> None: ...
def history(
    launch: Launch,
    index: Index,
    type_starts: Tensor,
    plan: Tensor,
    routes: Tensor,
    sources: Tensor,
    before: Tensor,
    keys: Tensor,
    unit: float,
    seed: Tensor,
    nodes: Tensor,
    ages: Tensor,
    chosen: Tensor,
    slots: Tensor | None,
    /,
) -> None: ...
def count(launch: Launch, index: Index, nodes: Tensor, before: Tensor, counts: Tensor, /) -> None: ...
def build_alias(launch: Launch, weights: Tensor, first: int, keep: Tensor, alias: Tensor, /) -> None: ...
def negatives(
    launch: Launch,
    type_starts: Tensor,
    keep: Tensor,
    alias: Tensor,
    sources: Tensor,
    targets: Tensor,
    keys: Tensor,
    seed: Tensor,
    candidates: Tensor,
    /,
) -> None: ...
def influence_forward(launch: Launch, inputs: tuple[Tensor, ...], base: Tensor, excitation: Tensor, /) -> None: ...
def influence_backward(
    launch: Launch,
    inputs: tuple[Tensor, ...],
    base_grad: Tensor,
    excitation_grad: Tensor,
    attention_grad: Tensor,
    block_grad: Tensor,
    delta_grad: Tensor,
    /,
) -> None: ...
def initial_rows(launch: Launch, first: int, scale: float, seed: int, table: Tensor, /) -> None: ...
def gather_rows(launch: Launch, rows: Tensor, table: Tensor, block: Tensor, /) -> None: ...
def adam_rows(
    launch: Launch,
    rows: Tensor,
    grads: Tensor,
    pace: Tensor,
    beta1: float,
    beta2: float,
    epsilon: float,
    table: Tensor,
    moments: Tensor,
    /,
) -> None: ...
def localise(launch: Launch, arrays: list[Tensor], nodes: int, rows: Tensor, /) -> int: ...
def affinities(launch: Launch, queries: Tensor, table: Tensor, rows: Tensor, out: Tensor, /) -> None: ...
def top_columns(
    launch: Launch, scores: Tensor, windows: tuple[Tensor, Tensor, Tensor] | None, columns: Tensor, /
) -> None: ...

class Timeline:
    def __init__(
        self,
        node_rows: Tensor,
        rows: Tensor,
        ties: Tensor,
        row_sums: Tensor,
        details: Tensor,
        moments: Tensor,
        half_lives: Sequence[float],
        /,
    ) -> None: ...

ArcEdges = tuple[Tensor, Tensor, Tensor | None, int, int]

def count_rows(launch: Launch, arcs: list[ArcEdges], counts: Tensor, /) -> None: ...
def build_timeline(
    launch: Launch,
    arcs: list[ArcEdges],
    node_starts: Tensor,
    salts: Tensor,
    neighbour_salts: Tensor,
    timeline: Timeline,
    /,
) -> None: ...
def build_boards(
    launch: Launch,
    nodes: Tensor,
    times: Tensor,
    ends: Tensor,
    salts: Tensor,
    half_lives: Sequence[float],
    boards: Tensor,
    /,
) -> None: ...
def window(
    launch: Launch, timeline: Timeline, nodes: Tensor, arcs: Tensor, after: Tensor, before: Tensor, spans: Tensor, /
) -> None: ...
def last_slot(
    launch: Launch,
    timeline: Timeline,
    nodes: Tensor,
    arcs: Tensor,
    before: Tensor,
    neighbours: Tensor | None,
    slots: Tensor,
    /,
) -> None: ...
def latest(launch: Launch, timeline: Timeline, nodes: Tensor, before: Tensor, slots: Tensor, /) -> None: ...
def tally(
    launch: Launch,
    timeline: Timeline,
    nodes: Tensor,
    arcs: Tensor,
    rows: Tensor,
    times: Tensor,
    counts: Tensor,
    ends: Tensor,
    /,
) -> None: ...
def sum_values(launch: Launch, timeline: Timeline, values: Tensor, sums: Tensor, /) -> None: ...
def evidence_scratch(sizes: Sequence[int], board_width: int, nodes: int, /) -> int: ...
def evidence(
    launch: Launch,
    timeline: Timeline,
    tables: tuple[Tensor, ...],
    sizes: Sequence[int],
    smoothing: float,
    queries: tuple[Tensor, ...],
    visits: tuple[Timeline, Tensor, Tensor] | None,
    given: Tensor,
    scratch: Tensor,
    outputs: tuple[Tensor, ...],
    /,
) -> None: ...
def compress(launch: Launch, scales: Tensor, values: Tensor, /) -> None: ...
