"""The detector owns the tree, the sessions and the signals, and runs the compiled loop over them."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from offbeat.online.alerts.calibration import SCORE
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.detect import loop
from offbeat.online.detect.arrays import CONTROL, NEVER, VERDICT, LoopArrays, Rows
from offbeat.online.detect.judge import derive_bits
from offbeat.online.detect.symbols import SymbolFacts
from offbeat.online.errors import SettingError
from offbeat.online.jit import Array, afresh, bound, lean
from offbeat.online.sessions.table import SessionTable
from offbeat.online.sessions.tally import RECENT, fold_tallies
from offbeat.online.settings import Settings
from offbeat.online.signals.base import Signal
from offbeat.online.signals.registry import SIGNALS
from offbeat.online.signals.step import COUNTED, STEP, TOTALS, USUAL
from offbeat.online.state import State
from offbeat.online.symbols import START
from offbeat.online.tables import clear, columns_of, fill
from offbeat.online.tree.counts import Counts
from offbeat.online.tree.trie import BEGINNING, ROOT, Tree, child
from offbeat.online.tree.window import release_all, skip

_MEMORY = 1 << 16
"""How many rare events stay counted after they leave the window."""
_HORIZON, _EVENTS_A_SESSION = 30, 20
"""A calibration remembers about 30 false alarms' worth of sessions, each taken to have 20 events."""
COMBINED = "combined"
_VERDICTS = 4096


