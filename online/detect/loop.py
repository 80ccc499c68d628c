"""The detector's one loop. It can stop between any two steps, and in the middle of one for a finding.

Everything that it needs to go on is in its arrays, so its results do not depend on where batches end. For each row: the
clock hears it, the timers that are then due fire, the event is scored and applied, and the session may end.

A step is scored by every signal before any learns from it. If it is odd, the loop returns in between, so that the
finding is explained by the model as it was, and the policy decides whether the step is learned.
"""

import math
from typing import Any

from offbeat.online.alerts.calibration import NO_SCORE
from offbeat.online.batch import ARRIVAL, DELAYED, LAST, NOTHING
from offbeat.online.detect import arrays
from offbeat.online.detect.arrays import CUT, LoopArrays, Rows
from offbeat.online.detect.judge import begin_stretch, calibrate, give_verdict, learn_stretch, note_evidence, weigh
from offbeat.online.detect.steps import close, finish_event, has_free_lane, take_end, take_row
from offbeat.online.detect.waits import finish_wait, start_wait, take_wait
from offbeat.online.jit import Record, call_each, hot, lean, uncached
from offbeat.online.sessions.clock import hear, hear_arrival, is_lull, note_event
from offbeat.online.sessions.life import NORMAL, calibrates, is_judged
from offbeat.online.sessions.table import NO_LANE, STRETCH, SessionArrays
from offbeat.online.signals.registry import SIGNALS
from offbeat.online.signals.step import END_JOB, EVENT_JOB, NO_JOB, WAIT_JOB
from offbeat.online.tree.trie import Tree, chance, child, has_room
from offbeat.online.tree.window import advance, expire, skip

_AFTERMATH = 6
"""A fault may run on into the next stretch, where it looks milder, so this many events after one are not learned."""
_FEW_RESUMED, _RESUMED_ONE_IN = 4, 20
"""Ends have been learned wrongly if more sessions than this have carried on, and one in so many of those ended."""
_LEEWAY = 2.0
"""The loop also stops for a step that is this many bits short of an alert, in case it repeats a known fault."""
_GO_ON = -1

_KERNELS = tuple(kernel for signal in SIGNALS for kernel in signal.kernels)
"""They are named here so that a change in any of them makes the cached loop stale."""
_score_event = call_each(lambda own: own.kernels.score_event)
_score_end = call_each(lambda own: own.kernels.score_end)
_score_wait = call_each(lambda own: own.kernels.score_wait)
_learn_event = call_each(lambda own: own.kernels.learn_event)
_learn_end = call_each(lambda own: own.kernels.learn_end)
_learn_wait = call_each(lambda own: own.kernels.learn_wait)


@hot
def _next_step(loop: LoopArrays, table: SessionArrays, tree: Tree, rows: Rows) -> int:
    """Do the next thing that is due, which may put a step in hand. Returns a reason to stop, or _GO_ON."""
    control, step, totals, clock = loop.control[0], loop.step[0], loop.totals[0], table.clock[0]
    at, more = control.at, control.at < len(rows.flags)
    if not has_room(tree):
        return arrays.TREE_FULL
    if control.verdicts == len(loop.verdicts):
        return arrays.VERDICTS_FULL
    if control.closing:
        if table.sessions[step.row].silent:
            table.sessions[step.row].silent = False
            return arrays.SILENCE_OVER
        if control.closing == LAST and control.closing_lane != NO_LANE:
            take_end(control, step, table)
        else:
            _end_stretch(loop, table.sessions[step.row], True)
            close(control, step, totals, table, tree)
    elif clock.now >= control.wake_now:
        return arrays.WAKE
    elif totals.events >= control.compact_events:
        return arrays.COMPACT
    elif not clock.in_lull and is_lull(clock) and totals.warm and not totals.trusted:
        clock.in_lull = True
        return arrays.LULL
    elif table.heap[0] and table.sessions[table.heap[1]].due <= clock.now:
        take_wait(control, step, totals, table)
    elif totals.resumed - totals.resumed_known > max(
        totals.resumed_known, _FEW_RESUMED, totals.ended // _RESUMED_ONE_IN
    ):
        return arrays.ENDED_TOO_SOON
    elif not more:
        return arrays.DONE
    elif totals.open > control.max_sessions and not rows.flags[at] & CUT:
        return arrays.CROWDED
    elif not control.heard:
        _hear(control, totals, table, rows)
    elif clock.in_lull and rows.symbols[at] != NOTHING:
        clock.in_lull = False
        note_event(clock)
        return arrays.LULL_OVER
    elif table.sessions[rows.sessions[at]].silent:
        step.row, table.sessions[rows.sessions[at]].silent = rows.sessions[at], False
        return arrays.SILENCE_OVER
    elif not has_free_lane(table):
        return arrays.LANES_FULL
    else:
        take_row(control, step, totals, table, tree, rows)
    return _GO_ON


