"""The arrays of the detector's loop, beside those of the sessions and the signals."""

from typing import NamedTuple

import numpy as np

from offbeat.online.batch import NOTHING
from offbeat.online.jit import Array

NEVER = 2**62

CUT = 256
"""A row flag of the engine's own: close the session without blaming it for stopping."""

DONE, FOUND, TREE_FULL, LANES_FULL, VERDICTS_FULL, CROWDED = range(6)
WAKE, COMPACT, LULL, LULL_OVER, SILENCE_OVER, ENDED_TOO_SOON = range(6, 12)
"""Why the loop has returned."""

CONTROL = np.dtype(
    [
        # Settings.
        ("idle", "f8"),
        ("max_age", "f8"),
        ("max_sessions", "i8"),
        ("kinds_cost", "f8"),  # the bits that any score loses because the kinds of alert share the budget
        # When to return.
        ("wake_now", "f8"),
        ("compact_events", "i8"),
        # The position in the batch.
        ("at", "i8"),
        ("heard", "?"),  # the clock has heard the row
        ("verdicts", "i8"),
        # The session in hand.
        ("closing", "i8"),  # LAST or CUT, if it is to end next
        ("closing_lane", "i8"),
        ("own_end", "?"),  # a row has asked for that, and not a timer
        ("expired", "?"),  # a learned limit has
        # The step in hand, once it is scored.
        ("strongest", "i8"),  # which score
        ("peak", "f8"),  # its weight
        ("evidence", "f8"),  # the same, once combined
        ("extreme", "?"),  # it is too far past the alarm to calibrate
        ("odd", "?"),  # it needs a ruling
        ("muted", "?"),
        # The logarithms of the usual events in a stretch, and lanes and stretches in a session.
        ("length_bits", "f8"),
        ("lanes_bits", "f8"),
        ("stretches_bits", "f8"),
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
        ("keyless", "?"),
    ],
    align=True,
)


class LoopArrays(NamedTuple):
    """The first three are single records."""

    control: Array
    step: Array
    totals: Array
    scores: Array
    """Those of all signals, and last the combined one."""
    verdicts: Array


class Rows(NamedTuple):
    """A batch, as the loop takes it."""

    sessions: Array
    keys: Array
    sources: Array
    """Hashes of the keys and of the sources."""
    symbols: Array
    levels: Array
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
            np.zeros(count, np.uint32),
            np.full(count, NOTHING, np.int32),
            np.zeros(count, np.uint8),
            np.full(count, np.nan),
            np.full(count, flag, np.uint16),
            np.zeros(count),
        )
