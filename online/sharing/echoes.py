"""Rare events are echoed to all workers, in their place in the stream.

The burst signal counts a rare symbol across sessions. A worker that heard only of its own would notice a burst late,
and by then each would have learned its first few as normal. Shares come too seldom to help. So beside its own rows a
worker gets an *echo* of each rare event, and of how many events have gone by elsewhere. An echo is never learned.
"""

from dataclasses import replace

import numpy as np

from offbeat.online.batch import NOTHING, Batch, Column
from offbeat.online.detect.layout import ECHO, ECHO_SYMBOLS
from offbeat.online.jit import Array
from offbeat.online.state import State
from offbeat.online.symbols import MAX_SYMBOLS

_FEW, _RARE = 64, 1e-3
_ONE_IN, _BESIDES = 256, 32
"""At most one row in so many is echoed, and so many besides. The rarest go first."""
_HORIZON = 4_000_000
_REMEMBERED = 1024


class Census:
    """Which symbols are rare, by what one router has read. It need not be exact, or the same everywhere."""

    def __init__(self) -> None:
        self._counts, self._total = np.zeros(MAX_SYMBOLS + 1, np.int32), 0

    def rare_rows(self, ids: Array) -> Array:
        counts = np.bincount(ids + 1)
        self._counts[: len(counts)] += counts
        self._total += len(ids)
        if self._total > _HORIZON:
            self._counts //= 2
            self._total //= 2
        known = self._counts[: len(counts)]
        is_rare = (counts > 0) & (known <= max(_FEW, _RARE * self._total))
        is_rare[:1] = False
        rows = np.flatnonzero(is_rare.take(ids + 1)) if is_rare.any() else np.zeros(0, np.int64)
        return np.sort(rows[np.argsort(known[ids[rows] + 1], kind="stable")[: len(ids) // _ONE_IN + _BESIDES]])


def with_echoes(batch: Batch, own: Array, rare: Array) -> Batch:
    """The `own` rows, with an echo before each `rare` row and one at the end. Symbol codes must be ids."""
    if not len(batch):
        return batch
    rows, marks = np.flatnonzero(own), np.append(rare, len(batch))
    places = rows.searchsorted(marks)
    piece = batch[np.insert(rows, places, np.minimum(marks, len(batch) - 1))]
    echoes = places + np.arange(len(places))
    piece.flags[echoes], piece.times[echoes] = ECHO, np.diff(marks - places, prepend=0)
    piece.symbols.codes[echoes[np.append(own[rare], True)]] = NOTHING
    if piece.ids is None:
        return piece
    piece.ids.codes[echoes] = len(piece.ids.values)
    return replace(piece, ids=Column([*piece.ids.values, ""], piece.ids.codes))


class Echoes:
    """A burst counts a symbol once in a session, so the latest echoes are remembered."""

    def __init__(self) -> None:
        self._latest: dict[tuple[str, int], None] = {}

    def heard(self, batch: Batch) -> Batch:
        """With its echoes as the detector's loop takes them."""
        if not len(rows := np.flatnonzero(batch.flags & ECHO)):
            return batch
        times, codes = batch.times.copy(), batch.symbols.codes.copy()
        times[rows] *= ECHO_SYMBOLS
        for row in rows[codes[rows] != NOTHING].tolist():
            if (sighting := (batch.keys.text(row), int(codes[row]))) not in self._latest:
                self._latest[sighting] = None
                times[row] += sighting[1] + 1
                if len(self._latest) > _REMEMBERED:
                    del self._latest[next(iter(self._latest))]
        codes[rows] = NOTHING
        return replace(batch, times=times, symbols=Column(batch.symbols.values, codes))

    def state(self) -> State:
        return {"latest": [list(sighting) for sighting in self._latest]}

    def restore(self, state: State) -> None:
        self._latest = dict.fromkeys((key, symbol) for key, symbol in state["latest"])
