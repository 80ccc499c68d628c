import json
import subprocess
from contextlib import contextmanager

import msgpack
import pytest

from offbeat.daemon.read import files
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.payloads import payloads
from tests import rig
from tests.daemon.read.reading import from_bus, from_file, jsonl

RECORDS = [{"key": f"k{number % 3}", "symbol": f"s{number}"} for number in range(40)]
FILES = {
    "json": json.dumps(RECORDS, indent=2).encode(),
    "msgpack": msgpack.packb(RECORDS),
    "csv": b"Title\n\nkey;symbol\n" + b'k;"two\nlines"\nk;plain\n' * 20,
    "text": b"ERROR job 1\n  why: no room\n\tat a.B.c(B.java:1)\njob 2 done\n" * 20,
    "abbadingo": b"40 2\n" + b"1 2 a b\n0 0\n" * 20,
}


@pytest.mark.parametrize("form", FILES)
def test_the_messages_read_as_the_file_does(form, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", files.CHUNK if form == "text" else 170)
    (tmp_path / "events").write_bytes(FILES[form])
    messages = list(payloads(tmp_path / "events", InputOptions(format=form), 100, print))
    assert len(messages) > 2
    assert max(map(len, messages)) < 120
    sent = from_bus(*(("events", message) for message in messages), format=form)
    assert (sent.events, sent.rejected) == (from_file(FILES[form], format=form).events, [])


@pytest.fixture
def heard(stack, broker):
    client = stack.enter_context(rig.Client(broker.port, "offbeat/in/#"))
    return lambda: b"".join(message.payload for message in list(client.heard)).split()


@contextmanager
def sending(*arguments):
    with subprocess.Popen([*rig.OFFBEAT, "send", *map(str, arguments)], stdin=subprocess.PIPE, bufsize=0) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_file_is_followed_through_rotation_and_truncation(broker, heard, tmp_path):
    log = tmp_path / "app.log"
    log.write_text("one\ntw")
    with sending(log, "--follow", "--broker", broker.url), log.open("a", buffering=1) as old:
        rig.until(lambda: heard() == [b"one"], rig.COMPILING)
        log.rename(tmp_path / "app.log.1")
        old.write("o\n")
        log.write_text("three\n")
        rig.until(lambda: len(heard()) == 3)
        log.write_text("end\n")
        rig.until(lambda: heard() == [b"one", b"two", b"three", b"end"])


def test_a_pipe_is_sent_as_it_comes_and_outlives_the_broker(start_broker, stack, tmp_path):
    broker = start_broker("persistence true", f"persistence_location {tmp_path}/")
    client = stack.enter_context(rig.Client(broker.port, "offbeat/in/#"))
    with sending("-", "--broker", broker.url) as process:
        process.stdin.write(jsonl(RECORDS[0]).encode())
        rig.until(lambda: client.heard, rig.COMPILING)
        broker.stop()
        process.stdin.write(jsonl(RECORDS[1]).encode())
        process.stdin.close()
        broker.start()
        assert process.wait(60) == 0
    rig.until(lambda: json.loads(client.heard[-1].payload) == RECORDS[1])


def test_a_refusal_is_an_error(start_broker, tmp_path):
    (tmp_path / "acl").write_text("topic read #\n")
    broker = start_broker(f"acl_file {tmp_path}/acl")
    done = rig.offbeat("send", "-", "--broker", broker.url, input=jsonl(*RECORDS))
    assert (done.returncode, "refuses" in done.stderr) == (1, True)
    broker.kill()
    done = rig.offbeat("send", "-", "--broker", broker.url, input=jsonl(*RECORDS))
    assert (done.returncode, "cannot connect" in done.stderr) == (1, True)
