"""Generated traces. A gateway calls a catalogue and a cart side by side, and the cart calls a store."""

import random

from benchmarks.workloads import START
from offbeat.online import Batch


def trace(rng, fault, searches):
    """Rows of (seconds, source, symbol)."""

    def pause(source):
        return rng.lognormvariate(-5, 0.4) + (0.5 if fault == f"slow {source}" else 0)

    if rng.random() < searches:
        return [
            (0, "gateway", "accepted"),
            (0.001, "gateway", "GET /search"),
            (0.002, "gateway", "auth"),
            (0.01, "gateway", "results"),
        ]
    rows, now = [(0, "gateway", "accepted"), (0.001, "gateway", "GET /basket"), (0.002, "gateway", "auth")], 0.002
    side = [(now + pause(""), "catalogue", "list"), (now + 0.01 + pause(""), "catalogue", "listed")]
    rows.append((now := now + pause("cart"), "cart", "load"))
    rows.append((now := now + pause("store"), "store", "query"))
    missed = rng.random() < (0.6 if fault == "misses" else 0.03)
    gave_up = rng.random() < (0.5 if fault == "gives up" else 0.03)
    if not gave_up:
        rows.append((now := now + pause(""), "store", "miss" if missed else "hit"))
    rows.append((now := now + pause("store"), "cart", "empty" if gave_up else "loaded"))
    return [*rows, *side, (max(now + pause("cart"), side[1][0] + 0.001), "gateway", "done")]


def traffic(first, count, fault=None, *, searches=0.3, seed=0, hiccups=False, every=0.2, name="t"):
    """Traces at a steady rate. With `hiccups`, the store is slow for 20 seconds in every five minutes."""
    rng, rows = random.Random(seed + first), []
    for number in range(first, first + count):
        now = "slow store" if hiccups and number % 1500 >= 1400 else fault
        rows += [(START + number * every + at, f"{name}{number}", *rest) for at, *rest in trace(rng, now, searches)]
    times, keys, sources, symbols = zip(*sorted(rows), strict=True)
    return Batch.of(keys, symbols, times=times, sources=sources)
