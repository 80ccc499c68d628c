"""This learner merges states in one pass and bounded memory, after Balle, Castro and Gavaldà (2014).

No string is kept. A string runs through the safe states until it reaches a candidate, and each state on its way adds
the next few symbols to a sketch: a small table of counts, by the hash of each prefix. Whenever a candidate's count has
doubled, its sketch is tested against those of the safe states. It becomes safe if it differs from all of them, and
is merged into the nearest once it has seen enough to rule out a gap of `mu`. A decision is never taken back.

In the paper a string stops at a candidate, which starves the states beyond it. Here it goes on from the safe state that
the candidate most resembles so far. That finds deep states much sooner, at the price of some miscounted events.
"""

from math import ceil, log, sqrt
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from offbeat.online.arguments import real_number, whole_number
from offbeat.online.automata.fields import NO_STATE
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.batch import Column
from offbeat.online.errors import InputError
from offbeat.online.jit import Array, hot, lean, step
from offbeat.online.learners.core.counts import EdgeCounts, shares
from offbeat.online.learners.core.tree import COLUMNS, COUNT, STATE, SYMBOL, TARGET, locate
from offbeat.online.symbols import END, MAX_SYMBOLS, Alphabet

_DEPTH = 3
_BUCKETS = 128
_CANDIDATES = 4096
_EDGES = 1_000_000
_FIRST_TEST = 16


class _Graph(NamedTuple):
    nodes: Array
    """Laid out as a prefix tree's. STATE is set on safe nodes, and a candidate is its own TARGET."""
    parent: Array
    likeliest: Array
    """The safe state that a candidate was nearest to at its last test, or NO_STATE."""
    sketch: Array
    """Each node's row in `sketches`, or 0 while it has none."""
    sketches: Array
    """By row, prefix length and bucket. The last bucket holds the total."""
    free: Array
    safes: Array
    """Both are stacks, with their size at index 0."""
    size: Array
    confidence: float
    enough: int


def streaming_pdfa(
    strings: Strings,
    *,
    mu: Annotated[float, Meta(ge=0.001, lt=1)] = 0.1,
    delta: Annotated[float, Meta(gt=0, lt=1)] = 0.05,
    states: Annotated[int, Meta(ge=1, le=10_000)] = 1000,
) -> Pdfa:
    """One pass of StreamingPdfa. It needs many more strings than the batch learners do."""
    learner = StreamingPdfa(mu=mu, delta=delta, states=states)
    learner.add(strings)
    return learner.automaton()


class StreamingPdfa:
    """This learns a PDFA from strings in any number of parts. How they are divided never changes the result."""

    def __init__(self, *, mu: float = 0.1, delta: float = 0.05, states: int = 1000) -> None:
        mu, delta = real_number("mu", mu, 0.001, 1), real_number("delta", delta, 1e-300, 1)
        states = whole_number("states", states, 1, 10_000)
        rows, confidence = states + _CANDIDATES, log(2 * _DEPTH * _BUCKETS / delta)
        self._alphabet = Alphabet()
        self._seen = np.zeros(MAX_SYMBOLS + 1, np.int64)
        self._graph = graph = _Graph(
            np.zeros((_EDGES, COLUMNS), np.int32),
            np.zeros(_EDGES, np.int32),
            np.full(_EDGES, NO_STATE, np.int32),
            np.zeros(_EDGES, np.int32),
            np.zeros((rows + 2, _DEPTH, _BUCKETS + 1), np.int32),
            np.array([rows, *range(rows + 1, 1, -1)], np.int32),
            np.zeros(states + 1, np.int32),
            np.ones(1, np.int32),
            confidence,
            ceil(confidence / (2 * mu * mu)),
        )
        graph.nodes[0, STATE] = graph.sketch[0] = graph.safes[0] = 1

    def add(self, strings: Strings) -> None:
        strings = Strings.checked(strings)
        events = strings.with_ends()
        if self._seen.sum() + len(events.symbols) >= 2**31:
            raise InputError("streaming-pdfa counts up to 2**31 events")
        # The code of END is also that of "no symbol", which the alphabet leaves alone.
        symbols = self._alphabet.encode(Column(strings.alphabet, events.symbols)).ids
        np.add.at(self._seen, symbols, 1)
        _add(self._graph, symbols, events.first)

    def automaton(self) -> Pdfa:
        """The hypothesis so far. Each undecided candidate counts as the safe state nearest to it."""
        graph, names = self._graph, list(self._alphabet.names)
        edges = graph.nodes[1 : graph.size[0]]
        target = np.empty(len(edges), np.int32)
        _guess_targets(graph, target)
        source = graph.nodes[graph.parent[1 : graph.size[0]], STATE] - 1
        counts = EdgeCounts(int(graph.safes[0]), source, edges[:, SYMBOL], target, edges[:, COUNT])
        return counts.smoothed(names, shares(np.append(self._seen[: len(names)], self._seen[END])))


