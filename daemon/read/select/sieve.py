"""Which of a table's records are still good."""

from collections.abc import Callable

import numpy as np

from offbeat.daemon.read.block import Block, Cause, Table
from offbeat.daemon.read.limits import MAX_NAME
from offbeat.online.batch import Column
from offbeat.online.jit import Array


class Sieve:
    """A record is rejected once, for the first fault found in it."""

    def __init__(self, block: Block, table: Table) -> None:
        self.block, self.offsets = block, table.offsets
        self.good = np.ones(len(table.offsets), np.bool_)

    def drop(self, bad: Array, cause: Cause, detail: str) -> None:
        if np.count_nonzero(bad):
            self.block.reject(self.offsets[bad & self.good], cause, detail)
            self.good &= ~bad

    def short(self, column: Column, what: str, lengths: Array | None = None) -> Column:
        """Drop the records with an overlong name. With `lengths`, each record has that many rows of `column`."""
        if max(map(len, column.values), default=0) <= MAX_NAME:
            return column
        bad = mapped(column, lambda name: len(name) > MAX_NAME).astype(np.bool_)
        self.drop(
            bad if lengths is None else self.owning(bad, lengths), "size", f"{what} is over {MAX_NAME} characters"
        )
        return Column([name[:MAX_NAME] for name in column.values], column.codes)

    def owning(self, rows: Array, lengths: Array) -> Array:
        """Which records have any of the marked rows."""
        owners = np.searchsorted(np.cumsum(np.maximum(lengths, 0)), np.flatnonzero(rows), "right")
        return np.bincount(owners, minlength=len(self.good)) > 0


def mapped(column: Column, function: Callable[[str], int]) -> Array:
    """A small number for each row, and 0 for NOTHING."""
    if not column.values:
        return np.zeros(len(column.codes), np.uint8)
    return np.array([*map(function, column.values), 0], np.uint8)[column.codes]
