"""The commands that write a model."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

import dhgeep
from dhgeep.cli.options import Data, Device, Metapaths, Preset, with_columns, with_settings
from dhgeep.cli.terminal import progress_bar, say
from dhgeep.errors import DivergenceError


@with_settings
@with_columns
def train(
    data: Data,
    out: Annotated[Path, typer.Option(help="The folder for the model.")] = Path("model"),
    target: Annotated[
        list[str] | None, typer.Option(help="A path that will be predicted, such as writes/^writes.")
    ] = None,
    metapath: Metapaths = None,
    until: Annotated[str | None, typer.Option(help="Leave out the events later than this time.")] = None,
    preset: Preset = None,
    device: Device = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the model in --out.")] = False,
    *,
    columns: dict[str, Any],
    settings: dict[str, Any],
) -> None:
    """Train a model on events."""
    from dhgeep.storage.folder import check_destination, is_model

    started = time.monotonic()
    check_destination(out, overwrite)
    graph, targets, described = dhgeep.load_data(data, **columns)
    model = dhgeep.DHGEEP(device=device, **described | ({"preset": preset} if preset else {}) | settings)
    graph = graph if until is None else graph.until(until)
    try:
        with progress_bar() as progress:
            model.fit(graph, target or targets, metapaths=metapath or (), progress=progress)
    except (DivergenceError, KeyboardInterrupt):
        if model.is_fitted and not is_model(out):
            model.save(out)
            say(f"saved the last good epoch to {out}")
        raise
    model.save(out, overwrite=overwrite)
    figures = [epoch.validation for epoch in model.fitted.curve if epoch.validation is not None]
    outcome = f"{len(model.fitted.curve)} epochs"
    if figures:
        outcome = (
            f"validation NDCG@10 by distance peaked at {max(figures):.3f} in epoch {figures.index(max(figures)) + 1}"
        )
    say(f"trained on {graph.num_events:,} events among {graph.num_nodes:,} nodes; {outcome}")
    say(f"saved to {out} after {time.monotonic() - started:.0f} s")
