"""The engine: batches of events in; scores, alerts and incidents out.

It is deterministic. The same calls give the same output and the same state, and joining or splitting consecutive
batches changes nothing. That is what lets a journal of inputs stand for the state after a crash.
"""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.batch import Batch
from offbeat.online.classifier import Classifier
from offbeat.online.commands import Accept, Command, Freeze, Mute, Resume
from offbeat.online.compaction import Compactor
from offbeat.online.detect import clock
from offbeat.online.detect.driver import Driver, Scores
from offbeat.online.detect.layout import NEVER, WARM_EVENTS, WARM_STRETCHES
from offbeat.online.detect.loop import idle_in_force
from offbeat.online.errors import InputError
from offbeat.online.learners import find
from offbeat.online.records import Output, Status
from offbeat.online.settings import Settings
from offbeat.online.state import State
from offbeat.online.symbols import Alphabet, Vocabulary
from offbeat.online.tree.pruning import Criterion, to_automaton

ALERT_OR_CAUSE = re.compile(r"(?:\d+-)?((?:order|novelty|composition|timing|silence)-[0-9a-f]{8})")
_MAX_MUTES = 1000


class Engine:
    """Learns one stream, and judges it. `scores` says which to make: "none", "sessions", or "events" for both.

    >>> engine = Engine()
    >>> for number in range(100):
    ...     _ = engine.feed(Batch.of([str(number)] * 3, ["cart", "pay", "ship"], ends=[False, False, True]))
    >>> engine.feed(Batch.of(["odd"] * 2, ["cart", "ship"])).alerts[0].summary
    'after cart came ship; expected pay (100% of 100 times)'
    """

    def __init__(
        self,
        settings: Settings = Settings(),  # noqa: B008
        vocabulary: Vocabulary | None = None,
        *,
        scores: Scores = "sessions",
    ) -> None:
        self.settings, self.vocabulary = settings, vocabulary or Alphabet()
        self.compacts_itself = True
        """Set this to False to run compactions elsewhere, through `compaction` and `swap`."""
        self._driver = Driver(settings, self.vocabulary, scores, on_change=self._changed, on_compact=self._compact)
        self._detector, self._desk, self._head = self._driver.detector, self._driver.desk, self._driver.detector.head
        name, budget = settings.algorithm, settings.max_nodes
        labelled = name not in (None, "none") and find(str(name)).takes == "labelled strings"
        self._compactor = Compactor(self._detector, None if labelled or name == "none" else name or "pdfa", budget)
        self._classifier = Classifier(name if labelled else None, budget, enabled=labelled or name is None)
        self._swaps = 0

    @property
    def automaton(self) -> Any:
        """The compacted automaton, or for labelled strings the DFA. None until there is one."""
        return self._classifier.learner.guess if self._classifier.active else self._compactor.model

    @property
    def generation(self) -> int:
        """Grows whenever `automaton` changes."""
        return self._swaps + self._classifier.learner.generation

    def feed(self, batch: Batch, *, trusted: bool = False) -> Output:
        """Score each event, then learn it. `trusted` history is known to be good: all is learned, nothing alerts."""
        out = self._begin(trusted)
        for run, labelled in self._classifier.split(batch):
            if labelled:
                self._classifier.feed(run, out, learning=bool(self._head["learning"]), compacts=self.compacts_itself)
            else:
                self._driver.feed(run, out)
        return out

    def tick(self, seconds: float, *, live: bool) -> Output:
        """Let time pass. Unless `live`, offbeat was down, disconnected or behind, and the stream clock stands still."""
        self._desk.ledger.policy.pass_time(seconds)
        self._compactor.pass_time(seconds)
        self._classifier.quiet = True
        if not live:
            self._detector.clock["era"] += 1
            self._detector.clock["adrift"] = True
        clock.tick(self._detector.watch.clock, seconds if live else 0.0)
        self._driver.fire_timers(out := self._begin(trusted=False))
        return out

    def finish(self, *, complete: bool, trusted: bool = False) -> Output:
        """Judge every open session. Unless the input was `complete`, they were cut off, and have not ended early."""
        self._driver.close_all(out := self._begin(trusted), complete=complete)
        self._detector.reset_clock()
        if self.compacts_itself:
            self._classifier.settle()
            if trusted:
                self._compactor.hasten()
                self._compact()
        return out

    def command(self, command: Command) -> Output:
        out, policy = Output(), self._desk.ledger.policy
        match command:
            case Accept(alert):
                match = ALERT_OR_CAUSE.fullmatch(alert)
                if not match or match[1] not in (*policy.causes, *policy.accepted):
                    raise InputError(f"{alert!r} is not the id or cause of a recent alert")
                policy.accepted = list(dict.fromkeys([*policy.accepted, match[1]]))
                self._desk.resolve([match[1]], out)
            case Mute(pattern, seconds):
                if seconds and pattern not in policy.mutes and len(policy.mutes) >= _MAX_MUTES:
                    raise InputError(f"there are {_MAX_MUTES} mutes already: use a wider pattern")
                policy.mutes[pattern] = seconds
                policy.pass_time(0)
            case Freeze() | Resume():
                self._head["learning"] = isinstance(command, Resume)
        return out

    def status(self) -> Status:
        head, ledger, moment = self._head, self._desk.ledger, self._desk.moment()
        rate, watch = self._desk.sessions_a_day(moment), self._detector.watch
        return Status(
            warm_up=min(
                1.0, max(int(head["judged"]) / WARM_STRETCHES, moment.events / WARM_EVENTS, self._classifier.active)
            ),
            learning=bool(head["learning"]),
            events=moment.events + self._classifier.events,
            bits=float(head["bits"]),
            sessions=int(head["judged"]),
            open_sessions=moment.open,
            evicted_sessions=self._driver.evicted,
            alerts=ledger.alerts,
            open_incidents=len(ledger.incidents.cases),
            symbols=len(self.vocabulary.names) - len(self._driver.folds),
            overflowed=self.vocabulary.overflowed,
            nodes=self._detector.counts.nodes,
            clock=moment.time,
            idle=None if moment.time is None else idle_in_force(watch.head, watch.clock),
            false_alerts_per_day=rate and rate * self.settings.false_alarms,
            mutes=dict(ledger.policy.mutes),
            accepted=list(ledger.policy.accepted),
        )

    def snapshot(self) -> Callable[[], Pdfa]:
        """A job that makes the suffix automaton of the tree as it is now. It may run beside the engine."""
        return partial(to_automaton, self._detector.counts.used().copy(), list(self.vocabulary.names), Criterion())

    def compaction(self) -> Callable[[], State] | None:
        """The job of a compaction that is due. It may run beside the engine. Pass its result to `swap`."""
        if job := self._classifier.learner.compaction(quiet=self._classifier.quiet):
            return lambda: {"guess": job()}
        return self._compactor.job(self.vocabulary.names)

    def swap(self, result: State) -> Output:
        if "guess" in result:
            self._classifier.learner.swap(result["guess"])
        else:
            self._swaps += self._compactor.swap(result)
        return Output()

    def learned(self) -> State:
        """The model alone, for `roll_back`."""
        return {
            "model": self._detector.learned(),
            "folds": len(self._driver.folds),
            "dfa": self._classifier.learner.state(),
        }

    def roll_back(self, learned: State) -> None:
        """Go back to an earlier model of this stream. Open sessions, mutes and accepted patterns stay."""
        self._detector.roll_back(learned["model"], self._driver.folds[learned["folds"] :])
        self._classifier.learner.restore(learned["dfa"] | {"generation": self._classifier.learner.generation + 1})
        self._desk.ledger.policy.start_afresh()
        self._compactor.invalidate()

    def abandon(self) -> None:
        """Drop open sessions, incidents, mutes and a freeze, so as to read other input by what has been learned."""
        self._detector.abandon()
        self._desk.abandon()

    def state(self) -> State:
        return self._driver.state() | {
            "vocabulary": self.vocabulary.state(),
            "compactor": self._compactor.state(),
            "classifier": self._classifier.state(),
            "swaps": self._swaps,
        }

    def restore(self, state: State) -> list[str]:
        """Resume from `state`, on a fresh engine. Returns a note on each changed setting that touches the model."""
        self.vocabulary.restore(state["vocabulary"])
        self._driver.restore(state)
        self._compactor.restore(state["compactor"])
        self._classifier.restore(state["classifier"])
        self._swaps = state["swaps"]
        lost = len(state["detector"]["model"]["tree"]["events"]) - self.settings.window
        return [f"the window is now {self.settings.window:,} events, so the oldest {lost:,} are forgotten"] * (lost > 0)

    def _begin(self, trusted: bool) -> Output:
        self._head["trusted"] = trusted
        self._plan()
        return Output()

    def _plan(self) -> None:
        self._head["compact_events"] = self._compactor.due_at if self.compacts_itself else NEVER

    def _changed(self) -> None:
        self._compactor.invalidate()
        self._plan()

    def _compact(self) -> None:
        if job := self._compactor.job(self.vocabulary.names):
            self.swap(job())
        self._plan()
