"""Finds parts of words in many lines at once, so that a slower pattern need only read the few lines that have one."""

import re

import numpy as np

from offbeat.online.jit import Array, lean
from offbeat.online.spans import Spans, as_array

_SPACE, _DASH = b" -"
_BEFORE_OPTION = np.isin(np.arange(256), list(b" \"'"))
_FOLDED = np.array(
    [byte | 32 if chr(byte).isalpha() and byte < 128 else byte if byte > 127 else _SPACE for byte in range(256)],
    np.uint8,
)
"""Letters in lower case, and a space for all else in ASCII."""
_SLOT_BITS, _MIXER = 13, 0x9E3779B1


class Stems:
    """Takes stems with commas between them, each of three bytes or more. A space stands for anything but a letter."""

    def __init__(self, text: str) -> None:
        self.text, stems = text, text.split(",")
        self.pattern = "|".join(map(_pattern, stems))
        """A regular expression for the stems, to be used without regard to case."""
        cased = {case for stem in stems for case in (stem, stem.title(), stem.upper())}
        folded = {_FOLDED[as_array(case.encode())].tobytes() for case in cased}
        slots, spellings = zip(*sorted((_slot(each), each) for each in folded), strict=True)
        self._stems = np.array(spellings).view(np.uint8).reshape(len(spellings), -1)
        self._sizes = np.array(list(map(len, spellings)), np.int64)
        self._firsts = np.searchsorted(slots, np.arange((1 << _SLOT_BITS) + 1)).astype(np.int16)

    def rows(self, lines: Spans) -> Array:
        """The lines that have a stem, or a command's option."""
        found = np.zeros(len(lines), np.bool_)
        _search(as_array(lines.data), lines.starts, lines.ends, self._stems, self._sizes, self._firsts, found)
        return found.nonzero()[0]


def _slot(stem: bytes) -> int:
    """A hash of the last three bytes, as `_search` works it out."""
    return int.from_bytes(stem[-3:]) * _MIXER >> 24 & (1 << _SLOT_BITS) - 1


def _pattern(stem: str) -> str:
    middle = "[^a-z]".join(map(re.escape, stem.split()))
    return f"{'(?<![a-z])' * stem.startswith(' ')}{middle}{'(?![a-z])' * stem.endswith(' ')}"


@lean
def _search(data: Array, starts: Array, ends: Array, stems: Array, sizes: Array, firsts: Array, found: Array) -> None:
    """The stems are in the order of their slots, and `firsts` says where each slot's stems start."""
    for row in range(len(starts)):
        start, end, window = starts[row], ends[row], _SPACE
        for at in range(start, end):
            byte = data[np.uint64(at)]
            if byte == _DASH and window & 0xFF == _SPACE and (at == start or _BEFORE_OPTION[data[at - 1]]):
                found[row] |= _FOLDED[data[at + 1]] != _SPACE or data[at + 1] == _DASH
            window = (window << 8 | _FOLDED[byte]) & 0xFFFFFF
            slot = np.uint64(window * _MIXER >> 24 & (1 << _SLOT_BITS) - 1)
            for stem in range(firsts[slot], firsts[slot + np.uint64(1)]):
                left = sizes[stem]
                while left:
                    before = at - sizes[stem] + left
                    if stems[stem, left - 1] != (_FOLDED[data[before]] if before >= start else _SPACE):
                        break
                    left -= 1
                found[row] |= left == 0
