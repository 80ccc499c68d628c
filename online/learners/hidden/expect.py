"""The E step goes forward and backward over each string, and adds up how often each move was made.

One kernel serves both forms of model, as P(s, r | q) = moves[layer of s, q, r] * emits[s, r]. An NPFA has a layer for
each symbol, and emits all 1. An HMM has one layer. A state that is all but ruled out at an event is left out there,
so the work falls as the model sharpens. A model that fits in one vector has a way of its own. There, time goes in
waiting for the last event's result, so sums across a vector and divisions are kept off that path.
"""

from math import log, prod
from typing import Any, NamedTuple

import numpy as np

from offbeat.online.jit import Array, hot, lean
from offbeat.online.learners.hidden.lanes import LANES, load, multiply, multiply_add, splat, store, total

PIECE = 256
"""Longer strings are cut, which bounds the trellis and gives one long string parts to hold out."""
_NEGLIGIBLE = np.float32(1e-6)
_FAINT = np.float32(1e-20)
_IMPOSSIBLE = np.float32(1e-12)


class Tables(NamedTuple):
    """These are a model's probabilities for the E step, as float32 in rows padded to a multiple of LANES."""

    moves: Array
    emits: Array
    back: Array
    """For a model that fits in one vector, `moves` by layer, target and source."""


class Trellis(NamedTuple):
    """A trellis holds, for each event of a piece, the likely states before it, their probabilities, and its own."""

    sizes: Array
    states: Array
    belief: Array
    chance: Array
    row: Array
    later: Array

    @classmethod
    def of(cls, width: int) -> "Trellis":
        shape = PIECE + 1, width + LANES
        sizes, states, belief = np.empty(shape[0], np.uint32), np.empty(shape, np.uint32), np.empty(shape, np.float32)
        return cls(sizes, states, belief, np.empty(shape[0], np.float32), *aligned((2, width)))


def aligned(shape: tuple[int, ...]) -> Array:
    """Zeros that start on a cache line, so that no vector lies across two."""
    size = prod(shape)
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


@hot
def _narrow_product(table: Array, base: int, weights: Array, states: int) -> Any:
    """Every state gets a little, as numbers too small for the hardware's fast path would slow every later step."""
    even, odd = splat(_FAINT), splat(0)
    for state in range(0, states, 2):
        even = multiply_add(splat(weights[np.uint64(state)]), load(table, base + state * LANES), even)
        if state + 1 < states:
            odd = multiply_add(splat(weights[np.uint64(state + 1)]), load(table, base + (state + 1) * LANES), odd)
    return multiply_add(splat(1), odd, even)


@hot
def _narrow_forward(model: Tables, trellis: Trellis, symbols: Array, starts: int) -> None:
    """`row` is the belief, still to be multiplied by `scale`."""
    layers, states, _ = model.moves.shape
    row, scale = trellis.row, np.float32(1 / starts)
    for state in range(LANES):
        row[state] = state < starts
    for at in range(len(symbols)):
        store(trellis.belief, at * 2 * LANES, multiply(load(row, 0), splat(scale)))
        reach = _narrow_product(model.moves, (layers > 1) * symbols[at] * states * LANES, row, states)
        reach = multiply(reach, multiply(load(model.emits, symbols[at] * LANES), splat(scale)))
        store(row, 0, reach)
        trellis.chance[at] = chance = total(reach)
        scale = np.float32(1) / chance
        if chance < _IMPOSSIBLE:
            trellis.chance[at], scale = 0, np.float32(1 / states)
            for state in range(states):
                row[state] = 1
    store(trellis.belief, len(symbols) * 2 * LANES, multiply(load(row, 0), splat(scale)))


@hot
def _narrow_backward(model: Tables, seen: Tables, trellis: Trellis, symbols: Array) -> None:
    layers, states, _ = model.moves.shape
    later = splat(1)
    for at in range(len(symbols) - 1, -1, -1):
        if not trellis.chance[at]:
            later = splat(1)
            continue
        base, place = (layers > 1) * symbols[at] * states * LANES, symbols[at] * LANES
        belief = load(trellis.belief, (at + 1) * 2 * LANES)
        store(seen.emits, place, multiply_add(belief, later, load(seen.emits, place)))
        row = multiply(later, multiply(load(model.emits, place), splat(np.float32(1) / trellis.chance[at])))
        store(trellis.row, 0, row)
        later = _narrow_product(model.back, base, trellis.row, states)
        for state in range(states):
            start, share = base + state * LANES, splat(trellis.belief[np.uint64(at), np.uint64(state)])
            store(seen.moves, start, multiply_add(share, row, load(seen.moves, start)))


@lean
def expect(
    model: Tables, seen: Tables, trellis: Trellis, symbols: Array, pieces: Array, counting: bool
) -> tuple[float, int]:
    """Returns the nats of the pieces, which are rows of (start, stop, starts its string), and the rows it read.

    `seen.moves` still has to be multiplied by `model.moves`.
    """
    nats, rows, (_, states, width) = 0.0, 0, model.moves.shape
    for i in range(len(pieces)):
        piece, product, starts = symbols[pieces[i, 0] : pieces[i, 1]], 1.0, 1 if pieces[i, 2] else states
        if width == LANES:
            _narrow_forward(model, trellis, piece, starts)
        else:
            _spread(trellis, 0, starts)
            for at in range(len(piece)):
                _advance(model, trellis, at, piece[at])
                rows += trellis.sizes[at]
        for at in range(len(piece)):
            product *= max(trellis.chance[at], _IMPOSSIBLE)  # type: ignore[assignment]
            if product < 1e-200 or at == len(piece) - 1:
                nats, product = nats - log(product), 1.0
        if counting and width == LANES:
            _narrow_backward(model, seen, trellis, piece)
        elif counting:
            _open_end(trellis, len(piece))
            for at in range(len(piece) - 1, -1, -1):
                if trellis.chance[at]:
                    _retreat(model, seen, trellis, at, piece[at])
                else:
                    _open_end(trellis, at)
    return nats, rows
