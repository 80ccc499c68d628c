"""Writes the values that are masked only in part: a route, a source file's path, and an id with an outcome in it."""

import numpy as np

from offbeat.online.jit import Array, hot, step
from offbeat.online.templates.kept import has_method_near, is_method, last_part, name_before
from offbeat.online.templates.lexicon import (
    AT,
    BACKSLASH,
    DIGIT,
    DOT,
    ENGLISH,
    JOINER,
    KINDS,
    LETTER,
    LEVEL,
    LOWER,
    MAYBE_SECRET,
    NOT_HEX,
    PAGE,
    PATH,
    RESULT,
    ROUTE,
    SECRET,
    SLASH,
    SPOKEN,
    UPPER,
    run_end,
    run_start,
    word_kinds,
)

_NEWLINE, _SPACE, _SLASH, _BACKSLASH, _DOT, _COLON, _DASH, _UNDERSCORE, _QUESTION, _HASH = b"\n /\\.:-_?#"
_MOST_SEGMENTS = 10
_LONGEST_SEGMENT = 32
_LONGEST_WORD = 15
_LONGEST_ESCAPED = 200
"""An atom is read again after each escape, so a longer one is masked whole."""


@hot
def is_route(data: Array, start: int, end: int) -> bool:
    """Whether the path or URL at `start:end` is what a request asked for."""
    if data[start] != _SLASH and not (data[start] == ord("h") and data[run_end(data, start, LOWER)] == _COLON):
        return False
    first, last = name_before(data, start)
    if is_method(data, first, last):
        return True
    name = word_kinds(data, last_part(data, first, last), last)
    return bool(name & ROUTE or (name & PATH and has_method_near(data, start, end)))


@step
def put_route(data: Array, start: int, end: int, out: Array, to: int) -> tuple[int, int]:
    """Write a route without its host, ids and query. Returns where reading and writing stopped."""
    at = start
    if data[at] != _SLASH:
        at, to = _segment_end(data, min(run_end(data, at, LOWER) + 3, end), end), put_mark(out, to)
    after_secret = False
    for _ in range(_MOST_SEGMENTS):
        if at >= end or data[at] != _SLASH:
            break
        first, at = at + 1, _segment_end(data, at + 1, end)
        out[to] = _SLASH
        is_word = at == first or (_is_name(data, first, at) and not after_secret)
        to = copy(data, first, at, out, to + 1) if is_word else put_mark(out, to + 1)
        after_secret = word_kinds(data, first, at) & (SECRET | MAYBE_SECRET) != 0 and at - first != 4  # Not `auth`.
    protocol = run_end(data, end + 1, UPPER) if data[end] == _SPACE else end
    if protocol == end + 5 and data[end + 1] == ord("H") and data[protocol] == _SLASH:
        end = run_end(data, protocol + 1, DIGIT | DOT)
    return end, to


@step
def put_location(data: Array, start: int, end: int, out: Array, to: int) -> int:
    """Write a place in the code. Of a path only the file and its folder stay, since the rest may name the release."""
    first = end
    while first > start and not KINDS[data[first - 1]] & (SLASH | BACKSLASH):
        first -= 1
    if first > start:
        folder = run_start(data, first - 1, LETTER | JOINER)
        if folder == start or KINDS[data[folder - 1]] & (SLASH | BACKSLASH):
            first = max(folder, start)
    if first > start:
        to, first = put_mark(out, to), first - 1
    return copy(data, first, end, out, to)


@step
def escape_start(data: Array, start: int, end: int) -> int:
    """Where `\\n`, `\\r` or `\\t` stands in an atom that is no Windows path, as in `failed\\n`. Otherwise -1."""
    if (data[end] == _COLON and end - start == 1) or end - start > _LONGEST_ESCAPED:
        return -1
    found = -1
    for at in range(start, end):
        if data[at] == _BACKSLASH:
            if data[at + 1] not in (ord("n"), ord("r"), ord("t")) or KINDS[data[at - 1]] & UPPER:
                return -1
            found = at if found < 0 else found
    return found


