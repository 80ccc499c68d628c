"""Model surgery (Murphy 5.3, after Krogh et al.) trains a given topology, mends where it fits badly, and repeats.

The backbone is a graph of HMM states. Around it, a string may skip up to three states, end early, or insert symbols
in a side state with a loop. Where most strings insert, the backbone gets new states. A state that most skip is cut out.
"""

from typing import Annotated, Any, NamedTuple

import numpy as np
from msgspec import Meta

from offbeat.online.automata.graph import Automaton, matches, search
from offbeat.online.automata.hidden.npfa import Npfa
from offbeat.online.automata.machines import Acceptor
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.learners.hidden.em import MAX_STATES, EmSample, ExpectedCounts
from offbeat.online.learners.hidden.search import Search
from offbeat.online.learners.job import Job
from offbeat.online.symbols import END

_LONGEST = MAX_STATES // 2 - 2
_STOP = 1
"""The state that emits END. State 0 is the start, and emits nothing."""
_SKIPS = 3
_ROUNDS = 8


class _Backbone(NamedTuple):
    arcs: Array
    emits: Array
    """By symbol and state. Neither needs to add up to 1."""

    def steps(self) -> list[Array]:
        """The probability of each path of one arc, of two, and so on."""
        return [np.linalg.matrix_power(_shares(self.arcs), length + 1) for length in range(_SKIPS + 1)]

    def model(self, common: Array) -> ExpectedCounts:
        """State q's side state is q + n."""
        steps, own = self.steps(), np.eye(len(self.arcs))
        onward = sum(step * 0.1**skipped for skipped, step in enumerate(steps)) + 0.001 * own[_STOP]
        moves = np.block([[onward, 0.1 * own], [onward, 0.4 * own]])
        emits = np.hstack([0.9 * _shares(self.emits.T).T + 0.1 * common[:, None], np.outer(common, own.diagonal())])
        emits[:, _STOP], emits[0] = 0, np.arange(len(moves)) == _STOP
        moves[[_STOP, _STOP + len(own)]] = 0
        return ExpectedCounts((moves / moves.sum()).astype(np.float32)[None], (emits / emits.sum()).astype(np.float32))


def model_surgery(
    strings: Strings, *, job: Job, start: Any = None, states: Annotated[int, Meta(ge=0, le=_LONGEST)] = 0
) -> Npfa:
    """The backbone is the graph of `start`, or else a chain of `states`, by default as long as the median string.

    A chain suits strings that are variations on one theme. It cannot express a loop of several steps.
    """
    sample = EmSample.of(strings)
    trials = Search(sample, job)
    common = _shares(np.bincount(sample.symbols, minlength=len(sample.used)) * (sample.used != END))
    backbone = _chain(sample, states) if start is None else _given(start, sample)
    for _ in range(_ROUNDS):
        model = trials.trained(backbone.model(common))
        trials.enter(model)
        if job.stopped or (mended := _mended(backbone, model, sample.events)) is None:
            break
        backbone = mended
    return trials.result()


def _chain(sample: EmSample, states: int) -> _Backbone:
    """Each state starts with the symbols that it would get if every string were stretched to the chain's length."""
    lengths = sample.lengths - (sample.symbols[sample.pieces[:, 1] - 1] == 0)
    states = states or int(np.clip(np.median(lengths), 1, _LONGEST))
    arcs, emits = np.zeros((states + 2, states + 2)), np.zeros((len(sample.used), states + 2))
    order = [0, *range(2, states + 2), _STOP]
    arcs[order[:-1], order[1:]] = 1
    places = sample.pieces[:, :1] + (np.arange(states) + 0.5) / states * lengths[:, None]
    np.add.at(emits, (sample.symbols[places[:5000].astype(np.int64)], np.arange(states) + 2), 1)
    return _Backbone(arcs, emits)


def _given(model: Automaton, sample: EmSample) -> _Backbone:
    """A state for each pair of a symbol and a state that it leads to."""
    if not isinstance(model, Automaton):
        raise InputError("the topology to start from must be an automaton")
    reached = search(model.states, model.source, model.target)[1] >= 0
    edges = np.flatnonzero(reached[model.source] & (model.symbol != END) & (model.target >= 0))
    pairs, arrival = np.unique(np.stack([model.symbol[edges], model.target[edges]]), axis=1, return_inverse=True)
    if pairs.shape[1] > _LONGEST:
        raise InputError(f"the topology has over {_LONGEST} pairs of a symbol and its target: give a smaller one")
    origin = np.append([0, -1], pairs[1])
    arcs, emits = np.zeros((len(origin), len(origin))), np.zeros((len(sample.used), len(origin)))
    source, edge = matches(model.source[edges], origin)
    arcs[source, arrival[edge] + 2] = 1
    ending = np.flatnonzero(model.accepting) if isinstance(model, Acceptor) else model.source[model.symbol == END]
    arcs[np.isin(origin, ending), _STOP] = 1
    symbol = np.append(model.encode(sample.alphabet), END)[sample.used]
    emits[:, 2:] = symbol[:, None] == pairs[0]
    return _Backbone(arcs, emits)


def _mended(backbone: _Backbone, model: ExpectedCounts, events: int) -> _Backbone | None:
    """None if no surgery is called for."""
    size, steps, moves = len(backbone.arcs), backbone.steps(), model.moves[0].astype(np.float64)
    visits, flow = model.visits[:size], moves[:size, :size] + moves[size:, :size]
    # Each skip is shared out among the backbone's paths that it stands for, and so among the states on them.
    skips = flow * (backbone.arcs == 0) / np.maximum(sum(steps[1:]), 1e-300)
    bypassed = sum((steps[i] * (skips @ steps[j].T)).sum(axis=0) for i in range(_SKIPS) for j in range(_SKIPS - i))
    idle = np.flatnonzero(((bypassed > visits) | (visits * events < 0.5)) & (np.arange(size) > _STOP))
    entered = moves[:size, size:].diagonal()
    crowded = np.setdiff1d(np.flatnonzero(entered > visits / 2), idle)
    if not len(idle) and not len(crowded):
        return None

    arcs, emits = (backbone.arcs > 0) * (_shares(flow) + 0.01), model.emits[:, :size]
    for state in crowded:
        for _ in range(min(round(model.visits[size + state] / entered[state]), _LONGEST + 2 - len(arcs))):
            arcs, emits = np.pad(arcs, (0, 1)), np.column_stack([emits, model.emits[:, size + state]])
            arcs[-1], arcs[state] = arcs[state], np.arange(len(arcs)) == len(arcs) - 1
    for state in idle:
        arcs[state, state] = 0
        arcs += np.outer(arcs[:, state], _shares(arcs[state]))
        arcs[:, state] = 0
    kept = np.delete(np.arange(len(arcs)), idle)
    return _Backbone(arcs[kept][:, kept], emits[:, kept])


def _shares(rows: Array) -> Array:
    return rows / np.maximum(rows.sum(axis=-1, keepdims=True, dtype=np.float64), 1e-300)  # type: ignore[no-any-return]
