"""The owner of the detector's arrays: it makes, grows, folds, stores and restores them."""

import math

import numpy as np

from offbeat.online.automata.pdfa import NO_STATE, Pdfa
from offbeat.online.batch import Column
from offbeat.online.detect import loop
from offbeat.online.detect.bursts import BURST
from offbeat.online.detect.clock import new_clock
from offbeat.online.detect.composition import PROTOTYPE, PROTOTYPES, RECENT, USAGE, fold_tallies
from offbeat.online.detect.layout import (
    ENDING,
    EXPIRED,
    EXPIREDS,
    HEAD,
    NEVER,
    SESSION,
    SIGNALS,
    STRETCH,
    VERDICT,
    Norms,
    Rows,
    Watch,
)
from offbeat.online.detect.omens import Omens
from offbeat.online.detect.rejoin import rejoin_automaton, rejoin_tree
from offbeat.online.detect.relapses import RELAPSE, RELAPSES
from offbeat.online.detect.tails import TAIL
from offbeat.online.detect.timing import STEP, STEPS, WAIT
from offbeat.online.errors import SettingError
from offbeat.online.jit import Array, bound
from offbeat.online.settings import Settings
from offbeat.online.slots import Slots
from offbeat.online.state import State
from offbeat.online.symbols import MAX_SYMBOLS
from offbeat.online.tree.counts import Counts, enlarged
from offbeat.online.tree.window import relearn, release_all

_MEMORY = 1 << 16
"""How many rare events stay counted after they leave the window."""
_MOST_STRAYS = 8
_USUAL = ["length", "length_bits", "stretches", "longest", "oddity", "ended", "automaton_ends"]
_PROGRESS = ["learning", "events", "bits", "begun", "judged", "open", "wake_events", "wake_now", "lull", "elsewhere"]
_LISTS = {"symbols": "kinds", "counts": "kinds", "recent": "events", "recent_bits": "events", "recent_gaps": "events"}
"""A session's lists, each with the field that says how much of it is in use."""
_NO_AUTOMATON = (*(np.zeros(0, np.int32),) * 3, np.zeros(0), np.zeros(0), np.zeros(0, np.int32))


