"""Completes the options that were typed with those under which a state folder's events were read."""

import shlex
from collections.abc import Collection
from pathlib import Path
from typing import Any

from msgspec.structs import asdict, replace

from offbeat.daemon.read.options import NO_TIME, InputOptions
from offbeat.daemon.read.presets import named_format, names_field
from offbeat.daemon.values import flag

_SELECTORS = ("key", "symbol", "text", "source", "time", "label", "id")
_LAYOUT = ("format", "records", "recorded", "encoding", "time_format")
"""These describe one kind of file, and say nothing about the same events in another format."""
_ANY_FIELDS = {"json", "msgpack", "csv", "logfmt"}
"""In these formats the user names the fields, so a selector for one serves the others."""
_FILES_ONLY = ("csv", "xes", "abbadingo", "pautomac")
_NAMING = ("preset", "key", "symbol", "text", "source", "mask", "pin")
"""With other values for these, the same input gives other sessions or symbols."""


def completed(options: InputOptions, given: Collection[str], stored: InputOptions, path: Path | None) -> InputOptions:
    """`options`, with stored values in place of those that were not `given`. `path` is None for a bus."""
    # An empty value takes back a stored one.
    options = replace(
        options,
        **{name: getattr(InputOptions(), name) for name, value in asdict(options).items() if value in ("", ("",))},
    )
    if "preset" in given and options.preset != stored.preset:
        return options
    # Unmasked lines can hold secrets, so they must be asked for each time.
    left_out = {*given, "raw_text"}
    if any(name in given and getattr(options, name) != getattr(stored, name) for name in ("symbol", "text")):
        left_out |= {"symbol", "text"}
    if path is None:
        left_out |= {"recorded", "encoding"}
    now = options.format or _format_now(stored, path)
    if now and stored.format and now != stored.format:
        left_out |= {*_LAYOUT, *["time"] * (stored.time == NO_TIME)}
    elif now == "json" and not stored.format:
        left_out.add("encoding")  # The stored one was probably a table's, whose format came from its name.
    if now != stored.format and not stored.preset and not {now or "json", stored.format or "json"} <= _ANY_FIELDS:
        left_out |= {name for name in _SELECTORS if names_field(getattr(stored, name))}
    return InputOptions(
        **asdict(options) | {name: value for name, value in asdict(stored).items() if name not in left_out}
    )


def conflicts(before: InputOptions, now: InputOptions) -> list[str]:
    """Each option that names events and has changed, as it was and as it is."""
    return [
        f"{_typed(name, getattr(before, name))}, and now has {_typed(name, getattr(now, name))}"
        for name in _NAMING
        if (getattr(before, name) or None) != (getattr(now, name) or None)
    ]


def _format_now(stored: InputOptions, path: Path | None) -> str | None:
    """The stored format, unless the file's name says otherwise. A .log or .txt file can hold most formats."""
    named = None if path is None or stored.preset else named_format(path)
    if named in (None, "text"):
        return "json" if stored.format in _FILES_ONLY and path is None else stored.format
    return stored.format if named == "json" and stored.format == "otlp" else named


def _typed(name: str, value: Any) -> str:
    values = value if isinstance(value, tuple) else [value] * bool(value)
    return " ".join(f"{flag(name)} {shlex.quote(each)}" for each in values) or f"no {flag(name)}"
