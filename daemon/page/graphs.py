"""This module reduces a model to its busiest parts, and says how much of the traffic takes each step.

Smoothing is left out, so an edge is a step that the model has seen, and its probability is among such steps.
"""

from collections import defaultdict
from functools import cached_property
from math import inf
from typing import Literal, NamedTuple

import numpy as np
from msgspec import Struct

from offbeat.online.automata.graph import Automaton, search
from offbeat.online.automata.machines import Acceptor, Machine
from offbeat.online.automata.pdfa import NO_STATE, Pdfa, Pfa
from offbeat.online.jit import Array
from offbeat.online.symbols import END, MARKS, START

NODES, EDGES, CHANGES = 200, 1500, 40
_MOVES = 500_000
"""Where moves multiply, there are about this many in all, and only the likeliest are kept."""
_STEPS = 400
_RESTART = 1 / 25
_NEGLIGIBLE = 1e-9


class Node(Struct, omit_defaults=True):
    """A node is one box of a drawn graph, and stands for a symbol or a state."""

    id: int
    """START and END stand for themselves. Any other is a symbol's number or a state's."""
    symbol: str
    """For a state, the one that most often leads to it."""
    share: float
    context: list[str] | None = None


class Edge(Struct):
    """An edge is one arrow of a drawn graph, with its probability and its share of the traffic."""

    source: int
    target: int
    symbol: str
    probability: float | None
    share: float


class Graph(Struct):
    """A graph holds the busiest nodes of a model, and the edges between them."""

    nodes: list[Node]
    edges: list[Edge]
    size: int
    """How many nodes there would be without the limit."""


class StepChange(Struct):
    """This is a step from one symbol to the next whose probability differs between two models."""

    change: Literal["added", "removed", "shifted"]
    source: str
    symbol: str
    before: float
    after: float


class _Moves(NamedTuple):
    """Sorted by source, the likeliest first. `flow` is the share of all steps."""

    source: Array
    symbol: Array
    target: Array
    chance: Array
    flow: Array


class Traffic:
    """This works out how often each of a model's moves is taken in the long run, and builds graphs from that."""

    def __init__(self, model: Automaton) -> None:
        self.model = model
        source, symbol, target, chance = _seen_moves(model) if isinstance(model, Pfa) else _even_moves(model)
        flow = _visits(model.states, source, symbol, target, chance)[source] * chance
        self._moves = _Moves(*(column[flow > _NEGLIGIBLE] for column in (source, symbol, target, chance, flow)))

    @classmethod
    def of(cls, model: object) -> "Traffic | None":
        """None for a model that has seen nothing, or whose states mean nothing apart, as with signed weights."""
        return cls(model) if isinstance(model, Pfa | Machine) and len(model.symbol) else None

    def states(self) -> Graph:
        """The automaton itself."""
        source, symbol, target, chance, flow = self._moves
        source, target = (np.where(state == 0, START, state) for state in (source, target))
        graph = self._graph(_Moves(source, symbol, np.where(symbol == END, END, target), chance, flow))
        graph.size += 1  # The start is a state too.
        if names := self.model.state_names():
            for node in graph.nodes:
                node.context = list(names[node.id]) if node.id > 0 else None
        return graph

    def events(self) -> Graph | None:
        """The automaton with one node for each symbol: what follows what. Without probabilities that says little."""
        return self._graph(self._pairs) if isinstance(self.model, Pfa) else None

    def shifts(self, old: "Traffic") -> list[StepChange]:
        """The changes since `old` that touch the most traffic."""
        before, after = old.named_pairs(), self.named_pairs()
        ranked = []
        for pair in before | after:
            (was, had), (now, has) = before.get(pair, (0.0, 0.0)), after.get(pair, (0.0, 0.0))
            if not was or not now or abs(now - was) >= 0.05 or not 1 / 3 < now / was < 3:
                change: Literal["added", "removed", "shifted"] = "removed" if was else "added"
                shift = StepChange("shifted" if was and now else change, *pair, _short(was), _short(now))
                ranked.append((max(had, has) * abs(now - was) / max(now, was), shift))
        return [shift for _, shift in sorted(ranked, key=lambda each: -each[0])[:CHANGES]]

    @cached_property
    def _pairs(self) -> _Moves:
        """Joins each way into a state with each way out of it."""
        source, symbol, target, chance, flow = self._moves
        onward = symbol != END
        state, last, inflow = _summed(target[onward], symbol[onward], flow[onward])
        begun = max(flow[source == 0].sum() - inflow[state == 0].sum(), _NEGLIGIBLE)
        state, last, inflow = np.append(state, 0), np.append(last, START), np.append(inflow, begun)
        starts, most = np.searchsorted(source, state), (8 + _MOVES * inflow).astype(np.int64)
        way_in, way_out = _runs(starts, np.minimum(np.searchsorted(source, state, "right"), starts + most))
        first, second, share = _summed(last[way_in], symbol[way_out], inflow[way_in] * chance[way_out])
        return _Moves(first, second, second, share / np.bincount(last - START, inflow)[first - START], share)

    def named_pairs(self) -> dict[tuple[str, str], tuple[float, float]]:
        rows = zip(*(column.tolist() for column in self._pairs), strict=True)
        return {(self._name(first), self._name(second)): (chance, flow) for first, second, _, chance, flow in rows}

    def _graph(self, moves: _Moves) -> Graph:
        """The busiest nodes. Each keeps its busiest edge in and out, before the other edges are chosen."""
        share = np.bincount(moves.target - START, moves.flow, minlength=2)
        ranked = [node for node in (np.argsort(-share, kind="stable") + START).tolist() if share[node - START]]
        shown = list(dict.fromkeys([START, *[END] * (END in ranked), *ranked]))[: NODES + 2]
        among = np.flatnonzero(np.isin(moves.source, shown) & np.isin(moves.target, shown))
        among = among[np.argsort(-moves.flow[among], kind="stable")]
        wanted = np.arange(len(among)) < EDGES
        for end in (moves.source, moves.target):
            wanted[np.unique(end[among], return_index=True)[1]] = True
        is_weighted = isinstance(self.model, Pfa)
        rows = zip(*(column[among[wanted]].tolist() for column in moves), strict=True)
        edges = [
            Edge(source, target, self._name(symbol), _short(chance) if is_weighted else None, _short(flow))
            for source, symbol, target, chance, flow in rows
        ]
        ways_in = {node: defaultdict[str, float](float) for node in shown}
        for edge in edges:
            ways_in[edge.target][edge.symbol] += edge.share
        ways_in[START][MARKS[START]] = inf
        nodes = [
            Node(node, max(ways, key=ways.__getitem__), _short(share[node - START]))
            for node, ways in ways_in.items()
            if ways
        ]
        kept = {node.id for node in nodes}
        return Graph(nodes, [edge for edge in edges if edge.source in kept], sum(node >= 0 for node in ranked))

    def _name(self, symbol: int) -> str:
        return MARKS.get(symbol) or self.model.alphabet[symbol]


