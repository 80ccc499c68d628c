"""Moore's refinement finds the states of a deterministic automaton that behave alike."""

from collections.abc import Hashable, Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from offbeat.online.automata.graph import Automaton, rows
from offbeat.online.jit import Array


class Quotient(NamedTuple):
    """A quotient is an automaton with one state for each class. It records where its states and edges came from."""

    first: Array
    symbol: Array
    target: Array
    states: Array
    edges: Array
    number: Array
    """The new number of each old state. The last item is for NO_STATE."""


def refine(
    automaton: Automaton, state_colours: Iterable[Hashable], edge_colours: Iterable[Hashable], link: Array | None = None
) -> tuple[Array, int]:
    """Each state's class, and the length of string that it took to tell them all apart.

    States of one class have equal colours, and their edges and `link` lead to equal classes.
    """
    spans = list(pairwise(automaton.first.tolist()))
    marks = list(zip(automaton.symbol.tolist(), edge_colours, strict=True))
    classes, rounds = _number(state_colours), 0
    while True:
        table = np.append(classes, -1)
        moves = list(zip(marks, table[automaton.target].tolist(), strict=True))
        linked = (classes if link is None else table[link]).tolist()
        finer = _number(zip(classes.tolist(), linked, (tuple(moves[a:b]) for a, b in spans), strict=True))
        if finer.max() == classes.max():
            return classes, rounds
        classes, rounds = finer, rounds + 1


def quotient(automaton: Automaton, classes: Array, kept: Array) -> Quotient:
    """Joins the states of each class. `kept` lists the states that matter, in the order to number them in."""
    number = np.full(automaton.states + 1, -1, np.int32)
    number[kept] = _number(classes[kept].tolist())
    states = kept[np.unique(number[kept], return_index=True)[1]]
    lost = (automaton.target >= 0) & (number[automaton.target] < 0)
    edges = np.flatnonzero(np.isin(automaton.source, states) & ~lost)
    first, order = rows(len(states), number[automaton.source[edges]], automaton.symbol[edges])
    edges = edges[order]
    return Quotient(first, automaton.symbol[edges], number[automaton.target[edges]], states, edges, number)


def _number(values: Iterable[Hashable]) -> Array:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(value, len(numbers)) for value in values], np.int32)
