"""Gaines's enumeration (Murphy 3.3.3) finds the Moore machine that fits best for each number of states.

A state stands for one symbol, and a symbol may have several states. The search follows the prefix tree, busiest node
first. At an arc that the machine lacks, it tries each state of that symbol, and a new one. Pooling more nodes in a
state can only worsen the fit, so a branch is left as soon as it is no better than the best machine so far.
"""

from collections.abc import Iterator
from itertools import count
from math import log
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from offbeat.online.automata.graph import rows
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.jit import Array, hot, lean
from offbeat.online.learners.core.counts import EdgeCounts, frequencies, tally
from offbeat.online.learners.core.tree import COUNT, SYMBOL, TOTAL, grow
from offbeat.online.learners.job import Job
from offbeat.online.learners.stochastic.pdfa import description
from offbeat.online.symbols import END

MAX_SYMBOLS = 2000
_STEPS = 1_000_000


class Admissible(NamedTuple):
    """An admissible machine is one that fits better than any smaller one."""

    states: int
    bits: float
    """Of the sample, with the arcs' own frequencies as their probabilities."""
    cost: float
    """The bits that write down both the machine and the sample."""
    is_proven: bool
    """The search of this size was finished."""
    model: Pdfa


class _Tree(NamedTuple):
    """The nodes in the order of the search. Symbols count from 1, and END is 0."""

    parent: Array
    symbol: Array
    first: Array
    next_symbol: Array
    next_count: Array
    own: Array
    """The nats of a node's next symbols if it were a state by itself."""
    x_log_x: Array


class _Search(NamedTuple):
    """State s is the first for symbol s, and the further ones follow."""

    arcs: Array
    counts: Array
    """By state and next symbol. The last column is the total, and the one before it the number of nodes."""
    stands_for: Array
    state: Array
    chose: Array
    loss: Array
    """The nats lost by pooling, up to each node."""
    best: Array
    place: Array
    """The node, whether the search is going back, and how many states are in use."""


def gaines(strings: Strings, *, job: Job, states: Annotated[int, Meta(ge=0, le=2**31)] = 0) -> Pdfa:
    """The admissible machine of up to `states` with the lowest `cost`. With 0, it stops after two sizes that cost more.

    The search is exponential. With over a handful of symbols, it gets little past one state for each.
    """
    found = []
    for machine in admissible(strings, states, job):
        found.append(machine)
        doubt = "" if machine.is_proven else ", the best found in time"
        job.note(f"gaines: {machine.states} states fit in {machine.bits:,.0f} bits{doubt}")
    return min(found, key=lambda machine: machine.cost).model


def admissible(strings: Strings, states: int = 0, job: Job | None = None) -> Iterator[Admissible]:
    """The trade-off of size against fit, smallest first."""
    events, job = strings.with_ends(), job or Job()
    tree, used, path = _tree(events)
    if len(used) > MAX_SYMBOLS:
        raise InputError(f"gaines takes at most {MAX_SYMBOLS:,} symbols")
    if 0 < states < len(used):
        raise InputError(f"gaines needs at least {len(used)} states: the start, and one for each symbol")
    common, least, cheapest, misses = frequencies(events), np.inf, np.inf, 0
    for size in count(len(used)):
        search, loss, is_done = _empty(tree, len(used), size), least, False
        while not is_done and (loss == np.inf or not job.stopped):
            loss, is_done, steps = _enumerate(tree, search, loss)
            job.spend(10 * steps)
        misses += 1
        if loss < least:
            counts, least = EdgeCounts.along(events, search.best[path], size), loss
            cost = description(counts, common) / log(2)
            bits = (loss + tree.own.sum()) / log(2)
            yield Admissible(counts.states, bits, cost, is_done, counts.smoothed(strings.alphabet, common))
            misses, cheapest = misses * (cost >= cheapest), min(cheapest, cost)
        if job.stopped or least < 1e-6 or (size == states if states else misses == 2):
            return


