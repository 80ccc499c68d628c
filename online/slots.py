"""This module gives each key a row in an array of sessions."""

from collections import deque
from itertools import repeat

import numpy as np

from offbeat.online.batch import Column
from offbeat.online.jit import Array


class Slots(dict[str, int]):
    """This maps keys to rows. Only speed may depend on which row a key has. Its loops run inside `map` and `dict`."""

    def __init__(self, keys: list[str] | None = None) -> None:
        self.keys_by_row = list(keys or [])
        super().__init__((key, row) for row, key in enumerate(self.keys_by_row))
        self._free: list[int] = []

    def rows(self, keys: Column) -> Array:
        """The row of each of the column's values. A new key gets a free one."""
        values = keys.values
        rows = np.fromiter(map(self.get, values, repeat(-1)), np.int32, len(values))
        if len(places := np.flatnonzero(rows < 0)):
            new = list(map(values.__getitem__, places.tolist()))
            given = self.add(list(dict.fromkeys(new)))
            rows[places] = given if len(given) == len(new) else list(map(self.__getitem__, new))
        return rows

    def add(self, keys: list[str]) -> list[int]:
        """Give a row to each of some new keys."""
        unused = max(len(self._free) - len(keys), 0)
        rows, self._free[unused:] = self._free[unused:], []
        deque(map(self.keys_by_row.__setitem__, rows, keys), 0)
        fresh = len(self.keys_by_row)
        self.keys_by_row += keys[len(rows) :]
        rows += range(fresh, len(self.keys_by_row))
        self.update(zip(keys, rows, strict=True))
        return rows

    def free(self, rows: list[int]) -> None:
        """Free rows that are in use, each named once."""
        self._free += map(self.pop, map(self.keys_by_row.__getitem__, rows))
