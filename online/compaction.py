"""Compaction merges the window's sessions, as a prefix tree, into a small automaton.

Each compaction starts again from the window. So it forgets with the window, leaves out what was withdrawn, and
undoes any wrong merge of the one before. Only online EM also takes the last model. The job works on a copy, and its
result is plain data.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from offbeat.online.automata.kinds import from_state, to_state
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings, offsets
from offbeat.online.detect.arrays import NEVER
from offbeat.online.detect.detector import Detector
from offbeat.online.jit import Array, lean
from offbeat.online.learners.live import Refusals, attempt, compact
from offbeat.online.sessions.table import STRETCH
from offbeat.online.state import State
from offbeat.online.symbols import END
from offbeat.online.tree.trie import BEGINNING

_FIRST_EVENTS = 1000
_PERIOD = 300.0
_DOUBLING_UNTIL = 16_000
_TURNOVER = 20
"""A compaction is due when the events have doubled, later when they have grown fourfold, and at the latest after
this many times the node budget. That holds its cost to a small share of the engine's."""


class Compactor:
    """Says when a compaction is due, makes its job, and takes its result."""

    def __init__(self, detector: Detector, algorithm: str | None, budget: int) -> None:
        """With no `algorithm` it does nothing."""
        self._detector, self.algorithm, self._budget = detector, algorithm, budget
        self.model: Any = None
        self._events = self._start = self.swaps = 0
        self._seconds = 0.0
        self._epoch = 0
        self._refusals = Refusals()

    @property
    def due_at(self) -> int:
        """The number of events at which the next compaction is due."""
        if self.algorithm is None or not self._detector.totals["learning"]:
            return NEVER
        if self._seconds >= _PERIOD:
            return self._events + 1
        age = self._events - self._start
        return self._events + min(
            max(age if age < _DOUBLING_UNTIL else 3 * age, _FIRST_EVENTS), _TURNOVER * self._budget
        )

    def pass_time(self, seconds: float) -> None:
        self._seconds += seconds

    def hasten(self) -> None:
        """Make a compaction due if anything has come since the last."""
        self._seconds = _PERIOD

    def invalidate(self) -> None:
        """The automaton no longer says what is normal. It is no signal until the next, which comes soon."""
        self._detector.use_automaton(None)
        self._start = self._events = int(self._detector.totals["events"])
        self._epoch += 1

    @property
    def is_due(self) -> bool:
        return bool(self._detector.totals["events"] >= self.due_at)

    def sessions(self, names: list[str]) -> Callable[[], Strings]:
        """A job that gives the sessions of the window as it is now."""
        nodes, window = self._detector.counts.tree.nodes, self._detector.counts.events(self._budget)
        symbols, starts = nodes["symbol"][window["leaf"]], nodes["parent"][window["leaf"]] == BEGINNING
        return partial(_strings, window, symbols, starts, names[: symbols.max(initial=-1) + 1])

    def learner(self, budget: int) -> Callable[[Strings], State]:
        """A job that compacts sessions, and whose result `take` takes."""
        learn = partial(compact, algorithm=str(self.algorithm), budget=budget, previous=self.model)
        return lambda strings: attempt(partial(learn, strings)) if len(strings) else {"model": None}

    def job(self, names: list[str]) -> Callable[[], State] | None:
        """The job of a compaction that is due. Its result is for `swap`."""
        if not self.is_due:
            return None
        sessions, learner = self.sessions(names), self.learner(self._budget)
        stamp = {"events": int(self._detector.totals["events"]), "epoch": self._epoch}
        return lambda: stamp | learner(sessions())

    def swap(self, result: State) -> None:
        """An automaton that was made before a fold, an adoption or a rollback is dropped."""
        if result["epoch"] == self._epoch:
            self.schedule_from(result["events"])
            self.take(result)

    def schedule_from(self, events: int) -> None:
        """Count the time to the next compaction from now, and its events from this many."""
        self._events, self._seconds = events, 0.0

    def take(self, result: State) -> None:
        self._refusals.see(result)
        if result["model"] is not None:
            self.model, self.swaps = from_state(result["model"]), self.swaps + 1
            self._detector.use_automaton(self.model if isinstance(self.model, Pdfa) else None)

    def dump(self) -> State:
        return {
            "model": None if self.model is None else to_state(self.model),
            "in_use": self._detector.automaton is not None,
            "events": self._events,
            "start": self._start,
            "seconds": self._seconds,
            "epoch": self._epoch,
            "swaps": self.swaps,
        }

    def load(self, state: State) -> Pdfa | None:
        """Returns the automaton that the detector was using."""
        self._events, self._start, self._seconds = state["events"], state["start"], state["seconds"]
        self._epoch, self.swaps = state["epoch"], state["swaps"]
        if state["model"] is not None and self.algorithm is not None:
            self.model = from_state(state["model"])
        return self.model if state["in_use"] else None


def _strings(window: Array, symbols: Array, starts: Array, names: list[str]) -> Strings:
    """The learned sessions, oldest first. Of those whose start is missing, only long, open ones are of use."""
    heads, gaps = np.empty(len(window), np.int32), np.empty(len(window))
    _chain(window, heads, gaps)
    learned = window["learned"]
    ended = np.zeros(len(window), np.bool_)
    ended[heads[learned & (symbols == END)]] = True
    is_event = learned & (symbols != END)
    lengths = np.bincount(heads[is_event], minlength=len(window))
    kept = learned & (heads == np.arange(len(window))) & (starts | (~ended & (lengths >= STRETCH)))
    events = np.flatnonzero(is_event & kept[heads])
    events = events[np.argsort(heads[events], kind="stable")]
    return Strings(names, symbols[events], offsets(lengths[kept]), ended[kept], durations=gaps[events])


@lean
def _chain(window: Array, heads: Array, gaps: Array) -> None:
    """For each event, the first of its unbroken run of learned events in its session, and the time since the last."""
    for i in range(len(window)):
        before = i - window[i].back
        linked = 0 <= before < i and window[before].learned
        heads[i] = heads[before] if linked else i
        gaps[i] = window[i].time - window[before].time if linked else np.nan