def _seen_moves(model: Pfa) -> tuple[Array, Array, Array, Array]:
    """A state with no weight of its own moves as the nearest of its fallbacks that has some."""
    total = np.bincount(model.source, model.weight, model.states)
    speaker = np.arange(model.states)
    while (mute := (total[speaker] == 0) & (model.fallback[speaker] != NO_STATE)).any():
        speaker[mute] = model.fallback[speaker[mute]]
    likeliest = np.lexsort((-model.weight, model.source))
    counts = np.bincount(model.source[model.weight > 0], minlength=model.states)[speaker]
    counts = np.where(total > 0, counts, np.minimum(counts, _MOVES // model.states + 8))
    source, picks = _runs(model.first[speaker], model.first[speaker] + counts)
    edges = likeliest[picks]
    symbol = model.symbol[edges]
    target = _targets(model, source, symbol) if isinstance(model, Pdfa) else model.target[edges] * (symbol != END)
    return source, symbol, target, model.weight[edges] / total[speaker[source]]


def _targets(model: Pdfa, source: Array, symbol: Array) -> Array:
    """Where `follow` leads, for all the moves at once. The end leads back to the start."""
    width = len(model.alphabet) + 1
    keys = np.append(model.source.astype(np.int64) * width + model.symbol, np.iinfo(np.int64).max)
    targets, state = np.append(model.target, NO_STATE), source.copy()
    target, pending = np.zeros_like(source), np.flatnonzero(symbol != END)
    while len(pending):
        wanted = state[pending] * width + symbol[pending]
        at = np.searchsorted(keys, wanted)
        found = (keys[at] == wanted) & (targets[at] != NO_STATE)
        target[pending] = np.where(found, targets[at], state[pending])
        state[pending] = model.fallback[state[pending]]
        pending = pending[~found & (state[pending] != NO_STATE)]
    return target


def _even_moves(model: Automaton) -> tuple[Array, Array, Array, Array]:
    """A machine has no probabilities, so its moves are taken as equally likely. To accept is to end."""
    ends = np.flatnonzero(model.accepting if isinstance(model, Acceptor) else [])
    source = np.append(model.source, ends)
    symbol, target = np.append(model.symbol, np.full(len(ends), END)), np.append(model.target, 0 * ends)
    order = np.argsort(source, kind="stable")
    return source[order], symbol[order], target[order], 1 / np.bincount(source)[source[order]]


def _visits(states: int, source: Array, symbol: Array, target: Array, chance: Array) -> Array:
    """The share of a long run's steps that each state takes.

    Until sessions are seen to end, their last event seems to repeat for ever, and would take all the steps. So where
    no end can be reached, the run starts again now and then.
    """
    can_end = search(states, target, source, np.unique(source[symbol == END]))[1] >= 0
    chance = chance * np.where(can_end, 1, 1 - _RESTART)[source]
    here, visits = np.eye(1, states)[0], np.zeros(states)
    for _ in range(_STEPS):
        visits += here
        here = np.bincount(target, here[source] * chance, states)
        here[0] += max(1 - here.sum(), 0)
    return visits / visits.sum()  # type: ignore[no-any-return]


def _runs(starts: Array, stops: Array) -> tuple[Array, Array]:
    """The members of all the ranges, and for each the number of its range, which comes first."""
    lengths = stops - starts
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(lengths) + lengths)[owner]


def _summed(first: Array, second: Array, values: Array) -> tuple[Array, Array, Array]:
    """The distinct pairs, sorted, with the sum of the values of each."""
    keys, where = np.unique((first.astype(np.int64) << 32) + second - START, return_inverse=True)
    return keys >> 32, (keys & 0xFFFFFFFF) + START, np.bincount(where, values, len(keys))


def _short(number: float) -> float:
    return float(f"{number:.4g}")