@hot
def _hear(control: Record, totals: Record, table: SessionArrays, rows: Rows) -> None:
    at, control.heard, clock = control.at, True, table.clock[0]
    time, flags = rows.times[at], rows.flags[at]
    if math.isnan(time) or rows.symbols[at] == NOTHING:
        return
    if flags & ARRIVAL:
        hear_arrival(clock, time, flags & DELAYED != 0)
    else:
        hear(clock, table.sessions, rows.sessions[at], rows.keys[at], time, totals.events + 1, table.pauses[0].long)


@uncached
def _score(loop: LoopArrays, table: SessionArrays, tree: Tree, signals: tuple[Any, ...]) -> bool:
    """Have every signal score the step in hand. Returns whether anything was found."""
    control, step, totals = loop.control[0], loop.step[0], loop.totals[0]
    session, lane = table.sessions[step.row], table.lanes[step.lane]
    step.now, step.patience = table.clock[0].now, math.inf
    step.shifted = step.unseen = step.excused = control.muted = False
    for at in range(len(loop.scores) - 1):
        loop.scores[at].value = NO_SCORE
    shown = step, totals, session, lane, tree
    # A session that carries on is in a context from which others have been wrongly ended too.
    judged = is_judged(session) and not (session.resumed and not session.events)
    if step.job == WAIT_JOB:
        if not math.isnan(table.clock[0].wall):
            _score_wait(signals, shown)
        judged = not session.overdue and (judged or step.long_lived)
    else:
        step.leaf = child(tree, lane.context, step.symbol)
        step.surprise = -math.log2(chance(tree, step.leaf))
        if step.job == EVENT_JOB:
            _score_event(signals, shown)
        else:
            _score_end(signals, shown)
    weigh(control, totals, session, loop.scores, step.level)
    control.odd = judged and control.evidence >= totals.alarm - (0 if step.job == WAIT_JOB else _LEEWAY)
    if control.odd and (totals.trusted or not totals.warm or (step.job != EVENT_JOB and step.usual_stop)):
        control.odd, step.excused = False, step.job == WAIT_JOB or (totals.warm and not totals.trusted)
    return bool(control.odd or step.shifted)


@uncached
def _apply(loop: LoopArrays, table: SessionArrays, tree: Tree, signals: tuple[Any, ...], rows: Rows) -> None:
    """Learn what may be learned from the step in hand, and move its session on."""
    control, step, totals = loop.control[0], loop.step[0], loop.totals[0]
    session, lane, job = table.sessions[step.row], table.lanes[step.lane], step.job
    shown = step, totals, session, lane, tree
    step.job = NO_JOB
    if job == WAIT_JOB:
        if control.odd:
            note_evidence(control, totals, session, step.excused)
        if control.odd or step.excused:
            session.overdue, step.learned = True, totals.learning and step.excused
            _learn_wait(signals, shown)
        finish_wait(control, step, totals, table)
        return
    step.learned = totals.learning and session.state == NORMAL and session.since_alert >= _AFTERMATH
    _enter(loop, session, lane, tree)
    if job == END_JOB:
        _learn_end(signals, shown)
        return
    _learn_event(signals, shown)
    finish_event(control, step, totals, table, rows)
    start_wait(control, step, totals, table)
    if session.stretch == STRETCH and not control.closing:
        _end_stretch(loop, session, False)
        begin_stretch(totals, session, table.lanes, tree)


@hot
def _enter(loop: LoopArrays, session: Record, lane: Record, tree: Tree) -> None:
    """Put the step into the window, the calibration and the session's totals."""
    control, step, totals = loop.control[0], loop.step[0], loop.totals[0]
    note_evidence(control, totals, session, step.excused)
    if not totals.learning:
        skip(tree, lane, step.leaf)
    else:
        if control.max_age:
            tree.nodes[step.leaf].holders += 1
            expire(tree, step.now - control.max_age)
            tree.nodes[step.leaf].holders -= 1
        advance(tree, lane, step.leaf, step.now, step.learned)
        if step.learned or (control.odd and calibrates(session)):
            calibrate(control, totals, loop.scores, step.excused)
    session.bits += step.surprise
    session.stretch_bits += step.surprise
    totals.bits += step.surprise


@hot
def _end_stretch(loop: LoopArrays, session: Record, ended: bool) -> None:
    control, step, totals = loop.control[0], loop.step[0], loop.totals[0]
    verdict = loop.verdicts[control.verdicts]
    verdict.row, verdict.time = step.row, step.time
    give_verdict(totals, session, verdict, ended)
    control.verdicts += ended or not session.whole
    learn_stretch(control, totals, session, loop.scores, ended and control.closing == LAST)


@lean
def run(loop: LoopArrays, table: SessionArrays, tree: Tree, signals: tuple[Any, ...], rows: Rows) -> int:
    """Go on until there is a reason to stop, and return that."""
    while True:
        if loop.step[0].job == NO_JOB:
            stop = _next_step(loop, table, tree, rows)
            if stop != _GO_ON:
                return stop
            if loop.step[0].job == NO_JOB:
                continue
            if _score(loop, table, tree, signals):
                return arrays.FOUND
        _apply(loop, table, tree, signals, rows)
