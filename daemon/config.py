"""The daemon's configuration: a TOML file of named streams, with command-line options on top."""

import re
import tomllib
import unicodedata
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

from offbeat.daemon.bus.topics import check_filters, check_prefix
from offbeat.daemon.options import BrokerOptions, DaemonOptions, StreamOptions
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.values import S, build, fields, flag
from offbeat.online.errors import SettingError
from offbeat.online.settings import Settings
from offbeat.storage.folder import check_name

_STREAM_KEYS = {name for kind in (StreamOptions, InputOptions, Settings) for name in fields(kind)}
_DAEMON_KEYS = {name for kind in (DaemonOptions, BrokerOptions) for name in fields(kind)}
_SECRETS = {"password": "password_file", "http_token": "http_token_file", "token": "http_token_file"}
_MAX_BYTES = 1 << 20


class StreamConfig(NamedTuple):
    """The checked options of one stream."""

    name: str
    options: StreamOptions
    inputs: InputOptions
    settings: Settings
    given: frozenset[str] = frozenset()
    """The options that the user set, as against those that have their defaults."""


class Config(NamedTuple):
    """The checked options of the daemon, of its broker and of each stream."""

    daemon: DaemonOptions
    broker: BrokerOptions
    streams: list[StreamConfig]

    @property
    def state(self) -> Path:
        if not self.daemon.state:
            raise SettingError("say where to keep what is learned, with --state DIR")
        return Path(self.daemon.state)

    @property
    def only_stream(self) -> StreamConfig:
        if len(self.streams) > 1:
            raise SettingError(f"choose one of the streams with --name: {', '.join(s.name for s in self.streams)}")
        return self.streams[0]


class _Layer(NamedTuple):
    """Values from one place. `where` names a table, and is None for the command line."""

    values: Mapping[str, Any]
    where: str | None = None


def configure(path: Path | None, given: Mapping[str, Any], name: str | None = None) -> Config:
    """Read and check the options. `name` picks one of the file's streams or, where it has none, names the only one."""
    top, tables = _read(path) if path else (_Layer({}), {})
    flags = _Layer(given)
    if len(tables) > 1 and (lacking := [stream for stream, table in tables.items() if "topic" not in table.values]):
        raise SettingError(f"{path}: where there are several streams each needs a topic, and {lacking[0]} has none")
    if tables and name is not None and name not in tables:
        raise SettingError(f"{path} has no stream called {name!r}, only {', '.join(tables)}")
    names = [name] if name is not None else list(tables) or ["default"]
    daemon = _build(DaemonOptions, top, flags)
    check_prefix(daemon.out)
    streams = [_stream(check_name(each), top, tables.get(each, _Layer({})), flags) for each in names]
    for stream in streams:
        check_filters(stream.options.topic, daemon.out)
    return Config(daemon, _build(BrokerOptions, top, flags), streams)


def _stream(name: str, *layers: _Layer) -> StreamConfig:
    built = _build(StreamOptions, *layers), _build(InputOptions, *layers), _build(Settings, *layers)
    return StreamConfig(name, *built, frozenset(key for layer in layers for key in layer.values))


def _build(kind: type[S], *layers: _Layer) -> S:
    """Build one group of options from the layers, of which later ones win."""
    origins = {key: layer for layer in layers for key in layer.values}

    def spell(key: str) -> str:
        return f"{origins[key].where}{key}" if origins[key].where else flag(key)

    return build(kind, {key: layer.values[key] for key, layer in origins.items()}, spell)


def _read(path: Path) -> tuple[_Layer, dict[str, _Layer]]:
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise SettingError(f"{path} is over 1 MB, so it can hardly be a configuration")
    try:
        document = tomllib.loads(text := data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise SettingError(f"{path} is not UTF-8, as TOML must be: save it again in that encoding") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise SettingError(f"{path} is not valid TOML: {error}{_look_alike(text, error)}") from error
    streams = document.pop("streams", {})
    if not isinstance(streams, dict) or not all(isinstance(table, dict) for table in streams.values()):
        raise SettingError(f"{path}: give each stream a table of its own, headed [streams.NAME]")
    top = _layer(document, path, "", _DAEMON_KEYS | _STREAM_KEYS | {"streams"})
    return top, {name: _layer(table, path, f"streams.{name}.", _STREAM_KEYS) for name, table in streams.items()}


def _look_alike(text: str, error: Exception) -> str:
    """Name the character at a syntax error, because pasted text brings quotes and spaces that only look right."""
    if not (place := re.search(r"at line (\d+), column (\d+)", str(error))):
        return ""
    found = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
    return "" if found.isascii() else f", where there is a {unicodedata.name(found, ascii(found)).lower()}"


def _layer(table: dict[str, Any], path: Path, prefix: str, known: Collection[str]) -> _Layer:
    where, values = f"{path}: {prefix}", {}
    for written, value in table.items():
        key = written.replace("-", "_")
        if key not in known:
            raise SettingError(f"{where}{written}: {_advice(key, known)}")
        if key in values:
            raise SettingError(f"{where}{written} is given twice")
        is_path = (key == "state" or key.endswith("_file")) and isinstance(value, str)
        if is_path and not value:
            raise SettingError(f"{where}{written} is empty: give a path, or leave it out")
        values[key] = str(path.parent / Path(value).expanduser()) if is_path else value
    return _Layer(values, where)


def _advice(key: str, known: Collection[str]) -> str:
    if key in _SECRETS:
        return f"secrets stay out of this file; name a file that holds it, with {_SECRETS[key]}"
    if key in _DAEMON_KEYS:
        return "this is for the whole daemon, so it belongs above the first [streams.NAME]"
    nearest = get_close_matches(key.lower(), sorted(known), n=1)
    return f"unknown key; did you mean {nearest[0]}?" if nearest else "unknown key; `offbeat run --help` lists them"
