"""The detector's one loop. It can stop between any two jobs, and in the middle of one for an alert.

Everything that it needs to go on is in the head record, so its results do not depend on where batches end.
For each row: the clock hears it, the timers that are then due fire, the event is applied, and the session may end.
"""

import math

from offbeat.online.automata.pdfa import NO_STATE
from offbeat.online.batch import ARRIVAL, DELAYED, FIRST, LAST, NOTHING
from offbeat.online.detect.bursts import burst
from offbeat.online.detect.clock import in_lull, learn_pause, learned_idle, note_event, reach, vote
from offbeat.online.detect.composition import RECENT
from offbeat.online.detect.layout import (
    ALERT,
    COMPACT,
    CROWDED,
    CUT,
    DONE,
    ECHO,
    ECHO_SYMBOLS,
    END_JOB,
    EVENT_JOB,
    EXPIREDS,
    LULL,
    LULL_OVER,
    NO_JOB,
    NOVELTY,
    OMEN,
    SILENCE_JOB,
    STRETCH,
    TREE_FULL,
    VERDICTS_FULL,
    WAKE,
    Norms,
    Rows,
    Watch,
)
from offbeat.online.detect.learn import apply_step, begin_stretch, judge, raise_evidence
from offbeat.online.detect.timers import clear_timer, set_timer
from offbeat.online.detect.timing import learn_stall
from offbeat.online.detect.weigh import is_warm, last_symbol, weigh_silence, weigh_step
from offbeat.online.jit import Array, Record, hot, lean, prefetch, step
from offbeat.online.symbols import END
from offbeat.online.tree.trie import BEGINNING, ROOT, Tree, has_room, release

_FINEST = 0.01
_IN_TRANSIT = 10.0
"""Shippers and networks hold events back for up to this many seconds, with nothing wrong at the source. So arrival
times are this coarse, and a key with times of its own is given this long before its silence counts."""
_LOOK_AGAIN = 1.15


@lean
def run(watch: Watch, tree: Tree, norms: Norms, automaton: tuple[Array, ...], rows: Rows) -> int:
    head, clock = watch.head[0], watch.clock[0]
    while True:
        if head.job == NO_JOB:
            if not has_room(tree):
                return TREE_FULL
            if head.verdicts == len(watch.verdicts):
                return VERDICTS_FULL
            if head.closing:
                head.job, head.symbol, head.log_gap = END_JOB, END, math.nan
                head.gap = 0.0 if head.own_end else head.gap
            elif head.events >= head.wake_events or clock.now >= head.wake_now:
                return WAKE
            elif head.events >= head.compact_events:
                return COMPACT
            elif not head.lull and in_lull(clock) and is_warm(head) and not head.trusted:
                head.lull = True
                return LULL
            elif watch.heap[0] and watch.sessions[watch.heap[1]].due <= clock.now:
                _fire(watch, norms)
            elif head.open > head.max_sessions and head.at < len(rows.flags) and not rows.flags[head.at] & CUT:
                return CROWDED
            elif head.at == len(rows.flags):
                return DONE
            elif not head.timed:
                _hear(head, clock, watch.sessions, rows)
            elif head.lull and rows.symbols[head.at] != NOTHING:
                head.lull = False
                note_event(clock)
                return LULL_OVER
            elif rows.flags[head.at] & ECHO:
                _echo(watch, tree, norms.bursts, int(rows.times[head.at]))
            else:
                _take(watch, tree, rows, len(automaton[4]) > 0)

            if head.job == NO_JOB:
                continue
            session = watch.sessions[head.row]
            if head.job == SILENCE_JOB:
                return ALERT
            if head.closing != CUT:
                weigh_step(head, session, tree, norms, automaton)
                if head.evidence >= head.alarm and _may_alert(head, session):
                    return ALERT
        _apply(watch, tree, norms, rows)


@hot
def _may_alert(head: Record, session: Record) -> bool:
    excused = session.excused and not (head.ominous and head.signal in (NOVELTY, OMEN))
    return is_warm(head) and not (head.trusted or session.suspect or excused)


