"""The engine: batches of events in; scores, alerts and incidents out.

It is deterministic. The same calls give the same output and the same state, and joining or splitting consecutive
batches changes nothing. That is what lets a journal of inputs stand for the state after a crash.
"""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_args

import msgspec

from offbeat.online.alerts.alerting import Alerting
from offbeat.online.alerts.notices import Accepted, Listener
from offbeat.online.alerts.policy import Policy
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.batch import Batch
from offbeat.online.classifier import Classifier
from offbeat.online.commands import Accept, Command, Freeze, Mute, Resume
from offbeat.online.compaction import Compactor
from offbeat.online.detect.arrays import NEVER
from offbeat.online.detect.detector import Detector
from offbeat.online.detect.driver import Driver, Scores
from offbeat.online.detect.judge import warm_up
from offbeat.online.detect.rulings import Rulings
from offbeat.online.detect.waits import idle_in_force
from offbeat.online.errors import InputError, SettingError, StateError
from offbeat.online.learners import find
from offbeat.online.records import Output, Status
from offbeat.online.sessions import clock
from offbeat.online.sessions.pauses import LONGEST
from offbeat.online.settings import Settings
from offbeat.online.signals.base import Signal
from offbeat.online.signals.registry import SIGNALS
from offbeat.online.state import FORMAT, State
from offbeat.online.symbols import Alphabet, Vocabulary
from offbeat.online.tree.pruning import Criterion, to_automaton

_ALERT_OR_CAUSE = re.compile(r"(?:\d+-)?([a-z]+-[0-9a-f]{8})")
_MAX_MUTES = 1000


