"""The settings of a fit: one validated object, shared by the library, the CLI and the saved model."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dhgeep.errors import InputError, listed

Preset = Literal["default", "paper", "thine"]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    dim: int = Field(default=96, ge=1, le=4096, description="length of an embedding")
    epochs: int | None = Field(default=None, ge=1, description="passes over the events; with early stopping, the most")
    batch_size: int | None = Field(
        default=None, ge=1, le=65_536, description="examples in a step; by default 1/64 of all"
    )
    learning_rate: float = Field(default=0.007, gt=0, description="Adam's step size")
    walks: int = Field(default=4, ge=1, le=256, description="walks from a node along each meta-path")
    instances: int = Field(default=8, ge=0, le=256, description="n: meta-path instances kept; 0 turns history off")
    edges: int = Field(default=3, ge=1, le=32, description="z: edges kept of each instance")
    negatives: int = Field(default=10, ge=1, le=256, description="K: negative samples for each example")
    events_per_node: int = Field(
        default=100, ge=0, lt=2**31, description="s: a node trains on its latest s events; 0 is all"
    )
    node_dynamics: float = Field(default=0.1, ge=0, description="epsilon: weight of the node-dynamics loss")
    graph_dynamics: float = Field(default=0.1, ge=0, description="tau: weight of the graph-dynamics loss")
    step_width: float | str | None = Field(default=None, description="width of a time step, such as 7d")
    validation: float = Field(
        default=0.1, ge=0, le=0.5, description="latest share of events to stop early on; 0 never stops"
    )
    patience: int = Field(default=2, ge=1, description="epochs without a better validation figure before stopping")
    seed: int = Field(default=0, ge=0, lt=2**63, description="seed of every random choice")

    @property
    def bytes_a_node(self) -> int:
        """In training: its embedding and decay, Adam's two moments, and a copy from the best epoch."""
        return 4 * 4 * (self.dim + 1)

    @classmethod
    def of(cls, preset: str = "default", **changes: Any) -> "Settings":
        """A preset with some settings changed."""
        if preset not in PRESETS:
            raise InputError(f"no preset {preset!r}; choose from {listed(PRESETS)}")
        try:
            return cls(**PRESETS[preset] | changes)
        except ValidationError as error:
            raise InputError.from_validation(error, cls) from None


_SECTION_5_2: dict[str, Any] = {
    "dim": 100,
    "epochs": 100,
    "batch_size": 1000,
    "learning_rate": 0.001,
    "walks": 15,
    "instances": 25,
    "edges": 6,
    "negatives": 6,
    "events_per_node": 0,
    "validation": 0,
}
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "paper": _SECTION_5_2,
    "thine": _SECTION_5_2 | {"node_dynamics": 0, "graph_dynamics": 0},
}
