"""This benchmark runs the suffix tree beside vlmc (Rust), at depth 5.

python -m benchmarks.suffix_tree [--data DIR] [--memory]

offbeat scores, learns and forgets each symbol. vlmc learns them all, then scores each one. DIR holds
hdfs/normal.txt.gz and spice/*.train.gz; without it only generated streams are timed.
"""

import argparse
import gzip
import resource
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np
import vlmc

from benchmarks.timing import cpu_seconds
from offbeat.online import SuffixTree

DEPTH = 5
CALLS = 1_000_000
"""Calls are timed on at most this many events."""


def public(folder: Path) -> Iterator[tuple[str, list[list[int]]]]:
    def rows(path: Path) -> list[list[int]]:
        return [[int(word) for word in line.split()] for line in gzip.decompress(path.read_bytes()).splitlines()]

    yield "HDFS", rows(folder / "hdfs/normal.txt.gz")
    for path in sorted(folder.glob("spice/*.train.gz")):
        yield f"SPiCe {path.name.split('.')[0]}", [row[1:] for row in rows(path)[1:]]


def walk(rng: np.random.Generator, symbols: int, length: int) -> np.ndarray:
    """A walk on a ring of symbols, with three ways on from each."""
    return np.cumsum(rng.choice([1, 2, 7], length, p=[0.8, 0.15, 0.05])) % symbols


def generated() -> Iterator[tuple[str, list[list[int]]]]:
    rng = np.random.default_rng(0)
    for events in (10_000, 1_000_000, 10_000_000):
        yield f"{events:,} events", walk(rng, 20, events).reshape(-1, 20).tolist()
    yield "one endless session", [walk(rng, 50, 500_000).tolist()]
    yield "1M short sessions", walk(rng, 20, 3_000_000).reshape(-1, 3).tolist()
    yield "5,000 symbols", walk(rng, 5000, 10_000).reshape(-1, 50).tolist()


def compare(name: str, strings: list[list[int]]) -> None:
    size = max(map(max, filter(None, strings))) + 1
    # vlmc's time grows with the alphabet, and its default prior rounds to 1 for a large one, which it then refuses.
    strings, repeats = (strings[:2000], 1) if size > 100 else (strings, 3)
    peer = vlmc.VLMC(alphabet_size=size, max_depth=DEPTH, beta=1 - 2.0 ** -min(size - 1, 40))
    flat, events = np.array([symbol for string in strings for symbol in (*string, -1)]), sum(map(len, strings))
    names = [None if symbol < 0 else str(symbol) for symbol in flat[:CALLS].tolist()]
    pasts = list(islice((string[max(0, i - DEPTH) : i] for string in strings for i in range(len(string))), CALLS))

    def tree() -> SuffixTree:
        return SuffixTree(depth=DEPTH, window=len(flat) // 4)

    def each(call, arguments: list) -> None:
        for argument in arguments:
            call(argument)

    fit = cpu_seconds(lambda: peer.fit(strings), repeats) / events
    score = cpu_seconds(lambda: each(peer.predict_proba, pasts), repeats) / len(pasts)
    arrays = cpu_seconds(lambda: tree().update_many(flat)) / events
    call = cpu_seconds(lambda: each(tree().update, names)) / len(names)
    print(
        f"{name:20} by arrays {1e-6 / arrays:5.1f}M/s, {(fit + score) / arrays:6.1f}x vlmc learning and scoring;"
        f"  one a call {1e-6 / call:4.2f}M/s, {score / call:5.1f}x vlmc's scoring call"
    )


def memory() -> None:
    """100M events whose contexts keep changing, so that nodes must be freed and used again."""
    rng, tree = np.random.default_rng(0), SuffixTree(depth=DEPTH)
    for million in range(1, 101):
        tree.update_many(walk(rng, 200, 1_000_000) + million % 25 * 200)
        if million in (5, 25, 50, 75, 100):
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            print(f"{million:3}M events: {tree.nodes:,} nodes, peak {peak:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--memory", action="store_true")
    options = parser.parse_args()
    if options.memory:
        memory()
    else:
        for case in chain(public(options.data) if options.data else (), generated()):
            compare(*case)
