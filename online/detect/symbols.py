"""What the detector knows of each symbol beside its counts: its level, its short name, and what has become of it."""

import re
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from offbeat.online.batch import ERROR, NO_LEVEL, WARNING
from offbeat.online.jit import Array
from offbeat.online.signals.step import FAILURE, TROUBLE
from offbeat.online.state import State
from offbeat.online.symbols import MARKS, MAX_SYMBOLS, fold_table
from offbeat.online.tables import dump_table, load_table
from offbeat.online.templates.names import short_names

_WARNING_WORDS = re.compile("warn|denied|refused", re.IGNORECASE)
_EXACT_BITS = 5
"""Short names are worked out again each time that the names have grown by about a part in 32."""
_FOLD = np.dtype([("number", "i8"), ("target", "i4"), ("freed", "?")])


class SymbolFacts:
    """Gives events their levels and short names, and remembers folds.

    From order alone, a rare error that has been there from the start looks like any rare, normal event. So an event's
    level decides how readily it is taken for normal, though it never raises an alert by itself.
    """

    def __init__(self, error_words: Sequence[str]) -> None:
        self._error_words = re.compile("|".join(map(re.escape, filter(None, error_words))) or "(?!)", re.IGNORECASE)
        self._names: list[str] = []
        self._levels = np.zeros(MAX_SYMBOLS + 1, np.uint8)
        self._short: list[str] = []
        self.folds = 0
        """How many folds there have been."""
        self._folded = np.zeros(MAX_SYMBOLS, _FOLD)
        self.folded_away: Array = np.zeros(0, np.int64)
        """The ids that were folded into another, and have not been freed."""

    def levels(self, names: list[str], ids: Array, own: Array | None) -> Array:
        """Each event's own level. Where it has none, its name's words decide. Beside one, they make no error."""
        self._read(names)
        by_words: Array = self._levels.take(ids)
        if own is None:
            return by_words
        stated = np.where(own == ERROR, np.uint8(FAILURE), np.maximum(own, np.minimum(by_words, TROUBLE)))
        return np.where(own == NO_LEVEL, by_words, stated)

    def _read(self, names: list[str]) -> None:
        """Names are added at the end and, seldom, changed in place."""
        known = len(self._names)
        start = known if names[:known] == self._names else 0
        for symbol, (name, old) in enumerate(zip_longest(names[start:], self._names[start:]), start):
            if name != old:
                self._levels[symbol] = (
                    FAILURE if self._error_words.search(name) else WARNING * bool(_WARNING_WORDS.search(name))
                )
        self._names[start:] = names[start:]
        if start < known:
            self._short = []

    def short_name(self, symbol: int, names: list[str], come: int) -> str:
        """A name for sentences. It depends only on the first `come` names, as the rest depend on where a batch ends."""
        self._read(names)
        come -= come % (1 << max(come.bit_length() - _EXACT_BITS, 0))
        if len(self._short) != come:
            self._short = short_names(names[:come])
        return MARKS.get(symbol) or (self._short[symbol] if symbol < come else short_names([names[symbol]])[0])

    def note_fold(self, sources: Sequence[int] | Array, target: int) -> Array:
        """Returns what each symbol becomes."""
        self.folds += 1
        self._folded[sources] = self.folds, target, False
        self._count_folded()
        becomes = fold_table([])
        becomes[sources] = target
        return becomes

    def folds_since(self, folds: int) -> Array:
        """What each symbol has become since there had been so many folds."""
        sources = np.flatnonzero(self._folded["number"] > folds)
        sources = sources[np.argsort(self._folded["number"][sources], kind="stable")]
        return fold_table(zip(sources.tolist(), self._folded["target"][sources].tolist(), strict=True))

    def _count_folded(self) -> None:
        self.folded_away = np.flatnonzero((self._folded["number"] > 0) & ~self._folded["freed"])

    def note_freed(self, symbols: Array) -> None:
        self._folded["freed"][symbols] = True
        self._count_folded()

    def dump(self) -> State:
        return {"folds": self.folds, "folded": dump_table(self._folded)}

    def load(self, state: State) -> None:
        self.folds = state["folds"]
        load_table(self._folded, state["folded"])
        self._count_folded()
