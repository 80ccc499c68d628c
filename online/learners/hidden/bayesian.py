"""This learner is Stolcke and Omohundro's Bayesian model merging (Murphy 5.4).

It starts from an HMM that makes just the strings seen, and always merges the two states that leave the highest
posterior. Nothing is folded. As in their work, a merge is taken to keep each string's path, so counts only add up:

    log posterior = the rows' likelihood under a Dirichlet prior - weight * the nats that write down arcs and emissions
"""

from math import lgamma, log
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from offbeat.online.automata.hidden.npfa import Edges, Npfa
from offbeat.online.automata.strings import Strings, offsets
from offbeat.online.errors import InputError
from offbeat.online.jit import Array, hot, lean, step
from offbeat.online.learners.core.counts import some_events, tally
from offbeat.online.learners.core.tree import COUNT, SYMBOL, grow
from offbeat.online.learners.hidden.smoothing import hmm_of
from offbeat.online.learners.job import Job
from offbeat.online.symbols import END

MAX_STATES = 2000
_STOP = 1
"""The state that emits END. Neither it nor the start is ever merged."""
_INCREMENT = 300
"""How many new states a round of the incremental form takes on."""
_LOOKAHEAD = 5
_PIECE = 200


class _Cells(NamedTuple):
    """A sparse table of counts, sorted by row."""

    first: Array
    row: Array
    column: Array
    counts: Array
    totals: Array

    @classmethod
    def of(cls, rows: int, row: Array, column: Array, counts: Array) -> "_Cells":
        width = int(column.max(initial=0)) + 1
        keys, cell, _ = tally(row.astype(np.int64) * width + column)
        row, counts = keys // width, np.bincount(cell, counts).astype(np.float64)
        totals = np.bincount(row, counts, rows).astype(np.float64)
        return cls(offsets(np.bincount(row, minlength=rows)), row, keys % width, counts, totals)

    def plus(self, rows: int, row: Array, column: Array, counts: Array) -> "_Cells":
        return _Cells.of(rows, *map(np.append, self[1:4], (row, column, counts)))


class _Model(NamedTuple):
    arcs: _Cells
    emits: _Cells
    """The column of a symbol is its id less END."""

    @property
    def states(self) -> int:
        return len(self.arcs.totals)

    def merged(self, kept: int, gone: int) -> "_Model":
        number = np.arange(self.states) - (np.arange(self.states) > gone)
        number[gone] = kept
        arcs = _Cells.of(self.states - 1, number[self.arcs.row], number[self.arcs.column], self.arcs.counts)
        return _Model(arcs, _Cells.of(self.states - 1, number[self.emits.row], *self.emits[2:4]))

    def with_paths(self, events: Strings, path: Array, states: int) -> "_Model":
        """Counts events whose states are known."""
        path = np.where(events.symbols == END, _STOP, path)
        before, ones = events.before(path), np.ones(len(path))
        return _Model(
            self.arcs.plus(states, before, path, ones), self.emits.plus(states, path, events.symbols - END, ones)
        )

    def with_tree(self, events: Strings) -> "_Model":
        """Gives strings states of their own: those of their prefix tree."""
        tree = grow(events)
        is_new = (tree.nodes[:, SYMBOL] != END) & (tree.nodes[:, COUNT] > 0)
        return self.with_paths(events, self.states + np.cumsum(is_new)[tree.path] - 1, self.states + int(is_new.sum()))

    def paths(self, events: Strings) -> tuple[Array, Array]:
        """The Viterbi paths while each state has one symbol, and whether each string has no path."""
        arcs, symbol = self.arcs, np.zeros(self.states, np.int64)
        symbol[self.emits.row] = self.emits.column + END
        edges = Edges(arcs.row, symbol[arcs.column], arcs.column, arcs.counts / arcs.totals[arcs.row])
        path = Npfa.build(events.alphabet, self.states + 1, edges).paths(events)
        return path, events.sums((path < 0) | (path == self.states)) > 0


def bayesian_merging(
    strings: Strings,
    *,
    job: Job,
    mode: Literal["incremental", "batch"] = "incremental",
    weight: Annotated[float, Meta(gt=0, le=1000)] = 1.0,
) -> Npfa:
    """A higher `weight` of the prior merges more. It is at its best on a few dozen short strings.

    In batch, it starts from the whole prefix tree. Incrementally, strings come a few at a time, and only those that
    the model cannot make yet get new states. A merge is never undone, so later strings cannot add much detail.
    """
    events = some_events(strings.cut(_PIECE))
    nothing = _Cells.of(_STOP + 1, *np.zeros((3, 0), np.int64))
    model, emission = _Model(nothing, nothing), weight * log(len(np.unique(events.symbols)) + 1)
    if mode == "batch":
        model = model.with_tree(events)
        if model.states > MAX_STATES:
            raise InputError(f"the prefix tree has over {MAX_STATES:,} nodes, too many for a batch: use incremental")
    else:
        model = _incrementally(model, events, weight, emission, job)
    # States with different symbols may merge only at the end, as they would otherwise do so on too little evidence.
    for alike in (True, False):
        model = _merge(model, weight, emission, job, alike=alike)
    used, _, seen = tally(events.symbols.astype(np.int64) - END)
    # Symbols that there was no time or room for are left to one more state.
    missed = ~np.isin(used, model.emits.column)
    size = model.states + int(missed.any())
    moves, emits = np.zeros((size, size)), np.zeros((size, len(used)))
    emits[-1] = seen * missed * model.emits.totals.sum() / seen.sum()
    moves[model.arcs.row, model.arcs.column] = model.arcs.counts
    emits[model.emits.row, np.searchsorted(used, model.emits.column)] = model.emits.counts
    return hmm_of(strings.alphabet, used + END, moves, emits)


