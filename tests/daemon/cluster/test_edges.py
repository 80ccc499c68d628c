"""Logins, refusals, other kinds of input, and a server that loses things."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from offbeat.daemon.bus.address import resolve
from offbeat.daemon.config import configure
from tests import rig
from tests.daemon.test_security import PASSWORD, certify, credentials
from tests.nats_rig import NATS_SERVER, PATIENCE, Client, Team
from tests.rig import HOST, until

DEPLOY = Path(__file__).parents[3] / "deploy/nats"


def refusal(folder, url, *options, **env):
    (folder := folder / "refused").mkdir(exist_ok=True)
    daemon = rig.Daemon(folder, url, *options, env=env).spawn()
    try:
        assert daemon.process.wait(rig.COMPILING) == 1
    finally:
        daemon.kill()
    assert "Traceback" not in daemon.log
    assert "horse" not in daemon.log
    return daemon.log.splitlines()[-1]


def test_tls_with_a_client_certificate_and_a_password_and_only_the_documented_permissions(
    stack, start_server, tmp_path, monkeypatch
):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    certify(tmp_path, "ca", "-addext", "keyUsage=keyCertSign")
    for name in ("server", "client"):
        certify(tmp_path, name, "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", f"subjectAltName=IP:{HOST}")
    files = f'cert_file: "{tmp_path}/server.pem", key_file: "{tmp_path}/server.key", ca_file: "{tmp_path}/ca.pem"'
    shutil.copy(DEPLOY / "users.conf", tmp_path)
    for name in ("WORKER", "PRODUCER", "READER"):
        monkeypatch.setenv(f"{name}_PASSWORD", f'"{PASSWORD}"')
    server = start_server(f"tls {{ {files}, verify: true }}", "include users.conf")
    url, login = f"tls://worker@{HOST}:{server.port}", {"OFFBEAT_PASSWORD": PASSWORD}
    team = stack.enter_context(Team(tmp_path, url, 1, *credentials(tmp_path), env=login))

    events, _ = rig.orders(100)
    (tmp_path / "events.jsonl").write_bytes(rig.lines(events))
    (tmp_path / "password").write_text(PASSWORD)
    send = "send", tmp_path / "events.jsonl", "--broker", url.replace("worker", "producer"), *credentials(tmp_path)
    assert rig.offbeat(*send, "--password-file", tmp_path / "password").returncode == 0
    assert team.reaches(len(events)) == len(events)
    until(lambda: team[0].status()["outbox_bytes"] == 0)
    assert team[0].control("freeze").returncode == 0  # One worker needs no secret.
    assert not team[0].status()["learning"]
    assert "WARNING" not in team[0].log
    assert "user name and password" in refusal(tmp_path, url, *credentials(tmp_path), OFFBEAT_PASSWORD="wrong horse")
    assert "CERTIFICATE_VERIFY_FAILED" in refusal(tmp_path, url, *credentials(tmp_path)[:4], **login)


def test_the_deployed_configuration_is_valid(start_server, tmp_path):
    (_, servers), (settings, _, workers) = (
        list(yaml.safe_load_all((DEPLOY / name).read_text())) for name in ("nats.yaml", "workers.yaml")
    )
    secrets = {f"{name}_PASSWORD": "word" for name in ("WORKER", "PRODUCER", "READER", "ROUTE")}
    check = [NATS_SERVER, "-t", "-c", DEPLOY / "nats.conf"]
    assert subprocess.run(check, env=secrets | {"SERVER_NAME": "nats-0"}, capture_output=True).returncode == 0
    assert servers["spec"]["replicas"] == 3
    assert settings["data"]["workers"] == str(workers["spec"]["replicas"])
    (config := tmp_path / "offbeat.toml").write_text(settings["data"]["offbeat.toml"])
    assert resolve(configure(config, {}).broker).is_nats


def test_a_worker_needs_nats(tmp_path):
    assert "needs a nats:// broker" in refusal(tmp_path, "embedded", "--worker", "0/2")


def test_readers_with_a_memory_and_labelled_strings_give_what_one_daemon_would(tmp_path, server, client):
    (config := tmp_path / "offbeat.toml").write_text(
        '[streams.home]\ntopic = "zigbee2mqtt/#"\npreset = "zigbee2mqtt"\n[streams.words]\ntopic = "words.*"\n'
    )

    def report(state):
        for number in range(10):
            client.send(*[json.dumps({"state": state}).encode()] * 3, subject=f"zigbee2mqtt.lamp{number}")

    def events(team, stream):
        return sum(worker.status(stream)["events"] for worker in team.workers)

    with Team(tmp_path, server.url, 2, "--config", config, env={}) as team:
        report("ON")
        strings = [["a"] * length for length in range(1, 9)]
        labelled = [{"key": f"l{len(each)}", "symbols": each, "label": len(each) % 2 == 0} for each in strings]
        client.send(rig.lines(labelled), subject="words.x")
        until(lambda: (events(team, 0), events(team, 1)) == (10, 36), PATIENCE)
        until(lambda: all(worker.status(1)["model_version"] for worker in team.workers), PATIENCE)
        client.send(rig.lines({"key": f"q{n}", "symbols": ["a"] * n} for n in range(10, 30)), subject="words.x")
        verdicts = until(lambda: len(found := client.records("scores", "words")) == 20 and found, PATIENCE)
        assert {each["key"]: each["accept"] for each in verdicts} == {f"q{n}": n % 2 == 0 for n in range(10, 30)}
        assert [worker.status()["dropped"] for worker in team.workers] == [{}, {}]
        assert "OFFBEAT_SECRET" in team[0].control("freeze", "--name", "home").stderr

    with Team(tmp_path / "elsewhere", server.url, 1, "--config", config, env={}) as team:
        report("ON")
        report("OFF")
        client.send(b'{"action": "last"}', subject="zigbee2mqtt.button")
        until(lambda: team[0].status()["symbols"] == 3 and not team[0].status()["behind"], PATIENCE)
        assert until(lambda: events(team, 0) >= 21 and events(team, 0)) == 21


def test_what_the_server_loses_is_counted_and_the_model_survives_in_the_folder(tmp_path, server):
    events, lengths = rig.orders(300)
    with Client(server.url) as client:
        with Team(tmp_path, server.url, 1) as team:
            client.send(*rig.payloads(events, 100), b"\xff not JSON")
            team.reaches(len(events))
            until(lambda: team[0].status()["rejected"])
            assert team.stop() == [0]
        assert "pass --depth 5" in refusal(tmp_path, server.url, "--depth", "3")
        client.send(*[rig.lines(rig.session("lost", ["login"]))] * 7)
        client.api("STREAM.PURGE.offbeat-in")
        with Team(tmp_path, server.url, 1, "--idle", "1h") as team:
            assert "with new options" in team[0].log
            assert until(lambda: team[0].status()["dropped"], PATIENCE) == {"broker": 7}
            assert client.hears_ends(lengths) == set(lengths.items())
            assert team.stop() == [0]
    server.kill()
    shutil.rmtree(server.store)
    server.start()
    with Client(server.url) as client, Team(tmp_path, server.url, 1):
        client.send(rig.lines(rig.fault("bad")))
        assert "bad" in until(lambda: [alert["key"] for alert in client.records("alerts")], PATIENCE)
