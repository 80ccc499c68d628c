"""Raw lines beside Drain3 with its defaults: speed from lines to alerts, and grouping accuracy.

python -m benchmarks.templates [--data DIR]

DIR holds Loghub's data: hdfs_raw/hdfs.log.gz, and loghub/*.csv.gz with the columns Content and EventId. Without it,
only generated lines are timed. offbeat's times are the CPU seconds of the `offbeat replay` command.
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
from collections import defaultdict
from pathlib import Path

from drain3 import TemplateMiner
from drain3.template_miner_config import TemplateMinerConfig

from benchmarks.timing import cpu_seconds
from benchmarks.workloads import shop
from offbeat.online.templates.mask import Masker
from offbeat.online.templates.miner import Templates

BLOCK, ORDER = r"blk_-?\d+", r"order-\d+"


def drained(lines: list[str]) -> TemplateMiner:
    miner = TemplateMiner(config=TemplateMinerConfig())
    for line in lines:
        miner.add_log_message(line)
    return miner


def command_seconds(*arguments: object) -> float:
    def once() -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-m", "offbeat.daemon.cli", *map(str, arguments)]
        subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    return min(once(), once())


def race(name: str, lines: list[str], key: str, copies: int = 1) -> None:
    """Each further copy of the lines has keys of its own."""
    text, count = "".join(line + "\n" for line in lines), len(lines) * copies
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "lines.log")
        path.write_text(lines[0])
        start_up = command_seconds("replay", path, "--key", f"re:{key}")
        with path.open("w") as file:
            file.writelines(re.sub(key, rf"\g<0>{copy or ''}", text) for copy in range(copies))
        whole = command_seconds("replay", path, "--key", f"re:{key}")
    peer, ours = len(lines) / cpu_seconds(lambda: drained(lines), repeats=1), count / (whole - start_up)
    print(
        f"{name:12} {count:>10,} lines: {ours:9,.0f}/s, {ours / peer:4.1f}x Drain3's {peer:,.0f}/s;"
        f" {count / whole / peer:4.1f}x with the {start_up:.1f} s of start-up"
    )


def generated(padding: int) -> list[str]:
    rng = random.Random(0)
    more = " ".join(f"field{chr(97 + number % 26)}={rng.getrandbits(32)}" for number in range(padding))
    return [
        f"{event.time:.3f} INFO shop.Orders: step {event.symbol} of {event.key} from 10.1.{rng.randrange(256)}.7 "
        f"took {rng.random():.3f} ms {more}"
        for event in shop(100_000 // (1 + padding // 4), 0.001)[0]
    ]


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
        race("HDFS", hdfs, BLOCK)
        race("HDFS x10", hdfs, BLOCK, 10)
    race("shop", generated(0), ORDER)
    race("long lines", generated(40), ORDER)