@hot
def _hear(head: Record, clock: Record, sessions: Array, rows: Rows) -> None:
    at, head.timed = head.at, True
    time = rows.times[at]
    if math.isnan(time) or rows.symbols[at] == NOTHING:
        return
    if not rows.flags[at] & ARRIVAL:
        vote(clock, sessions, rows.sessions[at], rows.keys[at], time, head.events + 1)
    elif math.isnan(clock.wall) or not (rows.flags[at] & DELAYED or clock.voters):
        reach(clock, time)


@hot
def _echo(watch: Watch, tree: Tree, bursts: Array, news: int) -> None:
    head, symbol = watch.head[0], news % ECHO_SYMBOLS - 1
    head.elsewhere += news // ECHO_SYMBOLS
    head.at, head.timed = head.at + 1, False
    if symbol != NOTHING:
        burst(tree, bursts[symbol], symbol, head.events + head.elsewhere, watch.omens[symbol])


@hot
def _take(watch: Watch, tree: Tree, rows: Rows, has_automaton: bool) -> None:
    """Make the next row the job in hand. If an older session of its key must end first, the row waits."""
    head, clock = watch.head[0], watch.clock[0]
    at = head.at
    flags, time = rows.flags[at], rows.times[at]
    head.row, head.symbol = rows.sessions[at], rows.symbols[at]
    head.moment = clock.wall if math.isnan(time) else time
    session = watch.sessions[head.row]
    prefetch(watch.sessions, rows.sessions[min(at + 4, len(rows.flags) - 1)])
    own_time = not flags & ARRIVAL
    if session.open and (flags & FIRST or (own_time and 0 < head.idle < time - session.time)):
        head.closing, head.own_end, head.gap = CUT if flags & FIRST else LAST, False, time - session.time
        return
    head.own_end = True
    if not session.open and (head.symbol != NOTHING or flags & FIRST):
        _open(watch, tree, rows.keys[at], flags & FIRST != 0, has_automaton)
    if head.symbol == NOTHING:
        head.at, head.timed = at + 1, False
        head.closing = flags & (LAST | CUT) if session.open else 0
        return

    head.job, head.gap, head.resolution = EVENT_JOB, math.nan, _IN_TRANSIT
    head.ominous = watch.omens[head.symbol]
    if session.events and not session.whole:
        if own_time and time >= session.time:
            head.gap = time - session.time
            if 0 < head.gap < clock.resolution and head.learning:
                clock.resolution = max(head.gap, _FINEST)
            head.resolution = clock.resolution
        elif not own_time and not flags & DELAYED and session.era == clock.era:
            head.gap = clock.now - session.seen
    head.log_gap = math.nan if math.isnan(head.gap) else math.log(head.gap + head.resolution)


@hot
def _open(watch: Watch, tree: Tree, key: int, whole: bool, has_automaton: bool) -> None:
    head, clock = watch.head[0], watch.clock[0]
    session = watch.sessions[head.row]
    # A key that returns after a learned idle limit closed it is in the middle of something, and is not blamed.
    expired = watch.expired[key % EXPIREDS]
    resumed = key != 0 and expired.key == key and not whole
    if resumed:
        expired.key = 0
        learn_pause(clock, clock.now - expired.seen)
    session.context = ROOT if resumed else BEGINNING
    tree.nodes[session.context].holders += 1
    session.state = 0 if has_automaton and not resumed else NO_STATE
    session.open, session.whole, session.partial, session.key = True, whole, resumed, key
    session.events = session.kinds = session.bits = session.run = session.worst = 0
    session.anomalous = session.suspect = False
    session.last, session.time, session.opened, session.calm = -1, math.nan, head.begun, 255
    for place in range(RECENT):
        session.recent[place] = 0
    head.open += 1
    begin_stretch(head, session, tree)
    session.excused = resumed


