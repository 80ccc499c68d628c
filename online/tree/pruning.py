"""Pruning chooses the contexts that matter, and turns them into a probabilistic suffix automaton.

Ron, Singer and Tishby (1994; Murphy 4.5) keep a context if it is common enough and some symbol is substantially
likelier or less likely after it than after its suffix. The suffixes of a kept context are kept too. Here the
difference must also be more than chance would give, so that the automaton stays small as the window fills.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from offbeat.online.arguments import real_number, whole_number
from offbeat.online.automata.pdfa import NO_STATE, SuffixAutomaton
from offbeat.online.errors import SettingError
from offbeat.online.jit import Array
from offbeat.online.symbols import END
from offbeat.online.tree.trie import BEGINNING, ESCAPE, ROOT


@dataclass(frozen=True, kw_only=True)
class Criterion:
    """These thresholds decide which contexts pruning keeps, after Ron, Singer and Tishby."""

    share: float = 1e-5
    """A context must precede at least this share of the events."""
    ratio: float = 1.2
    """A symbol's probability must differ from that after the suffix by this factor."""
    significance: float = 3.5
    """And by this many standard errors."""
    contexts: int = 5000
    """At most this many pass the test: those with the strongest evidence."""

    def __post_init__(self) -> None:
        real_number("share", self.share, 0, 1)
        real_number("ratio", self.ratio, 1, np.inf)
        real_number("significance", self.significance, 0, np.inf)
        whole_number("contexts", self.contexts, 0, 2**62)


def prune(nodes: Array, criterion: Criterion) -> Array:
    """Which nodes are the contexts of the pruned tree."""
    if not isinstance(criterion, Criterion):
        raise SettingError(f"expected a Criterion, not {criterion!r}")
    grams = np.flatnonzero((nodes["count"] > 0) & (nodes["length"] > 1))
    context, shorter = nodes["parent"][grams], nodes["link"][grams]
    usual = nodes["count"][shorter] / nodes["total"][nodes["parent"][shorter]]
    evidence = np.zeros(len(nodes))
    np.maximum.at(evidence, context, _difference(nodes["count"][grams], nodes["total"][context], usual, criterion))
    # The symbols that follow the suffix but never this context are tested as one.
    absent = np.clip(1 - np.bincount(context, usual, len(nodes)), 0, 1)
    evidence = np.maximum(evidence, _difference(np.zeros(len(nodes)), nodes["total"], absent, criterion))
    evidence[(nodes["total"] < criterion.share * nodes["total"][ROOT]) | _is_lapsed(nodes)] = 0
    passed = np.flatnonzero(evidence > criterion.significance)
    kept = np.zeros(len(nodes), np.bool_)
    kept[passed[np.argsort(-evidence[passed], kind="stable")[: criterion.contexts]]] = True
    return _closed(kept, nodes["link"])


def _is_lapsed(nodes: Array) -> Array:
    """Which grams hold a symbol that has left the window. To the automaton it is unseen, and no context."""
    lapsed: Array = (nodes["length"] == 1) & (nodes["count"] == 0)
    lapsed[BEGINNING] = False
    for _ in range(nodes["length"].max()):
        lapsed |= lapsed[nodes["parent"]] | lapsed[nodes["link"]]
    return lapsed


def _difference(count: Array, total: Array, usual: Array, criterion: Criterion) -> Array:
    """How far `count` is from the expected one, in standard errors by the likelihood ratio. 0 if not substantial."""
    expected = total * usual
    rest, rest_expected = total - count, total - expected
    tiny = 1e-9
    deviance = count * np.log((count + tiny) / (expected + tiny)) + rest * np.log(
        (rest + tiny) / (rest_expected + tiny)
    )
    substantial = (count > criterion.ratio * expected) | (expected > criterion.ratio * count)
    return np.where(substantial, np.sqrt(2 * np.maximum(deviance, 0)), 0)


def _closed(members: Array, *relations: Array) -> Array:
    """`members`, the root, and all that the relations lead to from them."""
    members, fresh = members.copy(), np.flatnonzero(members)
    members[ROOT] = True
    while len(fresh):
        reached = np.unique(np.concatenate([relation[fresh] for relation in relations]))
        fresh = reached[~members[reached]]
        members[fresh] = True
    return members


def to_automaton(nodes: Array, alphabet: Sequence[str], criterion: Criterion) -> SuffixAutomaton:
    """The automaton that gives the pruned tree's probabilities.

    To know its next state from the symbol alone, it also needs a state for each prefix of a kept context. Such a
    state adds nothing of its own: its edges have no weight and its escape is 1.
    """
    kept = prune(nodes, criterion)
    is_state = _closed(kept | (np.arange(len(nodes)) == BEGINNING), nodes["parent"], nodes["link"])
    members = np.flatnonzero(is_state)
    members[[0, 1]] = BEGINNING, ROOT
    state = np.full(len(nodes), NO_STATE, np.int32)
    state[members] = np.arange(len(members))

    edges = np.flatnonzero((kept[nodes["parent"]] & (nodes["count"] > 0)) | is_state)
    edges = edges[edges > BEGINNING]
    edges = edges[np.lexsort((nodes["symbol"][edges], state[nodes["parent"][edges]]))]
    owner, target = nodes["parent"][edges], edges.copy()
    while (deeper := ~is_state[target]).any():
        target[deeper] = nodes["link"][target[deeper]]
    target[nodes["symbol"][edges] == END] = BEGINNING

    lent = ESCAPE * nodes["distinct"]
    speaks = kept & (nodes["total"] > 0)
    each = speaks / np.maximum(nodes["total"] + lent, 1)
    fallback = state[nodes["link"][members]]
    fallback[state[ROOT]] = NO_STATE
    return SuffixAutomaton(
        alphabet=list(alphabet),
        first=np.searchsorted(state[owner], np.arange(len(members) + 1)).astype(np.int32),
        symbol=nodes["symbol"][edges],
        target=state[target],
        weight=nodes["count"][edges] * each[owner],
        escape=np.where(speaks, lent * each, 1.0)[members],
        fallback=fallback,
        contexts=_grams(nodes, members),
    )


def _grams(nodes: Array, members: Array) -> list[tuple[int, ...]]:
    grams: dict[int, tuple[int, ...]] = {ROOT: ()}
    for at in members[np.argsort(nodes["length"][members])][1:].tolist():
        grams[at] = (*grams[int(nodes["parent"][at])], int(nodes["symbol"][at]))
    return [grams[at] for at in members.tolist()]
