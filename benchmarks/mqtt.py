"""This benchmark runs the daemon on Mosquitto beside its peers, with default settings. It needs Linux.

    python -m benchmarks.mqtt [single lines columns latency compaction idle] [--quick] [--data DIR]

Each path takes a shop's orders at three sizes, and the other shapes of traffic.py at the middle one. --quick leaves out
all but the orders at that size. With a folder that holds hdfs/{train,normal,abnormal}.txt.gz, the path `hdfs` publishes
that log, one event a message.
"""

import argparse
import gzip
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import traffic
from benchmarks.latency import delays
from offbeat.online import Batch, Engine
from offbeat.online.batch import ARRIVAL
from tests import rig

WARM_UP = [rig.lines(rig.orders(2000, prefix="warm")[0])]


@contextmanager
def broker():
    with tempfile.TemporaryDirectory() as folder, rig.Mosquitto(folder) as mosquitto:
        yield mosquitto


@contextmanager
def daemon(*options, warm_up=WARM_UP):
    with broker() as mosquitto, rig.Daemon(mosquitto.config.parent, mosquitto.url, *options) as running:
        publish(mosquitto.port, warm_up)
        rig.until(lambda: running.status()["messages"] == len(warm_up) and running.status()["model_version"])
        time.sleep(1)
        yield running, mosquitto.port


@contextmanager
def consumer(work, count):
    with broker() as mosquitto:
        command = [sys.executable, "-m", "benchmarks.consumer", str(mosquitto.port), work, str(count)]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                process.stdout.readline()
                yield process, mosquitto.port
            finally:
                process.kill()


def publish(port, messages, rate=None):
    """At once, or evenly at `rate` messages a second."""
    with rig.Firehose(port) as firehose:
        start, sent = time.monotonic(), 0
        while sent < len(messages):
            due = int((time.monotonic() - start) * rate) if rate else len(messages)
            firehose.send(messages[sent:due])
            sent = due
            time.sleep(0.0005)


def daemon_seconds(warm_up, messages, *options, rate=None):
    """The CPU seconds and the seconds until all is scored and published."""
    with daemon(*options, warm_up=warm_up) as (running, port):
        cpu, start = running.cpu_seconds(), time.monotonic()
        publish(port, messages, rate)
        while (status := running.status())["messages"] < len(warm_up) + len(messages) or status["outbox_bytes"]:
            time.sleep(0.05)
        assert not status["rejected"], status
        return running.cpu_seconds() - cpu, time.monotonic() - start


def consumer_seconds(work, messages, rate=None):
    with consumer(work, len(messages)) as (process, port):
        publish(port, messages, rate)
        return float(process.stdout.readline())


def engine_seconds(tables):
    """On batches that are made beforehand, with arrival times as on a bus."""
    engine, seconds = Engine(), []
    for number, table in enumerate(tables):
        batch = Batch.of(table["key"], table["symbol"], times=[number / 100] * len(table["key"]), ends=table["end"])
        batch.flags[:] |= ARRIVAL
        start = time.process_time()
        engine.feed(batch)
        seconds.append(time.process_time() - start)
    return sum(seconds[1:])


def encoded(shape, events, encode):
    """The messages to warm up on, those to time, and how many events these hold."""
    (warm_up, _), *rest = ((encode(table), len(table["key"])) for table in traffic.tables(shape, events))
    return warm_up, [message for messages, _ in rest for message in messages], sum(count for _, count in rest)