@hot
def _apply(watch: Watch, tree: Tree, norms: Norms, rows: Rows) -> None:
    head, clock = watch.head[0], watch.clock[0]
    session, job = watch.sessions[head.row], head.job
    head.job = NO_JOB
    if job == SILENCE_JOB:
        raise_evidence(head, session)
        if session.excused and head.learning:
            learn_stall(norms.waits[last_symbol(session)])
        return
    if head.closing != CUT:
        apply_step(head, clock, session, tree, norms)
    if job == EVENT_JOB:
        _touch(watch, norms.waits, rows)
    ended = job == END_JOB
    if ended or (session.stretch == STRETCH and not head.closing):
        judge(head, session, watch.verdicts[head.verdicts], norms, ended, ended and head.closing == LAST)
        if ended:
            release(tree, session.context)
            clear_timer(watch.heap, watch.sessions, head.row)
            session.open, head.closing = False, 0
            head.open -= 1
        else:
            begin_stretch(head, session, tree)


@hot
def _touch(watch: Watch, waits: Array, rows: Rows) -> None:
    """Finish with the row of an event."""
    head, clock = watch.head[0], watch.clock[0]
    session, at = watch.sessions[head.row], head.at
    flags = rows.flags[at]
    rows.bits[at] = head.surprise
    head.at, head.timed, head.closing = at + 1, False, flags & LAST
    session.touched, session.seen, session.resting = head.events, clock.now, False
    session.time = math.nan if flags & ARRIVAL else rows.times[at]
    session.era = -1 if flags & DELAYED else clock.era
    note_event(clock)
    if not (session.whole or head.closing or math.isnan(clock.wall)):
        due = clock.now + min(waits[head.symbol].patience or 1.0, idle_limit(head, clock))
        if session.place == 0 or due < session.due:
            set_timer(watch.heap, watch.sessions, head.row, due)


@hot
def idle_limit(head: Record, clock: Record) -> float:
    return float(head.idle) if head.idle else learned_idle(clock, head.open)


@lean
def idle_in_force(heads: Array, clocks: Array) -> float:
    return idle_limit(heads[0], clocks[0])


@step
def _fire(watch: Watch, norms: Norms) -> None:
    """Look at the session whose timer is first: raise its silence, end it, or set the timer again."""
    head, clock = watch.head[0], watch.clock[0]
    row = head.row = watch.heap[1]
    session = watch.sessions[row]
    wait, limit = norms.waits[last_symbol(session)], idle_limit(head, clock)
    expiring = session.due >= session.seen + limit
    waited = head.gap = limit if expiring else session.due - session.seen
    head.moment, head.own_end = clock.wall - (clock.now - session.due), False
    if wait.patience and not session.resting and (expiring or waited >= wait.patience):
        own_time = not math.isnan(session.time)
        head.resolution = clock.resolution if own_time else _IN_TRANSIT
        head.log_gap = math.log(max(waited - _IN_TRANSIT * own_time, 0) + head.resolution)
        weigh_silence(head, session, norms.tails, wait, expiring)
        if head.evidence >= head.alarm:
            session.resting = True
            if not _stalls_normally(head, session, wait):
                head.job = SILENCE_JOB if session.calm >= RECENT else NO_JOB
            elif head.learning:
                learn_stall(wait)
            return
    if expiring:
        head.closing = LAST
        if not head.idle:
            expired = watch.expired[session.key % EXPIREDS]
            expired.key, expired.seen = session.key, session.seen
    else:
        growth = _LOOK_AGAIN if wait.patience and not session.resting else 4.0
        again = max(waited * growth, wait.patience or 1.0)
        set_timer(watch.heap, watch.sessions, row, session.seen + min(again, limit))


@hot
def _stalls_normally(head: Record, session: Record, wait: Record) -> bool:
    """Whether sessions are known to stop here, or it is too early to know that they do not."""
    early = session.seen < wait.ripe + 2 * head.gap or not is_warm(head)
    return bool(early or head.trusted or session.excused or wait.stalls > 2**-head.alarm)
