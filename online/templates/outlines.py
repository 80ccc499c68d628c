"""Groups the lines that differ only in their numbers, so that few lines need masking.

A line's outline has a 0 for each number, which is masked as any number would be. Two quick passes, neither of which
branches on the text, write it. The few numbers that masking may keep, such as a status, are then put back.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from offbeat.online.jit import Array, lean
from offbeat.online.spans import Spans, as_array
from offbeat.online.templates.kept import may_be_kept
from offbeat.online.templates.lexicon import ATOM, BLANK, DIGIT, KINDS, LETTER, NOT_HEX, run_end, run_start
from offbeat.online.templates.parts import copy

_ZERO, _ONE = np.uint64(ord("0")), np.uint64(1)
_IS_OTHER = (KINDS & DIGIT == 0).astype(np.uint8)
_PLAIN = np.where(_IS_OTHER, np.arange(256), ord("0")).astype(np.uint8)
_HAS_DIGIT, _HAS_WORD, _BREAK = 1, 2, 4
_ROLES = np.select(
    [KINDS & DIGIT != 0, KINDS & LETTER == 0, KINDS & NOT_HEX != 0], [_HAS_DIGIT, _BREAK, _HAS_WORD]
).astype(np.uint8)
_IS_BREAK = (_ROLES == _BREAK).astype(np.uint8)
_NEWLINE = ord("\n")
_CODE_BYTES = 4
_STRIDE = 4


class Outlines(NamedTuple):
    """The distinct outlines of some texts. Those from `exact` on have had numbers put back."""

    lines: Spans
    """Each ends with a newline, and they lie end to end from the start of the data."""
    exact: int
    codes: Array
    """Each text's place among them."""


