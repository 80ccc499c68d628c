"""The stream clock, and what it learns about gaps.

`now` is the time that the stream has been watched for. It never runs backwards, and every timer runs on it. `wall`
is the same moment by the events' own times. The last few distinct keys are voters, and the clock goes where most of
them are, so one wrong device cannot move it. When the others fall silent, a lone key moves it by its own gaps, each
held to a usual length, and never by what time it says it is.
"""

import math

import numpy as np

from offbeat.online.jit import Array, Record, hot, lean, step

_VOTERS = 7
_BEHIND = 300.0
_YEAR = 365 * 86400.0
_DAY = 86400.0
_SHORTEST_IDLE = 600.0
_GAP_BINS = 64

CLOCK = np.dtype(
    [
        ("now", "f8"),
        ("wall", "f8"),  # NaN until an event has a time
        ("ticked", "f8"),  # `now` at the last tick
        ("era", "i4"),  # grows with each pause, across which arrival times are not compared
        ("adrift", "?"),  # after a pause: the next jump is time that nobody watched
        ("voters", "i8"),
        ("keys", "i8", _VOTERS),
        ("rows", "i8", _VOTERS),
        ("heard", "i8", _VOTERS),  # the number of each voter's last event
        ("times", "f8", _VOTERS),
        ("behind", "u1", _VOTERS),
        ("gaps", "f8", _GAP_BINS),  # a histogram of gaps within sessions, by half powers of two
        ("gaps_seen", "i8"),
        ("long_gap", "f8"),  # about one gap in a thousand is longer
        ("resolution", "f8"),
        ("last_event", "f8"),
        ("lulls", "f8", 3),  # the longest gaps of the whole stream, longest first
    ],
    align=True,
)


def new_clock() -> Array:
    clock = np.zeros(1, CLOCK)
    clock["wall"], clock["resolution"] = np.nan, 1.0
    return clock


@hot
def reach(clock: Record, wall: float) -> None:
    """Move on to a time that is not in doubt."""
    if wall <= clock.wall:
        return
    if wall - clock.wall < _YEAR and not clock.adrift:
        clock.now += wall - clock.wall
    clock.wall, clock.adrift = wall, False


@lean
def tick(clocks: Array, seconds: float) -> None:
    """Count time that has passed on a live stream, less what its events have already shown."""
    clock = clocks[0]
    ahead = clock.ticked + seconds - clock.now
    if ahead > 0 and not math.isnan(clock.wall):
        clock.now += ahead
        clock.wall += ahead
    clock.ticked = clock.now


@step
def vote(clock: Record, sessions: Array, row: int, key: int, time: float, event: int) -> None:
    """Hear the own time of event number `event`, before it is applied to its session."""
    me, session, wall = _enrol(clock, key), sessions[row], clock.wall
    clock.keys[me], clock.rows[me], clock.heard[me], clock.times[me] = key, row, event, time
    clock.behind[me] = time < clock.wall - _BEHIND
    if time <= clock.wall and not clock.behind[me]:
        return
    ahead = behind = spoken = 0
    for i in range(clock.voters):
        ahead += not clock.times[i] <= clock.wall
        behind += clock.behind[i]
        spoken += i != me and clock.heard[i] > session.touched
    if 2 * behind > clock.voters:
        clock.wall = _median(clock)
        for i in range(clock.voters):
            clock.behind[i] = False
    elif 2 * ahead > clock.voters:
        reach(clock, _median(clock))
        _excuse_voters(clock, sessions, wall)
    elif session.open and time > session.time and 2 * spoken < clock.voters - 1 and not clock.adrift:
        gap = min(time - session.time, 2 * clock.long_gap)
        reach(clock, min(time, wall + session.seen + gap - clock.now))


@hot
def _enrol(clock: Record, key: int) -> int:
    stalest = 0
    for i in range(clock.voters):
        if clock.keys[i] == key:
            return i
        if clock.heard[i] < clock.heard[stalest]:
            stalest = i
    if clock.voters == _VOTERS:
        return stalest
    clock.voters += 1
    clock.keys[clock.voters - 1] = -1
    return int(clock.voters - 1)


@hot
def _median(clock: Record) -> float:
    """The latest time that most voters have reached."""
    best = -math.inf
    for i in range(clock.voters):
        reached = 0
        for j in range(clock.voters):
            reached += clock.times[j] >= clock.times[i]
        if 2 * reached > clock.voters:
            best = max(best, clock.times[i])
    return best


@hot
def _excuse_voters(clock: Record, sessions: Array, wall: float) -> None:
    """The first keys to speak after a jump were noted at the old time. They have not been waiting since."""
    for i in range(clock.voters):
        session = sessions[clock.rows[i]]
        if clock.times[i] > wall and session.open and session.touched == clock.heard[i]:
            session.seen = max(session.seen, clock.now - max(clock.wall - clock.times[i], 0))


@hot
def learn_pause(clock: Record, gap: float) -> None:
    """Learn a gap within a session."""
    clock.gaps[min(int(2 * math.log2(1 + gap)), _GAP_BINS - 1)] += 1
    clock.gaps_seen += 1
    if gap > clock.long_gap or clock.gaps_seen % 4096 == 0:
        _find_long_gap(clock)


@step
def _find_long_gap(clock: Record) -> None:
    total = longer = 0.0
    for at in range(_GAP_BINS):
        total += clock.gaps[at]
    for at in range(_GAP_BINS - 1, -1, -1):
        longer += clock.gaps[at]
        if longer > total / 1000:
            clock.long_gap = 2 ** ((at + 1) / 2)
            break
    if total > 1e6:
        for at in range(_GAP_BINS):
            clock.gaps[at] /= 2


@hot
def learned_idle(clock: Record, open_sessions: int) -> float:
    """A stream's long pauses take as long to show themselves. So on its first day, while there is room, a session
    is given a day."""
    young = clock.now < _DAY and open_sessions < 100_000
    return float(min(max(_DAY if young else _SHORTEST_IDLE, 4 * clock.long_gap), 30 * _DAY))


@hot
def in_lull(clock: Record) -> bool:
    """Whether the whole stream has been silent for far longer than it has been three times before."""
    return bool(clock.now - clock.last_event > max(60.0, 4 * clock.lulls[2]))


@hot
def note_event(clock: Record) -> None:
    gap, lulls = clock.now - clock.last_event, clock.lulls
    if gap > 0:
        clock.last_event = clock.now
        kept = 1 - min(gap, 3600.0) / (30 * _DAY)
        for i in range(3):
            lulls[i], gap = max(lulls[i] * kept, gap), min(lulls[i] * kept, gap)
