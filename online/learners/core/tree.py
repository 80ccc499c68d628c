"""This module builds a sample's prefix tree, as one table of integers that merging turns into a graph.

A row is a node together with the edge into it. A node's children form a digital search tree: its CHILD is one of
them, and the others hang LEFT and RIGHT by the bits of their symbols. So memory does not depend on the alphabet,
finding a child takes about log2 of their number, and adding one changes a single link, which is easy to undo.
Row 0 is the root and nobody's child, so 0 also means "none".
"""

from typing import NamedTuple

import numpy as np

from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array, hot, lean
from offbeat.online.symbols import END

# The columns. These describe the edge:
SYMBOL = 0
TARGET = 1
"""The row itself, until it is merged into a state."""
LEFT = 2
RIGHT = 3
OUTPUT = 4
"""A transducer's output, from 1."""
COUNT = 5
# and these the node:
CHILD = 6
LABEL = 7
"""Accept or reject, or a Moore machine's output, from 1."""
TOTAL = 8
"""The counts of its edges, added up."""
STATE = 9
"""A red node's place among the reds, from 1."""
PLACE = 10
"""A blue node's place in the heap, from 1."""
RANK = 11
"""Higher for an earlier prefix. Filled by `rank`."""
COLUMNS = 12


class PrefixTree(NamedTuple):
    """A prefix tree has a node for each distinct prefix of the strings that fitted its node budget."""

    nodes: Array
    parent: Array
    path: Array
    """The node that each symbol of the sample leads to. Empty for overlapping windows."""
    kept: int
    """How many of the last strings are in the tree."""


def grow(strings: Strings, budget: int | None = None) -> PrefixTree:
    """The tree of the strings, or of as many of the last ones as fit in `budget` nodes."""
    size = len(strings.symbols) + 1
    path = np.zeros(size - 1, np.int32)
    return _grown(strings.symbols, strings.first[:-1], strings.first[1:], min(size, budget or size), path)


def grow_windows(symbols: Array, width: int) -> PrefixTree:
    """The tree of all overlapping windows of one long string."""
    starts = np.arange(len(symbols) - width + 1)
    return _grown(symbols, starts, starts + width, len(starts) * width + 1, np.zeros(0, np.int32))


def rank(tree: PrefixTree) -> Array:
    """Ranks the nodes by length and then by symbols, which is the papers' order. Returns their depths."""
    symbols = tree.nodes[:, SYMBOL] - END
    # NumPy sorts narrow integers by radix.
    by_symbol = np.argsort(symbols.astype(np.min_scalar_type(symbols.max())), kind="stable")
    child, sibling, queue, depth = (np.zeros(len(symbols), np.int32) for _ in range(4))
    _rank(tree.nodes, tree.parent, by_symbol, child, sibling, queue, depth)
    return depth


def _grown(symbols: Array, starts: Array, stops: Array, room: int, path: Array) -> PrefixTree:
    # Pages of zeros take no memory until they are written to.
    nodes, parent = np.zeros((room, COLUMNS), np.int32), np.zeros(room, np.int32)
    size, kept = _grow(nodes, parent, symbols, starts, stops, path)
    return PrefixTree(nodes[:size], parent[:size], path, kept)


@hot
def locate(nodes: Array, node: int, symbol: int) -> tuple[int, int]:
    """The row and column of the link that holds a node's edge for a symbol, or that would hold it."""
    column, bits = CHILD, symbol
    while nodes[node, column] and nodes[nodes[node, column], SYMBOL] != symbol:
        node, column, bits = nodes[node, column], LEFT + (bits & 1), bits >> 1
    return node, column


@hot
def edge_for(nodes: Array, node: int, symbol: int) -> int:
    row, column = locate(nodes, node, symbol)
    return int(nodes[row, column])


@hot
def list_edges(nodes: Array, node: int, out: Array, at: int) -> int:
    """Writes a node's edges to `out` from `at` on. Returns where they stop."""
    stop = at
    if nodes[node, CHILD]:
        out[stop] = nodes[node, CHILD]
        stop += 1
    while at < stop:
        for side in range(LEFT, RIGHT + 1):
            if nodes[out[at], side]:
                out[stop] = nodes[out[at], side]
                stop += 1
        at += 1
    return stop


@lean
def _rank(
    nodes: Array, parent: Array, by_symbol: Array, child: Array, sibling: Array, queue: Array, depth: Array
) -> None:
    for i in range(len(by_symbol) - 1, -1, -1):
        node = by_symbol[i]
        if node:
            sibling[node], child[parent[node]] = child[parent[node]], node
    size = 1
    for at in range(len(queue)):
        nodes[queue[at], RANK], below = -at, child[queue[at]]
        while below:
            queue[size], depth[below] = below, depth[queue[at]] + 1
            size, below = size + 1, sibling[below]


@lean
def _grow(nodes: Array, parent: Array, symbols: Array, starts: Array, stops: Array, path: Array) -> tuple[int, int]:
    size = 1
    for kept in range(len(starts)):
        string, node = len(starts) - 1 - kept, 0
        for i in range(starts[string], stops[string]):
            row, column = locate(nodes, node, symbols[i])
            if not nodes[row, column]:
                if size == len(nodes):
                    return size, kept
                nodes[row, column] = nodes[size, TARGET] = size
                nodes[size, SYMBOL], parent[size] = symbols[i], node
                size += 1
            nodes[node, TOTAL] += 1
            node = nodes[row, column]
            nodes[node, COUNT] += 1
            if len(path):
                path[i] = node
    return size, len(starts)
