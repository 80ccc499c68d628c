"""Finds what looks like a value but says what happened: a status, an error code, a level or a place in the code.

Every function here reads lines that end with a newline. The last byte of `data` is one too, so looking back is safe.
"""

import numpy as np

from offbeat.online.jit import Array, hot, step
from offbeat.online.templates.lexicon import (
    ATOM,
    BLANK,
    CLOSER,
    CODE,
    CODE_PREFIX,
    DIGIT,
    DOT,
    ERROR_CODE,
    JOINER,
    KINDS,
    LETTER,
    LOWER,
    METHOD,
    OPENER,
    PREPOSITION,
    QUALIFIER,
    REASON,
    REPLY,
    SIGNAL_VERB,
    SLASH,
    SOURCE_FILE,
    STATUS,
    UNIT,
    UPPER,
    run_end,
    run_start,
    word_kinds,
)

_NEWLINE, _SPACE, _COLON, _DOT, _SLASH, _HASH, _DASH, _PERCENT, _LESS, _GREATER, _ZERO = b"\n :./#-%<>0"
_IS_GAP = np.isin(np.arange(256), list(b" \t=:\"'\\([>\xff"))
"""What may stand between a name and its value. The last ends a pinned word."""
_WIDEST_GAP = 10
_KNOWN_STATUSES = [*range(200, 208), *range(301, 305), 307, 308, *range(400, 430), 431, 451, 499, *range(500, 512)]
_IS_STATUS = np.isin(np.arange(1000), _KNOWN_STATUSES)
_METHOD_REACH = 200
"""How far from a value the method of its request is looked for."""
_LONGEST_CODE = 12
_LONGEST_LOCATION = 120

# What the words before a value say that it is.
_NOTHING, _HTTP_STATUS, _MAYBE_STATUS, _SHORT_CODE, _ANY_CODE = range(5)


@hot
def may_be_kept(data: Array, start: int, end: int) -> bool:
    """Whether the digits in this run of ATOM bytes can matter. The answer does not depend on what they are."""
    before, after = data[start - 1], data[end]
    if before == _COLON and KINDS[data[start - 2]] & DIGIT and after != _SPACE:
        return False  # Most numbers are parts of a time.
    for at in range(np.uint64(start), np.uint64(end)):
        if data[at] == _HASH:
            return True
    if (after == _COLON and _is_source_file(data, end)) or (before == _COLON and _is_source_file(data, start - 1)):
        return True
    if data[start] == _PERCENT or (before == _LESS and _starts_line(data, start - 1)):
        return True
    if KINDS[before] & BLANK and end - start <= 2:
        is_alone = data[run_end(data, end, BLANK)] == _NEWLINE and _starts_line(data, start)
        if is_alone or _precedes_klog_time(data, start, end):
            return True
    return _announced(data, start, end) != _NOTHING


@step
def is_kept(data: Array, start: int, end: int) -> bool:
    """Whether a value is a status, an error code, a priority, or a whole payload of 0 or 1."""
    digits = run_end(data, start + (data[start] == _DASH), DIGIT)
    size = end - start if digits == end else 0
    if size == 1 and data[start] - _ZERO <= 1 and _starts_line(data, start):
        return bool(data[run_end(data, end, BLANK)] == _NEWLINE)
    if data[start - 1] == _LESS and data[end] == _GREATER and _starts_line(data, start - 1):
        return 0 < size <= 3
    if data[start] == _PERCENT:
        return _is_mnemonic(data, start, end)
    kind = _announced(data, start, end)
    if kind == _NOTHING or (size and _is_quantity(data, end)):
        return False
    if kind == _HTTP_STATUS:
        return size == 3 and bool(ord("1") <= data[start] <= ord("5"))
    if kind == _MAYBE_STATUS:
        return size == 3 and data[start] != _DASH and _is_known_status(data, start)
    if size:
        return bool(size <= (3 if kind == _SHORT_CODE else 5) + (data[start] == _DASH))
    return _is_symbolic_code(data, start, end, digits, kind == _ANY_CODE)


