"""This module makes up a web shop. Its faults hold only ordinary events, so only their order gives them away."""

import random
from collections.abc import Iterator
from typing import Any

FAULTS = {
    "shipped before it was paid": "login browse cart checkout pack ship pay logout",
    "charged twice": "login search browse cart checkout pay pay pack ship logout",
    "checked out with an empty cart": "login browse checkout pay pack ship logout",
    "shipped after the card was declined": "login browse cart checkout declined pack ship logout",
}


def visit(rng: random.Random) -> list[str]:
    steps = ["login", *["search"] * (rng.random() < 0.4), *["browse"] * rng.randint(1, 3)]
    if rng.random() < 0.7:
        steps += ["cart", "checkout", *["declined"] * (rng.random() < 0.15), "pay", "pack", "ship"]
    return [*steps, "logout"]


def events(key: str, steps: list[str]) -> list[dict[str, Any]]:
    return [{"key": key, "symbol": step, "end": at == len(steps)} for at, step in enumerate(steps, 1)]


def traffic(rng: random.Random, customers: int = 20) -> Iterator[dict[str, Any]]:
    """The endless, interleaved events of this many customers at a time."""
    visits: list[list[dict[str, Any]]] = []
    number = 1000
    while True:
        while len(visits) < customers:
            number += 1
            visits.append(events(f"order-{number}", visit(rng)))
        chosen = rng.randrange(customers)
        yield visits[chosen].pop(0)
        if not visits[chosen]:
            del visits[chosen]
