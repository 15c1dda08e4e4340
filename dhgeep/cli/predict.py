"""The commands that ask a model."""

import json as json_module
from collections import deque
from pathlib import Path
from typing import Annotated, Any

import typer

import dhgeep
from dhgeep.cli.options import At, Device, Exact, Json, Model, NewOnly, Next, Out, Target, with_columns
from dhgeep.cli.terminal import print_table, say, show, wrap
from dhgeep.errors import InputError

LEAST_SUPPORT = 0.01
KINDS_OF_EVIDENCE = {
    "succession": "what others chose just before and after the same things",
    "values": "the values on past events",
    "attributes": "its attributes, beside those of recent choices",
    "vectors": "the learned order of choices",
}


@with_columns
def predict(
    model: Model,
    target: Target = None,
    sources: Annotated[Path | None, typer.Option(help="A file with one id a line; by default every node.")] = None,
    top: Annotated[int, typer.Option(help="How many candidates to list for each source.")] = 10,
    new_only: NewOnly = False,
    scorer: Annotated[str, typer.Option(help="forecaster, or the paper's distance.")] = "forecaster",
    candidates: Annotated[Path | None, typer.Option(help="Rank only these: a file with one id a line.")] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(help="Leave out what each source has reached along this path, such as returns.")
    ] = None,
    barred: Annotated[Path | None, typer.Option(help="Leave out these pairs: a table of src and dst.")] = None,
    max_per_candidate: Annotated[int | None, typer.Option(help="The most lists that one candidate may be in.")] = None,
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

    if pairs and (sources or candidates or new_only or exclude or barred or max_per_candidate is not None):
        raise InputError("--pairs scores every row, so it takes no option that chooses sources or candidates")
    with launched(device) as group:
        group.on_leader(lambda: check_output(out, model, sources, candidates, barred, pairs, *history or ()))
        loaded = dhgeep.DHGEEP.load(model, device=group.device)
        options: dict[str, Any] = {"scorer": scorer, "at": at, "next": next, "horizon": horizon}
        options |= {"history": history or None, "history_columns": columns, "unknown": unknown}
        if pairs:
            batches: Any = [loaded.score(target, pairs, **options)] if group.leads else []
        else:
            options |= {"top": top, "new_only": new_only, "group": group}
            options |= {"exclude": exclude, "barred": barred, "max_per_candidate": max_per_candidate}
            options["candidates"] = read_lines(candidates) if candidates else None
            batches = loaded.predict_batches(target, read_lines(sources) if sources else None, **options)
        if group.leads:
            say(f"ranked by {scorer}")
            write_results(batches, out, exact=exact)
        else:
            deque(batches, maxlen=0)


def similar(
    model: Model,
    node_type: Annotated[str, typer.Argument(help="The type of the nodes, such as product.")],
    ids: Annotated[Path | None, typer.Option(help="A file with one id a line; by default every node.")] = None,
    top: Annotated[int, typer.Option(help="How many to list for each.")] = 10,
    out: Out = None,
    exact: Exact = False,
    device: Device = "auto",
) -> None:
    """List the nodes that are most like each one, such as products that go together."""
    from dhgeep.io.tables import read_lines
    from dhgeep.storage.results import check_output, write_results

    check_output(out, model, ids)
    found = dhgeep.DHGEEP.load(model, device=device).similar(node_type, read_lines(ids) if ids else None, top=top)
    write_results([found], out, exact=exact)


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
    """Say why a candidate has its score, and show the past paths behind it."""
    paths = dhgeep.DHGEEP.load(model, device=device).explain(src, dst, target, top=top, at=at, next=next)
    if json:
        print(json_module.dumps({"src": src, "dst": dst} | paths.attrs | {"paths": paths.to_dict("records")}, indent=1))
        return
    wrap(paths.attrs["summary"])
    reasons = paths[["support", "path"]].rename(columns={"path": "reason"})
    for kind, support in paths.attrs["support"].items():
        reasons.loc[len(reasons)] = support, KINDS_OF_EVIDENCE[kind]
    reasons, title = reasons[reasons.support.abs() >= LEAST_SUPPORT], f"The score is {paths.attrs['score']:.3g}."
    if reasons.empty:
        show(f"{title} It rests on many small reasons: none alone makes up {LEAST_SUPPORT:.0%} of it.")
        return
    reasons = reasons.sort_values("support", ascending=False, kind="stable")
    shown = reasons.assign(support=reasons.support.map("{:+.0%}".format))
    print_table(shown, f"{title} A reason's support is the share that would go without it.")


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
        tables |= {} if outlook.at_risk is None else {"at_risk": outlook.at_risk}
        facts = {"start": outlook.start, "horizon": horizon, "new_nodes": outlook.new_nodes}
        records = {name: table.astype(object).where(table.notna(), None) for name, table in tables.items()}
        print(json_module.dumps(facts | {name: table.to_dict("records") for name, table in records.items()}, indent=1))
        return
    growth = outlook.growth
    growth = growth.round().astype(dict.fromkeys(growth.columns[1:], int)) if (growth.expected > 10).all() else growth
    print_table(growth, f"New events within {horizon} from {outlook.start_in_words}, with an 80% interval")
    print(f"New nodes: about {outlook.new_nodes:,.0f}")
    busiest = outlook.nodes.sort_values("expected", ascending=False, kind="stable").groupby("node_type").head(3)
    print_table(busiest, "The busiest nodes" + ("" if out else "; --out writes them all"))
    if outlook.at_risk is not None and len(outlook.at_risk):
        title = f"At risk: {len(outlook.at_risk):,} regulars are overdue and will probably have none. The busiest:"
        print_table(outlook.at_risk.head(5), title)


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
