"""Syslog: RFC 5424, RFC 3164, the files that syslog daemons write, and what network devices send."""

import re
from functools import cache
from operator import attrgetter

import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from offbeat.daemon.read.block import WHOLE, Block, Decoder, Needs, Table, Values
from offbeat.daemon.read.formats.logfmt import pairs_in
from offbeat.daemon.read.limits import MAX_ALL_REPEATS, MAX_REPEATS, MAX_STATES
from offbeat.daemon.read.select.spellings import ZONE_NAME
from offbeat.online.jit import Array
from offbeat.online.templates.mask import without_colours

_SEVERITIES = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"]
_START = r"(?:\d{1,6} (?=<))?(?:<(?P<priority>\d{1,3})> ?)?"
_RFC_5424 = re.compile(
    rf"{_START}1 (?P<time>\S+) (?P<host>\S+) (?P<app>\S+) (?P<pid>\S+) (?P<msgid>\S+) "
    r'(?P<data>-|(?:\[(?:[^]"]|"(?:[^"\\]|\\.)*+")*+\])++)(?: |$)(?P<message>.*)'
)
_TIME = (
    r"(?:(?:[A-Z][a-z]{2} )?[^\W\d]{3,5}\.? +\d\d?(?: \d{4})? |\d{4}-\d\d-\d\d[T ])\d\d:\d\d:\d\d(?:[.,]\d++)?"
    rf"(?:Z|[+-]\d\d:?\d\d| (?:{ZONE_NAME.upper()})(?=:))?(?: (?:19|20)\d\d(?= ))?"
)
# BSD writes <auth.info> before the host. BusyBox and OpenWrt write auth.info after it.
_RANK = (
    r"<?(?:kern|user|mail|daemon|auth|authpriv|syslog|lpr|news|uucp|cron|ftp|ntp|security|console|local\d)"
    r"\.(?P<{}>emerg|alert|crit|err|error|warn|warning|notice|info|debug)>? +"
)
# Cisco numbers its messages, may name the host first, and marks a clock that is not set. A relay adds its own header.
_RFC_3164 = re.compile(
    rf"{_START}(?:\d++: )?(?:(?P<device>[\w.-]++): )?(?:\d++: )?(?:[*.]?(?P<time>{_TIME})(?::|(?= )) *+)?"
    rf"(?:{_RANK.format('severity')})?(?:(?!(?:--- )?last message repeated )(?P<host>(?!%)\S*[^\s:]) ++)?"
    rf"(?:{_RANK.format('late_severity')})?(?:\d*+: (?:[\w.-]++: )?(?:[*.]?{_TIME}: )?)?"
    r"(?:(?P<app>(?!%)[^\s:\[]++)(?:\[(?P<pid>[^]\s]*+)\])?:(?: |$))?(?P<message>.*)"
)
_usual = re.compile(
    r"(?:<([0-9]{1,3})>)?([A-Z][a-z][a-z] [ 0-9][0-9] [0-9][0-9]:[0-9][0-9]:[0-9][0-9]) "
    r"((?![0-9]+ )[\w-]++(?:\.(?!emerg|alert|crit|err|warn|notice|info|debug)[\w-]++)*+) "
    r"([a-zA-Z][\w./-]*+)(?:\[([0-9]++)\])?: (?!date=|%)([^#\xa0\n]++)",
    re.ASCII,
).fullmatch
"""Most lines have this form, which needs none of the care for dialects and is read twice as fast."""
_mnemonic = re.compile(r"%[\w-]{1,60}?-([0-7])-\w+:").match
_repeated = re.compile(r"message repeated (\d{1,9}) times: \[ ?(.*)\]\s*$", re.DOTALL).match
_last_repeated = re.compile(r"(?:--- )?last message repeated (\d{1,9}) times?(?: ---)?\s*$").match


class SyslogLine(Struct, gc=False):
    """The fields of one line."""

    time: str | None
    host: str | None
    app: str | None
    pid: str | None
    message: str
    severity: str | None = None
    facility: int | None = None
    msgid: str | None = None
    data: str | None = None
    """RFC 5424's structured data, as it was written."""


