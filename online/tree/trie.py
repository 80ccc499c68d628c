"""The counts: a trie of grams in flat arrays.

A node is a gram of up to `depth + 1` symbols. Its `parent` is the gram without its newest symbol, which is its
context, and its `link` is the gram without its oldest. One hash probe finds an event's longest gram, its leaf. The
links from there visit the same event in every shorter context.

A node lives while something refers to it: a child, a link, an event in the window, or a session that stands on it.
That is apart from its `count`, so that an event can be held without being learned.
"""

from typing import NamedTuple

import numpy as np

from offbeat.online.jit import Array, Record, hot, lean, prefetch, step
from offbeat.online.symbols import END, START

ROOT = 0
BEGINNING = 1
"""The gram of START alone: the context of a session's first event. Like the root, it is never freed."""
NONE = -1

ESCAPE = 3.0
"""Witten-Bell smoothing: each distinct symbol seen in a context lends this many counts to the shorter context."""

NODE = np.dtype(
    [
        ("count", "i4"),
        ("total", "i4"),  # of the children's counts
        ("parent", "i4"),
        ("link", "i4"),
        ("symbol", "i4"),
        ("holders", "i4"),
        ("chain", "i4"),  # the next node in the free list
        ("distinct", "u2"),  # children with a count
        ("length", "u2"),
    ],
    align=True,
)
HEAD = np.dtype(
    [(name, "i8") for name in ("depth", "free", "used", "live", "oldest", "next", "kept")],
    align=True,
)


class Tree(NamedTuple):
    """The arrays of a suffix tree, as its kernels take them."""

    head: Array
    nodes: Array
    buckets: Array
    """An open hash table, twice as long as `nodes` and a power of two. An entry is a hash above a node's number, so
    that a search reads no other node than the one it finds."""
    window: Array
    memory: Array


@hot
def node_at(tree: Tree, at: int) -> Record:
    """An unsigned index spares each step along the links Numba's test for a negative one."""
    return tree.nodes[np.uint32(at)]


@hot
def _hash(context: int, symbol: int) -> int:
    return ((context * 0x2545F4914F6CDD1D + symbol) * 0x61C8864680B583EB >> 33) & 0x7FFFFFFF


@hot
def find(tree: Tree, context: int, symbol: int) -> int:
    """The child of `context`, or NONE."""
    slot = wanted = _hash(context, symbol)
    while True:
        entry = tree.buckets[slot & (len(tree.buckets) - 1)]
        at: int = entry & 0xFFFFFFFF
        if not entry:
            return NONE
        if entry >> 32 == wanted and node_at(tree, at).parent == context and node_at(tree, at).symbol == symbol:
            return at
        slot += 1


@hot
def is_large(tree: Tree) -> bool:
    """Whether the tree has outgrown the processor's cache, so that it pays to ask for memory early."""
    return bool(tree.head[0].live > 20_000)


@hot
def fetch_bucket(tree: Tree, context: int, symbol: int) -> None:
    prefetch(tree.buckets, _hash(context, symbol) & (len(tree.buckets) - 1))


@hot
def child(tree: Tree, context: int, symbol: int) -> int:
    """The child of `context`, made if need be. The caller must hold it, and must have checked `has_room`."""
    shorter = context if is_large(tree) else ROOT
    while node_at(tree, shorter).length > 1:
        shorter = node_at(tree, shorter).link
        fetch_bucket(tree, shorter, symbol)
    at = find(tree, context, symbol)
    return at if at != NONE else _add_gram(tree, context, symbol)


@hot
def has_room(tree: Tree) -> bool:
    """Whether an event and the end after it are sure to fit."""
    return bool(len(tree.nodes) - tree.head[0].live >= 2 * (tree.head[0].depth + 1))


@step
def _add_gram(tree: Tree, context: int, symbol: int) -> int:
    """Make a gram, and those of its suffixes that are missing."""
    leaf = at = _allocate(tree, context, symbol)
    while True:
        shorter, made = ROOT, False
        if context != ROOT:
            context = node_at(tree, context).link
            shorter = find(tree, context, symbol)
            if shorter == NONE:
                shorter, made = _allocate(tree, context, symbol), True
        node_at(tree, at).link = shorter
        node_at(tree, shorter).holders += 1
        if not made:
            return leaf
        at = shorter


@hot
def _allocate(tree: Tree, context: int, symbol: int) -> int:
    head = tree.head[0]
    at: int = head.free
    if at == NONE:
        at = head.used
        head.used += 1
    else:
        head.free = node_at(tree, at).chain
    head.live += 1
    node = node_at(tree, at)
    node.parent, node.symbol, node.length = context, symbol, node_at(tree, context).length + 1
    node_at(tree, context).holders += 1
    _enter(tree, at)
    return at


