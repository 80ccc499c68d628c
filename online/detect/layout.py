"""The arrays that the detector's kernels work on."""

from typing import NamedTuple

import numpy as np

from offbeat.online.batch import NOTHING
from offbeat.online.detect.composition import RECENT, TALLY
from offbeat.online.detect.timers import TIMER
from offbeat.online.jit import Array
from offbeat.online.tree.window import CURSOR

# Signals. Those before ENDING have a score at each event.
NOVELTY, PAIR, ORDER, RUN, EXCESS, BURST, OMEN, TIMING, AUTOMATON, ENDING, COMPOSITION, COMBINED, SILENCE = range(13)
SIGNALS = COMBINED
NO_SCORE = -1.0
NEVER = 2**62

STRETCH = 100
WARM_STRETCHES = 50
WARM_EVENTS = 5000

CUT = 128
"""A row flag of the engine's own: close the session without blaming it for stopping."""
ECHO = 64
"""Another: the row holds no event, but news of other workers' for the burst signal. Its time is how many of those have
gone by, times ECHO_SYMBOLS, plus one more than the rare symbol that has just come in one of their sessions, if any."""
ECHO_SYMBOLS = 1 << 16

# Why the loop has returned.
DONE, ALERT, TREE_FULL, VERDICTS_FULL, CROWDED, WAKE, COMPACT, LULL, LULL_OVER = range(9)
# What the loop is doing for the session in hand.
NO_JOB, EVENT_JOB, END_JOB, SILENCE_JOB = range(4)

SESSION = np.dtype(
    [
        ("events", "i8"),
        ("bits", "f8"),
        ("touched", "i8"),  # the number of its last event
        ("seen", "f8"),  # the stream clock at its last event
        ("time", "f8"),  # that event's own time, or NaN
        ("since", "i8"),  # the window's next event number when the stretch began
        ("born", "i8"),  # how many stretches had begun before this one
        *CURSOR,
        ("state", "i4"),  # in the compacted automaton
        *TIMER,
        ("key", "u4"),  # a hash
        ("era", "i4"),  # the clock's era at its last event, or -1 if that was delayed
        ("stretch_bits", "f4"),
        ("run", "f4"),
        ("peak", "f4"),  # the stretch's strongest evidence from any one signal
        ("evidence", "f4"),  # that, calibrated in turn
        ("worst", "f4"),  # the most evidence in any stretch
        ("stretch", "u1"),  # events in this stretch
        ("calm", "u1"),  # events since its last alert
        ("open", "?"),
        ("whole", "?"),  # it came as one string
        ("partial", "?"),  # the tally does not go back to the start
        ("suspect", "?"),  # the stretch has alerted, and is not learned
        ("held", "?"),  # as part of a surge, with no alert of its own
        ("excused", "?"),  # the stretch is learned whatever it does, short of something ominous
        ("repeat", "?"),  # it is suspect for a cause that the calibration has had lately
        ("anomalous", "?"),
        ("resting", "?"),  # this wait has been dealt with
        *TALLY,
        ("recent", "u2", RECENT),  # a ring, by event count
        ("recent_bits", "u1", RECENT),  # in quarters
        ("recent_gaps", "f4", RECENT),
    ],
    align=True,
)

VERDICT = np.dtype(
    [
        ("row", "i8"),
        ("after", "i8"),  # how many events the stream had had
        ("events", "i8"),
        ("bits", "f8"),
        ("p", "f8"),
        ("time", "f8"),
        ("ended", "?"),
        ("anomalous", "?"),
    ],
    align=True,
)

EXPIRED = np.dtype([("key", "i8"), ("seen", "f8")])
EXPIREDS = 1 << 16
"""Keys that a learned idle limit has closed. One that returns shows that the limit is too short."""

HEAD = np.dtype(
    [
        # Settings and modes.
        ("alarm", "f8"),  # -log2 of the false-alarm budget
        ("idle", "f8"),
        ("max_age", "f8"),
        ("max_sessions", "i8"),
        ("learning", "?"),
        ("trusted", "?"),
        # Totals.
        ("events", "i8"),
        ("elsewhere", "i8"),  # events that other workers have had
        ("bits", "f8"),
        ("begun", "i8"),
        ("judged", "i8"),
        ("open", "i8"),
        ("ended", "i8"),
        # What is usual.
        ("length", "f8"),  # events in a stretch
        ("length_bits", "f8"),
        ("stretches", "f8"),  # in a session that ends
        ("longest", "f8"),  # events in a session that ends
        ("oddity", "f8"),
        ("automaton_ends", "f8"),  # the share of the sessions that had ended when the automaton came
        # When to return to the engine.
        ("wake_events", "i8"),
        ("wake_now", "f8"),
        ("compact_events", "i8"),
        ("lull", "?"),
        # The position in the batch.
        ("at", "i8"),
        ("timed", "?"),  # the clock has heard the row
        ("verdicts", "i8"),
        # The job in hand, from when it is weighed until it is applied.
        ("job", "i8"),
        ("row", "i8"),
        ("closing", "i8"),  # LAST or CUT, if the session in hand is to end next
        ("own_end", "?"),  # a row has asked for that, and not a timer
        ("symbol", "i8"),
        ("ominous", "?"),
        ("leaf", "i8"),
        ("next_state", "i8"),
        ("surprise", "f8"),
        ("gap", "f8"),
        ("resolution", "f8"),
        ("log_gap", "f8"),  # of the two together
        ("moment", "f8"),
        ("scores", "f8", SIGNALS),
        ("weights", "f8", SIGNALS),  # each score's evidence
        ("signal", "i8"),
        ("peak", "f8"),
        ("evidence", "f8"),
        ("prototype", "i8"),
    ],
    align=True,
)


class Norms(NamedTuple):
    """What has been learned, beside the tree."""

    tails: Array
    usage: Array
    prototypes: Array
    steps: Array
    waits: Array
    bursts: Array
    relapses: Array


class Watch(NamedTuple):
    """What is going on."""

    head: Array
    clock: Array
    sessions: Array
    heap: Array
    expired: Array
    verdicts: Array
    omens: Array


class Rows(NamedTuple):
    """A batch, as the loop takes it."""

    sessions: Array
    keys: Array
    symbols: Array
    times: Array
    flags: Array
    bits: Array
    """Filled in with each event's surprise."""

    @classmethod
    def closing(cls, sessions: Array | list[int], flag: int) -> "Rows":
        """Rows that hold no event, and close the sessions."""
        count = len(sessions)
        return cls(
            np.array(sessions, np.int32),
            np.zeros(count, np.uint32),
            np.full(count, NOTHING, np.int32),
            np.full(count, np.nan),
            np.full(count, flag, np.uint8),
            np.zeros(count),
        )
