"""The learning policy: which suspects are faults, and which are a normal that the model has not met.

A suspect is kept out of the model, however often it repeats, with three exceptions.

- The operator has accepted its cause.
- The model was too young to have met it. Its cause came so early, and recurs so steadily, that it may have been
  there all along.
- It is part of a surge, a change that is widespread, and the surge has lasted. That is drift, and it is adopted.
"""

from enum import Enum
from fnmatch import fnmatchcase
from typing import NamedTuple, Protocol

from msgspec import Struct

MAX_CAUSES = 2000
_REMEMBERED = 64
"""How many alerts' positions are kept, for each cause and for all together."""

_SURGE_OF_ONE, _SURGE_OF_MANY = (16, 0.15), (24, 1 / 3)
"""So many alerts in a row, making up this share of the sessions, start a surge."""
_SURGE_FADES = 0.8
_COMMON = 0.015
_GRACE = 100
"""After drift, everything is learned for this many sessions."""


class Moment(NamedTuple):
    now: float
    """On the stream clock."""
    time: float | None
    """The same, in seconds since 1970. None where there is no clock."""
    events: int
    begun: int
    """How many sessions and stretches have begun."""
    open: int
    position: float
    """How many sessions' worth of input has gone by. Unlike `begun`, it moves on while long sessions run."""


class Gravity(Enum):
    """How much a suspect looks like a fault. The value is how often it must recur to be taken for a rare normal."""

    LOOSE = 3
    """The stream follows no strict rules. Or a session that lacks nothing has ended on an unusual event."""
    ADDITION = 20
    """Something more in a strict stream: a new event, a long wait."""
    BREACH = 100
    """A step that a strict stream always takes is missing, repeated or out of place. Or the suspect is ominous."""


class Suspect(Protocol):
    key: str
    born: int
    """How many sessions had begun before its own."""

    @property
    def cause(self) -> str: ...

    @property
    def gravity(self) -> Gravity: ...

    @property
    def is_ominous(self) -> bool:
        """Whether it is a new event whose own words speak of a fault."""


class Ruling(Enum):
    ALERT = 1
    HOLD = 2
    """Anomalous and kept out of the model, but counted in its incident with no alert of its own."""
    MUTE = 3
    EXCUSE = 4
    ADOPT = 5
    """Excused, and the surge becomes normal."""


class Trail(Struct):
    """The positions at which the latest alerts came."""

    positions: list[float] = []

    def add(self, moment: Moment) -> None:
        self.positions.append(moment.position)
        del self.positions[:-_REMEMBERED]

    def share(self, moment: Moment) -> float:
        """Roughly the share of the sessions that have alerted lately."""
        recent = self.positions[-16:]
        return (len(recent) - 1) / max(moment.position - recent[0], 1)

    def is_dense(self, moment: Moment, alerts: int, share: float) -> bool:
        return len(self.positions) >= alerts and alerts >= share * (moment.position - self.positions[-alerts])


class Cause(Struct):
    first: int
    """How many sessions had begun before the first that showed it."""
    met: int
    """And by the time that it did."""
    trail: Trail
    count: int = 0
    excused_until: int = 0
    calibrates_from: int = 0


class Surge(Struct):
    cause: str | None
    """None where many causes make it up."""
    now: float
    position: float
    begun: int
    count: int = 0
    fresh: int = 0
    """Suspects that show the change to go on. Keys that fell silent together do not."""
    told: int = 0
    """The count at its last alert."""
    keys: list[str] = []
    causes: dict[str, int] = {}

    def share(self, moment: Moment) -> float:
        return min(1.0, (self.count + 8) / (moment.position - self.position + 8))

    def has_lasted(self, moment: Moment) -> bool:
        seconds = moment.now - self.now
        long_enough = (
            (self.fresh >= 100 and (moment.time is None or seconds >= 600))
            or (self.fresh >= 30 and seconds >= 6 * 3600)
            or self.fresh >= 10_000
        )
        return long_enough and len(self.keys) >= min(20, _SURGE_OF_ONE[1] * moment.open)


