"""Alerts and incidents for the whole stream.

Each worker's *branch* rules on its own findings, as any desk does, but tells nobody. It writes a numbered note instead.
The *bureau*, on worker 0, reads the notes of all, numbers the alerts, and opens incidents on their joint evidence.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, cast

import msgspec
from msgspec import Struct

from offbeat.online.detect.desk import Desk
from offbeat.online.detect.detector import Detector
from offbeat.online.detect.explain import Finding
from offbeat.online.detect.incidents import SILENCE
from offbeat.online.detect.policy import Moment
from offbeat.online.records import Alert, Drift, Output, Where
from offbeat.online.settings import Settings
from offbeat.online.sharing.partitions import Place
from offbeat.online.state import State

_WATCHED = 1000
"""How many silent keys a branch follows until they speak again. An incident names only its first few."""
_IDLE_NOTE = 10.0
_SAME_DRIFT = 1000
"""Drift that another worker adopts within this many sessions for each worker is no news."""


class Sighting(Struct):
    key: str
    cause: str
    born: int
    alone: bool
    alert: Alert | None
    watched: bool


class Note(Struct, omit_defaults=True):
    """How far a worker has come since its last note, and what happened there."""

    sender: Place
    number: int
    seconds: float
    time: float | None
    events: int
    begun: int
    position: float
    quiet: float | None
    """For how long all its keys have been silent, if that is far too long."""
    sighting: Sighting | None = None
    woken: list[str] = []
    resolved: list[str] = []
    drift: Drift | None = None


class Branch(Desk):
    def __init__(self, settings: Settings, detector: Detector, place: Place, post: Callable[[Note, Output], None]):
        super().__init__(settings, detector)
        self._place, self._post = place, post
        self.last, self.number = self.moment(), 0
        self.silent: dict[str, None] = {}

    def report(self, out: Output) -> None:
        """Keeps the bureau's clock and counts going between findings."""
        woken = [key for key in self.silent if not self._is_silent(key)]
        for key in woken:
            del self.silent[key]
        moment = self.moment()
        moved = moment.events != self.last.events or moment.now - self.last.now >= _IDLE_NOTE
        if woken or moved or self._place.leads:
            self._note(out, woken=woken)

    def _note(self, out: Output, **news: Any) -> None:
        moment, last, detector = self.moment(), self.last, self._detector
        self.last, self.number = moment, self.number + 1
        quiet = moment.now - float(detector.clock["last_event"]) if detector.head["lull"] else None
        moved = moment.events - last.events, moment.begun - last.begun, moment.position - last.position
        self._post(Note(self._place, self.number, moment.now - last.now, moment.time, *moved, quiet, **news), out)

    def _tell(self, finding: Finding, where: Callable[[], Where], moment: Moment, out: Output, *, alone: bool) -> None:
        # In a surge, only a cause's first suspect is put into words, in case there is no incident to count it in.
        surge, key = self.ledger.policy.surge, finding.key
        alert = finding.alert(0, where()) if alone or not surge or surge.causes.get(finding.cause) == 1 else None
        if watched := finding.kind == SILENCE and len(self.silent) < _WATCHED:
            self.silent[key] = None
        self._note(out, sighting=Sighting(key, finding.cause, finding.born, alone, alert, watched))

    def _adopt(self, summary: str, moment: Moment, out: Output) -> None:
        before = len(out.incidents)
        super()._adopt(summary, moment, out)
        if out.incidents[before:] and isinstance(drift := out.incidents[before], Drift):
            del out.incidents[before]
            self._note(out, drift=drift)

    def resolve(self, groups: list[str], out: Output) -> None:
        self._note(out, resolved=groups)

    def lull(self, out: Output) -> None:
        self._note(out)

    def lull_over(self, out: Output) -> None:
        self.report(out)
        self._note(out)

    def state(self) -> State:
        return super().state() | {"branch": [list(self.last), self.number, list(self.silent)]}

    def restore(self, state: State) -> None:
        super().restore(state)
        last, self.number, silent = state.get("branch", (self.moment(), 0, []))
        self.last, self.silent = Moment(*last), dict.fromkeys(silent)


class _Sender(Struct):
    number: int
    now: float
    timed: bool = False
    quiet: float | None = None


class _Totals(Struct):
    moment: Moment
    senders: dict[str, _Sender] = {}
    epoch: int = 0
    silent: dict[str, None] = {}
    drifted: int | None = None


