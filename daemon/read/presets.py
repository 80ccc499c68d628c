"""What is read where, once the preset, the file's name and the defaults have filled in what the user left out."""

import re
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from offbeat.daemon.read.block import Decoder
from offbeat.daemon.read.formats.csv import Csv
from offbeat.daemon.read.formats.devices import Sparkplug, Statestream, Zigbee
from offbeat.daemon.read.formats.json import Json
from offbeat.daemon.read.formats.msgpack import Msgpack
from offbeat.daemon.read.formats.otlp import Otlp
from offbeat.daemon.read.formats.strings import Abbadingo, Keyed, Pautomac
from offbeat.daemon.read.formats.telegraf import Influx, TelegrafJson
from offbeat.daemon.read.formats.text import Syslog, Text
from offbeat.daemon.read.options import Format, InputOptions
from offbeat.online.errors import SettingError

_FORMATS: dict[str | None, type[Decoder]] = {
    "json": Json,
    "msgpack": Msgpack,
    "text": Text,
    "strings": Keyed,
    "csv": Csv,
    "influx": Influx,
    "otlp": Otlp,
    "syslog": Syslog,
    "abbadingo": Abbadingo,
    "pautomac": Pautomac,
}
_BY_TOPIC: dict[str | None, type[Decoder]] = {
    "zigbee2mqtt": Zigbee,
    "homeassistant": Statestream,
    "sparkplug": Sparkplug,
}
_EXTENSIONS: dict[str, Format] = {
    "csv": "csv",
    "tsv": "csv",
    "log": "text",
    "txt": "text",
    "msgpack": "msgpack",
    "mpk": "msgpack",
    "lp": "influx",
    "abbadingo": "abbadingo",
    "pautomac": "pautomac",
}
_TELEGRAF = {
    "key": ("tags.host?",),
    "symbol": ("name",),
    "text": "fields.message|fields.state|fields.status",
    "source": "tags.appname|tags.container_name|tags.host?",
}
# What systemd says about a unit belongs with what the unit says.
_UNIT = "UNIT|USER_UNIT|_SYSTEMD_USER_UNIT|_SYSTEMD_UNIT|SYSLOG_IDENTIFIER|_COMM?"
_PRESETS: dict[str | None, dict[str, Any]] = {
    "vector": {
        "format": "json",
        "key": ("host|hostname?", "kubernetes.pod_name|container_name|_SYSTEMD_UNIT|appname|file?"),
        "text": "message",
        "source": "kubernetes.container_name|container_name|_SYSTEMD_UNIT|appname|file|host|hostname?",
        "time": "timestamp?",
    },
    "telegraf": {"format": "influx", **_TELEGRAF},
    "telegraf-json": {"format": "json", **_TELEGRAF},
    "journald": {
        "format": "json",
        "key": ("_HOSTNAME?", _UNIT),
        "source": _UNIT,
        "text": "MESSAGE",
        "time": "__REALTIME_TIMESTAMP?",
    },
    "syslog": {"format": "syslog", "key": ("host?", "app?"), "text": "message", "source": "app|host?"},
    "otlp": {
        "format": "otlp",
        "key": ("traceId|resource.service.name?",),
        "symbol": ("name|eventName",),
        "text": "body.message|body",
        "source": "resource.service.name?",
    },
    **{name: {"format": "json", "recorded": True, "source": "key"} for name in _BY_TOPIC},
}


def resolved(options: InputOptions, path: str | Path | None = None) -> InputOptions:
    """`options` with a format, and with whatever its preset gives and the user did not."""
    # Two formats have the defaults of the preset of their name.
    defaults = dict(_PRESETS.get(options.preset or options.format, {}))
    if options.symbol or options.text:
        defaults["symbol"], defaults["text"] = (), None
    options = replace(options, **{name: value for name, value in defaults.items() if not getattr(options, name)})
    fields = [
        spec for spec in (*options.key, *options.symbol, options.text, options.source, options.time) if _is_field(spec)
    ]
    if options.format is None:
        named = _named_format(path)
        return replace(options, format="json" if named == "text" and fields else named)
    if options.format == "text" and fields:
        raise SettingError(f"raw text has no field {fields[0]!r}: select with re:PATTERN, or choose another --format")
    return options


def decoder_of(options: InputOptions) -> type[Decoder]:
    if options.preset in ("telegraf", "telegraf-json") and options.format == "json":
        return TelegrafJson
    return _BY_TOPIC.get(options.preset, _FORMATS[options.format])


def _is_field(spec: str | None) -> bool:
    return bool(spec and not spec.startswith(("re:", "topic:")))


def _named_format(path: str | Path | None) -> Format:
    """Rotated and gzipped files, such as app.log.2.gz, go by the extension before that."""
    found = re.search(r"\.([a-z]+)(?:[.-][\d-]+)?$", str(path).lower().removesuffix(".gz"))
    return _EXTENSIONS.get(found[1], "json") if found else "json"
