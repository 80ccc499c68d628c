"""These functions measure a probabilistic automaton, or the gap between two.

They rest on how often each state, or each pair of states, is visited when strings are drawn one after another. That
is a linear system, which is solved exactly up to EXACT_STATES unknowns. Past that, a seeded sample stands in for it.
"""

import heapq
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from offbeat.online.automata.graph import Automaton, check_models, search
from offbeat.online.automata.machines import Dfa, Nfa, Transducer
from offbeat.online.automata.minimal import refine
from offbeat.online.automata.pdfa import Pdfa, Pfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.symbols import END, UNSEEN

if TYPE_CHECKING:
    from offbeat.online.automata.hidden.npfa import Npfa

EXACT_STATES = 1000
_EXACT_CELLS = 1_000_000
_SAMPLE = 200_000
_LONGEST = 20_000
_RESTART = 1e-12
"""A chance of starting again at each step, which gives a source that never ends a solution too."""
_PREFIXES = 10_000


class Bits(NamedTuple):
    """This is an entropy or a divergence in bits, both for an event and for a whole string."""

    per_event: float
    """The end of a string counts as an event."""
    per_string: float


class _Product(NamedTuple):
    """Two automata run side by side on what the first one draws. Each table has a row for a pair of states."""

    state: Array
    visits: Array
    """Each pair's share of the events."""
    chance: Array
    other: Array
    """What the second automaton gives the same outcomes. The last two columns are END and UNSEEN."""

    def mean(self, bits: Array) -> Bits:
        terms = np.where(self.chance > 0, self.chance * bits, 0).sum(axis=1)
        per_event = float(np.where(self.visits > 0, self.visits * terms, 0).sum())
        return Bits(per_event, per_event / max(float(self.visits @ self.chance[:, -2]), _RESTART))


def stationary(model: "Pdfa | Npfa") -> Array:
    """Each state's share of the events in the long run, when a new string starts after each end."""
    if not isinstance(model, Pfa):
        raise InputError("a stationary distribution needs a PDFA, an NPFA or an HMM")
    if not isinstance(model, Pdfa) and model.states <= EXACT_STATES:
        return _long_run(model.flows().T)
    if isinstance(model, Pdfa) and (product := _product(model, model)):
        return np.bincount(product.state, product.visits, model.states)
    events = _sample(model).with_ends()
    path = model.trace(events)[1] if isinstance(model, Pdfa) else np.maximum(model.paths(events), 0)
    visits = np.bincount(path, minlength=model.states)
    return visits / visits.sum()  # type: ignore[no-any-return]


def entropy(model: Automaton) -> Bits:
    """The entropy rate, and the entropy of a whole string."""
    check_models(model)
    if isinstance(model, Pdfa) and (product := _product(model, model)):
        with np.errstate(divide="ignore", invalid="ignore"):
            return product.mean(-np.log2(product.chance))
    sample = _sample(model)
    return _per(sample, _bits(model, sample))


def divergence(model: Automaton, other: Automaton) -> Bits:
    """KL(model | other) by Carrasco's formula: what it costs to describe the first one's strings with the second."""
    check_models(model, other)
    if isinstance(model, Pdfa) and isinstance(other, Pdfa) and (product := _product(model, other)):
        with np.errstate(divide="ignore", invalid="ignore"):
            gap = product.mean(np.log2(product.chance / product.other))
    else:
        sample = _sample(model)
        gap = _per(sample, _bits(other, sample) - _bits(model, sample))
    return Bits(max(gap.per_event, 0.0), max(gap.per_string, 0.0))


def distinguishability(model: Automaton) -> float:
    """How hard the two most alike states are to tell apart, once the automaton is minimal.

    For a PDFA it is Balle's mu: the largest gap between their probabilities for one string. For other kinds it is
    Murphy's degree: the length of string that it takes. A missing edge counts as something to see.
    """
    if isinstance(model, Dfa | Nfa | Transducer):
        small = model.minimise()
        return refine(small, *small.colours())[1]
    if not isinstance(model, Pdfa):
        raise InputError("distinguishability needs a deterministic automaton")
    model = model.minimise()
    chance, target = model.moves(np.arange(model.states), model.outcomes())
    least = 1.0
    for pair in combinations(search(model.states, model.source, model.target)[0].tolist(), 2):
        least = min(least, _widest_gap(chance, target, pair, least))
    return least


def _widest_gap(chance: Array, target: Array, pair: tuple[int, int], enough: float) -> float:
    """Searches the likeliest prefixes first. No string is likelier than its prefix, which bounds the search."""
    queue, widest = [(-1.0, 1.0, 1.0, *pair)], 0.0
    for _ in range(_PREFIXES):
        if not queue or -queue[0][0] <= widest or widest >= enough:
            break
        _, p, q, one, other = heapq.heappop(queue)
        ps, qs = p * chance[one], q * chance[other]
        widest = max(widest, float(abs(ps[-2] - qs[-2])))
        bound = np.maximum(ps, qs)
        for i in np.flatnonzero(bound[:-2] > widest).tolist():
            heapq.heappush(queue, (-bound[i], ps[i], qs[i], target[one, i], target[other, i]))
    return widest


def _product(model: Pdfa, other: Pdfa) -> _Product | None:
    """None if it is too large to solve."""
    symbols = model.outcomes()
    theirs = np.append(other.encode(map(model.name, symbols[:-2].tolist())), [END, UNSEEN]).astype(np.int32)
    numbers, tables = {0: 0}, []
    fresh = np.zeros(1, np.int64)
    while len(fresh):
        if len(numbers) > min(EXACT_STATES, _EXACT_CELLS // len(symbols)):
            return None
        chance, ours = model.moves(fresh // other.states, symbols)
        guess, after = other.moves(fresh % other.states, theirs)
        pairs = np.where((chance > 0) & (symbols != END), ours.astype(np.int64) * other.states + after, 0)
        distinct, index = np.unique(pairs, return_inverse=True)
        fresh = np.array([pair for pair in distinct.tolist() if pair not in numbers], np.int64)
        following = np.array([numbers.setdefault(pair, len(numbers)) for pair in distinct.tolist()])
        tables.append((chance, guess, following[index].reshape(chance.shape)))
    chance, guess, following = map(np.concatenate, zip(*tables, strict=True))
    size = len(numbers)
    flow = np.bincount((following * size + np.arange(size)[:, None]).ravel(), chance.ravel(), size * size)
    visits = _long_run(flow.reshape(size, size) / chance.sum(axis=1))
    return _Product(np.array(list(numbers)) // other.states, visits, chance, guess)


def _long_run(flow: Array) -> Array:
    """Each state's share, given the probability of each step by its target and source."""
    visits = np.linalg.solve(np.eye(len(flow)) - (1 - _RESTART) * flow, np.eye(1, len(flow))[0])
    return visits / visits.sum()  # type: ignore[no-any-return]


def _sample(model: Automaton) -> Strings:
    length = model.sample(20, seed=1, limit=_LONGEST).lengths.mean() + 1
    return model.sample(int(_SAMPLE / length) + 1, limit=_LONGEST)


def _bits(model: Automaton, sample: Strings) -> float:
    if "bits" not in (scores := model.score(sample)):
        raise InputError("that needs a probabilistic automaton")
    return float(np.sum(scores["bits"]))


def _per(sample: Strings, bits: float) -> Bits:
    ends = int(np.count_nonzero(sample.ended))
    return Bits(bits / (len(sample.symbols) + ends), bits / max(ends, 1))
