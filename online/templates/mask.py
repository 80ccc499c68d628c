"""Replaces the values in lines of text with `<*>`. It keeps no state, so a secret is hidden the first time it comes.

The kernel copies a line atom by atom. `shapes` and `secrets` say what is a value, and `kept` and `parts` which values
say what happened. What is written here is how values run together: a list, a date, or a number with its unit becomes
one mark, so that its length makes no new template. `credentials` then reads the few lines that name a secret.
"""

import re
from collections.abc import Sequence

import numpy as np

from offbeat.online.batch import Column
from offbeat.online.jit import Array, hot, lean, step
from offbeat.online.spans import Spans, as_array
from offbeat.online.templates.credentials import texts_without_credentials
from offbeat.online.templates.kept import is_kept, is_klog_level, location_end
from offbeat.online.templates.lexicon import (
    AT,
    ATOM,
    BACKSLASH,
    BLANK,
    CLOSER,
    DIGIT,
    DOT,
    GLUE,
    HOST,
    KINDS,
    LETTER,
    MONTH,
    NOT_HEX,
    OPENER,
    QUOTE,
    SLASH,
    UNIT,
    WEEKDAY,
    WIDE,
    run_end,
    word_kinds,
)
from offbeat.online.templates.lexicon import MARK as MARK
from offbeat.online.templates.outlines import outlines, packed, without_repeats, written
from offbeat.online.templates.parts import (
    copy,
    escape_start,
    glued_words,
    is_route,
    put_location,
    put_mark,
    put_route,
    secret_word,
)
from offbeat.online.templates.pins import PIN, UNPIN, Pins
from offbeat.online.templates.secrets import named_value
from offbeat.online.templates.shapes import atom, starts_date, value_end

MAX_TEMPLATE = 1000
"""A masked line is cut after this many bytes."""
_KEPT_ROOM = 300
"""A line that keeps a value is cut this much later, so that it says no less than its shape alone would."""

_COLOURS = re.compile(
    r"(?:\x1b|#033|\\033|\\x1[bB]|\\u001[bB]|\\e)\[[0-9;:?]*[A-Za-z]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?"
)
_ESCAPED = re.compile(rb"\\(?:033|x1[bB]|u001[bB]|e)\[")
_NEWLINE, _SPACE, _LESS, _STAR, _GREATER, _DASH, _COLON, _EQUALS = b"\n <*>-:="
_WIDEST_GAP = 8
_LONGEST_PHRASE = 80


def without_colours(texts: Spans) -> Spans:
    """Also as syslog and JSON escape them. If there are none, the result is `texts` itself."""
    data = texts.data
    # Searching for one byte is far quicker than for several, and nearly always settles it.
    if b"\x1b" in data or (b"#" in data and b"#033[" in data) or (b"\\" in data and _ESCAPED.search(data)):
        return Spans.of([_COLOURS.sub("", text) for text in texts.texts()])
    return texts


class Masker:
    """Masks the values in lines, and keeps those that say what happened. Without `keep`, it goes by shape alone.

    >>> Masker()(["Sent 512 bytes to 10.0.0.7:80, status=200 password=swordfish"]).text(0)
    'Sent <*> to <*>, status=200 password=<*>'
    """

    def __init__(self, masks: Sequence[re.Pattern[str]] = (), pins: Sequence[str] = (), *, keep: bool = True) -> None:
        self._masks, self._keep = masks, keep
        self._pins = Pins(pins, anywhere=not keep)

    def __call__(self, texts: Sequence[str] | Spans) -> Column:
        """Only the first line of each text counts, so that a stack trace is one event."""
        return self.first_lines(texts)[0]

    def first_lines(self, texts: Sequence[str] | Spans) -> tuple[Column, Array]:
        """Each text's first line, masked, and the rows that have more lines."""
        spans = without_colours(texts if isinstance(texts, Spans) else Spans.of(texts))
        for mask in self._masks:
            spans = Spans.of([mask.sub(lambda found: found[0] and MARK, text) for text in spans.texts()])
        if b"\xc2" in spans.data:
            spans = Spans(spans.data.replace("\N{NO-BREAK SPACE}".encode(), b"  "), spans.starts, spans.ends)
        if self._pins.has_digits:
            lines, exact, codes = packed(spans), 0, np.arange(len(spans), dtype=np.int32)
        else:
            lines, exact, codes = outlines(spans, keep=self._keep)
        data, longer = lines.data[: lines.ends[-1] if len(lines) else 0], np.empty(0, np.int64)
        if np.count_nonzero(as_array(data) == _NEWLINE) > len(lines):
            pieces = lines.pieces()
            data = b"".join(piece.lstrip().partition(b"\n")[0] + b"\n" for piece in pieces)
            longer = np.flatnonzero(np.array([b"\n" in piece.strip() for piece in pieces], np.bool_)[codes])
        if not data.isascii():
            data = data.decode(errors="replace").encode()
        # The padding lets the kernel look a little ahead, and back from the start, without checking for the end.
        data = self._pins.bracketed(data) + b"\n" * 8
        masked = written(_mask_lines, len(lines), 3 * len(data), as_array(data), self._keep, exact)
        masked, codes = without_repeats(masked, codes)
        return Column(texts_without_credentials(masked) if self._keep else masked.texts(), codes), longer


