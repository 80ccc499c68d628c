"""This benchmark compares raw lines with Drain3's defaults, by speed from lines to alerts and by grouping accuracy.

python -m benchmarks.templates [--data DIR]

DIR holds Loghub's data: hdfs_raw/hdfs.log.gz, and loghub/*.csv.gz with the columns Content and EventId. Without it,
only generated lines are timed. offbeat's times are those of the `offbeat replay` command, which reads ahead on a
second core.
"""

import argparse
import csv
import gzip
import random
import re
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from drain3 import TemplateMiner
from drain3.template_miner_config import TemplateMinerConfig

from benchmarks.timing import cpu_seconds
from benchmarks.workloads import START, markov, shop
from offbeat.online.jit import Array
from offbeat.online.templates.mask import Masker
from offbeat.online.templates.miner import Templates

BLOCK, ORDER = r"blk_-?\d+", r"order-\d+"


def drained(lines: list[str]) -> TemplateMiner:
    miner = TemplateMiner(config=TemplateMinerConfig())
    for line in lines:
        miner.add_log_message(line)
    return miner


def command_seconds(*arguments: object) -> Array:
    """By the wall clock and of CPU: the less of two runs."""

    def once() -> tuple[float, float]:
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        command = [sys.executable, "-m", "offbeat.daemon.cli", *map(str, arguments)]
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.perf_counter() - start, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return np.minimum(once(), once())


def race(name: str, lines: list[str], key: str, copies: int = 1) -> None:
    """Each further copy of the lines has keys of its own. Drain3 is timed on the first 200,000 lines."""
    text, count = "".join(line + "\n" for line in lines), len(lines) * copies
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lines.log")
        path.write_text(lines[0])
        start_up = command_seconds("replay", path, "--key", f"re:{key}")
        with path.open("w") as file:
            file.writelines(re.sub(key, rf"\g<0>{copy or ''}", text) for copy in range(copies))
        whole = command_seconds("replay", path, "--key", f"re:{key}")
    sample = lines[:200_000]
    peer, (wall, cpu) = len(sample) / cpu_seconds(lambda: drained(sample), repeats=2), count / (whole - start_up)
    print(
        f"{name:20} {count:>10,} lines: {wall:9,.0f}/s, {wall / peer:4.1f}x Drain3's {peer:,.0f}/s"
        f" ({cpu / peer:.1f}x by CPU); {count / whole[0] / peer:4.1f}x with the {start_up[0]:.2f} s of start-up"
    )


def as_lines(events: Iterable[tuple[str, str]], padding: int = 0) -> list[str]:
    rng = random.Random(0)
    more = " ".join(f"field{chr(97 + number % 26)}={rng.getrandbits(32)}" for number in range(padding))
    return [
        f"{START + number / 100:.3f} INFO shop.Orders: {symbol} of {key} from 10.1.{rng.randrange(256)}.7 "
        f"took {rng.random():.3f} ms {more}"
        for number, (key, symbol) in enumerate(events)
    ]


def generated() -> Iterator[tuple[str, list[str], str, int]]:
    def word(number: int) -> str:
        return "z" + "".join(chr(103 + int(digit)) for digit in str(number))

    def walk(symbols: int, length: int, sessions: int, lanes: int = 200) -> Iterator[tuple[str, str]]:
        for batch in markov(symbols, length, sessions, lanes=lanes):
            for key, symbol in zip(batch.keys.codes.tolist(), batch.symbols.codes.tolist(), strict=True):
                # Messages that differ in one word would be merged into one template.
                yield f"order-{batch.keys.values[key][1:]}", " ".join(word(symbol * 4 + place) for place in range(4))

    orders = [(event.key, event.symbol) for event in shop(20_000, 0.001)[0]]
    for copies in (1, 10):
        yield "orders", as_lines(orders), ORDER, copies
    yield "long lines", as_lines(orders, 40), ORDER, 5
    yield "5,000 messages", as_lines(walk(5000, 30, 10_000)), ORDER, 5
    yield "1M short sessions", as_lines(walk(20, 3, 100_000)), ORDER, 10
    yield "one endless session", as_lines(walk(50, 0, 1000, lanes=1)) * 20, ORDER, 1


def accuracy(found: list[object], true: list[str]) -> float:
    """The share of lines whose group is exactly the true one."""

    def groups(labels: list) -> set[frozenset[int]]:
        rows = defaultdict(list)
        for row, label in enumerate(labels):
            rows[label].append(row)
        return set(map(frozenset, rows.values()))

    return sum(map(len, groups(found) & groups(true))) / len(true)


def grouping(path: Path) -> tuple[float, float]:
    with gzip.open(path, "rt", newline="") as file:
        lines, true = zip(*((row["Content"], row["EventId"]) for row in csv.DictReader(file)), strict=True)
    masked, templates = Masker()(lines), Templates()
    for _ in ("learn", "read"):
        ours: list[object] = []
        while len(ours) < len(lines):
            ours += templates.encode(masked[len(ours) :]).ids.tolist()
    miner = TemplateMiner(config=TemplateMinerConfig())
    return accuracy(ours, true), accuracy([miner.add_log_message(line)["cluster_id"] for line in lines], true)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    if data := parser.parse_args().data:
        scores = {path.name.split(".")[0]: grouping(path) for path in sorted(data.glob("loghub/*.csv.gz"))}
        scores["mean"] = tuple(sum(column) / len(column) for column in zip(*scores.values(), strict=True))
        for system, (ours, peer) in scores.items():
            print(f"{system:12} grouping accuracy {ours:.3f}, Drain3 {peer:.3f}")
        hdfs = gzip.decompress((data / "hdfs_raw/hdfs.log.gz").read_bytes()).decode().splitlines()
        for copies in (1, 10, 50):
            race("HDFS", hdfs, BLOCK, copies)
    for case in generated():
        race(*case)
