"""Where the loop's stops are handled: a finding gets its ruling, and people get their alerts and notices."""

from collections.abc import Callable
from typing import Literal

import msgspec

from offbeat.online.detect.detector import Detector
from offbeat.online.detect.explain import Finding, duration, known
from offbeat.online.detect.incidents import DAY, SILENCE, Case, Chance, Incidents
from offbeat.online.detect.policy import Moment, Policy, Ruling
from offbeat.online.records import Drift, Incident, Output, Where
from offbeat.online.settings import Settings
from offbeat.online.state import State
from offbeat.online.tree.window import relearn

_SURGING = (6, 0.05)


class Ledger(msgspec.Struct):
    """All that the desk remembers."""

    policy: Policy = msgspec.field(default_factory=Policy)
    incidents: Incidents = msgspec.field(default_factory=Incidents)
    alerts: int = 0
    drifts: int = 0
    mark: tuple[int, int, float] = (0, 0, 0.0)
    """The events, the verdicts and the position at the last finding."""
    origin: tuple[float, int] = (0.0, 0)
    """The stream clock, and how many sessions had begun, when the rate of sessions was first measured."""


class Desk:
    def __init__(self, settings: Settings, detector: Detector) -> None:
        self._settings, self._detector = settings, detector
        self.ledger = Ledger()

    def moment(self) -> Moment:
        head, clock = self._detector.head, self._detector.clock
        events, begun, (events_then, judged_then, position) = int(head["events"]), int(head["begun"]), self.ledger.mark
        position += max((events - events_then) * begun / max(events, 1), int(head["judged"]) - judged_then)
        return Moment(float(clock["now"]), known(clock["wall"]), events, begun, int(head["open"]), position)

    def sessions_a_day(self, moment: Moment) -> float | None:
        seconds, sessions = moment.now - self.ledger.origin[0], moment.begun - self.ledger.origin[1]
        return sessions * DAY / seconds if seconds > 0 else None

    def rule(self, finding: Finding, where: Callable[[], Where], out: Output) -> Ruling:
        """Decide on a finding, and tell whoever should know."""
        moment, session, policy = self.moment(), finding.session, self.ledger.policy
        self.ledger.mark = moment.events, int(self._detector.head["judged"]), moment.position
        budget = self._settings.false_alarms
        ruling = policy.rule(finding, moment, budget=budget, learning=bool(self._detector.head["learning"]))
        if ruling == Ruling.ADOPT:
            self._adopt(finding.alert(0, where()).summary, moment, out)
        session["excused"] = ruling in (Ruling.EXCUSE, Ruling.ADOPT)
        if session["excused"]:
            return ruling
        if ruling != Ruling.MUTE:
            self._tell(finding, where, moment, out, alone=ruling == Ruling.ALERT)
        session["suspect"], session["held"], session["calm"] = True, ruling == Ruling.HOLD, 0
        session["repeat"] = ruling != Ruling.ALERT or not policy.calibrates(finding.cause, moment, budget)
        if self._detector.head["learning"]:
            relearn(self._detector.counts.tree, session["last"], session["since"], False)
        return ruling

    def _tell(self, finding: Finding, where: Callable[[], Where], moment: Moment, out: Output, *, alone: bool) -> None:
        ledger = self.ledger
        group = _group(finding.cause)
        surging = not alone or (ledger.policy.trail is not None and ledger.policy.trail.is_dense(moment, *_SURGING))
        # With no clock, what has come so far is taken for a day.
        rate = self.sessions_a_day(moment) or max(moment.begun - ledger.origin[1], 1000)
        chance = Chance(self._settings.false_alarms, rate, self._settings.false_incidents)
        trail = ledger.policy.causes[finding.cause].trail
        dense = not surging and not chance.explains(trail, moment)
        case = ledger.incidents.joined(group, moment, surging=surging, dense=dense)
        if case is not None and not alone:
            self._count(case, finding.key, moment, out)
            return
        ledger.alerts += 1
        alert = finding.alert(ledger.alerts, where())
        out.alerts.append(alert)
        if case is None:
            opens = ledger.incidents.warrant(group, alert.p, trail, moment, chance)
            if opens is None:
                return
            case = ledger.incidents.open(opens, alert.kind, alert.cause, alert.summary, moment)
        case.record.example = case.record.example or alert.id
        alert.incident = case.record.id
        self._count(case, alert.key, moment, out)

    def _count(self, case: Case, key: str, moment: Moment, out: Output) -> None:
        new = case.record.state == "open"
        if self.ledger.incidents.count(case, key, moment) or new:
            out.incidents.append(_notice(case, "open" if new else "update", moment))
        self._set_wake()

    def _adopt(self, summary: str, moment: Moment, out: Output) -> None:
        ledger = self.ledger
        share, news = ledger.policy.adopt(moment)
        if news:
            ledger.drifts += 1
            words = (
                f"{share:.0%} of sessions have changed, and this is now normal: {summary.partition('; expected')[0]}"
            )
            out.incidents.append(Drift(id=f"{ledger.drifts}-drift", summary=words, time=moment.time, share=share))
        self._detector.pardon()
        adopted = [name for name, cause in ledger.policy.causes.items() if cause.excused_until > moment.begun]
        self.resolve(list(map(_group, adopted)), out)

    def resolve(self, groups: list[str], out: Output) -> None:
        """Resolve the incidents that have any of these causes."""
        for case in [case for case in self.ledger.incidents.cases if {case.record.cause, *case.groups} & set(groups)]:
            self._close(case, self.moment(), out)

    def wake(self, out: Output) -> None:
        """Resolve the incidents that have gone quiet. One of silence stays open while the silence lasts."""
        moment = self.moment()
        for case in self.ledger.incidents.due(moment):
            if SILENCE in case.groups and (self._detector.head["lull"] or any(map(self._is_silent, case.record.keys))):
                self.ledger.incidents.extend(case, moment)
            else:
                self._close(case, moment, out)
        self._set_wake()

    def _is_silent(self, key: str) -> bool:
        row, sessions = self._detector.slots.get(key), self._detector.watch.sessions
        return row is not None and bool(sessions["open"][row] and sessions["resting"][row])

    def lull(self, out: Output) -> None:
        """The whole stream has fallen silent."""
        moment, incidents = self.moment(), self.ledger.incidents
        quiet = moment.now - float(self._detector.clock["last_event"])
        summary = f"the whole stream has been silent for {duration(quiet)}"
        case = incidents.joined(SILENCE, moment, surging=False)
        if case is None or SILENCE not in case.groups:
            case = incidents.open(SILENCE, "silence", SILENCE, summary, moment)
        case.record.summary = summary
        out.incidents.append(_notice(case, case.record.state, moment))
        incidents.extend(case, moment)
        self._set_wake()

    def lull_over(self, out: Output) -> None:
        for case in self.ledger.incidents.cases[:]:
            if SILENCE in case.groups and not any(map(self._is_silent, case.record.keys)):
                self._close(case, self.moment(), out)

    def _close(self, case: Case, moment: Moment, out: Output) -> None:
        self.ledger.incidents.cases.remove(case)
        out.incidents.append(_notice(case, "resolved", moment))
        self._set_wake()

    def _set_wake(self) -> None:
        self._detector.head["wake_now"], self._detector.head["wake_events"] = self.ledger.incidents.next_due()

    def end_input(self, out: Output) -> None:
        """Give the last count of each incident that is still open."""
        for case in self.ledger.incidents.cases:
            if case.record.alerts > case.told:
                case.told = case.record.alerts
                out.incidents.append(_notice(case, "update", self.moment()))
        self._new_input()

    def _new_input(self) -> None:
        moment = self.moment()
        self.ledger.origin = moment.now, moment.begun

    def abandon(self) -> None:
        """Drop what concerns the live stream alone."""
        self.ledger.incidents.cases.clear()
        self.ledger.policy.mutes.clear()
        self.ledger.policy.surge = None
        self._new_input()
        self._set_wake()

    def state(self) -> State:
        state: State = msgspec.to_builtins(self.ledger)
        return state

    def restore(self, state: State) -> None:
        self.ledger = msgspec.convert(state, Ledger)


def _group(cause: str) -> str:
    """Keys that fall silent are one incident, wherever each of them stopped."""
    return SILENCE if cause.startswith(SILENCE) else cause


def _notice(case: Case, state: Literal["open", "update", "resolved"], moment: Moment) -> Incident:
    case.record.state = "update"
    return msgspec.structs.replace(case.record, state=state, time=moment.time, keys=list(case.record.keys))
