"""This learner is Hsu, Kakade and Zhang's spectral method (Balle), on a block of the Hankel matrix.

Theirs counts pairs and triples of symbols, so it needs as many symbols as states. Here each moment in the sample has
a past and a future: the longest common substring that ends there, and the longest that starts there. The table H of
pasts against futures has the rank of the source. With H = U D V' after scaling, and H(s) the same table with the
symbol s between past and future, the operator of s is (1 / D) U' H(s) V.
"""

from itertools import pairwise
from math import isqrt
from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from offbeat.online.automata.hidden.wfa import Wfa
from offbeat.online.automata.strings import Strings, offsets
from offbeat.online.jit import Array
from offbeat.online.learners.core.counts import some_events, tally
from offbeat.online.learners.core.held_out import ModelSelection, hold_out
from offbeat.online.learners.job import Job
from offbeat.online.symbols import END

_CELLS = 1_000_000
"""The most weights in a model."""
_RANKS = 1, 2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22, 26, 31, 37, 44, 52, 62, 74, 88, 105, 128
_ESCAPES = 0.0003, 0.003, 0.01, 0.03, 0.1, 0.3
_DAMPING = 5.0
"""Added to each count before scaling by it, so that rare pasts and futures do not add their noise at full weight."""


class _Operators(NamedTuple):
    """In the coordinates of the singular vectors, of which any first few make a model."""

    alphabet: list[str]
    moves: Array
    """By symbol, with END first."""
    start: Array
    mean: Array
    total: Array
    """Gives a vector's total probability."""
    unseen: float

    def automaton(self, rank: int, escape: float) -> Wfa:
        """In states whose weights add up to 1: the start, steps away from the mean, and the mean itself."""
        moves, total = self.moves[:, :rank, :rank], self.total[:rank]
        start, mean = (vector[:rank] / (vector[:rank] @ total or 1) for vector in (self.start, self.mean))
        steps = np.linalg.svd(total[None])[2][1:] * np.linalg.norm(mean)
        states = np.vstack([start, mean + steps, mean])
        operators = np.pad(states @ moves[1:] @ np.linalg.pinv(states[1:]), [(0, 0), (0, 0), (1, 0)])
        return Wfa.build(self.alphabet, operators, states @ moves[0] @ total, escape, self.unseen)


def spectral(
    strings: Strings,
    *,
    job: Job,
    states: Annotated[int, Meta(ge=0, le=_RANKS[-1])] = 0,
    length: Annotated[int, Meta(ge=1, le=16)] = 4,
    block: Annotated[int, Meta(ge=2, le=4000)] = 500,
) -> Wfa:
    """The block has the `block` commonest substrings of up to `length` symbols. `states` 0 chooses the rank.

    There is no local optimum, but it needs more data than EM, and states that differ only further off are one to it.
    """
    learned, held_out = hold_out(strings)
    operators = _operators(learned, length, block, job)
    selection, most = ModelSelection[tuple[int, float]](held_out), len(operators.total)

    def enter(rank: int, escape: float) -> bool:
        job.spend(500_000 + (len(held_out.symbols) + 20 * rank) * rank * (rank + len(operators.alphabet)))
        return selection.enter((rank, escape), operators.automaton(rank, escape), rank + escape)

    failures = 0
    for rank in [min(states, most)] if states else [*(rank for rank in _RANKS if rank < most), most]:
        failures = 0 if enter(rank, _ESCAPES[2]) else failures + 1
        if failures > 4 or job.stopped:
            break
    rank = selection.winner[0]
    for escape in _ESCAPES:
        enter(rank, escape)
    return _operators(strings, length, block, job).automaton(*selection.winner)


def _operators(strings: Strings, length: int, block: int, job: Job) -> _Operators:
    events = some_events(strings)
    used, symbols, seen = tally(np.append(events.symbols, END).astype(np.int64) - END)
    # Each string gets a border after its last event. It needs some future, and takes the commonest.
    symbols = np.insert(symbols[:-1], events.first[1:], len(used))
    last = events.first[1:] + np.arange(len(events))
    past = _substrings(np.roll(symbols, 1)[::-1], len(used), length, block)[::-1]
    future = _substrings(symbols, len(used), length, block)
    future[last] = np.bincount(future[symbols < len(used)]).argmax()
    moments = np.flatnonzero(symbols < len(used))
    pasts, futures = past.max() + 1, future.max() + 1
    table = np.bincount(past[moments] * futures + future[moments], minlength=pasts * futures).reshape(pasts, futures)

    rows, columns = ((table.sum(axis=axis) + _DAMPING) ** -0.5 for axis in (1, 0))
    left, values, right = np.linalg.svd(rows[:, None] * table * columns, full_matrices=False)
    rank = min(int(np.count_nonzero(values > 1e-6 * values[0])), _RANKS[-1], max(isqrt(_CELLS // len(used)) - 1, 1))
    left, right = rows[:, None] * left[:, :rank] / values[:rank], columns[:, None] * right[:rank].T
    moves = np.empty((len(used), rank, rank))
    order = moments[np.argsort(symbols[moments], kind="stable")]
    for symbol, (low, high) in enumerate(pairwise(offsets(np.bincount(symbols[moments], minlength=len(used))))):
        pairs, _, count = tally(past[order[low:high]] * futures + future[order[low:high] + 1])
        moves[symbol] = (left[pairs // futures].T * count) @ right[pairs % futures]
    job.spend(300 * len(symbols) + pasts * futures * min(pasts, futures))

    starts = future[(last - events.lengths)[events.lengths > 0]]
    start, mean = (np.bincount(ids, minlength=futures) @ right for ids in (starts, future[moments]))
    names = [strings.alphabet[symbol] for symbol in (used[1:] + END).tolist()]
    unseen = (1 + np.count_nonzero(seen == 1)) / (len(symbols) + len(used))
    return _Operators(names, moves, start, mean, table.sum(axis=1) @ left, min(unseen, 1))


def _substrings(symbols: Array, border: int, length: int, block: int) -> Array:
    """At each place, the number of the longest common substring that starts there. None goes on past a `border`."""
    ids, at = np.zeros(len(symbols), np.int64), np.arange(len(symbols))
    symbols, levels = np.append(symbols, border), []
    counts: list[Array] = []
    for level in range(length):
        _, ids, count = tally(ids * (border + 1) + symbols[at + level])
        levels.append((at, ids + sum(map(len, counts))))
        counts.append(count)
        onward = (symbols[at + level] != border) & (count[ids] >= np.sort(np.concatenate(counts))[-block:][0])
        at, ids = at[onward], ids[onward]
    number = np.zeros(sum(map(len, counts)), np.int64)
    commonest = np.argsort(-np.concatenate(counts), kind="stable")[:block]
    number[commonest] = np.arange(len(commonest)) + 1
    longest = np.zeros(len(symbols) - 1, np.int64)
    for at, ids in levels:
        longest[at] = np.where(number[ids] > 0, number[ids], longest[at])
    return tally(longest)[1]
