"""Makes the next step from a row or a timer, and moves its session on once the signals have had it."""

import math

from offbeat.online.batch import ARRIVAL, DELAYED, FIRST, KEYLESS, LAST, NOTHING
from offbeat.online.detect.arrays import CUT, Rows
from offbeat.online.detect.judge import CYCLING, begin_stretch, check_warmth
from offbeat.online.jit import Record, hot, prefetch
from offbeat.online.jit import step as kernel
from offbeat.online.sessions.clock import note_event, spans_jump
from offbeat.online.sessions.life import END as END_SESSION
from offbeat.online.sessions.life import move
from offbeat.online.sessions.pauses import EXPIRED_ROWS, is_unlearned_end, learn_pause
from offbeat.online.sessions.table import MAX_LANES, NO_LANE, SessionArrays
from offbeat.online.sessions.tally import KINDS, RECENT, add_to, count_of, last_symbol
from offbeat.online.sessions.timers import clear_timer
from offbeat.online.signals.step import END_JOB, EVENT_JOB, IN_TRANSIT
from offbeat.online.symbols import END, START
from offbeat.online.tree.trie import BEGINNING, NONE, ROOT, Tree, release, stand
from offbeat.online.tree.window import take_back_end

_FINEST = 0.01
"""Gaps are never judged more finely than this many seconds."""
_MEAN_OVER = 4096
"""The usual surprise is a mean over about this many events."""


@hot
def take_row(control: Record, step: Record, totals: Record, table: SessionArrays, tree: Tree, rows: Rows) -> None:
    """Make the next row the step in hand. If an older session of its key must end first, the row waits."""
    at, clock = control.at, table.clock[0]
    flags, time, symbol = rows.flags[at], rows.times[at], rows.symbols[at]
    step.row, step.time = rows.sessions[at], clock.wall if math.isnan(time) else time
    session = table.sessions[step.row]
    prefetch(table.sessions, rows.sessions[min(at + 4, len(rows.flags) - 1)])
    control.own_end, control.expired = True, False
    if session.state and (flags & FIRST or (not flags & ARRIVAL and 0 < control.idle < time - session.time)):
        begin_closing(control, session, CUT if flags & FIRST else LAST)
        control.own_end, step.gap = False, time - session.time
        return
    if not session.state and (symbol != NOTHING or flags & FIRST):
        _open(totals, table, tree, session, rows.keys[at], rows.sources[at], flags)
    if symbol == NOTHING:
        control.at, control.heard = at + 1, False
        if session.state:
            begin_closing(control, session, flags & (LAST | CUT))
        return
    _look_back(step, table, session)
    step.lane = _lane_of(table, tree, step, session, rows.sources[at])
    lane = table.lanes[step.lane]
    step.job, step.symbol, step.source, step.level = EVENT_JOB, symbol, rows.sources[at], rows.levels[at]
    step.before = last_symbol(lane) if lane.events else START
    place, count = count_of(lane, symbol)
    step.count = count + 1 if place < KINDS else 0
    totals.symbols = max(totals.symbols, symbol + 1)
    _time_step(step, totals, table, session, flags, time)


@hot
def _look_back(step: Record, table: SessionArrays, session: Record) -> None:
    lane = table.lanes[session.lane]
    step.previous, step.previous_source = last_symbol(lane) if lane.events else START, lane.source


@hot
def _time_step(step: Record, totals: Record, table: SessionArrays, session: Record, flags: int, time: float) -> None:
    clock, pauses = table.clock[0], table.pauses[0]
    step.gap, step.tolerance = math.nan, 0.0
    if session.events and not session.whole:
        watched = clock.now - session.seen
        if flags & ARRIVAL:
            if not flags & DELAYED and session.era == clock.era:
                step.gap, step.tolerance = watched, IN_TRANSIT
        elif time >= session.time and not spans_jump(clock, session, time):
            step.gap = time - session.time
            if 0 < step.gap < pauses.resolution and totals.learning:
                pauses.resolution = max(step.gap, _FINEST)
        if totals.learning:
            learn_pause(pauses, table.endings[step.previous], watched if math.isnan(step.gap) else step.gap)
    step.resolution = pauses.resolution
    step.log_gap = math.nan if math.isnan(step.gap) else math.log(step.gap + step.resolution)


@kernel
def _open(totals: Record, table: SessionArrays, tree: Tree, session: Record, key: int, source: int, flags: int) -> None:
    expired = table.expired[key % EXPIRED_ROWS]
    resumed = key != 0 and expired.key == key and not flags & FIRST
    session.whole, session.keyless = flags & FIRST != 0, flags & KEYLESS != 0
    session.partial, session.key = resumed or session.keyless, key
    session.events = session.bits = session.worst = session.elapsed = session.lanes = 0
    session.anomalous = session.silent = session.stopped = session.overdue = False
    session.time, session.opened, session.since_alert = math.nan, totals.begun, 255
    session.first_lane = session.lane = _new_lane(table, tree, session, source)
    if resumed:
        expired.key = 0
        if totals.learning:
            totals.resumed += 1
            learn_pause(table.pauses[0], table.endings[expired.symbol], table.clock[0].now - expired.seen)
            context = take_back_end(tree, expired.end, expired.symbol)
            if context != NONE:
                stand(tree, table.lanes[session.lane], context)
    totals.open += 1
    begin_stretch(totals, session, table.lanes, tree)
    session.resumed = resumed