@hot
def _enter(tree: Tree, at: int) -> None:
    slot = hashed = _hash(node_at(tree, at).parent, node_at(tree, at).symbol)
    mask = len(tree.buckets) - 1
    while tree.buckets[slot & mask]:
        slot += 1
    tree.buckets[slot & mask] = hashed << 32 | at


@lean
def rehash(tree: Tree) -> None:
    """Enter every live node into empty buckets."""
    for at in range(1, tree.head[0].used):
        if node_at(tree, at).holders:
            _enter(tree, at)


@hot
def release(tree: Tree, at: int) -> None:
    node_at(tree, at).holders -= 1
    if node_at(tree, at).holders == 0:
        _free(tree, at)


@step
def _free(tree: Tree, at: int) -> None:
    """Free a node, and whatever only it was holding. The nodes still to do are stacked through `chain`."""
    head = tree.head[0]
    _leave(tree, at)
    node_at(tree, at).chain = NONE
    while at != NONE:
        node = node_at(tree, at)
        pending = node.chain
        for held in (node.parent, node.link):
            node_at(tree, held).holders -= 1
            if node_at(tree, held).holders == 0:
                _leave(tree, held)
                node_at(tree, held).chain = pending
                pending = held
        node.chain = head.free
        head.free = at
        head.live -= 1
        at = pending


@hot
def _leave(tree: Tree, at: int) -> None:
    """Take a node out of the table. Later entries move up into the gap, unless their searches start after it."""
    buckets, mask = tree.buckets, len(tree.buckets) - 1
    gap = _hash(node_at(tree, at).parent, node_at(tree, at).symbol)
    while buckets[gap & mask] & 0xFFFFFFFF != at:
        gap += 1
    slot = gap + 1
    while buckets[slot & mask]:
        if (slot - (buckets[slot & mask] >> 32)) & mask >= slot - gap:
            buckets[gap & mask] = buckets[slot & mask]
            gap = slot
        slot += 1
    buckets[gap & mask] = 0


@hot
def add(tree: Tree, at: int, amount: int) -> None:
    """Change one gram's count."""
    node = node_at(tree, at)
    context = node_at(tree, node.parent)
    before = node.count
    node.count = before + amount
    context.total += amount
    context.distinct += (before == 0) - (before + amount == 0)


@hot
def count(tree: Tree, leaf: int, amount: int) -> None:
    """Count an event in its context and in all shorter ones. -1 is the exact inverse of 1."""
    while leaf != ROOT:
        add(tree, leaf, amount)
        leaf = node_at(tree, leaf).link


@hot
def chance(tree: Tree, leaf: int) -> float:
    """The probability of a gram's newest symbol after the rest.

    What the root does not spend on known symbols goes half to the end and half to the unseen symbol.
    """
    total, share = 0.0, 1.0
    while True:
        node = node_at(tree, leaf)
        context = node_at(tree, node.parent)
        if context.total:
            lent = ESCAPE * context.distinct
            each = 1.0 / (context.total + lent)
            total += share * each * node.count
            share *= each * lent
        if node.link == ROOT:
            return total + share / 2 if node.count == 0 or node.symbol == END else total
        leaf = node.link


@hot
def stand(tree: Tree, cursor: Record, context: int) -> None:
    """Move a session, which is any record with a `context`, onto a node."""
    node_at(tree, context).holders += 1
    release(tree, cursor.context)
    cursor.context = context


@hot
def after(tree: Tree, leaf: int) -> int:
    """The context in which the next event arrives."""
    node = node_at(tree, leaf)
    if node.symbol == END:
        return BEGINNING
    return int(node.link) if node.length > tree.head[0].depth else leaf


@lean
def chances(tree: Tree, context: int, symbols: Array, out: Array) -> None:
    """The probability of each of `symbols` after `context`."""
    for i in range(len(symbols)):
        leaf = child(tree, context, symbols[i])
        node_at(tree, leaf).holders += 1
        out[i] = chance(tree, leaf)
        release(tree, leaf)


def empty_nodes(capacity: int) -> Array:
    """The nodes of an empty tree. The root and BEGINNING start with more holders than can ever leave."""
    nodes = np.zeros(capacity, NODE)
    nodes["holders"][[ROOT, BEGINNING]] = 2**30
    nodes["symbol"][BEGINNING], nodes["length"][BEGINNING] = START, 1
    return nodes
