"""Turns an engine's notices into alerts, incidents and drift notices.

A busy, clean stream has thousands of false alerts a day. So a cause opens an incident only when the change test finds
its alerts too dense for chance, as if the whole budget, doubled, fell on that one cause. Two causes are one fault if
they show in the same sessions, or in the same place at the same time, or set in together.
"""

import math

import msgspec
from msgspec import Struct

from offbeat.online.alerts import wording
from offbeat.online.alerts.change import HIT_BITS, HitRun, add_hit, bits_at, bits_needed
from offbeat.online.alerts.finding import SILENCE, Evidence, Finding, Moment, Severity
from offbeat.online.alerts.incidents import OpenIncident, Sighting
from offbeat.online.alerts.notices import Accepted, Adopted, Found, InputEnded, Lull, Notice, SilenceOver
from offbeat.online.alerts.policy import MAX_CAUSES
from offbeat.online.records import Alert, Drift, Incident, Output
from offbeat.online.sessions.clock import DAY
from offbeat.online.settings import Settings
from offbeat.online.state import State

_MOST_OPEN = 100
_MOST_STRAYS = 256
_VARIOUS = "various"
_VARIOUS_BITS = 2 * HIT_BITS
"""Alerts of all causes together need this much more evidence, so that one cause among them gets there first."""
_TOGETHER_SECONDS, _TOGETHER_GAPS = 10.0, 2
"""Two causes set in together if their first findings are within this many seconds, or this many of the usual gaps
between the later one's findings."""
_SAME_DRIFT = 3600.0
"""A cause that is adopted again within this many seconds, as it is by each of several workers, is no news."""


class Ledger(Struct):
    """All that `Alerting` remembers."""

    alerts: int = 0
    incidents: int = 0
    drifts: int = 0
    """How many there have been."""
    skipped_ids: int = 0
    """How far the numbers in the ids of alerts and drift notices are ahead of those counts."""
    open: list[OpenIncident] = []
    strays: list[Sighting] = []
    """The latest findings whose causes have no incident."""
    causes: dict[str, float | None] = {}
    """The latest causes, each with when it was adopted."""
    last_extreme: float | None = None


