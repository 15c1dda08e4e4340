"""The extension. Each op's header in csrc/ gives its contract and shapes."""

from torch import Tensor

CUDA_VERSION: str | None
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
    seed: int,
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
    seed: int,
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
    rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    table: Tensor,
    moments: Tensor,
    /,
) -> None: ...
def localise(launch: Launch, arrays: list[Tensor], nodes: int, rows: Tensor, /) -> int: ...
def affinities(launch: Launch, queries: Tensor, table: Tensor, rows: Tensor, out: Tensor, /) -> None: ...
def top_columns(launch: Launch, scores: Tensor, columns: Tensor, /) -> None: ...
def event_weights(
    launch: Launch, times: Tensor, before: int, now: int, half_lives: list[float], out: Tensor, /
) -> None: ...
def build_ties(
    launch: Launch, index: Index, ties: tuple[Tensor, ...], arc: int, before: int, now: int, half_lives: list[float], /
) -> None: ...
def reach_scratch(budget: int, frontier: int, depth: int, paths: int, pool: int, /) -> int: ...
def reach(
    launch: Launch,
    index: Index,
    ties: tuple[Tensor, ...],
    trie: Tensor,
    depth: int,
    budget: int,
    frontier: int,
    repeats: int,
    sources: Tensor,
    given: Tensor,
    scratch: Tensor,
    candidates: Tensor,
    mass: Tensor,
    /,
) -> None: ...
