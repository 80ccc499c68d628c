"""Texts lie here in one buffer of UTF-8, so that kernels can work on them and few become Python strings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from offbeat.online.batch import Column
from offbeat.online.jit import Array, hot, lean

# Python seeds this afresh in each process, so no input can be built to collide. Results do not depend on it.
_SEED = hash("offbeat")
_ESCAPING = "backslashreplace"
"""In a name, bytes that are not UTF-8 become escapes such as \\xe9, so that names which differ stay apart."""


def as_array(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8)


def windows(data: bytes, last: int) -> Array:
    """For each offset up to `last`, the eight bytes that start there, as one little-endian number."""
    padded = data if last + 9 <= len(data) else data + bytes(9)
    # One more, since a length of one counts as contiguous, for which Numba would compile the kernels again.
    return np.ndarray(last + 2, "<i8", padded, strides=(1,))


def as_text(data: bytes) -> str:
    return data.decode(errors=_ESCAPING)


@dataclass(frozen=True, slots=True)
class Spans:
    """These are texts in one buffer. Row i is `data[starts[i]:ends[i]]`, and both arrays are contiguous int64."""

    data: bytes
    starts: Array
    ends: Array

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        """Raises TypeError if any is not text."""
        data = ("\0".join(texts) + "\0").encode(errors="replace")
        ends = np.flatnonzero(as_array(data) == 0)
        if len(ends) != len(texts):
            ends = np.cumsum([len(text.encode(errors="replace")) + 1 for text in texts], dtype=np.int64) - 1
        starts = np.zeros_like(ends)
        starts[1:] = ends[:-1] + 1
        return cls(data, starts, ends)

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Array) -> "Spans":
        return Spans(self.data, self.starts[rows], self.ends[rows])

    def pieces(self) -> list[bytes]:
        data = self.data
        return [data[start:end] for start, end in zip(self.starts.tolist(), self.ends.tolist(), strict=True)]

    def texts(self, errors: str = "replace") -> list[str]:
        pieces = self.pieces()
        texts = b"\n".join(pieces).decode(errors=errors).split("\n")
        return texts if len(texts) == len(pieces) else [piece.decode(errors=errors) for piece in pieces]

    def distinct(self) -> tuple[Array, Array]:
        """The first row of each distinct span, in order of appearance, and each row's place among those."""
        codes, firsts = np.empty(len(self), np.int32), np.empty(len(self), np.int64)
        slots = np.zeros(2 << len(self).bit_length(), np.int32)
        words = windows(self.data, int(self.ends.max(initial=0)))
        return firsts[: _number(words, self.starts, self.ends, _SEED, slots, codes, firsts)], codes

    def column(self) -> Column:
        firsts, codes = self.distinct()
        return Column(self[firsts].texts(_ESCAPING), codes)


@lean
def _number(words: Array, starts: Array, ends: Array, seed: int, slots: Array, codes: Array, firsts: Array) -> int:
    """`slots` is an open hash table of the numbers given so far, plus one."""
    count = 0
    for row in range(len(starts)):
        start, size = starts[row], ends[row] - starts[row]
        slot = _hash(words, start, size, seed) & (len(slots) - 1)
        while slots[slot]:
            first = firsts[slots[slot] - 1]
            if ends[first] - starts[first] == size and _equal(words, starts[first], start, size):
                break
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            firsts[count] = row
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return count


@hot
def _hash(words: Array, start: int, size: int, seed: int) -> int:
    value = seed + size
    for at in range(start, start + size - 7, 8):
        value = _mixed(value ^ words[np.uint64(at)])
    return _mixed(_mixed(value ^ _tail(words, start, size))) >> 32


@hot
def _mixed(value: int) -> int:
    value *= 0x2545F4914F6CDD1D
    return value ^ (value >> 29 & 0x7FFFFFFFF)


@hot
def _equal(words: Array, one: int, other: int, size: int) -> bool:
    difference = _tail(words, one, size) ^ _tail(words, other, size)
    for at in range(0, size - 7, 8):
        difference |= words[np.uint64(one + at)] ^ words[np.uint64(other + at)]
    return difference == 0


@hot
def _tail(words: Array, start: int, size: int) -> int:
    """The bytes that are left after the last whole eight."""
    return int(words[np.uint64(start + (size & -8))] & ((1 << 8 * (size & 7)) - 1))
