"""The usual range of a quantity, with no assumption about its shape.

The extremes of n values are each reached about once in n, which gives a scale in bits for any distance from the
mean. They are kept for two epochs, so that one freak value is forgotten.
"""

import math

import numpy as np

from offbeat.online.jit import Array, Record, hot

ENOUGH = 20
"""A range gives no score before it has this many values."""
_EPOCH = 4096

RANGE = np.dtype(
    [
        ("seen", "i4"),  # stops at _EPOCH
        ("left", "i4"),  # of this epoch
        ("bits", "f4"),  # log2(seen)
        ("mean", "f4"),
        ("high", "f4"),
        ("low", "f4"),
        ("next_high", "f4"),
        ("next_low", "f4"),
    ],
    align=True,
)


@hot
def extend(usual: Record, value: float) -> None:
    if usual.left == 0:
        usual.high, usual.low = (usual.next_high, usual.next_low) if usual.seen else (value, value)
        usual.next_high = usual.next_low = value
        usual.left = max(usual.seen, ENOUGH)
    usual.left -= 1
    if usual.seen < _EPOCH:
        usual.seen += 1
        usual.bits = math.log2(usual.seen)
    usual.mean += (value - usual.mean) / usual.seen
    usual.high, usual.next_high = max(usual.high, value), max(usual.next_high, value)
    usual.low, usual.next_low = min(usual.low, value), min(usual.next_low, value)


@hot
def stray(usual: Record, value: float, slack: float) -> float:
    """Roughly -log2 of the chance of a value this far out. `slack` widens the range, which may have no width."""
    if usual.seen < ENOUGH:
        return 0.0
    reach = usual.high - usual.mean if value > usual.mean else usual.mean - usual.low
    return float(usual.bits * abs(value - usual.mean) / (max(reach, 0) + slack))


@hot
def above(usual: Record, bits: float, slack: float) -> float:
    """The high value that strays by `bits`."""
    return float(usual.mean + bits / usual.bits * (max(usual.high - usual.mean, 0) + slack))


def merged(ours: Array, theirs: Array, field: str) -> Array:
    """Two workers' rows as one, by a field that is a range. Merging the same rows twice changes nothing.

    The row of whoever has seen more is taken. Once both ranges are full, ours is only widened, and only by what the
    peer has seen for itself, so that a freak value is not handed back and forth for ever.
    """
    mine, other = ours[field], theirs[field]
    both = np.where(other["seen"] > mine["seen"], theirs, ours)
    young, known = mine["seen"] < _EPOCH, mine["seen"] > 0
    for edge, wider in (("high", np.maximum), ("low", np.minimum)):
        coming = f"next_{edge}"
        widened = wider(mine[edge], np.where(young, other[edge], other[coming]))
        both[field][edge] = np.where(known, widened, other[edge])
        both[field][coming] = np.where(young & known, wider(mine[coming], other[coming]), both[field][coming])
    return both