class Syslog(Decoder):
    """Reads each line as a record. A line which says that a message was repeated gives that message again."""

    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        self._latest: dict[str | None, SyslogLine] = {}
        """Each host's last line in a file, and under None the last of all."""
        self._recent: tuple[Array, list[SyslogLine]] = np.zeros(0), []
        """The last block's records with their lines. The next block may start with some of them again."""

    def decode(self, block: Block) -> Table:
        lines = without_colours(block.line_spans())
        rows: list[int] = []
        records: list[SyslogLine] = []
        firsts = set() if block.is_stretch else set(block.line_starts.searchsorted(block.bounds).tolist())
        if settled := self._recent[1][: self._recent[0].searchsorted(block.line)]:
            self._latest |= dict(zip(map(attrgetter("host"), settled), settled, strict=True)) | {None: settled[-1]}
        latest, spare = self._latest.copy(), MAX_ALL_REPEATS
        for row, line in enumerate(lines.texts()):
            if row in firsts:
                latest, spare = {}, MAX_ALL_REPEATS
            if (record := parse_syslog(line)) is None:
                if not line.strip():
                    continue
                if None not in latest or not line[0].isspace():
                    block.reject(block.line_starts[row], "syntax", "not a syslog line")
                    continue
                record = replace(latest[None], message=line)  # The rest of a message that held newlines.
            if "message repeated" in record.message:
                copies = _repeats(record, latest)[: max(spare, 1)]
                spare -= len(copies)
                rows += [row] * len(copies)
                records += copies
            else:
                latest[record.host] = latest[None] = record
                rows.append(row)
                records.append(record)
        if block.is_stretch:
            self._recent = np.array(rows) + block.line, records
            self._latest = self._latest if len(self._latest) < MAX_STATES else {}

        @cache
        def field(name: str) -> Values:
            if name in SyslogLine.__struct_fields__:
                return list(map(attrgetter(name), records))
            if name.startswith("data."):
                return [pairs_in((record.data or "").replace("][", "] [")).get(name[5:]) for record in records]
            return lines[np.array(rows, np.int64)] if name == WHOLE else None

        return Table(block.line_starts[rows], field, lambda: asdict(records[0]))


def parse_syslog(line: str) -> SyslogLine | None:
    """The line's fields, or None unless it starts with a priority or a time."""
    if match := _usual(line):
        priority, time, host, app, pid, message = match.groups()
        if priority:
            return SyslogLine(time, host, app, pid, message, _SEVERITIES[int(priority) % 8], int(priority) // 8)
        return SyslogLine(time, host, app, pid, message)
    line = line.replace("\N{NO-BREAK SPACE}", " ")
    if match := _RFC_5424.match(line):
        priority, time, host, app, pid, msgid, data, message = (
            None if part == "-" else part for part in match.groups()
        )
        record = SyslogLine(time, host, app, pid, message or data or msgid or "", None, None, msgid, data)
    elif (match := _RFC_3164.match(line)) and (match["priority"] or match["time"]):
        priority, device, time, severity, host, late_severity, app, pid, message = match.groups()
        if not time:
            # With no time to mark the header's end, a first word is the host only if a tag follows it.
            if device:
                host, app, message = None, device, line[match.end("device") + 2 :]
            elif host and not app and not message.startswith("%"):
                host, message = None, line[match.start("host") :]
        record = SyslogLine(time, host or (device if time else None), app, pid, message, severity or late_severity)
        if message.startswith("date=") and (pairs := pairs_in(message)).keys() >= {"date", "time"}:
            record.time = f"{pairs['date']} {pairs['time']}{pairs.get('tz', '')}"
            record.host, record.severity = pairs.get("devname", host), pairs.get("level")
        elif message.startswith("%") and (mnemonic := _mnemonic(message)):
            record.severity = _SEVERITIES[int(mnemonic[1])]
    else:
        return None
    if priority:
        record.facility, record.severity = int(priority) // 8, _SEVERITIES[int(priority) % 8]
    record.message = record.message or " "  # A blank line of a program's output is no faulty record.
    if "#01" in record.message:
        # rsyslog writes a newline as #012, and a tab as #011.
        record.message = record.message.replace("#012", "\n").replace("#011", "\t")
    return record


def _repeats(record: SyslogLine, latest: dict[str | None, SyslogLine]) -> list[SyslogLine]:
    """What a line stands for that may be a daemon's note of repeats. A note about an unknown message is no event."""
    if found := _repeated(record.message):
        record = replace(record, message=found[2])
    elif found := _last_repeated(record.message):
        before = latest.get(record.host)
        return [] if before is None else [replace(before, time=record.time)] * min(int(found[1]), MAX_REPEATS)
    latest[record.host] = latest[None] = record
    return [record] * (min(int(found[1]), MAX_REPEATS) if found else 1)
