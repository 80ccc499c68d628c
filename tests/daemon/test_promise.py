"""A message that has been acknowledged is never lost, and counts once."""

import resource
import signal
import sys
from contextlib import suppress

import pytest

from tests import rig
from tests.rig import until

COMMIT_ORDER = [
    ("offbeat.storage.journal:Journal.put_receipts", "after"),  # Inside the transaction.
    ("offbeat.daemon.inputs.mqtt:MqttInput.acknowledge", "before"),
    ("offbeat.daemon.stream.entries:Messages.apply", "before"),
    ("offbeat.daemon.bus.link:Link.acknowledge", "after"),
    ("offbeat.storage.outbox:Queue.peek", "before"),  # Applied, and not published.
    ("offbeat.storage.outbox:Queue.delivered", "before"),
    ("offbeat.storage.outbox:Queue.store", "after"),
    ("offbeat.storage.checkpoints:Checkpoints.save", "before"),
    ("os.fsync", "before"),  # A file is half written.
    ("offbeat.storage.checkpoints:Checkpoints.save", "after"),  # The journal is not trimmed.
]


def sabotaged(*how):
    return [sys.executable, "-m", "tests.daemon.sabotage", *how]


def assert_exact(client, daemon, lengths):
    until(lambda: len(client.ended()) >= len(lengths))
    assert client.ended() == set(lengths.items())
    assert daemon.status()["events"] == sum(lengths.values())
    copies = {}
    for record in client.records("scores"):
        assert copies.setdefault(record["id"], record) == record, "an id always means the same record"


def test_a_crash_at_each_step_of_the_commit_order(broker, client, start_daemon):
    """There is no --id, and repeated `browse` events make messages that are alike to the byte."""
    events, lengths = rig.orders(4000, at_once=5)
    unsent = rig.payloads(events, 1)
    daemon = start_daemon(broker, "--checkpoint-every", "1s")
    daemon.kill()

    def feed_until_it_dies():
        if len(unsent) > 100:
            with suppress(OSError, IndexError, ValueError):
                if daemon.status()["connected"]:
                    firehose.send([unsent.pop(0) for _ in range(25)])
        return daemon.process.poll()

    with rig.Firehose(broker.port) as firehose:
        for step in COMMIT_ORDER:
            daemon.program = sabotaged(*step)
            daemon.spawn()
            assert until(feed_until_it_dies) == -signal.SIGKILL, step
        firehose.send(unsent)
    daemon.program = rig.OFFBEAT
    assert_exact(client, daemon.start(), lengths)


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_identical_messages_are_told_from_redelivered_ones(broker, client, start_daemon, version):
    never_acknowledges = sabotaged("offbeat.daemon.inputs.mqtt:MqttInput.acknowledge", "before")
    daemon = start_daemon(broker, "--mqtt-version", version)
    daemon.stop()
    daemon.program = never_acknowledges
    client.send(*[b'{"symbol": "beat"}'] * 5000)
    assert daemon.spawn().process.wait(rig.COMPILING) == -signal.SIGKILL
    daemon.program = rig.OFFBEAT
    client.send(rig.lines(rig.session("last", ["beat"])))
    daemon.start()
    until(lambda: ("last", 1) in client.ended())
    assert daemon.status()["events"] == 5001


def test_the_broker_restarts_mid_stream(start_broker, start_daemon, stack, tmp_path):
    broker = start_broker("persistence true", f"persistence_location {tmp_path}/")
    daemon, client = start_daemon(broker), stack.enter_context(rig.Client(broker.port))
    events, lengths = rig.orders(3000)
    messages = rig.payloads(events, 3)
    for part in (messages[:3000], messages[3000:6000]):
        with rig.Firehose(broker.port) as firehose:
            firehose.send(part)
        broker.stop()
        until(lambda: daemon.request("/readyz")[0] == 503)
        broker.start()
    with rig.Firehose(broker.port) as firehose:
        firehose.send(messages[6000:])
    assert_exact(client, daemon, lengths)
    assert daemon.status()["dropped"] == {}


def test_a_burst_at_qos_0_is_taken_whole(broker, start_daemon):
    daemon = start_daemon(broker)
    with rig.Firehose(broker.port) as firehose:
        firehose.send(rig.payloads(rig.orders(14_000)[0][:100_000], 1), qos=0)
        assert daemon.reaches(100_000) == 100_000
    assert daemon.status()["dropped"] == {}


