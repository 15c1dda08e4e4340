"""The commands that ask a model."""

import json as json_module
from collections import deque
from pathlib import Path
from typing import Annotated, Any

import typer

import dhgeep
from dhgeep.cli.options import At, Device, Exact, Json, Model, NewOnly, Next, Out, Target, with_columns
from dhgeep.cli.terminal import print_table, say, show
from dhgeep.errors import InputError


@with_columns
def predict(
    model: Model,
    target: Target = None,
    sources: Annotated[Path | None, typer.Option(help="A file with one id a line; by default every node.")] = None,
    top: Annotated[int, typer.Option(help="How many candidates to list for each source.")] = 10,
    new_only: NewOnly = False,
    scorer: Annotated[str, typer.Option(help="forecaster, or the paper's distance.")] = "forecaster",
    candidates: Annotated[Path | None, typer.Option(help="Rank only these: a file with one id a line.")] = None,
    pairs: Annotated[Path | None, typer.Option(help="Score these instead: a table of src and dst.")] = None,
    at: At = None,
    next: Next = False,
    history: Annotated[
        list[Path] | None, typer.Option(help="A few events of visitors, known or not: rank their next events.")
    ] = None,
    horizon: Annotated[str | None, typer.Option(help="Add the chance of each link within this, such as 7d.")] = None,
    unknown: Annotated[str, typer.Option(help="For a source never seen: error, or the popular choices.")] = "error",
    out: Out = None,
    exact: Exact = False,
    device: Device = "auto",
    *,
    columns: dict[str, Any],
) -> None:
    """Rank who each source links to next. Column options say how --history differs from the model's events."""
    from dhgeep.distributed.launch import launched
    from dhgeep.io.tables import read_lines
    from dhgeep.storage.results import check_output, write_results

    if pairs and (sources or candidates or new_only or unknown != "error"):
        raise InputError("--pairs takes no --sources, --candidates, --new-only or --unknown")
    with launched(device) as group:
        group.on_leader(lambda: check_output(out, model, sources, candidates, pairs, *history or ()))
        loaded = dhgeep.DHGEEP.load(model, device=group.device)
        options: dict[str, Any] = {"scorer": scorer, "at": at, "next": next, "horizon": horizon}
        options |= {"history": history or None, "history_columns": columns}
        if pairs:
            batches: Any = [loaded.score(target, pairs, **options)] if group.leads else []
        else:
            options |= {"top": top, "new_only": new_only, "unknown": unknown, "group": group}
            options["candidates"] = read_lines(candidates) if candidates else None
            batches = loaded.predict_batches(target, read_lines(sources) if sources else None, **options)
        if group.leads:
            say(f"ranked by {scorer}")
            write_results(batches, out, exact=exact)
        else:
            deque(batches, maxlen=0)


def explain(
    model: Model,
    src: Annotated[str, typer.Argument(help="The source's id.")],
    dst: Annotated[str, typer.Argument(help="The candidate's id.")],
    target: Target = None,
    top: Annotated[int, typer.Option(help="How many paths to show.")] = 5,
    at: At = None,
    next: Next = False,
    json: Json = False,
    device: Device = "auto",
) -> None:
    """Show the past paths behind a prediction."""
    paths = dhgeep.DHGEEP.load(model, device=device).explain(src, dst, target, top=top, at=at, next=next)
    score, without = paths.attrs["score"], paths.attrs["without"]
    if json:
        facts = {"src": src, "dst": dst, "score": score, "without": without}
        print(json_module.dumps(facts | {"paths": paths.to_dict("records")}, indent=1))
        return
    if paths.empty:
        basis = "." if without else ": that rests on their activity."
        show(f"{src} -> {dst} scores {score:.3g}. No past path joins them{basis}")
    else:
        shown = paths.assign(
            without=paths.without.map("{:.3g}".format), change=(-paths.fall / score).map("{:+.0%}".format)
        )
        print_table(shown[["without", "change", "path"]], f"{src} -> {dst} scores {score:.3g}. Without each past path:")
    for kind, own in without.items():
        show(f"Without {kind}: {own:.3g}")


def forecast(
    model: Model,
    horizon: Annotated[str, typer.Option(help="How far ahead, such as 7d, or 2 where times are years.")],
    target: Annotated[str | None, typer.Option(help="Count just this relation, such as buys or ^buys.")] = None,
    at: At = None,
    out: Annotated[Path | None, typer.Option(help="A .csv, .tsv or .parquet file for every node's figures.")] = None,
    json: Json = False,
    exact: Exact = False,
    device: Device = "auto",
) -> None:
    """Forecast each node's activity and its chance of any, and the graph's growth."""
    from dhgeep.storage.results import check_output, write_results

    check_output(out, model)
    outlook = dhgeep.DHGEEP.load(model, device=device).forecast(horizon, target, at=at)
    if out:
        write_results([outlook.nodes], out, exact=exact)
    if json:
        tables = {"growth": outlook.growth} | ({} if out else {"nodes": outlook.nodes})
        facts = {"start": outlook.start, "horizon": horizon, "new_nodes": outlook.new_nodes}
        records = {name: table.astype(object).where(table.notna(), None) for name, table in tables.items()}
        print(json_module.dumps(facts | {name: table.to_dict("records") for name, table in records.items()}, indent=1))
        return
    print_table(outlook.growth, f"New events within {horizon} from {outlook.start}, with an 80% interval")
    print(f"New nodes: about {outlook.new_nodes:,.0f}")
    busiest = outlook.nodes.sort_values("expected", ascending=False, kind="stable").groupby("node_type").head(3)
    print_table(busiest, "The busiest nodes" + ("" if out else "; --out writes them all"))


def report(
    model: Model,
    out: Annotated[Path, typer.Option(help="The HTML file.")] = Path("report.html"),
    horizon: Annotated[
        str | None, typer.Option(help="For growth and calibration; by default 1/16 of the history.")
    ] = None,
    device: Device = "auto",
) -> None:
    """Write one self-contained page about a model."""
    from dhgeep._runtime.files import check_writable

    check_writable(out, model)
    dhgeep.write_report(dhgeep.DHGEEP.load(model, device=device), out, horizon=horizon)
    say(f"wrote {out}")


def export(
    model: Model,
    out: Annotated[Path, typer.Option(help="A .parquet file, word2vec text (.txt, .vec), or NumPy's .npz or .npy.")],
) -> None:
    """Write the embeddings for other tools."""
    from dhgeep._runtime.files import check_writable

    check_writable(out, model)
    dhgeep.DHGEEP.load(model, device="cpu").export(out)