@hot
def _note(sketch: Array, symbols: Array, at: int, stop: int) -> None:
    code = 0
    for length in range(_DEPTH):
        if at + length < stop:
            code = (code * 31 + symbols[at + length] + 2) * 40503 % 1_000_003
        elif at == stop or symbols[stop - 1] != END:
            return
        sketch[length, code % _BUCKETS] += 1
        sketch[length, _BUCKETS] += 1


@hot
def _match(ours: Array, theirs: Array, confidence: float) -> tuple[bool, float]:
    """Whether every bucket is within Bernstein's bound, and the log likelihood of their sketch under ours."""
    alike, fit = True, 0.0
    for length in range(_DEPTH):
        many, few = ours[length, _BUCKETS], theirs[length, _BUCKETS]
        for bucket in range(_BUCKETS if few else 0):
            here, there = ours[length, bucket], theirs[length, bucket]
            if there:
                fit += there * log((here + 1 / _BUCKETS) / (many + 1))
            if many and here + there:
                share, spread = (here + there) / (many + few), confidence * (1 / many + 1 / few)
                alike &= abs(here / many - there / few) <= sqrt(2 * share * (1 - share) * spread) + spread / 3
    return alike, fit


@step
def _nearest(graph: _Graph, node: int) -> tuple[int, bool]:
    """The safe state that best explains a candidate, among those that pass the test if any does, and whether it did."""
    best, passed, most = 0, False, -np.inf
    for i in range(1, graph.safes[0] + 1):
        ours, theirs = graph.sketches[graph.sketch[graph.safes[i]]], graph.sketches[graph.sketch[node]]
        alike, fit = _match(ours, theirs, graph.confidence)
        if alike > passed or (alike == passed and fit > most):
            best, passed, most = graph.safes[i], alike, fit
    return best, passed


@hot
def _decide(graph: _Graph, node: int, seen: int) -> None:
    safe, passed = _nearest(graph, node)
    if not passed and graph.safes[0] + 1 < len(graph.safes):
        graph.safes[0] += 1
        graph.safes[graph.safes[0]], graph.nodes[node, STATE] = node, graph.safes[0]
    elif seen < graph.enough:
        graph.likeliest[node] = safe
    else:
        graph.nodes[node, TARGET] = safe
        graph.free[0] += 1
        graph.free[graph.free[0]] = graph.sketch[node]
        for length in range(_DEPTH):
            for bucket in range(_BUCKETS + 1):
                graph.sketches[graph.sketch[node], length, bucket] = 0
        graph.sketch[node] = 0


@lean
def _add(graph: _Graph, symbols: Array, first: Array) -> None:
    nodes = graph.nodes
    for string in range(len(first) - 1):
        node, stop = 0, first[string + 1]
        for at in range(first[string], stop):
            # A rare candidate must not hold a sketch that a common one could use.
            if not graph.sketch[node] and nodes[node, COUNT] > 2 * (graph.free[0] < _CANDIDATES // 2) and graph.free[0]:
                graph.sketch[node] = graph.free[graph.free[0]]
                graph.free[0] -= 1
            if graph.sketch[node]:
                _note(graph.sketches[graph.sketch[node]], symbols, at, stop)
            if not nodes[node, STATE]:
                seen = graph.sketches[graph.sketch[node], 0, _BUCKETS]
                if seen == graph.enough or (seen >= _FIRST_TEST and not seen & (seen - 1)):
                    _decide(graph, node, seen)
                    break
                node = graph.likeliest[node]
                if node == NO_STATE:
                    break
                _note(graph.sketches[graph.sketch[node]], symbols, at, stop)
            row, column = locate(nodes, node, symbols[at])
            if not nodes[row, column]:
                if graph.size[0] == len(nodes):
                    break
                edge = nodes[row, column] = graph.size[0]
                nodes[edge, SYMBOL], nodes[edge, TARGET], graph.parent[edge] = symbols[at], edge, node
                graph.size[0] += 1
            nodes[nodes[row, column], COUNT] += 1
            node = nodes[nodes[row, column], TARGET]


@lean
def _guess_targets(graph: _Graph, target: Array) -> None:
    for edge in range(1, graph.size[0]):
        node = graph.nodes[edge, TARGET]
        if not graph.nodes[node, STATE] and graph.sketch[node]:
            node = _nearest(graph, node)[0]
        target[edge - 1] = graph.nodes[node, STATE] + NO_STATE