@step
def is_klog_level(data: Array, start: int, end: int) -> bool:
    """Whether this is the level's letter and the date that klog and glog start a line with, such as `E0302`."""
    if data[start] not in (ord("I"), ord("W"), ord("E"), ord("F")) or run_end(data, start + 1, DIGIT) != end:
        return False
    return end - start in (5, 9) and _precedes_klog_time(data, start, end)


@step
def location_end(data: Array, start: int, end: int) -> int:
    """Where a place in the code such as `shop.Cart#31` or `sync.go:41` ends, if this atom starts one. Otherwise 0."""
    if end - start > _LONGEST_LOCATION:
        return 0
    if _is_source_file(data, end):
        last = run_end(data, end + 1, DIGIT)
        return last if last - end <= 6 and not KINDS[data[last]] & (LETTER | JOINER) else 0
    sign = run_start(data, end, DIGIT) - 1
    if sign < start or data[sign] != _HASH or not 1 < end - sign <= 6:
        return 0
    if sign == start:
        return end if data[start - 1] == ord("]") else 0  # Tomcat's loggers end in brackets.
    name = run_start(data, sign, LETTER | DIGIT)
    is_one_word = name == start and last_part(data, name, sign) == name
    if is_one_word and data[end] == _SPACE and KINDS[data[end + 1]] & LOWER:
        return 0  # As in "Order#7 created".
    return end if KINDS[data[name]] & UPPER and _has_lower(data, name, sign) and data[sign + 1] != _ZERO else 0


@hot
def name_before(data: Array, start: int) -> tuple[int, int]:
    """The stretch of letters that names the value at `start`. It is empty if there is none."""
    end = start
    while _IS_GAP[data[end - 1]] and start - end < _WIDEST_GAP:
        end -= 1
    return (run_start(data, end, LETTER), end) if end < start else (start, start)


@step
def last_part(data: Array, start: int, end: int) -> int:
    """Where the last word of a name in camel case starts."""
    for at in range(end - 1, start, -1):
        if KINDS[data[at]] & UPPER and KINDS[data[at - 1]] & LOWER:
            return at
    return start


@step
def is_method(data: Array, start: int, end: int) -> bool:
    return bool(KINDS[data[end - 1]] & UPPER and word_kinds(data, start, end) & METHOD)


@step
def has_method_near(data: Array, start: int, end: int) -> bool:
    at = start
    while data[at - 1] != _NEWLINE and start - at < _METHOD_REACH:
        at -= 1
    while data[at] != _NEWLINE and at - end < _METHOD_REACH:
        last = run_end(data, at, LETTER)
        if last > at and is_method(data, at, last):
            return True
        at = max(last, at + 1)
    return False


@hot
def _announced(data: Array, start: int, end: int) -> int:
    if KINDS[data[start]] & UPPER and _has_code_prefix(data, start):
        return _ANY_CODE
    first, last = name_before(data, start)
    is_spaced = data[start - 1] == _SPACE and KINDS[data[start]] & DIGIT
    if first == last:
        if is_spaced and _follows_request(data, start):
            return _HTTP_STATUS
        if _is_bracketed(data, start, end) and _follows_request(data, start - 1):
            return _HTTP_STATUS
        if data[end] != _SPACE:
            return _NOTHING
        is_cell = is_spaced and data[start - 2] == data[end + 1] == ord("|") and has_method_near(data, start, end)
        if is_spaced and _follows_timers(data, start):
            return _MAYBE_STATUS
        return _MAYBE_STATUS if is_cell or _precedes_request(data, end) else _NOTHING
    part = last_part(data, first, last)
    word = word_kinds(data, part, last) | (word_kinds(data, first, last) if part > first else 0)
    if word & ERROR_CODE:
        return _ANY_CODE
    if word & STATUS:
        return _SHORT_CODE
    if word & CODE:
        return _ANY_CODE if _is_database_error(data, first, last, end) else _code_kind(data, part, last, start)
    if is_spaced and _follows_request(data, start):
        return _HTTP_STATUS
    if _is_bracketed(data, start, end) and _follows_request(data, start - 1):
        return _HTTP_STATUS
    if is_spaced and word & UNIT and KINDS[data[first - 1]] & DIGIT:  # As in `GET /cart 12ms 503`.
        return _MAYBE_STATUS if _follows_request(data, run_start(data, first, DIGIT | DOT)) else _NOTHING
    following = run_end(data, end, BLANK)
    if not word & REPLY and not KINDS[data[following]] & UPPER:
        return _NOTHING
    after = run_end(data, following, LETTER)
    ahead = word_kinds(data, following, after)
    if (ahead & REASON and KINDS[data[following]] & UPPER) or _precedes_request(data, end):
        return _MAYBE_STATUS
    is_no_noun = after == following or KINDS[data[after]] & DIGIT or ahead & PREPOSITION
    return _MAYBE_STATUS if word & REPLY and is_no_noun else _NOTHING


