"""The order signal: how odd a step is, which is not quite how improbable.

A nightly job in a busy stream is improbable, and not odd. So a step that has been seen in its context costs at most
KNOWN bits, and its absence from a longer context counts only where it should have turned up by now.
"""

import math

import numpy as np

from offbeat.online.jit import Array, hot, lean, step
from offbeat.online.symbols import END, START
from offbeat.online.tree.trie import BEGINNING, NONE, ROOT, Tree, find, node_at

KNOWN = 9.0
_PER_MISS = 2.5
"""The most that an absence costs, in bits, for each time that the step should have come and did not.
A pair that has never been seen counts double."""


@hot
def oddity(tree: Tree, leaf: int, chances: float, doubted: int) -> tuple[float, int]:
    """The step's score in bits, and the length of its longest known gram: 0 for a new symbol.

    `chances` is the share of a context's counts in which the step could have shown itself. Grams with a count up
    to `doubted` are taken as unseen.
    """
    known = leaf
    while known != ROOT and node_at(tree, known).count <= doubted:
        known = node_at(tree, known).link
    rate = 1.0 if known == ROOT else node_at(tree, known).count / node_at(tree, node_at(tree, known).parent).total
    chance, missed = 1.0, 0.0
    # A context that goes back to the session's start stands for all the longer ones too.
    levels = 2 + tree.head[0].depth - node_at(tree, leaf).length
    while leaf != known:
        context = node_at(tree, node_at(tree, leaf).parent)
        missed = context.total * rate * chances
        if missed > 1:
            chance *= (context.distinct / (context.total + context.distinct)) ** levels
        leaf, levels = node_at(tree, leaf).link, 1
    per_miss = 2 * _PER_MISS if node_at(tree, known).length == 1 else _PER_MISS
    absence = min(-math.log2(chance), per_miss * missed) if chance < 1 else 0.0
    return absence - math.log2(max(rate, 2**-KNOWN)), node_at(tree, known).length


@step
def _shift(tree: Tree, context: int, symbol: int) -> int:
    """The longest context that something has followed, among the suffixes of `context` and `symbol`."""
    if symbol == START:
        return BEGINNING
    while True:
        at = find(tree, context, symbol)
        if at != NONE and tree.nodes[at].total:
            return at
        if context == ROOT:
            return ROOT
        context = tree.nodes[context].link


@step
def _count(tree: Tree, context: int, symbol: int) -> int:
    at = find(tree, context, symbol)
    return 0 if at == NONE else int(tree.nodes[at].count)


@step
def _rank(tree: Tree, context: int, alphabet: int, best: Array) -> None:
    """Fill `best` with (symbol, count) rows, commonest first."""
    for i in range(len(best)):
        best[i, 1] = 0
    for symbol in range(END, alphabet):
        count, i = _count(tree, context, symbol), len(best)
        while i and count > best[i - 1, 1]:
            i -= 1
            if i + 1 < len(best):
                best[i + 1, 0], best[i + 1, 1] = best[i, 0], best[i, 1]
            best[i, 0], best[i, 1] = symbol, count


@lean
def _expectation(
    tree: Tree, history: Array, symbol: int, alphabet: int, best: Array, path: Array
) -> tuple[int, int, int]:
    context = ROOT
    for past in history:
        context = _shift(tree, context, past)
    telling = context
    while tree.nodes[telling].length > 1:
        shorter = tree.nodes[telling].link
        if _count(tree, shorter, symbol) * tree.nodes[telling].total > (
            2 * _count(tree, telling, symbol) * tree.nodes[shorter].total
        ):
            break
        telling = shorter

    steps = 0
    while steps < len(path):
        _rank(tree, context, alphabet, best)
        if best[0, 1] == 0:
            break
        # The path makes for the symbol that came, and leaves a loop by the next best way.
        looping = steps > 2 and best[1, 1] > 0 and best[0, 0] == path[steps - 1] == path[steps - 3]
        looping |= best[0, 0] == tree.nodes[context].symbol and 5 * best[1, 1] > best[0, 1] and best[1, 0] != END
        chosen = best[1, 0] if looping else best[0, 0]
        if steps and 5 * _count(tree, context, symbol) > tree.nodes[context].total:
            chosen = symbol
        path[steps] = chosen
        steps += 1
        if chosen in (END, symbol):
            break
        context = _shift(tree, context, chosen)
    _rank(tree, telling, alphabet, best)
    return tree.nodes[telling].length, tree.nodes[telling].total, steps


class Expectation:
    """What the tree expected after `history`, in place of `symbol`."""

    def __init__(self, tree: Tree, history: list[int], symbol: int, alphabet: int) -> None:
        best, path = np.zeros((3, 2), np.int64), np.zeros(12, np.int64)
        length, self.total, steps = _expectation(tree, np.array(history, np.int64), symbol, alphabet, best, path)
        self.context = history[len(history) - length :]
        """The shortest context in which `symbol` is as unexpected as in the longest."""
        self.usual: list[tuple[int, int]] = [(symbol, count) for symbol, count in best.tolist() if count]
        self.path: list[int] = path[:steps].tolist()
        """The likeliest way on, as far as `symbol` or the end."""