@hot
def glued_words(data: Array, start: int, end: int, seen: int) -> tuple[int, int]:
    """The stretch to mask in a value that starts or ends with an outcome, a level or the name of a secret."""
    if seen & (AT | BACKSLASH) or not (KINDS[data[start]] | KINDS[data[end - 1]]) & LETTER:
        return start, end
    first, last = run_end(data, start, LETTER), run_start(data, end, LETTER)
    if first == end:
        return start, end
    if seen & DOT or KINDS[data[first]] & DIGIT or not _stands_out(data, start, first, first, seen):
        first = start - 1
    part = last_part(data, last, end)
    if end - last < 2:
        last = end
    elif word_kinds(data, part, end) & (SECRET | MAYBE_SECRET) and not seen & SLASH:
        last = part - (part == last and not KINDS[data[last - 1]] & DIGIT)
    else:
        last = last - 1 if _stands_out(data, last, end, last - 1, seen) else end
    return (first + 1, last) if first + 1 < last else (start, end)


@step
def secret_word(data: Array, start: int, end: int) -> tuple[int, int]:
    """Where a name that looks like a value, such as `password2`, has a word for a secret. Zeros if it has none."""
    first = start
    for at in range(start + 1, end + 1):
        if not KINDS[data[at - 1]] & LETTER:
            first = at
        elif at == end or not KINDS[data[at]] & LETTER or (KINDS[data[at - 1]] & LOWER and KINDS[data[at]] & UPPER):
            word = word_kinds(data, first, at) if at - first > 4 else 0
            if word & SECRET and (word & SPOKEN or data[at] != _DASH):  # A host may be called `token-7`.
                return first, at
            first = at
    return 0, 0


@step
def _stands_out(data: Array, start: int, end: int, joint: int, seen: int) -> bool:
    """In a path, only a level in capitals does, as in `[Thread-1/ERROR]`."""
    word = word_kinds(data, start, end)
    if seen & SLASH:
        return bool(word & LEVEL and KINDS[data[end - 1]] & UPPER and data[joint] == _SLASH)
    return bool(word & (RESULT | LEVEL) and KINDS[data[joint]] & (JOINER | DOT) and seen & DIGIT)


@step
def _segment_end(data: Array, at: int, end: int) -> int:
    while at < end and data[at] != _SLASH and data[at] != _QUESTION and data[at] != _HASH:
        at += 1
    return at


@step
def _is_name(data: Array, start: int, end: int) -> bool:
    """Whether a route's segment is one that a programmer chose. Ids, files and the slugs of titles are not."""
    seen = dashes = capitals = run = 0
    for at in range(start, end):
        kind = KINDS[data[at]]
        if data[at] == _DOT and at > start and word_kinds(data, at + 1, end) & PAGE:
            break
        if data[at] >= 128 or not (kind & LETTER or data[at] == _DASH or data[at] == _UNDERSCORE):
            return False
        run = run + 1 if kind & LOWER else 0
        if run > _LONGEST_WORD:
            return False
        seen, dashes, capitals = seen | kind, dashes + (data[at] == _DASH), capitals + (kind & UPPER != 0)
    if not seen & NOT_HEX and end - start >= 4:
        return word_kinds(data, start, end) & ENGLISH != 0
    return end - start <= _LONGEST_SEGMENT and dashes < 3 and (capitals < 2 or 4 * capitals <= end - start)


@hot
def put_mark(out: Array, to: int) -> int:
    out[to], out[to + 1], out[to + 2] = ord("<"), ord("*"), ord(">")
    return to + 3


@hot
def copy(data: Array, start: int, end: int, out: Array, to: int) -> int:
    size = max(end - start, 0)
    for at in range(np.uint64(size)):
        out[np.uint64(to) + at] = data[np.uint64(start) + at]
    return to + size