class Policy(Struct):
    causes: dict[str, Cause] = {}
    trail: Trail | None = None
    surge: Surge | None = None
    epoch: int = 0
    """How many sessions had begun at the last drift."""
    grace: float = 0.0
    """The position up to which everything is learned."""
    accepted: list[str] = []
    mutes: dict[str, float] = {}

    def rule(self, suspect: Suspect, moment: Moment, *, budget: float, learning: bool) -> Ruling:
        name, key, born = suspect.cause, suspect.key, suspect.born
        # A fault from before the drift gets no grace.
        graced = learning and moment.position < self.grace and name not in self.causes and not suspect.is_ominous
        if name in self.accepted or graced:
            return Ruling.EXCUSE
        if any(fnmatchcase(key, pattern) for pattern in self.mutes):
            return Ruling.MUTE
        cause = self._note(name, born, moment)
        if not learning:
            return Ruling.ALERT
        if moment.begun < cause.excused_until:
            return Ruling.EXCUSE
        surge = self._surge(name, cause, moment)
        # An error that comes along with a change is adopted only if it is widespread itself.
        if surge is None or (suspect.is_ominous and not cause.trail.is_dense(moment, 4, _SURGE_OF_ONE[1] / 2)):
            return Ruling.EXCUSE if self._was_there_all_along(suspect, cause, moment, budget) else Ruling.ALERT
        surge.count += 1
        surge.fresh += born >= surge.begun or not name.startswith("silence")
        if len(surge.keys) < 20 and key not in surge.keys:
            surge.keys.append(key)
        if len(surge.causes) < MAX_CAUSES:
            surge.causes[name] = surge.causes.get(name, 0) + 1
        if surge.has_lasted(moment):
            return Ruling.ADOPT
        # Now and then, what is rare within a surge still alerts, so that a surge cannot hide an unrelated fault.
        if surge.count >= surge.told + 40 and 20 * surge.causes.get(name, 0) < surge.count:
            surge.told = surge.count
            return Ruling.ALERT
        return Ruling.HOLD

    def calibrates(self, name: str, moment: Moment, budget: float) -> bool:
        """Whether an alert's scores may move the threshold. One cause may do so too seldom to make itself normal."""
        cause = self.causes[name]
        if moment.begun < cause.calibrates_from:
            return self._is_mildly_over(moment, budget) and cause.trail.share(moment) < budget / 2
        cause.calibrates_from = moment.begun + round(32 / budget)
        return True

    def adopt(self, moment: Moment) -> tuple[float, bool]:
        """End the surge. Returns the share of the sessions that it had, and whether it is news."""
        assert self.surge is not None
        surge, news = self.surge, not self.epoch or self.surge.begun - self.epoch > 10 * _GRACE
        until = moment.begun + moment.open + 10 * _GRACE
        for name, count in surge.causes.items():
            cause = self.causes.get(name)
            if count >= max(3, surge.count / 20):
                self.causes[name] = Cause(moment.begun, moment.begun, Trail(), excused_until=until)
            elif cause is not None and cause.count == count:
                del self.causes[name]
        self.surge, self.trail, self.epoch = None, None, moment.begun
        self.grace = moment.position + _GRACE
        return surge.share(moment), news

    def start_afresh(self) -> None:
        """After a rollback, what was adopted is suspect again."""
        self.surge, self.grace = None, 0
        for cause in self.causes.values():
            cause.excused_until = 0

    def pass_time(self, seconds: float) -> None:
        self.mutes = {pattern: left - seconds for pattern, left in self.mutes.items() if left > seconds}

    def _note(self, name: str, born: int, moment: Moment) -> Cause:
        cause = self.causes.pop(name) if name in self.causes else Cause(born, moment.begun, Trail())
        self.causes[name] = cause
        if len(self.causes) > MAX_CAUSES:
            del self.causes[next(iter(self.causes))]
        cause.first, cause.count = min(cause.first, born), cause.count + 1
        self.trail = self.trail or Trail()
        cause.trail.add(moment)
        self.trail.add(moment)
        return cause

    def _surge(self, name: str, cause: Cause, moment: Moment) -> Surge | None:
        """The surge that this suspect belongs to, if any."""
        assert self.trail is not None
        surge = self.surge
        if surge is not None:
            trail = self.causes[surge.cause].trail if surge.cause in self.causes else self.trail
            alerts, share = _SURGE_OF_ONE if surge.cause else _SURGE_OF_MANY
            if surge.share(moment) < _SURGE_FADES * share or not trail.is_dense(moment, alerts, share / 3):
                surge = self.surge = None
        if self.trail.is_dense(moment, *_SURGE_OF_MANY) and (surge is None or surge.cause not in (None, name)):
            surge = self.surge = surge or Surge(None, moment.now, moment.position, moment.begun)
            surge.cause = None if surge.cause is None or not self._dominates(surge.cause) else surge.cause
        elif surge is None and cause.trail.is_dense(moment, *_SURGE_OF_ONE):
            surge = self.surge = Surge(name, moment.now, moment.position, moment.begun)
        return surge if surge is not None and surge.cause in (None, name) else None

    def _dominates(self, name: str) -> bool:
        """Whether nearly all of the latest alerts have this cause."""
        assert self.trail is not None
        alerts = _SURGE_OF_MANY[0]
        own = self.causes[name].trail.positions if name in self.causes else []
        return sum(at >= self.trail.positions[-alerts] for at in own) >= alerts - 3

    def _was_there_all_along(self, suspect: Suspect, cause: Cause, moment: Moment, budget: float) -> bool:
        # Drift makes the model young again, for the sessions that were open then too.
        views = [(self.epoch if cause.first >= self.epoch else 0, cause.first)]
        views += [(self.epoch, cause.met)] * (cause.first < self.epoch <= cause.met)
        for birth, first in views:
            without, gravity = first - birth, suspect.gravity
            rate = (cause.count - 1) / max(moment.begun - first, 1)
            repeats = 6 if gravity == Gravity.ADDITION and rate > _COMMON else gravity.value
            # An old model has missed so little that this is needed only to get back within the budget.
            needed = without * budget < 3 or (gravity != Gravity.BREACH and self._is_mildly_over(moment, budget))
            # `without * rate` is how many the sessions before the first should have held.
            if needed and cause.count >= repeats and without * rate < (5 if cause.count < 20 else 7):
                return True
        return False

    def _is_mildly_over(self, moment: Moment, budget: float) -> bool:
        """Alerts near the budget are likely false. Far above it, they are faults."""
        return self.trail is not None and len(self.trail.positions) >= 8 and 0.5 < self.trail.share(moment) / budget < 6
