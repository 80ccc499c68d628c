"""What a signal is: its tables, its kernels, and how it explains what it has found."""

from collections import namedtuple
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from offbeat.online.alerts.finding import Severity, Shift
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.jit import Array, Record
from offbeat.online.sessions.table import SessionTable
from offbeat.online.sessions.tally import RECENT, unrolled
from offbeat.online.state import State
from offbeat.online.symbols import MARKS, START
from offbeat.online.tables import clear, columns_of, dump_table, enlarged, fill, load_table
from offbeat.online.tree.expectation import Expectation
from offbeat.online.tree.trie import Tree

Own: TypeAlias = Any
"""A signal's own arrays, as its kernels take them: `scores`, and each of its tables by name."""
PER_LANE = 0
"""As a table's size: it has a row for each lane, which the signal resets when `lane.events` is 0."""


class Score(NamedTuple):
    """One number that a signal gives. It is in bits, and is calibrated by itself."""

    name: str
    kind: str
    """The `kind` of its alerts. Kinds share the false-alarm budget equally, and so do the scores of a kind."""
    at_end: bool = False


class SignalTable(NamedTuple):
    """A structured array that a signal owns. It starts as zeros, and is stored by its fields' names."""

    dtype: np.dtype
    size: int


class Kernels(NamedTuple):
    """Each takes `(own, step, totals, session, lane, tree)`, and any may be left out.

    A scoring kernel writes `own.scores[i].value`. A learning kernel is called for each step, before the lane moves on,
    and should change what is usual only if `step.learned`.
    """

    score_event: Callable[..., None] | None = None
    score_end: Callable[..., None] | None = None
    score_wait: Callable[..., None] | None = None
    learn_event: Callable[..., None] | None = None
    learn_end: Callable[..., None] | None = None
    learn_wait: Callable[..., None] | None = None


@dataclass
class Situation:
    """The step in hand, for a signal to explain. Nothing has been learned from it yet."""

    step: Record
    totals: Record
    session: Record
    lane: Record
    tree: Tree
    names: list[str]
    values: dict[str, float]
    """The value of every signal's scores, by name."""
    source_names: dict[int, str]
    is_provisional: Callable[[int], bool]
    """Whether a symbol was lately adopted as a harmless addition."""

    @cached_property
    def past(self) -> list[int]:
        """The lane's last symbols, oldest first."""
        return unrolled(self.lane, "recent")

    @cached_property
    def settled_past(self) -> list[int]:
        """The same without the provisional ones. A step is explained as if they had not come."""
        provisional = set(filter(self.is_provisional, set(self.past)))
        return [symbol for symbol in self.past if symbol not in provisional]

    @property
    def symbol(self) -> int:
        return int(self.step["symbol"])

    @property
    def before(self) -> int:
        return self.settled_past[-1] if self.settled_past else START

    @cached_property
    def expectation(self) -> Expectation:
        start = [] if self.session["partial"] or self.lane["events"] > RECENT else [START]
        return Expectation(self.tree, start + self.settled_past, self.symbol, len(self.names))

    def name(self, symbol: int) -> str:
        return MARKS.get(symbol) or self.names[symbol]

    def source_name(self, source: int) -> str:
        return self.source_names.get(int(source), "")

    @property
    def both_ends(self) -> tuple[int, int]:
        """The sources on either side of the gap. The one that joined the session later, and so was called, is first."""
        source, previous = int(self.step["source"]), int(self.step["previous_source"])
        return (previous, source) if self.step["returning"] else (source, previous)


@dataclass(kw_only=True)
class Explanation:
    """A signal's account of what it found. Symbols are ids. What is left out is taken from the step in hand."""

    pattern: tuple[object, ...]
    """What makes two findings the same, by names and not by ids. Its hash is the cause, which users accept."""
    severity: Severity
    what: str
    usually: str = ""
    """The two halves of the sentence, as templates for `wording`."""
    symbols: dict[str, int | list[int]] = field(default_factory=dict)
    figures: dict[str, int | float | str] = field(default_factory=dict)
    """The templates' values. `seen` and `usual` also go into the alert."""
    kind: str | None = None
    subject: int | None = None
    """The symbol that it is about."""
    related: list[int] = field(default_factory=list)
    """Symbols that belong to the same change. Once this is excused, so is the session's next finding about them."""
    expected: list[tuple[int, float]] | None = None
    normal: list[int] | None = None
    has_culprit: bool = True
    sources: tuple[int, ...] | None = None
    adds: bool = False
    """The subject is a new event."""
    harmless: bool = False
    """The step is odd only because it, or an event before it, is provisional."""
    certain: bool = False
    """The rule that was broken has never been before, so the severity stands even on a loose stream."""
    shift: Shift | None = None
    row: int = 0
    """For the signal's own use in `adopt`."""


