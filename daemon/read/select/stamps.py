"""The timestamp at the start of a raw line.

A kernel finds each line's clock and takes the minutes and seconds off it. What is left changes hourly, so Python
reads few texts, in any of the spellings that `times` knows.
"""

from typing import NamedTuple

import numpy as np

from offbeat.online.batch import Column
from offbeat.online.jit import Array, hot, lean
from offbeat.online.spans import Spans, as_array, as_text

_SEARCHED = 100
"""How many bytes of a line are searched for a clock. An access log's IPv6 address and user name fit in it."""
_LONGEST_DATE = 36
"""The bytes from a stamp's start to its minutes. A level or a weekday before the date fits in it."""
_LONGEST_ZONE = 10
_MOST_WORDS = 3
"""How many words may precede a stamp in square brackets, as in an access log."""
_FEW = 16
"""Looking up this many texts of hours is quicker than finding which of them are distinct."""
_EPOCH_DIGITS = 10
EPOCH_STEP = 10_000
"""Of the seconds since 1970, the text of an hour has only how many times this goes into them."""
_COLON, _SPACE, _BRACKET, _POINT, _COMMA, _ZERO, _BAR, _LOWER_A = b": [.,0|a"
_IN_ZONE = np.array([chr(byte) in "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-:.apm" for byte in range(256)])


class Stamps(NamedTuple):
    """What was found at the start of each line."""

    hours: Column
    """The text up to the hour, a bar, and what may be a zone, AM, PM or a year. Empty without a clock."""
    seconds: Array
    """How long after that hour."""


def stamps_in(lines: Spans) -> Stamps:
    """Split the first clock in each line, such as 09:00:01.5, into its hour and the rest. An epoch is split too."""
    written = np.empty(min(len(lines) * (_LONGEST_DATE + 2 * _LONGEST_ZONE + 2), _size(lines)), np.uint8)
    ends, codes, seconds = np.zeros(len(lines) + 2, np.int64), np.empty(len(lines), np.int32), np.zeros(len(lines))
    count = _split(as_array(lines.data), lines.starts, lines.ends, written, ends, codes, seconds)
    texts = Spans(written[: ends[count]].tobytes(), ends[:count], ends[1 : count + 1])
    if count <= _FEW:
        return Stamps(Column(list(map(as_text, texts.pieces())), codes), seconds)
    hours = texts.column()
    return Stamps(hours[codes], seconds)


def _size(lines: Spans) -> int:
    return int(np.add.reduce(lines.ends - lines.starts))


@lean
def _split(data: Array, starts: Array, stops: Array, written: Array, ends: Array, codes: Array, seconds: Array) -> int:
    """Text 0 is empty. A text that equals the one before it is not written again. Returns how many there are."""
    count = 1
    for row in range(len(starts)):
        stop = stops[row]
        codes[row] = 0
        first = starts[row] + (starts[row] < stop and data[starts[row]] == _BRACKET)
        at, number = _number(data, first, stop)
        if at - first == _EPOCH_DIGITS:
            clock, number = at - 4, number % EPOCH_STEP
        else:
            first, clock = _find_clock(data, starts[row], stop)
            if clock < 0:
                continue
            at, minute = _number(data, clock + 1, stop)
            at, second = _number(data, at + 1, stop)
            number = 60 * minute + second
        scale = 1
        if at + 1 < stop and data[at] in (_POINT, _COMMA, _COLON) and _digit(data, at + 1) >= 0:
            at += 1
            while at < stop and _digit(data, at) >= 0:
                if scale < 10**9:
                    number, scale = number * 10 + _digit(data, at), scale * 10
                at += 1
        seconds[row] = number / scale
        end = _copy(data, first, clock, written, ends[count])
        written[end] = _BAR
        end = _copy(data, at, _zone_end(data, _zone_end(data, at, stop), stop), written, end + 1)
        if not _repeats(written, ends[count - 1], ends[count], end):
            count += 1
            ends[count] = end
        codes[row] = count - 1
    return count


@hot
def _find_clock(data: Array, start: int, stop: int) -> tuple[int, int]:
    """Where the stamp starts, and the colon after its hour, which is -1 if there is none."""
    first, words = start, 0
    for at in range(start + 1, min(stop - 3, start + _SEARCHED)):
        byte = data[np.uint64(at)]
        if byte == _SPACE:
            words += 1
            if words > _MOST_WORDS and at - first > _LONGEST_DATE:
                break
        elif byte == _BRACKET and words <= _MOST_WORDS and _starts_date(data, at + 1):
            if _starts_sentence(data, start, at):
                break
            first = at
        elif byte == _COLON and at + 3 - first <= _LONGEST_DATE and _digit(data, at - 1) >= 0:
            # In 2026:09:00:01, the first colon is not the hour's.
            if at - 3 >= start and _digit(data, at - 2) | _digit(data, at - 3) >= 0:
                continue
            colon, minute = _number(data, at + 1, stop)
            if at + 1 < colon < min(at + 4, stop) and data[colon] == _COLON and minute < 60:
                end, second = _number(data, colon + 1, stop)
                if colon + 1 < end < colon + 4 and second <= 60:
                    return first, at
    return first, -1


@hot
def _starts_date(data: Array, at: int) -> bool:
    """Whether a bracket may hold a date. A thread's name, as in `[main]`, starts in lower case."""
    return bool(data[at] < _LOWER_A)


@hot
def _starts_sentence(data: Array, start: int, stop: int) -> bool:
    """Whether a line starts as `retry after` does. A time that follows is one that it speaks of."""
    at = start
    while at < stop and _is_letter(data[at]):
        at += 1
    return bool(start < at < stop - 1 and data[at] == _SPACE and data[at + 1] >= _LOWER_A)


@hot
def _number(data: Array, at: int, stop: int) -> tuple[int, int]:
    """Where the digits that start here end, and their value. It stops just past an epoch's length."""
    value, stop = 0, min(stop, at + _EPOCH_DIGITS + 1)
    while at < stop and _digit(data, at) >= 0:
        at, value = at + 1, value * 10 + _digit(data, at)
    return at, value


@hot
def _is_letter(byte: int) -> bool:
    return _LOWER_A <= byte | 32 < _LOWER_A + 26


@hot
def _zone_end(data: Array, start: int, stop: int) -> int:
    """The end of the next word if that can belong to a time, or else `start`. A process id cannot."""
    at = first = start + (start < stop and data[start] == _SPACE)
    while at < stop and at - start < _LONGEST_ZONE and _IN_ZONE[data[np.uint64(at)]]:
        at += 1
    if at == first or (at < stop and _is_letter(data[at])):
        return start
    is_year = at - first == 4 and _digit(data, first) * 10 + _digit(data, first + 1) in (19, 20)
    return start if _digit(data, first) >= 0 and not is_year else at


@hot
def _digit(data: Array, at: int) -> int:
    value = np.int64(data[np.uint64(at)]) - _ZERO
    return int(value) if 0 <= value <= 9 else -1


@hot
def _copy(data: Array, start: int, stop: int, written: Array, to: int) -> int:
    for at in range(stop - start):
        written[np.uint64(to + at)] = data[np.uint64(start + at)]
    return to + stop - start


@hot
def _repeats(written: Array, before: int, start: int, end: int) -> bool:
    if start - before != end - start:
        return False
    difference = 0
    for at in range(end - start):
        difference |= written[np.uint64(before + at)] ^ written[np.uint64(start + at)]
    return difference == 0
