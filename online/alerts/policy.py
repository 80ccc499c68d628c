"""The policy decides which findings are faults, and which are a normal that the model has not met.

An odd session is kept out of the model, however often it repeats, with three exceptions. Each is decided for one cause
at a time, so nothing becomes normal because it came along with something else.

- A person has accepted the cause.
- The model was too young to have met it: it came so early, and recurs so steadily, that it was there all along.
- It is widespread and has lasted. It is then adopted, with a notice.
"""

import math
from enum import Enum
from fnmatch import fnmatchcase

from msgspec import Struct, field

from offbeat.online.alerts.change import HIT_BITS, HitRun, add_hit, bits_at
from offbeat.online.alerts.finding import Finding, Moment, Severity, number_of

MAX_CAUSES = 2000
_MINUTES, _HOURS = 300.0, 6 * 3600.0
_PATIENCE = {
    Severity.LOOSE: (3, _HOURS),
    Severity.EXTRA: (20, _MINUTES),
    Severity.WARNING: (20, _MINUTES),
    Severity.TROUBLE: (100, _MINUTES),
    Severity.SLOW: (20, _HOURS),
    Severity.BREACH: (100, _HOURS),
    Severity.ERROR: (math.inf, math.inf),
}
"""How often a cause must recur to have been there all along, and for how many seconds it must last to be adopted."""
_GRAVE = (Severity.BREACH, Severity.TROUBLE, Severity.ERROR)
"""These never become normal without a notice."""
_ADDITION_SECONDS = 30.0
"""A harmless new event is adopted this soon, because the rest of each session goes on being judged without it."""
_ADDITION_HITS, _FEWEST_HITS = 20, 100
"""However long it has lasted, a harmless new event is not adopted on fewer sessions than the first of these, nor
anything else on fewer than the second."""
_COMMON, _COMMON_REPEATS = 0.015, 6
"""Something mild that is in more than this share of a young stream's sessions needs only so many repeats."""
_ONE_CAUSE, _ALL_CAUSES = 0.034, 0.1
"""With these as the usual shares, a change test's run survives at 15% of the sessions, and at a third."""
_WIDESPREAD = 8 * HIT_BITS
_LEARNED_IN = 1000
"""An adopted cause is excused in the sessions that are open and in this many more, by when it has been learned."""
_ONE_IN, _MOST_SAVED = 10, 5.0
"""While alerts are widespread, one finding in ten may alert for a cause that has not yet, and five may be saved up."""
_YOUNG, _VERY_YOUNG = 3, 1
"""A model is young until the budget has allowed it three false alarms, and very young until one."""
_COULD_BE_MISSED = 6
"""A cause was there all along if, at its rate, the sessions before its first would have held fewer than this."""
_LATELY, _NEAR, _FAR_OVER = 16, 0.5, 6
"""Findings near the budget are likely false. If the last 16 come to six times it, they are faults."""
_CALIBRATES_EVERY = 32
"""One cause may move the threshold once in this many false alarms' worth of sessions."""


class Ruling(Enum):
    """What becomes of a finding."""

    ALERT = 1
    REPEAT = 2
    """An alert whose scores do not calibrate, because its cause has done so lately."""
    HOLD = 3
    """Kept out of the model and counted in its incident, with no alert of its own."""
    MUTE = 4
    EXCUSE = 5
    ADOPT = 6
    """Excused, as its cause will be from now on, and people are told."""


class CauseHistory(Struct):
    """What the policy remembers of one cause."""

    first: int
    """How many sessions had begun before the first that showed it."""
    count: int = 0
    run: HitRun = field(default_factory=HitRun)
    run_born: int = 0
    """How many sessions had begun before the first of that run."""
    followed: int = 0
    """In how many of that run's sessions something else was found after it."""
    adopted_until: int = 0
    calibrates_from: int = 0


