"""The composition signals: what a session holds, in whatever order.

A finished session's counts are compared with the nearest of the known ones. A difference weighs more the more rigid
its symbol is: one copy of a block too few matters, and one more read does not. While the session runs, a count past
any that its symbol has reached is evidence at once.
"""

import math

import numpy as np

from offbeat.online.detect.ranges import RANGE, extend, stray
from offbeat.online.detect.tails import revise
from offbeat.online.jit import Array, Record, hot, lean, step

KINDS = 32
"""A tally counts the first so many distinct symbols of a session."""
RECENT = 16
"""How many of its last events a session remembers."""

TALLY = [("kinds", "u2"), ("symbols", "u2", KINDS), ("counts", "u2", KINDS)]
USAGE = np.dtype(
    [
        ("count", RANGE),
        ("sessions", "f4"),
        ("mean", "f4"),
        ("variance", "f4"),
        ("weight", "f4"),
        ("last", "i8"),  # the number of the last such session
        ("every", "f4"),  # one in how many sessions holds it
        ("scratch", "i4"),
    ],
    align=True,
)
"""For each symbol, over the sessions that hold it."""
PROTOTYPE = np.dtype(
    [
        ("hash", "i8"),
        ("support", "i8"),
        ("first", "i8"),  # the number of the first such session
        ("distance", "f8"),  # to its nearest neighbour, as the calibration has it
        ("age", "f8"),  # of the calibration, when it took that distance
        ("events", "i8"),
        ("recent", "u2", RECENT),
        *TALLY,
    ],
    align=True,
)
PROTOTYPES = 512
_WAYS = 8
_SLACK = 0.5
_COMMON, _OPTIONAL = 3, 2.0
"""A symbol that is in fewer than one session in three is optional, and weighs little however rigid its count."""


@hot
def count_of(tally: Record, symbol: int) -> tuple[int, int]:
    """A symbol's place in a tally, or the first free one, and its count."""
    for place in range(tally.kinds):
        if tally.symbols[place] == symbol:
            return place, tally.counts[place]
    return tally.kinds, 0


@hot
def add_to(tally: Record, symbol: int, amount: int) -> None:
    place, count = count_of(tally, symbol)
    if place < KINDS:
        tally.symbols[place], tally.counts[place] = symbol, min(count + amount, 0xFFFF)
        tally.kinds = max(tally.kinds, place + 1)


@hot
def excess(use: Record, count: int) -> float:
    """The score for a session that holds so many of a symbol."""
    return stray(use.count, count, _SLACK) if count > use.count.high else 0.0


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
def nearest(prototypes: Array, usage: Array, tally: Record, near_enough: float, doubted: int) -> tuple[float, int]:
    """The distance in bits to the nearest prototype, or to any that is near enough, and which that is.

    Those with a support up to `doubted` are left out.
    """
    alone = 0.0
    for place in range(tally.kinds):
        use = usage[tally.symbols[place]]
        use.scratch = tally.counts[place]
        alone += use.weight * math.sqrt(use.scratch)
    least, which = math.inf, -1
    for at in range(PROTOTYPES):
        prototype = prototypes[at]
        distance = alone if prototype.support > doubted else math.inf
        for place in range(prototype.kinds):
            use = usage[prototype.symbols[place]]
            distance += use.weight * (math.sqrt(abs(use.scratch - prototype.counts[place])) - math.sqrt(use.scratch))
        if distance < least:
            least, which = distance, at
            if least <= near_enough:
                break
    for place in range(tally.kinds):
        usage[tally.symbols[place]].scratch = 0
    return (max(least, 0.0) if which >= 0 else 0.0), which


@step
def learn_counts(usage: Array, tally: Record) -> None:
    for place in range(tally.kinds):
        extend(usage[tally.symbols[place]].count, tally.counts[place])


@step
def learn_usage(usage: Array, tally: Record, number: int) -> None:
    """Learn how rigid each symbol is from the `number`th whole, normal session."""
    for place in range(tally.kinds):
        use = usage[tally.symbols[place]]
        use.sessions = min(use.sessions + 1, 8192)
        off = tally.counts[place] - use.mean
        use.mean += off / use.sessions
        use.variance += (off * (tally.counts[place] - use.mean) - use.variance) / use.sessions
        use.every += (number - use.last - use.every) / use.sessions
        use.last, use.weight = number, 2 * math.log2(1 + 1 / (use.variance + 1 / use.sessions))
        if use.every > _COMMON:
            use.weight = min(use.weight, _OPTIONAL)


def is_backbone(use: Record) -> bool:
    """Whether a symbol is in many sessions, and always as often."""
    return bool(use["sessions"] >= 10 and use["variance"] < 0.05 and use["every"] <= _COMMON)


@step
def learn_whole(prototypes: Array, session: Record, number: int, tail: Record, distance: float, near: int) -> None:
    """Take the counts of the `number`th whole, normal session as a prototype.

    It was at `distance` from the prototype `near`, which has now a neighbour, so its own distance is revised. The
    calibration thus holds leave-one-out distances, and the first sight of what has become common does not blunt it.
    """
    if near >= 0 and distance < prototypes[near].distance and not _is_crowded(prototypes, near):
        revise(tail, prototypes[near].distance, prototypes[near].age, distance)
        prototypes[near].distance = distance
    key = _hash(session)
    prototype = prototypes[_home(prototypes, key)]
    if prototype.hash != key:
        prototype.hash, prototype.support, prototype.events, prototype.kinds = key, 0, session.events, session.kinds
        prototype.distance, prototype.age, prototype.first = distance, tail.age, number
        for place in range(session.kinds):
            prototype.symbols[place], prototype.counts[place] = session.symbols[place], session.counts[place]
        for place in range(RECENT):
            prototype.recent[place] = session.recent[place]
    prototype.support += 1


@lean
def fold_tallies(tallies: Array, source: int, target: int) -> None:
    """Fold two symbols in each of an array of sessions or prototypes."""
    for tally in tallies:
        place, count = count_of(tally, source)
        if count:
            tally.kinds -= 1
            tally.symbols[place], tally.counts[place] = tally.symbols[tally.kinds], tally.counts[tally.kinds]
            add_to(tally, target, count)
        for place in range(RECENT):
            if tally.recent[place] == source:
                tally.recent[place] = target