class Alerting:
    """Numbers alerts, gathers them into incidents, and says when those open, grow and end."""

    def __init__(self, settings: Settings) -> None:
        self._budget, self._allowed = 2 * settings.false_alarms, settings.false_incidents
        self.ledger = Ledger()

    @property
    def due(self) -> float:
        return min((incident.due for incident in self.ledger.open), default=math.inf)

    def tell(self, notice: Notice | None, moment: Moment, out: Output) -> None:
        if moment.now >= self.due:
            self._wake(moment, out)
        match notice:
            case Found(finding):
                self._file(finding, moment, out)
            case Adopted(finding, share):
                self._adopt(finding, share, moment, out)
            case Accepted(cause):
                self._drop(cause, moment, out)
            case SilenceOver(key):
                self._stop_awaiting(key, moment, out)
            case Lull(None):
                self._stop_awaiting(None, moment, out)
            case Lull(float(seconds)):
                self._lull(seconds, moment, out)
            case InputEnded():
                for incident in self.ledger.open:
                    out.incidents += [incident.news("update", moment)] if incident.changed is not None else []
                    incident.silent, incident.lull, incident.groups = {}, False, incident.groups or [SILENCE]

    def _file(self, finding: Finding, moment: Moment, out: Output) -> None:
        ledger = self.ledger
        self._remember(finding.cause, ledger.causes.get(finding.cause))
        alert = self._alert(finding, finding.evidence) if finding.evidence else None
        sighting = Sighting(
            msgspec.structs.replace(finding, evidence=None), moment.now, moment.position, alert.id if alert else None
        )
        group, sightings = _group(finding), [sighting]
        incident = next((incident for incident in ledger.open if self._takes(incident, group, finding, moment)), None)
        if incident is None:
            ledger.strays = [*ledger.strays[1 - _MOST_STRAYS :], sighting]
            incident, sightings = self._place(group, sighting, moment)
        if incident is not None:
            new = incident.findings == 0
            for each in sightings:
                self._count(incident, each, moment)
            if new or incident.has_grown:
                out.incidents.append(incident.news("open" if new else "update", moment))
        if alert:
            alert.incident = incident.record.id if incident else None
            out.alerts.append(alert)

    def _alert(self, finding: Finding, evidence: Evidence) -> Alert:
        self.ledger.alerts += 1
        return Alert(
            id=f"{self.ledger.alerts + self.ledger.skipped_ids}-{finding.cause}",
            key=finding.key or "",
            kind=finding.kind,
            p=finding.p,
            summary=wording.summary(finding),
            time=finding.time,
            cause=finding.cause,
            source=finding.sources[0] if finding.sources else None,
            detail=finding.detail,
            **msgspec.structs.asdict(evidence),
        )

    def _place(self, group: str, latest: Sighting, moment: Moment) -> tuple[OpenIncident | None, list[Sighting]]:
        """The incident for a finding whose cause has none yet, and the findings that go into it along with this one."""
        ledger = self.ledger
        run = (
            [latest]
            if latest.finding.shift
            else self._dense([each for each in ledger.strays if _group(each.finding) == group], moment)
        )
        if run or self._is_extreme(latest.finding, moment):
            ledger.strays = [each for each in ledger.strays if not any(each is member for member in run or [latest])]
            return self._incident_for(group, run or [latest], moment), run or [latest]
        for incident in ledger.open:
            if incident.has_session(latest.finding) or (
                _VARIOUS in incident.groups and self._is_going_on(incident, moment)
            ):
                return incident, [latest]
        if run := self._dense([each for each in ledger.strays if not each.filed], moment, _VARIOUS_BITS):
            return self._incident_for(_VARIOUS, run, moment), run
        return None, []

    def _takes(self, incident: OpenIncident, group: str, finding: Finding, moment: Moment) -> bool:
        """Whether an incident has the finding's cause or, while it is going on, another of the same group."""
        return group in incident.groups and (
            finding.cause in incident.record.causes or incident.lull or self._is_going_on(incident, moment)
        )

    def _needed(self, moment: Moment) -> float:
        """On a stream so quiet that its false alarms are within the allowance, any alert is enough."""
        false_alerts = self._budget * moment.sessions_a_day
        return bits_needed(false_alerts, self._allowed / 2) if false_alerts >= self._allowed else -math.inf

    def _dense(self, sightings: list[Sighting], moment: Moment, more_bits: float = 0.0) -> list[Sighting]:
        """The latest of the sightings, if they are too dense for chance."""
        run = HitRun()
        for sighting in sightings:
            add_hit(run, sighting.position, self._budget, sighting.now)
        return sightings[-int(run.hits) :] if run.bits >= self._needed(moment) + more_bits else []

    def _is_going_on(self, incident: OpenIncident, moment: Moment) -> bool:
        return bits_at(incident.run, moment.position) >= self._needed(moment) - HIT_BITS

    def _is_extreme(self, finding: Finding, moment: Moment) -> bool:
        """So small a `p` is extrapolated. It is believed alone only on a stream that does not keep giving such."""
        if finding.p * moment.sessions_a_day >= self._allowed / 4:
            return False
        last, self.ledger.last_extreme = self.ledger.last_extreme, moment.now
        return last is None or moment.now - last > 2 * DAY / self._allowed

    def _incident_for(self, group: str, run: list[Sighting], moment: Moment) -> OpenIncident:
        ledger, first, shift = self.ledger, run[0].finding, run[0].finding.shift
        began = moment.now - shift.age if shift else run[0].now
        within = max(_TOGETHER_SECONDS, _TOGETHER_GAPS * (moment.now - began) / (shift.hits if shift else len(run)))
        for incident in ledger.open:
            if self._takes(incident, group, first, moment) or (
                incident.groups and _is_same_fault(incident, run, began - first.delay, within)
            ):
                break
        else:
            if len(ledger.open) < _MOST_OPEN:
                summary = wording.various(wording.summary(first)) if group == _VARIOUS else wording.summary(first)
                opened = self._open(first.kind, first.cause, summary, began, moment)
                opened.began, opened.slow = began - first.delay, first.severity == Severity.SLOW
            incident = ledger.open[-1]
        if incident.groups == [_VARIOUS] and group != _VARIOUS:  # The fault behind them has shown itself.
            incident.groups, incident.record.summary = [], wording.summary(first)
        # An incident with a cause of its own takes a crowd of various alerts, but not all that come after them.
        binds = group != _VARIOUS or not incident.groups
        if binds and group not in incident.groups and len(incident.groups) < MAX_CAUSES:
            incident.groups.append(group)
            if not shift or first.severity == Severity.ERROR or len(incident.groups) == 1:
                incident.apart[group] = wording.summary(first)
        return incident

    def _open(self, kind: str, cause: str, summary: str, began: float, moment: Moment) -> OpenIncident:
        self.ledger.incidents += 1
        record = Incident(
            id=f"{self.ledger.incidents}-{cause}",
            state="open",
            kind=kind,
            cause=cause,
            summary=summary,
            opened=moment.time,
            time=moment.time,
            alerts=0,
            keys=[],
            example=None,
        )
        self.ledger.open.append(OpenIncident(record, [], began, began))
        return self.ledger.open[-1]

    def _count(self, incident: OpenIncident, sighting: Sighting, moment: Moment) -> None:
        if not (sighting.filed and incident.has_session(sighting.finding)):
            incident.count(sighting, moment)
        add_hit(incident.run, sighting.position, self._budget, sighting.now)
        if not incident.findings or sighting.finding.shift or self._is_going_on(incident, moment):
            incident.prolong(moment)

    def _wake(self, moment: Moment, out: Output) -> None:
        for incident in [incident for incident in self.ledger.open if incident.due <= moment.now]:
            if incident.groups and not incident.lull and incident.deadline <= moment.now:
                incident.groups = []  # It takes no more findings, though it may wait for its silent keys.
            if not (incident.groups or incident.is_awaited):
                self._resolve(incident, moment, out)
            elif incident.changed is not None:
                out.incidents.append(incident.news("update", moment))

    def _lull(self, seconds: float, moment: Moment, out: Output) -> None:
        incident = next((incident for incident in self.ledger.open if SILENCE in incident.groups), None)
        if new := incident is None:
            incident = self._open(SILENCE, SILENCE, "", moment.now - seconds, moment)
            incident.groups.append(SILENCE)
        incident.lull, incident.record.summary = True, wording.lull(seconds)
        incident.prolong(moment)
        out.incidents.append(incident.news("open" if new else "update", moment))

    def _stop_awaiting(self, key: str | None, moment: Moment, out: Output) -> None:
        """A key has spoken or, with None, the stream has."""
        ledger = self.ledger
        ledger.strays = [each for each in ledger.strays if (each.finding.kind, each.finding.key) != (SILENCE, key)]
        for incident in [incident for incident in ledger.open if incident.is_awaited]:
            incident.silent.pop(key or "", None)
            incident.lull &= key is not None
            if not incident.is_awaited and set(incident.groups) <= {SILENCE}:
                self._resolve(incident, moment, out)

    def _adopt(self, finding: Finding, share: float, moment: Moment, out: Output) -> None:
        ledger, before = self.ledger, self.ledger.causes.get(finding.cause)
        self._remember(finding.cause, moment.now)
        # A shift beside alerts is the same change, and it is the alerts' cause whose adoption is news.
        beside_alerts = finding.shift and any(
            finding.cause in each.groups and each.record.kind != finding.kind for each in ledger.open
        )
        if beside_alerts:
            return
        if before is None or moment.now - before > _SAME_DRIFT:
            ledger.drifts += 1
            number, summary = ledger.drifts + ledger.skipped_ids, wording.adoption(finding, share)
            out.incidents.append(
                Drift(id=f"{number}-drift", summary=summary, time=moment.time, share=share, cause=finding.cause)
            )
        self._drop(finding.cause, moment, out)

    def _drop(self, cause: str, moment: Moment, out: Output) -> None:
        """A cause is normal now. The shifts beside it go with it, and would open another incident if they went on."""
        for incident in [incident for incident in self.ledger.open if cause in incident.record.causes]:
            founded = incident.record.cause == cause
            gone = {cause, *(SILENCE, _VARIOUS) * founded}
            incident.groups = [group for group in incident.groups if group not in gone]
            if not (left := [incident.apart[group] for group in incident.groups if group in incident.apart]):
                self._resolve(incident, moment, out)
            elif founded:
                incident.record.summary, incident.summaries, incident.votes = left[0], {}, {}
                out.incidents.append(incident.news("update", moment))

    def _resolve(self, incident: OpenIncident, moment: Moment, out: Output) -> None:
        self.ledger.open = [other for other in self.ledger.open if other is not incident]
        out.incidents.append(incident.news("resolved", moment))

    def _remember(self, cause: str, adopted: float | None) -> None:
        causes = self.ledger.causes
        causes.pop(cause, None)
        causes[cause] = adopted
        if len(causes) > MAX_CAUSES:
            del causes[next(iter(causes))]

    def dump(self) -> State:
        state: State = msgspec.to_builtins(self.ledger)
        return state

    def load(self, state: State) -> None:
        self.ledger = msgspec.convert(state, Ledger)


def _is_same_fault(incident: OpenIncident, run: list[Sighting], began: float, within: float) -> bool:
    if 2 * sum(incident.shares_session(each.finding) for each in run) >= len(run):
        return True
    same_place = incident.groups != [_VARIOUS] and any(
        incident.places.get(place, -math.inf) >= began - within for place in run[-1].finding.places
    )
    # A delay and a wrong step may well begin at once by chance, so those must have a source in common too.
    finding = run[0].finding
    alike = incident.slow == (finding.severity == Severity.SLOW) or not incident.votes.keys().isdisjoint(
        finding.sources
    )
    return same_place or (alike and abs(incident.began - began) <= within)


def _group(finding: Finding) -> str:
    """Keys that fall silent are one fault, wherever each of them stopped."""
    return SILENCE if finding.kind == SILENCE else finding.cause
