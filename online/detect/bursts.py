"""The burst signal: a symbol that has been rare turns up in one session after another.

Without it, a fault that is in the history once or twice would be known, and so normal at any rate. The heat is a
CUSUM test for a rate 16 times the learned one. Only heat beyond that of earlier, normal bursts counts.

An ominous symbol is watched for longer and from its first burst on, and earlier bursts do not excuse it.
"""

import math

import numpy as np

from offbeat.online.jit import Record, hot
from offbeat.online.tree.trie import NONE, ROOT, Tree, find

BURST = np.dtype(
    [
        ("last", "i8"),  # the number of its last event
        ("heat", "f4"),
        ("sessions", "i4"),  # in this burst
        ("returned", "i4"),  # 1 once its first burst, in which it was new, is over
        ("reached", "f4"),  # the most heat that was learned in this burst
        ("usual", "f4"),  # and in those before
    ],
    align=True,
)

_RATIO = 16
STEP = math.log2(_RATIO)
FEW, _FEW_OMENS = 12, 32
_RARE = 1e-3
_HOTTEST = 200.0


@hot
def cooled(heat: float, rate: float, wait: int) -> float:
    return heat - (_RATIO - 1) * rate * wait / math.log(2)


@hot
def burst(tree: Tree, state: Record, symbol: int, event: int, ominous: bool) -> float:
    """Note a session's first `symbol`, which is event number `event`, and score it."""
    at = find(tree, ROOT, symbol)
    count = 0 if at == NONE else tree.nodes[at].count
    if count >= (_FEW_OMENS if ominous else FEW):
        return 0.0
    rate = max(count, 1) / max(tree.nodes[ROOT].total, 1)
    heat = cooled(state.heat, rate, event - state.last)
    if heat <= 0 or rate > _RARE:
        state.returned = state.sessions > 0
        heat, state.sessions, state.usual = 0, 0, max(state.usual, state.reached)
    state.last, state.heat = event, min(heat + STEP, _HOTTEST)
    state.sessions += 1
    if not count or state.sessions == 1 or not (state.returned or ominous):
        return 0.0
    return 2 * max(float(state.heat) - (0.0 if ominous else max(state.usual - STEP, 0)), 0.0)


@hot
def learn_burst(state: Record) -> None:
    state.reached = max(state.reached, state.heat)
