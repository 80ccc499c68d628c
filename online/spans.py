"""Stretches of a byte buffer as a column of text, with a Python string made only for each distinct one."""

import numpy as np

from offbeat.online.batch import Column
from offbeat.online.jit import Array, hot, lean

# Python seeds this afresh in each process, so no input can be built to collide. Results do not depend on it.
_SEED = hash("offbeat")


def as_array(data: bytes) -> Array:
    return np.frombuffer(data, np.uint8)


def as_text(data: bytes) -> str:
    """Bytes that are not UTF-8 become escapes such as \\xe9, so that names which differ stay apart."""
    return data.decode("utf-8", "backslashreplace")


def span_column(data: bytes, starts: Array, ends: Array) -> Column:
    """Row i is `data[starts[i]:ends[i]]`. Both arrays are int64."""
    spans, codes = distinct(data, starts, ends)
    return Column(list(map(as_text, spans)), codes)


def distinct(data: bytes, starts: Array, ends: Array) -> tuple[list[bytes], Array]:
    """The distinct spans in order of appearance, and each row's place among them."""
    starts, ends = np.ascontiguousarray(starts), np.ascontiguousarray(ends)
    codes = np.empty(len(starts), np.int32)
    firsts = np.empty(len(starts), np.int64)
    slots = np.zeros(2 << len(starts).bit_length(), np.int32)
    firsts = firsts[: _number(as_array(data), starts, ends, _SEED, slots, codes, firsts)]
    return [data[start:end] for start, end in zip(starts[firsts].tolist(), ends[firsts].tolist(), strict=True)], codes


@lean
def _number(data: Array, starts: Array, ends: Array, seed: int, slots: Array, codes: Array, firsts: Array) -> int:
    """Number the distinct spans in order of appearance. `slots` is an open hash table of those numbers plus one."""
    count = 0
    for row in range(len(starts)):
        start, size = starts[row], ends[row] - starts[row]
        slot = _hash(data, start, size, seed) & (len(slots) - 1)
        while slots[slot]:
            first = firsts[slots[slot] - 1]
            if ends[first] - starts[first] == size and _equal(data, starts[first], start, size):
                break
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot]:
            firsts[count] = row
            count += 1
            slots[slot] = count
        codes[row] = slots[slot] - 1
    return count


@hot
def _hash(data: Array, start: int, size: int, seed: int) -> int:
    value = seed
    for at in range(size):
        value = (value ^ data[np.uint64(start + at)]) * 0x100000001B3
    return ((value ^ (value >> 29)) * 0x2545F4914F6CDD1D) >> 32


@hot
def _equal(data: Array, one: int, other: int, size: int) -> bool:
    difference = 0
    for at in range(size):
        difference |= data[np.uint64(one + at)] ^ data[np.uint64(other + at)]
    return difference == 0
