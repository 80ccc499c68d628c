"""All state-merging learners run this merge-and-fold loop. They differ in the order of merges and in their test.

Red nodes are the states found so far. Blue nodes are their other children, and each is the root of a tree. A step
takes a blue node and either makes it red or merges it into a red one: its edge is turned to the red node, and its
tree is folded into whatever lies there. A trial merge is the same fold with a log, and is undone at once.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from offbeat.online.automata.fields import NO_STATE, sources
from offbeat.online.jit import Array, hot, lean, step, template
from offbeat.online.learners.core.tree import (
    CHILD,
    COUNT,
    LABEL,
    LEFT,
    OUTPUT,
    PLACE,
    RIGHT,
    STATE,
    SYMBOL,
    TARGET,
    TOTAL,
    list_edges,
    locate,
)
from offbeat.online.symbols import END

PROMOTE = -1
STOP = -2
CONFLICT = -1


class Merging(NamedTuple):
    """These arrays hold the state of one run of the red-blue merge loop."""

    nodes: Array
    order: int
    """The column whose highest value puts a blue node first: COUNT or RANK."""
    blues: Array
    """A heap from index 1. Index 0 holds its size."""
    reds: Array
    """From index 1, oldest first. Index 0 holds their number."""
    ours: Array
    theirs: Array
    """Scratch space for a walk over pairs: nodes on the red side, and on the blue side."""
    log: Array
    """Rows of (row, column, old value), from index 1. `log[0, 0]` is how many can still be undone, and `log[0, 1]`
    the pairs of nodes that trials have looked at."""
    sums: Array
    """A row of real numbers for each edge, which a fold adds up like COUNT. It may have no columns."""

    @classmethod
    def of(cls, nodes: Array, order: int, sums: Array | None = None) -> "Merging":
        blues, reds, ours, theirs = (np.zeros(len(nodes) + 2, np.int32) for _ in range(4))
        log = np.zeros((log_room(nodes), 3), np.int32)
        return cls(nodes, order, blues, reds, ours, theirs, log, np.zeros((len(nodes), 0)) if sums is None else sums)

    @property
    def states(self) -> Array:
        return self.reds[1 : self.reds[0] + 1]

    def take_effort(self) -> float:
        """The steps of work that trials have taken since the last call."""
        pairs, self.log[0, 1] = int(self.log[0, 1]), 0
        return 10_000 + 15.0 * pairs

    def edges(self) -> tuple[Array, Array, Array]:
        """The states' edges: each one's row, source and target. The target of an edge not yet settled is NO_STATE."""
        first = np.zeros(len(self.states) + 1, np.int32)
        _list_all(self.nodes, self.states, first, self.theirs)
        edges = self.theirs[: first[-1]].copy()
        return edges, sources(first), self.nodes[self.nodes[edges, TARGET], STATE] + NO_STATE


def log_room(nodes: Array) -> int:
    """How many rows of the log one fold may need."""
    return 3 * len(nodes) + 2


@hot
def _before(work: Merging, one: int, other: int) -> bool:
    lead = work.nodes[one, work.order] - work.nodes[other, work.order]
    return bool(lead > 0 or (lead == 0 and one < other))


@step
def _settle(work: Merging, node: int, at: int) -> None:
    """Moves a blue node from a place in the heap to where it belongs."""
    heap = work.blues
    while True:
        below = 2 * at + (2 * at < heap[0] and _before(work, heap[2 * at + 1], heap[2 * at]))
        if at > 1 and _before(work, node, heap[at >> 1]):
            to = at >> 1
        elif below <= heap[0] and _before(work, heap[below], node):
            to = below
        else:
            break
        heap[at], work.nodes[heap[to], PLACE] = heap[to], at
        at = to
    heap[at], work.nodes[node, PLACE] = node, at


@hot
def _make_blue(work: Merging, node: int) -> None:
    if work.nodes[node, SYMBOL] != END:
        work.blues[0] += 1
        _settle(work, node, work.blues[0])


@hot
def _take_blue(work: Merging, node: int) -> None:
    at, last = work.nodes[node, PLACE], work.blues[work.blues[0]]
    work.nodes[node, PLACE] = 0
    work.blues[0] -= 1
    if last != node:
        _settle(work, last, at)


@step
def _promote(work: Merging, node: int) -> None:
    work.reds[0] += 1
    work.reds[work.reds[0]], work.nodes[node, STATE] = node, work.reds[0]
    for i in range(list_edges(work.nodes, node, work.theirs, 0)):
        _make_blue(work, work.theirs[i])


@hot
def _write(nodes: Array, log: Array, logged: int, row: int, column: int, value: int) -> int:
    logged += 1
    log[logged, 0], log[logged, 1], log[logged, 2] = row, column, nodes[row, column]
    nodes[row, column] = value
    return logged


@hot
def _add_counts(work: Merging, twin: int, edge: int) -> None:
    work.nodes[twin, COUNT] += work.nodes[edge, COUNT]
    for column in range(work.sums.shape[1]):
        work.sums[twin, column] += work.sums[edge, column]
    if work.nodes[twin, PLACE]:
        _settle(work, twin, work.nodes[twin, PLACE])


@step
def _fold(work: Merging, red: int, blue: int, trial: bool) -> int:
    """Merges a blue node into a red one. Returns how many labels and outputs agreed, or CONFLICT.

    A trial stops at a conflict, moves no counts, and can be undone. Otherwise the red side's label stands.
    """
    nodes, hosts, edges, log = work.nodes, work.ours, work.theirs, work.log
    logged = _write(nodes, log, log[0, 0], blue, TARGET, red)
    agreed = waiting = pairs = 0
    host, edge, twin = red, blue, 0
    while True:
        # Here `edge` leads to a node that becomes one with `host`, and `twin` is the red side's edge beside it.
        pairs += 1
        for row, column in ((host, LABEL), (twin, OUTPUT)):
            if nodes[edge, column] and (twin or column == LABEL):
                if not nodes[row, column]:
                    logged = _write(nodes, log, logged, row, column, nodes[edge, column])
                elif nodes[row, column] == nodes[edge, column]:
                    agreed += 1
                elif trial:
                    agreed = CONFLICT
                    break
        if agreed == CONFLICT:
            break
        if not trial:
            nodes[host, TOTAL] += nodes[edge, TOTAL]
            if twin:
                _add_counts(work, twin, edge)
        if nodes[edge, CHILD]:
            hosts[waiting], edges[waiting] = host, nodes[edge, CHILD]
            waiting += 1
        twin = 0
        while waiting and not twin:
            waiting -= 1
            host, edge = hosts[waiting], edges[waiting]
            for side in range(LEFT, RIGHT + 1):
                if nodes[edge, side]:
                    hosts[waiting], edges[waiting] = host, nodes[edge, side]
                    waiting += 1
            row, column = locate(nodes, host, nodes[edge, SYMBOL])
            twin = nodes[row, column]
            if not twin:
                logged = _write(nodes, log, logged, row, column, edge)
                for side in range(LEFT, RIGHT + 1):
                    if nodes[edge, side]:
                        logged = _write(nodes, log, logged, edge, side, 0)
                if not trial and nodes[host, STATE]:
                    _make_blue(work, edge)
        if not twin:
            break
        host = nodes[twin, TARGET]
    if trial:
        log[0, 0], log[0, 1] = logged, log[0, 1] + pairs
    return agreed


@hot
def _merge(work: Merging, red: Any, blue: Any, trial: Any) -> int:
    """Gives the fold one signature, whatever its callers' integer types and constants, so that it compiles once."""
    return _fold(work, np.int64(red), np.int64(blue), np.bool_(trial))  # type: ignore[arg-type]


