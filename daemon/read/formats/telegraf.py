"""Telegraf's two formats, InfluxDB line protocol and JSON, as records of one shape."""

import re
from collections.abc import Iterable
from typing import Any

from offbeat.daemon.read.block import WHOLE, Block, Decoder, Table
from offbeat.daemon.read.formats.fields import table_of
from offbeat.daemon.read.formats.json import Envelopes

_NAME = r"(?:[^\\,= ]++|\\.)++"
_VALUE = r'"(?:[^\\"]++|\\.)*+"|[^", ]++'
_LINE = re.compile(
    rf"((?:[^\\, ]++|\\.)++)((?:,{_NAME}=(?:[^\\, ]++|\\.)++)*+) +({_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+)"
    r"(?: +(-?\d{1,20}))?",
    re.ASCII,
)
_TAGS = re.compile(rf",({_NAME})=((?:[^\\, ]++|\\.)++)")
_FIELDS = re.compile(rf"({_NAME})=({_VALUE}),?")
_BOOLEANS = {
    **dict.fromkeys(["t", "T", "true", "True", "TRUE"], True),
    **dict.fromkeys(["f", "F", "false", "False", "FALSE"], False),
}


class Influx(Decoder):
    def decode(self, block: Block) -> Table:
        offsets, records = [], []
        for offset, line in zip(block.line_starts.tolist(), map(str.strip, block.lines()), strict=True):
            if not line or line.startswith("#"):
                continue
            try:
                records.append(_point(line))
                offsets.append(offset)
            except ValueError:
                block.reject(offset, "syntax", "not line protocol: `measurement,tag=value field=value timestamp`")
        return table_of(offsets, records)


class TelegrafJson(Envelopes):
    shape = "a Telegraf metric with a name and fields, or a batch of them under `metrics`"

    def unwrap(self, envelope: dict[str, Any]) -> Iterable[dict[str, Any]]:
        for metric in envelope.get("metrics", [envelope]):
            yield _record(metric["name"], metric.get("tags") or {}, metric["fields"], metric.get("timestamp"))


def _record(name: str, tags: dict[str, Any], fields: dict[str, Any], time: Any) -> dict[str, Any]:
    """A tag or field can also be selected by its bare name."""
    record = {"measurement": name, "name": name, "tags": tags, "fields": fields, "time": time, "timestamp": time}
    return record | {bare: value for bare, value in (tags | fields).items() if bare not in record}


def _point(line: str) -> dict[str, Any]:
    if not (match := _LINE.fullmatch(line)):
        raise ValueError(line)
    tags = {_plain(name): _plain(value) for name, value in _TAGS.findall(match[2])}
    fields = {_plain(name): _value(value) for name, value in _FIELDS.findall(match[3])}
    return _record(_plain(match[1]), tags, fields, match[4] and int(match[4])) | {WHOLE: line}


def _plain(name: str) -> str:
    return re.sub(r"\\([,= ])", r"\1", name) if "\\" in name else name


def _value(text: str) -> Any:
    if text.startswith('"'):
        return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if "\\" in text else text[1:-1]
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    return int(text[:-1]) if text.endswith(("i", "u")) else float(text)
