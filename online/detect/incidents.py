"""Incidents: alerts with one cause, once there are more of them than chance would give on any day.

A busy, clean stream has thousands of false alerts a day. Each could start a cluster, so a cluster opens an incident
only if its chance, times the day's false alerts, is within the allowance. The whole budget, doubled, is assumed
to fall on the one cause.
"""

import math

from msgspec import Struct

from offbeat.online.detect.layout import NEVER
from offbeat.online.detect.policy import Moment, Trail
from offbeat.online.records import Incident, Kind

DAY = 86400.0
_CLUSTERS = (2, 3, 4, 6, 8, 16, 32, 64)
_MAX_OPEN = 100
_MAX_CAUSES = 200
_KEYS = 10
_QUIET_SECONDS, _QUIET_SESSIONS = 300.0, 1000
_VARIOUS, SILENCE = "various", "silence"


class Chance(Struct, frozen=True):
    """What chance is measured by."""

    budget: float
    sessions_a_day: float
    incidents_a_day: float

    def explains(self, trail: Trail, moment: Moment) -> bool:
        false_alerts = 2 * self.budget * self.sessions_a_day
        if false_alerts < self.incidents_a_day:
            return False
        allowed = math.log(self.incidents_a_day / 4 / len(_CLUSTERS) / false_alerts)
        for alerts in _CLUSTERS:
            if alerts <= len(trail.positions):
                mean = 2 * self.budget * max(moment.position - trail.positions[-alerts], alerts)
                more = alerts - 1
                if mean < more and more - mean + more * math.log(mean / more) < allowed:  # Chernoff's bound
                    return False
        return True


class Case(Struct):
    """An open incident."""

    record: Incident
    groups: list[str]
    """The causes whose alerts it takes."""
    first: tuple[float, int]
    last: tuple[float, int]
    """The stream clock and the event number."""
    position: float = 0.0
    told: int = 1
    deadline: tuple[float, int] = (math.inf, NEVER)


class Incidents(Struct):
    cases: list[Case] = []
    strays: list[float] = []
    """Where the latest alerts that are in no incident came."""
    opened: int = 0
    last_extreme: float = -math.inf

    def joined(self, group: str, moment: Moment, *, surging: bool, dense: bool = False) -> Case | None:
        """The open incident that an alert belongs to. Causes that set in together are taken to be one event.

        A cause whose alerts are `dense` enough for an incident of their own is not filed among various others.
        """
        for case in self.cases:
            if group in case.groups:
                return case
        for case in reversed(self.cases):
            together = surging and moment.position - case.position < 20
            if together or (_VARIOUS in case.groups and not dense) or len(self.cases) >= _MAX_OPEN:
                if together and len(case.groups) < _MAX_CAUSES:
                    case.groups.append(group)
                return case
        return None

    def warrant(self, group: str, p: float, trail: Trail, moment: Moment, chance: Chance) -> str | None:
        """The group for which an alert that has joined nothing opens an incident, if it does."""
        if p * chance.sessions_a_day < chance.incidents_a_day / 4:
            # So small a p is extrapolated. It is believed alone only on a stream that does not keep giving such.
            rare, self.last_extreme = moment.now - self.last_extreme > 2 * DAY / chance.incidents_a_day, moment.now
            if rare:
                return group
        if not chance.explains(trail, moment):
            return group
        strays = Trail(self.strays)
        strays.add(moment)
        return None if chance.explains(strays, moment) else _VARIOUS

    def open(self, group: str, kind: Kind, cause: str, summary: str, moment: Moment) -> Case:
        self.opened += 1
        self.strays.clear()
        record = Incident(
            id=f"{self.opened}-{cause}",
            state="open",
            kind=kind,
            cause=cause,
            summary=f"more alerts than chance explains, such as: {summary}" if group == _VARIOUS else summary,
            opened=moment.time,
            time=moment.time,
            alerts=0,
            keys=[],
            example=None,
        )
        self.cases.append(Case(record, [group], (moment.now, moment.events), (moment.now, moment.events)))
        return self.cases[-1]

    def count(self, case: Case, key: str, moment: Moment) -> bool:
        """Count an alert in its incident. True if the number has doubled since people were last told."""
        record = case.record
        record.alerts += 1
        if len(record.keys) < _KEYS and key not in record.keys:
            record.keys.append(key)
        case.last, case.position = (moment.now, moment.events), moment.position
        self.extend(case, moment)
        if record.alerts < max(4, 2 * case.told):
            return False
        case.told = record.alerts
        return True

    def extend(self, case: Case, moment: Moment) -> None:
        """Resolve it once it has been quiet for several times its usual gap between alerts."""
        seconds, events = (
            (last - first) / max(case.record.alerts, 1) for first, last in zip(case.first, case.last, strict=True)
        )
        if moment.time is not None:
            case.deadline = moment.now + max(_QUIET_SECONDS, 8 * seconds), NEVER
        else:
            quiet = max(_QUIET_SESSIONS * moment.events / moment.begun, 8 * events)
            case.deadline = math.inf, moment.events + math.ceil(quiet)

    def due(self, moment: Moment) -> list[Case]:
        return [case for case in self.cases if moment.now >= case.deadline[0] or moment.events >= case.deadline[1]]

    def next_due(self) -> tuple[float, int]:
        deadlines = [(math.inf, NEVER), *(case.deadline for case in self.cases)]
        return min(now for now, _ in deadlines), min(events for _, events in deadlines)
