"""Sharing what is learned beside the tree. Taking the same thing in twice changes nothing.

- Tails add up. A worker knows how much of each histogram its peers have lent it, and passes on only the rest.
- Prototypes are pooled, and the best supported stay.
- A range takes the row of whoever has seen more. Once both are full it is only widened, and only by what the peer
  has seen for itself, so that a freak value is not handed back and forth for ever.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from offbeat.online.detect.composition import _WAYS
from offbeat.online.detect.detector import Detector
from offbeat.online.detect.layout import COMPOSITION
from offbeat.online.detect.ranges import _EPOCH, ENOUGH
from offbeat.online.detect.tails import _refresh, revise
from offbeat.online.jit import Array, lean
from offbeat.online.state import State

_USUAL = ["length", "length_bits", "stretches", "longest", "oddity"]


class Loan(NamedTuple):
    """One peer's part of the tails."""

    weights: Array
    seen: Array
    age: Array
    """That of the borrower's tails when it took them. They have faded with the rest since."""

    def left(self, tails: Array) -> Array:
        faded: Array = self.weights * np.exp(self.age - tails["age"])[:, None]
        return faded


def own_tails(tails: Array, loans: Iterable[Loan]) -> State:
    weights, seen = tails["weights"].copy(), tails["seen"].copy()
    for loan in loans:
        weights -= loan.left(tails)
        seen -= loan.seen
    # Less than this is what rounding has left of the loans.
    return {"weights": np.where(weights > 1e-5 * tails["weights"], weights, 0), "seen": seen}


def borrow(tails: Array, before: Loan | None, weights: Array, seen: Array) -> Loan:
    """Put a peer's tails in the place of what it lent before. Its scores age ours, as they would in one engine."""
    if before:
        seen = np.maximum(seen, before.seen)
    tails["seen"] += seen - (before.seen if before else 0)
    _refresh_all(tails)
    tails["weights"] = np.maximum(tails["weights"] - (before.left(tails) if before else 0), 0) + weights
    _refresh_all(tails)
    return Loan(weights, seen, tails["age"].copy())


@lean
def _refresh_all(tails: Array) -> None:
    for tail in tails:
        if tail.seen:
            _refresh(tail)


def digest(detector: Detector, symbols: int) -> State:
    norms = detector.norms
    return {
        "usage": _rows(norms.usage, norms.usage["count"]["seen"][:symbols]),
        "waits": _rows(norms.waits, norms.waits["gap"]["seen"][:symbols]),
        "steps": _rows(norms.steps, norms.steps["gap"]["seen"]),
        "prototypes": _rows(norms.prototypes, norms.prototypes["support"]),
        "bursts": _rows(norms.bursts["usual"], norms.bursts["usual"][:symbols]),
        "usual": {name: detector.head[name].item() for name in _USUAL},
        "ended": detector.head["ended"].item(),
        "resolution": detector.clock["resolution"].item(),
    }


def _rows(array: Array, used: Array) -> list[Array]:
    rows = np.flatnonzero(used)
    return [rows, array[rows]]


def blend(detector: Detector, peer: State) -> None:
    norms, clock = detector.norms, detector.clock
    clock["resolution"] = min(clock["resolution"], peer["resolution"])
    rows, values = peer["prototypes"]
    theirs = np.zeros_like(norms.prototypes)
    theirs[rows] = values
    theirs["first"][rows] += detector.head["ended"] - peer["ended"]
    _pool(norms.prototypes, theirs, norms.tails)

    rows, theirs = peer["bursts"]
    norms.bursts["usual"][rows] = np.maximum(norms.bursts["usual"][rows], theirs)

    rows, theirs = peer["usage"]
    ours = norms.usage[rows]
    norms.usage[rows] = _merged(ours, theirs, "count")
    norms.usage["last"][rows] = np.where(ours["sessions"] > 0, ours["last"], detector.head["ended"])

    rows, theirs = peer["waits"]
    ours = norms.waits[rows]
    norms.waits[rows] = _merged(ours, theirs, "gap")
    norms.waits["ripe"][rows] = np.where(ours["gap"]["seen"] >= ENOUGH, ours["ripe"], clock["now"])

    rows, theirs = peer["steps"]
    ours = norms.steps[rows]
    same = (ours["key"] == theirs["key"]) | (ours["gap"]["seen"] == 0)
    norms.steps[rows[same]] = _merged(ours[same], theirs[same], "gap")


def _merged(ours: Array, theirs: Array, field: str) -> Array:
    mine, other = ours[field], theirs[field]
    merged = np.where(other["seen"] > mine["seen"], theirs, ours)
    young, known = mine["seen"] < _EPOCH, mine["seen"] > 0
    for edge, wider in (("high", np.maximum), ("low", np.minimum)):
        coming = f"next_{edge}"
        widened = wider(mine[edge], np.where(young, other[edge], other[coming]))
        merged[field][edge] = np.where(known, widened, other[edge])
        merged[field][coming] = np.where(young & known, wider(mine[coming], other[coming]), merged[field][coming])
    return merged


def _pool(prototypes: Array, theirs: Array, tails: Array) -> None:
    """A prototype's hash gives it the same few places on every worker."""
    # Counts that a peer has met too are no longer alone. One with a support of 1 and no distance may be our own.
    met = theirs["hash"][(theirs["support"] > 1) | (theirs["distance"] > 0)]
    _revise_twins(prototypes, np.flatnonzero(np.isin(prototypes["hash"], met) & (prototypes["distance"] > 0)), tails)
    theirs["distance"] = 0  # It is in the tails of the worker that met it, which alone can revise it.
    ours, theirs = prototypes.reshape(-1, _WAYS), theirs.reshape(-1, _WAYS)
    same = ours["hash"][:, :, None] == theirs["hash"][:, None, :]
    ours["support"] = np.maximum(ours["support"], (same * theirs["support"][:, None, :]).max(axis=2))
    theirs[same.any(axis=1)] = np.zeros((), prototypes.dtype)
    both = np.empty((len(ours), 2 * _WAYS), prototypes.dtype)
    both[:, :_WAYS], both[:, _WAYS:] = ours, theirs
    ours[:] = np.take_along_axis(both, np.argsort(-both["support"], axis=1, kind="stable")[:, :_WAYS], axis=1)


@lean
def _revise_twins(prototypes: Array, rows: Array, tails: Array) -> None:
    for row in rows:
        revise(tails[COMPOSITION], prototypes[row].distance, prototypes[row].age, 0.0)
        prototypes[row].distance = 0.0