class Detector:
    """Holds all that is learned and all that is open. `Driver` feeds it, and deals with what its loop stops for."""

    def __init__(self, settings: Settings, signals: Sequence[type[Signal]] = SIGNALS) -> None:
        self._settings = settings
        self.counts = Counts(settings.depth, settings.window, 0 if settings.max_age else _MEMORY)
        self.table, self.symbols = SessionTable(settings.max_sessions), SymbolFacts(settings.error_words)
        declared = [score for signal in signals for score in signal.scores]
        self.score_names = [*(score.name for score in declared), COMBINED]
        self.scores = np.zeros(len(self.score_names), SCORE)
        single = (np.zeros(1, dtype) for dtype in (CONTROL, STEP, TOTALS))
        self.arrays = LoopArrays(*single, self.scores, np.zeros(_VERDICTS, VERDICT))  # type: ignore[call-arg]
        self.control, self.step, self.totals = (array[0] for array in self.arrays[:3])
        self.signals: list[Signal] = []
        self.owners: list[tuple[Signal, int]] = []
        """For each score, its signal and its place among that signal's."""
        for kind in signals:
            self.signals.append(kind(self.scores[len(self.owners) : len(self.owners) + len(kind.scores)]))
            self.owners += [(self.signals[-1], at) for at in range(len(kind.scores))]
        self.provisional: dict[int, int] = {}
        """Symbols that were adopted as harmless additions, each with the count of events at which that wears off."""
        self.source_names: dict[int, str] = {}
        self.automaton: Pdfa | None = None

        kinds = Counter(score.kind for score in declared)
        self.scores["cost"][:-1] = [math.log2(kinds[score.kind]) for score in declared]
        self.scores["at_end"][:-1] = [score.at_end for score in declared]
        self.control["kinds_cost"] = math.log2(max(len(kinds), 1))
        for name in ("idle", "max_age", "max_sessions"):
            self.control[name] = getattr(settings, name)
        self.control["wake_now"], self.control["compact_events"] = math.inf, NEVER
        self.totals["alarm"], self.totals["false_incidents"] = (
            -math.log2(settings.false_alarms),
            settings.false_incidents,
        )
        self.totals["learning"], self.totals["workers"] = True, 1
        self._settle()
        self._load_lanes({})
        self._run = bound(
            loop.run if tuple(signals) == SIGNALS else _uncached_loop(), *self._arguments(Rows.closing([], 0))
        )

    def _arguments(self, rows: Rows) -> tuple[Any, ...]:
        return self.arrays, self.table.arrays, self.counts.tree, tuple(signal.own for signal in self.signals), rows

    def run(self, rows: Rows) -> int:
        """Run the loop until it has a reason to stop, and return that."""
        return int(self._run(*self._arguments(rows)))

    def _settle(self) -> None:
        """Work out what follows from the settings and the totals."""
        per_event = ~self.scores["at_end"] & (np.arange(len(self.scores)) < len(self.owners))
        sessions = _HORIZON / self._settings.false_alarms
        self.scores["histogram"]["horizon"] = np.where(per_event, _EVENTS_A_SESSION * sessions, sessions)
        derive_bits(self.control, self.totals)

    def switch_off(self, score: str) -> None:
        """Have one score count for nothing, to measure what it earns."""
        self.scores["cost"][self.score_names.index(score)] = math.inf

    def grow_lanes(self) -> None:
        self.table.grow_lanes()
        for signal in self.signals:
            signal.grow_lanes(len(self.table.arrays.lanes))

    def is_provisional(self, symbol: int) -> bool:
        return symbol in self.provisional and bool(self.provisional[symbol] > self.totals["events"])

    def make_provisional(self, symbol: int) -> None:
        """It stays so until the window holds nothing from before it."""
        self.provisional[symbol] = int(self.totals["events"]) + self._settings.window

    def use_automaton(self, automaton: Pdfa | None) -> None:
        self.automaton = automaton
        for signal in self.signals:
            signal.use_automaton(automaton, self.totals, self.table, self.counts.tree)

    def forget_ends(self) -> None:
        """Sessions that looked over were only pausing, as a device does between two rounds."""
        self.totals["resumed_known"] = self.totals["resumed"]
        self.totals["ended"] = self.totals["longest"] = 0
        for signal in self.signals:
            signal.forget_ends()

    def fold(self, sources: Sequence[int] | Array, target: int) -> None:
        """Make it as if some symbols had always been another."""
        becomes, rows = self.symbols.note_fold(sources, target), self.table.open_rows()
        sessions, numbers = self.table.arrays.sessions, self.table.lanes_of(rows)
        lanes = self.table.arrays.lanes[numbers]
        lanes["context"] = self._fold_model(becomes, lanes["context"])
        fold_tallies(lanes, becomes)
        self.table.arrays.lanes[numbers] = lanes
        sessions["related"][rows] = becomes[sessions["related"][rows]]

    def _fold_model(self, becomes: Array, contexts: Array) -> Array:
        sources = np.flatnonzero(becomes[: START - 1] != np.arange(len(becomes) + START - 1))
        if not len(sources):
            return contexts
        endings = self.table.arrays.endings
        for name in ("stops", "continued"):
            np.add.at(endings[name], becomes[sources], endings[name][sources])
        clear(endings, sources)
        self.provisional = {symbol: until for symbol, until in self.provisional.items() if becomes[symbol] == symbol}
        for signal in self.signals:
            signal.fold(becomes, np.union1d(sources, becomes[sources]))
        return self.counts.fold(becomes, contexts)

    def learned(self) -> State:
        """The model, with no session standing on it."""
        counts = Counts(1, 1)
        counts.restore(self.counts.state())
        release_all(counts.tree, self.table.arrays.lanes["context"][self.table.open_lanes()])
        return {"tree": counts.state(), "baselines": self._baselines(), "folds": self.symbols.folds}

    def roll_back(self, learned: State) -> None:
        """Go back to an earlier model, and make in it the folds that have come since."""
        self._load_model(learned["tree"], learned["baselines"])
        self._fold_model(self.symbols.folds_since(learned["folds"]), np.zeros(0, np.int32))
        rows, sessions, done = self.table.open_rows(), self.table.arrays.sessions, 0
        lanes, partial = self.table.lanes_of(rows), np.repeat(sessions["partial"][rows], sessions["lanes"][rows])
        while (done := _rejoin(self.counts.tree, self.table.arrays.lanes, lanes, partial, done)) < len(lanes):
            self.counts.grow()
        sessions["since"][rows], self.table.arrays.expired["end"] = 0, -1
        self._load_lanes({})

    def replace_sessions(self, keys: list[str], sessions: Array, lanes: Array) -> None:
        """Hold just these sessions. The tree must hold their contexts already."""
        self.table.replace(keys, sessions, lanes)
        self.totals["open"] = len(keys)
        self._load_lanes({})

    def abandon(self) -> None:
        """Drop the open sessions and the clock, with no verdict, so as to read other input by what was learned."""
        release_all(self.counts.tree, self.table.arrays.lanes["context"][self.table.open_lanes()])
        self.replace_sessions([], *self.table.copy_of(np.zeros(0, np.int32)))
        self.totals["learning"] = True
        self.begin_input()

    def begin_input(self) -> None:
        """What comes next has nothing to do with the times and the rate of what has come."""
        self.table.restart_clock()
        self.totals["input_now"], self.totals["input_begun"] = self.table.clock["now"], self.totals["begun"]

    def _baselines(self) -> State:
        histograms = self.scores["histogram"]
        return {
            "usual": {name: self.totals[name].item() for name, _ in USUAL},
            "pauses": self.table.dump_pauses(),
            "provisional": [list(item) for item in self.provisional.items()],
            "calibration": {name: columns_of(histograms[at : at + 1]) for at, name in enumerate(self.score_names)},
            "signals": {signal.name: signal.dump() for signal in self.signals},
        }

    def _load_model(self, tree: State, baselines: State) -> None:
        depth = int(tree["head"]["depth"][0])
        if depth != self._settings.depth:
            raise SettingError(
                f"the stored model has a depth of {depth}: pass --depth {depth}, or use a new state folder"
            )
        self.counts.restore(tree)
        self.counts.resize(self._settings.window)
        fill(self.arrays.totals, baselines["usual"])
        self.table.load_pauses(baselines["pauses"])
        self.provisional = dict(baselines["provisional"])
        known = {signal for signal in self.signals if signal.load(baselines["signals"].get(signal.name))}
        clear(histograms := self.scores["histogram"])
        for at, name in enumerate(self.score_names):
            if name == COMBINED or self.owners[at][0] in known:
                fill(histograms[at : at + 1], baselines["calibration"].get(name, {}))
        self._settle()

    def _load_lanes(self, tables: State) -> None:
        lanes = self.table.open_lanes()
        for signal in self.signals:
            signal.load_lanes(tables.get(signal.name, {}), lanes, len(self.table.arrays.lanes))

    def dump(self) -> State:
        """Its sections of the stored state."""
        lanes = self.table.open_lanes()
        return {
            "tree": self.counts.state(),
            "totals": {name: self.totals[name].item() for name, _ in COUNTED},
            "symbols": self.symbols.dump(),
            "sources": [list(item) for item in sorted(self.source_names.items())],
            "sessions": self.table.dump(),
            "lanes": {signal.name: signal.dump_lanes(lanes) for signal in self.signals},
            "baselines": self._baselines(),
        }

    def load(self, state: State, automaton: Pdfa | None) -> None:
        fill(self.arrays.totals, state["totals"])
        self.symbols.load(state["symbols"])
        self.source_names = dict(state["sources"])
        self.use_automaton(automaton)
        self._load_model(state["tree"], state["baselines"])
        self.table.load(state["sessions"])
        self._load_lanes(state["lanes"])


@cache
def _uncached_loop() -> Any:
    """Other signals than the usual ones are compiled in each process, as the cache could not tell when they change."""
    return afresh(loop.run)


@lean
def _rejoin(tree: Tree, lanes: Array, numbers: Array, partial: Array, done: int) -> int:
    """Put lanes onto a tree that they did not start on, by the events that they remember.

    Returns how many are done, which is fewer than all if the tree must grow.
    """
    for i in range(done, len(numbers)):
        if len(tree.nodes) - tree.head[0].live < (RECENT + 2) * (tree.head[0].depth + 1):
            return i
        lane = lanes[numbers[i]]
        lane.context, lane.last = BEGINNING if lane.events <= RECENT and not partial[i] else ROOT, -1
        tree.nodes[lane.context].holders += 1
        for number in range(max(0, lane.events - RECENT), lane.events):
            skip(tree, lane, child(tree, lane.context, lane.recent[number % RECENT]))
    return len(numbers)
