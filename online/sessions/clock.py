"""The stream clock, on which every timer runs.

`now` is how long the stream has been watched, and never runs backwards. `wall` is the same moment by the events' own
times. While any key's times agree with `wall`, the clock stays with them. It moves further only when several keys in a
row are ahead, and then to the earliest of them, so a wrong clock harms only its own keys. When the others fall silent,
a lone key moves it by its own gaps. A stream with no times counts one second for each session.
"""

import math

import numpy as np

from offbeat.online.jit import Array, Record, hot, lean, step

DAY = 86400.0
_ON_TIME = 1.0
"""An event within this many seconds of the clock agrees with it."""
_STEP = 5.0
"""On a live stream, times that run this many seconds ahead of the ticks are from a clock that was set."""
_JUMP = 30.0
"""Times that disagree by more than this many seconds are from different clocks, or from one that was set."""
_FEW_VOTERS, _VOTERS = 4, 16
"""How many keys in a row it takes to move the clock: the first where all times are in order, the second where some
clocks are wrong. With a quarter of them wrong, 16 in a row are so once in four billion."""
_WARY_EVENTS = 10_000
"""For how many events a time that is out of order is remembered."""
_FIRST_EVENTS = 5000
_LONGEST_MOVE = 365 * DAY
_SHORTEST_LULL, _LULL_FACTOR = 60.0, 4
"""The whole stream is silent after this many seconds, and this many times its third longest pause."""
_LULL_MEMORY = 30 * DAY

CLOCK = np.dtype(
    [
        ("now", "f8"),
        ("wall", "f8"),  # NaN until an event has a time
        ("ticked", "f8"),  # `now` at the last tick
        ("live", "?"),  # ticks show how much time really passes
        ("stepped", "?"),  # since the last tick, the times have jumped ahead of the ticks
        ("adrift", "?"),  # after a pause: the next move is time that nobody watched
        ("era", "i4"),  # grows with each pause or step, across which arrival times are not compared
        ("agreed", "i8"),  # the number of the last event that agreed with the clock
        ("wary_until", "i8"),
        ("latest", "f8"),  # the time of the last event
        ("voters", "i8"),  # the last few distinct keys
        ("keys", "i8", _VOTERS),
        ("rows", "i8", _VOTERS),
        ("heard", "i8", _VOTERS),  # the number of each voter's last event
        ("times", "f8", _VOTERS),
        ("last_event", "f8"),
        ("lulls", "f8", 3),  # the longest pauses of the whole stream, longest first
        ("in_lull", "?"),
    ],
    align=True,
)


@hot
def _reach(clock: Record, wall: float) -> None:
    """Move on to a time that is not in doubt."""
    ahead = wall - clock.wall
    if ahead <= 0:
        return
    if ahead > _STEP and clock.live and not clock.stepped:  # The ticks would have shown it, so a clock was set.
        clock.stepped = True
        clock.era += 1
    elif ahead < _LONGEST_MOVE and not clock.adrift:
        clock.now += ahead
    clock.wall, clock.adrift = wall, False


@hot
def _set_back(clock: Record, wall: float) -> None:
    clock.wall, clock.stepped = wall, False
    clock.era += 1


@lean
def tick(clocks: Array, seconds: float, live: bool) -> None:
    """Count time that has passed, less what the events have shown. Unless `live`, the clock stands still."""
    clock = clocks[0]
    ahead = clock.ticked + seconds - clock.now
    if not live:
        clock.era += 1
        clock.adrift = True
    elif ahead > 0 and not math.isnan(clock.wall):
        clock.now += ahead
        clock.wall += ahead
    clock.ticked, clock.live, clock.stepped = clock.now, live, False


@hot
def hear_arrival(clock: Record, time: float, delayed: bool) -> None:
    """Hear the time at which an event arrived. It counts only on a stream whose events have no times of their own."""
    if math.isnan(clock.wall) or not (delayed or clock.voters):
        if time < clock.wall - _JUMP:
            _set_back(clock, time)
        _reach(clock, time)


