"""This module offers the suffix tree to programs, without the rest of the engine."""

import math
from collections.abc import Iterable

import numpy as np

from offbeat.online.arguments import Expecting, real_number, require_many, require_texts, whole_number
from offbeat.online.automata.pdfa import SuffixAutomaton
from offbeat.online.batch import Column
from offbeat.online.errors import InputError
from offbeat.online.jit import Array, bound, hot, lean
from offbeat.online.slots import Slots
from offbeat.online.symbols import END, MARKS, Alphabet, fold_table
from offbeat.online.tables import enlarged
from offbeat.online.tree.counts import Counts
from offbeat.online.tree.pruning import Criterion, prune, to_automaton
from offbeat.online.tree.trie import BEGINNING, Tree, chance, child, has_room
from offbeat.online.tree.window import CURSOR, advance, expire, relearn, skip

_CURSOR = np.dtype([*CURSOR, ("open", "?")], align=True)
_NO_ROOM = -1.0
_BAD_TIME = "a time must be a finite number of seconds"
_STRING = 0
"""The cursor that whole strings use. No key has it."""


class SuffixTree:
    """A suffix tree predicts each symbol from the few before it in its session, by the counts in a sliding window.

    >>> tree = SuffixTree()
    >>> for _ in range(100):
    ...     _ = tree.learn(["login", "pay", "ship"])
    >>> tree.bits(["login", "pay", "ship"]) < 1 < 20 < tree.bits(["login", "ship", "pay"])
    True

    Surprise is in bits: -log2 of the probability. The tree cannot see a dependency further back than `depth`.
    The window holds `window` events, ends included, none older than `max_age` by the times that are passed in.
    """

    def __init__(self, *, depth: int = 5, window: int = 1_000_000, max_age: float = math.inf) -> None:
        self._max_age = real_number("max_age", max_age, 0, math.inf)
        self._counts = Counts(whole_number("depth", depth, 1, 64), whole_number("window", window, 1, 2**30 - 1))
        self._alphabet = Alphabet()
        self._ids = self._alphabet.ids
        self._slots = Slots([""])
        self._slots.clear()
        self._cursors = np.zeros(64, _CURSOR)
        self._update = bound(_update, self._counts.tree, self._cursors, 0, 0, 0.0, 0.0)

    @property
    def nodes(self) -> int:
        return self._counts.nodes

    def update(self, symbol: str | None, key: str = "", time: float = 0.0) -> float:
        """Score one event of the session `key`, then learn it. None is the session's end."""
        try:  # This costs less than `Expecting`, which matters for one event.
            known, row = self._ids.get(symbol), self._slots.get(key)  # type: ignore[arg-type]
            is_finite = math.isfinite(time)
        except (TypeError, OverflowError) as error:
            raise InputError(f"expected text as the symbol and the key, and a number as the time: {error}") from error
        if not is_finite:
            raise InputError(_BAD_TIME)
        if known is None:
            known = END if symbol is None else self._alphabet.add(_text(symbol))
        if row is None:
            row = self._new_row(key)
        while (bits := self._update(self._counts.tree, self._cursors, row, known, time, self._max_age)) == _NO_ROOM:
            self._counts.grow()
        return bits

    def update_many(
        self,
        symbols: Array | Iterable[str | None],
        keys: Array | Iterable[str] | None = None,
        times: Array | Iterable[float] | None = None,
    ) -> Array:
        """`update` for each event in turn. In an array of integers, -1 is the end and 7 is the symbol "7"."""
        require_many("keys", keys)
        with Expecting("flat sequences of symbols, keys and times"):
            ids = self._encode(symbols)
            if isinstance(keys, np.ndarray):
                keys = keys.astype(str).tolist()
            sessions = Column.constant("", len(ids)) if keys is None else Column.of(keys)
            when = np.zeros(len(ids)) if times is None else _seconds(times)
        if not len(ids) == len(sessions.codes) == len(when):
            raise InputError("symbols, keys and times must be of equal length")
        return self._run(self._rows(sessions), ids, when, learn=True)

    def learn(self, string: Iterable[str], time: float = 0.0) -> float:
        """Score a whole string with its end, learning each event after it is scored."""
        with Expecting("a number as the time"):
            if not math.isfinite(time):
                raise InputError(_BAD_TIME)
        return self._string(self._encode([*_texts(string), None]), time, learn=True)

    def bits(self, string: Iterable[str]) -> float:
        """Score a whole string with its end, and learn nothing."""
        return self._string(np.array([*self._alphabet.look_up(_texts(string)), END], np.int32), 0.0, learn=False)

    def predict(self, key: str = "") -> dict[str, float]:
        """The probability of each next symbol in a session, with `<end>` and `<unseen>`. They add up to 1."""
        row = self._row_of(key)
        context = self._cursors["context"][row] if row and self._cursors["open"][row] else BEGINNING
        return {self._name(symbol): p for symbol, p in self._counts.predict(int(context)).items()}

    def withdraw(self, key: str = "") -> int:
        """Unlearn the events so far of the latest session of `key`. Returns how many were still in the window."""
        row = self._row_of(key)
        return relearn(self._counts.tree, self._cursors["last"][row], 0, False) if row else 0

    def fold(self, source: str, target: str) -> None:
        """Make it as if `source` had always been `target`. If `source` comes again, it is a new symbol."""
        require_texts("a symbol", [source, target])
        if source in self._ids and source != target:
            rows = np.flatnonzero(self._cursors["open"])
            contexts = self._cursors["context"]
            becomes = fold_table([(self._ids[source], self._alphabet.add(target))])
            contexts[rows] = self._counts.fold(becomes, contexts[rows])

    def counts(self) -> dict[tuple[str, ...], int]:
        """How often each gram, a context and then a symbol, occurs in the window."""
        counts = self._counts.used()["count"]
        return {self._gram(at): int(counts[at]) for at in np.flatnonzero(counts).tolist()}

    def contexts(self, criterion: Criterion = Criterion()) -> set[tuple[str, ...]]:  # noqa: B008
        """The contexts of the pruned tree."""
        return {self._gram(at) for at in np.flatnonzero(prune(self._counts.used(), criterion)).tolist()}

    def automaton(self, criterion: Criterion = Criterion()) -> SuffixAutomaton:  # noqa: B008
        """The pruned tree as a probabilistic suffix automaton."""
        return to_automaton(self._counts.used(), self._alphabet.names, criterion)

    def _row_of(self, key: str) -> int | None:
        with Expecting("text as the key"):
            return self._slots.get(key)

    def _name(self, symbol: int) -> str:
        return MARKS.get(symbol) or self._alphabet.names[symbol]

    def _gram(self, at: int) -> tuple[str, ...]:
        return tuple(map(self._name, self._counts.gram(at)))

    def _encode(self, symbols: Array | Iterable[str | None]) -> Array:
        if isinstance(symbols, np.ndarray) and symbols.dtype.kind in "iu" and len(symbols):
            return self._encode_numbers(symbols)
        names = list(symbols)
        ids = {name: END if name is None else self._alphabet.add(_text(name)) for name in dict.fromkeys(names)}
        return np.fromiter(map(ids.__getitem__, names), np.int32, len(names))

    def _encode_numbers(self, numbers: Array) -> Array:
        if numbers.ndim != 1 or numbers.min() < END:
            raise InputError("an array of symbols must be flat, and hold nothing below -1, the end")
        if numbers.max() > 16 * len(numbers):
            return self._encode([None if number == END else str(number) for number in numbers.tolist()])
        table = np.zeros(int(numbers.max()) + 2, np.int32)
        table[numbers] = 1
        for number in np.flatnonzero(table[:-1]).tolist():
            table[number] = self._alphabet.add(str(number))
        table[-1] = END
        return table.take(numbers)

    def _new_row(self, key: str) -> int:
        self._reserve(1)
        return self._slots.add([key])[0]

    def _rows(self, keys: Column) -> Array:
        self._reserve(len(keys.values))
        return self._slots.rows(keys).take(keys.codes)

    def _reserve(self, keys: int) -> None:
        """Make room for more keys. Those that have ended and left the window make way before the array grows."""
        slots, cursors = self._slots, self._cursors
        if len(slots) + keys >= len(cursors):
            used = np.fromiter(slots.values(), np.int64)
            gone = ~cursors["open"][used] & (cursors["last"][used] < self._counts.tree.head["oldest"][0])
            slots.free(used[gone].tolist())
            if (size := 2 * (len(slots) + keys)) > len(cursors):
                self._cursors = enlarged(cursors, size)

    def _string(self, ids: Array, time: float, *, learn: bool) -> float:
        rows = np.full(len(ids), _STRING, np.int32)
        return float(self._run(rows, ids, np.full(len(ids), time, float), learn=learn).sum())

    def _run(self, rows: Array, ids: Array, times: Array, *, learn: bool) -> Array:
        chances, done = np.empty(len(ids)), 0
        while (
            done := _run(self._counts.tree, self._cursors, rows, ids, times, self._max_age, learn, chances, done)
        ) < len(ids):
            self._counts.grow()
        return np.negative(np.log2(chances, out=chances), out=chances)


