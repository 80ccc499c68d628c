"""This module drops events whose id has already been seen under the same key.

Ids are remembered as 64-bit hashes, in two generations: when the newer is full, the older is forgotten.
"""

import numpy as np

from offbeat.online.batch import FIRST, LAST, Batch, Column
from offbeat.online.jit import Array, lean, step
from offbeat.online.state import State

MEMORY = 1_000_000
"""A repeat is recognised for at least this many later ids."""


class Repeats:
    """This filter remembers the latest ids, and removes from a batch the rows that repeat one."""

    def __init__(self, memory: int = MEMORY) -> None:
        self._memory = memory
        self._tables = np.zeros((2, 1 << (2 * memory - 1).bit_length()), np.uint64)
        self._count = 0
        """Ids remembered so far. It says which generation is the newer, and how full that is."""
        self.dropped = 0

    def filter(self, batch: Batch) -> Batch:
        if batch.ids is None:
            return batch
        keep = np.empty(len(batch), np.bool_)
        columns = _hashes(batch.keys), _hashes(batch.ids), batch.flags
        self._count = _sift(self._tables, self._count, self._memory, *columns, keep)
        repeats = len(batch) - int(np.count_nonzero(keep))
        self.dropped += repeats
        return batch[keep] if repeats else batch

    def absorb(self, other: "Repeats") -> None:
        """Take in another's ids as the older generation, the newest first, for as long as there is room."""
        if len(hashes := other.newest_first()):
            room = len(self._tables[0]) * 7 // 8 - np.count_nonzero(self._tables[0])
            _fill(self._tables[0], hashes[:room])
            self._count = self._memory

    def newest_first(self) -> Array:
        """Returns the hashes that are remembered, those of the newer generation first."""
        if not self._count:
            return np.zeros(0, np.uint64)
        newer = (self._count - 1) // self._memory % 2
        return np.concatenate([table[table != 0] for table in self._tables[[newer, 1 - newer]]])

    def state(self) -> State:
        tables = [np.sort(table[table != 0]) for table in self._tables] if self._count else []
        return {"tables": tables, "count": self._count, "dropped": self.dropped}

    def restore(self, state: State) -> None:
        self._count, self.dropped = state["count"], state["dropped"]
        for table, hashes in zip(self._tables, state["tables"], strict=False):
            _fill(table, hashes)


def _hashes(column: Column) -> Array:
    """One for each row, and 0 for empty text."""
    letters = np.frombuffer("".join(column.values).encode("utf-32-le", "surrogatepass"), np.uint32)
    lengths = np.fromiter(map(len, column.values), np.int64, len(column.values))
    hashes = np.empty(len(lengths), np.uint64)
    _hash(letters, lengths, hashes)
    return hashes[column.codes]


@step
def _mix(value: np.uint64) -> np.uint64:
    value = (value ^ (value >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return value ^ (value >> np.uint64(29))


@lean
def _hash(letters: Array, lengths: Array, hashes: Array) -> None:
    start = 0
    for text in range(len(lengths)):
        value = np.uint64(0)
        for at in range(start, start + lengths[text]):
            value = _mix(value + np.uint64(letters[at]) + np.uint64(1))
        hashes[text] = value
        start += lengths[text]


@step
def _slot(table: Array, value: np.uint64) -> np.int64:
    """Where `value` is, or else the empty slot where it belongs."""
    mask = len(table) - 1
    slot = np.int64(value >> np.uint64(16)) & mask
    while table[slot] != 0 and table[slot] != value:
        slot = (slot + 1) & mask
    return slot


@lean
def _fill(table: Array, hashes: Array) -> None:
    for value in hashes:
        table[_slot(table, value)] = value


@lean
def _sift(tables: Array, count: int, memory: int, keys: Array, ids: Array, flags: Array, keep: Array) -> int:
    within_string = False
    for row in range(len(keep)):
        if within_string:  # A whole string has one id, and is kept or dropped as one.
            keep[row] = keep[row - 1]
        elif ids[row] == 0:
            keep[row] = True
        else:
            value = _mix(_mix(keys[row]) + ids[row]) | np.uint64(1)
            keep[row] = tables[0, _slot(tables[0], value)] == 0 and tables[1, _slot(tables[1], value)] == 0
            if keep[row]:
                newer = tables[count // memory % 2]
                if count % memory == 0 and count >= 2 * memory:
                    for slot in range(len(newer)):
                        newer[slot] = 0
                newer[_slot(newer, value)] = value
                count += 1
        within_string = (within_string or flags[row] & FIRST != 0) and flags[row] & LAST == 0
    return count
