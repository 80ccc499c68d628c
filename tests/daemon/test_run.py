"""The daemon as a process, against Mosquitto."""

import asyncio
import os
import re
import stat
import subprocess

import msgpack
import pytest

from offbeat.daemon.pipeline import Pipeline, Recipe
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.snapshots import fetch
from offbeat.online.settings import Settings
from offbeat.storage.models import dumps
from tests import rig
from tests.rig import OUT, until


def test_events_in_and_scores_alerts_and_models_out(broker, client, start_daemon):
    daemon = start_daemon(broker, "--snapshot-every", "1s")
    events, lengths = rig.orders(1000)
    client.send(*rig.payloads(events, 100))
    first = until(lambda: client.records("model"))[0]
    client.send(b"{not json", rig.lines(rig.fault("odd")))
    alert = until(lambda: [each for each in client.records("alerts") if each["key"] == "odd"])[0]
    assert (alert["symbol"], alert["expected"][0]["symbol"], alert["where"]["source"]) == ("ship", "pay", rig.IN)
    assert until(lambda: len(client.ended()) == 1001)
    assert client.ended() == {*lengths.items(), ("odd", 6)}

    metrics = daemon.request("/metrics")[1]
    assert f'offbeat_events_total{{stream="default"}} {len(events) + 6}.0' in metrics
    assert 'offbeat_rejected_records_total{cause="syntax",stream="default"} 1.0' in metrics
    assert f"skipped a record on {rig.IN}" in daemon.log

    client.send(rig.lines(rig.orders(20, prefix="more")[0]))
    total = daemon.reaches(len(events) + 7)
    last = until(lambda: [m for m in client.records("model") if m["snapshots"]["suffix"]["events"] == total])[0]
    assert last["version"] > first["version"]
    assert last["snapshots"]["suffix"]["change"]["states"]["after"] > 0

    assert until(lambda: "automaton" in client.records("model")[-1]["snapshots"])
    assert asyncio.run(fetch(broker.url, name="automaton")).states > 5

    assert daemon.stop() == 0
    assert until(lambda: client.records("status")[-1]["state"] == "offline")
    assert client.records("status")[-1]["warm_up"] == 1
    assert not [path for path in daemon.state.rglob("*") if stat.S_IMODE(path.stat().st_mode) & 0o077]
    stopped = Pipeline(Recipe(Settings(), InputOptions()), print)
    stopped.borrow(daemon.state)
    assert dumps(asyncio.run(fetch(broker.url))) == dumps(stopped.engine.snapshot()())


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_neither_own_output_nor_a_retained_message_is_an_event(broker, client, start_daemon, version):
    client.send(b'{"symbol": "old"}', retain=True)
    daemon = start_daemon(broker, "--topic", "#", "--mqtt-version", version, "--scores", "events")
    client.send(b'{"symbol": "new"}', retain=True)
    until(lambda: client.records("scores"))
    daemon.kill()
    assert until(lambda: client.records("status")[-1] == {"type": "status", "stream": "default", "state": "offline"})
    daemon.start()
    client.send(b'{"symbol": "newer"}')
    until(lambda: client.records("scores")[-1]["symbol"] == "newer")
    assert {(each["id"], each["symbol"]) for each in client.records("scores")} == {(1, "new"), (2, "newer")}
    assert (daemon.status()["events"], daemon.status()["rejected"]) == (2, {})


def test_named_streams_and_a_changed_topic(broker, client, start_daemon, tmp_path):
    config = tmp_path / "offbeat.toml"
    config.write_text(
        '[streams.shop]\ntopic = "shop/#"\nid = "id"\n'
        '[streams.jobs]\ntopic = "jobs"\nformat = "strings"\nout_format = "msgpack"\n'
    )
    daemon = start_daemon(broker, "--config", config)
    event = {"key": "k", "symbol": "a", "id": 1}
    client.send(rig.lines([event, event, event | {"id": 2, "end": True}]), topic="shop/1")
    client.send(b"job,x y z", topic="jobs")
    assert until(lambda: client.records("scores", "offbeat/out/shop"))[0]["events"] == 2
    packed = until(lambda: [m.payload for m in client.heard if m.topic == "offbeat/out/jobs/scores"])[0]
    assert [(each["key"], each["events"]) for each in msgpack.unpackb(packed)] == [("job", 3)]
    assert "in use" in rig.offbeat("run", *daemon.options).stderr

    daemon.stop()
    config.write_text(config.read_text().replace('"shop/#"', '"store/#"'))
    daemon.start()
    client.send(rig.lines([event | {"id": 3}]), topic="shop/1")
    client.send(rig.lines([event, event | {"id": 4, "key": "new", "end": True}]), topic="store/1")
    until(lambda: len(client.records("scores", "offbeat/out/shop")) == 2)
    assert (daemon.status(0)["events"], daemon.status(0)["repeats"], daemon.status(1)["events"]) == (3, 1, 3)


