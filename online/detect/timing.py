"""The timing signals: a step far slower or faster than usual, and a wait that has gone on too long.

Both work on the logarithm of the gap. The stream's time resolution is added first, so that a gap of 0 and one of a
single tick are alike.
"""

import math

import numpy as np

from offbeat.online.detect.ranges import ENOUGH, RANGE, above, extend, stray
from offbeat.online.jit import Array, Record, hot

STEP = np.dtype([("key", "i8"), ("gap", RANGE), ("rivals", "i8")], align=True)
STEPS = 1 << 15
"""Transitions share this many places, and the commoner of two keeps one."""
WAIT = np.dtype([("gap", RANGE), ("ripe", "f8"), ("patience", "f4"), ("stalls", "f4")], align=True)
"""For each symbol: the gap after it, when that was first known, when to start looking at a session that waits
there, and the share of normal sessions that wait too long."""

_SLACK = 0.5


@hot
def place_of(before: int, symbol: int) -> tuple[int, int]:
    key = (before + 1) * 65536 + symbol
    return (key * 0x2545F4914F6CDD1D >> 40) & (STEPS - 1), key


@hot
def slowness(steps: Array, before: int, symbol: int, log_gap: float) -> float:
    at, key = place_of(before, symbol)
    return _score(steps[at].gap, log_gap) if steps[at].key == key else 0.0


@hot
def _score(usual: Record, log_gap: float) -> float:
    """Past the range, the chance of a log gap falls off more like a normal curve than an exponential."""
    bits = stray(usual, log_gap, _SLACK)
    return bits * bits / usual.bits if bits > usual.bits else bits


@hot
def _learn(usual: Record, log_gap: float, sure: bool) -> None:
    """A gap that only just did not alert stretches the range by a little, so that slow faults cannot creep in."""
    if usual.seen >= 10 * ENOUGH and not sure:
        log_gap = min(max(log_gap, usual.low - _SLACK / 4), usual.high + _SLACK / 4)
    extend(usual, log_gap)


@hot
def lateness(wait: Record, log_gap: float, expiring: bool) -> float:
    """The score for having waited so long. A session about to expire gets no later chance, so it need only be past
    every wait that has been seen."""
    if wait.gap.seen < ENOUGH or log_gap <= wait.gap.high:
        return 0.0
    return max(_score(wait.gap, log_gap), 3 * wait.gap.bits if expiring else 0.0)


@hot
def learn_gap(steps: Array, wait: Record, before: int, symbol: int, log_gap: float, now: float, sure: bool) -> None:
    at, key = place_of(before, symbol)
    entry = steps[at]
    if entry.key != key:
        entry.rivals += 1
        if entry.rivals > 0:
            entry.key, entry.rivals, entry.gap.seen, entry.gap.left = key, 0, 0, 0
    if entry.key == key:
        entry.rivals = max(entry.rivals - 1, -64)
        _learn(entry.gap, log_gap, sure)
    _learn(wait.gap, log_gap, sure)
    wait.stalls -= wait.stalls / wait.gap.seen if wait.gap.seen > 1 else 0
    if wait.gap.seen == ENOUGH:
        wait.ripe = now
    if wait.gap.seen >= ENOUGH and wait.gap.left % 8 == 0:
        wait.patience = math.exp(max(wait.gap.high, above(wait.gap, 10.0, _SLACK)))


@hot
def learn_stall(wait: Record) -> None:
    wait.stalls += (1 - wait.stalls) / max(wait.gap.seen, 1)
