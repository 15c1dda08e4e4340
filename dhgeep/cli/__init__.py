"""The command line: it parses, calls the library and prints."""

import os
import sys

import typer

from dhgeep.cli import evaluate, inspect, predict, train
from dhgeep.cli.terminal import say, show_notices
from dhgeep.errors import DhgeepError

app = typer.Typer(
    help="Learn from typed, timestamped events: embed the nodes and predict how the graph evolves.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    train.train,
    predict.predict,
    predict.explain,
    predict.forecast,
    train.update,
    evaluate.evaluate,
    evaluate.reproduce,
    predict.report,
    predict.export,
    inspect.inspect,
    inspect.info,
):
    app.command()(command)


def run(arguments: list[str]) -> int:
    """Returns the exit status. A fault of the user's is one line, not a traceback."""
    try:
        with show_notices():
            status = app(arguments or ["--help"], prog_name="dhgeep", standalone_mode=False)
        sys.stdout.flush()
        return status or 0
    except typer.TyperException as error:
        say(f"error: {error.format_message()}")
        return 2
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (DhgeepError, OSError) as error:
        say(f"error: {error}", every_host=True)
    except MemoryError:
        say("error: out of memory")
    return 1


def main() -> None:
    sys.exit(run(sys.argv[1:]))
