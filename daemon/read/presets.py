"""What is read where, once the preset, the file's name and the defaults have filled in what the user left out."""

import re
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from offbeat.daemon.read.block import Decoder, Needs
from offbeat.daemon.read.formats.access import AccessLog
from offbeat.daemon.read.formats.csv import Csv
from offbeat.daemon.read.formats.devices import Devices, Sparkplug, Statestream, Zigbee
from offbeat.daemon.read.formats.json import Json, Members
from offbeat.daemon.read.formats.logfmt import Logfmt
from offbeat.daemon.read.formats.msgpack import Msgpack
from offbeat.daemon.read.formats.otlp import Otlp
from offbeat.daemon.read.formats.strings import Abbadingo, Keyed, Pautomac
from offbeat.daemon.read.formats.syslog import Syslog
from offbeat.daemon.read.formats.telegraf import Influx, TelegrafJson
from offbeat.daemon.read.formats.text import Text
from offbeat.daemon.read.formats.xes import Xes
from offbeat.daemon.read.multiline import PATHS, Multiline
from offbeat.daemon.read.options import NO_TIME, Format, InputOptions
from offbeat.daemon.read.select.selectors import Selector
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
    "logfmt": Logfmt,
    "access": AccessLog,
    "container": Text,
    "xes": Xes,
    "abbadingo": Abbadingo,
    "pautomac": Pautomac,
}
_BY_TOPIC: dict[str | None, type[Decoder]] = {
    "zigbee2mqtt": Zigbee,
    "homeassistant": Statestream,
    "sparkplug": Sparkplug,
}
_EXTENSIONS: dict[str, Format] = {
    **dict.fromkeys(("json", "jsonl", "ndjson"), "json"),
    "xes": "xes",
    "logfmt": "logfmt",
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
    "key": ("tags.host?", "systemd.unit?"),
    "symbol": ("name",),
    "text": "systemd.state|fields.message|fields.state|fields.status",
    "source": "systemd.unit|tags.appname|tags.container_name|tags.host?",
}
# What systemd says about a unit belongs with what the unit says.
_UNIT = "CONTAINER_NAME|UNIT|USER_UNIT|_SYSTEMD_USER_UNIT|_SYSTEMD_UNIT|SYSLOG_IDENTIFIER|_COMM?"
_PRESETS: dict[str | None, dict[str, Any]] = {
    "vector": {
        "format": "json",
        "key": (
            "host|hostname?",
            "kubernetes.pod_namespace?",
            "kubernetes.pod_name?",
            "kubernetes.container_name|container_name|_SYSTEMD_UNIT|appname|file?",
        ),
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
    "docker": {"format": "json", "text": "log"},
    "container": {"text": "log", "source": "container?"},
    "logfmt": {"text": "msg|message"},
    "access": {"key": ("client",), "text": "request"},
    "xes": {"key": ("case:concept:name",), "symbol": ("concept:name",)},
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
    named = named_format(path) or "json"
    # Some formats have defaults of their own, which stand among the presets.
    defaults = dict(_PRESETS.get(options.preset or options.format or named, {}))
    if options.symbol or options.text:
        defaults["symbol"], defaults["text"] = (), None
    options = replace(options, **{name: value for name, value in defaults.items() if not getattr(options, name)})
    fields = [
        spec
        for spec in (*options.key, *options.symbol, options.text, options.source, options.time)
        if names_field(spec)
    ]
    if options.format is None:
        options = replace(options, format="json" if named == "text" and (fields or options.records) else named)
    if options.records and options.format != "json":
        raise SettingError(f"--records is for JSON, and not for {options.format}")
    if options.format == "text" and fields:
        raise SettingError(
            f"raw text has no field {fields[0]!r}: select with re:PATTERN, or choose a --format that has fields, "
            "such as logfmt, syslog or json"
        )
    return options


def decoder_for(options: InputOptions, needs: Needs) -> Decoder:
    """The decoder for resolved options. Where its records are lines of text, it joins those of one event."""
    kind = decoder_of(options)
    line = options.text or {"text": "log", "container": "log", "syslog": "message"}.get(options.format or "")
    if not line or kind.tabular or issubclass(kind, Devices):
        return kind(needs)
    inner = kind(needs._replace(paths=[*needs.paths, *PATHS]))
    is_raw = options.format == "text"
    return Multiline(inner, Selector("--text", "log" if is_raw else line), needs.producers, is_raw=is_raw)


def decoder_of(options: InputOptions) -> type[Decoder]:
    if options.records:
        return Members
    if options.preset in ("telegraf", "telegraf-json") and options.format == "json":
        return TelegrafJson
    return _BY_TOPIC.get(options.preset, _FORMATS[options.format])


def names_field(selector: str | tuple[str, ...] | None) -> bool:
    """Whether an option's value, or any of its values, selects a field, which raw text has none of."""
    specs = selector if isinstance(selector, tuple) else [selector]
    return any(spec and spec != NO_TIME and not spec.startswith(("re:", "topic:")) for spec in specs)


def named_format(path: str | Path | None) -> Format | None:
    """Rotated and gzipped files, such as app.log.2.gz, go by the extension before that."""
    found = re.search(r"\.([a-z]+)(?:[.-][\d-]+)?$", str(path).lower().removesuffix(".gz"))
    return _EXTENSIONS.get(found[1]) if found else None
