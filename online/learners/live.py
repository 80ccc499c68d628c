"""These jobs learn beside a stream. They work on copies, are deterministic, and let go of the GIL for long work.

A learner that searches gets a fixed amount of work, not of time. One that refuses the window costs only that job.
"""

import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from offbeat.online.automata.kinds import from_state, to_state
from offbeat.online.automata.machines import Dfa
from offbeat.online.automata.pdfa import Pfa
from offbeat.online.automata.strings import Strings, offsets
from offbeat.online.errors import InputError
from offbeat.online.learners import find, learn
from offbeat.online.learners.core.tree import grow
from offbeat.online.learners.job import after
from offbeat.online.learners.labelled.porat_feldman import PoratFeldman
from offbeat.online.state import State

NODES = 200_000
WINDOW = 20_000
TICKS = 3000
"""About three seconds."""


def compact(strings: Strings, algorithm: str = "pdfa", budget: int = NODES, previous: Any = None) -> Any:
    """Learns from as many of the last strings as fit in a prefix tree of `budget` nodes.

    Online EM goes on from the `previous` model. Other learners start afresh, so later data undoes a wrong merge.
    """
    kept = grow(strings, budget).kept
    if not kept and len(strings):
        # The newest string alone is too long, so it loses its start.
        first = offsets(np.array([len(strings.symbols) - budget + 1, budget - 1]))
        strings, kept = replace(strings, first=first, ended=strings.ended[[-1, -1]], labels=None, keys=None), 1
    start = previous if find(algorithm).resumes and isinstance(previous, Pfa) else None
    newest = strings.take(np.arange(len(strings) - kept, len(strings)))
    # A stream has a suffix tree already.
    options: dict[str, Any] = {"suffixes": False} if algorithm == "pdfa" else {}
    return learn(newest, algorithm, start=start, should_stop=after(TICKS), **options)


def attempt(job: Callable[[], Any]) -> State:
    """A job's `model` as plain data, or None and the `error` that its learner refused the strings with."""
    try:
        return {"model": to_state(job())}
    except InputError as error:
        return {"model": None, "error": str(error)}


class Refusals:
    """This logs why a learning job gave no model, once for each run of such jobs."""

    def __init__(self) -> None:
        self._failing = False

    def see(self, result: State) -> None:
        if "error" in result and not self._failing:
            logging.getLogger(__name__).warning("the automaton stays as it is: %s", result["error"])
        self._failing = "error" in result


class LiveDfa:
    """This learns a DFA from a stream of labelled strings.

    With no algorithm named, it uses Porat-Feldman for as long as the strings are in order, and then EDSM. Any learner
    but Porat-Feldman works on a window of the latest strings, as a job: see `compaction` and `swap`.
    """

    def __init__(self, algorithm: str | None = None, *, window: int = WINDOW, budget: int = NODES) -> None:
        self._algorithm, self._window, self._budget = algorithm, window, budget
        self._ordered = PoratFeldman() if algorithm in (None, "porat-feldman") else None
        self._strings: OrderedDict[tuple[str, ...], bool] = OrderedDict()
        self._symbols = 0
        self._stale = False
        self._added = 0
        """How many strings no job has seen."""
        self._refusals = Refusals()
        self.guess = Dfa.of([], [])
        self.generation = 0
        """Grows whenever the guess changes."""

    def add(self, string: Iterable[str], label: bool) -> None:
        """Raises InputError, and changes nothing, for a string that Porat-Feldman was told to expect in order."""
        names = tuple(string)
        if self._ordered:
            try:
                if self._ordered.add(names, label):
                    self._adopt(self._ordered.guess())
            except InputError:
                if self._algorithm:
                    raise
                # A bus may deliver a message twice, which is no reason to give up on the order.
                if not self._ordered.has_seen(names) or self.classify(names) != label:
                    self._ordered = None
        if self._algorithm != "porat-feldman":
            self._keep(names, label)

    def classify(self, string: Iterable[str]) -> bool:
        return self.guess.accepts(string)

    def compaction(self, *, quiet: bool = False) -> Callable[[], State] | None:
        """The job of learning the window again, if the guess is wrong about some of it. Asking changes nothing.

        While strings keep coming, a job is due only once a tenth of the window is new. `quiet` waives that.
        """
        if not self._stale or (not quiet and 10 * self._added < len(self._strings)):
            return None
        strings, labels, algorithm = list(self._strings), list(self._strings.values()), self._algorithm or "edsm"
        stamp = {"added": self._added}
        return lambda: (
            stamp | attempt(lambda: learn(Strings.of(strings, labels=labels), algorithm, should_stop=after(TICKS)))
        )

    def swap(self, result: State) -> None:
        """Takes a job's result as the guess."""
        self._refusals.see(result)
        old = to_state(self.guess)
        if result["model"] and any(not np.array_equal(value, old[name]) for name, value in result["model"].items()):
            self._adopt(from_state(result["model"]))
        self._added = max(self._added - result["added"], 0)
        # The same strings would only give the same guess again.
        self._stale = self._added > 0 and (
            self.guess.score(Strings.of(self._strings))["accept"] != list(self._strings.values())
        )

    def state(self) -> State:
        return {
            "ordered": self._ordered and self._ordered.state(),
            "strings": list(map(list, self._strings)),
            "labels": list(self._strings.values()),
            "stale": self._stale,
            "added": self._added,
            "guess": _dfa_state(self.guess),
            "generation": self.generation,
        }

    def restore(self, state: State) -> None:
        if self._ordered and state["ordered"]:
            self._ordered.restore(state["ordered"])
        elif self._algorithm != "porat-feldman":
            self._ordered = None
        self._strings = OrderedDict(zip(map(tuple, state["strings"]), state["labels"], strict=True))
        self._symbols = sum(map(len, self._strings))
        self._stale, self._added = state["stale"], state["added"]
        self.guess, self.generation = Dfa(**state["guess"]), state["generation"]

    def _adopt(self, guess: Dfa) -> None:
        self.guess = guess
        self.generation += 1

    def _keep(self, names: tuple[str, ...], label: bool) -> None:
        """A string's latest label stands."""
        if self._strings.pop(names, None) is None:
            self._symbols += len(names)
        self._strings[names] = label
        while len(self._strings) > self._window or (self._symbols > self._budget and len(self._strings) > 1):
            self._symbols -= len(self._strings.popitem(last=False)[0])
        self._added += 1
        if not self._ordered and not self._stale:
            self._stale = self.classify(names) != label


def _dfa_state(dfa: Dfa) -> State:
    arrays = {name: getattr(dfa, name).copy() for name in ("first", "symbol", "target", "accepting")}
    return {"alphabet": list(dfa.alphabet), **arrays}
