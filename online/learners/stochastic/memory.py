"""This step makes an automaton remember a choice made long ago, where that choice predicts a later one.

Merging compares the futures of two prefixes path by path. If many branches lie between a cause and its effect, no two
paths are alike for long enough, and the prefixes are merged. So this looks at the merged automaton instead: for each
pair of branching states, does the last choice at one predict the choice at the other? If so, the states between them
are copied, once for each kind of choice. The copies form one *site*, which shares its counts, so that copying
costs no precision. Only the state where the effect shows is split into new sites.
"""

from collections.abc import Iterator
from math import log
from typing import NamedTuple

import numpy as np

from offbeat.online.automata.fields import NO_STATE
from offbeat.online.automata.graph import numbering, search
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array, lean
from offbeat.online.learners.core.counts import EdgeCounts, tally
from offbeat.online.learners.stochastic.evidence import MAX_STATES
from offbeat.online.symbols import END

_ROUNDS = 12
_TRIES = 4
_SITES = 256
_CHOICES = 768
_CHOICES_A_SITE = 128
_A_STATE = 2.0
"""What each copy of a state costs, in nats."""
_AN_EFFECT = 0.03
_A_CAUSE = 0.25
"""The nats that a dependency must be worth for each visit to its effect or, as that may be a busy loop, to its cause.
Fainter ones would only make the automaton hard to read."""


class _Machine(NamedTuple):
    counts: EdgeCounts
    site: Array
    """Of each state."""
    visited: Array
    """The site of each event."""


class _Choices(NamedTuple):
    """The common choices at the busiest branching sites, sorted by site."""

    site: Array
    symbol: Array
    first: Array
    """Where each site's choices start."""
    made: Array
    """The choice of each event, or -1."""


class _Dependency(NamedTuple):
    cause: int
    effect: int
    group: Array
    """For each symbol chosen at the cause, with END last, which copy it leads into."""
    unset: int
    """The copy for strings that have not met the cause."""
    gain: float


def remember(counts: EdgeCounts, events: Strings, visited: Array) -> tuple[EdgeCounts, float]:
    """Takes the state of each event. Returns the larger automaton, and the nats that it saves."""
    machine, saved = _Machine(counts, np.arange(counts.states), visited), 0.0
    for _ in range(_ROUNDS if counts.states < MAX_STATES else 0):
        for dependency in _dependencies(machine, events):
            larger = _split(machine, events, dependency)
            gain = dependency.gain - _A_STATE * (larger.counts.states - machine.counts.states)
            if gain > 0 and larger.counts.states <= MAX_STATES:
                machine, saved = larger, saved + gain
                break
        else:
            break
    return machine.counts, saved


