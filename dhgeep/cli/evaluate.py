"""The commands that measure."""

import json as json_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

import dhgeep
from dhgeep.cli.options import (
    DataArgument,
    Device,
    Json,
    Metapaths,
    Preset,
    model_arguments,
    with_columns,
    with_settings,
)
from dhgeep.cli.terminal import in_percent, print_table, progress_bar, wrap
from dhgeep.errors import InputError
from dhgeep.io.columns import FORMAT_OPTIONS

if TYPE_CHECKING:
    import pandas as pd

    from dhgeep.evaluation.result import Evaluation


@with_settings
@with_columns
def evaluate(
    data: DataArgument,
    target: Annotated[str | None, typer.Option(help="The path to predict, such as writes/^writes.")] = None,
    cut: Annotated[str | None, typer.Option(help="The time at which the test period starts.")] = None,
    test_share: Annotated[float | None, typer.Option(help="Or its share of the events.", show_default="0.2")] = None,
    k: Annotated[list[int] | None, typer.Option("--k", help="A length of list to measure.", show_default="10")] = None,
    min_partners: Annotated[int | None, typer.Option(help="Only ask sources with this many later partners.")] = None,
    max_sources: Annotated[int | None, typer.Option(help="Ask a sample of sources.", show_default="5000")] = None,
    rolling: Annotated[bool, typer.Option("--rolling", help="Replay the test period: predict, then update.")] = False,
    steps: Annotated[
        int | None, typer.Option(help="In how many steps: by default 5, or with --test one for each time.")
    ] = None,
    scorer: Annotated[list[str] | None, typer.Option(help="forecaster or distance; by default both.")] = None,
    seeds: Annotated[int, typer.Option(min=1, max=1000, help="How many seeds to train with, from --seed on.")] = 1,
    valid: Annotated[
        Path | None, typer.Option(help="A benchmark's validation events; DATA is its training file.")
    ] = None,
    test: Annotated[Path | None, typer.Option(help="A benchmark's test events.")] = None,
    test_negatives: Annotated[Path | None, typer.Option(help="A benchmark's negatives, as an event table.")] = None,
    negatives_per: Annotated[
        str | None, typer.Option(help="They list rivals for each event, or source; by default their lengths tell.")
    ] = None,
    static: Annotated[bool, typer.Option("--static", help="Predict links hidden at random, not later ones.")] = False,
    labels: Annotated[Path | None, typer.Option(help="Classify nodes: a table of node_type, id and label.")] = None,
    json: Json = False,
    metapath: Metapaths = None,
    preset: Preset = None,
    device: Device = "auto",
    *,
    columns: dict[str, Any],
    settings: dict[str, Any],
) -> None:
    """Measure the model on held-out events, beside simple baselines."""
    usual_steps = "each" if test else 5
    ranking = _given(scorers=scorer, rolling=(usual_steps if steps is None else steps) if rolling else None)
    split = _given(cut=cut, test_share=test_share, k=k, min_partners=min_partners, max_sources=max_sources)
    if sum(map(bool, (test, static, labels, split))) > 1 or (ranking and (static or labels)) or (cut and test_share):
        raise InputError("choose one protocol: --cut or --test-share with their options, --test, --static or --labels")
    if (valid or test_negatives) and not test:
        raise InputError("--valid and --test-negatives go with --test")
    if negatives_per and not test_negatives:
        raise InputError("--negatives-per goes with --test-negatives")
    if target and (test or labels):
        raise InputError("--test and --labels take no --target")

    graph, targets, described = dhgeep.load_data(data, **columns)
    arguments = model_arguments(described, preset, device, settings)
    first_seed = arguments.get("seed", 0)
    with progress_bar() as progress:
        arguments |= {"seeds": range(first_seed, first_seed + seeds), "metapaths": metapath or (), "progress": progress}
        if labels:
            result = dhgeep.evaluate_classes(graph, labels, **arguments)
        elif test:
            like, written = dhgeep.TemporalGraph.like, {n: v for n, v in columns.items() if n in FORMAT_OPTIONS}
            earlier, rivals = (like(graph, file, **written) if file else None for file in (valid, test_negatives))
            later = like(graph, test, **written)
            result = dhgeep.evaluate_splits(
                graph, earlier, later, rivals, negatives_per=negatives_per, **ranking, **arguments
            )
        elif static:
            result = dhgeep.evaluate_links(graph, target or graph.only_target(targets), **arguments)
        else:
            result = dhgeep.evaluate(graph, target or graph.only_target(targets), **split, **ranking, **arguments)
    (_print_seeds if labels or static else _print_evaluation)(result, json)


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _print_seeds(table: "pd.DataFrame", json: bool) -> None:
    if json:
        print(table.to_json(orient="records", indent=1))
    else:
        print_table(in_percent(table), "in percent")


def _print_evaluation(result: "Evaluation", json: bool) -> None:
    if json:
        print(result.to_json())
        return
    facts = result.facts
    wrap(
        f"Trained on {facts['history_events']:,} events before {facts['cut']}; tested on {facts['test_events']:,}"
        + (f" in {facts['steps']} steps" if facts["steps"] > 1 else "")
        + f". {facts['unseen_share']:.0%} of the test links involve a node that training never saw. "
        "Figures are in percent, give or take half of a 95% interval."
    )
    for links, rows in result.table.groupby("links", sort=False):
        cells = rows.assign(cell=[f"{100 * r.value:.1f} ±{50 * (r.high - r.low):.1f}" for r in rows.itertuples()])
        table = cells.pivot_table("cell", "scorer", "metric", "first", sort=False).reset_index()
        print_table(table, f"{links} links, {rows.queries.iloc[0]:,} queries")
    wrap(result.verdict)


def reproduce(
    data: Annotated[str, typer.Argument(help="aminer, dblp or yelp.")],
    epochs: Annotated[int, typer.Option(help="Epochs with the paper's settings.")] = 100,
    seed: int = 0,
    json: Json = False,
    device: Device = "auto",
) -> None:
    """Print the paper's tables beside our figures."""
    from dhgeep.evaluation.paper import DEPARTURES

    with progress_bar() as progress:
        figures = dhgeep.reproduce(data, epochs=epochs, seed=seed, device=device, progress=progress)
    if json:
        results = json_module.loads(figures.to_json(orient="records"))
        print(json_module.dumps({"data": data, "seed": seed, "departures": DEPARTURES, "results": results}, indent=1))
        return
    for title, rows in figures.groupby("table", sort=False):
        print_table(rows.drop(columns="table").dropna(axis=1, how="all"), f"Table {title}")
    wrap(
        f"stopped: the paper's settings, stopped on validation data. fixed: all {epochs} epochs of them. "
        "default: our default settings."
    )
    wrap(DEPARTURES)
