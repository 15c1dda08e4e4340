"""What people read. Notices and progress go to standard error, which leaves standard output to the results."""

import logging
import math
import os
import shutil
import sys
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING

import rich.progress
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from dhgeep.errors import printable

if TYPE_CHECKING:
    import pandas as pd

    from dhgeep.embedding.schedule import Observer, Progress

SECONDS_BETWEEN_LINES = 5


def _rank() -> str | None:
    return os.environ.get("RANK") if "TORCHELASTIC_RUN_ID" in os.environ else None


def _is_heard() -> bool:
    """Under torchrun only rank 0 gives notices."""
    return _rank() in (None, "0")


def _one_line(message: str) -> str:
    return printable(message.replace("\n", " "))


def say(message: str) -> None:
    if _is_heard():
        print(_one_line(message), file=sys.stderr)


def say_error(message: str) -> None:
    """Every rank gives its own, since it may be the only one to have it."""
    sys.stderr.write(f"error: {_one_line(message)}" + ("" if _is_heard() else f" (rank {_rank()})") + "\n")


def show(*lines: str) -> None:
    """For people, on standard output. Lines after the first are indented."""
    print(*map(_one_line, lines), sep="\n  ")


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


@contextmanager
def show_notices() -> Iterator[None]:
    log, handler = logging.getLogger("dhgeep"), _Notices()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)


@contextmanager
def progress_bar() -> Iterator["Observer"]:
    """A bar on a terminal; elsewhere, such as in a log, a line now and then."""
    console = Console(stderr=True)
    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(bar_width=16),
        rich.progress.TextColumn("{task.fields[figures]}"),
        console=console,
        transient=True,
    )
    task, printed = bar.add_task("starting", total=1, figures=""), time.monotonic()
    began, first_done, done, validation = printed, 0.0, 2.0, ""

    def observe(progress: "Progress") -> None:
        nonlocal printed, began, first_done, done, validation
        now, figures = time.monotonic(), []
        if progress.done < done:  # another piece of work has begun
            began, first_done, validation = now, progress.done, ""
        done = progress.done
        if progress.last:
            if progress.last.validation is not None:
                validation = f"validation {progress.last.validation:.3f}"
            losses = "loss {semantic:.3f} node {node:.3f} graph {graph:.3f}".format(**progress.last.losses)
            figures += [losses, validation]
        if done > first_done:
            left = round((now - began) * (1 - done) / (done - first_done))
            figures.append(f"up to {left // 60}:{left % 60:02} left")
        text = ", ".join(filter(None, figures))
        bar.update(task, completed=done, description=_one_line(progress.task), figures=text)
        if not console.is_terminal and now - printed >= SECONDS_BETWEEN_LINES:
            printed = now
            say(f"{progress.task}: {text}")

    with bar if console.is_terminal and _is_heard() else nullcontext():
        yield observe


def wrap(text: str) -> None:
    print(textwrap.fill(printable(text), min(100, shutil.get_terminal_size().columns)))


def in_percent(frame: "pd.DataFrame") -> "pd.DataFrame":
    return frame.apply(lambda column: 100 * column if column.dtype == float else column)


def print_table(frame: "pd.DataFrame", title: str) -> None:
    """For people, on standard output. No cell is cut short or read as markup."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, column in frame.items():
        table.add_column(Text(_one_line(str(name))), justify="right" if column.dtype.kind in "iuf" else "left")
    for row in frame.itertuples(index=False):
        table.add_row(*map(_cell, row))
    Console(width=10_000).print(Text(f"\n{_one_line(title)}", style="bold"), table, "")


def _cell(value: object) -> Text:
    if isinstance(value, float) and math.isnan(value):
        return Text()
    spec = ".2f" if isinstance(value, float) else "," if isinstance(value, int) else ""
    return Text(_one_line(format(value, spec)))
