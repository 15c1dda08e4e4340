"""What manifest.json holds, checked as it is read, and brought up from earlier formats."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveFloat, ValidationError, model_validator

from dhgeep.activity.rhythm import Rhythm
from dhgeep.embedding.schedule import Epoch
from dhgeep.graph.axis import MAX_STEPS, TimeAxis
from dhgeep.graph.schema import Relation
from dhgeep.io.clock import LIMIT, Clock
from dhgeep.io.columns import Reading
from dhgeep.io.nodes import NodeColumns
from dhgeep.io.numbers import MAX_DECIMALS
from dhgeep.io.zones import Zone
from dhgeep.links.gatherer import KINDS, EvidenceKind
from dhgeep.links.network import Size
from dhgeep.links.priors import PRIORS, Prior
from dhgeep.ops.evidence import Count, Limits
from dhgeep.settings import Settings
from dhgeep.signals.encoders import Kind


class SavedRelation(BaseModel):
    src_type: str
    name: str
    dst_type: str
    events: NonNegativeInt
    static: bool
    values: list[str] = []


class SavedHead(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    half_lives: tuple[PositiveFloat, PositiveFloat, PositiveFloat]
    limits: Limits
    evidence: list[EvidenceKind] = []
    nominees: dict[Literal["attributes", "vectors"], tuple[Count, Count, Count, NonNegativeInt]] = {}
    size: Size
    prior: Prior
    prior_weight: float
    network_weight: float
    held_out: dict[Literal["forecaster", "heuristic", "queries"], float]

    @model_validator(mode="after")
    def _in_range(self) -> "SavedHead":
        if self.prior not in PRIORS or self.limits.frontier > self.limits.budget:
            raise ValueError("the forecaster's prior or limits are out of range")
        if self.evidence != [kind for kind in KINDS if kind in self.evidence]:
            raise ValueError("the forecaster's kinds of evidence are out of order")
        return self


class SavedEncoder(BaseModel):
    node_type: str
    name: str
    kind: Kind
    terms: list[str]


class SavedForecaster(BaseModel):
    steps: list[str]
    shapes: Annotated[list[Annotated[str, Field(pattern=r"^[TtFf*]{1,4}$")]], Field(min_length=2, max_length=32)]
    metapaths: Annotated[dict[str, Annotated[list[str], Field(max_length=32)]], Field(min_length=1)]  # by target
    values: list[tuple[str, str]] = []  # relations and names
    attributes: list[SavedEncoder] = []
    vectors: dict[str, NonNegativeInt] | None = None  # how many nodes of each type have one
    period: SavedHead
    next: SavedHead


class SavedSurvival(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    shortest: Annotated[float, Field(ge=1, lt=LIMIT)]
    knots: Annotated[int, Field(ge=1, le=32)]
    rhythm: Rhythm
    rhythms: dict[str, Rhythm]  # by relation
    types: list[str]
    steps: list[str]
    values: list[tuple[str, str]]  # relations and names
    hidden: Annotated[int, Field(ge=1, le=1024)]

    @model_validator(mode="after")
    def _in_range(self) -> "SavedSurvival":
        for rhythm in (self.rhythm, *self.rhythms.values()):
            if abs(rhythm.anchor) >= 2 * LIMIT or not all(
                own.factors and min(own.period, *own.factors) > 0 for own in rhythm.cycles
            ):
                raise ValueError("a rhythm is out of range")
        return self


class Manifest(BaseModel):
    settings: Settings
    nodes: dict[str, NonNegativeInt]
    relations: list[SavedRelation]
    reverses: list[tuple[Relation, Relation]]
    clock: Clock
    axis: TimeAxis
    columns: list[Reading]
    attributes: list[tuple[str, str]] = []  # node types and names
    node_columns: list[NodeColumns] = []
    metapaths: list[str]
    targets: list[str]
    all_targets: bool = False
    forecaster: SavedForecaster | None = None
    survival: SavedSurvival | None = None
    forecasters: list[Any] = []  # of format 1, which are fitted anew
    own_intensity: bool
    curve: list[Epoch]

    @classmethod
    def of(cls, fields: dict[str, Any]) -> "Manifest":
        try:
            return cls(**_from_format_1(fields) if fields["format_version"] == 1 else fields)
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, ("manifest", *fault["loc"])))
            raise ValueError(f"{place}: {fault['msg'].removeprefix('Value error, ')}") from None

    @model_validator(mode="after")
    def _in_range(self) -> "Manifest":
        clock, axis = self.clock, self.axis
        if not 0 <= clock.decimals <= MAX_DECIMALS or (clock.pattern and (clock.unit != "s" or clock.decimals > 9)):
            raise ValueError("the clock is out of range")
        if clock.zone and not (Zone.named(clock.zone.name) if clock.zone.name else clock.zone.offsets):
            raise ValueError("the clock's zone is empty")
        lengths_fit = all(0 < length < 2 * LIMIT for length in (axis.width, axis.unit, axis.resolution))
        if not (lengths_fit and 0 < axis.steps <= MAX_STEPS and abs(axis.origin) < LIMIT):
            raise ValueError("the time axis is out of range")
        if any({"semantic", "node", "graph"} - set(epoch.losses) for epoch in self.curve):
            raise ValueError("the curve lacks a loss")
        return self


def _from_format_1(fields: dict[str, Any]) -> dict[str, Any]:
    """Its clock had one offset for all times, and it did not say whether the intensity was the user's."""
    clock = dict(fields["clock"])
    if (offset := clock.pop("utc_offset", None)) is not None:
        clock["zone"] = {"offsets": [(0, offset)]}
    readings: list[dict[str, Any]] = []
    for reading in fields["columns"]:
        inputs = (other["input"] for other in readings)
        same = (n for n in inputs if all(_of_one_file(reading, other) for other in readings if other["input"] == n))
        readings.append(reading | {"input": next(same, len(readings))})
    return {"own_intensity": False} | fields | {"clock": clock, "columns": readings}


def _of_one_file(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Format 1 kept only a file's name. One file gives two relations from other cells, or from other rows."""
    cells, other_cells = ([own.get(role) for role in ("src", "dst", "time")] for own in (one, other))
    are_other_rows = one.get("where") and other.get("where") and one["where"] != other["where"]
    is_dated = str(one.get("file"))[:1].isdecimal()  # as in buys/2024.csv and views/2024.csv
    return one.get("file") == other.get("file") and bool(cells != other_cells or (are_other_rows and not is_dated))
