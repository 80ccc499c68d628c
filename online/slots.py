"""Gives each key a row in an array of sessions."""

import numpy as np

from offbeat.online.batch import Column
from offbeat.online.jit import Array


class Slots(dict[str, int]):
    """Looking up a new key gives it a free row. Nothing but speed may depend on which."""

    def __init__(self, keys: list[str] | None = None) -> None:
        self.keys_by_row = list(keys or [])
        super().__init__((key, row) for row, key in enumerate(self.keys_by_row))
        self._free: list[int] = []

    def __missing__(self, key: str) -> int:
        if self._free:
            row = self._free.pop()
            self.keys_by_row[row] = key
        else:
            row = len(self.keys_by_row)
            self.keys_by_row.append(key)
        self[key] = row
        return row

    def rows(self, keys: Column) -> Array:
        """The row of each of the column's values."""
        return np.fromiter(map(self.__getitem__, keys.values), np.int32, len(keys.values))

    def free(self, rows: list[int]) -> None:
        """Free rows that are in use, each named once."""
        for row in rows:
            del self[self.keys_by_row[row]]
        self._free += rows