def _incrementally(model: _Model, events: Strings, weight: float, emission: float, job: Job) -> _Model:
    order, size = np.random.default_rng(0).permutation(np.flatnonzero(events.lengths)), _INCREMENT
    while len(order) and (not job.stopped or model.states == _STOP + 1):
        part = events.take(order[:size])
        path, is_new = model.paths(part)
        job.spend(500_000 + 3 * len(path) * model.states)
        taken = np.arange(len(part)) <= np.searchsorted(np.cumsum(part.lengths * is_new), _INCREMENT)
        known = part.take(np.flatnonzero(taken & ~is_new))
        model = model.with_paths(known, path[np.repeat(taken & ~is_new, part.lengths)], model.states)
        if is_new.any() and model.states < MAX_STATES:
            model = model.with_tree(part.take(np.flatnonzero(taken & is_new)))
            model = _merge(model, weight, emission, job, alike=True)
        order, size = order[taken.sum() :], 2 * int(taken.sum())
    return model


def _merge(model: _Model, weight: float, emission: float, job: Job, *, alike: bool) -> _Model:
    """Goes on a few merges past the best model, as a loop often pays only after several."""
    best, lead, misses = model, 0.0, 0
    scratch = np.zeros((3, max(model.states, model.emits.column.max(initial=0) + 1)))
    while misses <= _LOOKAHEAD and not job.stopped:
        arcs, states = model.arcs, model.states
        into = _Cells.of(states, arcs.column, arcs.row, arcs.counts)
        gain, kept, gone, work = _best_pair(arcs, into, model.emits, scratch, weight * log(states), emission, alike)
        job.spend(150_000 + 60 * len(arcs.row) + work)
        if not kept:
            break
        model = model.merged(kept, gone)
        lead += gain + weight * len(model.arcs.row) * log(states / (states - 1))
        misses += 1
        if lead > 0:
            best, lead, misses = model, 0.0, 0
    return best


@step
def _joined(one: float, other: float) -> float:
    """The gain in log likelihood when two cells become one."""
    return lgamma(one + other + 1) - lgamma(one + 1) - lgamma(other + 1)


@step
def _row(cells: int, total: float) -> float:
    """The part of a row's log likelihood that does not depend on how its total is spread."""
    return lgamma(cells) - lgamma(cells + total) if cells else 0.0


@hot
def _spread(tables: tuple[_Cells, ...], state: int, scratch: Array, share: float) -> None:
    for row in range(len(tables)):
        table = tables[row]
        for cell in range(table.first[state], table.first[state + 1]):
            scratch[row, table.column[cell]] = share * table.counts[cell]


@hot
def _rows_joined(table: _Cells, one: int, other: int, shared: int) -> float:
    ours, theirs = table.first[one + 1] - table.first[one], table.first[other + 1] - table.first[other]
    apart = _row(ours, table.totals[one]) + _row(theirs, table.totals[other])
    return _row(ours + theirs - shared, table.totals[one] + table.totals[other]) - apart


@hot
def _arc_gain(arcs: _Cells, into: _Cells, scratch: Array, one: int, other: int, arc: float) -> float:
    """The first two rows of `scratch` hold the arcs out of and into `one`."""
    gain, shared, loop = 0.0, 0, 0.0
    # The arcs among the two states all become one loop.
    for count in (scratch[0, one], scratch[0, other]):
        if count and loop:
            gain, shared = gain + _joined(loop, count), shared + 1
        loop += count
    for cell in range(arcs.first[other], arcs.first[other + 1]):
        target, count = arcs.column[cell], arcs.counts[cell]
        twin = scratch[0, target]
        if target in (one, other):
            twin, loop = loop, loop + count
        if twin:
            gain, shared = gain + _joined(twin, count), shared + 1
    gain += _rows_joined(arcs, one, other, shared) + shared * arc
    for cell in range(into.first[other], into.first[other + 1]):
        source = into.column[cell]
        if scratch[1, source] and source != one and source != other:
            cells = arcs.first[source + 1] - arcs.first[source] - 1
            gain += arc + _joined(scratch[1, source], into.counts[cell]) + log(1 + arcs.totals[source] / cells)
    return gain


@lean
def _best_pair(
    arcs: _Cells, into: _Cells, emits: _Cells, scratch: Array, arc: float, emission: float, alike: bool
) -> tuple[float, int, int, int]:
    """The highest gain, its two states or zeros, and the work. `arc` and `emission` are what one of each costs."""
    best, kept, gone, work = -np.inf, 0, 0, 0
    for one in range(_STOP + 1, len(arcs.totals)):
        _spread((arcs, into, emits), one, scratch, 1.0)
        for other in range(one + 1, len(arcs.totals)):
            gain, shared = 0.0, 0
            for cell in range(emits.first[other], emits.first[other + 1]):
                twin = scratch[2, emits.column[cell]]
                if twin:
                    gain, shared = gain + emission + _joined(twin, emits.counts[cell]), shared + 1
            work += 2
            if shared or not alike:
                gain += _rows_joined(emits, one, other, shared) + _arc_gain(arcs, into, scratch, one, other, arc)
                work += 200 + 20 * (arcs.first[other + 1] - arcs.first[other])
                if gain > best:
                    best, kept, gone = gain, one, other
        _spread((arcs, into, emits), one, scratch, 0.0)
    return best, kept, gone, work