@lean
def _mask_lines(data: Array, keep: bool, exact: int, out: Array, bounds: Array) -> None:
    """Only the lines from `exact` on have numbers that may be kept."""
    at = 0
    for line in range(len(bounds) - 1):
        at, bounds[line + 1] = _mask_line(data, at, keep, line >= exact, out, bounds[line])
        while data[at] != _NEWLINE:
            at += 1
        at += 1


@step
def _mask_line(data: Array, at: int, keep: bool, exact: bool, out: Array, base: int) -> tuple[int, int]:
    """Write one line's template from `out[base]` on. Returns where reading and writing stopped."""
    to, limit = base, base + MAX_TEMPLATE
    hide, hide_end = 0, 0
    while to < limit:
        byte = data[at]
        kind = KINDS[byte]
        if hide and at >= hide:
            at, to, hide = max(at, hide_end), _put_value(out, base, to), 0
        elif byte == _NEWLINE:
            break
        elif kind & BLANK:
            if to > base and out[to - 1] != _SPACE:
                out[to] = _SPACE
                to += 1
            at += 1
        elif kind & ATOM and not (kind & DOT and KINDS[data[at + 1]] & DOT and data[at + 2] != ord("/")):
            end, seen = atom(data, at)
            escape = escape_start(data, at, end) if keep and seen & BACKSLASH else -1
            if escape == at:
                at, to, limit = at + 2, copy(data, at, at + 2, out, to), base + MAX_TEMPLATE + _KEPT_ROOM
                continue
            if escape > at:
                end, seen = escape, _kinds_in(data, at, escape)
            value = value_end(data, at, end, seen)
            word = 0 if value else word_kinds(data, at, end)
            if seen & LETTER and not hide:
                hide, hide_end = named_value(data, at, end, word)
            if keep and (value or data[end] == _COLON):
                read, wrote = _put_kept(data, at, end, value, seen, exact, out, base, to)
                if read:
                    at, to, limit = read, wrote, base + MAX_TEMPLATE + _KEPT_ROOM
                    continue
            if value or ((word or byte == _DASH) and _joins_value(data, at, end, word, out, base, to)):
                at, to = max(value, end), _put_value(out, base, to)
            else:
                at, to = end, copy(data, at, min(end, at + limit - to), out, to)
        else:
            at, to = _punctuation(data, at, out, base, to)
    return at, to - (to > base and out[to - 1] == _SPACE)


@hot
def _put_kept(
    data: Array, start: int, end: int, value: int, seen: int, exact: bool, out: Array, base: int, to: int
) -> tuple[int, int]:
    """Write an atom that is kept, in whole or in part. Returns where reading and writing stopped, or else zeros."""
    if value and is_route(data, start, value):
        return put_route(data, start, value, out, to)
    if value > end:
        return 0, 0
    location = location_end(data, start, end) if exact else 0
    if location:
        return location, put_location(data, start, location, out, to)
    if not value:
        return 0, 0
    if exact and seen & DIGIT and is_kept(data, start, end):
        return end, copy(data, start, end, out, to)
    if exact and is_klog_level(data, start, end):
        return end, put_mark(out, copy(data, start, start + 1, out, to))
    if end - start > 5 and seen & NOT_HEX and seen & LETTER and not seen & (SLASH | BACKSLASH | AT):
        first, last = secret_word(data, start, end)
        if last:
            to = copy(data, first, last, out, put_mark(out, to) if first > start else to)
            return end, put_mark(out, to) if last < end else to
    first, last = glued_words(data, start, end, seen)
    if first == start and last == end:
        return 0, 0
    to = put_mark(out, copy(data, start, first, out, to)) if first > start else _put_value(out, base, to)
    return end, copy(data, last, end, out, to)