class Detector:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.counts = Counts(settings.depth, settings.window, 0 if settings.max_age else _MEMORY)
        self.norms = _new_norms()
        self.slots, self.omens = Slots(), Omens()
        self.watch = Watch(
            np.zeros(1, HEAD),
            new_clock(),
            np.zeros(0, SESSION),
            np.zeros(1, np.int32),
            np.zeros(EXPIREDS, EXPIRED),
            np.zeros(4096, VERDICT),
            self.omens.flags,
        )
        self.head, self.clock = self.watch.head[0], self.watch.clock[0]
        self.head["alarm"], self.head["idle"] = -math.log2(settings.false_alarms), settings.idle
        self.head["max_age"], self.head["max_sessions"] = settings.max_age, settings.max_sessions
        self.head["learning"], self.head["length_bits"] = True, math.log2(STRETCH)
        self.head["wake_events"], self.head["wake_now"] = NEVER, math.inf
        self.automaton: Pdfa | None = None
        self._tune_tails()
        self._run = bound(loop.run, self.watch, self.counts.tree, self.norms, _NO_AUTOMATON, Rows.closing([], 0))

    def _tune_tails(self) -> None:
        horizon = 30 / self._settings.false_alarms
        self.norms.tails["horizon"] = [horizon * (20 if signal < ENDING else 1) for signal in range(SIGNALS + 1)]

    def run(self, rows: Rows) -> int:
        automaton = self.automaton.arrays if self.automaton else _NO_AUTOMATON
        return self._run(self.watch, self.counts.tree, self.norms, automaton, rows)

    def seat(self, keys: Column) -> Array:
        """A session row for each of the column's values."""
        rows = self.slots.rows(keys)
        if (needed := len(self.slots.keys_by_row)) > len(self.watch.sessions):
            self._make_room(needed)
        return rows

    def _make_room(self, needed: int) -> None:
        """Rows take no memory until they are used, but a copy does. So the last one is made long before the limit."""
        size = max(self._settings.max_sessions, needed) * 9 // 8 + 64
        while size // 4 >= max(needed, 256):
            size //= 4
        self.watch = self.watch._replace(
            sessions=enlarged(self.watch.sessions, size), heap=enlarged(self.watch.heap, size + 1)
        )

    def unseat(self, rows: Array) -> None:
        """Free those of the rows that hold no open session."""
        self.slots.free(list(set(rows[~self.watch.sessions["open"][rows]].tolist())))

    def open_rows(self) -> Array:
        """The open sessions, stalest first."""
        rows = np.flatnonzero(self.watch.sessions["open"][: len(self.slots.keys_by_row)]).astype(np.int32)
        return rows[np.argsort(self.watch.sessions["touched"][rows])]

    def consult(self, automaton: Pdfa | None) -> None:
        """Take this automaton's likelihood as a signal, in the open sessions too, if it is a clean description."""
        if automaton is not None and _stray_edges(automaton) > _MOST_STRAYS:
            automaton = None
        self.automaton, rows = automaton, self.open_rows()
        self.watch.sessions["state"][rows] = NO_STATE
        if automaton is not None:
            self.head["automaton_ends"] = self.head["ended"] / max(self.head["ended"] + self.head["open"], 1)
            rejoin_automaton(self.counts.tree, automaton.arrays, self.watch.sessions, rows, np.zeros(1000, np.int32))

    def pardon(self) -> None:
        """A surge has turned out to be drift: its open stretches are normal after all, and are learned late."""
        rows = self.open_rows()
        for row in rows[self.watch.sessions["held"][rows]]:
            session = self.watch.sessions[row]
            session["suspect"], session["held"], session["excused"] = False, False, True
            session["calm"] = RECENT
            session["peak"] = session["evidence"] = 0
            relearn(self.counts.tree, session["last"], session["since"], True)

    def fold(self, source: int, target: int, rows: Array) -> None:
        """Fold two symbols in all that is learned, and in the sessions of `rows`."""
        sessions = self.watch.sessions[rows]
        sessions["context"] = self.counts.fold(source, target, sessions["context"])
        fold_tallies(sessions, source, target)
        self.watch.sessions[rows] = sessions
        fold_tallies(self.norms.prototypes, source, target)
        # How many of the two together a session holds, and how they are timed, is not known from each alone.
        self.norms.usage[target] = np.zeros((), USAGE)
        self.norms.waits[target] = np.zeros((), WAIT)

    def learned(self) -> State:
        """The model, with no session standing on it."""
        counts = Counts(1, 1)
        counts.restore(self.counts.state())
        release_all(counts.tree, self.watch.sessions["context"][self.open_rows()])
        return self._model(counts)

    def roll_back(self, learned: State, folds: list[list[int]]) -> None:
        """Go back to an earlier model, and make in it the folds that have come since."""
        self._restore_model(learned)
        for source, target in folds:
            self.fold(source, target, np.zeros(0, np.int32))
        rows, done = self.open_rows(), 0
        while (done := rejoin_tree(self.counts.tree, self.watch.sessions, rows, done)) < len(rows):
            self.counts.grow()

    def abandon(self) -> None:
        """Drop the open sessions and the clock, with no verdict, so as to read other input by what was learned."""
        release_all(self.counts.tree, self.watch.sessions["context"][self.open_rows()])
        self.slots, self.watch = Slots(), self.watch._replace(sessions=np.zeros(0, SESSION), heap=np.zeros(1, np.int32))
        self.head["open"], self.head["learning"] = 0, True
        self.reset_clock()

    def reset_clock(self) -> None:
        """The next input is other input: its times have nothing to do with those so far."""
        self.clock["wall"], self.clock["voters"], self.clock["last_event"] = np.nan, 0, self.clock["now"]
        self.clock["ticked"], self.head["lull"] = self.clock["now"], False
        self.watch.expired[:] = 0

    def _model(self, counts: Counts) -> State:
        return {
            "tree": counts.state(),
            "norms": {name: _sparse(array) for name, array in self.norms._asdict().items()},
            "usual": {name: self.head[name].item() for name in _USUAL},
        }

    def _restore_model(self, model: State) -> None:
        depth = int(model["tree"]["head"]["depth"][0])
        if depth != self._settings.depth:
            raise SettingError(
                f"the stored model has a depth of {depth}: pass --depth {depth}, or use a new state folder"
            )
        self.counts.restore(model["tree"])
        self.counts.resize(self._settings.window)
        self.norms = _new_norms()
        for name, array in self.norms._asdict().items():
            array[model["norms"][name]["rows"]] = model["norms"][name]["values"]
        self._tune_tails()
        for name, value in model["usual"].items():
            self.head[name] = value

    def state(self) -> State:
        """Sessions are stored in a fixed order and by column, and without what their rows held before."""
        rows, sessions = self.open_rows(), self.watch.sessions
        columns = {name: _narrow(sessions[name][rows]) for name in SESSION.names or () if name not in _LISTS}
        columns["due"][columns["place"] == 0] = 0
        for name, used in _LISTS.items():
            mask = _in_use(name, columns[used])
            columns[name] = sessions[name][rows, : mask.shape[1]][mask]
        clock = self.watch.clock.copy()
        clock["rows"] = np.searchsorted(columns["touched"], clock["heard"])
        return {
            "model": self._model(self.counts),
            "progress": {name: self.head[name].item() for name in _PROGRESS},
            "clock": clock,
            "expired": _sparse(self.watch.expired),
            "keys": [self.slots.keys_by_row[row] for row in rows.tolist()],
            "sessions": columns,
        }

    def restore(self, state: State) -> None:
        self._restore_model(state["model"])
        for name, value in state["progress"].items():
            self.head[name] = value
        self.watch.clock[:] = state["clock"]
        self.watch.expired[state["expired"]["rows"]] = state["expired"]["values"]
        self.slots, columns = Slots(state["keys"]), state["sessions"]
        self._make_room(len(self.slots))
        sessions = self.watch.sessions[: len(self.slots)]
        for name, column in columns.items():
            if name in _LISTS:
                mask = _in_use(name, columns[_LISTS[name]])
                sessions[name][:, : mask.shape[1]][mask] = column
            else:
                sessions[name] = column
        timed = np.flatnonzero(sessions["place"])
        self.watch.heap[sessions["place"][timed]], self.watch.heap[0] = timed, len(timed)


