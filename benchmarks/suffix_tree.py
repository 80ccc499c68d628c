"""The suffix tree beside vlmc (Rust), at depth 5.

python -m benchmarks.suffix_tree [--data DIR] [--memory]

offbeat scores, learns and forgets each symbol. vlmc learns them all, then scores each one. DIR holds
hdfs/normal.txt.gz and spice/*.train.gz; without it only generated streams are timed.
"""

import argparse
import gzip
import resource
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import vlmc

from benchmarks.timing import cpu_seconds
from offbeat.online import SuffixTree

DEPTH = 5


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
    yield "one endless session", [walk(rng, 50, 500_000).tolist()]
    yield "short sessions", walk(rng, 20, 600_000).reshape(-1, 3).tolist()
    yield "5,000 symbols", walk(rng, 5000, 50_000).reshape(-1, 50).tolist()


def compare(name: str, strings: list[list[int]]) -> None:
    flat = np.array([symbol for string in strings for symbol in (*string, -1)])
    names = [None if symbol < 0 else str(symbol) for symbol in flat.tolist()]
    histories = [string[max(0, i - DEPTH) : i] for string in strings for i in range(len(string))]
    # Its default prior rounds to 1 for a large alphabet, which it then refuses.
    size = int(flat.max()) + 1
    peer = vlmc.VLMC(alphabet_size=size, max_depth=DEPTH, beta=1 - 2.0 ** -min(size - 1, 40))

    def tree() -> SuffixTree:
        return SuffixTree(depth=DEPTH, window=len(flat) // 4)

    def each(call, arguments: list) -> None:
        for argument in arguments:
            call(argument)

    fit = cpu_seconds(lambda: peer.fit(strings))
    score = cpu_seconds(lambda: each(peer.predict_proba, histories))
    arrays = cpu_seconds(lambda: tree().update_many(flat))
    calls = cpu_seconds(lambda: each(tree().update, names))
    millions = len(histories) / 1e6
    print(
        f"{name:20} by arrays {millions / arrays:5.1f}M/s, {(fit + score) / arrays:6.1f}x vlmc learning and scoring;"
        f"  one a call {millions / calls:4.2f}M/s, {score / calls:5.1f}x vlmc's scoring call"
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
        for case in (*(public(options.data) if options.data else ()), *generated()):
            compare(*case)
