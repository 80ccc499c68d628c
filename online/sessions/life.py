"""The states of a session, and every transition between them.

A session is judged in stretches, and each stretch begins as NORMAL. A finding decides what becomes of the rest of it.
"""

import numpy as np

from offbeat.online.jit import Record, hot

CLOSED, NORMAL, HELD, ALERTED, REPEATED = range(5)
"""CLOSED    The row holds no session.
NORMAL    Its events are judged and learned.
HELD      It shows a widespread change. It is not learned, but the rest of it is still judged.
ALERTED   It has alerted. It is not learned, and raises nothing more, but the alert's scores calibrate.
REPEATED  The same for a cause that has calibrated lately, so that a fault cannot move the threshold by repeating."""

BEGIN_STRETCH, ALERT, REPEAT, HOLD, ADOPT, END = range(6)
"""What can happen to a session. ADOPT is the adoption of the change that it was held for."""

# fmt: off
_NEXT = np.array([
    # BEGIN_STRETCH  ALERT     REPEAT    HOLD      ADOPT     END
    [NORMAL,         CLOSED,   CLOSED,   CLOSED,   CLOSED,   CLOSED],  # from CLOSED
    [NORMAL,         ALERTED,  REPEATED, HELD,     NORMAL,   CLOSED],  # from NORMAL
    [NORMAL,         REPEATED, REPEATED, HELD,     NORMAL,   CLOSED],  # from HELD
    [NORMAL,         ALERTED,  ALERTED,  ALERTED,  ALERTED,  CLOSED],  # from ALERTED
    [NORMAL,         REPEATED, REPEATED, REPEATED, REPEATED, CLOSED],  # from REPEATED
], np.uint8)
# fmt: on


def after(state: int, trigger: int) -> int:
    """The state that follows."""
    return int(_NEXT[state, trigger])


_after = hot(after)


@hot
def move(session: Record, trigger: int) -> None:
    session.state = _after(session.state, trigger)


@hot
def is_judged(session: Record) -> bool:
    return bool(session.state in (NORMAL, HELD))


@hot
def calibrates(session: Record) -> bool:
    return bool(session.state in (NORMAL, ALERTED))
