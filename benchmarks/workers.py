"""This benchmark runs workers on a real NATS server, with default settings. It needs Linux.

    python -m benchmarks.workers [cpu] [latency] [detection --data DIR] [--runs N] [--quick]

cpu        the CPU time that 1, 2 and 4 workers spend on an event, and the server beside them. Every process shares
           this machine's cores, so it says nothing about how the rate would grow with more machines
latency    from publishing a session to reading its score, on a quiet stream
detection  F1 on raw HDFS with 1 and 4 workers. DIR holds hdfs_raw/ with hdfs.log.gz and labels.csv.gz
"""

import argparse
import gzip
import queue
import random
import re
import signal
import statistics
import tempfile
import time
import zlib
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from benchmarks import traffic
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message, Reader
from tests import nats_rig, rig

COUNTS = (1, 2, 4)
STEADY = 100_000
LAPS = 12
"""The same sessions come this many times, so that a worker's first steps are a small part of its work."""
BLOCK = re.compile(r"blk_-?\d+")


@contextmanager
def site(workers, *options, history=None, program=rig.OFFBEAT):
    with tempfile.TemporaryDirectory() as folder, nats_rig.Server(folder) as server:
        if history:
            (file := Path(folder) / "history.jsonl").write_bytes(rig.lines(history))
            trained = rig.offbeat("train", file, "--state", Path(folder) / "worker0/state", "--complete", *options)
            assert trained.returncode == 0, trained.stderr
        team = nats_rig.Team(folder, server.url, workers, *options, program=program)
        with nats_rig.Client(server.url) as client, team:
            yield server, client, team


def as_text(table):
    lines = [
        f"2026-03-01 10:00:{row % 60:02} INFO shop: {key} went on to {symbol} from 10.0.{row % 250}.7 in {row} ms"
        for row, (key, symbol) in enumerate(zip(table["key"], table["symbol"], strict=True))
    ]
    return ["\n".join(lines[at : at + 1000]).encode() for at in range(0, len(lines), 1000)]


def workloads(quick):
    """Each one's shape, events, form as messages, and options."""
    last = Message("a", as_text({"key": ["order1-1"], "symbol": ["logout"]})[0], 0, False)
    ending = Reader(InputOptions(format="text"), print).messages([last]).symbols.text(0)
    text = "--format", "text", "--key", r"re:order\d+-\d+", "--end", ending
    yield "JSON Lines, 1,000 a message", "orders", 1_500_000, lambda table: traffic.as_json(table, 1000), ()
    if not quick:
        yield "JSON, 1 a message", "orders", 60_000, lambda table: traffic.as_json(table, 1), ()
        yield "msgpack columns", "orders", 1_500_000, traffic.as_columns, ("--format", "msgpack")
        yield "raw lines, 1,000 a message", "orders", 1_500_000, as_text, text
        yield "JSON Lines, 5,000 symbols", "5,000 symbols", 1_000_000, lambda table: traffic.as_json(table, 1000), ()


def stored_bytes(client, stream):
    return client.api(f"STREAM.INFO.{stream}")["state"]["bytes"]