def _choices(visited: Array, events: Strings) -> _Choices:
    width = len(events.alphabet) + 1
    keys, made, count = tally(visited.astype(np.int64) * width + (events.symbols - END))
    order = np.lexsort((-count, keys // width))
    site = keys[order] // width
    place = np.arange(len(site)) - np.searchsorted(site, site)
    common = (count[order] >= 5) & (place < _CHOICES_A_SITE)
    # A site matters as much as its events that did not take the usual way.
    unusual = np.bincount(site, count[order] * (common & (place > 0)))
    ranked = np.argsort(-unusual, kind="stable")[: min(_SITES, np.count_nonzero(unusual))]
    ranked = ranked[np.cumsum(np.bincount(site, common)[ranked]) <= _CHOICES]
    kept = order[common & np.isin(site, ranked)]
    sites, first = np.unique(keys[kept] // width, return_index=True)
    return _Choices(sites, keys[kept] % width + END, np.append(first, len(kept)), numbering(len(keys), kept)[made])


def _dependencies(machine: _Machine, events: Strings) -> Iterator[_Dependency]:
    """The few strongest, in order."""
    choices = _choices(machine.visited, events)
    sites, starts = len(choices.site), choices.first[:-1]
    if not sites:
        return
    # A site's rows are its choices, and then one for "not met yet". The columns are the choices.
    owner = np.repeat(np.arange(sites), np.diff(choices.first))
    tops = choices.first + np.arange(sites + 1)
    table = np.zeros((len(owner), tops[-1]), np.int32)
    _cross(choices.made, events.first, owner, tops[1:] - 1, np.empty(sites, np.int64), table)
    table = table.T
    by_row, pooled = np.add.reduceat(table, starts, 1), table[: tops[1]].sum(0)
    visits = np.add.reduceat(pooled, starts)
    fit = np.add.reduceat(np.add.reduceat(_xlogx(table), starts, 1) - _xlogx(by_row), tops[:-1])
    gain = fit - (np.add.reduceat(_xlogx(pooled), starts) - _xlogx(visits))
    cells = np.add.reduceat(np.add.reduceat(table > 0, starts, 1, np.int64) - (by_row > 0), tops[:-1])
    gain -= np.maximum(cells - np.diff(choices.first) + 1, 1) * np.log(visits) / 2 + 2 * log(sites) + 5
    gain[gain < np.minimum(_AN_EFFECT * visits, _A_CAUSE * visits[:, None])] = 0
    for best in np.argsort(-gain, axis=None, kind="stable")[: min(_TRIES, np.count_nonzero(gain))].tolist():
        cause, effect = divmod(best, sites)
        groups = _group(table[tops[cause] : tops[cause + 1], starts[effect] : choices.first[effect + 1]])
        group = np.full(len(events.alphabet) + 1, groups[-1])
        group[choices.symbol[starts[cause] : choices.first[cause + 1]]] = groups[:-1]
        if groups.any():
            yield _Dependency(choices.site[cause], choices.site[effect], group, groups[-1], gain[cause, effect])


def _group(table: Array) -> Array:
    """Numbers the rows, alike where they look like samples of one distribution."""
    pools: list[Array] = []
    groups = np.zeros(len(table), np.int64)
    for row in np.argsort(-table.sum(1), kind="stable"):
        losses = [_fit(pool) + _fit(table[row]) - _fit(pool + table[row]) for pool in pools]
        groups[row] = np.argmin([*losses, table.shape[1] * log(table.sum()) / 2 + 3])
        if groups[row] == len(pools):
            pools.append(np.zeros(table.shape[1], np.int64))
        pools[groups[row]] += table[row]
    return groups


def _split(machine: _Machine, events: Strings, dependency: _Dependency) -> _Machine:
    """The product of the automaton and a register, which is kept only on the way from the cause to the effect."""
    (counts, site, visited), (cause, effect, group, unset, _) = machine, dependency
    copies, fresh = group.max() + 1, site.max() + 1
    # Copy 0 must be the one that strings start in.
    group = (group - unset) % copies
    sets = site[counts.source] == cause
    passes = ~sets & (counts.target != NO_STATE)
    live = search(counts.states, counts.target[passes], counts.source[passes], np.flatnonzero(site == effect))[1] >= 0
    held = np.arange(copies)[:, None]
    target = counts.target * copies + np.where(sets, group[counts.symbol], held) * live[counts.target]
    target = np.where(counts.target == NO_STATE, NO_STATE, target).ravel()
    source, symbol = (counts.source * copies + held).ravel(), np.tile(counts.symbol, copies)
    site = np.where(site == effect, fresh + held, site).T.ravel()

    effects, causes = np.flatnonzero(visited == effect), np.append(-1, np.flatnonzero(visited == cause))
    latest = causes[np.searchsorted(causes, effects) - 1]
    met = latest >= events.first[np.searchsorted(events.first, effects, "right") - 1]
    register = np.where(met, group[events.symbols[latest]], 0)
    visited = visited.copy()
    visited[effects] = fresh + register

    width = len(group)
    seen = np.bincount(register * width + events.symbols[effects] % width, minlength=copies * width)
    count, changed = np.tile(counts.count, copies), site[source] >= fresh
    count[changed] = seen[(site[source[changed]] - fresh) * width + symbol[changed] % width]
    larger, kept = EdgeCounts(len(site), source, symbol, target, count).trimmed()
    return _Machine(larger, site[kept], visited)


def _xlogx(counts: Array) -> Array:
    return counts * np.log(np.maximum(counts, 1))


def _fit(counts: Array) -> float:
    return float(_xlogx(counts).sum() - _xlogx(counts.sum()))


@lean
def _cross(made: Array, first: Array, owner: Array, unmet: Array, last: Array, table: Array) -> None:
    """Counts each choice against the last choice at every site."""
    for string in range(len(first) - 1):
        for site in range(len(last)):
            last[site] = unmet[site]
        for i in range(first[string], first[string + 1]):
            choice = made[i]
            if choice >= 0:
                for site in range(len(last)):
                    table[choice, last[site]] += 1
                last[owner[choice]] = choice + owner[choice]
