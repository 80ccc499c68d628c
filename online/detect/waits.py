"""What a session's timer does: it has the wait scored, counts a stop, or ends the session."""

import math

from offbeat.online.batch import LAST
from offbeat.online.detect.steps import begin_closing, take_lane
from offbeat.online.jit import Array, Record, hot, lean
from offbeat.online.jit import step as kernel
from offbeat.online.sessions.clock import DAY
from offbeat.online.sessions.life import NORMAL
from offbeat.online.sessions.pauses import is_ending, is_final, learn_stop, long_limit, short_limit, stop_limit
from offbeat.online.sessions.table import SessionArrays
from offbeat.online.sessions.timers import set_timer
from offbeat.online.signals.step import IN_TRANSIT, WAIT_JOB

_LOOK_AGAIN, _LOOK_MUCH_LATER = 1.15, 2.0
"""A wait is looked at again when it has grown by the first factor if it is being scored, and else by the second."""
_MUTED_AGAIN, _MUTED_GROWTH = 60.0, 0.05
"""A silence that was muted is found again, in case the mute is over, after a minute or when it has grown by 5%."""
_AWAITED = 30 * DAY
"""A device that has been reported silent is awaited for this long."""


@hot
def _is_long_lived(totals: Record, session: Record) -> bool:
    """Whether a key is like a device, which is expected to speak again, and not like a request."""
    return bool(session.events > 2 * totals.longest)


@hot
def start_wait(control: Record, step: Record, totals: Record, table: SessionArrays) -> None:
    """Set the timer after an event. One that is set too early is left, and is put right when it fires."""
    session, clock = table.sessions[step.row], table.clock[0]
    timed = not math.isnan(clock.wall)
    if session.whole or control.closing or (control.idle and not timed):
        return
    # On a young stream the limits are still shrinking, so no look is further off than the stream is old.
    limit = control.idle or min(stop_limit(table.pauses[0], totals.begun), max(clock.now, 1.0))
    due = clock.now + min(step.patience, limit)
    if session.place == 0 or due < session.due:
        set_timer(table.heap, table.sessions, step.row, due)


@hot
def _limit(control: Record, totals: Record, table: SessionArrays, session: Record, symbol: int) -> float:
    """How long this session may wait."""
    clock, pauses = table.clock[0], table.pauses[0]
    if control.idle:
        return float(control.idle)
    if session.overdue and session.state != NORMAL and _is_long_lived(totals, session):
        return max(_AWAITED, long_limit(pauses, totals.begun, clock.now, totals.open))
    if is_final(table.endings[symbol]):
        return stop_limit(pauses, totals.begun)
    if is_ending(table.endings[symbol]):
        return short_limit(pauses, totals.begun)
    if math.isnan(clock.wall):  # Other keys' events are too weak a clock to blame a session by.
        return math.inf
    return long_limit(pauses, totals.begun, DAY if session.silent else clock.now, totals.open)


@kernel
def take_wait(control: Record, step: Record, totals: Record, table: SessionArrays) -> None:
    """Make the wait of the session whose timer is first the step in hand."""
    step.row = table.heap[1]
    session, clock = table.sessions[step.row], table.clock[0]
    take_lane(step, table, session.lane)
    step.job, step.symbol, step.time = WAIT_JOB, step.previous, clock.wall - (clock.now - session.due)
    limit = _limit(control, totals, table, session, step.symbol)
    step.last_look = session.due >= session.seen + limit
    step.gap = limit if step.last_look else max(session.due - session.seen, 0)
    step.tolerance, step.resolution, step.usual_stop = IN_TRANSIT, table.pauses[0].resolution, False
    control.own_end, step.long_lived = False, _is_long_lived(totals, session)


@kernel
def finish_wait(control: Record, step: Record, totals: Record, table: SessionArrays) -> None:
    """End the session, or set its timer again."""
    session, short = table.sessions[step.row], stop_limit(table.pauses[0], totals.begun)
    if step.gap >= short and not session.stopped:
        session.stopped = True
        if totals.learning and session.state == NORMAL:
            learn_stop(table.endings[step.symbol], totals.ended)
    limit = _limit(control, totals, table, session, step.symbol)
    if session.due >= session.seen + limit:
        begin_closing(control, session, LAST)
        control.expired = not control.idle
        return
    scored = step.patience < math.inf and not session.overdue
    again = (
        max(step.gap * _LOOK_AGAIN, step.patience)
        if scored
        else max(step.gap * _LOOK_MUCH_LATER, min(short, max(step.now, 1.0)))
    )
    if control.muted:
        again, session.overdue = step.gap + max(_MUTED_AGAIN, step.gap * _MUTED_GROWTH), False
    if not session.stopped:
        again = min(again, max(short, step.gap + 1.0))
    set_timer(table.heap, table.sessions, step.row, session.seen + min(again, limit))


@lean
def idle_in_force(controls: Array, totals: Array, table: SessionArrays) -> float:
    return float(controls[0].idle or long_limit(table.pauses[0], totals[0].begun, table.clock[0].now, totals[0].open))
