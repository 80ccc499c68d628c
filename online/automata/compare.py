"""These functions say what changed between two automata, and whether they behave alike."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from math import isfinite
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct

from offbeat.online.automata.drawing import describe
from offbeat.online.automata.graph import Automaton, check_models
from offbeat.online.automata.machines import MAX_SUBSETS, Acceptor, Dfa, Machine, Nfa, Transducer
from offbeat.online.automata.measures import divergence
from offbeat.online.automata.pdfa import Pfa
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.symbols import END, UNSEEN

_Pair: TypeAlias = tuple[Hashable, Hashable]


class Tally(Struct):
    """A tally counts the states, or the transitions, of an old automaton and a new one."""

    before: int
    after: int
    added: int
    removed: int


class Change(Struct):
    """A change says how a new automaton differs from an old one, in its size and in its behaviour."""

    states: Tally
    transitions: Tally
    divergence: float | None = None
    """KL(new | old) in bits an event. None unless both are probabilistic and it is finite."""
    counterexample: list[str] | None = None
    """A shortest string on which two DFAs or two transducers disagree, if there is one."""


def compare(old: Automaton, new: Automaton) -> Change:
    """States are matched by their names if both automata have them, and otherwise by the strings that lead to them."""
    check_models(old, new)
    symbols = np.append(new.encode(old.alphabet), END)[old.symbol]
    match = _match(old, new, symbols)
    same_states = int(np.count_nonzero(match[:-1] >= 0))
    moved = np.stack([match[old.source], symbols, match[old.target]], axis=1)
    moved = moved[(moved[:, 0] >= 0) & (symbols != UNSEEN) & ((moved[:, 2] >= 0) | (old.target < 0))]
    kept = np.stack([new.source, new.symbol, new.target], axis=1)
    same_edges = int(np.count_nonzero(np.isin(_packed(moved, new), _packed(kept, new))))
    change = Change(_tally(old.states, new.states, same_states), _tally(len(old.symbol), len(new.symbol), same_edges))
    if not isinstance(old, Machine) and not isinstance(new, Machine):
        bits = divergence(new, old).per_event
        change.divergence = bits if isfinite(bits) else None
    elif _are_comparable(old, new):
        change.counterexample = counterexample(old, new)
    return change


def equivalent(one: Automaton, other: Automaton) -> bool:
    """Whether they give every string the same verdict, outputs or probability, the last to within rounding."""
    if isinstance(one, Machine) or isinstance(other, Machine):
        return counterexample(one, other) is None
    return max(divergence(one, other).per_event, divergence(other, one).per_event) < 1e-12


def counterexample(one: Automaton, other: Automaton) -> list[str] | None:
    """A shortest string on which two acceptors, or two transducers, disagree."""
    if not _are_comparable(one, other):
        raise InputError(f"a {type(one).__name__} cannot be compared with a {type(other).__name__}")
    if isinstance(one, Nfa) and isinstance(other, Nfa) and describe(one) == describe(other):
        return None
    (our_start, ours), (their_start, theirs) = _observer(one), _observer(other)
    if our_start != their_start:
        return []
    pairs: list[_Pair] = [(0, 0)]
    came_from: dict[_Pair, tuple[_Pair, str] | None] = {(0, 0): None}
    for pair in pairs:
        if len(pairs) > MAX_SUBSETS + one.states * other.states * (Nfa not in (type(one), type(other))):
            raise InputError(f"the NFAs are too large to compare: they agree on {MAX_SUBSETS:,} sets of states")
        our_moves, their_moves = ours(pair[0]), theirs(pair[1])
        for name in sorted(our_moves.keys() | their_moves.keys()):
            (seen, here), (heard, there) = our_moves.get(name, (None, -1)), their_moves.get(name, (None, -1))
            if seen != heard:
                string = [name]
                while step := came_from[pair]:
                    pair = step[0]
                    string.append(step[1])
                return string[::-1]
            if (here, there) not in came_from:
                came_from[here, there] = pair, name
                pairs.append((here, there))
    return None


def _observer(model: Automaton) -> tuple[bool, Callable[[Any], dict[str, tuple[Hashable, Hashable]]]]:
    """Whether the empty string is accepted, and for a state, what each symbol shows and where it leads."""
    if isinstance(model, Nfa):
        return bool(model.accepting[0]), partial(_subset_moves, model)
    assert isinstance(model, Dfa | Transducer)
    if isinstance(model, Dfa):
        shown: list[Hashable] = [accept or None for accept in model.accepting[model.target].tolist()]
    else:
        shown = list(model.written())
    targets = model.target.tolist()

    def moves(state: int) -> dict[str, tuple[Hashable, Hashable]]:
        edges = model.moves[state] if state >= 0 else {}
        return {name: (shown[edge], targets[edge]) for name, (edge, *_) in edges.items()}

    return isinstance(model, Dfa) and bool(model.accepting[0]), moves


def _subset_moves(model: Nfa, state: int | frozenset[int]) -> dict[str, tuple[Hashable, Hashable]]:
    """The subset construction, only as far as it is asked for."""
    states = frozenset([state]) - {-1} if isinstance(state, int) else state
    after = {name: model.step(states, name) for name in {name for each in states for name in model.moves[each]}}
    return {name: (model.is_final(subset) or None, subset) for name, subset in after.items()}


def _match(old: Automaton, new: Automaton, symbols: Array) -> Array:
    """The new state that each old one became, or -1. The last item is for NO_STATE."""
    old_names, new_names = old.state_names(), new.state_names()
    if old_names is not None and new_names is not None:
        numbers = {name: state for state, name in enumerate(new_names)}
        return np.array([*(numbers.get(name, -1) for name in old_names), -1])
    match, taken, queue = [0] + [-1] * old.states, {0}, [0]
    for state in queue:
        theirs = _onward(new, new.symbol, match[state])
        for symbol, here in _onward(old, symbols, state).items():
            there = theirs.get(symbol, -1)
            if match[here] < 0 and there >= 0 and there not in taken:
                match[here] = there
                taken.add(there)
                queue.append(here)
    return np.array(match)


def _onward(model: Automaton, symbols: Array, state: int) -> dict[tuple[int, int] | None, int]:
    """Where each symbol's first edge leads, and its second, likeliest first. A fallback is the edge for no symbol."""
    edges = np.arange(model.first[state], model.first[state + 1])
    if isinstance(model, Pfa) and not model.deterministic:
        edges = edges[np.argsort(-model.weight[edges], kind="stable")]
    onward: dict[tuple[int, int] | None, int] = {}
    places: Counter[int] = Counter()
    for symbol, target in zip(symbols[edges].tolist(), model.target[edges].tolist(), strict=True):
        onward[symbol, places[symbol]] = target
        places[symbol] += 1
    if isinstance(model, Pfa):
        onward[None] = int(model.fallback[state])
    return {edge: target for edge, target in onward.items() if target >= 0}


def _are_comparable(one: Automaton, other: Automaton) -> bool:
    return any(isinstance(one, kind) and isinstance(other, kind) for kind in (Acceptor, Transducer))


def _packed(edges: Array, model: Automaton) -> Array:
    source, symbol, target = edges.astype(np.int64).T
    target = np.where(symbol == END, -1, target)
    return (source * (len(model.alphabet) + 1) + symbol + 1) * (model.states + 1) + target + 1  # type: ignore[no-any-return]


def _tally(before: int, after: int, same: int) -> Tally:
    return Tally(before, after, after - same, before - same)
