"""Alerts and incidents for a whole stream, from the notices of all its workers.

Each worker rules on its own findings, and writes each notice in a numbered note. Worker 0 reads the notes of all, and
passes the notices to the same `Alerting` that a lone engine has, with the moment that the whole stream has reached.
"""

import math
from collections.abc import Callable

from msgspec import Struct

from offbeat.online.alerts.alerting import Alerting
from offbeat.online.alerts.finding import Moment
from offbeat.online.alerts.notices import Lull, Notice
from offbeat.online.records import Output
from offbeat.online.sharing.partitions import Place
from offbeat.online.signals.step import sessions_a_day
from offbeat.online.state import State

START = Moment(0.0, None, 0, 0, 0.0, 0.0)
_IDLE_NOTE = 10.0
"""A worker with no events still says how far its clock has come, after this many seconds."""


class Note(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """How far a worker has come since its last note, and what it has to tell. One of format 1 has other fields."""

    sender: Place
    number: int
    seconds: float
    time: float | None
    begun: int
    position: float
    notice: Notice | None = None


class NoteWriter:
    """Listens to a worker's engine."""

    due = math.inf
    """Worker 0 is woken by its own notes, of which it writes one at each tick."""

    def __init__(self, place: Place, post: Callable[[Note, Output], None]) -> None:
        self._place, self._post = place, post
        self.last, self.number = START, 0

    def tell(self, notice: Notice | None, moment: Moment, out: Output) -> None:
        last = self.last
        moved = moment.position != last.position or moment.now - last.now >= _IDLE_NOTE
        if notice is None and not (moved or self._place.leads):
            return
        self.last, self.number = moment, self.number + 1
        progress = moment.now - last.now, moment.time, moment.begun - last.begun, moment.position - last.position
        self._post(Note(self._place, self.number, *progress, notice), out)

    def dump(self) -> State:
        return {"last": self.last._asdict(), "number": self.number}

    def load(self, state: State) -> None:
        self.last, self.number = Moment(**state["last"]), state["number"]


class _Sender(Struct):
    number: int
    now: float
    timed: bool = False
    quiet_since: float | None = None
    """When all its keys fell silent, if that is far too long ago."""


class StreamProgress(Struct):
    """How far a stream has come, by the notes of all its workers."""

    now: float = 0.0
    time: float | None = None
    begun: int = 0
    position: float = 0.0
    first_now: float = 0.0
    """`begun` counts from this time."""
    senders: dict[str, _Sender] = {}
    epoch: int = 0
    lull: bool = False


class NoteReader:
    """Tells worker 0's `Alerting` what the notes say."""

    def __init__(self, alerting: Alerting) -> None:
        self._alerting, self.progress = alerting, StreamProgress()

    def start_at(self, moment: Moment) -> None:
        """Go on from where an engine that ran alone had come."""
        lull = any(incident.lull for incident in self._alerting.ledger.open)
        self.progress = StreamProgress(moment.now, moment.time, 0, moment.position, moment.now, lull=lull)

    def read(self, note: Note, out: Output) -> None:
        """A note that comes again changes nothing."""
        progress = self.progress
        name = f"{note.sender.epoch}.{note.sender.worker}"
        sender = progress.senders.setdefault(name, _Sender(0, max(progress.now - note.seconds, progress.first_now)))
        if note.number <= sender.number:
            return
        sender.number, sender.now = note.number, sender.now + note.seconds
        sender.timed |= note.position > 0 and note.time is not None
        if note.time is not None and (progress.time is None or sender.now >= progress.now):
            progress.time = note.time
        progress.now, progress.epoch = max(progress.now, sender.now), max(progress.epoch, note.sender.epoch)
        progress.begun, progress.position = progress.begun + note.begun, progress.position + note.position
        if isinstance(note.notice, Lull):
            sender.quiet_since = None if note.notice.seconds is None else progress.now - note.notice.seconds
        rate = sessions_a_day(progress.begun, progress.now - progress.first_now)
        moment = Moment(progress.now, progress.time, progress.begun, 0, progress.position, rate)
        if lull := self._lull():
            self._alerting.tell(lull, moment, out)
        self._alerting.tell(None if isinstance(note.notice, Lull) else note.notice, moment, out)

    def _lull(self) -> Lull | None:
        """The stream is silent when every worker that has had events says so of its own. Returns any change."""
        progress = self.progress
        senders = [
            each for name, each in progress.senders.items() if name.startswith(f"{progress.epoch}.") and each.timed
        ]
        quiet = [each.quiet_since for each in senders if each.quiet_since is not None]
        if not senders or (len(quiet) == len(senders)) == progress.lull:
            return None
        progress.lull = not progress.lull
        return Lull(progress.now - max(quiet) if progress.lull else None)
