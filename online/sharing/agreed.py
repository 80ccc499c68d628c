"""A vocabulary that is the same on every worker.

A vocabulary depends only on the order in which it meets new values. So the workers agree on one list of *lessons*, each
some values in order, and learn from nothing else. An id then means the same everywhere, and a fold happens everywhere.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from offbeat.online.batch import NOTHING, Column
from offbeat.online.jit import Array
from offbeat.online.state import State
from offbeat.online.symbols import MAX_SYMBOLS, OTHER, UNSEEN, Run, Vocabulary

_LESSON_VALUES, _LESSON_LETTERS = 2000, 50_000


class Lesson(NamedTuple):
    revision: int
    values: list[str]


class Agreed:
    def __init__(self, inner: Vocabulary) -> None:
        self._inner, self.names = inner, inner.names
        self.revision = self.overflowed = 0
        self.folds: list[Sequence[int]] = []
        self._present = fold_table([])

    def look_up(self, values: Sequence[str]) -> list[int]:
        return self._inner.look_up(values)

    def ids(self, column: Column) -> Array | list[str]:
        """Each row's id or, if that takes a lesson, the values to propose for the next one."""
        ids = np.array([*self.look_up(column.values), NOTHING], np.int32)[column.codes]
        if not (new := column.codes[ids == UNSEEN]).size:
            return ids
        values = [column.values[code] for code in list(dict.fromkeys(new.tolist()))[:_LESSON_VALUES]]
        return values[: 1 + np.cumsum(list(map(len, values))).searchsorted(_LESSON_LETTERS)]

    def learn(self, lesson: Lesson) -> list[tuple[int, int]]:
        """Returns the folds. A lesson that has been learned changes nothing."""
        folds: list[tuple[int, int]] = []
        if lesson.revision > self.revision:
            self.revision = lesson.revision
            for value in lesson.values:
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


def fold_table(folds: Iterable[Sequence[int]]) -> Array:
    """What each id becomes after the folds. The marks, which are negative, index its end and stay what they are."""
    table = np.concatenate([np.arange(MAX_SYMBOLS), np.arange(UNSEEN, 0)]).astype(np.int32)
    for source, target in reversed(list(folds)):
        table[source] = table[target]
    return table
