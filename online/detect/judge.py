"""Turns the signals' scores into one `p`, calibrates them, and gives verdicts on sessions."""

import math

from offbeat.online.alerts.calibration import evidence, observe
from offbeat.online.jit import Array, Record, hot, step
from offbeat.online.sessions.life import BEGIN_STRETCH, NORMAL, calibrates, move
from offbeat.online.sessions.table import NO_LANE, STRETCH
from offbeat.online.signals.step import TROUBLE
from offbeat.online.tree.trie import Tree

WARM_STRETCHES, _WARM_JUDGED_EVENTS, _WARM_EVENTS = 50, 500, 5000
"""Warm-up ends with so many sessions or stretches judged, or with so many events in those or in sessions that are going
round a cycle, or with so many events in all."""
CYCLING = 10
"""A session is going round a cycle once it has had an event more often than this."""
_BAND = 4.0
"""Scores up to this many bits past the alarm still calibrate. Leaving out all that alert would lower the threshold
step by step. Taking all in would let a common fault raise it until the fault is normal."""
_LEAST_KEPT = 1 / 3
"""However often sessions have been this odd, the combined evidence keeps this share of the strongest score's."""
_RANKED = 4
"""The sessions so far show how likely something is down to this many of them."""
_DISCOVERY_WEIGHT, _MOST_DISCOVERIES = 4, 32
"""Weighed by the cube of their age, the discoveries of a steady stream add up to a quarter of their number."""
_MEAN_OVER, _LONGEST_FADES = 1024, 1e-4
"""What is usual for a session is a mean over about this many. The longest loses this share with each."""


def warm_up(judged: int, judged_events: int, cycled: int, events: int) -> float:
    """How much of the warm-up is done, up to 1."""
    return min(
        1.0, max(judged / WARM_STRETCHES, max(judged_events, cycled) / _WARM_JUDGED_EVENTS, events / _WARM_EVENTS)
    )


_warm_up = hot(warm_up)


@hot
def check_warmth(totals: Record) -> None:
    totals.warm = totals.warm or _warm_up(totals.judged, totals.judged_events, totals.cycled, totals.events) >= 1


@hot
def is_endless(totals: Record, session: Record) -> bool:
    return bool(session.events >= max(STRETCH, 2 * totals.longest) and not session.whole)


@hot
def weigh(control: Record, totals: Record, session: Record, scores: Array, level: int) -> None:
    """Find the strongest score, and its evidence about the session.

    A score is ranked among its own normal values, and loses the bits for how many chances a session has to reach it.
    The strongest is then ranked among the strongest of normal sessions.
    """
    combined, peak = len(scores) - 1, 0.0
    for at in range(combined):
        score, weight = scores[at], 0.0
        if score.value > 0:
            chances = control.lanes_bits if score.at_end else control.length_bits
            weight = evidence(score.histogram, score.value) - score.cost - chances
            if weight > peak:
                peak, control.strongest = weight, at
        score.weight = weight
    bits = peak - control.kinds_cost
    if bits > 0:
        if scores[combined].histogram.seen > WARM_STRETCHES:
            bits = min(bits, max(evidence(scores[combined].histogram, peak), _LEAST_KEPT * peak))
        if not is_endless(totals, session):
            bits -= control.stretches_bits
    control.extreme = bits >= totals.alarm + _BAND
    if bits > 0 and level < TROUBLE:
        bits = _tempered(totals, bits)
    control.peak, control.evidence = peak, max(bits, 0.0)


@hot
def _tempered(totals: Record, bits: float) -> float:
    """Evidence beyond what the sessions so far can show is extrapolated. That is sound for a stream with strict rules,
    and not while a young model is still meeting normal steps that it had never seen (Good and Turing)."""
    discoveries = min(_DISCOVERY_WEIGHT * totals.discoveries / float(totals.events + 1) ** 3, _MOST_DISCOVERIES)
    sessions = totals.begun * totals.workers
    shown = math.log2(max(sessions / _RANKED, 1))
    return bits if bits <= shown else shown + (bits - shown) / (1 + discoveries * 2**totals.alarm / sessions)


