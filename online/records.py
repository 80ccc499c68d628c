"""What the engine says. Encoded as they stand, these are the records on the bus and on standard output."""

from dataclasses import dataclass, field
from typing import Literal

from msgspec import Struct


class EventScore(Struct, tag="event", gc=False):
    """How surprising one event was."""

    id: int
    """Counts the stream's events from 1."""
    key: str
    symbol: str
    bits: float


class SessionScore(Struct, tag="session", gc=False):
    """The verdict on a session, or on one stretch of a long one."""

    id: int
    """Counts the stream's session records from 1."""
    key: str
    events: int
    ended: bool
    bits: float
    p: float | None
    anomalous: bool
    time: float | None


class StringVerdict(Struct, tag="string", gc=False):
    """Whether the DFA that labelled strings have taught accepts a string."""

    key: str
    accept: bool


class Step(Struct, gc=False):
    """One of a session's recent events."""

    symbol: str
    bits: float
    time: float | None


class Expected(Struct, gc=False):
    """A symbol that usually comes at some point, and how often."""

    symbol: str
    share: float


class Where(Struct, gc=False, omit_defaults=True):
    """A file and line, or a topic and time."""

    source: str
    line: int | None = None
    time: float | None = None
    text: str | None = None
    """The unmasked line, only where the user has opted in."""


class Alert(Struct, tag="alert", kw_only=True):
    """One session that is unlikely, with the evidence."""

    id: str
    key: str
    kind: str
    p: float
    summary: str
    time: float | None
    cause: str
    """Names the pattern. Alerts with one cause form one incident, and accepting one accepts them all."""
    incident: str | None = None
    context: list[str]
    """The symbols just before the culprit."""
    symbol: str
    """What came, or for `composition` what there was too much or too little of."""
    expected: list[Expected]
    seen: float | None = None
    usual: float | None = None
    """Counts of `symbol` for `composition`, and seconds for `timing` and `silence`."""
    recent: list[Step]
    culprit: int | None
    """The culprit's index in `recent`."""
    normal: list[str]
    """The likeliest normal version of `recent`."""
    where: Where
    source: str | None = None
    """The service, host or device that wrote the event."""
    detail: str | None = None
    """More about the event, masked, such as the last line of its stack trace."""


class Incident(Struct, tag="incident", kw_only=True):
    """News of a fault that is more than chance: it has opened, grown or ended."""

    id: str
    state: Literal["open", "update", "resolved"]
    kind: str
    cause: str
    summary: str
    opened: float | None
    time: float | None
    alerts: int
    keys: list[str]
    """The first few keys affected."""
    example: str | None
    """The id of the first alert."""
    key_count: int = 0
    """How many different keys it has touched."""
    sources: list[str] = []
    """The sources that the evidence points to, the likeliest first."""
    causes: list[str] = []
    """All the causes that it holds."""


class Drift(Struct, tag="drift", kw_only=True):
    """A lasting, widespread change that has been adopted as normal."""

    id: str
    summary: str
    time: float | None
    share: float
    cause: str = ""


@dataclass(slots=True)
class Output:
    """One call's records, by the topic that they go to."""

    scores: list[EventScore | SessionScore | StringVerdict] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    incidents: list[Incident | Drift] = field(default_factory=list)
    refused: list[tuple[Where, str]] = field(default_factory=list)
    """Labelled strings that the learner could not take, each with the reason."""


class Status(Struct, kw_only=True):
    """What an engine has seen and learned so far."""

    warm_up: float
    """From 0 to 1. Nothing alerts before 1."""
    learning: bool
    events: int
    bits: float
    """The surprise of all events so far. Its growth over that of `events` is the mean surprise."""
    sessions: int
    """Sessions and stretches judged."""
    open_sessions: int
    evicted_sessions: int
    alerts: int
    open_incidents: int
    symbols: int
    overflowed: int
    """Events whose symbol did not fit in the alphabet."""
    nodes: int
    clock: float | None
    idle: float | None
    """The idle limit in force, in seconds."""
    false_alerts_per_day: float | None
    """What the budget allows at the present rate of sessions."""
    mutes: dict[str, float]
    """Each muted key pattern, with the seconds that it has left."""
    accepted: list[str]
    warm_up_events: int = 0
    """Events that came during warm-up, and so could not alert."""
    cut_sessions: int = 0
    """Sessions that were cut off, so that their ends could not be judged."""