@step
def _has_code_prefix(data: Array, start: int) -> bool:
    dash = run_end(data, start, UPPER)
    return bool(data[dash] == _DASH and word_kinds(data, start, dash) & CODE_PREFIX)


@step
def _is_database_error(data: Array, first: int, last: int, end: int) -> bool:
    """Whether the name at `first:last` starts MySQL's `ERROR 1045 (28000):`, or a message `ERROR 1045:`.

    Elsewhere, a number after the level may be a process id.
    """
    if last - first != len("error") or data[last] != _SPACE or run_end(data, last + 1, DIGIT) != end:
        return False
    if data[end] == _SPACE and data[end + 1] == ord("("):
        state = run_end(data, end + 2, UPPER | DIGIT)
        return bool(data[state] == ord(")") and KINDS[data[state - 1]] & DIGIT)
    is_quoted = data[first - 1] == ord('"') or (data[first - 1] == _SPACE and data[first - 2] == _COLON)
    return bool(data[end] in (_COLON, _NEWLINE) and (is_quoted or _starts_line(data, first)))


@hot
def _follows_timers(data: Array, start: int) -> bool:
    """Whether HAProxy's five timers come before, such as `0/0/-1/2/3`."""
    at, slashes = start - 2, 0
    while KINDS[data[at]] & (DIGIT | SLASH) or data[at] == _DASH:
        at, slashes = at - 1, slashes + (data[at] == _SLASH)
    return bool(slashes == 4 and data[at] == _SPACE)


@hot
def _is_bracketed(data: Array, start: int, end: int) -> bool:
    return bool(KINDS[data[start - 1]] & OPENER and KINDS[data[end]] & CLOSER)


@step
def _code_kind(data: Array, first: int, last: int, value: int) -> int:
    """What follows `code`, `signal` or `error`. After `ERROR` or `error:` comes a process id or a sentence."""
    before = first - (data[first - 1] == _SPACE or KINDS[data[first - 1]] & JOINER != 0 or data[first - 1] == _DOT)
    other = run_start(data, before, LETTER)
    if data[first] | 32 == ord("e"):
        is_level = KINDS[data[last - 1]] & UPPER or data[last] == _COLON or data[first - 1] == _DASH
        return _NOTHING if is_level or _starts_line(data, first) or KINDS[data[first - 2]] & DIGIT else _SHORT_CODE
    qualifier = word_kinds(data, last_part(data, other, before), before)
    if qualifier & (SIGNAL_VERB if data[first] | 32 == ord("s") else QUALIFIER):
        return _ANY_CODE
    stands_alone = other == before or (data[before] == _SPACE and data[last] == ord("="))
    return _SHORT_CODE if stands_alone and data[first] | 32 == ord("c") and value > last else _NOTHING


@step
def _follows_request(data: Array, start: int) -> bool:
    """Whether `HTTP/1.1"` or `GET /cart` comes before, perhaps with a dash or an arrow between."""
    end = run_start(data, start, BLANK)
    if end == start:
        return False
    arrow = end - (data[end - 1] == _GREATER)
    if data[arrow - 1] in (_DASH, ord("=")) and data[arrow - 2] == _SPACE:
        end = arrow - 2
    first = end
    while not KINDS[data[first - 1]] & BLANK:
        first -= 1
    word = first + (data[first] == ord('"'))
    if end - word > 5 and data[word + 4] == _SLASH and data[word] == ord("H"):
        return word_kinds(data, word, word + 4) & STATUS != 0
    if data[first - 1] != _SPACE or data[word] not in (_SLASH, ord("h")):
        return False
    return is_method(data, run_start(data, first - 1, LETTER), first - 1)


