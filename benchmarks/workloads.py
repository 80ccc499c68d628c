"""This module generates event streams, clean or with planted faults. Their labels are known by construction."""

import random
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from offbeat.online.batch import LAST, Batch, Column

START = 1_800_000_000.0


class Event(NamedTuple):
    """This is one generated event, and `end` says whether it is the last of its session."""

    time: float
    key: str
    symbol: str
    end: bool = False


def batch_of(events: list[Event]) -> Batch:
    times, keys, symbols, ends = zip(*events, strict=True)
    return Batch.of(keys, symbols, times=times, ends=ends)


def markov(symbols: int, length: int, count: int, *, seed: int = 0, lanes: int = 200) -> Iterator[Batch]:
    """About `count` clean sessions of `length` events on average, `lanes` at a time, with times.

    Each symbol has up to eight successors, some of them rare. A length of 0 gives `count` stretches of endless ones.
    """
    rng = np.random.default_rng([seed, symbols, length])
    ways = min(symbols, 8)
    popular = 1 / np.arange(1, symbols + 1)
    successors = rng.choice(symbols, (symbols, ways), p=popular / popular.sum())
    successors[:, 0] = (np.arange(symbols) + 1) % symbols
    cumulative = rng.dirichlet(np.full(ways, 0.3), symbols).cumsum(axis=1)
    pace = rng.uniform(-1, 1, symbols)
    names = [f"e{symbol}" for symbol in range(symbols)]
    state, number, clock = np.zeros(lanes, np.int64), np.arange(lanes), np.full(lanes, START)
    left = count * (length or 100) // lanes
    while left:
        steps = min(left, 1000)
        left -= steps
        keys, seen, times, ends = (np.empty((steps, lanes), kind) for kind in (np.int64, np.int32, float, bool))
        for step in range(steps):
            clock += 0.1
            keys[step], seen[step] = number, state
            times[step] = clock + 0.01 * np.exp(pace[state]) * rng.lognormal(0, 0.5, lanes)
            ends[step] = ended = rng.random(lanes) < (1 / length if length else 0)
            way = np.minimum((cumulative[state] < rng.random((lanes, 1))).sum(axis=1), ways - 1)
            state, number = np.where(ended, 0, successors[state, way]), number + ended * lanes
        values, codes = np.unique(keys, return_inverse=True)
        rows = keys.size
        yield Batch(
            Column([f"s{value}" for value in values.tolist()], codes.ravel().astype(np.int32)),
            Column(names, seen.ravel()),
            times.ravel(),
            ends.ravel().astype(np.uint8) * np.uint8(LAST),
            Column.constant("", rows),
            np.zeros(rows, np.int64),
        )


Steps = list[tuple[str, float]]
"""Symbols, each with the seconds before it."""


def order(rng: random.Random) -> Steps:
    """A shop's order. Three parcels are packed and labelled, in any order."""
    symbols = ["login"]
    while len(symbols) < 2 or rng.random() < 0.55:
        symbols.append(rng.choice(["browse", "browse", "search"]))
    if rng.random() < 0.8:
        parcels = ["pack", "label"] * 3
        rng.shuffle(parcels)
        symbols += ["cart", *["coupon"] * (rng.random() < 0.1), *["declined"] * (rng.random() < 0.03), "pay"]
        symbols += [*parcels, "ship"]
    return [(symbol, rng.lognormvariate(1.5, 0.4)) for symbol in [*symbols, "logout"]]


def cycle(rng: random.Random) -> Steps:
    """One round of a battery-powered sensor."""
    symbols = ["wake", *["measure"] * 3, "connect", *["retry"] * (rng.random() < 0.1), "send", "ack"]
    symbols += ["calibrate"] * (rng.random() < 0.01)
    return [
        (symbol, rng.gauss(60, 2) if symbol == "wake" else rng.lognormvariate(0, 0.3)) for symbol in [*symbols, "sleep"]
    ]


def _at(steps: Steps, *symbols: str) -> int:
    return next(i for i, (symbol, _) in enumerate(steps) if symbol in symbols)


def _swapped(steps: Steps) -> Steps:
    i = _at(steps, "pay", "send")
    return [*steps[:i], steps[i + 1], steps[i], *steps[i + 2 :]]


def _without(steps: Steps, *symbols: str) -> Steps:
    i = _at(steps, *symbols)
    return steps[:i] + steps[i + 1 :]


def _inserted(steps: Steps, extra: Steps, *before: str) -> Steps:
    i = _at(steps, *before)
    return steps[:i] + extra + steps[i:]


FAULTS: dict[str, Callable[[Steps], Steps]] = {
    "swapped": _swapped,
    "skipped": lambda steps: _without(steps, "pay", "connect"),
    "new event": lambda steps: _inserted(steps, [("error", 1.0)], "ship", "ack"),
    "too few": lambda steps: _without(steps, "pack", "measure"),
    "too many": lambda steps: _inserted(steps, [steps[_at(steps, "pack", "measure")]] * 2, "pack", "measure"),
    "slow": lambda steps: [(symbol, gap * 30 if symbol in ("ship", "ack") else gap) for symbol, gap in steps],
    "ends early": lambda steps: steps[: _at(steps, "ship", "ack")],
    "silent": lambda steps: steps[: _at(steps, "ship", "ack")],
}
"""A session that "ends early" says that it has ended. A "silent" one just stops."""


def _timed(key: str, steps: Steps, time: float, *, ends: bool) -> list[Event]:
    return [Event(time := time + gap, key, s, ends and i == len(steps) - 1) for i, (s, gap) in enumerate(steps)]


def shop(count: int, faults: float, *, clean: int = 0, seed: int = 0) -> tuple[list[Event], dict[str, str]]:
    """Interleaved orders, and each faulty key's fault. The first `clean` orders have none."""
    rng, events, planted = random.Random(seed), [], {}
    for number in range(count):
        key, steps = f"order-{number}", order(rng)
        if clean <= number < count - 500 and any(symbol == "pay" for symbol, _ in steps) and rng.random() < faults:
            planted[key] = rng.choice(list(FAULTS))
            steps = FAULTS[planted[key]](steps)
        events += _timed(key, steps, START + 2.0 * number, ends=planted.get(key) != "silent")
    return sorted(events), planted


def fleet(devices: int, rounds: int, faulty: int, *, seed: int = 0) -> tuple[list[Event], dict[str, str]]:
    """Devices that never end a session. The first `faulty` have one fault each, in the second half."""
    rng, events, planted = random.Random(seed), [], {}
    kinds = [kind for kind in FAULTS if kind != "ends early"]
    for number in range(devices):
        key, cycles = f"sensor-{number}", [cycle(rng) for _ in range(rounds)]
        if number < faulty:
            planted[key], when = kinds[number % len(kinds)], rng.randrange(rounds // 2, rounds - 10)
            cycles[when] = FAULTS[planted[key]](cycles[when])
            del cycles[when + 1 if planted[key] == "silent" else rounds :]
        events += _timed(key, [step for steps in cycles for step in steps], START + rng.uniform(0, 60), ends=False)
    events.sort()
    return [event for event in events if event.time < START + 65 * rounds], planted
