"""Small streams for the engine's tests."""

import random

from benchmarks.workloads import START, Event, batch_of
from offbeat.online.records import Drift, Incident, Output

USUAL = ["login", "browse", "cart", "pay", "ship", "logout"]
SWAPPED = ["login", "browse", "cart", "ship", "pay", "logout"]
NO_TIME = float("nan")


def usual(rng):
    return ["login", *["browse"] * rng.randint(1, 4), *USUAL[2:]]


def session(key, symbols, time=NO_TIME, gap=1.0, end=True):
    return [Event(time + gap * i, key, s, end and i == len(symbols) - 1) for i, s in enumerate(symbols)]


def sessions(count, make=usual, *, name="ok", seed=0, time=NO_TIME, every=10.0):
    rng = random.Random(seed)
    return [event for i in range(count) for event in session(f"{name}{i}", make(rng), time + every * i)]


def beats(devices, start, stop, period=60.0):
    """Devices that each say "wake", "send" and "sleep" once a period."""
    rng = random.Random(start)
    return sorted(
        Event(START + period * (cycle + (i + number / 50) / 3) + rng.random(), f"d{number}", symbol)
        for number in devices
        for cycle in range(start, stop)
        for i, symbol in enumerate(["wake", "send", "sleep"])
    )


def flagged(output):
    return {score.key for score in output.scores if score.anomalous}


def last_news(output):
    """Each incident's last record, in the order in which they opened."""
    return list({record.id: record for record in output.incidents if isinstance(record, Incident)}.values())


def feed(engine, events, **options):
    return engine.feed(batch_of(events), **options)


def joined(outputs):
    total = Output()
    for output in outputs:
        total.scores += output.scores
        total.alerts += output.alerts
        total.incidents += output.incidents
    return total


def incidents(output, state="open"):
    return [record for record in output.incidents if isinstance(record, Incident) and record.state == state]


def drifts(output):
    return [record for record in output.incidents if isinstance(record, Drift)]