def outlines(texts: Spans, *, keep: bool) -> Outlines:
    """Without `keep`, no number is put back."""
    room = _room(texts)
    plain, codes = without_repeats(written(_without_numbers, len(texts), room, *_parts(texts)))
    plain, codes = without_repeats(written(_without_hexadecimal, len(plain), len(plain.data), *_parts(plain)), codes)
    wanted, bounds = np.empty((len(plain.data) // 2 + 1, 2), np.int64), np.zeros(len(plain) + 1, np.int64)
    if keep:
        _find_wanted(*_parts(plain), wanted, bounds)
    if not bounds[-1]:
        return Outlines(plain if len(texts) == 1 else packed(plain), len(plain), codes)

    def with_wanted(some: Spans, their_codes: Array, *, whole: bool) -> Spans:
        arguments = *_parts(some), their_codes, *_parts(plain), wanted, bounds, whole
        return written(_with_wanted, len(some), room + _CODE_BYTES * len(some), *arguments)

    if len(texts) == 1:
        return Outlines(with_wanted(texts, codes, whole=True), 0, codes)
    is_done = bounds[1:] == bounds[:-1]
    done = plain[np.flatnonzero(is_done)]
    rows = np.flatnonzero(~is_done.take(codes)) if len(done) else slice(None)
    some, their_codes = Spans(texts.data, texts.starts[rows], texts.ends[rows]), codes[rows]
    firsts, places = with_wanted(some, their_codes, whole=False).distinct()
    first, second = packed(done), with_wanted(some[firsts], their_codes[firsts], whole=True)
    size = int(first.ends.max(initial=0))
    starts, ends = np.append(first.starts, second.starts + size), np.append(first.ends, second.ends + size)
    codes = (np.cumsum(is_done, dtype=np.int32) - 1).take(codes)
    codes[rows] = places + len(done)
    return Outlines(Spans(first.data[:size] + second.data, starts, ends), len(done), codes)


def without_repeats(texts: Spans, codes: Array | None = None) -> tuple[Spans, Array]:
    """The distinct texts, and each text's place among them. With `codes`, the places of the texts that those name."""
    if len(texts) == 1:
        return texts, np.zeros(1, np.int32) if codes is None else codes
    firsts, places = texts.distinct()
    return texts[firsts], places if codes is None else places.take(codes)


def packed(texts: Spans) -> Spans:
    """The same texts end to end, each with a newline at its end."""
    return written(_pack, len(texts), _room(texts), *_parts(texts))


def _room(texts: Spans) -> int:
    return int(np.add.reduce(texts.ends - texts.starts)) + len(texts)


def _parts(texts: Spans) -> tuple[Array, Array, Array]:
    return as_array(texts.data), texts.starts, texts.ends


def written(writer: Callable[..., None], rows: int, room: int, *arguments: Array | int) -> Spans:
    """What a kernel writes, one row after another. It gets the arguments, the output and the rows' bounds."""
    out, bounds = np.empty(room + 9, np.uint8), np.zeros(rows + 1, np.int64)
    writer(*arguments, out, bounds)
    # With some newlines to spare, finding the distinct rows needs no padded copy, and no run passes either end.
    end = bounds.item(-1)
    out[end : end + 9] = _NEWLINE
    return Spans(out[: end + 9].tobytes(), bounds[:-1], bounds[1:])


@lean
def _without_numbers(data: Array, starts: Array, ends: Array, out: Array, bounds: Array) -> None:
    to = np.uint64(0)
    for row in range(len(starts)):
        was_other = _ONE
        for at in range(np.uint64(starts[row]), np.uint64(ends[row])):
            out[to] = _PLAIN[data[at]]
            other = np.uint64(_IS_OTHER[data[at]])
            to += other | was_other
            was_other = other
        out[to] = _NEWLINE
        to += _ONE
        bounds[row + 1] = to


@lean
def _without_hexadecimal(data: Array, starts: Array, ends: Array, out: Array, bounds: Array) -> None:
    to = np.uint64(0)
    for row in range(len(starts)):
        word, seen = to, 0
        for at in range(np.uint64(starts[row]), np.uint64(ends[row])):
            role = _ROLES[data[at]]
            # If a number ends here, go back to just after its first byte, and make that a 0.
            is_number = np.uint64(seen | role == _HAS_DIGIT | _BREAK)
            out[to - (to - word) * is_number] = _ZERO
            to -= (to - word - _ONE) * is_number
            out[to] = data[at]
            to += _ONE
            word, seen = to if role == _BREAK else word, (seen | role) * (role != _BREAK)
        bounds[row + 1] = to


@lean
def _find_wanted(data: Array, starts: Array, ends: Array, wanted: Array, bounds: Array) -> None:
    """For each word whose digits may be kept, note its offset and how many bytes that end words come before it."""
    count = 0
    for row in range(len(starts)):
        at = counted = starts[row]
        breaks = 0
        while KINDS[data[at]] & BLANK and at < ends[row] - 1:
            at += 1
        while data[np.uint64(at)] != _NEWLINE:
            if data[np.uint64(at)] != _ZERO:
                at += 1
                continue
            start, end = run_start(data, at, ATOM), run_end(data, at, ATOM)
            while at < end and (counted > start or may_be_kept(data, start, end)):
                word = run_start(data, at, LETTER | DIGIT)
                for before in range(counted, word):
                    breaks += _IS_BREAK[data[before]]
                wanted[count, 0], wanted[count, 1], count = word, breaks, count + 1
                at = counted = run_end(data, at, LETTER | DIGIT)
                while at < end and data[at] != _ZERO:
                    at += 1
            at = end
        bounds[row + 1] = count


@lean
def _with_wanted(
    data: Array,
    starts: Array,
    ends: Array,
    codes: Array,
    plain: Array,
    plain_starts: Array,
    plain_ends: Array,
    wanted: Array,
    wanted_bounds: Array,
    whole: bool,
    out: Array,
    bounds: Array,
) -> None:
    """Write each row's outline with the wanted words as the row has them. Both have the same bytes between words.

    Unless `whole`, the outline's code stands for it, which is enough to tell rows apart.
    """
    to = 0
    for row in range(len(starts)):
        code, at, breaks = codes[row], starts[row], 0
        copied = plain_starts[code]
        for byte in range(0 if whole else _CODE_BYTES):
            out[to], to = code >> 8 * byte & 0xFF, to + 1
        for word in range(wanted_bounds[code], wanted_bounds[code + 1]):
            if whole:
                to = copy(plain, copied, wanted[word, 0], out, to)
                copied = run_end(plain, wanted[word, 0], LETTER | DIGIT)
            else:
                out[to], to = _NEWLINE, to + 1
            target = wanted[word, 1]
            while breaks + _STRIDE < target:
                for ahead in range(np.uint64(at), np.uint64(at + _STRIDE)):
                    breaks += _IS_BREAK[data[ahead]]
                at += _STRIDE
            while breaks < target:
                breaks += _IS_BREAK[data[np.uint64(at)]]
                at += 1
            while at < ends[row] and not _IS_BREAK[data[at]]:
                out[to] = data[at]
                at, to = at + 1, to + 1
        bounds[row + 1] = to = copy(plain, copied, plain_ends[code], out, to) if whole else to


@lean
def _pack(data: Array, starts: Array, ends: Array, out: Array, bounds: Array) -> None:
    to = 0
    for row in range(len(starts)):
        to = copy(data, starts[row], ends[row], out, to)
        if starts[row] == ends[row] or out[to - 1] != _NEWLINE:
            out[to], to = _NEWLINE, to + 1
        bounds[row + 1] = to
