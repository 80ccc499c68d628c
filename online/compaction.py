"""Grow and shrink: the window's sessions, as a prefix tree, are merged into a small automaton.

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
from offbeat.online.detect.detector import Detector
from offbeat.online.detect.layout import NEVER, STRETCH
from offbeat.online.jit import Array, lean
from offbeat.online.learners.live import Refusals, attempt, compact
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
    def __init__(self, detector: Detector, algorithm: str | None, budget: int) -> None:
        """With no `algorithm` it does nothing."""
        self._detector, self._algorithm, self._budget = detector, algorithm, budget
        self.model: Any = None
        self._events = self._start = 0
        self._seconds = 0.0
        self._epoch = 0
        self._refusals = Refusals()

    @property
    def due_at(self) -> int:
        """The number of events at which the next compaction is due."""
        if self._algorithm is None or not self._detector.head["learning"]:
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
        self._detector.consult(None)
        self._start = self._events = int(self._detector.head["events"])
        self._epoch += 1

    def job(self, names: list[str]) -> Callable[[], State] | None:
        counts, events = self._detector.counts, int(self._detector.head["events"])
        if self._algorithm is None or events < self.due_at:
            return None
        window = counts.events(self._budget)
        return partial(
            _compact,
            window,
            counts.tree.nodes["symbol"][window["leaf"]],
            counts.tree.nodes["parent"][window["leaf"]] == BEGINNING,
            list(names),
            partial(compact, algorithm=self._algorithm, budget=self._budget, previous=self.model),
            {"events": events, "epoch": self._epoch},
        )

    def swap(self, result: State) -> bool:
        """Whether there is a new automaton. One made before a fold, a drift or a rollback is dropped."""
        if result["epoch"] != self._epoch:
            return False
        self._events, self._seconds = result["events"], 0.0
        self._refusals.see(result)
        if result["model"] is None:
            return False
        self.model = from_state(result["model"])
        self._detector.consult(self.model if isinstance(self.model, Pdfa) else None)
        return True

    def state(self) -> State:
        return {
            "model": None if self.model is None else to_state(self.model),
            "consulted": self._detector.automaton is not None,
            "schedule": [self._events, self._start, self._seconds, self._epoch],
        }

    def restore(self, state: State) -> None:
        self._events, self._start, self._seconds, self._epoch = state["schedule"]
        if state["model"] is not None and self._algorithm is not None:
            self.model = from_state(state["model"])
        if state["consulted"] and self.model is not None:
            self._detector.automaton = self.model
        else:
            self._detector.consult(None)


def _compact(
    window: Array, symbols: Array, starts: Array, names: list[str], learner: Callable[[Strings], Any], stamp: State
) -> State:
    strings = _strings(window, symbols, starts, names)
    return stamp | (attempt(partial(learner, strings)) if len(strings) else {"model": None})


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
