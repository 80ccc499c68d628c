"""This test kills the daemon again and again under load, and audits it against what was sent. It needs Linux.

    python -m benchmarks.soak [--kills 200] [--rate 5000] [--sessions 1000000] [kills] [sessions]

Events have no id and travel one to a message, so only MQTT's own marks tell a redelivery from a look-alike.
"""

import argparse
import random
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress

import msgspec
import numpy as np

from benchmarks.mqtt import daemon as warm_daemon
from benchmarks.mqtt import publish
from offbeat.online.records import SessionScore
from tests import rig

_decode = msgspec.json.Decoder(SessionScore).decode_lines


def load(port, rate, ledger, stop):
    """Whole sessions until `stop`, each entered in the ledger."""
    while not stop.is_set():
        events, lengths = rig.orders(500, seed=len(ledger), prefix=f"{len(ledger)}-")
        ledger.update(lengths)
        publish(port, rig.payloads(events, 1), rate)


def disk_megabytes(folder):
    total = 0
    for path in folder.rglob("*"):
        with suppress(FileNotFoundError):
            total += path.stat().st_size
    return total / 2**20


def torment(daemon, kills):
    """For each kill: seconds to readiness, megabytes in memory and on disk before it, and CPU seconds to readiness."""
    rng, samples = random.Random(0), []
    for number in range(kills):
        time.sleep(rng.uniform(0, 1.2))
        sizes = daemon.megabytes(), disk_megabytes(daemon.state)
        daemon.kill()
        if number % 10 == 9:  # Some kills strike during start-up and recovery.
            daemon.spawn()
            time.sleep(rng.uniform(0.3, 1.5))
            daemon.kill()
        start = time.monotonic()
        daemon.start()
        samples.append((time.monotonic() - start, *sizes, daemon.cpu_seconds()))
    return np.array(samples)


def kills(arguments):
    ledger, stop, ends = {}, threading.Event(), set()
    with (
        tempfile.TemporaryDirectory() as folder,
        rig.Mosquitto(folder) as broker,
        rig.Client(broker.port, f"{rig.OUT}/scores") as client,
        rig.Daemon(folder, broker.url) as daemon,
    ):
        client.paho.on_message = lambda _client, _data, message: ends.update(
            (score.id, score.key, score.events) for score in _decode(message.payload) if score.ended
        )
        loader = threading.Thread(target=load, args=[broker.port, arguments.rate, ledger, stop])
        loader.start()
        try:
            samples = torment(daemon, arguments.kills)
        finally:
            stop.set()
            loader.join()
        with suppress(TimeoutError):
            rig.until(lambda: len(ends) >= len(ledger), 120)
        applied = daemon.status()["events"]
    scored = Counter()
    for _, key, events in ends:
        scored[key] += events
    lost, doubled, sent = (Counter(ledger) - scored).total(), (scored - Counter(ledger)).total(), sum(ledger.values())
    print(f"{arguments.kills} kills: {sent:,} events sent, {applied:,} applied, {lost} lost, {doubled} doubled")
    for unit, column in (("seconds", 0), ("CPU seconds", 3)):
        print(
            f"{unit} until ready again: median {np.median(samples[:, column]):.1f}, most {samples[:, column].max():.1f}"
        )
    for name, column in (("memory", 1), ("disk", 2)):
        peaks = " ".join(f"{fifth.max():.0f}" for fifth in np.array_split(samples[:, column], 5))
        print(f"peak {name} in each fifth of the run, MB: {peaks}")
    return lost == doubled == 0 and applied == sent


def sessions(arguments):
    with warm_daemon() as (daemon, port):
        before = daemon.status()["events"]
        for symbol in ("login", "browse", "cart"):
            events = [{"key": f"customer-{number:012}", "symbol": symbol} for number in range(arguments.sessions)]
            publish(port, rig.payloads(events, 1000))
        daemon.reaches(before + 3 * arguments.sessions, 600)
        time.sleep(10)  # For a checkpoint, which copies them all.
        count, now, peak = daemon.status()["open_sessions"], daemon.megabytes(), daemon.megabytes("VmHWM")
        daemon.kill()
        start = time.monotonic()
        daemon.start()
        print(
            f"{count:,} open sessions: {now:.0f} MB, at the peak {peak:.0f} MB; after a kill, ready again in "
            f"{time.monotonic() - start:.1f} s with a peak of {daemon.megabytes('VmHWM'):.0f} MB"
        )
        return daemon.status()["open_sessions"] == count == arguments.sessions


PARTS = {"kills": kills, "sessions": sessions}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*")
    for option, default in (("--kills", 200), ("--rate", 5000), ("--sessions", 1_000_000)):
        parser.add_argument(option, type=int, default=default)
    given = parser.parse_args()
    sys.exit(not all([PARTS[name](given) for name in given.parts or PARTS]))  # noqa: C419
