"""Real brokers, real daemons and plain MQTT clients, all on loopback. The tests and the benchmarks share them."""

import getpass
import json
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

import paho.mqtt.client as mqtt

from offbeat.daemon.bus.embedded import free_port

HOST = "127.0.0.1"
MOSQUITTO = shutil.which("mosquitto", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")
OFFBEAT = [sys.executable, "-m", "offbeat.daemon.cli"]
IN, OUT = "offbeat/in/shop", "offbeat/out/default"
PATIENCE = 90
"""Seconds to wait for what usually takes one, so that a loaded machine fails no test."""
COMPILING = 240
"""Seconds to allow a start that may have to compile."""


def until(condition, seconds=PATIENCE):
    """The first true value of `condition`."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := condition():
                return value
        time.sleep(0.02)
    raise TimeoutError(f"waited {seconds} s in vain")


def offbeat(*arguments, **options):
    """The note about compilation is left out, because it depends on which tests have run before."""
    done = subprocess.run([*OFFBEAT, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    done.stderr = re.sub("offbeat: compiling for this machine.*\n", "", done.stderr)
    return done


def request(port, path, body=None, **headers):
    connection = HTTPConnection(HOST, port, timeout=30)
    try:
        connection.request("GET" if body is None else "POST", path, body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def lines(records):
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def orders(count, seed=0, prefix="order", at_once=50, most=4):
    """The interleaved events of `count` whole sessions, and each one's length."""
    rng, waiting, events, lengths = random.Random(seed), [], [], {}
    while waiting or len(lengths) < count:
        while len(waiting) < at_once and len(lengths) < count:
            steps = ["login", *["browse"] * rng.randint(1, most), "cart", "pay", "ship", "logout"]
            lengths[key := f"{prefix}{len(lengths)}"] = len(steps)
            waiting.append(session(key, steps))
        chosen = rng.randrange(len(waiting))
        events.append(waiting[chosen].pop(0))
        if not waiting[chosen]:
            del waiting[chosen]
    return events, lengths


def session(key, steps):
    return [{"key": key, "symbol": step, "end": at == len(steps)} for at, step in enumerate(steps, 1)]


def fault(key):
    return session(key, ["login", "browse", "cart", "ship", "pay", "logout"])


def payloads(events, size):
    return [lines(events[at : at + size]) for at in range(0, len(events), size)]


class Process:
    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()

    def kill(self):
        self.process.kill()
        self.process.wait()

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def cpu_seconds(self):
        return time.clock_gettime(~self.process.pid << 3 | 2)  # Linux's id for a process's CPU clock.

    def megabytes(self, field="VmRSS"):
        """Resident memory now or, with VmHWM, at its peak."""
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024


class Mosquitto(Process):
    def __init__(self, folder, *settings):
        self.port, self.config = free_port(HOST), Path(folder) / "mosquitto.conf"
        self.url = f"mqtt://{HOST}:{self.port}"
        usual = [f"listener {self.port} {HOST}", f"user {getpass.getuser()}", "log_dest none", "allow_anonymous true"]
        self.config.write_text(
            "\n".join([*usual, "max_queued_messages 100000000", "set_tcp_nodelay true", *settings, ""])
        )

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self.config])
        until(lambda: socket.create_connection((HOST, self.port)).close() is None)
        return self


class Daemon(Process):
    def __init__(self, folder, broker, *options, program=OFFBEAT, env=None):
        self.state, self._log = Path(folder) / "state", Path(folder) / "daemon.log"
        self.port, self.program, self.env = free_port(HOST), program, env or {}
        self.options = ["--broker", broker, "--state", self.state, "--http", f"{HOST}:{self.port}", *options]

    def spawn(self):
        command = [*self.program, "run", *map(str, self.options)]
        self.process = subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | self.env)
        # Through a pipe, so that the log goes on when a test forbids the daemon to write to files.
        self._copier = threading.Thread(target=self._copy_log, args=[self.process.stderr], daemon=True)
        self._copier.start()
        return self

    def _copy_log(self, pipe):
        with pipe, self._log.open("ab", buffering=0) as file:
            file.writelines(pipe)

    def start(self):
        self.spawn()
        try:
            until(lambda: self.process.poll() is not None or self.request("/readyz")[0] == 200, COMPILING)
            assert self.process.poll() is None, self.log
        except BaseException:
            self.kill()
            raise
        return self

    @property
    def log(self):
        if self.process.poll() is not None:
            self._copier.join(5)
        return self._log.read_text()

    def request(self, path, body=None, **headers):
        return request(self.port, path, body, **headers)

    def status(self, stream=0):
        return json.loads(self.request("/api/streams")[1])[stream]

    def reaches(self, events, seconds=PATIENCE):
        """Waits for at least that many events, and returns how many there are."""
        until(lambda: self.status()["events"] >= events, seconds)
        return self.status()["events"]

    def control(self, *arguments):
        return offbeat(*arguments, "--state", self.state)


class Client:
    """Publishes at QoS 1 and keeps what it hears. It has a persistent session, and reconnects."""

    def __init__(self, port, topic="offbeat/out/#"):
        self.heard, subscribed = [], threading.Event()
        name = f"test-{random.SystemRandom().getrandbits(48)}"
        self.paho = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, name, clean_session=False)
        self.paho.on_message = lambda _client, _data, message: self.heard.append(message)
        self.paho.on_connect = lambda client, *_: client.subscribe(topic, 1)
        self.paho.on_subscribe = lambda *_: subscribed.set()
        self.paho.reconnect_delay_set(0.05, 0.1)
        self.paho.connect(HOST, port)
        self.paho.loop_start()
        assert subscribed.wait(30)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.paho.disconnect()
        self.paho.loop_stop()

    def send(self, *messages, topic=IN, retain=False):
        for sent in [self.paho.publish(topic, message, 1, retain) for message in messages]:
            sent.wait_for_publish(30)

    def records(self, channel, out=OUT):
        found = [message.payload for message in list(self.heard) if message.topic == f"{out}/{channel}"]
        return [json.loads(line) for payload in found for line in payload.splitlines()]

    def ended(self):
        """Every distinct (key, length) that a session has ended with."""
        return {(each["key"], each["events"]) for each in self.records("scores") if each.get("ended")}


def packet(payload, number=0, topic=IN, *, first=None, properties=b""):
    """A PUBLISH packet: at QoS 1 if it has a number, else at QoS 0."""
    body = len(topic.encode()).to_bytes(2) + topic.encode() + (number.to_bytes(2) if number else b"")
    body += properties + payload
    length, rest = [], len(body)
    while rest > 127:
        length.append(rest & 127 | 128)
        rest >>= 7
    return bytes([first or (0x32 if number else 0x30), *length, rest]) + body


class Firehose:
    """A publisher far faster than a client library, so that the daemon is what gets measured."""

    def __init__(self, port):
        self.socket = socket.create_connection((HOST, port))
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.sendall(b"\x10\x0c\x00\x04MQTT\x04\x02\x00\x00\x00\x00")
        assert self.socket.recv(4) == b"\x20\x02\x00\x00"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, messages, *, qos=1, topic=IN):
        """At QoS 1, returns once the broker has acknowledged them all."""
        for at in range(0, len(messages), 500):
            some = messages[at : at + 500]
            self.socket.sendall(b"".join(packet(each, qos and n, topic) for n, each in enumerate(some, 1)))
            if qos:
                assert len(self.socket.recv(4 * len(some), socket.MSG_WAITALL)) == 4 * len(some)