def _seconds(times: Array | Iterable[float]) -> Array:
    seconds = np.array(times if isinstance(times, np.ndarray) else [*times], float)
    if seconds.ndim != 1 or not np.isfinite(seconds).all():
        raise InputError(_BAD_TIME)
    return seconds


def _texts(string: Iterable[str]) -> list[str]:
    with Expecting("a sequence of symbols"):
        symbols = list(string)
    require_texts("a symbol", symbols)
    return symbols


def _text(symbol: object) -> str:
    if not isinstance(symbol, str):
        raise InputError(f"a symbol must be text, not {symbol!r}; numbers can be passed as an array of integers")
    return str(symbol)


@hot
def _step(tree: Tree, cursors: Array, row: int, symbol: int, time: float, max_age: float, learn: bool) -> float:
    cursor = cursors[row]
    if not cursor.open:
        cursor.context, cursor.last = BEGINNING, -1
        tree.nodes[BEGINNING].holders += 1
    if learn and max_age < math.inf:
        expire(tree, time - max_age)
    leaf = child(tree, cursor.context, symbol)
    p = chance(tree, leaf)
    if learn:
        advance(tree, cursor, leaf, time, True)
    else:
        skip(tree, cursor, leaf)
    cursor.open = symbol != END
    tree.nodes[BEGINNING].holders -= symbol == END
    return p


@lean
def _update(tree: Tree, cursors: Array, row: int, symbol: int, time: float, max_age: float) -> float:
    return -math.log2(_step(tree, cursors, row, symbol, time, max_age, True)) if has_room(tree) else _NO_ROOM


@lean
def _run(
    tree: Tree, cursors: Array, rows: Array, ids: Array, times: Array, max_age: float, learn: bool, out: Array, i: int
) -> int:
    while i < len(ids) and has_room(tree):
        out[i] = _step(tree, cursors, rows[i], ids[i], times[i], max_age, learn)
        i += 1
    return i