class Engine:
    """Learns one stream, and judges it. `scores` says which to make: "none", "sessions", or "events" for both.

    >>> engine = Engine()
    >>> for number in range(100):
    ...     _ = engine.feed(Batch.of([str(number)] * 3, ["cart", "pay", "ship"], ends=[False, False, True]))
    >>> engine.feed(Batch.of(["odd"] * 2, ["cart", "ship"])).alerts[0].summary
    'pay is missing: after cart came ship; expected pay (100% of 100 times)'
    """

    def __init__(
        self,
        settings: Settings = Settings(),  # noqa: B008
        vocabulary: Vocabulary | None = None,
        *,
        scores: Scores = "sessions",
        signals: Sequence[type[Signal]] = SIGNALS,
        listener: Listener | None = None,
    ) -> None:
        """A `listener` is told of findings in place of the engine's own `alerting`."""
        if not isinstance(settings, Settings):
            raise SettingError(f"an engine takes Settings(...), not {type(settings).__name__}")
        if scores not in get_args(Scores):
            raise SettingError(f"scores cannot be {scores!r}: use one of {', '.join(get_args(Scores))}")
        self.settings, self.vocabulary = settings, vocabulary or Alphabet()
        self.compacts_itself = True
        """Set this to False to run compactions elsewhere, through `compaction` and `swap`."""
        self.detector, self.alerting = Detector(settings, signals), Alerting(settings)
        self.rulings = Rulings(self.detector, settings.false_alarms, listener or self.alerting, self._changed)
        parts = self.detector, self.rulings
        self.driver = Driver(
            settings, self.vocabulary, scores, *parts, on_change=self._changed, on_compact=self._compact
        )
        name, budget = settings.algorithm, settings.max_nodes
        labelled = name not in (None, "none") and find(str(name)).takes == "labelled strings"
        self.compactor = Compactor(self.detector, None if labelled or name == "none" else name or "pdfa", budget)
        self.classifier = Classifier(name if labelled else None, budget, enabled=labelled or name is None)
        self._totals = self.detector.totals

    @property
    def automaton(self) -> Any:
        """The compacted automaton, or for labelled strings the DFA. None until there is one."""
        return self.classifier.learner.guess if self.classifier.active else self.compactor.model

    @property
    def generation(self) -> int:
        """Grows whenever `automaton` changes."""
        return self.compactor.swaps + self.classifier.learner.generation

    def feed(self, batch: Batch, *, trusted: bool = False) -> Output:
        """Score each event, then learn it. `trusted` history is known to be good: all is learned, nothing alerts."""
        if not isinstance(batch, Batch):
            raise InputError(f"an engine is fed Batch.of(keys, symbols), not {type(batch).__name__}")
        out = self._begin(trusted)
        for run, labelled in self.classifier.split(batch):
            if labelled:
                self.classifier.feed(run, out, learning=bool(self._totals["learning"]), compacts=self.compacts_itself)
            else:
                self.driver.feed(run, out)
        return out

    def tick(self, seconds: float, *, live: bool = True) -> Output:
        """Let time pass. Unless `live`, offbeat was down, disconnected or behind, and the stream clock stands still."""
        if not 0 <= seconds < math.inf:
            raise InputError(f"a tick takes a finite number of seconds from 0 up, not {seconds}")
        self.rulings.policy.pass_time(seconds)
        self.compactor.pass_time(seconds)
        self.classifier.quiet = True
        clock.tick(self.detector.table.arrays.clock, min(float(seconds), 2 * LONGEST), bool(live))
        self.driver.fire_timers(out := self._begin(trusted=False))
        return out

    def finish(self, *, complete: bool = False, trusted: bool = False) -> Output:
        """Judge every open session. Unless the input was `complete`, they were cut off, and have not ended early."""
        self.driver.close_all(out := self._begin(trusted), complete=complete)
        self.detector.begin_input()
        if self.compacts_itself:
            self.classifier.settle()
            if trusted:
                self.compactor.hasten()
                self._compact()
        return out

    def command(self, command: Command) -> Output:
        out, policy = Output(), self.rulings.policy
        match _checked(command):
            case Accept(alert):
                out = self.accept(self.cause_of(alert))
            case Mute(pattern, seconds):
                if seconds and pattern not in policy.mutes and len(policy.mutes) >= _MAX_MUTES:
                    raise InputError(f"there are {_MAX_MUTES} mutes already: use a wider pattern")
                policy.mutes[pattern] = seconds
                policy.pass_time(0)
            case Freeze() | Resume():
                self._totals["learning"] = isinstance(command, Resume)
        return out

    def cause_of(self, alert: str, *, known: bool = True) -> str:
        """The cause in an alert's id. Raises InputError if there is none or, with `known`, if it is not recent."""
        match = _ALERT_OR_CAUSE.fullmatch(alert)
        if not match or (known and match[1] not in (*self.alerting.ledger.causes, *self.rulings.policy.accepted)):
            raise InputError(f"{alert!r} is not the id or cause of a recent alert")
        return match[1]

    def accept(self, cause: str) -> Output:
        """Treat a cause as normal from now on."""
        policy = self.rulings.policy
        policy.accepted = list(dict.fromkeys([*policy.accepted, cause]))
        self.rulings.tell(Accepted(cause), out := Output())
        return out

    def status(self) -> Status:
        totals, detector, moment, ledger = self._totals, self.detector, self.rulings.moment(), self.alerting.ledger
        warm = warm_up(*(int(totals[name]) for name in ("judged", "judged_events", "cycled", "events")))
        timed, names = moment.time is not None, self.vocabulary.names
        return Status(
            warm_up=1.0 if self.classifier.active else warm,
            learning=bool(totals["learning"]),
            events=int(totals["events"]) + self.classifier.events,
            bits=float(totals["bits"]),
            sessions=int(totals["judged"]),
            open_sessions=moment.open,
            evicted_sessions=self.driver.evicted,
            alerts=ledger.alerts,
            open_incidents=len(ledger.open),
            symbols=len(names)
            - (names.count("") if self.vocabulary.overflowed else 0)
            - len(detector.symbols.folded_away),
            overflowed=self.vocabulary.overflowed,
            nodes=detector.counts.nodes,
            clock=moment.time,
            idle=idle_in_force(detector.arrays.control, detector.arrays.totals, detector.table.arrays)
            if timed
            else None,
            false_alerts_per_day=moment.sessions_a_day * self.settings.false_alarms if timed else None,
            mutes=dict(self.rulings.policy.mutes),
            accepted=list(self.rulings.policy.accepted),
            warm_up_events=int(totals["unjudged"]),
            cut_sessions=int(totals["cut"]),
        )

    def snapshot(self) -> Callable[[], Pdfa]:
        """A job that makes the suffix automaton of the tree as it is now. It may run beside the engine."""
        return partial(to_automaton, self.detector.counts.used().copy(), list(self.vocabulary.names), Criterion())

    def compaction(self) -> Callable[[], State] | None:
        """The job of a compaction that is due. It may run beside the engine. Pass its result to `swap`."""
        return self.classification() or self.compactor.job(self.vocabulary.names)

    def classification(self) -> Callable[[], State] | None:
        """The same for the DFA of labelled strings alone."""
        job = self.classifier.learner.compaction(quiet=self.classifier.quiet)
        return job and (lambda: {"guess": job()})

    def swap(self, result: State) -> Output:
        if "guess" in result:
            self.classifier.learner.swap(result["guess"])
        else:
            self.compactor.swap(result)
        return Output()

    def learned(self) -> State:
        """The model alone, for `roll_back`."""
        return {"format": FORMAT, "dfa": self.classifier.learner.state()} | self.detector.learned()

    def roll_back(self, learned: State) -> None:
        """Go back to an earlier model of this stream. Open sessions, mutes and accepted patterns stay."""
        _check_format(learned)
        self.detector.roll_back(learned)
        self.classifier.learner.restore(learned["dfa"] | {"generation": self.classifier.learner.generation + 1})
        self.rulings.policy.start_afresh()
        self.compactor.invalidate()

    def abandon(self) -> None:
        """Drop open sessions, incidents, mutes and a freeze, so as to read other input by what has been learned."""
        self.detector.abandon()
        self.alerting.ledger.open, self.alerting.ledger.strays, self.rulings.policy.mutes = [], [], {}
        self.rulings.set_wake()

    def state(self) -> State:
        """Named sections. Under `baselines` is what can be learned again, and the others hold facts."""
        return self.detector.dump() | {
            "format": FORMAT,
            "vocabulary": self.vocabulary.state(),
            "counters": self.driver.dump(),
            "policy": msgspec.to_builtins(self.rulings.policy),
            "mark": list(self.rulings.mark),
            "alerting": self.alerting.dump(),
            "compactor": self.compactor.dump(),
            "classifier": self.classifier.state(),
        }

    def restore(self, state: State) -> list[str]:
        """Resume from `state`, on a fresh engine. Returns a note on each changed setting that touches the model."""
        _check_format(state)
        self.vocabulary.restore(state["vocabulary"])
        self.detector.load(state, self.compactor.load(state["compactor"]))
        self.driver.load(state["counters"])
        self.rulings.policy, self.rulings.mark = msgspec.convert(state["policy"], Policy), tuple(state["mark"])
        self.alerting.load(state["alerting"])
        self.rulings.set_wake()
        self.classifier.restore(state["classifier"])
        lost = len(state["tree"]["events"]["leaf"]) - self.settings.window
        return [f"the window is now {self.settings.window:,} events, so the oldest {lost:,} are forgotten"] * (lost > 0)

    def _begin(self, trusted: bool) -> Output:
        self._totals["trusted"] = trusted
        self._plan()
        return Output()

    def _plan(self) -> None:
        self.detector.control["compact_events"] = self.compactor.due_at if self.compacts_itself else NEVER

    def _changed(self) -> None:
        self.compactor.invalidate()
        self._plan()

    def _compact(self) -> None:
        if job := self.compactor.job(self.vocabulary.names):
            self.swap(job())
        self._plan()


def _checked(command: Command) -> Command:
    """A struct that is made in Python has not been validated."""
    try:
        return msgspec.convert(msgspec.to_builtins(command), Command)  # type: ignore[no-any-return]
    except (msgspec.ValidationError, TypeError) as error:
        raise InputError(f"{command!r} is not a valid command: {error}") from None


def _check_format(state: State) -> None:
    if not isinstance(state, dict) or not isinstance(found := state.get("format"), int):
        raise StateError("this is not an engine's state, as `offbeat.storage.packing.unpack` gives it")
    if found != FORMAT:
        raise StateError(f"the state has format {found}, and this release of offbeat reads up to {FORMAT}: upgrade")
