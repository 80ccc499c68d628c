"""This learner finds Balle's asynchronous PDFA, in which durations tell states apart."""

import numpy as np

from offbeat.online.automata.strings import Strings
from offbeat.online.automata.timed import TimedPdfa
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.learners.core.counts import frequencies
from offbeat.online.learners.core.tree import grow
from offbeat.online.learners.stochastic.evidence import FAR, merge_by_evidence

_INSTANT = 1e-6
"""Events with one time stamp are taken to be this many seconds apart, as a rate must be finite."""


def timed_pdfa(strings: Strings) -> TimedPdfa:
    """Merges by Bayesian evidence, in which two edges must also agree on their rate. Without times, all rates are 1.

    Only mean durations are compared, so edges whose times differ in spread alone look alike.
    """
    events = strings.with_ends()
    durations = np.full(len(events.symbols), np.nan) if events.durations is None else events.durations
    if (durations < 0).any() or np.isinf(durations).any():
        raise InputError("a duration must be finite and not negative")
    durations = np.maximum(durations, _INSTANT)
    mean = 1.0 if np.isnan(durations).all() else float(np.nanmean(durations))
    tree, common = grow(events), frequencies(events)
    sums = _sums(tree.path, durations / mean, len(tree.nodes))
    model = merge_by_evidence(tree.nodes, common, depth=FAR, durations=sums).smoothed(strings.alphabet, common)
    by_edge = _sums(model.edges_taken(events), durations, len(model.symbol))
    by_symbol = _sums(events.symbols + 1, durations, len(strings.alphabet) + 1)
    usual = _mean(by_symbol, mean)[model.symbol + 1]
    return TimedPdfa.over(model, _mean(by_edge, usual))


def _sums(places: Array, durations: Array, size: int) -> Array:
    """For each place, how many durations are known, and their total."""
    known = ~np.isnan(durations)
    count, total = np.bincount(places[known], minlength=size), np.bincount(places[known], durations[known], size)
    return np.stack([count, total], axis=1).astype(np.float64)


def _mean(sums: Array, otherwise: Array | float) -> Array:
    return np.where(sums[:, 0] > 0, sums[:, 1] / np.maximum(sums[:, 0], 1), otherwise)
