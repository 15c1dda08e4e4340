"""What people read. Notices and progress go to standard error, which leaves standard output to the results."""

import logging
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

if TYPE_CHECKING:
    import pandas as pd

    from dhgeep.training.schedule import Observer, Progress

SECONDS_BETWEEN_LINES = 5


def _is_heard(every_host: bool = False) -> bool:
    """Under torchrun only rank 0 prints, except for errors, which one host may have alone."""
    return "TORCHELASTIC_RUN_ID" not in os.environ or os.environ["LOCAL_RANK" if every_host else "RANK"] == "0"


def say(message: str, every_host: bool = False) -> None:
    if _is_heard(every_host):
        print(" ".join(message.splitlines()), file=sys.stderr)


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
        bar.update(task, completed=done, description=progress.task, figures=text)
        if not console.is_terminal and now - printed >= SECONDS_BETWEEN_LINES:
            printed = now
            say(f"{progress.task}: {text}")

    with bar if console.is_terminal and _is_heard() else nullcontext():
        yield observe


def wrap(text: str) -> None:
    print(textwrap.fill(text, min(100, shutil.get_terminal_size().columns)))


def print_table(frame: "pd.DataFrame", title: str) -> None:
    """For people, on standard output. No cell is cut short or read as markup."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, column in frame.items():
        table.add_column(Text(str(name)), justify="right" if column.dtype.kind in "iuf" else "left")
    for row in frame.itertuples(index=False):
        table.add_row(*map(_cell, row))
    Console(width=10_000).print(Text(f"\n{title}", style="bold"), table, "")


def _cell(value: object) -> Text:
    return Text(f"{value:.2f}" if isinstance(value, float) else f"{value:,}" if isinstance(value, int) else str(value))
