"""The tail learners share the prefix tree as an acceptor, and its quotient by classes of nodes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offbeat.online.automata.graph import numbering, rows, search
from offbeat.online.automata.machines import Nfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.learners.core.counts import tally
from offbeat.online.learners.core.tree import SYMBOL, grow


class PrefixAcceptor(NamedTuple):
    """This prefix tree accepts exactly a sample. Node 0 is the root, and a parent comes before its children."""

    alphabet: Sequence[str]
    parent: Array
    symbol: Array
    accepting: Array
    visits: Array

    @classmethod
    def of(cls, strings: Strings) -> "PrefixAcceptor":
        """If no string ends, any prefix is accepted."""
        strings = accepted(strings)
        tree = grow(strings)
        accepting = np.full(len(tree.nodes), not strings.ended.any())
        accepting[strings.at_ends(tree.path)[strings.ended]] = True
        visits = np.bincount(tree.path, minlength=len(tree.nodes))
        visits[0] = len(strings)
        return cls(strings.alphabet, tree.parent, tree.nodes[:, SYMBOL], accepting, visits)

    def classes(self, k: int) -> Array:
        """Numbers the nodes so that those with the same k-tail are alike. This is Moore's algorithm, cut short at k."""
        marks, kinds = self.accepting.astype(np.uint64), 0
        for _ in range(k):
            # A sum of 64-bit hashes stands for a set, and 0 for the empty one.
            below = (marks[1:] != 0) * _hashed(_hashed(marks[1:]) + self.symbol[1:].astype(np.uint64))
            marks = self.accepting.astype(np.uint64)
            np.add.at(marks, self.parent[1:], below)
            before, kinds = kinds, len(np.unique(marks[marks != 0]))
            if kinds == before:
                break
        return np.unique(marks, return_inverse=True)[1]

    def quotient(self, classes: Array) -> Nfa:
        """Each class is a state, with the edges of all its nodes."""
        size = int(classes.max()) + 1
        moves, move, _ = tally(classes[self.parent[1:]].astype(np.int64) * len(self.alphabet) + self.symbol[1:])
        move, target = np.divmod(tally(move.astype(np.int64) * size + classes[1:])[0], size)
        source, symbol = np.divmod(moves[move], max(len(self.alphabet), 1))
        kept = search(size, source, target, classes[:1])[0]
        number = numbering(size, kept)
        first, order = rows(len(kept), number[source], symbol)
        accepting = np.isin(kept, classes[self.accepting])
        return Nfa(self.alphabet, first, symbol[order].astype(np.int32), number[target[order]], accepting)


def accepted(strings: Strings) -> Strings:
    """Without the strings that are labelled as rejected."""
    if strings.labels is not None and not strings.labels.any():
        raise InputError("there must be at least one string that is not rejected")
    return strings if strings.labels is None else strings.take(np.flatnonzero(strings.labels))


def _hashed(values: Array) -> Array:
    for odd in (0x9E3779B97F4A7C15, 0xD6E8FEB86659FD93):
        values = (values + np.uint64(1)) * np.uint64(odd)
        values ^= values >> np.uint64(32)
    return values
