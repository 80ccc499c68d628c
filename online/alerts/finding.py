"""A finding is something odd that a signal has noticed, as plain data. Policy and incidents see nothing else."""

from enum import Enum
from typing import NamedTuple

from msgspec import Struct

from offbeat.online.records import Expected, Step, Where

SILENCE = "silence"
"""The kind of a finding that stays true until its key speaks again."""


def number_of(cause: str) -> int:
    """A cause is its kind and a hash. This is the hash, for where only a number fits."""
    return int(cause.rpartition("-")[2], 16)


class Moment(NamedTuple):
    """How far a stream has come."""

    now: float
    """On the stream clock."""
    time: float | None
    """The same, in seconds since 1970. None where events have no times."""
    begun: int
    """How many sessions and stretches have begun."""
    open: int
    position: float
    """How many sessions' worth of input has gone by. Unlike `begun`, it moves on while long sessions run."""
    sessions_a_day: float


class Severity(Enum):
    """How much a finding looks like a fault, which decides how readily it is taken for normal."""

    LOOSE = "loose"
    """An unusual step on a stream that follows no strict rules."""
    EXTRA = "extra"
    """Something more in a strict stream, with nothing missing."""
    WARNING = "warning"
    """An event that calls itself a warning."""
    TROUBLE = "trouble"
    """An event that is no error by its level, but has the words of one."""
    SLOW = "slow"
    """A step that took far more or less time than usual."""
    BREACH = "breach"
    """A step that a strict stream always takes is missing, repeated or out of place."""
    ERROR = "error"
    """An event that calls itself an error, or a device that has fallen silent."""


class Sentence(Struct, frozen=True):
    """Two templates and their values, from which `wording` makes the text."""

    what: str
    usually: str
    values: dict[str, int | float | str | list[str]]


class Evidence(Struct, frozen=True):
    """What an alert shows beside its sentence. `records.Alert` describes the fields."""

    context: list[str]
    symbol: str
    expected: list[Expected]
    seen: float | None
    usual: float | None
    recent: list[Step]
    culprit: int | None
    normal: list[str]
    where: Where


class Shift(Struct, frozen=True):
    """The run of a change test that has found a share to be raised."""

    age: float
    """The seconds since its first hit."""
    hits: float
    share: float


class Finding(Struct, frozen=True, kw_only=True):
    """Either one session is odd or, if it has a `shift`, the stream as a whole has changed."""

    kind: str
    cause: str
    """Names the pattern, so that repeats of it can be counted and accepted together."""
    severity: Severity
    sentence: Sentence
    time: float | None
    p: float = 1.0
    key: str | None = None
    """The session, or for a shift the one that showed it last."""
    born: int = 0
    """How many sessions had begun before that one."""
    place: int = 0
    """How many events it had had by then. Of two findings in a session, the earlier is likelier to be the cause."""
    delay: float = 0.0
    """How many seconds its session had been waiting when it was found."""
    sources: tuple[str, ...] = ()
    """The sources to blame, the likelier first."""
    places: tuple[str, ...] = ()
    """Where in the system it lies. Causes that share a place at the same time are one fault."""
    detail: str | None = None
    adds: bool = False
    """Whether it is an event that is new, and no more."""
    evidence: Evidence | None = None
    shift: Shift | None = None
