"""What every signal's kernels are shown: the step in hand, and the stream's totals."""

import numpy as np

from offbeat.online.batch import WARNING
from offbeat.online.jit import Record, hot
from offbeat.online.sessions.clock import DAY

NO_JOB, EVENT_JOB, END_JOB, WAIT_JOB = range(4)
"""A step is an event, the end of a lane, or a look at a session that is still waiting."""

TROUBLE, FAILURE = WARNING + 1, WARNING + 2
"""A step's level is one of those in batch.py up to WARNING, or one of these: a warning in the words of an error, or an
error."""

IN_TRANSIT = 10.0
"""Shippers and networks hold events back for up to this many seconds, with nothing wrong at the source."""

STEP = np.dtype(
    [
        ("job", "i8"),
        ("row", "i8"),  # of the session
        ("lane", "i8"),
        ("symbol", "i8"),  # END at an end, and the last symbol in a wait
        ("before", "i8"),  # the lane's last symbol, or START
        ("previous", "i8"),  # the session's last symbol in any lane, or START
        ("source", "i8"),  # a hash, or 0
        ("previous_source", "i8"),
        ("returning", "?"),  # its source joined the session before the previous source did
        ("count", "i8"),  # how many of the symbol the lane has with this one, or 0 if its tally has no room
        ("level", "i8"),
        ("leaf", "i8"),  # the step's longest gram in the tree
        ("surprise", "f8"),
        ("now", "f8"),  # the stream clock
        ("time", "f8"),  # in seconds since 1970, or NaN
        ("gap", "f8"),  # seconds since the session's last event, or NaN
        ("resolution", "f8"),  # of times
        ("log_gap", "f8"),  # the logarithm of the two together
        ("tolerance", "f8"),  # how many seconds of the gap may be owed to delivery
        ("last_look", "?"),  # the session is about to be ended for waiting
        ("long_lived", "?"),  # in a wait: the key is like a device, which is expected to speak again
        # The loop sets these between scoring and learning.
        ("learned", "?"),  # the step is normal
        ("excused", "?"),  # it is normal although it was found odd
        # A signal may set these.
        ("patience", "f8"),  # how many seconds after the event a wait is worth scoring
        ("unseen", "?"),  # the event has never come after the one before it
        ("usual_stop", "?"),  # in a wait or at an end: sessions are known to stop here, or it is too early to tell
        ("shifted", "?"),  # the stream has changed, and `Signal.shifts` will say how
    ],
    align=True,
)

USUAL = [
    ("ended", "i8"),  # normal sessions that have ended
    ("length", "f8"),  # events in a stretch
    ("stretches", "f8"),  # in a session that ends
    ("lanes", "f8"),  # in a session that ends
    ("longest", "f8"),  # events in a session that ends
    ("surprise", "f8"),  # of an event
    ("discoveries", "f8"),  # normal steps that were unseen, each weighed by the cube of the events before it
]
"""The totals that are learned, and so go back with a rollback."""
COUNTED = [
    ("learning", "?"),
    ("events", "i8"),
    ("bits", "f8"),
    ("symbols", "i8"),  # one more than the highest id that has come
    ("begun", "i8"),  # sessions and stretches
    ("judged", "i8"),
    ("judged_events", "i8"),
    ("cycled", "i8"),  # events of sessions that are going round a cycle
    ("unjudged", "i8"),  # events in warm-up
    ("cut", "i8"),
    ("resumed", "i8"),  # sessions that were ended, and carried on
    ("resumed_known", "i8"),  # as many as there were when ends were last forgotten
    ("open", "i8"),
    ("input_now", "f8"),  # the stream clock, and `begun`, at the start of this input
    ("input_begun", "i8"),
]
"""The totals that are facts about the stream."""
TOTALS = np.dtype(
    [
        *USUAL,
        *COUNTED,
        ("trusted", "?"),  # the events are history that is known to be good
        ("warm", "?"),
        ("alarm", "f8"),  # -log2 of --false-alarms
        ("false_incidents", "f8"),
        ("workers", "i8"),  # how many engines share the stream
    ],
    align=True,
)


def sessions_a_day(begun: int, seconds: float) -> float:
    """The rate of sessions. Until the clock has moved, it is taken for one a second."""
    return begun * DAY / seconds if seconds > 0 else DAY


_sessions_a_day = hot(sessions_a_day)


@hot
def stream_rate(totals: Record, now: float) -> float:
    """Sessions a day on all workers, since the start of this input."""
    return float(totals.workers * _sessions_a_day(totals.begun - totals.input_begun, now - totals.input_now))
