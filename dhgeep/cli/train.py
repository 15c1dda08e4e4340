"""The commands that write a model."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dhgeep
from dhgeep.cli.options import (
    DataArgument,
    Device,
    Metapaths,
    Model,
    Preset,
    model_arguments,
    with_columns,
    with_settings,
)
from dhgeep.cli.terminal import progress_bar, say
from dhgeep.errors import DivergenceError, InputError, listed

if TYPE_CHECKING:
    from dhgeep.pipeline.fitted import Fitted

NewFolder = Annotated[Path | None, typer.Option(help="A new folder; by default the model is changed in place.")]
OverwriteOut = Annotated[bool, typer.Option("--overwrite", help="Replace another model in --out.")]


@with_settings
@with_columns
def train(
    data: DataArgument,
    out: Annotated[Path, typer.Option(help="The folder for the model.")] = Path("model"),
    target: Annotated[list[str] | None, typer.Option(help="A path to forecast, such as writes/^writes.")] = None,
    all_targets: Annotated[
        bool, typer.Option("--all-targets", help="Forecast every timed relation, in both directions.")
    ] = False,
    metapath: Metapaths = None,
    until: Annotated[str | None, typer.Option(help="Leave out the events later than this time.")] = None,
    preset: Preset = None,
    device: Device = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the model in --out.")] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Continue the training that was cut short there.")] = False,
    checkpoint_every: Annotated[float, typer.Option(min=0, help="Seconds between checkpoints.")] = 10,
    *,
    columns: dict[str, Any],
    settings: dict[str, Any],
) -> None:
    """Train a model on events."""
    from dhgeep.distributed.launch import launched, was_restarted
    from dhgeep.embedding.checkpoint import remove_checkpoints
    from dhgeep.storage.folder import CHECKPOINTS, check_destination, has_checkpoints, is_model, sole_writer

    if target and all_targets:
        raise InputError("give --target or --all-targets, but not both")
    started, resume = time.monotonic(), resume or was_restarted(out / CHECKPOINTS)
    with launched(device) as group:
        group.on_leader(lambda: check_destination(out, overwrite or resume))
        graph, targets, described = dhgeep.load_data(data, **columns)
        model = dhgeep.DHGEEP(**model_arguments(described, preset, group.device, settings))
        graph = graph if until is None else graph.until(until)
        paths = [] if all_targets else graph.schema.paths(target or targets)
        metapaths = graph.schema.paths(metapath or ())
        if resume and not overwrite and group.on_leader(lambda: is_model(out) and not has_checkpoints(out)):
            fitted = dhgeep.DHGEEP.load(out, device="cpu").fitted
            if not fitted.came_from(graph, model.settings, metapaths, None if all_targets else paths):
                raise InputError(f"{out} holds a finished model of another run; replace it with --overwrite")
            say(f"{out} is finished: there is nothing to resume")
            return
        try:
            with progress_bar() as progress:
                saving: dict[str, Any] = {
                    "checkpoints": out / CHECKPOINTS,
                    "checkpoint_every": checkpoint_every,
                    "resume": resume,
                }
                model.fit(
                    graph, paths, all_targets=all_targets, metapaths=metapaths, group=group, progress=progress, **saving
                )
        except (DivergenceError, KeyboardInterrupt) as error:
            if model.is_fitted and not is_model(out):
                model.save(out, overwrite=True)
                say(f"saved the last good epoch to {out}")
            if isinstance(error, KeyboardInterrupt):
                say("interrupted; the same command with --resume goes on from the last checkpoint")
            elif group.leads:
                remove_checkpoints(out / CHECKPOINTS)
                with suppress(OSError):
                    out.rmdir()  # if nothing was saved
            raise
        if group.leads:
            with sole_writer(out):
                if is_model(out) and not (overwrite or resume):
                    raise InputError(f"another run has saved a model to {out} meanwhile; replace it with --overwrite")
                model.save(out, overwrite=True)
            remove_checkpoints(out / CHECKPOINTS)
            _summarise(model.fitted)
            say(f"saved to {out} after {time.monotonic() - started:.0f} s")


def _summarise(fitted: "Fitted") -> None:
    from dhgeep.links.plan import WORDS

    figures = [epoch.validation for epoch in fitted.curve if epoch.validation is not None]
    epochs = f"best at epoch {figures.index(max(figures)) + 1}" if figures else f"{len(fitted.curve)} epochs"
    say(f"embedded {fitted.graph.num_nodes:,} nodes from {fitted.graph.num_events:,} events ({epochs})")
    if fitted.forecaster is None:
        return
    names = listed(map(fitted.graph.schema.spell, fitted.forecaster.plan.targets), 3)
    for look_ahead, head in fitted.forecaster.heads.items():
        outcome = "too few links to hold any out" + ("" if head.blend.network_weight else "; a heuristic ranks")
        if held_out := head.held_out:
            outcome = (
                f"held-out NDCG@10 {held_out['forecaster']:.3f}, against {held_out['heuristic']:.3f} for the best "
                f"heuristic ({held_out['queries']:,.0f} queries)"
            )
        evidence = f"; with {listed(head.outfit.kinds)}" if head.outfit.kinds and head.blend.network_weight else ""
        say(f"{'all targets' if fitted.all_targets else names}, {WORDS[look_ahead]}: {outcome}{evidence}")


@with_columns
def update(
    model: Model,
    events: Annotated[
        list[Path] | None,
        typer.Argument(help="Files or folders like those that the model was trained on, or a TOML file."),
    ] = None,
    nodes: Annotated[list[Path] | None, typer.Option(help="A table of new or changed attributes.")] = None,
    out: NewFolder = None,
    overwrite: OverwriteOut = False,
    device: Device = "auto",
    *,
    columns: dict[str, Any],
) -> None:
    """Take in new events, nodes and attributes, without training again. Column options say what differs."""
    if not (events or nodes):
        raise InputError("name a file of events, or one of attributes")
    with _changing(model, out, overwrite) as in_place:
        loaded = dhgeep.DHGEEP.load(model, device=device)
        before = loaded.fitted
        if loaded.update(events, nodes=nodes, **columns).fitted is not before or not in_place:
            loaded.save(out or model, overwrite=in_place or overwrite)


@with_columns
def forget(
    model: Model,
    node_type: Annotated[str | None, typer.Argument(help="The type of the nodes, such as customer.")] = None,
    ids: Annotated[Path | None, typer.Option(help="The nodes to remove: a file with one id a line.")] = None,
    events: Annotated[list[Path] | None, typer.Option(help="Instead, a file of events to take back.")] = None,
    unknown: Annotated[str, typer.Option(help="For an id that the model lacks: error, or skip.")] = "error",
    out: NewFolder = None,
    overwrite: OverwriteOut = False,
    *,
    columns: dict[str, Any],
) -> None:
    """Remove nodes with all their data, or take back a file. Column options say how --events differs."""
    from dhgeep.io.tables import read_lines
    from dhgeep.storage.folder import remove_leftovers

    if bool(node_type) != bool(ids) or bool(ids) == bool(events):
        raise InputError("give NODE_TYPE with --ids FILE, or else --events FILE")
    with _changing(model, out, overwrite) as in_place:
        loaded = dhgeep.DHGEEP.load(model, device="cpu")
        if in_place:
            remove_leftovers(model)  # an erasure that was cut short may have left the earlier files
        loaded.forget(node_type, read_lines(ids) if ids else None, events=events or None, unknown=unknown, **columns)
        loaded.save(out or model, overwrite=in_place or overwrite)
    if not in_place:
        say(f"saved to {out}; {model} still holds everything")


@contextmanager
def _changing(model: Path, out: Path | None, overwrite: bool) -> Iterator[bool]:
    """Yields whether the model is changed in place, which other writers then wait for."""
    from dhgeep.storage.folder import check_destination, is_model, sole_writer

    in_place = out is None or (out.exists() and model.exists() and out.samefile(model))
    if out and not in_place:
        check_destination(out, overwrite)
    with sole_writer(model) if in_place and is_model(model) else nullcontext():
        yield in_place
