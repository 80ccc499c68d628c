"""Raw log lines, and the prefixes that Kubernetes, Docker, Compose and syslog put before a program's own lines."""

import numpy as np

from offbeat.daemon.read.block import PREFIX, PRODUCER, STAMPED, WHOLE, Block, Decoder, Fields, Table, Values
from offbeat.daemon.read.columns import as_list, span_names
from offbeat.daemon.read.formats.fields import dig
from offbeat.online.batch import NOTHING, Column
from offbeat.online.jit import Array, hot, lean
from offbeat.online.spans import Spans, as_array
from offbeat.online.templates.levels import LEVELS
from offbeat.online.templates.mask import without_colours

# The rows of the table of where each line's parts lie.
_NAME_START, _NAME_END, _STAMP, _PRODUCER_START, _PRODUCER_END, _LOG, _PARTIAL = range(7)
_SPACE, _BAR, _COLON, _DASH, _OPEN, _CLOSE, _T, _Z, _F, _P = b" |:-[]TZFP"
_STD, _POD = np.frombuffer(b"std", np.uint8), np.frombuffer(b"[pod/", np.uint8)
_IN_NAME = np.array([chr(byte) in "abcdefghijklmnopqrstuvwxyz0123456789_.-" for byte in range(256)])
_LONGEST_WORD = 160
_DOCKER_STAMP = len("2026-01-01T00:00:00.000000000Z")
_SYSLOG_STAMP = len("Jan  1 00:00:00")


class Text(Decoder):
    """Reads each line as a record. Behind a prefix, the field `log` is the program's own line."""

    def decode(self, block: Block) -> Table:
        lines = without_colours(block.line_spans())
        if not block.data or block.data.endswith(b"\n"):
            lines = Spans(lines.data, lines.starts[:-1], lines.ends[:-1])
        parts = np.zeros((7, len(lines)), np.int64)
        offsets = block.line_starts[: len(lines)]
        messages = block.messages_at(offsets)
        wrapped = _find_prefixes(as_array(lines.data), lines.starts, lines.ends, messages, parts)

        def field(path: str) -> Values:
            if path == WHOLE or (path == "log" and not wrapped):
                return lines
            if path.startswith("log."):
                return dig(as_list(field("log"), len(lines)), path.removeprefix("log."))
            return _part(path, lines, parts) if wrapped else None

        return Table(offsets, Fields(field).__getitem__)


def _part(path: str, lines: Spans, parts: Array) -> Values:
    if path == "container":
        names = span_names(Spans(lines.data, parts[_NAME_START], parts[_NAME_END]))
        # A logger that parts its fields with bars may start with the level.
        levels = [code for code, name in enumerate(names.values) if name in LEVELS]
        return Column(names.values, np.where(np.isin(names.codes, levels), np.int32(NOTHING), names.codes))
    if path == "logtag":
        return Column(["F", "P"], parts[_PARTIAL].astype(np.int32)) if parts[_PARTIAL].any() else None
    starts, ends = {
        "log": (parts[_LOG], lines.ends),
        PREFIX: (lines.starts, parts[_LOG]),
        STAMPED: (parts[_STAMP], lines.ends),
        PRODUCER: (parts[_PRODUCER_START], parts[_PRODUCER_END]),
    }.get(path, (None, None))
    return None if starts is None or ends is None else Spans(lines.data, starts, ends)


@lean
def _find_prefixes(data: Array, starts: Array, stops: Array, messages: Array, parts: Array) -> int:
    """Returns how many lines have a prefix. A line without one is taken to be from the producer of the line before."""
    wrapped = producer = producer_end = 0
    for row in range(len(starts)):
        start, stop = starts[row], stops[row]
        if row and messages[row] != messages[row - 1]:
            producer = producer_end = 0
        name_end, at = _container(data, start, stop)
        if at > start:
            parts[_NAME_START, row], parts[_NAME_END, row] = start + (data[start] == _OPEN), name_end
            producer, producer_end = start, name_end
        parts[_STAMP, row] = at
        end = _stamp_end(data, at, stop)
        if end and _is_cri(data, end, stop):
            producer, producer_end, parts[_PARTIAL, row] = end + 1, end + 7, data[end + 8] == _P
            at = min(end + 10, stop)
        elif end - at == _DOCKER_STAMP and data[end - 1] == _Z:
            at = min(end + 1, stop)
        elif end:
            tag_end = _syslog_tag_end(data, end, stop, end - at == _SYSLOG_STAMP)
            if tag_end:
                producer, producer_end, at = end + 1, tag_end, min(tag_end + 1, stop)
        parts[_LOG, row], parts[_PRODUCER_START, row], parts[_PRODUCER_END, row] = at, producer, producer_end
        wrapped += at > start
    return wrapped


@hot
def _container(data: Array, start: int, stop: int) -> tuple[int, int]:
    """After Compose's `web-1  | ` or kubectl's `[pod/web/app] `: where the name ends, and where the rest starts."""
    if _starts_with(data, start, stop, _POD):
        end = _word_end(data, start, stop)
        return (end - 1, min(end + 1, stop)) if data[end - 1] == _CLOSE else (start, start)
    end = start
    if start < stop and data[np.uint64(start)] >= 97:
        while end < stop and _IN_NAME[data[np.uint64(end)]]:
            end += 1
    at = end
    while at < stop and data[np.uint64(at)] == _SPACE:
        at += 1
    if start < end < at < stop and data[at] == _BAR and (at + 1 == stop or data[at + 1] == _SPACE):
        return end, min(at + 2, stop)
    return start, start


@hot
def _stamp_end(data: Array, at: int, stop: int) -> int:
    """Where a time in the style of RFC 3339 or of syslog ends, or 0 if none starts here."""
    if stop - at <= _SYSLOG_STAMP:
        return 0
    if data[np.uint64(at + 10)] == _T and data[at + 4] == _DASH and data[at + 13] == _COLON:
        return _word_end(data, at + _SYSLOG_STAMP, stop)
    if data[np.uint64(at + 9)] == _COLON and data[at + 12] == _COLON and data[at + 3] == data[at + 15] == _SPACE:
        return at + _SYSLOG_STAMP
    return 0


@hot
def _is_cri(data: Array, at: int, stop: int) -> bool:
    """Whether a stream and a tag follow, as in ` stdout F `."""
    if at + 9 > stop or not _starts_with(data, at + 1, stop, _STD) or data[at + 7] != _SPACE:
        return False
    return data[at + 8] in (_F, _P) and (at + 9 == stop or data[at + 9] == _SPACE)


@hot
def _syslog_tag_end(data: Array, at: int, stop: int, is_sure: bool) -> int:
    """Where ` host app[7]:` ends, or 0. After a time that any program might write, the process id must be there."""
    end = _word_end(data, _word_end(data, at + 1, stop) + 1, stop)
    if end > stop or data[end - 1] != _COLON or (end < stop and data[end] != _SPACE):
        return 0
    return end if is_sure or data[end - 2] == _CLOSE else 0


@hot
def _word_end(data: Array, at: int, stop: int) -> int:
    stop = min(stop, at + _LONGEST_WORD)
    while at < stop and data[np.uint64(at)] != _SPACE:
        at += 1
    return at


@hot
def _starts_with(data: Array, at: int, stop: int, word: Array) -> bool:
    same = 0
    while same < len(word) and at + same < stop and data[np.uint64(at + same)] == word[same]:
        same += 1
    return same == len(word)
