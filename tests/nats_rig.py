"""Real NATS servers, workers on them and a plain client, all on loopback. The tests and the benchmarks share them."""

import asyncio
import base64
import json
import os
import shutil
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import nats
import nats.errors

from offbeat.daemon.bus.embedded import free_port
from tests import rig
from tests.rig import HOST, until

NATS_SERVER = shutil.which("nats-server", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/usr/local/sbin")
IN = "offbeat.in.shop"
SECRET = {"OFFBEAT_SECRET": "only for these tests"}
PATIENCE = 90


class Server(rig.Process):
    def __init__(self, folder, *settings, name="nats"):
        self.port, self.config = free_port(HOST), Path(folder) / f"{name}.conf"
        self.url, self.store = f"nats://{HOST}:{self.port}", Path(folder) / name
        usual = [f"server_name: {name}", f"listen: {HOST}:{self.port}", f'log_file: "{self.store}.log"']
        self.config.write_text("\n".join([*usual, f'jetstream {{ store_dir: "{self.store}" }}', *settings, ""]))

    def start(self):
        self.process = subprocess.Popen([NATS_SERVER, "-c", self.config])
        until(lambda: self.process.poll() is not None or socket.create_connection((HOST, self.port)).close() is None)
        assert self.process.poll() is None
        return self


def cluster(folder, size=3):
    ports = [free_port(HOST) for _ in range(size)]
    routes = ", ".join(f"nats://{HOST}:{port}" for port in ports)
    settings = (f"cluster {{ name: test, listen: {HOST}:{port}, routes: [{routes}] }}" for port in ports)
    return [Server(folder, setting, name=f"nats{number}") for number, setting in enumerate(settings)]


class Team(ExitStack):
    """The workers of one stream. They start side by side."""

    def __init__(self, folder, urls, count, *options, env=SECRET, program=rig.OFFBEAT):
        super().__init__()
        self.workers = []
        for number in range(count):
            (home := Path(folder) / f"worker{number}").mkdir(parents=True, exist_ok=True)
            url = urls if isinstance(urls, str) else urls[number % len(urls)]
            self.workers.append(
                rig.Daemon(home, url, "--worker", f"{number}/{count}", *options, program=program, env=env)
            )

    def __enter__(self):
        try:
            for worker in self.workers:
                self.callback(worker.spawn().kill)
            for worker in self.workers:
                ready(worker)
        except BaseException:
            self.close()
            raise
        return self

    def __getitem__(self, number):
        return self.workers[number]

    def total(self, field="events"):
        return sum(worker.status()[field] for worker in self.workers)

    def reaches(self, events, seconds=PATIENCE):
        """Waits for at least that many events, and returns how many there are."""
        until(lambda: self.total() >= events, seconds)
        return self.total()

    def signal(self, number):
        for worker in self.workers:
            worker.process.send_signal(number)

    def stop(self):
        self.signal(signal.SIGTERM)
        return [worker.process.wait(60) for worker in self.workers]


def ready(worker):
    until(lambda: worker.process.poll() is not None or worker.request("/readyz")[0] == 200, rig.COMPILING)
    assert worker.process.poll() is None, worker.log
    return worker


class Client:
    """Publishes with JetStream's confirmation, and reads back what the streams hold."""

    def __init__(self, *urls, **login):
        self._loop, self._sent, self._read = asyncio.new_event_loop(), 0, {}
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

        async def quiet(_error):
            pass

        options = {"error_cb": quiet, "max_reconnect_attempts": -1, "reconnect_time_wait": 0.2, **login}
        self.nats = self.run(nats.connect(list(urls), **options))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(nats.errors.Error, OSError):
            self.run(self.nats.close())
        self._loop.call_soon_threadsafe(self._loop.stop)

    def run(self, work):
        return asyncio.run_coroutine_threadsafe(work, self._loop).result(PATIENCE)

    def request(self, subject, data=b"", headers=None):
        """Tries until JetStream answers with something other than that it is not ready."""

        async def insist():
            while True:
                with suppress(nats.errors.Error):
                    answer = json.loads((await self.nats.request(subject, data, 2, headers=headers)).data)
                    if answer.get("error", {}).get("code") != 503:
                        return answer
                await asyncio.sleep(0.05)

        return self.run(insist())

    def api(self, what, **body):
        return self.request(f"$JS.API.{what}", json.dumps(body).encode() if body else b"")

    def send(self, *messages, subject=IN):
        """Each is stored once, even if it has to be sent again."""
        for message in messages:
            self._sent += 1
            assert "error" not in self.request(subject, message, {"Nats-Msg-Id": f"{id(self)}-{self._sent}"})

    def pour(self, messages, subject=IN):
        """Far faster: only every so often does it wait for a confirmation."""

        async def some(batch):
            for message in batch[:-1]:
                await self.nats.publish(subject, message)
            await self.nats.request(subject, batch[-1], PATIENCE)

        size = max(1, min(2000, 2_000_000 // max(map(len, messages), default=1)))
        for at in range(0, len(messages), size):
            self.run(some(messages[at : at + size]))

    def stored(self, stream, subject):
        """Every payload that the stream has been seen to hold under the subject."""
        found = self._read.setdefault((stream, subject), {})
        while message := self.api(f"STREAM.MSG.GET.{stream}", seq=max(found, default=0) + 1, next_by_subj=subject).get(
            "message"
        ):
            found[message["seq"]] = base64.b64decode(message.get("data", ""))
        return list(found.values())

    def records(self, channel, name="default"):
        stream = f"offbeat-{name}-{'scores' if channel == 'scores' else 'alerts'}"
        payloads = self.stored(stream, f"offbeat.out.{name}.{channel}")
        return [json.loads(line) for payload in payloads for line in payload.splitlines()]

    def ended(self, name="default"):
        """Every distinct (key, length) that a session has ended with."""
        return {(each["key"], each["events"]) for each in self.records("scores", name) if each.get("ended")}

    def hears_ends(self, lengths, name="default"):
        """Waits until each of the sessions has ended, and returns the lengths that they ended with."""
        until(lambda: {key for key, _ in self.ended(name)} >= set(lengths), PATIENCE)
        return {(key, length) for key, length in self.ended(name) if key in lengths}
