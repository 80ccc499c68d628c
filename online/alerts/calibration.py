"""Calibration says how rarely a normal stream reaches a score.

Each kind of score has a fading histogram of its normal values. From it comes a table of *evidence*, -log2 of the
chance of a score at least so high. Three rules keep that honest:

- Ranks cannot go below 1/n, so past the highest scores the chance falls off exponentially, no faster than they do.
- Scores are in bits, and never count for more than their face value. What is rare but known therefore stays quiet.
- The early scores of a model that knew little fade quickly, the later ones slowly.
"""

import math

import numpy as np

from offbeat.online.jit import Record, hot, step

NO_SCORE = -1.0
BINS = 512
_PER_ROOT = 24.0
"""Bins are even in the square root of the score, and reach 450 bits."""
_TOP = 6.0
"""How many of the highest scores set the rate of the fall."""
_ENOUGH = 20
"""A histogram gives no evidence before it has this many scores."""
_PLAIN = 3.0
"""Evidence up to this many bits is of no interest."""
_FADED = 0.2
"""Less than this much of a score, at the very top, is the memory of a model that is gone."""

HISTOGRAM = np.dtype(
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
SCORE = np.dtype(
    [
        ("value", "f8"),  # for the step in hand, as its signal has written it, or NO_SCORE
        ("weight", "f8"),  # the evidence of that value about the session
        ("cost", "f8"),  # the bits that it loses for sharing the budget with the other scores of its kind
        ("at_end", "?"),  # a lane has one such score, and not one for each event
        ("histogram", HISTOGRAM),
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
def evidence(histogram: Record, score: float) -> float:
    return float(histogram.evidence[_bin(score)])


@hot
def observe(histogram: Record, score: float) -> None:
    histogram.weights[_bin(score)] += 1
    histogram.seen += 1
    if histogram.seen >= histogram.due:
        refresh(histogram)


@hot
def revise(histogram: Record, score: float, age: float, lower: float) -> None:
    """Replace a score that was observed when the histogram was of this age."""
    weight = min(math.exp(age - histogram.age), histogram.weights[_bin(score)])
    histogram.weights[_bin(score)] -= weight
    histogram.weights[_bin(lower)] += weight


@step
def refresh(histogram: Record) -> None:
    ageing = (histogram.seen - histogram.refreshed) / min(histogram.seen / 2, histogram.horizon)
    fading = math.exp(-ageing)
    histogram.age += ageing
    histogram.refreshed, histogram.due = histogram.seen, histogram.seen + min(4 + histogram.seen // 16, 8192)
    total = 0.0
    for at in range(BINS):
        histogram.weights[at] = histogram.weights[at] * fading if histogram.weights[at] > 1e-6 else 0
        total += histogram.weights[at]
    if histogram.seen < _ENOUGH:
        return
    anchor = _anchor(histogram)
    slope, above, chance = _slope(histogram, anchor), total, 1.0
    for at in range(1, BINS):
        above -= histogram.weights[at - 1]
        if at <= anchor:
            chance = above / total
        else:
            falling = min(chance * 2 ** (-slope * (_edge(at) - _edge(at - 1))), _TOP / total)
            chance = max(falling, (above - _ignored(at, anchor)) / total)
        histogram.evidence[at] = min(-math.log2(chance), _edge(at))
        if histogram.evidence[at] <= _PLAIN:
            histogram.plain = _edge(at)


@hot
def _anchor(histogram: Record) -> int:
    """The bin in which the top scores begin."""
    mass = 0.0
    for at in range(BINS - 1, 0, -1):
        mass += histogram.weights[at]
        if mass >= _TOP:
            return at
    return 0


@hot
def _ignored(at: int, anchor: int) -> float:
    """One score alone, far beyond the rest, is a freak. Were it counted, it would blind the signal."""
    return 1.0 if _edge(at) > 2 * _edge(anchor) + 8 else _FADED


@hot
def _slope(histogram: Record, anchor: int) -> float:
    """Bits of evidence for each further bit of score, from how far the top scores stand above the lowest of them."""
    mass = excess = 0.0
    for at in range(BINS - 1, anchor, -1):
        mass += histogram.weights[at]
        excess += max(mass - _ignored(at, anchor), 0) * (_edge(at) - _edge(at - 1))
    return 1 / max(1.0, math.log(2) * excess / (_TOP - 2))
