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

from dhgeep.errors import printable

if TYPE_CHECKING:
    import pandas as pd

    from dhgeep.embedding.schedule import Observer, Progress

SECONDS_BETWEEN_STAGES, SECONDS_WITHIN_A_STAGE = 5, 60  # between the lines of a log
SECONDS_TO_ESTIMATE = 2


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


def _minutes(seconds: float) -> str:
    return f"{int(seconds) // 60}:{int(seconds) % 60:02}"


class _Timer:
    """Estimates the time left only for work of a known length: most stages stop early, when validation says so."""

    def __init__(self) -> None:
        self.began = time.monotonic()
        self._steady_since: tuple[float, float] | None = None  # the time, and the share done then
        self._done = 0.0

    def text(self, progress: "Progress", now: float) -> str:
        if not progress.is_steady or progress.done < self._done:
            self._steady_since = None
        self._done, text = progress.done, f"{_minutes(now - self.began)} so far"
        if progress.is_steady:
            then, done_then = self._steady_since = self._steady_since or (now, progress.done)
            if now - then >= SECONDS_TO_ESTIMATE and progress.done > done_then:
                left = (now - then) * (1 - progress.done) / (progress.done - done_then)
                text += f", about {_minutes(left)} left" + " of the epochs" * progress.task.startswith("epoch")
        return text


def _last_epoch(progress: "Progress") -> str:
    if progress.last is None:
        return ""
    validation = "" if progress.last.validation is None else f", validation {progress.last.validation:.3f}"
    return f" (last epoch: loss {progress.last.losses['total']:.3f}{validation})"


@contextmanager
def progress_bar() -> Iterator["Observer"]:
    """A bar on a terminal. Elsewhere, such as in a log, a line for a new stage, and one a minute within a long one."""
    console, timer = Console(stderr=True), _Timer()
    bar = rich.progress.Progress(
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(bar_width=16),
        rich.progress.TextColumn("{task.fields[figures]}"),
        console=console,
        transient=True,
    )
    task, printed, printed_task = bar.add_task("starting", total=1, figures=""), timer.began, ""

    def observe(progress: "Progress") -> None:
        nonlocal printed, printed_task
        now, is_new = time.monotonic(), progress.task != printed_task
        times, figures = timer.text(progress, now), _last_epoch(progress)
        bar.update(task, completed=progress.done, description=_one_line(progress.task), figures=times + figures)
        if not console.is_terminal and now - printed >= (SECONDS_BETWEEN_STAGES if is_new else SECONDS_WITHIN_A_STAGE):
            printed, printed_task = now, progress.task
            say(f"{progress.task}: {times}{figures * is_new}")

    with bar if console.is_terminal and _is_heard() else nullcontext():
        yield observe


def wrap(text: str) -> None:
    print(textwrap.fill(_one_line(text), min(100, shutil.get_terminal_size().columns)))


def in_percent(frame: "pd.DataFrame") -> "pd.DataFrame":
    return frame.apply(lambda column: 100 * column if column.dtype == float else column)


def print_table(frame: "pd.DataFrame", title: str) -> None:
    """For people, on standard output. No cell is cut short or read as markup."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name, column in frame.items():
        table.add_column(Text(_one_line(str(name))), justify="right" if column.dtype.kind in "iuf" else "left")
    for row in frame.astype(object).where(frame.notna(), None).itertuples(index=False):
        table.add_row(*map(_cell, row))
    Console(width=10_000).print(Text(f"\n{_one_line(title)}", style="bold"), table, "")


def _cell(value: object) -> Text:
    if value is None:
        return Text()
    spec = ".2f" if isinstance(value, float) else "," if isinstance(value, int) else ""
    return Text(_one_line(format(value, spec)))