class Signal:
    """The base of all signals. A subclass sets the class attributes, and writes `explain`."""

    name: ClassVar[str]
    """Names its section of the stored state."""
    version: ClassVar[int] = 1
    """Raise it when stored tables would be misread. A section of another version is left out, unless migrated."""
    scores: ClassVar[tuple[Score, ...]] = ()
    tables: ClassVar[dict[str, SignalTable]] = {}
    scratch: ClassVar[dict[str, SignalTable]] = {}
    """Tables that hold nothing between two steps, and so are not stored."""
    borrowed: ClassVar[dict[str, Any]] = {}
    """Whatever else its kernels read, with the first values."""
    kernels: ClassVar[Kernels]
    Arrays: ClassVar[Any]

    def __init_subclass__(cls) -> None:
        # Numba tells signals apart by this type, and its cache finds the type again by this name.
        cls.Arrays = namedtuple("Arrays", ["scores", *cls.tables, *cls.scratch, *cls.borrowed], module=cls.__module__)  # type: ignore[misc]
        cls.Arrays.__name__, cls.Arrays.__qualname__ = f"{cls.__name__}Arrays", f"{cls.__qualname__}.Arrays"
        cls.Arrays.kernels = cls.kernels

    def __init__(self, scores: Array) -> None:
        """`scores` is its part of the detector's array of them."""
        tables = {name: np.zeros(table.size, table.dtype) for name, table in (self.tables | self.scratch).items()}
        self.own: Own = self.Arrays(scores, **tables, **self.borrowed)

    def explain(self, score: int, at: Situation) -> Explanation:
        """Say why one of its `scores` is high."""
        raise NotImplementedError

    def shifts(self, at: Situation) -> list[Explanation]:
        """Say how the stream has changed, if its kernels have set `step.shifted`."""
        return []

    def adopt(self, found: Explanation, at: Situation) -> None:
        """Take note that what some signal found is normal from now on."""

    def forget_ends(self) -> None:
        """Forget what whole sessions have taught, because many that were taken to have ended have carried on."""

    def fold(self, becomes: Array, changed: Array) -> None:
        """Make it as if each symbol had always been `becomes[symbol]`. `changed` lists both sources and targets."""

    def use_automaton(self, automaton: Pdfa | None, totals: Record, table: SessionTable, tree: Tree) -> None:
        """Take note of a new compacted automaton, or that there is none."""

    def share(self, totals: Record) -> State:
        """What other workers should know of its tables."""
        return {}

    def merge(self, peer: State, totals: Record, now: float) -> None:
        """Take in what another worker has shared. Doing so twice must change nothing."""

    def dump(self) -> State:
        """What it has learned."""
        tables = {name: dump_table(getattr(self.own, name)) for name in self._named(per_lane=False)}
        return {"version": self.version, "tables": tables}

    def load(self, section: State | None) -> bool:
        """Take what `dump` gave. With nothing that it can read, it starts afresh and returns False."""
        tables = section["tables"] if section and section["version"] == self.version else None
        for name in self._named(per_lane=False):
            clear(table := getattr(self.own, name))
            if tables and name in tables:
                load_table(table, tables[name])
        return tables is not None

    def dump_lanes(self, lanes: Array) -> State:
        """What it knows of these lanes."""
        return {name: columns_of(getattr(self.own, name), lanes) for name in self._named(per_lane=True)}

    def load_lanes(self, tables: State, lanes: Array, size: int) -> None:
        """Forget all lanes, make room for `size`, and take what `dump_lanes` gave."""
        for name in self._named(per_lane=True):
            table = np.zeros(size, self.tables[name].dtype)
            fill(table, tables.get(name, {}), lanes)
            self.own = self.own._replace(**{name: table})

    def grow_lanes(self, size: int) -> None:
        larger = {name: enlarged(getattr(self.own, name), size) for name in self._named(per_lane=True)}
        self.own = self.own._replace(**larger)

    def _named(self, *, per_lane: bool) -> list[str]:
        return [name for name, table in self.tables.items() if (table.size == PER_LANE) == per_lane]