@hot
def merge_for_now(work: Merging, red: int, blue: int) -> int:
    """A trial merge that stands, even half done at a CONFLICT, until `undo`."""
    return _merge(work, red, blue, True)


@hot
def undo(work: Merging, mark: int) -> None:
    """Goes back to when `log[0, 0]` was `mark`."""
    log = work.log
    for row in range(log[0, 0], mark, -1):
        work.nodes[log[row, 0], log[row, 1]] = log[row, 2]
    log[0, 0] = mark


@hot
def try_merge(work: Merging, red: int, blue: int) -> int:
    """How many labels and outputs would agree, or CONFLICT. Nothing changes."""
    mark = work.log[0, 0]
    agreed = merge_for_now(work, red, blue)
    undo(work, mark)
    return agreed


@template
def merge_all(work: Merging, decide: Callable[[Merging, Any], tuple[int, int]], rule: Any) -> None:
    """Runs until no blue node is left. `decide(work, rule)` names a blue node, and a red one, PROMOTE or STOP.

    After a STOP, another call goes on.
    """
    if not work.reds[0]:
        _promote(work, work.reds[0])
    while work.blues[0]:
        blue, red = decide(work, rule)
        if red == STOP:
            break
        _take_blue(work, blue)
        if red == PROMOTE:
            _promote(work, blue)
        else:
            _merge(work, red, blue, False)


@lean
def _list_all(nodes: Array, states: Array, first: Array, out: Array) -> None:
    for i in range(len(states)):
        first[i + 1] = list_edges(nodes, states[i], out, first[i])
