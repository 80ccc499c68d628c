"""An open incident: the findings that belong to one fault, the keys that it has touched, and the sources to blame."""

from typing import Literal

import msgspec
from msgspec import Struct, field

from offbeat.online.alerts import wording
from offbeat.online.alerts.change import HitRun
from offbeat.online.alerts.finding import SILENCE, Finding, Moment, Severity
from offbeat.online.records import Incident

_QUIET_SECONDS, _QUIET_GAPS = 300.0, 8
"""An incident is over when it has been quiet for this long, and for this many times its usual gap between findings."""
_SETTLED = 60.0
"""Its figures are published once they have not changed for this many seconds."""
_LISTED_KEYS, _LISTED_SOURCES, _MOST_CAUSES = 10, 5, 200
_REMEMBERED_KEYS, _REMEMBERED_SOURCES = 20_000, 100
"""A key that comes again after this many others is counted again."""
_SECOND_END, _ECHO = 0.8, 0.2
"""A finding gives its first source one vote, and its second this much. An echo counts for a fifth as much."""
_WORTH_LISTING = 0.1
"""A source is listed if it has this share of the first one's votes."""


class Sighting(Struct):
    """A finding, with when it came and the id of its alert."""

    finding: Finding
    now: float
    position: float
    alert: str | None = None
    filed: bool = False
    """An incident has counted it."""


class _Touched(Struct, array_like=True):
    """One key's latest session in an incident, and the earliest finding in that session that was no delay."""

    born: int
    cause: str
    """That of the first finding in the session."""
    counted: bool = False
    place: int = 2**62
    sources: tuple[str, ...] = ()


class OpenIncident(Struct):
    """Counts findings, and says when there is news."""

    record: Incident
    groups: list[str]
    """The causes whose findings it takes."""
    began: float
    """The stream clock at the event behind its first finding."""
    opened: float = 0.0
    """And at that finding, or at the first hit of a shift."""
    slow: bool = False
    """It began with a delay."""
    last: float = 0.0
    findings: int = 0
    run: HitRun = field(default_factory=HitRun)
    """Tells its findings from the false alarms that share their cause."""
    deadline: float = 0.0
    keys: dict[str, _Touched] = {}
    silent: dict[str, None] = {}
    lull: bool = False
    """It stays open while any of its keys, or the whole stream, is silent."""
    apart: dict[str, str] = {}
    """The causes that would outlive another's adoption, with their sentences: all but shifts that are no errors."""
    places: dict[str, float] = {}
    """When each place last had a finding."""
    votes: dict[str, float] = {}
    summaries: dict[str, tuple[str, str]] = {}
    """For each source, a cause and its sentence. The cause is empty if it blamed the source only second."""
    changed: float | None = None
    """When its figures last changed, if they have since they were published."""
    told: tuple[int, str] = (0, "")
    """Its size and its first source, as they were published."""

    def has_session(self, finding: Finding) -> bool:
        touched = self.keys.get(finding.key or "")
        return touched is not None and touched.born == finding.born

    def shares_session(self, finding: Finding) -> bool:
        """Whether the finding's session is here for another cause."""
        return self.has_session(finding) and self.keys[finding.key or ""].cause != finding.cause

    def count(self, sighting: Sighting, moment: Moment) -> None:
        finding, record = sighting.finding, self.record
        sighting.filed, self.changed, record.example = True, moment.now, record.example or sighting.alert
        if finding.cause not in record.causes and len(record.causes) < _MOST_CAUSES:
            record.causes.append(finding.cause)
        for place in finding.places:
            if place in self.places or len(self.places) < _MOST_CAUSES:
                self.places[place] = sighting.now
        touched = self._touch(finding)
        if not finding.shift:
            record.alerts += sighting.alert is not None or not touched.counted
            touched.counted = True
        elif finding.cause == record.cause:
            record.summary = wording.summary(finding)
        if finding.kind == SILENCE and finding.key is not None:
            self.silent[finding.key] = None
        self._blame(finding, touched)

    def prolong(self, moment: Moment) -> None:
        self.findings, self.last = self.findings + 1, moment.now
        self.deadline = moment.now + max(_QUIET_SECONDS, _QUIET_GAPS * (self.last - self.opened) / self.findings)

    def _touch(self, finding: Finding) -> _Touched:
        if finding.key is None:
            return _Touched(finding.born, finding.cause)
        touched, record = self.keys.pop(finding.key, None), self.record
        if touched is None:
            record.key_count += 1
            record.keys += [finding.key][: _LISTED_KEYS - len(record.keys)]
        if touched is None or touched.born != finding.born:
            touched = _Touched(finding.born, finding.cause)
        self.keys[finding.key] = touched
        if len(self.keys) > _REMEMBERED_KEYS:
            del self.keys[next(iter(self.keys))]
        return touched

    def _blame(self, finding: Finding, touched: _Touched) -> None:
        """A fault echoes in the callers, later in the same session. A delay does not: it lies in just one gap."""
        if finding.severity == Severity.SLOW:
            self._vote(finding.sources, 1)
        elif finding.place < touched.place:
            self._vote(touched.sources, _ECHO - 1)
            self._vote(finding.sources, 1)
            touched.place, touched.sources = finding.place, finding.sources
        else:
            self._vote(finding.sources, _ECHO)
        for source in finding.sources:
            first = self.summaries.get(source)
            cause = finding.cause if source == finding.sources[0] else ""
            if source in self.votes and (
                first is None or (cause and (not first[0] or (finding.shift and cause == first[0])))
            ):
                self.summaries[source] = cause, wording.summary(finding)

    def _vote(self, sources: tuple[str, ...], weight: float) -> None:
        for source, share in zip(sources, (1, _SECOND_END), strict=False):
            if source in self.votes or (weight > 0 and len(self.votes) < _REMEMBERED_SOURCES):
                self.votes[source] = self.votes.get(source, 0.0) + share * weight

    def ranked(self) -> list[str]:
        ranked = sorted(self.votes, key=self.votes.__getitem__, reverse=True)[:_LISTED_SOURCES]
        return [source for source in ranked if self.votes[source] >= _WORTH_LISTING * self.votes[ranked[0]]]

    @property
    def has_grown(self) -> bool:
        """Whether it is twice the size that people were told, or half as large again and with another first source."""
        size, (told, first) = max(self.record.alerts, self.record.key_count), self.told
        return size >= max(4, 2 * told) or (2 * size >= 3 * told and self.ranked()[:1] not in ([], [first]))

    @property
    def is_awaited(self) -> bool:
        return self.lull or bool(self.silent)

    @property
    def due(self) -> float:
        """When it next needs looking at."""
        settles = float("inf") if self.changed is None else self.changed + _SETTLED
        return min(settles, self.deadline if self.groups and not self.lull else float("inf"))

    def news(self, state: Literal["open", "update", "resolved"], moment: Moment) -> Incident:
        """The record to publish."""
        record, sources = self.record, self.ranked()
        self.told, self.changed = (max(record.alerts, record.key_count), "".join(sources[:1])), None
        plain = self.lull or record.kind == SILENCE or not sources
        summary = record.summary if plain else self.summaries[sources[0]][1]
        lists = {"keys": list(record.keys), "causes": list(record.causes), "sources": sources}
        return msgspec.structs.replace(record, state=state, time=moment.time, summary=summary, **lists)
