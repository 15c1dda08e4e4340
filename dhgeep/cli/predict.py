"""The commands that read a model."""

from pathlib import Path
from typing import Annotated

import typer

import dhgeep
from dhgeep.cli.options import Device, Exact, Model, Out, Target
from dhgeep.cli.terminal import say


def predict(
    model: Model,
    target: Target,
    sources: Annotated[Path | None, typer.Option(help="A file with one id a line; by default every node.")] = None,
    top: Annotated[int, typer.Option(help="How many candidates to list for each source.")] = 10,
    new_only: Annotated[
        bool, typer.Option("--new-only", help="Leave out those that the source has linked to.")
    ] = False,
    scorer: Annotated[str, typer.Option(help="What ranks: distance.")] = "distance",
    out: Out = None,
    exact: Exact = False,
    device: Device = "auto",
) -> None:
    """Rank who each source links to next."""
    from dhgeep.graph.tables import read_lines
    from dhgeep.storage.results import write_results

    ids = read_lines(sources) if sources else None
    batches = dhgeep.DHGEEP.load(model, device=device).predict_batches(
        target, ids, top=top, new_only=new_only, scorer=scorer
    )
    write_results(batches, out, exact=exact)
    say(f"ranked by {scorer}")


def export(
    model: Model,
    out: Annotated[Path, typer.Option(help="A .parquet file, word2vec text (.txt, .vec), or NumPy's .npz or .npy.")],
) -> None:
    """Write the embeddings for other tools."""
    dhgeep.DHGEEP.load(model, device="cpu").export(out)


def info() -> None:
    """Show versions, threads, and whether CUDA was built."""
    for name, value in dhgeep.info().items():
        print(f"{name}: {value}")
