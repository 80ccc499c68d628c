"""Recognises a format from a file's first bytes, in order to name it to the user. Nothing is read by a guess."""

import re

from offbeat.daemon.read.formats.access import match_access
from offbeat.daemon.read.formats.syslog import parse_syslog

SNIFFED_BYTES = 4000
_SIGNS = [
    (re.compile(sign).match, options)
    for sign, options in (
        (r'\[?\s*\{\s*"resource(?:Logs|Spans)"', "--format otlp"),
        (r'\{(?=.*"__(?:REALTIME_TIMESTAMP|CURSOR)")', "--preset journald"),
        (r'\{"log":', "--format json --text log"),
        (r"(?:\[\s*)*\{\s*\"", "--format json"),
        (r"(?s)<.*<(?:\w+:)?(?:trace|extension|log )", "--format xes"),
        (r"(?:#.*\n)*#[Ff]ields", "--format csv"),
        (r"\d{4}-\S+ std(?:out|err) [FP]\b|[a-z][\w.-]*(?:[-_]\d+ | ) +\| ", "--format container"),
        (r"(?:\d{9,10}(?:\.\d+)?\s)?[\w$-]+/\S*\s", "--recorded"),
        (
            r"[\w.-]+(?:,[^\s=]+=\S+)? [^\s=]+=(?:\".*\"|\S+) \d{10,19}\s|[\w.-]+,[^\s=]+=\S+ [^\s=]+=",
            "--format influx",
        ),
        (r'(?:[\w.@-]+=(?:"(?:[^"\\]|\\.)*+"|\S*+) +)+[\w.@-]+=', "--format logfmt"),
    )
]


def likely_options(start: bytes) -> str | None:
    """The options that would read a file which starts so, or None if it looks like plain text."""
    if start[:1] >= b"\x80" and start[:1] < b"\xa0":
        return "--format msgpack"
    text = start.decode(errors="replace")
    lines = text.splitlines()[:5] or [""]
    if match_access(lines[0]):
        return "--format access"
    if found := next((options for matches, options in _SIGNS if matches(text)), None):
        return found
    # An application's own line has a level where syslog has the host.
    if (line := parse_syslog(lines[0])) and (line.facility is not None or (line.app and not str(line.host).isupper())):
        return "--format syslog"
    if len(lines) > 1 and not re.search(r"\d\d:\d\d", lines[0]):
        for mark in ",;\t":
            if lines[0].count(mark) and lines[0].count(mark) <= lines[1].count(mark):
                return "--format csv"
    return None
