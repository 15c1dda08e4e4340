"""Notices and progress. They go to standard error, which leaves standard output to the results."""

import logging
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import rich.progress
from rich.console import Console

if TYPE_CHECKING:
    from dhgeep.training.schedule import Observer, Progress

SECONDS_BETWEEN_LINES = 5


def say(message: str) -> None:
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
        disable=not console.is_terminal,
    )
    task, started = bar.add_task("starting", total=1, figures=""), time.monotonic()
    printed, validation, fresh_at = started, "", (started, 0.0)

    def observe(progress: "Progress") -> None:
        nonlocal printed, validation, fresh_at
        now, figures = time.monotonic(), ""
        if progress.last:
            if progress.last.validation is not None:
                validation = f"validation {progress.last.validation:.3f}, "
            figures = "loss {semantic:.3f} node {node:.3f} graph {graph:.3f}, ".format(**progress.last.losses)
        if progress.done < fresh_at[1] or not fresh_at[1]:
            fresh_at = (now, progress.done)
        left = (now - fresh_at[0]) * (1 - progress.done) / max(progress.done - fresh_at[1], 1e-3)
        figures += f"{validation}up to {int(left // 60)}:{int(left % 60):02} left"
        bar.update(task, completed=progress.done, description=progress.task, figures=figures)
        if not console.is_terminal and now - printed >= SECONDS_BETWEEN_LINES:
            printed = now
            say(f"{progress.task}: {figures}")

    with bar:
        yield observe
