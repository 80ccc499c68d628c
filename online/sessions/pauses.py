"""Learns how long a session may pause, and after which events sessions simply stop.

A session that has waited several times a common pause has *stopped*. If sessions hardly ever go on after its last
event, that is *final*, and it is over. If they commonly stop there, it is an *ending* event, and the session is given
several times the longest usual pause. Anywhere else it is given longer still, because ending it there would blame it.
A key that comes back after its session was ended carries on where it was, and teaches the longer pause.
"""

import math

import numpy as np

from offbeat.online.jit import Record, hot, step
from offbeat.online.sessions.clock import DAY

_BINS = 64
_ONE_IN, _COMMON_ONE_IN = 1000, 10
_MARGIN = 4
"""The limit is this many times the pause that one in `_ONE_IN` exceeds."""
_SURE_AFTER, _MOST_DOUBT = 200, 10
"""With fewer pauses seen than this, the limit is longer in proportion. With under a tenth as many, there is none."""
_SHORTEST, _SHORTEST_UNUSUAL = 30.0, 600.0
"""The least seconds that a session is given after an event that commonly ends it, and after any other."""
_ROOMY = 100_000
LONGEST = 730 * DAY
_ENDING_STOPS, ENDING_SHARE = 5, 0.02
"""An event ends sessions once this many have stopped after it, and they are this share of all that had it. It
is final if no more than this share go on."""
_FIRST_ENDS, _MOST_UNLEARNED = 50, 200
_MEMORY = 1e6
"""Counts are halved when they reach this."""

PAUSES = np.dtype(
    [
        ("histogram", "f8", _BINS),  # of pauses within sessions, by half powers of two
        ("seen", "i8"),
        ("long", "f8"),  # about one pause in `_ONE_IN` is longer
        ("common", "f8"),  # and about one in `_COMMON_ONE_IN`
        ("resolution", "f8"),  # the shortest gap between own times, up to a second
    ],
    align=True,
)
ENDING = np.dtype([("stops", "f4"), ("continued", "f4"), ("unlearned", "f4")])
"""For each symbol: how many sessions have stopped after it, how many have gone on, and how many of the stream's first
stops are yet to be matched by ends."""
EXPIRED = np.dtype([("key", "i8"), ("seen", "f8"), ("symbol", "i8"), ("end", "i8")])
"""A session that a learned limit has ended: its key's hash, its last event, and the end's number in the window."""
EXPIRED_ROWS = 1 << 16


@hot
def learn_pause(pauses: Record, ending: Record, seconds: float) -> None:
    """Learn that a session went on after this long."""
    ending.continued += 1
    if ending.continued >= _MEMORY:
        ending.continued, ending.stops = ending.continued / 2, ending.stops / 2
    pauses.histogram[0 if seconds < math.sqrt(2) - 1 else min(int(2 * math.log2(1 + seconds)), _BINS - 1)] += 1
    pauses.seen += 1
    if seconds > pauses.long or pauses.seen % 256 == 0:
        _find_long_pause(pauses)


@step
def _find_long_pause(pauses: Record) -> None:
    total = longer = 0.0
    for at in range(_BINS):
        total += pauses.histogram[at]
    long = common = 0
    for at in range(_BINS - 1, -1, -1):
        long = at if longer * _ONE_IN <= total else long
        common = at if longer * _COMMON_ONE_IN <= total else common
        longer += pauses.histogram[at]
    pauses.long, pauses.common = 2 ** ((long + 1) / 2), 2 ** ((common + 1) / 2)
    if total > _MEMORY:
        for at in range(_BINS):
            pauses.histogram[at] /= 2


@hot
def learn_stop(ending: Record, ended: int) -> None:
    """Learn that a session has stopped, when so many have `ended`.

    Sessions that stop at a final event are ended first, so the model meets the other ends late. Those at which sessions
    have stopped from the start must not then look like faults.
    """
    ending.stops += 1
    if ended < _FIRST_ENDS:
        ending.unlearned = min(ending.unlearned + 1, _MOST_UNLEARNED)


@hot
def is_unlearned_end(ending: Record) -> bool:
    """Whether an end here is taken on trust. Each that is uses some of the trust up."""
    trusted = bool(ending.unlearned > 0 and is_ending(ending))
    ending.unlearned -= trusted
    return trusted


@hot
def is_ending(ending: Record) -> bool:
    return bool(ending.stops >= max(_ENDING_STOPS, ENDING_SHARE * (ending.stops + ending.continued)))


@hot
def is_final(ending: Record) -> bool:
    return bool(ending.stops >= max(_ENDING_STOPS, ending.continued / ENDING_SHARE))


@hot
def _limit(pauses: Record, sessions: int, pause: float) -> float:
    """Sessions of one event have no pauses, so `sessions` count too."""
    doubt = 1.0 if pauses.seen >= _SURE_AFTER else max(1.0, _SURE_AFTER / (pauses.seen + sessions + 1))
    if doubt > _MOST_DOUBT:
        return LONGEST
    return float(min(max(_SHORTEST, _MARGIN * pause) * doubt, LONGEST))


@hot
def stop_limit(pauses: Record, sessions: int) -> float:
    """The wait after which a session has stopped, and is over if its last event is final."""
    return _limit(pauses, sessions, pauses.common)


@hot
def short_limit(pauses: Record, sessions: int) -> float:
    """The wait after which it is over if its last event is an ending one."""
    return _limit(pauses, sessions, pauses.long)


@hot
def long_limit(pauses: Record, sessions: int, age: float, open_sessions: int) -> float:
    """The wait after which any session is over. Long pauses take as long to show themselves, so on a stream's first
    day, while there is room, it is a day."""
    young = age < DAY and open_sessions < _ROOMY
    return max(short_limit(pauses, sessions), DAY if young else _SHORTEST_UNUSUAL)
