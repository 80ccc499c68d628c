"""A vocabulary that is the same on every worker.

A vocabulary depends only on the order in which it meets new values. So the workers agree on one list of *updates*, each
some values in order, and learn from nothing else. An id then means the same everywhere, and a fold happens everywhere.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offbeat.online.batch import NOTHING, Column
from offbeat.online.jit import Array
from offbeat.online.state import FORMAT, State
from offbeat.online.symbols import OTHER, UNSEEN, Run, Vocabulary, fold_table
from offbeat.online.templates.miner import Templates

_UPDATE_VALUES, _UPDATE_LETTERS = 2000, 50_000
"""An update holds at most this many values and letters, so that it fits in one message."""


class VocabularyUpdate(NamedTuple):
    """New values, in the order in which every worker is to learn them."""

    revision: int
    values: list[str]
    format: int = FORMAT
    """Lines are learned by the rules of the release that proposed them, or they would get other ids."""


class SharedVocabulary:
    """Wraps a vocabulary, so that it learns only from updates."""

    full = False
    """No id is ever freed, because the other workers may still be using it."""

    def __init__(self, inner: Vocabulary) -> None:
        self._inner, self.names = inner, inner.names
        self.revision = self.overflowed = 0
        self.folds: list[Sequence[int]] = []
        self._present = fold_table([])

    def forget(self, symbols: Sequence[int]) -> None:
        raise NotImplementedError("workers never free a symbol")

    def look_up(self, values: Sequence[str]) -> list[int]:
        return self._inner.look_up(values)

    def ids(self, column: Column) -> Array | list[str]:
        """Each row's id or, if that takes an update, the values to propose for the next one."""
        ids = np.array([*self.look_up(column.values), NOTHING], np.int32)[column.codes]
        if not (new := column.codes[ids == UNSEEN]).size:
            return ids
        values = [column.values[code] for code in list(dict.fromkeys(new.tolist()))[:_UPDATE_VALUES]]
        return values[: 1 + np.cumsum(list(map(len, values))).searchsorted(_UPDATE_LETTERS)]

    def learn(self, update: VocabularyUpdate) -> list[tuple[int, int]]:
        """Returns the folds. An update that has been learned changes nothing."""
        folds: list[tuple[int, int]] = []
        if update.revision > self.revision:
            self.revision = update.revision
            if update.format == 1 and isinstance(self._inner, Templates):
                folds = self._inner.learn_as_format_1(update.values)
            else:
                for value in update.values:
                    folds += self._inner.encode(Column.constant(value, 1)).folds
        if folds:
            self.folds += folds
            self._present = fold_table(self.folds)
        return folds

    def present(self, ids: Array) -> Array:
        """What ids from any earlier revision have become."""
        return self._present.take(ids)

    def encode(self, column: Column) -> Run:
        """The column's codes are ids already."""
        if self.names[-1:] == [OTHER]:
            self.overflowed += int(np.count_nonzero(column.codes == len(self.names) - 1))
        return Run(column.codes, [])

    def state(self) -> State:
        folds = [list(fold) for fold in self.folds]
        return self._inner.state() | {"overflowed": self.overflowed, "revision": self.revision, "folds": folds}

    def restore(self, state: State) -> None:
        """It also takes the state of a vocabulary that learned alone."""
        self._inner.restore(state)
        self.names, self.overflowed = self._inner.names, state["overflowed"]
        self.revision, self.folds = state.get("revision", 0), list(state.get("folds", []))
        self._present = fold_table(self.folds)
