"""Replaces the values in lines of text with `<*>`. It keeps no state, so a secret is hidden the first time it comes.

The kernel copies a line atom by atom. `shapes` and `secrets` say what is a value. What is written here is how values
run together: a list, a date, or a number with its unit becomes one mark, so that its length makes no new template.
"""

import re
from collections.abc import Sequence

import numpy as np

from offbeat.online.batch import Column
from offbeat.online.jit import Array, hot, lean, step
from offbeat.online.spans import Spans, as_array
from offbeat.online.templates.lexicon import (
    ATOM,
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
    UNIT,
    WEEKDAY,
    WIDE,
    run_end,
    word_kinds,
)
from offbeat.online.templates.outlines import outlines, written
from offbeat.online.templates.secrets import named_value
from offbeat.online.templates.shapes import atom, starts_date, value_end

MARK = "<*>"
MAX_TEMPLATE = 1000
"""A masked line is cut after this many bytes."""

_COLOURS = re.compile(
    r"(?:\x1b|#033|\\033|\\x1[bB]|\\u001[bB]|\\e)\[[0-9;:?]*[A-Za-z]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?"
)
_ESCAPED = re.compile(rb"\\(?:033|x1[bB]|u001[bB]|e)\[")
_NEWLINE, _SPACE, _LESS, _STAR, _GREATER, _DASH, _COLON, _EQUALS = b"\n <*>-:="
# No UTF-8 holds these two bytes, so they can bracket a pinned word.
_PIN, _UNPIN = 0xFE, 0xFF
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
    """
    >>> Masker()(["Sent 512 bytes to 10.0.0.7:80, password=swordfish"]).text(0)
    'Sent <*> to <*>, password=<*>'
    """

    def __init__(self, masks: Sequence[re.Pattern[str]] = (), pins: Sequence[str] = ()) -> None:
        self._masks = masks
        words = b"|".join(re.escape(pin.encode()) for pin in sorted(pins, key=len, reverse=True) if pin)
        self._pins = re.compile(rb"(?<![\w./@-])(?:%b)(?![\w/@-]|\.\w)" % words) if words else None
        self._pins_numbers = any(character.isdigit() for pin in pins for character in pin)

    def __call__(self, texts: Sequence[str] | Spans) -> Column:
        """Only the first line of each text counts, so that a stack trace is one event."""
        spans = without_colours(texts if isinstance(texts, Spans) else Spans.of(texts))
        for mask in self._masks:
            spans = Spans.of([mask.sub(lambda found: found[0] and MARK, text) for text in spans.texts()])
        spans, codes = (spans, np.arange(len(spans))) if self._pins_numbers else outlines(spans)
        lines = spans.pieces()
        data = b"\n".join(lines)
        if data.count(b"\n") >= len(lines):
            data = b"\n".join(line.lstrip().partition(b"\n")[0] for line in lines)
        # The padding lets the kernel look a little ahead without checking for the end.
        data = data.decode(errors="replace").replace("\N{NO-BREAK SPACE}", " ").encode() + b"\n" * 4
        if self._pins:
            data = self._pins.sub(b"%c\\g<0>%c" % (_PIN, _UNPIN), data)
        return written(_mask_lines, len(lines), 3 * len(data), as_array(data)).column()[codes]


@lean
def _mask_lines(data: Array, out: Array, bounds: Array) -> None:
    at = 0
    for line in range(len(bounds) - 1):
        at, bounds[line + 1] = _mask_line(data, at, out, bounds[line])
        while data[at] != _NEWLINE:
            at += 1
        at += 1


@step
def _mask_line(data: Array, at: int, out: Array, base: int) -> tuple[int, int]:
    """Write one line's template from `out[base]` on. Returns where reading and writing stopped."""
    to = base
    hide, hide_end = 0, 0
    while to - base < MAX_TEMPLATE:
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
            value = value_end(data, at, end, seen)
            word = 0 if value else word_kinds(data, at, end)
            if seen & LETTER and not hide:
                hide, hide_end = named_value(data, at, end, word)
            if value or ((word or byte == _DASH) and _joins_value(data, at, end, word, out, base, to)):
                at, to = max(value, end), _put_value(out, base, to)
            else:
                at, to = end, _copy(data, at, min(end, at + MAX_TEMPLATE + base - to), out, to)
        else:
            at, to = _punctuation(data, at, out, base, to)
    return at, to - (to > base and out[to - 1] == _SPACE)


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
    if byte == _PIN:
        while data[end] != _UNPIN and data[end] != _NEWLINE:
            end += 1
        return end, _copy(data, at + 1, end, out, to)
    if byte == _UNPIN:
        return end, to
    if kind & DOT:
        return run_end(data, at, DOT), _copy(data, at, at + 2 + (data[at + 2] == byte), out, to)
    aside = _aside_start(out, base, to) if kind & CLOSER else 0
    if aside:
        return end, aside
    while kind & WIDE and data[end] & 0xC0 == 0x80:
        end += 1
    return end, _copy(data, at, end, out, to)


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
    out[to], out[to + 1], out[to + 2] = _LESS, _STAR, _GREATER
    return _without_repeat(out, base, to + 3)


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


@hot
def _copy(data: Array, start: int, end: int, out: Array, to: int) -> int:
    for at in range(start, end):
        out[np.uint64(to)] = data[np.uint64(at)]
        to += 1
    return to
