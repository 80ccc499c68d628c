"""Which stretches of a line are values, judged by their shape alone.

Every function here reads a line that ends with a newline, and relies on that to stop.
"""

import numpy as np

from offbeat.online.jit import Array, hot, step
from offbeat.online.templates.lexicon import (
    AT,
    ATOM,
    BACKSLASH,
    BLANK,
    CLOSER,
    DIGIT,
    DOT,
    ENGLISH,
    JOINER,
    KINDS,
    LETTER,
    LOWER,
    MONTH,
    NOT_HEX,
    QUOTE,
    ROOT,
    SLASH,
    SUFFIX,
    UPPER,
    WEEKDAY,
    run_end,
    word_kinds,
)

_COLON, _DOT, _SLASH, _BACKSLASH, _APOSTROPHE, _COMMA, _EQUALS, _QUESTION, _PERCENT, _DASH = b":./\\',=?%-"
_LONGEST_WORD = 19


@hot
def atom(data: Array, start: int) -> tuple[int, int]:
    """Where the word or value at `start` ends, and the kinds of bytes in it."""
    at, seen = start, 0
    while True:
        kind = KINDS[data[np.uint64(at)]]
        if not kind & (LETTER | DIGIT):
            after = KINDS[data[at + 1]]
            if kind & DOT:
                # A full stop, or a row of dots that leads to a value.
                stops = not after & ATOM or (after & DOT and not seen & SLASH)
                if stops and seen & (LETTER | DIGIT):
                    return at, seen
            elif kind & BACKSLASH:
                if after & QUOTE:
                    return max(at, start + 1), seen
            elif not kind & ATOM and not (data[at] == _APOSTROPHE and after & LETTER and seen & LETTER):
                return at, seen
        seen |= kind
        at += 1


@step
def value_end(data: Array, start: int, end: int, seen: int) -> int:
    """Where the value that starts with this atom ends, or 0 if the atom is a word."""
    if data[end] == _COLON:
        drive = end - start == 1 and data[end + 1] == _BACKSLASH
        if drive or (data[end + 1] == _SLASH and data[end + 2] == _SLASH):
            return _link_end(data, end)
        address = 0 if seen & NOT_HEX else _address_end(data, start)
        if address:
            return address
    if seen & (SLASH | BACKSLASH) and _is_path(data, start, end, seen):
        return _link_end(data, end) if data[end] == _EQUALS else end
    if seen & DIGIT or (seen & AT and seen & LETTER):
        return end
    if not seen & LETTER:
        return 0
    if seen & DOT:
        return end if _is_host_or_file(data, start, end, seen) else 0
    if end - start == 17 and data[start + 2] == data[start + 5] == data[start + 14] == _DASH:
        return end  # A MAC address.
    if not seen & NOT_HEX and end - start >= 4 and seen & LETTER != LETTER:
        return 0 if word_kinds(data, start, end) & ENGLISH else end
    return end if end - start >= 16 and _is_random(data, start, end) else 0


@step
def starts_date(data: Array, end: int, word: int) -> bool:
    """Whether a month or weekday is followed by more of a date. `word` is its kinds."""
    at = run_end(data, end + (data[end] == _COMMA or data[end] == _DOT), BLANK)
    if KINDS[data[at]] & DIGIT:
        return True
    return bool(word & WEEKDAY and word_kinds(data, at, run_end(data, at, LETTER)) & MONTH)


@step
def _link_end(data: Array, at: int) -> int:
    """A URL runs to a space or a quote, because its query and its password can hold almost anything."""
    start = at
    while not KINDS[data[at]] & (BLANK | QUOTE) or (data[at] == _APOSTROPHE and KINDS[data[at + 1]] & ATOM):
        at += 1
    while at > start and (KINDS[data[at - 1]] & (CLOSER | DOT) or data[at - 1] in (_COMMA, _COLON)):
        at -= 1
    return at


@step
def _address_end(data: Array, at: int) -> int:
    """The end of an IPv6 or MAC address, which need hold no digit, or 0."""
    colons = size = 0
    double = False
    while size <= 4 and (data[at] == _COLON or not KINDS[data[at]] & NOT_HEX):
        if data[at] == _COLON:
            colons, size, double = colons + 1, 0, double or data[at + 1] == _COLON
        else:
            size += 1
        at += 1
    if not double and colons < 5:
        return 0
    if data[at] == _PERCENT:
        return run_end(data, at + 1, LETTER | DIGIT)
    if KINDS[data[at]] & (LETTER | DIGIT):
        return at - size - 1 if colons > 5 else 0
    return at - 1 if size == 0 and data[at - 2] != _COLON else at


@step
def _is_path(data: Array, start: int, end: int, seen: int) -> bool:
    """`read/write` and `I/O` are words."""
    if seen & (DOT | BACKSLASH | DIGIT) or not KINDS[data[start]] & LETTER or data[end - 1] == _SLASH:
        return seen & (LETTER | DIGIT) != 0 or (data[start] == _SLASH and end - start == 1)
    slashes = 0
    for at in range(start, end):
        slashes += data[at] == _SLASH or data[at] == _QUESTION
    return slashes > 1


@step
def _is_host_or_file(data: Array, start: int, end: int, seen: int) -> bool:
    """`order.payment.failed` and `java.io.IOException` say what happened, so a dot is not enough."""
    last, dots = start, 0
    for at in range(start, end):
        if data[at] == _DOT:
            last, dots = at + 1, dots + 1
    if word_kinds(data, last, end) & SUFFIX and (KINDS[data[last]] & LOWER or not seen & LOWER):
        return True
    has_port = data[end] == _COLON and KINDS[data[end + 1]] & DIGIT != 0
    # Two letters are a country, unless they are `up`, `on` or `ok`.
    in_country = end - last == 2 and data[last] != ord("o") and data[last + 1] != ord("p")
    if seen & UPPER:
        return has_port and end - last == 2
    if dots == 1:
        return has_port and end - last <= 4
    return has_port or in_country or word_kinds(data, start, run_end(data, start, LOWER)) & ROOT != 0


@step
def _is_random(data: Array, start: int, end: int) -> bool:
    """Keys and tokens change letter case far more often than names in camel case do, or far less often."""
    capitals = changes = letters = same = 0
    for at in range(start + 1, end):
        same = same + 1 if KINDS[data[at]] & KINDS[data[at - 1]] & LETTER and data[at] < 128 else 0
        if same == _LONGEST_WORD:
            return True
        if not KINDS[data[at]] & JOINER:
            letters += 1
            capitals += KINDS[data[at]] & UPPER != 0
            changes += (KINDS[data[at]] | KINDS[data[at - 1]]) & LETTER == LETTER
    return 10 * capitals >= 3 * letters and 10 * changes >= 3 * letters