@hot
def hear(clock: Record, sessions: Array, row: int, key: int, time: float, event: int, long_pause: float) -> None:
    """Hear the own time of event number `event`, before it is applied to its session."""
    if time < clock.latest - _JUMP:
        clock.wary_until = event + _WARY_EVENTS
    clock.latest = time
    on_time = not abs(time - clock.wall) > _ON_TIME
    if on_time:
        clock.agreed = event
        _reach(clock, time)
    if not on_time or clock.voters < _VOTERS:
        _vote(clock, sessions, row, key, time, event, long_pause)


@step
def _vote(clock: Record, sessions: Array, row: int, key: int, time: float, event: int, long_pause: float) -> None:
    me, session, wall = _enrol(clock, key), sessions[row], clock.wall
    clock.keys[me], clock.rows[me], clock.heard[me], clock.times[me] = key, row, event, time
    ahead = behind = spoken = 0
    earliest = me
    for i in range(clock.voters):
        spoken += i != me and clock.heard[i] > session.touched
        if clock.heard[i] > clock.agreed:
            behind += clock.times[i] < wall - _JUMP
            if clock.times[i] > wall:
                ahead += 1
                earliest = i if clock.times[i] < clock.times[earliest] or clock.times[earliest] <= wall else earliest
    most = _VOTERS if clock.voters == _VOTERS else clock.voters // 2 + 1
    if behind >= most:
        clock.agreed = event
        _set_back(clock, time)
    elif ahead >= (most if event < clock.wary_until else min(most, _FEW_VOTERS)):
        clock.agreed = clock.heard[earliest]
        # If clocks disagree, the first events may have been from a wrong one. Leaving it takes no time.
        clock.adrift |= event < min(clock.wary_until, _FIRST_EVENTS) and clock.times[earliest] > wall + _JUMP
        _reach(clock, clock.times[earliest])
        _excuse_voters(clock, sessions, wall, me)
    elif session.state and time > session.time and not clock.adrift:
        alone = session.touched >= clock.agreed and 2 * spoken < clock.voters - 1
        gap = min(time - session.time, 2 * long_pause)
        _reach(clock, min(time, wall + session.seen + gap - clock.now) if alone else wall)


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
    return int(clock.voters - 1)


@hot
def _excuse_voters(clock: Record, sessions: Array, wall: float, me: int) -> None:
    """The first keys to speak after a jump were noted at the old time. They have not been waiting since."""
    for i in range(clock.voters):
        if clock.times[i] > wall and clock.rows[i] < len(sessions):
            session = sessions[clock.rows[i]]
            if session.state and (session.touched == clock.heard[i] or i == me) and session.time > wall:
                session.seen = max(session.seen, clock.now - max(clock.wall - session.time, 0))


@hot
def _lull_limit(clock: Record) -> float:
    return float(max(_SHORTEST_LULL, _LULL_FACTOR * clock.lulls[2]))


@hot
def is_lull(clock: Record) -> bool:
    """Whether the whole stream has been silent for far longer than it has been three times before."""
    return bool(clock.now - clock.last_event > _lull_limit(clock))


@hot
def spans_jump(clock: Record, session: Record, time: float) -> bool:
    """Whether the gap up to an event's own time is the whole stream's or a clock's, and not its session's."""
    unwatched = time - session.time > clock.now - session.seen + _STEP
    if clock.live:
        return bool(unwatched and (time > clock.wall + _STEP or session.era != clock.era))
    return bool(time - clock.wall > _lull_limit(clock) and unwatched and clock.lulls[2] > 0)


@hot
def note_event(clock: Record) -> None:
    """End a pause of the whole stream, and remember it if it is among the longest."""
    gap, lulls = clock.now - clock.last_event, clock.lulls
    if gap > 0:
        clock.last_event = clock.now
        kept = 1 - min(gap, 3600.0) / _LULL_MEMORY
        for i in range(3):
            lulls[i], gap = max(lulls[i] * kept, gap), min(lulls[i] * kept, gap)


def restart(clock: Record) -> None:
    """Prepare for other input, whose times have nothing to do with those so far."""
    clock["last_event"] = clock["ticked"] = clock["now"]
    clock["wall"] = clock["latest"] = np.nan
    clock["voters"] = clock["wary_until"] = clock["in_lull"] = clock["live"] = 0
