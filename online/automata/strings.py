"""A sample of strings is held in flat arrays, which learners take, models score and sampling gives."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain, count, pairwise
from operator import iadd, itemgetter
from typing import Any, Self, TypeVar

import numpy as np

from offbeat.online.arguments import Expecting, require_many, truth_values
from offbeat.online.batch import Column
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.symbols import END

T = TypeVar("T")

UNKNOWN = -1
"""The label of a string that has none."""


@dataclass(frozen=True, eq=False)
class Strings:
    """This is a sample of strings, in which string i is `symbols[first[i]:first[i + 1]]`.

    >>> list(Strings.of([["open", "close"], []]))
    [['open', 'close'], []]
    """

    alphabet: Sequence[str]
    symbols: Array
    """int32 indices into the alphabet."""
    first: Array
    """int64, one more than there are strings."""
    ended: Array
    """bool for each string. An open string was cut off, and says nothing about where strings stop."""
    labels: Array | None = None
    """int8 for each string: 1 accepted, 0 rejected, or UNKNOWN."""
    outputs: Column | None = None
    """What a transducer wrote at each symbol. A negative code means that it is not known."""
    durations: Array | None = None
    """The seconds before each symbol, or NaN."""
    keys: Column | None = None
    """Each string's name."""

    @classmethod
    def of(
        cls,
        strings: Iterable[Iterable[object]],
        *,
        labels: Iterable[bool | None] | None = None,
        outputs: Iterable[Iterable[object]] | None = None,
        durations: Iterable[Iterable[float]] | None = None,
        ended: bool | Iterable[bool] = True,
    ) -> Self:
        """From plain sequences. A symbol or an output is known by its `str`, and text is a string of characters."""
        require_many("strings", strings)
        with Expecting("a sequence of symbols for each string, and labels, outputs and durations to match"):
            rows: list[Any] = list(strings)
            if not set(map(type, rows)) <= {list, tuple, str}:
                rows = list(map(list, rows))
            lengths = np.fromiter(map(len, rows), np.int64, len(rows))
            alphabet, symbols = _encode(reduce(iadd, rows, []))
            sample = cls(
                alphabet,
                symbols,
                offsets(lengths),
                np.full(len(rows), ended) if isinstance(ended, bool | np.bool_) else truth_values("ended", ended),
                None if labels is None else _labels(labels),
                None if outputs is None else Column(*_encode(_flatten("outputs", outputs, lengths))),
                None if durations is None else np.array(_flatten("durations", durations, lengths), np.float64),
            )
        if sample.durations is not None and ((sample.durations < 0) | np.isinf(sample.durations)).any():
            raise InputError("a duration must be finite and not negative, or NaN where it is not known")
        sample.check()
        return sample

    @staticmethod
    def checked(strings: "Strings | Iterable[Iterable[object]]") -> "Strings":
        """Returns a sample that is safe for the kernels, from a `Strings` or from anything that `of` takes."""
        if not isinstance(strings, Strings):
            return Strings.of(strings)
        strings.check()
        return strings

    def check(self) -> None:
        """Raises InputError unless the arrays fit together, because the kernels check no bounds."""
        for array, kinds in ((self.symbols, "i"), (self.first, "i"), (self.ended, "b")):
            if not isinstance(array, np.ndarray) or array.ndim != 1 or array.dtype.kind not in kinds:
                raise InputError("symbols and first must be flat arrays of integers, and ended one of truth values")
        for values in (self.durations, None if self.outputs is None else self.outputs.codes):
            if values is not None and np.shape(values) != self.symbols.shape:
                raise InputError("durations and outputs must have one value for each symbol")
        if len(self.first) != len(self) + 1 or (self.labels is not None and len(self.labels) != len(self)):
            raise InputError("labels and ended must have one value for each string")
        if self.first[0] or self.first[-1] != len(self.symbols) or (self.lengths < 0).any():
            raise InputError("first must rise from 0 to the number of symbols")
        if self.symbols.min(initial=0) < 0 or self.symbols.max(initial=-1) >= len(self.alphabet):
            raise InputError("a symbol is not in the alphabet")
        if self.labels is not None and (np.abs(self.labels) > 1).any():
            raise InputError("a label must be True, False or None")

    def __len__(self) -> int:
        return len(self.ended)

    def __iter__(self) -> Iterator[list[str]]:
        return iter(self.split([self.alphabet[symbol] for symbol in self.symbols.tolist()]))

    @property
    def lengths(self) -> Array:
        return np.diff(self.first)

    def split(self, values: list[T]) -> list[list[T]]:
        """Cuts a value for each symbol into a list for each string."""
        return [values[start:stop] for start, stop in pairwise(self.first.tolist())]

    def take(self, chosen: Array) -> "Strings":
        """The strings at these indices, in that order."""
        first = offsets(self.lengths[chosen])
        events = np.arange(first[-1]) + np.repeat(self.first[chosen] - first[:-1], np.diff(first))
        return Strings(
            self.alphabet,
            self.symbols[events],
            first,
            self.ended[chosen],
            None if self.labels is None else self.labels[chosen],
            None if self.outputs is None else self.outputs[events],
            None if self.durations is None else self.durations[events],
            None if self.keys is None else self.keys[chosen],
        )

    def cut(self, length: int) -> "Strings":
        """The same symbols in unlabelled pieces of at most `length`. Only a string's last piece can be ended."""
        pieces = np.maximum(1, -(-self.lengths // length))
        bounds = offsets(pieces)
        starts = np.repeat(self.first[:-1] - bounds[:-1] * length, pieces) + np.arange(bounds[-1]) * length
        ended = np.zeros(bounds[-1], np.bool_)
        ended[bounds[1:] - 1] = self.ended
        return replace(self, first=np.append(starts, self.first[-1]), ended=ended, labels=None, keys=None)

    def with_ends(self) -> "Strings":
        """The strings with END as the last symbol of each ended one, which is how probabilities see them."""
        stops = self.first[1:][self.ended]
        return Strings(
            self.alphabet,
            np.insert(self.symbols, stops, END).astype(np.int32, copy=False),
            self.first + offsets(self.ended),
            self.ended,
            durations=None if self.durations is None else np.insert(self.durations, stops, np.nan),
        )

    def columns(self) -> dict[str, list[Any]]:
        """The strings as plain values, under the names of the fields that they are read from."""
        columns: dict[str, list[Any]] = {"symbols": list(self), "ended": self.ended.tolist()}
        if self.labels is not None:
            columns["label"] = [None if label == UNKNOWN else bool(label) for label in self.labels.tolist()]
        if self.outputs is not None:
            columns["outputs"] = self.split(np.array([*self.outputs.values, None], object)[self.outputs.codes].tolist())
        if self.durations is not None:
            columns["durations"] = self.split(self.durations.tolist())
        return columns

    def before(self, after: Array) -> Array:
        """Given the state after each symbol, the state before it. Strings start in state 0."""
        before = np.append(0, after)[:-1]
        before[self.first[:-1][self.lengths > 0]] = 0
        return before

    def at_ends(self, after: Array) -> Array:
        """Given the state after each symbol, the state that each string ends in."""
        return np.where(self.lengths > 0, np.append(after, 0)[self.first[1:] - 1], 0)

    def sums(self, values: Array) -> Array:
        """Adds up a number for each symbol into one for each string."""
        return np.bincount(np.repeat(np.arange(len(self)), self.lengths), values, len(self)).astype(np.float64)


def offsets(lengths: Array) -> Array:
    """Where each of these runs starts, and where the last one stops."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def spell(string: Iterable[str]) -> str:
    """A string as a message names it."""
    text = " ".join(string)
    return repr(text if len(text) <= 200 else text[:200] + "...") if text else "the empty string"


def _encode(values: list[object]) -> tuple[list[str], Array]:
    """In one pass, which numbers the values as they first come."""
    seen: dict[object, int] = defaultdict(count().__next__)
    numbers = itemgetter(*values)(seen) if len(values) > 1 else [seen[value] for value in values]
    codes = np.frombuffer(bytes(numbers), np.uint8) if len(seen) <= 256 else np.array(numbers)
    ids = {name: code for code, name in enumerate(sorted(set(map(str, seen))))}
    return list(ids), np.array([ids[str(value)] for value in seen], np.int32).take(codes)


def _labels(labels: Iterable[bool | None]) -> Array:
    values = [UNKNOWN if label is None else label for label in labels]
    if not set(values) <= {0, 1, UNKNOWN}:
        raise InputError("a label must be True, False or None")
    return np.array(values, np.int8)


def _flatten(name: str, rows: Iterable[Iterable[object]], lengths: Array) -> list[object]:
    lists = [list(row) for row in rows]
    if list(map(len, lists)) != lengths.tolist():
        raise InputError(f"{name} must have one value for each symbol")
    return list(chain.from_iterable(lists))
