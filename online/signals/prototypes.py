"""The known tallies of whole, normal lanes, in a small hash table where the best supported stay."""

import math

import numpy as np

from offbeat.online.alerts.calibration import revise
from offbeat.online.jit import Array, Record, hot, lean, step
from offbeat.online.sessions.tally import RECENT, TALLY

PROTOTYPE = np.dtype(
    [
        ("hash", "i8"),
        ("support", "i8"),
        ("first", "i8"),  # the number of the first such session
        ("distance", "f8"),  # to its nearest neighbour, as the calibration has it
        ("age", "f8"),  # of the calibration, when it took that distance
        *TALLY,
    ],
    align=True,
)
PROTOTYPES = 512
_WAYS = 8
"""A tally's hash gives it this many places to choose from."""


@hot
def _hash(tally: Record) -> int:
    total = 1
    for place in range(tally.kinds):
        mixed = (tally.symbols[place] * 65536 + tally.counts[place]) * 0x2545F4914F6CDD1D
        total += (mixed ^ (mixed >> 29)) * 0x61C8864680B583EB
    return total


@hot
def _home(prototypes: Array, key: int) -> int:
    """The prototype with this hash, or else the least supported of those that it could replace."""
    first = weakest = ((key >> 40) % (PROTOTYPES // _WAYS)) * _WAYS
    for at in range(first, first + _WAYS):
        if prototypes[at].hash == key:
            return at
        if prototypes[at].support < prototypes[weakest].support:
            weakest = at
    return weakest


@hot
def _is_crowded(prototypes: Array, at: int) -> bool:
    """Whether prototypes here are being pushed out. If so, most neighbours are forgotten, and none is revised."""
    return bool(prototypes[at | (_WAYS // 2) | (_WAYS // 4)].support > 0)


@hot
def twin(prototypes: Array, tally: Record) -> int:
    """The prototype with these very counts, or -1."""
    key = _hash(tally)
    home = _home(prototypes, key)
    return home if prototypes[home].hash == key else -1


@step
def nearest(
    prototypes: Array, usage: Array, counts: Array, tally: Record, near_enough: float, doubted: int
) -> tuple[float, int]:
    """The distance in bits to the nearest prototype, or to any that is near enough, and which that is.

    Those with a support up to `doubted` are left out. `counts` is all zeros, for this function to work in.
    """
    alone = 0.0
    for place in range(tally.kinds):
        counts[tally.symbols[place]] = tally.counts[place]
        alone += usage[tally.symbols[place]].presence * math.sqrt(tally.counts[place])
    least, which = math.inf, -1
    for at in range(PROTOTYPES):
        prototype = prototypes[at]
        distance = alone if prototype.support > doubted else math.inf
        for place in range(prototype.kinds):
            use, count = usage[prototype.symbols[place]], counts[prototype.symbols[place]]
            apart = (use.weight if count else use.presence) * math.sqrt(abs(count - prototype.counts[place]))
            distance += apart - use.presence * math.sqrt(count)
        if distance < least:
            least, which = distance, at
            if least <= near_enough:
                break
    for place in range(tally.kinds):
        counts[tally.symbols[place]] = 0
    return (max(least, 0.0) if which >= 0 else 0.0), which


@step
def learn_tally(prototypes: Array, tally: Record, number: int, histogram: Record, distance: float, near: int) -> None:
    """Take a tally of the `number`th whole, normal session as a prototype.

    It was at `distance` from the prototype `near`, which has now a neighbour, so its own distance is revised. The
    calibration thus holds leave-one-out distances, and the first sight of what has become common does not blunt it.
    """
    if near >= 0 and distance < prototypes[near].distance and not _is_crowded(prototypes, near):
        revise(histogram, prototypes[near].distance, prototypes[near].age, distance)
        prototypes[near].distance = distance
    key = _hash(tally)
    prototype = prototypes[_home(prototypes, key)]
    if prototype.hash != key:
        prototype.hash, prototype.support, prototype.events, prototype.kinds = key, 0, tally.events, tally.kinds
        prototype.distance, prototype.age, prototype.first = distance, histogram.age, number
        for place in range(tally.kinds):
            prototype.symbols[place], prototype.counts[place] = tally.symbols[place], tally.counts[place]
        for place in range(RECENT):
            prototype.recent[place] = tally.recent[place] if place < tally.events else 0
    prototype.support += 1


def pool(prototypes: Array, theirs: Array, scores: Array, score: int) -> None:
    """Take in another worker's prototypes. A hash gives the same few places on every worker."""
    # Counts that a peer has met too are no longer alone. One with a support of 1 and no distance may be our own.
    met = theirs["hash"][(theirs["support"] > 1) | (theirs["distance"] > 0)]
    twins = np.flatnonzero(np.isin(prototypes["hash"], met) & (prototypes["distance"] > 0))
    _revise_twins(prototypes, twins, scores, score)
    theirs["distance"] = 0  # It is in the calibration of the worker that met it, which alone can revise it.
    ours, theirs = prototypes.reshape(-1, _WAYS), theirs.reshape(-1, _WAYS)
    same = ours["hash"][:, :, None] == theirs["hash"][:, None, :]
    ours["support"] = np.maximum(ours["support"], (same * theirs["support"][:, None, :]).max(axis=2))
    theirs[same.any(axis=1)] = np.zeros((), prototypes.dtype)
    both = np.empty((len(ours), 2 * _WAYS), prototypes.dtype)
    both[:, :_WAYS], both[:, _WAYS:] = ours, theirs
    ours[:] = np.take_along_axis(both, np.argsort(-both["support"], axis=1, kind="stable")[:, :_WAYS], axis=1)


@lean
def _revise_twins(prototypes: Array, rows: Array, scores: Array, score: int) -> None:
    for row in rows:
        revise(scores[score].histogram, prototypes[row].distance, prototypes[row].age, 0.0)
        prototypes[row].distance = 0.0
