"""Three workers on one stream of raw text, which starts from a trained folder. The tests run in order."""

import asyncio
import json
from contextlib import ExitStack
from types import SimpleNamespace

import msgspec
import pytest

from offbeat.daemon.bus.embedded import free_port
from offbeat.daemon.snapshots import fetch
from tests import nats_rig, rig
from tests.nats_rig import PATIENCE
from tests.online.sharing.crew import key_of
from tests.rig import HOST, until

READING = ["--format", "text", "--key", r"re:job=(\S+)", "--end", "job=<*> closed"]
USUAL, BROKEN = ["opened", "paid", "shipped", "closed"], ["opened", "shipped", "paid", "closed"]


def text(keys, steps=USUAL):
    return "".join(f"job={key} {step}\n" for step in steps for key in keys).encode()


def on_each_worker(prefix):
    return [key_of(worker, 3, prefix) for worker in range(3)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if nats_rig.NATS_SERVER is None:
        pytest.skip("nats-server is not installed")
    folder, mqtt_port = tmp_path_factory.mktemp("together"), free_port(HOST)
    (folder / "history.log").write_bytes(b"".join(text([f"old{number}"]) for number in range(1000)))
    assert rig.offbeat("train", folder / "history.log", "--state", folder / "worker0/state", *READING).returncode == 0
    with ExitStack() as stack:
        # A small limit, so that parts, shares and checkpoints all travel in pieces.
        settings = f"mqtt {{ listen: {HOST}:{mqtt_port} }}", "max_payload: 4096"
        server = stack.enter_context(nats_rig.Server(folder, *settings))
        team = stack.enter_context(nats_rig.Team(folder, server.url, 3, *READING, "--snapshot-every", "1"))
        client = stack.enter_context(nats_rig.Client(server.url))
        yield SimpleNamespace(folder=folder, server=server, team=team, client=client, mqtt_port=mqtt_port)


def statuses(site, field):
    return [worker.status()[field] for worker in site.team.workers]


def test_one_workers_trained_folder_starts_all_and_is_kept(site):
    assert (site.team.total(), statuses(site, "warm_up")) == (4000, [1, 1, 1])
    assert len(list(site.folder.glob("worker0/state/before-nats/default-*/checkpoints"))) == 1


def test_events_from_the_mqtt_listener_and_from_send_are_scored(site):
    with rig.Client(site.mqtt_port) as device:
        device.send(*text(["device1"]).splitlines())
        assert site.client.hears_ends({"device1": 4}) == {("device1", 4)}
        assert until(device.ended, PATIENCE) == {("device1", 4)}
    (file := site.folder / "a log.txt").write_bytes(text(keys := [f"sent{number}" for number in range(1500)]))
    assert rig.offbeat("send", file, "--broker", site.server.url, "--batch", 3000).returncode == 0
    assert site.client.hears_ends(dict.fromkeys(keys)) == {(key, 4) for key in keys}
    assert "smaller --batch" in rig.offbeat("send", file, "--broker", site.server.url).stderr


def test_a_fault_on_every_worker_is_one_incident_and_one_command_accepts_it(site):
    site.client.send(text(keys := on_each_worker("bad") + on_each_worker("worse"), BROKEN))
    alerts = until(lambda: len(found := site.client.records("alerts")) == 6 and found, PATIENCE)
    assert sorted(alert["key"] for alert in alerts) == sorted(keys)
    assert {each["id"] for each in until(lambda: site.client.records("incidents"))} == {alerts[-1]["incident"]}
    assert site.team[2].control("accept", alerts[0]["id"]).returncode == 0
    until(lambda: statuses(site, "accepted") == [[alerts[0]["cause"]]] * 3, PATIENCE)
    until(lambda: site.client.records("incidents")[-1]["state"] == "resolved", PATIENCE)


def test_a_command_counts_only_if_it_is_signed_and_new(site):
    def command(worker, body):
        secret = json.loads((worker.state / "control.json").read_text())["secret"]
        answer = worker.request("/api/streams/default/commands", json.dumps(body), Authorization=f"Bearer {secret}")
        assert answer[0] == 200

    command(site.team[1], {"type": "freeze"})
    until(lambda: statuses(site, "learning") == [False] * 3, PATIENCE)
    info = site.client.api("STREAM.INFO.offbeat-default-history", subjects_filter="offbeat.work.*.*.*.commands")
    (subject,) = info["state"]["subjects"]
    freeze = site.client.stored("offbeat-default-history", subject)[-1]
    command(site.team[0], {"type": "resume"})
    unsigned = msgspec.msgpack.decode(freeze) | {"body": msgspec.msgpack.encode({"after": 10**6})}
    site.client.send(freeze, msgspec.msgpack.encode(unsigned), b"freeze", subject=subject)
    command(site.team[2], {"type": "mute", "pattern": "none", "seconds": 600})
    until(lambda: all(statuses(site, "mutes")), PATIENCE)
    assert statuses(site, "learning") == [True] * 3
    assert all("ignored a command" in worker.log for worker in site.team.workers)


def test_templates_merge_alike_and_the_model_is_published(site):
    users = ["ann", "bob", "cat", "dan", "eve", "fay"]
    for worker, user in enumerate(users):
        site.client.send(text([f"login{worker}"], [f"user {user} logged in"]))
    until(lambda: statuses(site, "symbols") == [5] * 3, PATIENCE)

    def published():
        model = asyncio.run(fetch(site.server.url))
        return "job=<*> user <*> logged in" in model.alphabet and asyncio.run(fetch(site.server.url, name="automaton"))

    until(published, PATIENCE)


def test_a_rollback_reaches_every_worker(site):
    site.client.send(*(text([f"new{number}"], BROKEN) for number in range(60)))
    site.client.hears_ends({f"new{number}": 4 for number in range(60)})
    before = statuses(site, "nodes")
    assert site.team[0].control("rollback", 1).returncode == 0
    until(lambda: all(now < then for now, then in zip(statuses(site, "nodes"), before, strict=True)), PATIENCE)


def test_the_streams_status_counts_every_worker_and_names_one_that_is_missing(site):
    def status():
        return json.loads(site.client.stored("offbeat-default-latest", "offbeat.out.default.status")[-1])

    events = site.team.total()
    assert site.team[1].stop() == 0
    until(lambda: (status()["events"], status()["missing"]) == (events, [1]), PATIENCE)
