"""Crutchfield and Young's method reconstructs an automaton from one long string (Murphy 4.6)."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from offbeat.online.automata.fields import NO_STATE
from offbeat.online.automata.graph import numbering
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError, SettingError
from offbeat.online.jit import Array
from offbeat.online.learners.core.counts import EdgeCounts, frequencies
from offbeat.online.learners.core.tree import COUNT, RANK, SYMBOL, PrefixTree, grow_windows, rank
from offbeat.online.symbols import END

Length = Annotated[int, Meta(ge=1, le=32)]


def crutchfield(strings: Strings, *, window: Length = 8, tail: Length = 2) -> Pdfa:
    """In the tree of all windows, nodes are one state if the same strings of length `tail` follow them.

    A state's probabilities come from its highest node: each is a child's count over the parent's. Several strings are
    read as one, with the end as a symbol between them. Only what *can* follow counts, so states that differ in
    their probabilities alone are one, and a rare tail missing from the sample makes a state too many.
    """
    if tail >= window:
        raise SettingError("window must be longer than tail")
    events = strings.with_ends()
    several = len(strings) > 1 and strings.ended[-1]
    symbols = np.resize(events.symbols, len(events.symbols) + window - 1) if several else events.symbols
    symbols = symbols[:-1] if len(strings) == 1 and strings.ended[0] else symbols
    if len(symbols) < window:
        raise InputError(f"crutchfield needs at least one window of {window} symbols")
    tree = grow_windows(symbols, window)
    state, highest = _classes(tree, np.flatnonzero(rank(tree) <= window - tail), tail, after_end=bool(several))
    edges = np.flatnonzero(numbering(len(state), highest)[tree.parent[1:]] != NO_STATE) + 1
    symbol, count = tree.nodes[edges, SYMBOL], tree.nodes[edges, COUNT]
    target = np.where(symbol == END, NO_STATE, state[edges])
    counts = EdgeCounts(len(highest), state[tree.parent[edges]], symbol, target, count).trimmed()[0]
    return counts.smoothed(strings.alphabet, frequencies(events))


def _classes(tree: PrefixTree, tested: Array, tail: int, *, after_end: bool) -> tuple[Array, Array]:
    """Each node's state, or NO_STATE if it is too deep to test, and each state's highest node."""
    tested = tested[np.argsort(-tree.nodes[tested, RANK])]
    # Strings start where an end has just been seen. One long string starts anywhere, as the root does.
    start = tested[1] if after_end else 0
    _, first, kind = np.unique(_signatures(tree, tail)[tested], return_index=True, return_inverse=True)
    shift = kind[tested == start][0]
    state = np.full(len(tree.nodes), NO_STATE)
    state[tested] = (kind - shift) % len(first)
    return state, np.roll(tested[first], -shift)


def _signatures(tree: PrefixTree, tail: int) -> Array:
    """A 64-bit hash of the set of strings of length `tail` below each node."""
    symbols, signature = (tree.nodes[1:, SYMBOL] + 2).astype(np.uint64), np.zeros(len(tree.nodes), np.uint64)
    for _ in range(tail):
        mixed = signature[1:] + symbols
        for _ in range(3):
            mixed *= np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(31)
        signature = np.zeros(len(tree.nodes), np.uint64)
        np.add.at(signature, tree.parent[1:], mixed)
    return signature
