"""Declares commands. A parameter whose type is a Struct becomes one option for each of its fields.

    @command
    def parse(file: File, inputs: InputOptions) -> None: ...

One of the type `Annotated[Given, SomeStruct, ...]` gets the same options, as a dict of those that were typed.
"""

import inspect
from collections.abc import Callable, Iterator
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

import typer
from msgspec import Struct
from msgspec import inspect as types

from offbeat.daemon.values import Field, build, fields, flag

F = TypeVar("F", bound=Callable[..., None])
Given: TypeAlias = dict[str, Any]

File: TypeAlias = Annotated[
    Path, typer.Argument(metavar="FILE", help="A file, perhaps gzipped, or - for standard input.")
]
Complete: TypeAlias = Annotated[
    bool, typer.Option("--complete", help="The file holds whole sessions, so one that stops early is at fault.")
]
StatePath: TypeAlias = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Start from what this state folder has learned. It is only read.")
]
StreamName: TypeAlias = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Which stream, where the state folder holds several.")
]
ConfigPath: TypeAlias = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A TOML file of settings and named streams. Options override it.")
]

app = typer.Typer(
    help="Learns the usual order of events on a message bus, and says when a sequence is unlikely and why.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich's help takes longer to import than all the rest.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)


def command(function: F) -> F:
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    groups = {parameter.name: parameter for parameter in parameters if _structs(parameter)}
    plain = [parameter for parameter in parameters if parameter.name not in groups]
    options = [_option(field) for parameter in groups.values() for field in _fields(parameter)]

    @wraps(function)
    def call(**values: Any) -> None:
        grouped = {name: _gather(parameter, values) for name, parameter in groups.items()}
        function(**{parameter.name: values[parameter.name] for parameter in plain}, **grouped)

    expanded = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in plain] + options
    call.__signature__ = inspect.Signature(expanded)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in expanded}
    app.command()(call)
    return function


def _structs(parameter: inspect.Parameter) -> list[type[Struct]]:
    candidates = getattr(parameter.annotation, "__metadata__", [parameter.annotation])
    return [kind for kind in candidates if isinstance(kind, type) and issubclass(kind, Struct)]


def _fields(parameter: inspect.Parameter) -> Iterator[Field]:
    for kind in _structs(parameter):
        yield from fields(kind).values()


def _gather(parameter: inspect.Parameter, values: dict[str, Any]) -> Struct | Given:
    given = {field.name: values[field.name] for field in _fields(parameter) if values[field.name] not in (None, [])}
    return given if hasattr(parameter.annotation, "__metadata__") else build(parameter.annotation, given)


def _option(field: Field) -> inspect.Parameter:
    """Values stay text here, so that options and configuration files are checked by the same code."""
    name, kind = flag(field.name), list[str] if field.is_list else str
    if isinstance(field.type, types.BoolType):
        option = typer.Option(f"{name}/--no-{name[2:]}" if field.default else name, help=field.description)
        annotation: Any = Annotated[bool | None, option]
    else:
        default = f"  [default: {field.default}]" if field.default else ""
        option = typer.Option(name, help=field.description + default, metavar=_metavar(field))
        annotation = Annotated[kind | None, option]
    return inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _metavar(field: Field) -> str:
    if field.is_duration:
        return "DURATION"
    if isinstance(field.type, types.LiteralType):
        return "|".join(map(str, field.type.values))
    return "NUMBER" if isinstance(field.type, types.IntType | types.FloatType) else "TEXT"
