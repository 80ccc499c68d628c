"""What the tree expected in place of a symbol, for explaining an alert."""

import numpy as np

from offbeat.online.jit import Array, lean, step
from offbeat.online.symbols import END, START
from offbeat.online.tree.trie import BEGINNING, NONE, ROOT, Tree, find

_LIKELY = 5
"""A symbol is a likely way on if it comes more than once in this many times."""
_LONGEST_PATH = 12


@step
def _follow(tree: Tree, context: int, symbol: int) -> int:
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
    left = tree.nodes[context].total
    for symbol in range(END, alphabet):
        if left <= best[len(best) - 1, 1]:
            break
        count, i = _count(tree, context, symbol), len(best)
        left -= count
        while i and count > best[i - 1, 1]:
            i -= 1
            if i + 1 < len(best):
                best[i + 1, 0], best[i + 1, 1] = best[i, 0], best[i, 1]
            best[i, 0], best[i, 1] = symbol, count


@lean
def _expectation(
    tree: Tree, history: Array, symbol: int, alphabet: int, best: Array, path: Array
) -> tuple[int, int, int, int]:
    context = ROOT
    for past in history:
        context = _follow(tree, context, past)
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
        looping |= best[0, 0] == tree.nodes[context].symbol and _LIKELY * best[1, 1] > best[0, 1] and best[1, 0] != END
        chosen = best[1, 0] if looping else best[0, 0]
        if steps and _LIKELY * _count(tree, context, symbol) > tree.nodes[context].total:
            chosen = symbol
        path[steps] = chosen
        steps += 1
        if chosen in (END, symbol):
            break
        context = _follow(tree, context, chosen)
    _rank(tree, telling, alphabet, best)
    for i in range(len(best)):
        after = _follow(tree, telling, best[i, 0])
        best[i, 2] = (
            best[i, 1] > 0 and after != ROOT and _LIKELY * _count(tree, after, symbol) > tree.nodes[after].total
        )
    return tree.nodes[telling].length, tree.nodes[telling].total, _count(tree, telling, symbol), steps


class Expectation:
    """What the tree expected after `history`, in place of `symbol`."""

    def __init__(self, tree: Tree, history: list[int], symbol: int, alphabet: int) -> None:
        best, path = np.zeros((3, 3), np.int64), np.zeros(_LONGEST_PATH, np.int64)
        past = np.array(history, np.int64)
        length, self.total, self.count, steps = _expectation(tree, past, symbol, alphabet, best, path)
        self.context = history[len(history) - length :]
        """The shortest context in which `symbol` is as unexpected as in the longest."""
        self.usual: list[tuple[int, int]] = [(symbol, count) for symbol, count, _ in best.tolist() if count]
        """The commonest symbols in that context, with their counts. `count` is that of `symbol`, among `total`."""
        self.path: list[int] = path[:steps].tolist()
        """The likeliest way on, as far as `symbol` or the end."""
        bridges = [other for other, _, leads in best.tolist() if leads and other not in (symbol, *history[-1:])]
        self.missing: int | None = bridges[0] if bridges and not self.count else None
        """A usual symbol after which `symbol` would have been usual too, so that it looks to have been left out."""
