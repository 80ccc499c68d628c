"""How to read a stream. Each field is also a command-line option and a configuration key."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

Format: TypeAlias = Literal[
    "json",
    "msgpack",
    "text",
    "strings",
    "csv",
    "influx",
    "otlp",
    "syslog",
    "logfmt",
    "access",
    "container",
    "xes",
    "abbadingo",
    "pautomac",
]
PresetName: TypeAlias = Literal[
    "vector",
    "telegraf",
    "telegraf-json",
    "journald",
    "docker",
    "syslog",
    "otlp",
    "zigbee2mqtt",
    "homeassistant",
    "sparkplug",
]


NO_TIME = "none"
"""As the value of --time, this says that records' own times are not to be read."""


class InputOptions(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Whatever is left out comes from the preset, or else has the default that its description names."""

    format: Annotated[
        Format | None, Meta(description="The format. Default: json, unless the file's extension says otherwise.")
    ] = None
    preset: Annotated[PresetName | None, Meta(description="The format and selectors for a known producer.")] = None
    records: Annotated[
        str | None, Meta(description="The array inside each JSON object whose members are the records.")
    ] = None
    key: Annotated[
        tuple[str, ...],
        Meta(
            description="Where the session's key is: a.b.c, topic:N or re:PATTERN. Repeat it for a key of several "
            "parts. Default: the field key, or else the topic or file."
        ),
    ] = ()
    symbol: Annotated[
        tuple[str, ...],
        Meta(description="Where the event's name is. May be repeated, like --key. Default: the field symbol."),
    ] = ()
    text: Annotated[str | None, Meta(description="A field of free text, whose template is the symbol.")] = None
    source: Annotated[
        str | None, Meta(description="Where the name of the service, host or device that wrote the event is.")
    ] = None
    time: Annotated[
        str | None,
        Meta(description="Where the time is, or none. Default: a usual field or the line's start, else arrival."),
    ] = None
    time_format: Annotated[
        str | None,
        Meta(
            description="A strptime format, or the unit of numbers: s, ms, us, ns, or days as spreadsheets count them."
        ),
    ] = None
    timezone: Annotated[str, Meta(description="The zone of times that name none, such as Europe/Oslo.")] = "UTC"
    label: Annotated[
        str | None, Meta(description="The field that says whether a string is accepted. Default: label.")
    ] = None
    id: Annotated[str | None, Meta(description="A field that identifies an event, so that a repeat counts once.")] = (
        None
    )
    mask: Annotated[
        tuple[str, ...], Meta(description="A regular expression for more values to mask in text. May be repeated.")
    ] = ()
    pin: Annotated[
        tuple[str, ...], Meta(description="A word that templates keep, whatever its shape. May be repeated.")
    ] = ()
    raw_text: Annotated[bool, Meta(description="Put the unmasked line in alerts. It can hold secrets.")] = False
    encoding: Annotated[str, Meta(description="The text encoding of files, such as cp1252 or utf-16.")] = "utf-8"
    recorded: Annotated[
        bool, Meta(description="The file's lines are messages, as `mosquitto_sub -v` or `-F '%U %t %p'` prints them.")
    ] = False