def spend(workers, tables, options, rate=None, program=rig.OFFBEAT):
    """Microseconds an event in the workers and in the server, and the bytes an event that were written to the logs.

    With no `rate`, all input is waiting when the workers get to it, so that each number of them works at capacity.
    The server's time then leaves out storing the input, which is the last figure.
    """
    with site(workers, *options, program=program) as (server, client, team):

        def clocks():
            own = sum(worker.cpu_seconds() for worker in team.workers)
            return np.array([own, server.cpu_seconds(), stored_bytes(client, "offbeat-default-log") / 1e6])

        def work(some):
            count, messages = sum(count for count, _ in some), [each for _, table in some for each in table]
            events, first = team.total() + count, clocks()
            if rate:
                start, due = clocks(), time.monotonic()
                for message in messages:
                    time.sleep(max((due := due + count / len(messages) / rate) - time.monotonic(), 0))
                    client.pour([message])
            else:
                team.signal(signal.SIGSTOP)
                client.pour(messages)
                start = clocks()
                team.signal(signal.SIGCONT)
            while team.total() < events or team.total("outbox_bytes"):
                time.sleep(0.25)  # Asking costs the workers something too.
            assert team.total() == events
            return 1e6 * np.append(clocks() - start, start[1] - first[1]) / count

        work(tables[: len(tables) // 6])
        time.sleep(3)
        return work(tables[len(tables) // 6 :])


def compare(title, runs, *how):
    """The runs take turns, and the cheapest of each counts: other work on the machine only ever adds."""
    print(title, flush=True)
    rounds = [[spend(workers, *how) for workers in COUNTS] for _ in range(runs)]
    costs = np.min(rounds, axis=0)
    for workers, (own, server, logged, storing) in zip(COUNTS, costs, strict=True):
        ratios = f"{own / costs[0, 0]:.2f}x, with the server {(own + server) / costs[0, :2].sum():.2f}x"
        print(f"  {workers}: {own:.2f} µs, server {server:.2f} + {storing:.2f} µs ({ratios}); log {logged:.0f} bytes")


def cpu(runs, quick):
    for number, (name, shape, events, form, options) in enumerate(workloads(quick)):
        tables = [(len(table["key"]), form(table)) for table in traffic.tables(shape, events)] * LAPS
        size = sum(len(message) for _, messages in tables for message in messages) / sum(n for n, _ in tables)
        compare(f"{name} ({size:.0f} bytes an event)", runs, tables, options)
        if number == 0 and not quick:
            compare(f"the same at a steady {STEADY:,} events a second", 1, tables[:120], options, STEADY)


def latency():
    for workers in COUNTS:
        with site(workers) as (_, client, team):
            heard, delays = queue.Queue(), []

            async def on_scores(_message, heard=heard):
                heard.put(time.perf_counter())

            client.run(client.nats.subscribe("offbeat.out.default.scores", cb=on_scores))
            for number in range(200):
                started = time.perf_counter()
                client.send(rig.lines(rig.session(f"order{number}", ["login", "pay", "logout"])))
                delays.append(1000 * (heard.get(timeout=30) - started))
                time.sleep(random.uniform(0.03, 0.06))
            before = sum(worker.cpu_seconds() for worker in team.workers)
            time.sleep(10)
            idle = (sum(worker.cpu_seconds() for worker in team.workers) - before) / 10 / workers
            print(f"{workers}: median {statistics.median(delays):.0f} ms, p99 {sorted(delays)[-2]:.0f} ms", end="")
            print(f"; an idle worker takes {idle:.1%} of a core and {team[0].megabytes():.0f} MB", flush=True)


def f1(workers, history, records, abnormal, seed):
    """The log has no end marks, so each block is ended after the last line, as `--complete` ends it, in an
    order that the seed decides."""
    keys = list(dict.fromkeys(record["key"] for record in records))
    random.Random(seed).shuffle(keys)
    with site(workers, "--text", "line", history=history) as (_, client, team):
        events = team.total() + len(records)
        for message in rig.payloads(records, 500) + rig.payloads([{"key": key, "end": True} for key in keys], 50):
            client.send(message)
        client.hears_ends(dict.fromkeys(keys))
        assert team.reaches(events) == events
        flagged = {score["key"] for score in client.records("scores") if score["ended"] and score["anomalous"]}
    faults = abnormal & set(keys)
    return 200 * len(flagged & faults) / (len(flagged) + len(faults))


def detection(data, runs, quick):
    with gzip.open(data / "hdfs_raw/labels.csv.gz", "rt") as rows:
        abnormal = {row.split(",")[0] for row in rows if row.strip().endswith("Anomaly")}
    with gzip.open(data / "hdfs_raw/hdfs.log.gz", "rt") as rows:
        lines = rows.read().splitlines()
    for timed in (False, True)[: 1 if quick else 2]:
        # Without its own times, every line is given the same, or else the benchmark's pace would be evidence.
        times = [_time_of(line if timed else lines[0]) for line in lines]
        log = [{"key": BLOCK.search(line)[0], "line": line, "time": at} for line, at in zip(lines, times, strict=True)]
        known = [record for record in log if zlib.crc32(record["key"].encode()) % 2]
        history = [record for record in known if record["key"] not in abnormal]
        rest = [record for record in log if not zlib.crc32(record["key"].encode()) % 2]
        for name, *split in (("trained on half", history, rest), ("cold start", None, log)):
            print(f"{name}, {'with' if timed else 'without'} the log's times")
            for workers in (1, 4):
                scores = [f1(workers, *split, abnormal, seed) for seed in range(runs)]
                print(f"  {workers}: F1 {', '.join(f'{score:.2f}' for score in scores)}", flush=True)


def _time_of(line):
    day, clock = line[:6], line[7:13]
    return datetime.fromisoformat(f"20{day}T{clock}").replace(tzinfo=UTC).timestamp()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--quick", action="store_true", help="only the first workload of each part")
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    parts = {"cpu": lambda: cpu(given.runs, given.quick), "latency": latency}
    parts |= {"detection": lambda: detection(given.data, given.runs, given.quick)} if given.data else {}
    if unknown := set(given.parts) - set(parts):
        parser.error(f"{unknown.pop()}: choose from cpu, latency and, with --data, detection")
    for part in given.parts or parts:
        parts[part]()


if __name__ == "__main__":
    main()