def _tree(events: Strings) -> tuple[_Tree, Array, Array]:
    """Also the symbols in use, and each event's node."""
    grown = grow(events)
    nodes = grown.nodes
    used, symbol, _ = tally(np.append(END, nodes[1:, SYMBOL]) - END)
    order = np.lexsort((-nodes[:, TOTAL], np.append(False, symbol[1:] == 0)))
    order = order[: 1 + np.count_nonzero(symbol)]
    number = np.zeros(len(nodes), np.int64)
    number[order] = np.arange(len(order))
    first, edges = rows(len(order), number[grown.parent[1:]], symbol[1:])
    amounts = np.arange(len(events.symbols) + 1)
    x_log_x, following = amounts * np.log(np.maximum(amounts, 1)), nodes[1:, COUNT]
    own = x_log_x[nodes[order, TOTAL]] - np.bincount(number[grown.parent[1:]], x_log_x[following], len(order))
    tree = _Tree(number[grown.parent[order]], symbol[order], first, symbol[1:][edges], following[edges], own, x_log_x)
    return tree, used, number[grown.path]


def _empty(tree: _Tree, symbols: int, states: int) -> _Search:
    nodes = len(tree.parent)
    state, chose, best = (np.zeros(nodes, np.int32) for _ in range(3))
    arcs, counts = np.zeros((states, symbols), np.int32), np.zeros((states, symbols + 2), np.int32)
    return _Search(arcs, counts, np.arange(states), state, chose, np.zeros(nodes + 1), best, np.array([0, 0, symbols]))


@hot
def _pool(tree: _Tree, search: _Search, node: int, sign: int) -> float:
    """Adds a node's counts to its state's, or takes them off. Returns the change in the state's nats."""
    row, change, total = search.counts[search.state[node]], 0.0, 0
    for edge in range(tree.first[node], tree.first[node + 1]):
        symbol, more = tree.next_symbol[edge], sign * tree.next_count[edge]
        change += tree.x_log_x[row[symbol]] - tree.x_log_x[row[symbol] + more]
        row[symbol] += more
        total += more
    row[-1] += total
    row[-2] += sign
    return change + tree.x_log_x[row[-1]] - tree.x_log_x[row[-1] - total]  # type: ignore[no-any-return]


@hot
def _next_choice(search: _Search, symbol: int, state: int) -> int:
    """The state to try after this one, or 0."""
    symbols, in_use = search.arcs.shape[1], search.place[2]
    if not search.counts[state, -2]:
        # It was new here, and any other new one would be the same by another name.
        search.place[2] -= state >= symbols
        return 0
    for other in range(max(state + 1, symbols), in_use):
        if search.stands_for[other] == symbol:
            return other
    if in_use == len(search.arcs):
        return 0
    search.stands_for[in_use], search.place[2] = symbol, in_use + 1
    return int(in_use)


@lean
def _enumerate(tree: _Tree, search: _Search, least: float) -> tuple[float, bool, int]:
    """Goes on for a while. Returns the least loss, whether the search is over, and its steps."""
    node, is_back, steps = search.place[0], search.place[1], 0
    while steps < _STEPS and not (is_back and node == 0):
        steps += 1
        source, symbol = search.state[tree.parent[node]], tree.symbol[node]
        if is_back:
            _pool(tree, search, node, -1)
            if search.chose[node]:
                search.arcs[source, symbol] = _next_choice(search, symbol, search.state[node])
            if not search.chose[node] or not search.arcs[source, symbol]:
                node -= 1
                continue
        else:
            search.chose[node] = not search.arcs[source, symbol]
            if search.chose[node]:
                search.arcs[source, symbol] = symbol
        search.state[node] = search.arcs[source, symbol]
        search.loss[node + 1] = search.loss[node] + _pool(tree, search, node, 1) - tree.own[node]
        is_back = search.loss[node + 1] > least - 1e-6
        if not is_back and node == len(tree.parent) - 1:
            least, is_back, steps = search.loss[node + 1], True, steps + node // 16
            for other in range(node + 1):
                search.best[other] = search.state[other]
        node += not is_back
    search.place[0], search.place[1] = node, is_back
    return least, bool(is_back and node == 0), steps