def test_input_waits_for_output_that_is_far_larger(broker, start_daemon):
    """The backlog is more than the inbox holds, and its scores are more than the outbox holds."""
    daemon = start_daemon(broker, "--format", "strings", "--scores", "events")
    message = (b"k" * 500 + b"," + b" ".join([b"a", b"b"] * 250) + b"\n") * 4 + b" " * 200_000
    with rig.Firehose(broker.port) as firehose:
        firehose.send([message] * 250)
    assert daemon.reaches(500_000) == 500_000
    until(lambda: daemon.status()["outbox_bytes"] == 0)
    assert daemon.status()["dropped"] == {}


def test_output_that_the_broker_refuses_waits_even_through_a_restart(start_broker, start_daemon, stack, tmp_path):
    rules = tmp_path / "rules"
    rules.write_text("topic readwrite offbeat/in/#\ntopic read offbeat/out/#\n")
    broker = start_broker(f"acl_file {rules}")
    daemon, client = start_daemon(broker), stack.enter_context(rig.Client(broker.port))
    events, lengths = rig.orders(100)
    client.send(rig.lines(events))
    until(lambda: "refuses offbeat/out/default/scores" in daemon.log)
    assert daemon.stop() == 0
    assert not client.ended()
    rules.write_text("topic readwrite #\n")
    broker.process.send_signal(signal.SIGHUP)
    assert_exact(client, daemon.start(), lengths)


def test_what_the_broker_loses_is_counted(start_broker, start_daemon):
    broker = start_broker("max_queued_messages 10", "sys_interval 1")
    daemon = start_daemon(broker)
    until(lambda: b"broker_drops" in (daemon.state / "streams/default/journal.sqlite-wal").read_bytes())
    daemon.stop()
    with rig.Firehose(broker.port) as firehose:
        firehose.send([b'{"symbol": "beat"}'] * 3000)
    daemon.start()
    assert until(lambda: daemon.status()["dropped"].get("broker")) >= 3000 - daemon.status()["events"] > 0
    assert "max_queued_messages" in daemon.log
    broker.kill()
    broker.start()
    assert until(lambda: daemon.status()["dropped"].get("session")) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_full_disk_stops_acknowledgements_and_bounds_memory(broker, client, start_daemon):
    daemon = start_daemon(broker)
    events, lengths = rig.orders(200)
    client.send(rig.lines(events[:100]))
    daemon.reaches(100)
    room = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, room[1]))
    with rig.Firehose(broker.port) as firehose:
        firehose.send([payload + b" " * 500_000 for payload in rig.payloads(events[100:], 10)])
    until(lambda: daemon.status()["inbox_bytes"] >= 32 << 20 and daemon.request("/readyz") == (503, "stalled\n"))
    assert daemon.status()["inbox_bytes"] < 34 << 20
    assert daemon.status()["events"] == 100
    assert "Make room" in daemon.log
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, room)
    assert_exact(client, daemon, lengths)
    assert daemon.request("/readyz")[0] == 200


def test_a_message_that_kills_the_process_is_set_aside(broker, client, start_daemon):
    daemon = start_daemon(broker, program=sabotaged("offbeat.daemon.pipeline:Pipeline.messages", "poison"))
    with rig.Firehose(broker.port) as firehose:
        firehose.send([rig.lines(rig.fault(key)) for key in ["before", "poison", "after"]])
    for _ in range(4):
        assert daemon.process.wait(rig.COMPILING) == -signal.SIGKILL
        daemon.spawn()
    until(lambda: daemon.request("/readyz")[0] == 200)
    assert_exact(client, daemon, {"before": 6, "after": 6})
    assert until(lambda: daemon.status()["dropped"]) == {"poison": 1}


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's file size")
def test_a_connection_that_breaks_with_very_many_unacknowledged_doubles_none(start_broker, start_daemon, tmp_path):
    broker = start_broker("max_inflight_messages 0", "persistence true", f"persistence_location {tmp_path}/")
    daemon = start_daemon(broker, "--mqtt-version", "3.1.1")
    room = resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (0, room[1]))
    with rig.Firehose(broker.port) as firehose:
        firehose.send([b'{"symbol": "beat"}'] * 40_000)
    until(lambda: daemon.status()["inbox_bytes"] > 2_000_000)
    broker.stop()
    broker.start()
    resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, room)
    with rig.Firehose(broker.port) as firehose:
        firehose.send([b'{"symbol": "last"}'])
    until(lambda: daemon.status()["symbols"] == 2)
    assert daemon.status()["events"] == 40_001
