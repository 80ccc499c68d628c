"""Most lines differ from an earlier one only in their numbers. Two quick passes find those, so that few need masking.

Both write a 0 for a number, which is masked as any number would be. Neither branches on the text.
"""

from collections.abc import Callable

import numpy as np

from offbeat.online.jit import Array, lean
from offbeat.online.spans import Spans, as_array
from offbeat.online.templates.lexicon import DIGIT, KINDS, LETTER, NOT_HEX

_ZERO, _ONE = np.uint64(ord("0")), np.uint64(1)
_IS_OTHER = (KINDS & DIGIT == 0).astype(np.uint8)
_PLAIN = np.where(_IS_OTHER, np.arange(256), ord("0")).astype(np.uint8)
_HAS_DIGIT, _HAS_WORD, _BREAK = 1, 2, 4
_ROLES = np.select(
    [KINDS & DIGIT != 0, KINDS & LETTER == 0, KINDS & NOT_HEX != 0], [_HAS_DIGIT, _BREAK, _HAS_WORD]
).astype(np.uint8)


def outlines(texts: Spans) -> tuple[Spans, Array]:
    """The distinct outlines, and each text's place among them."""
    codes = np.arange(len(texts))
    for writer in (_without_numbers, _without_hexadecimal):
        room = int((texts.ends - texts.starts).sum())
        texts = written(writer, len(texts), room, as_array(texts.data), texts.starts, texts.ends)
        firsts, places = texts.distinct()
        texts, codes = texts[firsts], places[codes]
    return texts, codes


def written(writer: Callable[..., None], rows: int, room: int, *arguments: Array) -> Spans:
    """What a kernel writes, one row after another. It gets the arguments, the output and the rows' bounds."""
    out, bounds = np.empty(room + 9, np.uint8), np.zeros(rows + 1, np.int64)
    writer(*arguments, out, bounds)
    # With some bytes to spare, finding the distinct rows needs no padded copy.
    return Spans(out[: bounds[-1] + 9].tobytes(), bounds[:-1], bounds[1:])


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
