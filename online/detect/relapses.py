"""A step, or a session's counts, that was learned a few times long ago and is suddenly back again and again.

One fault in the history, or one that slipped through, would otherwise be normal at any rate. A relapse is no signal
of its own: while it lasts, the usual signals score the thing as if it had never been seen.
"""

import numpy as np

from offbeat.online.detect.bursts import FEW, STEP, cooled
from offbeat.online.jit import Array, hot
from offbeat.online.tree.trie import NONE, ROOT, Tree, node_at

RELAPSE = np.dtype(
    [
        ("key", "i8"),
        ("last", "i8"),
        ("born", "i8"),  # the stretch that last had it
        ("heat", "f4"),
        ("new", "?"),  # it has not cooled since it was unknown, so its few counts are only the first of many
    ],
    align=True,
)
RELAPSES = 1 << 12
_ONE_IN = 512
_HOT, _HOTTEST = 3 * STEP - 1, 100.0


@hot
def is_rare(count: int, among: int) -> bool:
    return count < FEW and among >= _ONE_IN * max(count, 1)


@hot
def rare_count(tree: Tree, leaf: int) -> int:
    """The count of a step's shortest gram that is rare in its context, or NONE. A rare symbol is left to `burst`."""
    found = NONE
    while node_at(tree, leaf).count < FEW:
        node = node_at(tree, leaf)
        if node.link == ROOT:
            return NONE
        if is_rare(node.count, node_at(tree, node.parent).total):
            found = node.count
        leaf = node.link
    return found


@hot
def is_relapse(relapses: Array, key: int, born: int, count: int, among: int, now: int) -> bool:
    """Note a sighting, in the stretch `born`, of what was learned `count` times in `among` units of `now`."""
    state = relapses[(key * 0x2545F4914F6CDD1D >> 40) & (RELAPSES - 1)]
    if state.key != key:
        state.key, state.born, state.heat = key, -1, 0
    if state.born != born:
        heat = cooled(state.heat, max(count, 1) / max(among, 1), max(now - state.last, 0))
        state.new = count == 0 or (state.new and heat > 0)
        state.heat, state.last, state.born = min(max(heat, 0) + STEP, _HOTTEST), now, born
    return bool(state.heat > _HOT and not state.new)
