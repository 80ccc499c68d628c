"""Telegraf's two formats, InfluxDB line protocol and JSON, as records of one shape."""

import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from offbeat.daemon.read.block import WHOLE, Block, Decoder, Table
from offbeat.daemon.read.formats.fields import table_of
from offbeat.daemon.read.formats.json import Envelopes
from offbeat.daemon.read.limits import MAX_JOINED_LINES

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
    """Reads each point as a record. A string field may span lines, because Telegraf leaves newlines in it raw."""

    def decode(self, block: Block) -> Table:
        lines, starts = block.lines(), block.line_starts.tolist()
        offsets, records = list[int](), list[dict[str, Any]]()
        for row, stop in pairwise(block.line_starts.searchsorted(block.bounds).tolist()):
            while row < stop:
                line, first, row = lines[row].strip(), row, row + 1
                if not line or line.startswith("#"):
                    continue
                if (record := _point(line)) is None and _has_odd_quotes(line):
                    end = min(stop, first + MAX_JOINED_LINES)
                    last = next((later for later in range(row, end) if _has_odd_quotes(lines[later])), None)
                    if last is None and end == stop and not block.final:
                        return table_of(offsets, records, starts[first])
                    if last and (record := _point("\n".join(lines[first : last + 1]).strip())):
                        row = last + 1
                if record is None:
                    block.reject(starts[first], "syntax", "not line protocol: `measurement,tag=value field=value time`")
                else:
                    offsets.append(starts[first])
                    records.append(record)
        return table_of(offsets, records)


class TelegrafJson(Envelopes):
    """Reads each metric as a record."""

    shape = "a Telegraf metric with a name and fields, or a batch of them under `metrics`"

    def unwrap(self, envelope: dict[str, Any]) -> Iterable[dict[str, Any]]:
        for metric in envelope.get("metrics", [envelope]):
            yield _record(metric["name"], metric.get("tags") or {}, metric["fields"], metric.get("timestamp"))


def _record(name: str, tags: dict[str, Any], fields: dict[str, Any], time: Any) -> dict[str, Any]:
    """A tag or field can also be selected by its bare name."""
    record = {"measurement": name, "name": name, "tags": tags, "fields": fields, "time": time, "timestamp": time}
    if name == "systemd_units":
        # Its fields are only codes. The unit and its state are in tags.
        record["systemd"] = {"unit": tags.get("name"), "state": f"{tags.get('active', '')} {tags.get('sub', '')}"}
    return record | {bare: value for bare, value in (tags | fields).items() if bare not in record}


def _has_odd_quotes(line: str) -> bool:
    return line.replace("\\\\", "").replace('\\"', "").count('"') % 2 == 1


def _point(line: str) -> dict[str, Any] | None:
    if not (match := _LINE.fullmatch(line)):
        return None
    tags = {_plain(name): _plain(value) for name, value in _TAGS.findall(match[2])}
    try:
        fields = {_plain(name): _value(value) for name, value in _FIELDS.findall(match[3])}
    except ValueError:
        return None
    return _record(_plain(match[1]), tags, fields, match[4] and int(match[4])) | {WHOLE: line}


def _plain(name: str) -> str:
    return re.sub(r"\\([,= ])", r"\1", name) if "\\" in name else name


def _value(text: str) -> Any:
    if text.startswith('"'):
        return re.sub(r'\\(["\\])', r"\1", text[1:-1]) if "\\" in text else text[1:-1]
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    return int(text[:-1]) if text.endswith(("i", "u")) else float(text)
