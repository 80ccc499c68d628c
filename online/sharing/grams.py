"""Takes counts out of one tree, adds them to another, and takes them back from it exactly."""

from typing import NamedTuple

import numpy as np

from offbeat.online.errors import InputError
from offbeat.online.jit import Array, lean
from offbeat.online.symbols import END
from offbeat.online.tree.counts import Counts
from offbeat.online.tree.trie import BEGINNING, ROOT, Tree, add, child, has_room, release

_FIXED = 2
"""ROOT and BEGINNING, which are the first rows here as in a tree."""


class Grams(NamedTuple):
    """A trie in which each row comes after its parent."""

    parents: Array
    symbols: Array
    counts: Array

    def check(self, alphabet: int) -> None:
        """Raises InputError unless it is safe to graft, because the kernels check no bounds."""
        parents, symbols, counts = (column[_FIXED:] for column in self)
        if not (
            len(parents) == len(symbols) == len(counts)
            and len(self.parents) >= _FIXED
            and ((parents >= 0) & (parents < np.arange(_FIXED, len(self.parents)))).all()
            and ((symbols >= END) & (symbols < alphabet) & (counts >= 0)).all()
        ):
            raise InputError("the counts do not form a tree over the agreed symbols")


class Graft(NamedTuple):
    """Counts in a tree that no event of its window accounts for. Each of the nodes has a holder for them."""

    nodes: Array
    counts: Array


def grams_of(nodes: Array, counts: Array, *needed: Array) -> tuple[Grams, Array]:
    """The nodes that have any of `counts`, those `needed`, and their prefixes. Also each node's row among them."""
    kept = counts > 0
    for more in (np.array([ROOT, BEGINNING]), *needed):
        kept[more] = True
    fresh = np.flatnonzero(kept)
    while len(fresh):
        parents = nodes["parent"][fresh]
        kept[fresh := parents[~kept[parents]]] = True
    members = np.flatnonzero(kept)
    members = members[np.argsort(nodes["length"][members], kind="stable")]
    rows = np.zeros(len(nodes), np.int32)
    rows[members] = np.arange(len(members))
    return Grams(rows[nodes["parent"][members]], nodes["symbol"][members], counts[members].astype(np.int32)), rows


def counts_from(nodes: Array, leaves: Array) -> Array:
    """What each node's count would be if just these events were learned."""
    counts = np.bincount(leaves, minlength=len(nodes))
    for length in range(nodes["length"].max(), 1, -1):
        level = np.flatnonzero((nodes["length"] == length) & (counts > 0))
        np.add.at(counts, nodes["link"][level], counts[level])
    return counts


def leaves_for(nodes: Array, counts: Array) -> Array:
    """The inverse of `counts_from`, in no useful order."""
    own = counts - np.bincount(nodes["link"], counts, len(nodes)).astype(np.int64)
    return np.repeat(np.arange(len(nodes), dtype=np.int32), np.maximum(own, 0))


def graft(counts: Counts, grams: Grams) -> Graft:
    """Rows that spell the same gram, as they do after a fold, add up."""
    parents, symbols, amounts = (np.array(column, np.int32) for column in grams)
    nodes, done = np.arange(len(parents), dtype=np.int32), _FIXED
    while (done := _graft(counts.tree, parents, symbols, amounts, nodes, done)) < len(nodes):
        counts.grow()
    return Graft(nodes, amounts)


def retract(counts: Counts, grafted: Graft) -> None:
    _retract(counts.tree, grafted.nodes, grafted.counts)


@lean
def _graft(tree: Tree, parents: Array, symbols: Array, amounts: Array, nodes: Array, row: int) -> int:
    while row < len(nodes) and has_room(tree):
        at = nodes[row] = child(tree, nodes[parents[row]], symbols[row])
        tree.nodes[at].holders += 1
        add(tree, at, amounts[row])
        row += 1
    return row


@lean
def _retract(tree: Tree, nodes: Array, amounts: Array) -> None:
    for row in range(_FIXED, len(nodes)):
        add(tree, nodes[row], -amounts[row])
        release(tree, nodes[row])
