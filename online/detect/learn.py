"""The second half of a job: move the session on, learn what may be learned, and give verdicts."""

import math

from offbeat.online.automata.pdfa import NO_STATE
from offbeat.online.detect.bursts import learn_burst
from offbeat.online.detect.clock import learn_pause
from offbeat.online.detect.composition import RECENT, add_to, learn_counts, learn_usage, learn_whole
from offbeat.online.detect.layout import (
    BURST,
    COMBINED,
    COMPOSITION,
    NOVELTY,
    ORDER,
    PAIR,
    RUN,
    SIGNALS,
    STRETCH,
    Norms,
)
from offbeat.online.detect.tails import observe
from offbeat.online.detect.timing import learn_gap
from offbeat.online.detect.weigh import is_endless, is_warm, last_symbol
from offbeat.online.jit import Array, Record, hot, step
from offbeat.online.symbols import END
from offbeat.online.tree.trie import Tree
from offbeat.online.tree.window import advance, expire, skip

_BAND = 4.0
"""Scores up to this many bits past the alarm still calibrate. Leaving out all that alert would lower the threshold
step by step. Taking all in would let a common fault raise it until the fault is normal."""
_AFTERMATH = 6


@hot
def raise_evidence(head: Record, session: Record) -> None:
    if is_warm(head) and not session.excused:
        session.peak = max(session.peak, head.peak)
        session.evidence = max(session.evidence, head.evidence)


@hot
def apply_step(head: Record, clock: Record, session: Record, tree: Tree, norms: Norms) -> None:
    """Apply what `weigh_step` scored."""
    # A fault may run on into the next stretch, where it looks milder, so the events just after one are not learned.
    symbol, normal = head.symbol, head.learning and not session.suspect and session.calm >= _AFTERMATH
    raise_evidence(head, session)
    if not head.learning:
        skip(tree, session, head.leaf)
    else:
        if head.max_age:
            tree.nodes[head.leaf].holders += 1
            expire(tree, clock.now - head.max_age)
            tree.nodes[head.leaf].holders -= 1
        advance(tree, session, head.leaf, clock.now, normal)
        if normal or (session.calm == 0 and not session.repeat):
            _calibrate(head, session, norms.tails)
    session.state = head.next_state
    session.bits += head.surprise
    session.stretch_bits += head.surprise
    head.bits += head.surprise
    if symbol == END:
        return
    if normal:
        head.oddity += (head.scores[NOVELTY] + head.scores[PAIR] + head.scores[ORDER] - head.oddity) / min(
            head.events + 1, 4096
        )
        if head.scores[BURST] >= 0:
            learn_burst(norms.bursts[symbol])
        if not math.isnan(head.log_gap):
            before = last_symbol(session)
            learn_gap(
                norms.steps,
                norms.waits[before],
                before,
                symbol,
                head.log_gap,
                clock.now,
                head.trusted or session.excused,
            )
            learn_pause(clock, head.gap)
    add_to(session, symbol, 1)
    place = session.events % RECENT
    session.recent[place], session.recent_gaps[place] = symbol, head.gap
    session.recent_bits[place] = min(4 * head.surprise + 0.5, 255)
    session.run = head.scores[RUN]
    session.events += 1
    session.stretch += 1
    session.calm = min(session.calm + 1, 255)
    head.events += 1


@hot
def _calibrate(head: Record, session: Record, tails: Array) -> None:
    everything = head.trusted or not is_warm(head)
    limit = math.inf if everything else head.alarm + (0 if session.excused else 3 + _BAND)
    for signal in range(SIGNALS):
        if head.scores[signal] >= 0 and head.weights[signal] < limit:
            observe(tails[signal], head.scores[signal])


@step
def judge(head: Record, session: Record, verdict: Record, norms: Norms, ended: bool, blamed: bool) -> None:
    """Close a stretch, and write its verdict or, if it is the last, the session's. `blamed`: the end was real."""
    warm = is_warm(head)
    session.worst = max(session.worst, session.evidence)
    session.anomalous |= session.suspect
    verdict.row, verdict.after, verdict.time, verdict.ended = head.row, head.events, head.moment, ended
    verdict.events = session.events if ended else session.stretch
    verdict.bits = session.bits if ended else session.stretch_bits
    verdict.p = 2.0 ** -(session.worst if ended else session.evidence) if warm else math.nan
    verdict.anomalous = session.anomalous if ended else session.suspect
    head.verdicts += ended or not session.whole

    restart = not ended and is_endless(head, session)
    if head.learning:
        if warm and not (session.excused or session.repeat) and session.evidence < head.alarm + _BAND:
            observe(norms.tails[COMBINED], session.peak)
        if not session.suspect:
            _learn_stretch(head, session, norms, restart, blamed)
    head.judged += 1
    if restart:
        session.kinds, session.partial = 0, True


@hot
def _learn_stretch(head: Record, session: Record, norms: Norms, restart: bool, blamed: bool) -> None:
    head.length += (max(session.stretch, 1) - head.length) / min(head.judged + 1, 1024)
    head.length_bits = math.log2(head.length)
    if restart or blamed:
        learn_counts(norms.usage, session)
    if blamed:
        head.ended += 1
        head.stretches += (max(1, math.ceil(session.events / STRETCH)) - head.stretches) / min(head.ended, 1024)
        head.longest = max(head.longest * (1 - 1e-4), session.events)
        if not session.partial:
            tail, distance = norms.tails[COMPOSITION], head.scores[COMPOSITION]
            learn_usage(norms.usage, session, head.ended)
            learn_whole(norms.prototypes, session, head.ended, tail, distance, head.prototype)


@hot
def begin_stretch(head: Record, session: Record, tree: Tree) -> None:
    session.since, session.born = tree.head[0].next, head.begun
    head.begun += 1
    session.stretch = session.stretch_bits = session.peak = session.evidence = 0
    if session.suspect:
        session.run, session.state = 0, NO_STATE
    session.suspect = session.held = session.excused = session.repeat = False
