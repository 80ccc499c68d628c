"""Has the policy rule on what the loop has found, and carries the ruling out on the session and the model."""

from collections.abc import Callable

import msgspec
import numpy as np

from offbeat.online.alerts.finding import SILENCE, Finding, Moment, number_of
from offbeat.online.alerts.notices import Adopted, Found, Listener, Notice
from offbeat.online.alerts.policy import Policy, Ruling
from offbeat.online.detect.detector import Detector
from offbeat.online.detect.findings import cause_of, evidence_of, explain, finding_of, known, situation
from offbeat.online.jit import Array, Record, lean
from offbeat.online.records import Output, Where
from offbeat.online.sessions import life
from offbeat.online.sessions.table import HELD_FOR, NO_LANE, RELATED
from offbeat.online.signals.base import Explanation, Situation
from offbeat.online.signals.step import FAILURE, sessions_a_day
from offbeat.online.tree.trie import Tree
from offbeat.online.tree.window import relearn

_TRIGGERS = {Ruling.ALERT: life.ALERT, Ruling.REPEAT: life.REPEAT, Ruling.MUTE: life.REPEAT, Ruling.HOLD: life.HOLD}


class Rulings:
    """Stands between the detector, the policy, and whoever listens for notices."""

    def __init__(self, detector: Detector, budget: float, listener: Listener, on_change: Callable[[], None]) -> None:
        """`on_change` is called when an adoption changes what is normal."""
        self._detector, self._budget, self._listener, self._on_change = detector, budget, listener, on_change
        self.policy = Policy()
        self.mark = 0, 0, 0.0
        """The events, the verdicts and the position at the last finding."""

    def moment(self) -> Moment:
        totals, clock = self._detector.totals, self._detector.table.clock
        events, begun, now = int(totals["events"]), int(totals["begun"]), float(clock["now"])
        events_then, judged_then, position = self.mark
        position += max((events - events_then) * begun / max(events, 1), int(totals["judged"]) - judged_then)
        rate = sessions_a_day(begun - int(totals["input_begun"]), now - float(totals["input_now"]))
        return Moment(now, known(clock["wall"]), begun, int(totals["open"]), position, rate)

    def tell(self, notice: Notice | None, out: Output) -> None:
        self._listener.tell(notice, self.moment(), out)
        self.set_wake()

    def set_wake(self) -> None:
        self._detector.control["wake_now"] = self._listener.due

    def rule(self, names: list[str], where: Where, detail: str | None, out: Output) -> None:
        """Deal with all that was found in the step in hand."""
        detector, control = self._detector, self._detector.control
        short = control["evidence"] < detector.totals["alarm"]
        if short and not self.policy.faults_abound(self.moment(), self._budget):
            control["odd"] = False
        if not (control["odd"] or detector.step["shifted"]):
            return
        at = situation(detector, names)
        self.mark = int(at.totals["events"]), int(at.totals["judged"]), self.moment().position
        shifts = [found for signal in detector.signals for found in signal.shifts(at)] if at.step["shifted"] else []
        if control["odd"]:
            self._rule_on_step(at, where, detail, out, short=short)
        # A shift at a step that has just been taken for normal may be the same change. If not, it comes again.
        for found in [] if at.step["excused"] and at.session["state"] == life.NORMAL else shifts:
            if self._ruling(found, finding := finding_of(found, at, detector, detail), at, out) == Ruling.HOLD:
                self.tell(Found(finding), out)

    def _rule_on_step(self, at: Situation, where: Where, detail: str | None, out: Output, *, short: bool) -> None:
        """`short` says that the evidence is a little short of an alert."""
        detector, control = self._detector, self._detector.control
        found = explain(detector, at)
        if short and not self.policy.is_known_fault(cause_of(found)):
            control["odd"] = False
        elif found.harmless:
            at.step["excused"] = True
        elif _is_related(found, at):
            at.step["excused"] = True
            _relate(found, at.session)
        else:
            self._rule_on_session(found, finding_of(found, at, detector, detail), at, where, out)

    def _ruling(self, found: Explanation, finding: Finding, at: Situation, out: Output) -> Ruling:
        ruling = self.policy.rule(finding, self.moment(), budget=self._budget, learning=bool(at.totals["learning"]))
        if ruling in (Ruling.EXCUSE, Ruling.ADOPT):
            self._make_normal(found, at)
        if ruling == Ruling.ADOPT:
            self.tell(Adopted(finding, self.policy.share(finding, self.moment())), out)
            self._release(finding.cause)
            self._on_change()
        return ruling

    def _make_normal(self, found: Explanation, at: Situation) -> None:
        if found.adds:
            self._detector.make_provisional(at.symbol)
        for signal in self._detector.signals:
            signal.adopt(found, at)

    def _rule_on_session(self, found: Explanation, finding: Finding, at: Situation, where: Where, out: Output) -> None:
        ruling, session = self._ruling(found, finding, at, out), at.session
        _relate(found, session)
        if ruling not in _TRIGGERS:
            session["accepted"] |= finding.cause in self.policy.accepted
            if session["accepted"] and at.step["unseen"] and at.totals["learning"]:
                self._on_change()  # The automaton would find the accepted step again, once the tree has learned it.
            at.step["excused"] = True
            return
        if session["holds"] == 1:
            self.policy.note_followed(int(session["held_for"][0]))
        if ruling == Ruling.HOLD and session["holds"] < HELD_FOR:
            session["held_for"][session["holds"]] = number_of(finding.cause)
            session["holds"] += 1
        session["state"], session["since_alert"] = life.after(session["state"], _TRIGGERS[ruling]), 0
        self._relearn(int(at.step["row"]), learned=False)
        self._detector.control["muted"] = ruling == Ruling.MUTE
        if ruling != Ruling.MUTE:
            session["silent"] = finding.kind == SILENCE
            evidence = None if ruling == Ruling.HOLD else evidence_of(found, at, where)
            self.tell(Found(msgspec.structs.replace(finding, evidence=evidence)), out)

    def _release(self, cause: str) -> None:
        """The open stretches that were held for this cause, and for no other that remains, are learned late."""
        table = self._detector.table
        rows, sessions = table.open_rows(), table.arrays.sessions
        rows = rows[sessions["state"][rows] == life.HELD]
        held_for = sessions["held_for"][rows]
        sessions["held_for"][rows] = held_for = np.where(held_for == number_of(cause), 0, held_for)
        for row in rows[~(held_for * (np.arange(HELD_FOR) < sessions["holds"][rows, None])).any(axis=1)].tolist():
            session = sessions[row]
            session["holds"] = 0
            session["state"], session["since_alert"], session["peak"] = life.after(life.HELD, life.ADOPT), 255, 0
            self._relearn(row, learned=True)

    def _relearn(self, row: int, *, learned: bool) -> None:
        detector, arrays = self._detector, self._detector.table.arrays
        if detector.totals["learning"]:
            _relearn_stretch(detector.counts.tree, arrays.sessions, arrays.lanes, row, learned)


@lean
def _relearn_stretch(tree: Tree, sessions: Array, lanes: Array, row: int, learned: bool) -> None:
    at = sessions[row].first_lane
    while at != NO_LANE:
        relearn(tree, lanes[at].last, sessions[row].since, learned)
        at = lanes[at].next


def _is_related(found: Explanation, at: Situation) -> bool:
    """Whether it is more of a change that has been ruled on in this stretch. A new event or an error never is."""
    if found.adds or at.step["level"] == FAILURE or found.kind == SILENCE:
        return False
    return not set(at.session["related"][: at.session["relateds"]].tolist()).isdisjoint(found.related)


def _relate(found: Explanation, session: Record) -> None:
    before = session["related"][: session["relateds"]].tolist()
    related = list(dict.fromkeys(symbol for symbol in (*before, *found.related) if symbol >= 0))[-RELATED:]
    session["related"][: len(related)], session["relateds"] = related, len(related)
