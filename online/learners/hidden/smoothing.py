"""These functions convert between expected counts and automata with hidden state.

A learned automaton keeps the edges that the sample vouches for. Each state leaves the rest of its probability to one
extra state, which moves as the states do on average. So no string is impossible, and a lost one finds its way back.
"""

from collections.abc import Sequence

import numpy as np

from offbeat.online.automata.fields import NO_STATE
from offbeat.online.automata.hidden.hmm import Hmm, product
from offbeat.online.automata.hidden.npfa import Edges, Npfa
from offbeat.online.automata.measures import stationary
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.learners.core.counts import tally
from offbeat.online.learners.hidden.em import EmSample, ExpectedCounts
from offbeat.online.symbols import END

_DISCOUNT = 0.75
_LEAST = 0.2
"""An edge that is expected to have been taken less often is dropped."""


def npfa_of(alphabet: Sequence[str], states: int, counts: Edges) -> Npfa:
    """An edge may be listed several times."""
    width = len(alphabet) + 1
    arrival = (counts.symbol - END).astype(np.int64) * states + np.where(counts.symbol == END, 0, counts.target)
    keys, edge, _ = tally(counts.source.astype(np.int64) * width * states + arrival)
    count, (source, arrival) = np.bincount(edge, counts.weight), np.divmod(keys, width * states)
    weight = _discounted(count, np.bincount(source, count)[source])
    arrivals, which, _ = tally(arrival)
    common, seen = np.bincount(which, count), np.bincount(arrival // states, count)
    common *= (common >= _LEAST) | (common >= seen[arrivals // states] / states)
    common *= _known(seen) / common.sum()
    symbol, target = np.divmod(np.append(arrival, arrivals), states)
    source = np.append(source, np.full(len(arrivals), states))
    return Npfa.build(alphabet, states + 1, Edges(source, symbol + END, target, np.append(weight, common)))


def hmm_of(alphabet: Sequence[str], used: Array, moves: Array, emits: Array) -> Hmm:
    """From counts by source and target, and by state and symbol. `used` are the symbols' ids, with END."""
    seen, entered = emits.sum(axis=0), emits.sum(axis=1)
    emits = emits * ((emits >= _LEAST) | (emits == emits.max(axis=0)) | (emits == emits.max(axis=1, keepdims=True)))
    emits = emits / np.maximum(emits.sum(axis=1, keepdims=True), 1e-300)
    moves = np.vstack([_discounted(moves, moves.sum(axis=1, keepdims=True)), _known(seen) * entered / entered.sum()])
    source, symbol, target, weight = product(moves, emits * (used != END))
    states = np.arange(len(moves))
    ends = states, np.full(len(states), END), states, moves @ emits[:, used == END].sum(axis=1)
    return Hmm.build(alphabet, len(states), Edges(*map(np.append, (source, used[symbol], target, weight), ends)))


def automaton(model: ExpectedCounts, sample: EmSample, events: float | None = None) -> Npfa:
    """`events` is how many the model has learned from, if not the sample's."""
    moves, emits = (table.astype(np.float64) * (events or sample.events) for table in model)
    if model.is_hmm:
        return hmm_of(sample.alphabet, sample.used, moves[0], emits.T * (emits.sum(axis=1) > 1e-6))
    symbol, source, target = np.nonzero(moves > 1e-4 * np.clip(moves.max(axis=(1, 2), keepdims=True), 1e-2, 1))
    return npfa_of(
        sample.alphabet, model.states, Edges(source, sample.used[symbol], target, moves[symbol, source, target])
    )


def expected(model: object, sample: EmSample, most: int, *, hmm: bool) -> ExpectedCounts:
    """The counts that a model expects over the sample's symbols, in at most its `most` busiest states."""
    if not isinstance(model, Npfa | Pdfa):
        raise InputError("the model to go on from must be a PDFA, an NPFA or an HMM")
    visits = stationary(model)
    entered = np.union1d([0], model.target[model.target != NO_STATE])
    kept = entered[np.lexsort((-visits[entered], entered > 0))[:most]]
    number = np.full(model.states + 1, NO_STATE)
    number[kept] = np.arange(len(kept))
    place = {sample.alphabet[symbol]: at for at, symbol in enumerate(sample.used.tolist()) if symbol != END}
    symbol = np.array([*(place.get(name, -1) for name in model.alphabet), 0])[model.symbol]
    source, target = number[model.source], np.where(model.symbol == END, 0, number[model.target])
    if hmm:
        # An HMM's end is emitted by a state of its own.
        target[model.symbol == END] = len(kept)
    size, real = len(kept) + hmm, (symbol >= 0) & (source >= 0) & (target >= 0)
    symbol, source, target, flow = (c[real] for c in (symbol, source, target, visits[model.source] * model.weight))
    moves = np.zeros((1 if hmm else len(sample.used), size, size), np.float32)
    emits = np.zeros((len(sample.used), size), np.float32)
    np.add.at(moves, (symbol * (not hmm), source, target), flow)
    np.add.at(emits, (symbol, target), flow)
    return ExpectedCounts(moves, emits)


def _discounted(count: Array, total: Array) -> Array:
    """Much like taking a constant off each count, but smooth, because expected counts are not whole."""
    return (count >= _LEAST) * count**2 / (count + _DISCOUNT) / (total + 1)  # type: ignore[no-any-return]


def _known(seen: Array) -> float:
    """The share of the symbols that have been seen. The others get as much as those seen only once."""
    return float(seen.sum() / (seen.sum() + 1 + np.count_nonzero(seen.round() == 1)))
