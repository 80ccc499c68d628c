"""Calibrations add up over workers. Each knows how much of a histogram its peers have lent it, and shares the rest."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from offbeat.online.alerts.calibration import refresh
from offbeat.online.jit import Array, lean
from offbeat.online.state import State


class Loan(NamedTuple):
    """One peer's part of the histograms, with a row for each score."""

    weights: Array
    seen: Array
    age: Array
    """That of the borrower's histograms when it took them. They have faded with the rest since."""

    def left(self, histograms: Array) -> Array:
        faded: Array = self.weights * np.exp(self.age - histograms["age"])[:, None]
        return faded


def own_part(scores: Array, loans: Iterable[Loan]) -> State:
    histograms = scores["histogram"]
    weights, seen = histograms["weights"].copy(), histograms["seen"].copy()
    for loan in loans:
        weights -= loan.left(histograms)
        seen -= loan.seen
    # Less than this is what rounding has left of the loans.
    return {"weights": np.where(weights > 1e-5 * histograms["weights"], weights, 0), "seen": seen}


def borrow(scores: Array, before: Loan | None, weights: Array, seen: Array) -> Loan:
    """Put a peer's part in the place of what it lent before. Its values age ours, as they would in one engine."""
    histograms = scores["histogram"]
    if before:
        seen = np.maximum(seen, before.seen)
    histograms["seen"] += seen - (before.seen if before else 0)
    _refresh_all(scores)
    histograms["weights"] = np.maximum(histograms["weights"] - (before.left(histograms) if before else 0), 0) + weights
    _refresh_all(scores)
    return Loan(weights, seen, histograms["age"].copy())


def by_name(rows: State, names: list[str]) -> State:
    """Arrays with a row for each score, as they are stored and sent: by the score's name."""
    return {name: {field: array[at : at + 1].copy() for field, array in rows.items()} for at, name in enumerate(names)}


def by_row(named: State, names: list[str]) -> State:
    """The inverse of `by_name`. A score that is not named gets zeros."""
    zeros = {field: np.zeros_like(array) for field, array in next(iter(named.values())).items()}
    return {field: np.concatenate([named.get(name, zeros)[field] for name in names]) for field in zeros}


@lean
def _refresh_all(scores: Array) -> None:
    for score in scores:
        if score.histogram.seen:
            refresh(score.histogram)
