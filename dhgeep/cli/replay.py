"""The command that watches a model on later events."""

import json as json_module
from pathlib import Path
from typing import Annotated, Any

import typer

import dhgeep
from dhgeep.cli.options import Device, Exact, Json, Model, NewOnly, with_columns
from dhgeep.cli.terminal import in_percent, print_table, progress_bar
from dhgeep.errors import InputError


@with_columns
def replay(
    model: Model,
    events: Annotated[list[Path], typer.Argument(help="Later events, like those that the model was trained on.")],
    target: Annotated[str | None, typer.Option(help="The path to predict; by default all of the model's.")] = None,
    out: Annotated[Path | None, typer.Option(help="A file for each event's rank and surprise.")] = None,
    lists: Annotated[Path | None, typer.Option(help="A file for what was predicted at each query.")] = None,
    top: Annotated[int | None, typer.Option(help="The length of those lists.", show_default="10")] = None,
    new_only: NewOnly = False,
    json: Json = False,
    exact: Exact = False,
    device: Device = "auto",
    *,
    columns: dict[str, Any],
) -> None:
    """Predict each later event before seeing it, beside simple baselines. The model stays as it is."""
    from dhgeep.storage.results import check_output, write_results

    if top is not None and not lists:
        raise InputError("--top goes with --lists")
    if out and lists and out.resolve() == lists.resolve():
        raise InputError("--out and --lists need a file each")
    for file in (out, lists):
        check_output(file, model, *events)
    with progress_bar() as progress:
        loaded = dhgeep.DHGEEP.load(model, device=device)
        result = loaded.replay(events, target, new_only=new_only, progress=progress, **columns)
        if lists:
            write_results(result.list_batches(10 if top is None else top), lists, exact=exact)
        if out:
            write_results([result.events], out, exact=exact)
        metrics, facts = result.metrics, result.facts
    if json:
        print(json_module.dumps(facts | {"results": metrics.to_dict("records")}, indent=1))
    else:
        title = "Ranks of {answers:,} answers from {first} to {last}, in percent".format(**facts)
        print_table(
            in_percent(metrics),
            title + ("; {unranked:,} were no candidates".format(**facts) if facts["unranked"] else ""),
        )
