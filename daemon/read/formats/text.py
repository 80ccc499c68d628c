"""Raw log lines, and syslog's."""

import re
from itertools import pairwise
from typing import Any

import numpy as np

from offbeat.daemon.read.block import WHOLE, Block, Decoder, Needs, Table
from offbeat.daemon.read.fields import table_of
from offbeat.daemon.read.traces import OPENERS, continuations
from offbeat.online.jit import Array
from offbeat.online.spans import as_array, as_text
from offbeat.online.templates.mask import without_colours

_PLAIN = np.ones(256, np.bool_)
"""The first bytes of lines that need no closer look."""
_PLAIN[[*range(33), *OPENERS, 0xC2]] = False
_CONTEXT = 2000
"""How many lines of an unfinished trace are kept in mind from one block of a file to the next."""


class Text(Decoder):
    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        self._before: list[str] = []

    def decode(self, block: Block) -> Table:
        offsets, lines = self.heads(block)
        return Table(offsets, {WHOLE: lines}.get, lambda: {WHOLE: lines[0]})

    def heads(self, block: Block) -> tuple[Array, list[str]]:
        """The first line of each event, with its offset."""
        plain = as_text(block.data)
        text = without_colours(plain)
        lines, offsets = text.split("\n"), block.line_starts
        if not lines[-1]:
            lines, offsets = lines[:-1], offsets[:-1]
        firsts = as_array(block.data)[offsets]
        if text is plain and not self._before[1:] and _PLAIN[firsts].all():
            self._before = lines[-1:] or self._before if block.file else []
            return offsets, lines
        keep = np.array([bool(line.strip("\0").strip()) for line in lines], np.bool_)
        before = self._before
        for start, end in pairwise(np.searchsorted(offsets, block.bounds).tolist()):
            found = np.array(continuations(before + lines[start:end]), np.int64) - len(before)
            keep[found[found >= 0] + start] = False
        rows = np.flatnonzero(keep)
        if block.file and len(block.times) == 1:
            self._before = (lines[rows[-1] :] if len(rows) else before + lines)[:_CONTEXT]
        return offsets[rows], [lines[row] for row in rows.tolist()]


_START = r"(?:\d{1,6} (?=<))?(?:<(?P<priority>\d{1,3})>)?"
_RFC_5424 = re.compile(
    rf"{_START}1 (?P<time>\S+) (?P<host>\S+) (?P<app>\S+) (?P<pid>\S+) (?P<msgid>\S+) "
    r'(?:-|(?:\[(?:[^]"]|"(?:[^"\\]|\\.)*+")*+\])++)(?: |$)(?P<message>.*)'
)
_RFC_3164 = re.compile(
    rf"{_START}(?P<time>[A-Z][a-z]{{2}} +\d\d? \d\d:\d\d:\d\d(?:\.\d+)?|\d{{4}}-\d\d-\d\dT\S+) +"
    r"(?:(?P<host>\S*[^\s:]) +)?(?:(?P<app>[^\s:\[]+)(?:\[(?P<pid>[^]\s]*)\])?:(?: |$))?(?P<message>.*)"
)
_SEVERITIES = ["emerg", "alert", "crit", "err", "warning", "notice", "info", "debug"]


class Syslog(Text):
    """RFC 5424, RFC 3164, and the files that syslog daemons write, which leave out the priority."""

    def decode(self, block: Block) -> Table:
        offsets, lines = self.heads(block)
        records = [_syslog_record(line.rstrip("\r")) for line in lines]
        good = np.array([record is not None for record in records], np.bool_)
        block.reject(offsets[~good], "syntax", "not a syslog line")
        return table_of(offsets[good].tolist(), list(filter(None, records)))


def _syslog_record(line: str) -> dict[str, Any] | None:
    if not (match := _RFC_5424.match(line) or _RFC_3164.match(line)):
        return None
    record: dict[str, Any] = {name: value for name, value in match.groupdict().items() if value and value != "-"}
    # rsyslog writes a newline as #012.
    record["message"] = match["message"].replace("#012", "\n")
    record[WHOLE] = line
    if priority := record.pop("priority", None):
        record["facility"], record["severity"] = int(priority) // 8, _SEVERITIES[int(priority) % 8]
    return record
