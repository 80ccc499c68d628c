"""The daemon on Mosquitto, with default settings and the journal on, beside plain aiomqtt consumers. Linux only.

    python -m benchmarks.mqtt [single lines columns latency idle] [--data DIR]

With a folder that holds hdfs/{train,normal,abnormal}.txt.gz, that log is published too, one event a message.
"""

import argparse
import gzip
import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import msgpack
import numpy as np

from benchmarks.timing import cpu_seconds
from offbeat.online import Batch, Engine
from tests import rig

WARM_UP = rig.lines(rig.orders(2000, prefix="warm")[0])


@contextmanager
def broker():
    with tempfile.TemporaryDirectory() as folder, rig.Mosquitto(folder) as mosquitto:
        yield mosquitto


@contextmanager
def daemon(*options, warm_up=WARM_UP):
    with broker() as mosquitto, rig.Daemon(mosquitto.config.parent, mosquitto.url, *options) as running:
        with rig.Firehose(mosquitto.port) as firehose:
            firehose.send([warm_up])
        running.reaches(1)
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


def daemon_rate(messages, events, *options, rate=None, **how):
    """Events for each CPU second, and for each second."""
    with daemon(*options, **how) as (running, port):
        before, cpu, start = running.status()["events"], running.cpu_seconds(), time.monotonic()
        publish(port, messages, rate)
        while running.status()["events"] < before + events:
            time.sleep(0.05)
        return events / (running.cpu_seconds() - cpu), events / (time.monotonic() - start)


def consumer_rate(work, messages, events, rate=None):
    with consumer(work, len(messages)) as (process, port):
        publish(port, messages, rate)
        return events / float(process.stdout.readline())


def compare(path, ours, peer, theirs):
    print(f"{path:<44}{ours:>12,.0f} events a CPU second; {peer} {theirs:,.0f}: {ours / theirs:.2f}x", flush=True)


def single():
    messages = rig.payloads(rig.orders(25_000)[0], 1)
    for label, some, rate in (("at once", messages, None), ("5,000 a second", messages[:30_000], 5000)):
        ours, _ = daemon_rate(some, len(some), rate=rate)
        compare(
            f"one JSON event a message, {label}", ours, "idle consumer", consumer_rate("idle", some, len(some), rate)
        )


def lines():
    events = rig.orders(200_000)[0]
    for size in (100, 2000):
        messages = rig.payloads(events, size)
        ours, theirs = daemon_rate(messages, len(events))[0], consumer_rate("loads", messages, len(events))
        compare(f"JSON Lines, {size:,} a message", ours, "json.loads", theirs)


def columns():
    def pack(events):
        return {name: [event[name] for event in events] for name in ("key", "symbol", "end")}

    def direct():
        engine = Engine()
        for batch in batches:
            engine.feed(batch)

    events = rig.orders(400_000)[0]
    tables = [pack(events[at : at + 10_000]) for at in range(0, len(events), 10_000)]
    batches = [Batch.of(table["key"], table["symbol"], ends=table["end"]) for table in tables]
    warm_up = msgpack.packb(pack(rig.orders(2000, prefix="warm")[0]))
    ours, _ = daemon_rate(list(map(msgpack.packb, tables)), len(events), "--format", "msgpack", warm_up=warm_up)
    compare("msgpack columns, 10,000 a message", ours, "the engine alone", len(events) / cpu_seconds(direct, 2))


def delays(port, background, rate, probes=300, seconds=6):
    """Milliseconds from publishing each faulty session to the first record about it on `alerts`."""
    sent, done = {}, 0
    with rig.Client(port, f"{rig.OUT}/alerts") as client, rig.Firehose(port) as firehose:
        start = time.monotonic()
        while (elapsed := time.monotonic() - start) < seconds:
            firehose.send(background[done : (done := int(elapsed * rate))])
            if len(sent) < elapsed / seconds * probes:
                steps = ["cart", "ship", "logout", "pay", "browse", "login"]
                random.Random(len(sent)).shuffle(steps)  # The same fault again and again would become a drift.
                sent[key := f"probe{len(sent)}"] = time.monotonic()
                firehose.send([rig.lines(rig.session(key, steps))])
            time.sleep(0.0005)
        time.sleep(0.5)
    heard = {
        json.loads(line)["key"]: each.timestamp for each in client.heard[::-1] for line in each.payload.splitlines()
    }
    return np.array([(heard[key] - sent[key]) * 1000 for key in sent if key in heard])


def latency():
    messages = rig.payloads(rig.orders(80_000)[0], 1)
    half = min(daemon_rate(messages[:150_000], 150_000)[1] / 2, len(messages) / 6)
    with consumer("echo", -1) as (_, port):
        echo = delays(port, [], 0)
    for rate in (1000, half):
        with daemon() as (_, port):
            ours = delays(port, messages, rate)
        (median, worst), bare = np.percentile(ours, [50, 99]), np.percentile(echo, 99)
        print(
            f"event to alert at {rate:,.0f} messages a second: median {median:.1f} ms, 99th percentile {worst:.1f} ms "
            f"of {len(ours)} alerts; a bare echo {bare:.1f} ms: {worst - bare:+.1f} ms"
        )


def idle():
    with daemon() as (running, _):
        before = running.cpu_seconds()
        time.sleep(20)
        print(f"idle: {(running.cpu_seconds() - before) / 20:.2%} of a core, {running.megabytes():.0f} MB")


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
    with broker() as mosquitto, rig.Client(mosquitto.port, f"{rig.OUT}/alerts") as client:
        running = rig.Daemon(mosquitto.config.parent, mosquitto.url)
        rig.offbeat("train", "-", "--state", running.state, input=history.decode(), check=True)
        with running:
            start, before = time.monotonic(), running.status()["events"]
            publish(mosquitto.port, messages)
            running.reaches(before + len(messages), 600)
            rate = len(messages) / (time.monotonic() - start)
            rig.until(lambda: len(client.records("alerts")) >= running.status()["alerts"])
    alerted = {alert["key"] for alert in client.records("alerts")}
    print(f"HDFS: {len(messages):,} messages at {rate:,.0f} a second")
    for name in ("abnormal", "normal"):
        keys = {key for key, _ in test if key.startswith(name)}
        print(f"  alerts on {len(keys & alerted):,} of {len(keys):,} {name} sessions")


PATHS = {path.__name__: path for path in (single, lines, columns, latency, idle)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="*")
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    for name in arguments.paths or [*PATHS, *["hdfs"] * bool(arguments.data)]:
        hdfs(arguments.data) if name == "hdfs" else PATHS[name]()
