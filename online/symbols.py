"""Names for symbol ids. The alphabet is open: a name gets the next id when it first arrives."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from offbeat.online.batch import NOTHING, Column
from offbeat.online.jit import Array
from offbeat.online.state import State

# Real symbols count from 0. These stand beside them in the models.
END = -1
START = -2
UNSEEN = -3
MARKS = {END: "<end>", START: "<start>", UNSEEN: "<unseen>"}

MAX_SYMBOLS = 50_000
OTHER = "<other>"
"""The one symbol that stands for all names that arrive after the alphabet is full."""


def fold_table(folds: Iterable[Sequence[int]]) -> Array:
    """What each id becomes after (source, target) folds. The marks, which are negative, index its end and stay."""
    table = np.concatenate([np.arange(MAX_SYMBOLS), np.arange(UNSEEN, 0)]).astype(np.int32)
    for source, target in reversed(list(folds)):
        table[source] = table[target]
    return table


class Run(NamedTuple):
    """The ids of some leading rows, and the (source, target) symbols to fold together before those rows."""

    ids: Array
    folds: list[tuple[int, int]]


class Vocabulary(Protocol):
    """Turns a batch's symbol column into ids below MAX_SYMBOLS."""

    names: list[str]
    """Each id's readable name. An id is given out again only after `forget`, which makes its name empty."""
    overflowed: int
    """How many rows were read as OTHER."""

    @property
    def full(self) -> bool:
        """Whether new names are read as OTHER."""

    def forget(self, symbols: Sequence[int]) -> None:
        """Free these ids for new names."""

    def encode(self, column: Column) -> Run:
        """Int32 ids for at least one leading row; NOTHING stays NOTHING.

        A run stops before any later row that would fold or rename a symbol, so that `names` is right for every row
        of the run, however the stream was cut. The caller asks again with the remaining rows.
        """

    def look_up(self, values: Sequence[str]) -> list[int]:
        """The id of each value, or UNSEEN for one that `encode` would learn from. This learns nothing."""

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class Alphabet:
    """The vocabulary of names that are used as they come."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self.ids: dict[str, int] = {}
        self.overflowed = 0
        self._free: list[int] = []
        """The ids that were forgotten, lowest last."""

    @property
    def full(self) -> bool:
        return len(self.names) == MAX_SYMBOLS and not self._free

    def forget(self, symbols: Sequence[int]) -> None:
        for symbol in symbols:
            del self.ids[self.names[symbol]]
            self.names[symbol] = ""
        self._free = sorted([*self._free, *symbols], reverse=True)

    def add(self, name: str) -> int:
        """The id of `name`, which is made if need be."""
        if name not in self.ids and self._free:
            self.ids[name] = self._free.pop()
            self.names[self.ids[name]] = name
        elif name not in self.ids:
            if len(self.names) >= MAX_SYMBOLS - 1:
                name = OTHER
            if self.ids.setdefault(name, len(self.names)) == len(self.names):
                self.names.append(name)
        return self.ids[name]

    def encode(self, column: Column) -> Run:
        known = [self.ids.get(name, UNSEEN) for name in column.values]
        table = np.array([*known, NOTHING], np.int32)
        if UNSEEN in known:
            for code in dict.fromkeys(column.codes[table[column.codes] == UNSEEN].tolist()):
                table[code] = self.add(column.values[code])
        ids = table[column.codes]
        if len(self.names) == MAX_SYMBOLS:
            self.overflowed += int(np.count_nonzero(ids == self.ids[OTHER]))
        return Run(ids, [])

    def look_up(self, values: Sequence[str]) -> list[int]:
        new = self.ids[OTHER] if self.full else UNSEEN
        return [self.ids.get(name, new) for name in values]

    def state(self) -> State:
        return {"names": list(self.names), "overflowed": self.overflowed, "free": list(self._free)}

    def restore(self, state: State) -> None:
        self.names = list(state["names"])
        self._free = list(state.get("free", []))
        free = set(self._free)
        self.ids = {name: symbol for symbol, name in enumerate(self.names) if symbol not in free}
        self.overflowed = state["overflowed"]