def test_bad_input_costs_nothing_else(broker, client, start_daemon):
    daemon = start_daemon(broker, "--scores", "events", "--id", "id")
    odd_values = [rb'"\ud800"', rb'"\u001b[2J\n"', b"1e999", b"-1e308", b"9" * 5000, b"[]", b"{}", b'"\xff"', b"null"]
    fields = [b"key", b"symbol", b"time", b"id", b"end", b"symbols"]
    odd = [b'{"key": "k", "symbol": "s", "%s": %s}' % (field, value) for field in fields for value in odd_values]
    client.send(*odd, b"", b"[" * 100_000, bytes(range(256)), b" " * (33 << 20), rig.lines(rig.fault("good")))
    until(lambda: ("good", 6) in client.ended())
    assert (daemon.status()["rejected"]["size"], daemon.status()["dropped"]) == (1, {})
    assert daemon.stop() == 0
    assert "Traceback" not in daemon.log
    assert "\x1b" not in daemon.log
    assert len(daemon.log.splitlines()) < 15


def test_a_broker_with_a_small_packet_limit_still_gets_everything(start_broker, start_daemon, stack):
    broker = start_broker("max_packet_size 1500")
    daemon, client = start_daemon(broker), stack.enter_context(rig.Client(broker.port))
    events, lengths = rig.orders(300)
    client.send(*rig.payloads(events, 20))
    assert until(lambda: client.ended() == set(lengths.items()))
    assert until(lambda: client.records("model"))[0]["snapshots"]["suffix"]["chunks"] > 1
    assert asyncio.run(fetch(broker.url)).states > 5
    assert daemon.status()["connections"] == 1


def test_a_broker_that_speaks_only_3_1_1(stack, tmp_path):
    """The second daemon finds that out by itself, on the first one's embedded broker."""
    folders = [tmp_path / "host", tmp_path / "guest"]
    for folder in folders:
        folder.mkdir()
    url = f"embedded://{rig.HOST}:{rig.free_port(rig.HOST)}"
    host = stack.enter_context(rig.Daemon(folders[0], url))
    port = int(re.search(r"mqtt://[\d.]+:(\d+)", host.log)[1])
    guest = stack.enter_context(rig.Daemon(folders[1], f"mqtt://{rig.HOST}:{port}", "--name", "guest"))
    client = stack.enter_context(rig.Client(port, f"{OUT}/scores"))
    events, lengths = rig.orders(300)
    client.send(*rig.payloads(events[:1000], 1), rig.lines(events[1000:]))
    assert until(lambda: client.ended() == set(lengths.items()))
    assert guest.reaches(len(events)) == len(events)
    assert "MQTT 3.1.1" in guest.log
    client.send(b'{"symbol": "kept"}', retain=True)
    assert host.reaches(len(events) + 1) == len(events) + 1


def test_with_nowhere_to_cache_kernels_it_says_what_to_set():
    """As for a user with no home, under a read-only installation."""
    only_the_variable = {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator", "NUMBA_CACHE_DIR": ""}
    done = rig.offbeat("compile", env=os.environ | only_the_variable)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert "set NUMBA_CACHE_DIR" in done.stderr


def test_it_compiles_once_and_says_so(tmp_path):
    command, cache = [*rig.OFFBEAT, "parse", "-", "--format", "strings"], {"NUMBA_CACHE_DIR": str(tmp_path)}
    runs = [subprocess.run(command, input=b"k,a b", capture_output=True, env=os.environ | cache) for _ in range(2)]
    assert [(run.returncode, run.stderr.count(b"compiling")) for run in runs] == [(0, 1), (0, 0)]