class Bureau(Desk):
    def __init__(self, settings: Settings) -> None:
        # All that a desk asks of its detector when it only tells, and never rules.
        self._head: dict[str, Any] = {"lull": False}
        self._clock = {"last_event": 0.0}
        super().__init__(settings, cast(Detector, SimpleNamespace(head=self._head, clock=self._clock)))
        self.totals = _Totals(Moment(0.0, None, 0, 0, 0, 0.0))

    def moment(self) -> Moment:
        return self.totals.moment

    def hear(self, note: Note, out: Output) -> None:
        """A note that comes again changes nothing."""
        totals, name = self.totals, f"{note.sender.epoch}.{note.sender.worker}"
        sender = totals.senders.setdefault(name, _Sender(0, totals.moment.now))
        if note.number <= sender.number:
            return
        self._advance(sender, note)
        for key in note.woken:
            totals.silent.pop(key, None)
        self.wake(out)
        self._listen_for_lull(out)
        if note.sighting:
            self._sight(note.sighting, out)
        if note.drift:
            self._drift(note.drift, note.sender.workers, out)
        self.resolve(note.resolved, out)

    def _advance(self, sender: _Sender, note: Note) -> None:
        sender.number, sender.now, sender.quiet = note.number, sender.now + note.seconds, note.quiet
        sender.timed |= note.events > 0 and note.time is not None
        self.totals.epoch = max(self.totals.epoch, note.sender.epoch)
        old = self.totals.moment
        time = note.time if note.time is not None and (old.time is None or sender.now >= old.now) else old.time
        counts = old.events + note.events, old.begun + note.begun
        self.totals.moment = Moment(max(old.now, sender.now), time, *counts, 0, old.position + note.position)

    def _listen_for_lull(self, out: Output) -> None:
        """The stream is silent when every worker that has had events says so of its own."""
        present = f"{self.totals.epoch}."
        quiets = [each.quiet for name, each in self.totals.senders.items() if each.timed and name.startswith(present)]
        lull = bool(quiets) and None not in quiets
        if quiets and lull != self._head["lull"]:
            self._head["lull"] = lull
            if lull:
                self._clock["last_event"] = self.moment().now - min(cast(list[float], quiets))
                self.lull(out)
            else:
                self.lull_over(out)

    def _sight(self, sighting: Sighting, out: Output) -> None:
        moment, cause, alert = self.moment(), sighting.cause, sighting.alert
        self.ledger.policy._note(cause, sighting.born, moment)
        if sighting.watched:
            self.totals.silent[sighting.key] = None
        if alert is None:
            group = SILENCE if cause.startswith(SILENCE) else cause
            if case := self.ledger.incidents.joined(group, moment, surging=True):
                self._count(case, sighting.key, moment, out)
            return

        def numbered(number: int, _: Where) -> Alert:
            return msgspec.structs.replace(alert, id=f"{number}-{cause}")

        finding = cast(Finding, SimpleNamespace(key=sighting.key, cause=cause, alert=numbered))
        self._tell(finding, lambda: alert.where, moment, out, alone=sighting.alone)

    def _drift(self, drift: Drift, workers: int, out: Output) -> None:
        totals, ledger = self.totals, self.ledger
        if totals.drifted is None or totals.moment.begun - totals.drifted > _SAME_DRIFT * workers:
            ledger.drifts += 1
            out.incidents.append(msgspec.structs.replace(drift, id=f"{ledger.drifts}-drift"))
        totals.drifted = totals.moment.begun

    def _is_silent(self, key: str) -> bool:
        return key in self.totals.silent

    def _set_wake(self) -> None:
        """Each note wakes it."""

    def state(self) -> State:
        return super().state() | {"totals": msgspec.to_builtins(self.totals), "lull": self._head["lull"]}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.totals, self._head["lull"] = msgspec.convert(state["totals"], _Totals), state["lull"]

    def take_over(self, desk: Desk) -> None:
        """From the desk of an engine that ran alone."""
        super().restore(Desk.state(desk))
        self.totals = _Totals(desk.moment())
        for case in desk.ledger.incidents.cases:
            self.totals.silent |= dict.fromkeys(filter(desk._is_silent, case.record.keys))
        desk.ledger.incidents.cases.clear()
        desk._set_wake()