def cases(events, quick):
    if quick:
        return [("orders", events)]
    others = [
        (shape, events // 3 if shape == "1 KB lines" else events) for shape in traffic.SHAPES if shape != "orders"
    ]
    return [("orders", events // 10), ("orders", events), ("orders", events * 10), *others]


def row(path, shape, events, ours, peer, theirs):
    print(
        f"{path:<31}{shape:<20}{events:>11,} events {events / ours:>10,.0f} a CPU second; "
        f"{peer} {events / theirs:>10,.0f} {theirs / ours:>6.2f}x",
        flush=True,
    )


def single(quick):
    for shape, size, rate in [*((*case, None) for case in cases(30_000, quick)), ("orders", 10_000, 5000)]:
        warm_up, messages, events = encoded(shape, size, partial(traffic.as_json, size=1))
        ours, theirs = daemon_seconds(warm_up, messages, rate=rate)[0], consumer_seconds("idle", messages, rate)
        row(f"one JSON event, {f'{rate:,}/s' if rate else 'at once'}", shape, events, ours, "idle consumer", theirs)


def lines(quick):
    for shape, size, each in [*((*case, 1000) for case in cases(500_000, quick)), ("orders", 500_000, 50)]:
        warm_up, messages, events = encoded(shape, size, partial(traffic.as_json, size=each))
        ours, theirs = daemon_seconds(warm_up, messages)[0], consumer_seconds("loads", messages)
        row(f"JSON Lines, {each:,} a message", shape, events, ours, "json.loads   ", theirs)


def columns(quick):
    for shape, size in cases(1_000_000, quick):
        warm_up, messages, events = encoded(shape, size, traffic.as_columns)
        ours = daemon_seconds(warm_up, messages, "--format", "msgpack")[0]
        row("msgpack columns", shape, events, ours, "engine alone ", engine_seconds(traffic.tables(shape, size)))


def spread(milliseconds):
    median, high, most = np.percentile(milliseconds, [50, 99, 100])
    return f"median {median:.1f} ms, 99th percentile {high:.1f} ms, most {most:.1f} ms of {len(milliseconds):,}"


def latency(_quick):
    """Full load is the most messages a second that get through the broker and the daemon on this machine."""
    seconds, encode = 8, partial(traffic.as_json, size=1)
    warm_up, messages, events = encoded("orders", 200_000, encode)
    half = events / daemon_seconds(warm_up, messages)[1] / 2
    with consumer("echo", -1) as (_, port):
        echo = delays(port, "alerts", [], 0, seconds, 50 * seconds)
    print(f"a bare echo, with no other load: {spread(echo)}")
    for name, rate in (("a light load", 1000), ("half load", half)):
        warm_up, messages, _ = encoded("orders", int(rate * seconds) + traffic.ROWS, encode)
        with daemon(warm_up=warm_up) as (_, port):
            ours = delays(port, "alerts", messages, rate, seconds, min(50, int(rate) // 100) * seconds)
        more = np.percentile(ours, 99) - np.percentile(echo, 99)
        print(f"event to alert at {name}, {rate:,.0f} messages a second: {spread(ours)}: {more:+.1f} ms", flush=True)


def compaction(quick):
    """A stream's first seconds, when it compacts most often, at 50,000 events a second."""
    seconds = 8
    for shape in ["orders"] if quick else ["orders", "5,000 symbols"]:
        warm_up, messages, _ = encoded(shape, 50_000 * seconds, partial(traffic.as_json, size=50))
        highs = []
        for algorithm in ("pdfa", "none"):
            with daemon("--algorithm", algorithm, warm_up=warm_up) as (_, port):
                ours = delays(port, "scores", messages, 1000, seconds, 50 * seconds)
            highs.append(np.percentile(ours, 99))
            print(f"event to score, {shape}, --algorithm {algorithm}: {spread(ours)}")
        print(f"compaction adds {highs[0] - highs[1]:+.1f} ms to the 99th percentile", flush=True)


def idle(_quick):
    with daemon() as (running, _):
        before, seconds = running.cpu_seconds(), 15
        time.sleep(seconds)
        print(f"idle: {(running.cpu_seconds() - before) / seconds:.2%} of a core, {running.megabytes():.0f} MB")


def hdfs(data):
    def read(name):
        return [
            line.split() for line in gzip.decompress((data / f"hdfs/{name}.txt.gz").read_bytes()).decode().splitlines()
        ]

    def events(sessions):
        return [event for key, steps in sessions for event in rig.session(key, steps)]

    test = [(f"{name}-{number}", steps) for name in ("normal", "abnormal") for number, steps in enumerate(read(name))]
    random.Random(0).shuffle(test)
    history = rig.lines(events((f"train-{number}", steps) for number, steps in enumerate(read("train"))))
    messages = rig.payloads(events(test), 1)
    with broker() as mosquitto, rig.Client(mosquitto.port) as client:
        running = rig.Daemon(mosquitto.config.parent, mosquitto.url)
        rig.offbeat("train", "-", "--state", running.state, input=history.decode(), check=True)
        with running:
            start, cpu, before = time.monotonic(), running.cpu_seconds(), running.status()["events"]
            publish(mosquitto.port, messages)
            running.reaches(before + len(messages), 600)
            seconds, cpu = time.monotonic() - start, running.cpu_seconds() - cpu
            rig.until(lambda: len(client.ended()) == len(test))
    alerted = {alert["key"] for alert in client.records("alerts")}
    anomalous = {score["key"] for score in client.records("scores") if score["anomalous"]}
    incidents = {record["id"] for record in client.records("incidents")}
    count = len(messages)
    print(f"HDFS: {count:,} messages, {count / seconds:,.0f} a second, {count / cpu:,.0f} a CPU second")
    print(f"  incidents and drift notices: {len(incidents)}")
    for name in ("abnormal", "normal"):
        keys = {key for key, _ in test if key.startswith(name)}
        print(
            f"  of {len(keys):,} {name} sessions, {len(keys & anomalous):,} anomalous, {len(keys & alerted):,} alerted"
        )


PATHS = {path.__name__: path for path in (single, lines, columns, latency, compaction, idle)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    for name in arguments.paths or [*PATHS, *["hdfs"] * bool(arguments.data)]:
        hdfs(arguments.data) if name == "hdfs" else PATHS[name](arguments.quick)
