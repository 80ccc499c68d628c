"""Calibration: how rarely a normal stream reaches a score.

A tail is a fading histogram of one signal's scores. From it comes a table of *evidence*, -log2 of the chance of a
score at least so high. Three rules keep that honest:

- Ranks cannot go below 1/n, so past the highest scores the chance falls off exponentially, no faster than they do.
- Scores are in bits, and never count for more than their face value. What is rare but known therefore stays quiet.
- The early scores of a model that knew little fade quickly, the later ones slowly.
"""

import math

import numpy as np

from offbeat.online.jit import Record, hot, step

BINS = 512
_PER_ROOT = 24.0
_TOP = 6.0
"""How many of the highest scores set the rate of the fall."""
_ENOUGH = 20
"""A tail gives no evidence before it has this many scores."""
_PLAIN = 3.0
_FADED = 0.2
"""Less than this much of a score, at the very top, is the memory of a model that is gone."""

TAIL = np.dtype(
    [
        ("seen", "i8"),
        ("refreshed", "i8"),
        ("due", "i8"),
        ("horizon", "f8"),  # about how many scores are remembered
        ("age", "f8"),  # -log of how much of the first score is left
        ("plain", "f8"),  # a score that one in eight reaches
        ("evidence", "f4", BINS),
        ("weights", "f4", BINS),
    ],
    align=True,
)


@hot
def _bin(score: float) -> int:
    return min(int(_PER_ROOT * math.sqrt(score)), BINS - 1)


@hot
def _edge(at: int) -> float:
    return (at / _PER_ROOT) ** 2


@hot
def evidence(tail: Record, score: float) -> float:
    return float(tail.evidence[_bin(score)])


@hot
def observe(tail: Record, score: float) -> None:
    tail.weights[_bin(score)] += 1
    tail.seen += 1
    if tail.seen >= tail.due:
        _refresh(tail)


@hot
def revise(tail: Record, score: float, age: float, lower: float) -> None:
    """Replace a score that was observed when the tail was of this age."""
    weight = min(math.exp(age - tail.age), tail.weights[_bin(score)])
    tail.weights[_bin(score)] -= weight
    tail.weights[_bin(lower)] += weight


@step
def _refresh(tail: Record) -> None:
    ageing = (tail.seen - tail.refreshed) / min(tail.seen / 2, tail.horizon)
    fading = math.exp(-ageing)
    tail.age += ageing
    tail.refreshed, tail.due = tail.seen, tail.seen + min(4 + tail.seen // 16, 8192)
    total = 0.0
    for at in range(BINS):
        tail.weights[at] = tail.weights[at] * fading if tail.weights[at] > 1e-6 else 0
        total += tail.weights[at]
    if tail.seen < _ENOUGH:
        return
    anchor = _anchor(tail)
    slope, above, chance = _slope(tail, anchor), total, 1.0
    for at in range(1, BINS):
        above -= tail.weights[at - 1]
        if at <= anchor:
            chance = above / total
        else:
            falling = min(chance * 2 ** (-slope * (_edge(at) - _edge(at - 1))), _TOP / total)
            chance = max(falling, (above - _ignored(at, anchor)) / total)
        tail.evidence[at] = min(-math.log2(chance), _edge(at))
        if tail.evidence[at] <= _PLAIN:
            tail.plain = _edge(at)


@hot
def _anchor(tail: Record) -> int:
    """The bin in which the top scores begin."""
    mass = 0.0
    for at in range(BINS - 1, 0, -1):
        mass += tail.weights[at]
        if mass >= _TOP:
            return at
    return 0


@hot
def _ignored(at: int, anchor: int) -> float:
    """One score alone, far beyond the rest, is a freak. Were it counted, it would blind the signal."""
    return 1.0 if _edge(at) > 2 * _edge(anchor) + 8 else _FADED


@hot
def _slope(tail: Record, anchor: int) -> float:
    """Bits of evidence for each further bit of score, from how far the top scores stand above the lowest of them."""
    mass = excess = 0.0
    for at in range(BINS - 1, anchor, -1):
        mass += tail.weights[at]
        excess += max(mass - _ignored(at, anchor), 0) * (_edge(at) - _edge(at - 1))
    return 1 / max(1.0, math.log(2) * excess / (_TOP - 2))