@hot
def _lane_of(table: SessionArrays, tree: Tree, step: Record, session: Record, source: int) -> int:
    step.returning = False
    if table.lanes[session.lane].source == source:
        return int(session.lane)
    at: int = session.first_lane
    step.returning = True
    while table.lanes[at].source != source:
        step.returning &= at != session.lane
        if table.lanes[at].next == NO_LANE:
            if session.lanes == MAX_LANES:
                break
            table.lanes[at].next = _new_lane(table, tree, session, source)
        at = table.lanes[at].next
    return at


@hot
def has_free_lane(table: SessionArrays) -> bool:
    spare = table.lanes[NO_LANE]
    return bool(spare.next != NO_LANE or spare.events + 1 < len(table.lanes))


@hot
def _new_lane(table: SessionArrays, tree: Tree, session: Record, source: int) -> int:
    spare = table.lanes[NO_LANE]
    at: int = spare.next
    if at == NO_LANE:
        spare.events += 1
        at = spare.events
    else:
        spare.next = table.lanes[at].next
    lane = table.lanes[at]
    lane.next, lane.source, lane.last, lane.elapsed = NO_LANE, source, -1, session.elapsed
    lane.events = lane.kinds = lane.place = 0
    lane.context = ROOT if session.partial else BEGINNING
    tree.nodes[lane.context].holders += 1
    session.lanes += 1
    return at


@hot
def finish_event(control: Record, step: Record, totals: Record, table: SessionArrays, rows: Rows) -> None:
    """Enter the event in its lane and its session, and go on to the next row."""
    session, lane, clock, at = table.sessions[step.row], table.lanes[step.lane], table.clock[0], control.at
    flags, place = rows.flags[at], lane.events % RECENT
    if step.learned:
        totals.surprise += (step.surprise - totals.surprise) / min(totals.events + 1, _MEAN_OVER)
        totals.discoveries += float(totals.events) ** 3 if step.unseen and not session.accepted else 0.0
    lane.recent_gaps[place] = step.gap + session.elapsed - lane.elapsed
    lane.recent[place], lane.recent_bits[place] = step.symbol, min(4 * step.surprise + 0.5, 255)
    session.elapsed += 0 if math.isnan(step.gap) else step.gap
    lane.elapsed, lane.place = session.elapsed, session.events
    add_to(lane, step.symbol, 1)
    lane.events += 1
    session.events += 1
    session.stretch += 1
    session.since_alert = min(session.since_alert + 1, 255)
    totals.events += 1
    totals.unjudged += not (totals.warm or totals.trusted)
    totals.cycled += step.count > CYCLING
    check_warmth(totals)
    if math.isnan(clock.wall):
        clock.now = clock.ticked = clock.now + totals.begun / totals.events
    note_event(clock)
    session.lane, session.touched, session.seen = step.lane, totals.events, clock.now
    session.stopped = session.overdue = False
    session.time = math.nan if flags & ARRIVAL else rows.times[at]
    session.era = -1 if flags & DELAYED else clock.era
    rows.bits[at] = step.surprise
    control.at, control.heard = at + 1, False
    begin_closing(control, session, flags & LAST)


@hot
def begin_closing(control: Record, session: Record, how: int) -> None:
    """`how` is LAST, CUT, or 0 for not at all."""
    control.closing, control.closing_lane = how, session.first_lane


@hot
def take_lane(step: Record, table: SessionArrays, lane: int) -> None:
    """Prepare a step that has no event of its own."""
    _look_back(step, table, table.sessions[step.row])
    step.lane, step.source, step.level, step.count, step.returning = lane, table.lanes[lane].source, 0, 0, False
    step.before = last_symbol(table.lanes[lane]) if table.lanes[lane].events else START


@hot
def take_end(control: Record, step: Record, table: SessionArrays) -> None:
    """Make the end of the closing session's next lane the step in hand."""
    take_lane(step, table, control.closing_lane)
    step.job, step.symbol, step.gap = END_JOB, END, 0.0 if control.own_end else step.gap
    if step.lane == table.sessions[step.row].first_lane:
        step.usual_stop = table.sessions[step.row].stopped and is_unlearned_end(table.endings[step.previous])
    control.closing_lane = table.lanes[step.lane].next


@kernel
def close(control: Record, step: Record, totals: Record, table: SessionArrays, tree: Tree) -> None:
    """Free the lanes and the timer of a session that has had its verdict."""
    session = table.sessions[step.row]
    if control.expired and session.events:
        expired, last = table.expired[session.key % EXPIRED_ROWS], table.lanes[session.lane]
        expired.key, expired.seen, expired.symbol, expired.end = session.key, session.seen, last_symbol(last), last.last
    at, spare = session.first_lane, table.lanes[NO_LANE]
    while at != NO_LANE:
        lane = table.lanes[at]
        release(tree, lane.context)
        spare.next, lane.next, at = at, spare.next, lane.next
    clear_timer(table.heap, table.sessions, step.row)
    move(session, END_SESSION)
    totals.open -= 1
    totals.cut += control.closing == CUT
    control.closing = 0
