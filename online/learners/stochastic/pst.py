"""This learner builds Ron, Singer and Tishby's probabilistic suffix tree (Murphy 4.5) in one go."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from offbeat.online.automata.pdfa import SuffixAutomaton
from offbeat.online.automata.strings import Strings
from offbeat.online.tree.model import SuffixTree

DEPTH = 5


def pst(strings: Strings, *, depth: Annotated[int, Meta(ge=1, le=32)] = DEPTH) -> SuffixAutomaton:
    """Each state stands for the last few symbols, `depth` at most. It cannot see further back."""
    return suffix_tree(strings.with_ends(), depth)[0].automaton()


def suffix_tree(events: Strings, depth: int = DEPTH) -> tuple[SuffixTree, float]:
    """Also the bits of the events, each scored by those before it."""
    tree = SuffixTree(depth=depth, window=len(events.symbols) + 1)
    names = np.array([*events.alphabet, None], object)[events.symbols]
    # One key serves until a string is left open.
    keys = np.repeat(np.cumsum(~events.ended) - ~events.ended, events.lengths)
    bits = tree.update_many(names.tolist(), None if events.ended.all() else keys)
    return tree, float(bits.sum())