@step
def _precedes_request(data: Array, end: int) -> bool:
    if data[end] != _SPACE or not KINDS[data[end + 1]] & UPPER:
        return False
    last = run_end(data, end + 1, LETTER)
    return bool(data[last] == _SPACE and data[last + 1] == _SLASH and is_method(data, end + 1, last))


@step
def _is_known_status(data: Array, at: int) -> bool:
    return bool(_IS_STATUS[100 * (data[at] - _ZERO) + 10 * (data[at + 1] - _ZERO) + data[at + 2] - _ZERO])


@step
def _is_quantity(data: Array, end: int) -> bool:
    """Whether a unit, a plural or `of` follows a number, or the rest of a time."""
    if data[end] == _COLON:
        return bool(KINDS[data[end + 1]] & DIGIT)
    start = end + (data[end] == _SPACE)
    last = run_end(data, start, LETTER)
    if data[last] in (_COLON, ord("=")) or KINDS[data[last]] & JOINER:
        return False
    if last - start == 2 and data[start] == ord("o") and data[start + 1] == ord("f"):
        return True
    is_plural = last - start > 3 and data[last - 1] == ord("s") and data[last - 2] not in (ord("s"), ord("u"))
    return bool((is_plural and KINDS[data[start]] & LOWER) or word_kinds(data, start, last) & UNIT)


@step
def _is_symbolic_code(data: Array, start: int, end: int, digits: int, is_sure: bool) -> bool:
    """`1/FAILURE`, `E11000` and `ORA-00942` are codes. After a name that leaves no doubt, so is `0x80070005`."""
    if 0 < digits - start <= 3 and data[digits] == _SLASH:
        return end > digits + 1 and run_end(data, digits + 1, UPPER) == end
    if end - start > _LONGEST_CODE:
        return False
    if data[start] == _ZERO and data[start + 1] == ord("x"):
        return is_sure and run_end(data, start, LETTER | DIGIT) == end
    letters = run_end(data, start, UPPER)
    number = letters + (data[letters] == _DASH)
    return letters > start and 0 < end - number <= 5 and run_end(data, number, DIGIT) == end


@step
def _is_mnemonic(data: Array, start: int, end: int) -> bool:
    """Whether this is a network device's name for a message, which holds its level: `%LINK-3-UPDOWN`."""
    at = start + 1
    while at < end and data[at] != _DASH and KINDS[data[at]] & (UPPER | JOINER):
        at += 1
    has_level = data[at] == _DASH and KINDS[data[at + 1]] & DIGIT and data[at + 2] == _DASH
    return bool(has_level and KINDS[data[start + 1]] & UPPER and end - start <= _LONGEST_LOCATION)


@step
def _is_source_file(data: Array, colon: int) -> bool:
    """Whether a line number follows `colon`, and `.go` or a class such as `.Cart` comes before it."""
    if data[colon] != _COLON or not KINDS[data[colon + 1]] & DIGIT or not KINDS[data[colon - 1]] & LOWER:
        return False
    start = run_start(data, colon, LETTER)
    if data[start - 1] != _DOT or not KINDS[data[start - 2]] & ATOM:
        return False
    return bool(word_kinds(data, start, colon) & SOURCE_FILE if KINDS[data[start]] & LOWER else colon - start > 3)


@step
def _precedes_klog_time(data: Array, start: int, end: int) -> bool:
    if data[end] != _SPACE or not KINDS[data[start - 1]] & BLANK or run_end(data, start + 1, DIGIT) != end:
        return False
    for sign in (_COLON, _COLON, _DOT, _SPACE):
        end = run_end(data, end + 1, DIGIT)
        if data[end] != sign:
            return False
    return True


@step
def _starts_line(data: Array, at: int) -> bool:
    return bool(data[run_start(data, at, BLANK) - 1] == _NEWLINE)


@step
def _has_lower(data: Array, start: int, end: int) -> bool:
    return run_end(data, start, UPPER | DIGIT) < end
