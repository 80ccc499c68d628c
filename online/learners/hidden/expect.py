"""The E step: forward and backward over each string, adding up how often each move was made.

One kernel serves both forms of model, as P(s, r | q) = moves[layer of s, q, r] * emits[s, r]. An NPFA has a layer for
each symbol, and emits all 1. An HMM has one layer. A state that is all but ruled out at an event is left out there,
so the work falls as the model sharpens.
"""

from math import log
from typing import NamedTuple

import numpy as np

from offbeat.online.jit import Array, hot, lean
from offbeat.online.learners.hidden.lanes import LANES, load, multiply, multiply_add, splat, store, total

PIECE = 256
"""Longer strings are cut, which bounds the trellis and gives one long string parts to hold out."""
_NEGLIGIBLE = np.float32(1e-6)
_IMPOSSIBLE = np.float32(1e-12)


class Tables(NamedTuple):
    """float32, with rows padded to a multiple of LANES."""

    moves: Array
    emits: Array


class Trellis(NamedTuple):
    """For each event of a piece, the states that matter before it, their probabilities, and its own."""

    sizes: Array
    states: Array
    belief: Array
    chance: Array
    row: Array
    later: Array

    @classmethod
    def of(cls, width: int) -> "Trellis":
        shape = PIECE + 1, width + 1
        real = (aligned(size) for size in (shape, shape[:1], (width,), (width,)))
        return cls(np.zeros(PIECE + 1, np.uint32), np.zeros(shape, np.uint32), *real)


def aligned(shape: tuple[int, ...]) -> Array:
    """Zeros that start on a cache line, so that no vector lies across two."""
    size = int(np.prod(shape))
    room = np.zeros(size + LANES, np.float32)
    skip = -room.ctypes.data // 4 % LANES
    return room[skip : skip + size].reshape(shape)


@hot
def _spread(trellis: Trellis, at: int, states: int) -> None:
    trellis.sizes[at] = states
    for state in range(states):
        trellis.states[at, state], trellis.belief[at, state] = state, 1 / states


@hot
def _advance(model: Tables, trellis: Trellis, at: int, symbol: int) -> None:
    layers, states, width = model.moves.shape
    base, mass = (symbol if layers > 1 else 0) * states * width, splat(0)
    for lane in range(0, width, LANES):
        reach = splat(0)
        for i in range(trellis.sizes[at]):
            row = load(model.moves, base + trellis.states[at, i] * width + lane)
            reach = multiply_add(splat(trellis.belief[at, i]), row, reach)
        emits = load(model.emits, symbol * width + lane)
        store(trellis.row, lane, multiply(reach, emits))
        mass = multiply_add(reach, emits, mass)
    chance = total(mass)
    if chance < _IMPOSSIBLE:
        # The rest of the piece is still of use, from any state.
        trellis.chance[at] = 0
        _spread(trellis, at + 1, states)
        return
    size, scale, least = np.uint64(0), np.float32(1) / chance, _NEGLIGIBLE * chance
    for state in range(states):
        trellis.states[at + 1, size], trellis.belief[at + 1, size] = state, trellis.row[state] * scale
        size += np.uint64(trellis.row[state] > least)
    trellis.sizes[at + 1], trellis.chance[at] = size, chance


@hot
def _retreat(model: Tables, seen: Tables, trellis: Trellis, at: int, symbol: int) -> None:
    """`later` holds what follows this event from each state, over its probability, and is moved one event back."""
    layers, states, width = model.moves.shape
    base, scale = (symbol if layers > 1 else 0) * states * width, splat(np.float32(1) / trellis.chance[at])
    if layers == 1:
        for i in range(trellis.sizes[at + 1]):
            state = trellis.states[at + 1, i]
            seen.emits[np.uint64(symbol), state] += trellis.belief[at + 1, i] * trellis.later[state]
    for lane in range(0, width, LANES):
        emits = multiply(load(model.emits, symbol * width + lane), scale)
        store(trellis.row, lane, multiply(load(trellis.later, lane), emits))
        store(trellis.later, lane, splat(0))
    for i in range(trellis.sizes[at]):
        state = trellis.states[at, i]
        start, belief, onward = base + state * width, splat(trellis.belief[at, i]), splat(0)
        for lane in range(0, width, LANES):
            row = load(trellis.row, lane)
            onward = multiply_add(load(model.moves, start + lane), row, onward)
            store(seen.moves, start + lane, multiply_add(belief, row, load(seen.moves, start + lane)))
        later = total(onward)
        # Numbers too small for the hardware's fast path would slow every later step.
        trellis.later[state] = later if later > _IMPOSSIBLE else np.float32(0)


@hot
def _open_end(trellis: Trellis, at: int) -> None:
    for lane in range(0, len(trellis.later), LANES):
        store(trellis.later, lane, splat(0))
    for i in range(trellis.sizes[at]):
        trellis.later[trellis.states[at, i]] = 1


@lean
def expect(
    model: Tables, seen: Tables, trellis: Trellis, symbols: Array, pieces: Array, counting: bool
) -> tuple[float, int]:
    """Returns the nats of the pieces, which are rows of (start, stop, starts its string), and the rows it read.

    `seen.moves` still has to be multiplied by `model.moves`.
    """
    nats, rows = 0.0, 0
    for piece in range(len(pieces)):
        start, length, product = pieces[piece, 0], pieces[piece, 1] - pieces[piece, 0], 1.0
        _spread(trellis, 0, 1 if pieces[piece, 2] else model.moves.shape[1])
        for at in range(length):
            _advance(model, trellis, at, symbols[start + at])
            rows += trellis.sizes[at]
            product *= max(trellis.chance[at], _IMPOSSIBLE)  # type: ignore[assignment]
            if product < 1e-200 or at == length - 1:
                nats, product = nats - log(product), 1.0
        if counting:
            _open_end(trellis, length)
            for at in range(length - 1, -1, -1):
                if trellis.chance[at]:
                    _retreat(model, seen, trellis, at, symbols[start + at])
                else:
                    _open_end(trellis, at)
    return nats, rows
