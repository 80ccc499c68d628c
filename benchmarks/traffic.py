"""This module makes streams of several shapes for the benchmarks on a bus, and turns them into messages.

A shape gives tables without end. A table is a dict of equally long lists, such as `key`, `symbol` and `end`.
"""

import json
from itertools import count, islice

import msgpack

from benchmarks.workloads import markov
from tests import rig

ROWS = 10_000
_PLENTY = 10**12


def orders():
    for number in count():
        events = rig.orders(ROWS * 2 // 15, seed=number, prefix=f"order{number}-")[0]
        yield {name: [event[name] for event in events] for name in ("key", "symbol", "end")}


def _chain(symbols, length):
    for batch in markov(symbols, length, _PLENTY):
        for at in range(0, len(batch), ROWS):
            some = batch[at : at + ROWS]
            keys, names = ([each.values[code] for code in each.codes.tolist()] for each in (some.keys, some.symbols))
            yield {"key": keys, "symbol": names, "end": some.flags.astype(bool).tolist()}


def endless():
    for batch in markov(30, 0, _PLENTY, lanes=200):
        names = [batch.symbols.values[code] for code in batch.symbols.codes.reshape(-1, 200).T.ravel().tolist()]
        for at in range(0, len(names), ROWS):
            yield {"key": ["machine"] * ROWS, "symbol": names[at : at + ROWS], "end": [False] * ROWS}


def long_lines():
    for table in orders():
        yield table | {"detail": [f"{key} is one of the things that happened today. " * 20 for key in table["key"]]}


SHAPES = {
    "orders": orders,
    "5,000 symbols": lambda: _chain(5000, 20),
    "one endless session": endless,
    "short sessions": lambda: _chain(10, 2),
    "1 KB lines": long_lines,
}


def tables(shape, events):
    """About that many events, after a first table to warm up on."""
    return islice(SHAPES[shape](), 1 + max(events // ROWS, 1))


def as_json(table, size):
    """JSON Lines, `size` events a message."""
    lines = [json.dumps(dict(zip(table, row, strict=True))) for row in zip(*table.values(), strict=True)]
    return ["\n".join(lines[at : at + size]).encode() for at in range(0, len(lines), size)]


def as_columns(table):
    return [msgpack.packb(table)]