def _new_norms() -> Norms:
    return Norms(
        np.zeros(SIGNALS + 1, TAIL),
        np.zeros(MAX_SYMBOLS, USAGE),
        np.zeros(PROTOTYPES, PROTOTYPE),
        np.zeros(STEPS, STEP),
        np.zeros(MAX_SYMBOLS, WAIT),
        np.zeros(MAX_SYMBOLS, BURST),
        np.zeros(RELAPSES, RELAPSE),
    )


def _stray_edges(automaton: Pdfa) -> int:
    """Edges that a busy state has had only once or twice. Where there are many, there are more to come, and a step
    without an edge is no news."""
    weight, escape = automaton.weight, np.repeat(automaton.escape, np.diff(automaton.first))
    return int(np.count_nonzero((weight > 0) & (weight < np.minimum(0.03, 4 * escape))))


def _sparse(array: Array) -> State:
    """The rows that are not all zero."""
    rows = np.flatnonzero(array.view(np.uint8).reshape(len(array), -1).any(axis=1))
    return {"rows": rows, "values": array[rows]}


def _narrow(column: Array) -> Array:
    """Integers in the smallest type that holds them, which halves the memory that a checkpoint needs."""
    if column.dtype.kind != "i" or not len(column):
        return column
    return column.astype(np.min_scalar_type(min(column.min(), -1 - column.max())))


def _in_use(name: str, used: Array) -> Array:
    """No wider than the longest list."""
    mask: Array = np.arange(min(SESSION[name].shape[0], int(used.max(initial=0)))) < used[:, None]
    return mask
