"""Converts format 1's histograms of scores, which it kept by position, into histograms by name."""

import numpy as np

from offbeat.online.state import State
from offbeat.storage.migrations.format_1.columns import Values, columns_of

_SCORES = (
    *("new event", "new pair", "step", "run", "excess", "recurring event", "recurring trouble"),
    *("gap", "automaton", "ending", "counts", "combined"),
)
_BINS, _PER_ROOT = 512, 24.0
_LOWER = 1.0
"""Each score now pays for sharing its kind's budget before the strongest is taken, so that is this many bits lower."""


def of_tails(tails: State) -> State:
    """Convert the histograms of a model."""
    columns = columns_of(tails["values"])
    return {_SCORES[row]: _one(columns, at, _SCORES[row]) for at, row in enumerate(tails["rows"])}


def by_name(columns: State) -> State:
    """Convert arrays that have a row for each score, such as the histograms that a worker shares."""
    return {name: _one(columns, at, name) for at, name in enumerate(_SCORES)}


def _one(columns: State, at: int, name: str) -> State:
    histogram = {field: column[at : at + 1].copy() for field, column in columns.items()}
    return _lowered(histogram) if name == "combined" else histogram


def _lowered(histogram: State) -> State:
    middles, edges = ((np.arange(_BINS) + 0.5) / _PER_ROOT) ** 2, (np.arange(_BINS) / _PER_ROOT) ** 2
    weights = histogram["weights"]
    weights[0] = np.bincount(_bin(np.maximum(middles - _LOWER, 0)), weights[0], _BINS)
    if "evidence" in histogram:
        histogram["evidence"][0] = np.minimum(histogram["evidence"][0][_bin(middles + _LOWER)], edges)
    return histogram


def _bin(scores: Values) -> Values:
    bins: Values = np.minimum((_PER_ROOT * np.sqrt(scores)).astype(np.int64), _BINS - 1)
    return bins