@step
def _kinds_in(data: Array, start: int, end: int) -> int:
    seen = 0
    for at in range(start, end):
        seen |= KINDS[data[at]]
    return seen


@step
def _joins_value(data: Array, start: int, end: int, word: int, out: Array, base: int, to: int) -> bool:
    """Whether a word is localhost, part of a date, a value's unit, or a dash that stands for a missing value."""
    if word & HOST or (word & (MONTH | WEEKDAY) and starts_date(data, end, word)):
        return True
    if not _is_mark(out, base, to - 1) or out[to - 1] != _SPACE or data[end] == _EQUALS:
        return False
    if word & UNIT:
        return not (data[end] == _COLON and KINDS[data[end + 1]] & DIGIT)
    return bool(word & MONTH and data[start] < ord("a")) or (end - start == 1 and data[start] == _DASH)


@step
def _punctuation(data: Array, at: int, out: Array, base: int, to: int) -> tuple[int, int]:
    byte, end = data[at], at + 1
    kind = KINDS[byte]
    if byte == _LESS and data[end] == _STAR and data[end + 1] == _GREATER:
        return at + 3, _put_value(out, base, to)
    if byte == _LESS and KINDS[data[end]] & DIGIT and data[run_end(data, end, ATOM)] == _SPACE:
        return end, to  # As in "<1 ms".
    if byte == _COLON and data[end] == _COLON and not KINDS[data[at + 2]] & NOT_HEX and not KINDS[data[at - 1]] & ATOM:
        return at + 2, to  # As in "::1".
    if byte == PIN:
        while data[end] != UNPIN and data[end] != _NEWLINE:
            end += 1
        return end, copy(data, at + 1, end, out, to)
    if byte == UNPIN:
        return end, to
    if kind & DOT:
        return run_end(data, at, DOT), copy(data, at, at + 2 + (data[at + 2] == byte), out, to)
    aside = _aside_start(out, base, to) if kind & CLOSER else 0
    if aside:
        return end, aside
    while kind & WIDE and data[end] & 0xC0 == 0x80:
        end += 1
    return end, copy(data, at, end, out, to)


@step
def _aside_start(out: Array, base: int, to: int) -> int:
    """Where `(<*>` or `(` starts, if it ends the output and follows a value, to which it then belongs. Otherwise 0."""
    if _is_mark(out, base, to):
        to -= 3
    if to == base or not KINDS[out[to - 1]] & OPENER:
        return 0
    to -= 1 + (to - 1 > base and out[to - 2] == _SPACE)
    return to if _is_mark(out, base, to) else 0


@step
def _put_value(out: Array, base: int, to: int) -> int:
    bracketed = to - base >= 6 and out[to - 1] == _COLON and out[to - 6] == ord("[") and _is_mark(out, base, to - 2)
    if bracketed and (to - base == 6 or not KINDS[out[to - 7]] & LETTER):
        to -= 6  # This is the port of an IPv6 address.
    gap, quotes, depth = to, 0, 0
    while gap > base and to - gap <= _WIDEST_GAP:
        if _is_mark(out, base, gap):
            if quotes % 2 == 0 and depth == 0:
                return gap
            break
        kind = KINDS[out[gap - 1]]
        depth += (kind & OPENER != 0) - (kind & CLOSER != 0)
        if depth < 0 or not kind & (GLUE | QUOTE | OPENER | CLOSER):
            break
        gap, quotes = gap - 1, quotes + (kind & QUOTE != 0)
    return _without_repeat(out, base, put_mark(out, to))


@step
def _without_repeat(out: Array, base: int, to: int) -> int:
    """A list of named values, `at <*> at <*>`, keeps one of them."""
    for size in range(5, min(_LONGEST_PHRASE, (to - base) // 2) + 1):
        if out[np.uint64(to - size - 2)] == _STAR:
            same = 0
            while same < size and out[to - 1 - same] == out[to - 1 - size - same]:
                same += 1
            if same == size:
                return to - size
    return to


@hot
def _is_mark(out: Array, base: int, end: int) -> bool:
    return bool(end - base >= 3 and out[end - 2] == _STAR and out[end - 1] == _GREATER and out[end - 3] == _LESS)