@hot
def note_evidence(control: Record, totals: Record, session: Record, excused: bool) -> None:
    """An excused step still counts for the session's `p`, but does not calibrate."""
    if totals.warm:
        session.evidence = max(session.evidence, control.evidence)
        if not excused:
            session.peak = max(session.peak, control.peak)
            session.extreme |= control.extreme


@hot
def calibrate(control: Record, totals: Record, scores: Array, excused: bool) -> None:
    limit = totals.alarm + (0 if excused else control.kinds_cost + _BAND)
    for at in range(len(scores) - 1):
        score = scores[at]
        if score.value >= 0 and (score.weight < limit or totals.trusted or not totals.warm):
            observe(score.histogram, score.value)


@step
def give_verdict(totals: Record, session: Record, verdict: Record, ended: bool) -> None:
    """Fill in the verdict on a stretch or, if it is the last, on the session."""
    session.worst = max(session.worst, session.evidence)
    session.anomalous |= session.state != NORMAL
    verdict.after, verdict.ended, verdict.keyless = totals.events, ended, session.keyless
    verdict.events = session.events if ended else session.stretch
    verdict.bits = session.bits if ended else session.stretch_bits
    verdict.p = 2.0 ** -(session.worst if ended else session.evidence) if totals.warm else math.nan
    verdict.anomalous = session.anomalous if ended else session.state != NORMAL


@step
def learn_stretch(control: Record, totals: Record, session: Record, scores: Array, blamed: bool) -> None:
    """Count a stretch that is over. `blamed` says that the session has really ended."""
    if totals.learning and totals.warm and calibrates(session) and not session.extreme:
        observe(scores[len(scores) - 1].histogram, session.peak)
    if session.keyless:
        return
    if totals.learning and session.state == NORMAL:
        totals.length += (max(session.stretch, 1) - totals.length) / min(totals.judged + 1, _MEAN_OVER)
        control.length_bits = math.log2(max(totals.length, 1))
        if blamed:
            totals.ended += 1
            among = min(totals.ended, _MEAN_OVER)
            totals.stretches += (max(1, math.ceil(session.events / STRETCH)) - totals.stretches) / among
            totals.lanes += (session.lanes - totals.lanes) / among
            totals.longest = max(totals.longest * (1 - _LONGEST_FADES), session.events)
            control.stretches_bits = math.log2(totals.stretches) if totals.stretches > 1 else 0.0
            control.lanes_bits = math.log2(totals.lanes) if totals.lanes > 1 else 0.0
    totals.judged += 1
    totals.judged_events += session.stretch
    check_warmth(totals)


def derive_bits(control: Record, totals: Record) -> None:
    """Work out the logarithms in `control` after the totals have been replaced."""
    control["length_bits"] = math.log2(max(totals["length"] or STRETCH, 1))
    control["stretches_bits"] = math.log2(max(totals["stretches"], 1))
    control["lanes_bits"] = math.log2(max(totals["lanes"], 1))
    totals["warm"] = warm_up(totals["judged"], totals["judged_events"], totals["cycled"], totals["events"]) >= 1


@hot
def begin_stretch(totals: Record, session: Record, lanes: Array, tree: Tree) -> None:
    """An endless session's tallies start again with each stretch."""
    if session.events and is_endless(totals, session):
        session.partial, lane = True, session.first_lane
        while lane != NO_LANE:
            lanes[lane].kinds, lane = 0, lanes[lane].next
    session.since, session.born = tree.head[0].next, totals.begun
    totals.begun += 1
    session.stretch = session.stretch_bits = session.peak = session.evidence = session.relateds = session.holds = 0
    session.resumed = session.accepted = session.extreme = False
    move(session, BEGIN_STRETCH)
