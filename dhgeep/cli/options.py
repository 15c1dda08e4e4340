"""Options that several commands share."""

import functools
import inspect
import types
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, Union, get_args, get_origin

import typer
from pydantic import BaseModel

from dhgeep.io.columns import Columns
from dhgeep.settings import Settings

Command = Callable[..., None]

_UNIONS = (types.UnionType, Union)

DataArgument = Annotated[
    list[str], typer.Argument(help="A table as files, a folder or a glob; a TOML file; or aminer, dblp, yelp or demo.")
]
Model = Annotated[Path, typer.Argument(help="A model's folder.")]
Target = Annotated[str | None, typer.Option(help="The path to predict, such as writes/^writes, if there is a choice.")]
At = Annotated[str | None, typer.Option(help="The time to predict from; by default just after the last event.")]
Next = Annotated[
    bool, typer.Option("--next", help="Ask about the source's very next event, instead of a period ahead.")
]
NewOnly = Annotated[bool, typer.Option("--new-only", help="Leave out each source's past partners.")]
Metapaths = Annotated[
    list[str] | None, typer.Option(help="A meta-path to learn from; by default the data's or the schema's.")
]
Preset = Annotated[str | None, typer.Option(help="paper or thine: the settings of the paper, or of its baseline.")]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda or cuda:N.")]
Out = Annotated[Path | None, typer.Option(help="A .csv, .tsv or .parquet file; by default CSV on standard output.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")]
Exact = Annotated[
    bool, typer.Option("--exact", help="Write ids such as =1+1 as they are, even if a spreadsheet would run them.")
]


def model_arguments(
    described: dict[str, Any], preset: str | None, device: str, given: dict[str, Any]
) -> dict[str, Any]:
    """The command line's settings win over those of a TOML file."""
    return described | ({"preset": preset} if preset else {}) | given | {"device": device}


def options_from(
    model: type[BaseModel], argument: str, panel: str, skip: Collection[str] = ()
) -> Callable[[Command], Command]:
    """Gives a command an option for each field, and passes those that were set as one dict."""
    fields = {name: field for name, field in model.model_fields.items() if name not in skip}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def collect(**given: Any) -> None:
            chosen = {name: given.pop(name) for name in fields}
            command(**given, **{argument: {name: value for name, value in chosen.items() if value is not None}})

        parameters = [
            p.replace(kind=p.KEYWORD_ONLY) for p in inspect.signature(command).parameters.values() if p.name != argument
        ]
        for name, field in fields.items():
            kinds: Any = get_args(field.annotation) if get_origin(field.annotation) in _UNIONS else [field.annotation]
            default = str(field.default) if field.default not in (None, [], False) else False
            flags = ["--value"] if name == "values" else []  # it is given once for each
            option = typer.Option(*flags, help=field.description, show_default=default, rich_help_panel=panel)
            annotation = Annotated[(str if str in kinds else kinds[0]) | None, option]  # type: ignore[valid-type]
            parameters.append(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
            )
        collect.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        collect.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return collect

    return decorate


with_settings = options_from(Settings, "settings", "Settings")
with_columns = options_from(Columns, "columns", "Columns", skip={"file", "relation_names"})