class Policy(Struct):
    """Rules on findings, and remembers what people have accepted and muted."""

    causes: dict[str, CauseHistory] = {}
    """The latest comes last."""
    run: HitRun = field(default_factory=HitRun)
    """Of all causes together."""
    lately: list[float] = []
    """The positions of the latest findings."""
    credit: float = _MOST_SAVED
    accepted: list[str] = []
    mutes: dict[str, float] = {}

    def rule(self, finding: Finding, moment: Moment, *, budget: float, learning: bool) -> Ruling:
        if finding.cause in self.accepted:
            return Ruling.EXCUSE
        if finding.key is not None and any(fnmatchcase(finding.key, pattern) for pattern in self.mutes):
            return Ruling.MUTE
        history = self._history(finding)
        if finding.shift:
            return (
                Ruling.ADOPT
                if learning and _has_lasted(finding, finding.shift.age, finding.shift.hits)
                else Ruling.HOLD
            )
        if learning and moment.begun < history.adopted_until:
            return Ruling.EXCUSE
        self._count(history, finding.born, moment)
        if not learning:
            return Ruling.ALERT
        if history.run.peak >= _WIDESPREAD or self._is_widespread(moment):
            return self._rule_widespread(finding, history, moment)
        if self._was_there_all_along(finding, history, moment, budget):
            return self._adopt(history, moment) if finding.severity in _GRAVE else Ruling.EXCUSE
        if moment.begun < history.calibrates_from:
            return Ruling.REPEAT
        history.calibrates_from = moment.begun + round(_CALIBRATES_EVERY / budget)
        return Ruling.ALERT

    def note_followed(self, number: int) -> None:
        """Something else has been found in a session that is held for the cause with this number."""
        recent = (cause for cause in reversed(self.causes) if number_of(cause) == number)
        if (cause := next(recent, None)) is not None:
            self.causes[cause].followed += 1

    def faults_abound(self, moment: Moment, budget: float) -> bool:
        return self._over_budget(moment, budget) > _FAR_OVER

    def is_known_fault(self, cause: str) -> bool:
        """Whether a cause has come before. While faults abound, it then needs a little less evidence, because
        a fault that slips through once is learned."""
        return cause in self.causes

    def share(self, finding: Finding, moment: Moment) -> float:
        """The share of the sessions that have shown a finding's cause lately."""
        if finding.shift:
            return finding.shift.share
        history = self.causes[finding.cause]
        if history.run.peak < _WIDESPREAD:
            return history.count / max(moment.begun - history.first, history.count)
        sessions = min(finding.born - history.run_born + 1, history.run.trials)
        return history.run.hits / max(sessions, history.run.hits)

    def start_afresh(self) -> None:
        """After a rollback, what was adopted is suspect again."""
        for history in self.causes.values():
            history.adopted_until, history.run = 0, HitRun()

    def pass_time(self, seconds: float) -> None:
        self.mutes = {pattern: left - seconds for pattern, left in self.mutes.items() if left > seconds}

    def _history(self, finding: Finding) -> CauseHistory:
        history = self.causes[finding.cause] = self.causes.pop(finding.cause, CauseHistory(finding.born))
        if len(self.causes) > MAX_CAUSES:
            del self.causes[next(iter(self.causes))]
        history.first = min(history.first, finding.born)
        return history

    def _count(self, history: CauseHistory, born: int, moment: Moment) -> None:
        history.count += 1
        add_hit(history.run, moment.position, _ONE_CAUSE, moment.now)
        if history.run.hits == 1:
            history.run_born, history.followed = born, 0
        add_hit(self.run, moment.position, _ALL_CAUSES, moment.now)
        self.lately = [*self.lately[1 - _LATELY :], moment.position]
        self.credit = min(self.credit + 1 / _ONE_IN, _MOST_SAVED)

    def _is_widespread(self, moment: Moment) -> bool:
        return bits_at(self.run, moment.position) >= _WIDESPREAD

    def _rule_widespread(self, finding: Finding, history: CauseHistory, moment: Moment) -> Ruling:
        # Where events have no times, each session counts as a second.
        seconds = max(moment.now - history.run.began, history.run.trials if moment.time is None else 0)
        if _has_lasted(finding, seconds, history.run.hits, alone=2 * history.followed < history.run.hits):
            return self._adopt(history, moment)
        # A cause's first sighting still alerts, so that one change cannot hide an unrelated fault.
        if history.count == 1 and self.credit >= 1:
            self.credit -= 1
            return Ruling.REPEAT
        return Ruling.HOLD

    def _adopt(self, history: CauseHistory, moment: Moment) -> Ruling:
        history.adopted_until = moment.begun + moment.open + _LEARNED_IN
        return Ruling.ADOPT

    def _was_there_all_along(self, finding: Finding, history: CauseHistory, moment: Moment, budget: float) -> bool:
        rate, severity = (history.count - 1) / max(moment.begun - history.first, 1), finding.severity
        grave, repeats = severity in _GRAVE, _PATIENCE[severity][0]
        if (
            finding.adds and not grave and history.first * budget < _VERY_YOUNG
        ):  # It cannot have met all of a program's lines.
            repeats = _PATIENCE[Severity.LOOSE][0]
        elif not grave and rate > _COMMON:
            repeats = min(repeats, _COMMON_REPEATS)
        # An old model has missed so little that this is needed only to get back within the budget.
        needed = history.first * budget < _YOUNG or (
            not grave and _NEAR < self._over_budget(moment, budget) < _FAR_OVER
        )
        return needed and history.count >= repeats and history.first * rate < _COULD_BE_MISSED

    def _over_budget(self, moment: Moment, budget: float) -> float:
        """How many times the budget the latest findings come to, or 0 while they are few."""
        share = (len(self.lately) - 1) / max(moment.position - min(self.lately, default=0), 1)
        return share / budget if len(self.lately) >= _LATELY // 2 else 0.0


def _has_lasted(finding: Finding, seconds: float, hits: float, *, alone: bool = False) -> bool:
    """`alone` says that the rest of its sessions is mostly normal."""
    if alone and finding.adds and finding.severity in (Severity.LOOSE, Severity.EXTRA):
        return hits >= _ADDITION_HITS and seconds >= _ADDITION_SECONDS
    return hits >= _FEWEST_HITS and seconds >= _PATIENCE[finding.severity][1]
