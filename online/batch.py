"""Events as columns: what every reader makes and the engine takes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from offbeat.online.arguments import Expecting, require_texts, truth_values
from offbeat.online.errors import InputError
from offbeat.online.jit import Array

NOTHING = -1
"""The symbol code of a row that holds no event: an empty string, or a bare end of session."""

# The bits of Batch.flags.
LAST = 1
"""The session ends with this row."""
FIRST = 2
"""The row starts a whole string. Its other rows follow at once, up to the one marked LAST."""
ACCEPT = 4
"""On a LAST row: the string is labelled as accepted."""
REJECT = 8
"""On a LAST row: the string is labelled as rejected."""
ARRIVAL = 16
"""The time is when the row arrived, because the event had none of its own."""
DELAYED = 32
"""With ARRIVAL: the row waited in a backlog, so its time says nothing about the sender."""
# 64 is taken: see `daemon.cluster.format_1.ECHO`.
KEYLESS = 128
"""The line had no key, so it belongs to no session. Its key in the batch is its source, or else its origin."""

# The values of Batch.levels.
NO_LEVEL = 0
"""The record does not say how it went."""
FINE = 1
"""A level below warning, an HTTP status below 400, or an exit code of 0."""
WARNING = 2
"""A warning, or an HTTP status from 400 to 499."""
ERROR = 3
"""A level of error or worse, an HTTP status of 500 or more, another exit code, or an exception."""

_YEAR_10000 = 253_402_300_800
"""A later time has no date, and is most likely in milliseconds."""


@dataclass(frozen=True, slots=True)
class Column:
    """Text for each row, stored as `values[codes[row]]`. `values` may hold repeats; `codes` is int32."""

    values: Sequence[str]
    codes: Array

    @classmethod
    def of(cls, texts: Iterable[str]) -> Self:
        rows = list(texts)
        codes = {text: code for code, text in enumerate(dict.fromkeys(rows))}
        return cls(list(codes), np.fromiter(map(codes.__getitem__, rows), np.int32, len(rows)))

    @classmethod
    def constant(cls, text: str, rows: int) -> Self:
        return cls([text], np.zeros(rows, np.int32))

    def __getitem__(self, rows: Array | slice) -> "Column":
        return Column(self.values, self.codes[rows])

    def text(self, row: int) -> str:
        return self.values[int(self.codes[row])]


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows in arrival order. How a stream is cut into batches never changes a result."""

    keys: Column
    symbols: Column
    """A symbol's name, or for free text the masked line. The code may be NOTHING."""
    times: Array
    """float64 seconds since 1970, or NaN."""
    flags: Array
    """uint8, from the bits above."""
    origins: Column
    """The file or topic."""
    lines: Array
    """int64 line numbers from 1, or 0 where a line means nothing, as on a bus."""
    ids: Column | None = None
    """What makes a repeat of the event recognisable. Empty text means that this row has no id."""
    raw: Column | None = None
    """Unmasked text, present only where the user has asked for it in alerts."""
    outputs: Column | None = None
    """What a transducer wrote at each symbol."""
    sources: Column | None = None
    """The service, host or device that wrote the event. The code may be NOTHING."""
    levels: Array | None = None
    """uint8, from the values above."""
    details: Column | None = None
    """Masked text for an alert on this row, such as the last line of a stack trace. The code may be NOTHING."""

    @classmethod
    def of(
        cls,
        keys: Iterable[str],
        symbols: Iterable[str],
        *,
        times: Iterable[float] | None = None,
        ends: Iterable[bool] | None = None,
        sources: Iterable[str] | None = None,
    ) -> Self:
        """A batch from plain sequences of equal length. `ends` marks each session's last event."""
        with Expecting("a sequence of keys and of symbols, numbers as times, and truth values as ends"):
            sessions, names = Column.of(keys), Column.of(symbols)
            writers = None if sources is None else Column.of(sources)
            rows = len(names.codes)
            seconds = np.full(rows, np.nan) if times is None else np.fromiter(times, np.float64)
            flags = np.zeros(rows, np.uint8) if ends is None else truth_values("ends", ends).view(np.uint8)
        require_texts("a key", sessions.values)
        require_texts("a symbol", names.values)
        if writers is not None:
            require_texts("a source", writers.values)
            if len(writers.codes) != rows:
                raise InputError("the columns of a batch must be of equal length")
        if times is not None and (np.abs(seconds) > _YEAR_10000).any():
            raise InputError("times must be seconds since 1970, before the year 10000, or NaN where there is none")
        return cls(
            sessions, names, seconds, flags, Column.constant("", rows), np.zeros(rows, np.int64), sources=writers
        )

    def __post_init__(self) -> None:
        if not len(self.keys.codes) == len(self.symbols.codes) == len(self.times) == len(self.flags) == len(self.lines):
            raise InputError("the columns of a batch must be of equal length")

    def __len__(self) -> int:
        return len(self.flags)

    def __getitem__(self, rows: Array | slice) -> "Batch":
        columns = {field.name: getattr(self, field.name) for field in fields(self)}
        return replace(self, **{name: column[rows] for name, column in columns.items() if column is not None})
