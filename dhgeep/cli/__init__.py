"""The command line: it parses, calls the library and prints."""

import gc
import os
import sys
from typing import Annotated

import typer

import dhgeep
from dhgeep.cli import evaluate, inspect, predict, replay, train
from dhgeep.cli.terminal import say_error, show_notices
from dhgeep.errors import DhgeepError

app = typer.Typer(
    help="Learn from typed, timestamped events: embed the nodes and predict how the graph evolves.",
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(asked: bool) -> None:
    if asked:
        print("dhgeep", dhgeep.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


for command in (
    train.train,
    predict.predict,
    predict.similar,
    predict.explain,
    predict.forecast,
    train.update,
    train.forget,
    replay.replay,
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
        say_error(error.format_message())
        return 2
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (DhgeepError, OSError) as error:
        say_error(str(error))
    except MemoryError:
        say_error("out of memory")
    except RuntimeError as error:
        from dhgeep._runtime.devices import is_out_of_gpu_memory

        if not is_out_of_gpu_memory(error):
            raise
        say_error("the GPU is out of memory: free some, name another with --device cuda:N, or use --device cpu")
    return 1


def main() -> None:
    # Searching torch's modules for cycles, while they load and again at exit, is a third of a short command's time.
    gc.set_threshold(50_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
