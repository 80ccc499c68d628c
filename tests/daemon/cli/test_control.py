import json

from tests import rig
from tests.rig import until


def alerted(client, key, steps=None):
    """Sends one session, and waits until its verdict is out."""
    client.send(rig.lines(rig.session(key, steps) if steps else rig.fault(key)))
    until(lambda: key in dict(client.ended()))
    return [alert for alert in client.records("alerts") if alert["key"] == key]


def test_commands_take_effect_and_survive_a_crash(broker, client, start_daemon, tmp_path):
    (tmp_path / "good.jsonl").write_bytes(rig.lines(rig.orders(2000)[0]))
    assert rig.offbeat("train", tmp_path / "good.jsonl", "--state", tmp_path / "state").returncode == 0
    daemon = start_daemon(broker)
    assert daemon.status()["warm_up"] == 1
    other = ["login", "pay", "browse", "cart", "ship", "logout"]

    assert daemon.control("accept", alerted(client, "first")[0]["id"]).returncode == 0
    assert daemon.control("mute", "test-*", "--for", "2h").returncode == 0
    assert daemon.control("freeze").returncode == 0
    for bad in (
        ["accept", "nonsense"],
        ["mute", "x", "--for", "-1"],
        ["rollback", "99"],
        ["freeze", "--name", "other"],
    ):
        refused = daemon.control(*bad)
        assert (refused.returncode, len(refused.stderr.splitlines())) == (1, 1)
    daemon.kill()
    assert "no daemon is running" in daemon.control("resume").stderr

    daemon.start()
    assert not daemon.status()["learning"]
    assert not alerted(client, "second")
    assert not alerted(client, "test-1", other)
    assert alerted(client, "real-1", other)
    daemon.control("resume")
    assert daemon.status()["learning"]


def test_rollback_returns_to_a_listed_version_and_can_be_undone(broker, client, start_daemon):
    daemon = start_daemon(broker)
    client.send(rig.lines(rig.orders(60)[0]))
    (version,) = map(json.loads, until(lambda: daemon.control("versions").stdout).splitlines())
    before = daemon.status()
    client.send(rig.lines(rig.orders(2000, seed=1, prefix="later", most=9)[0]))
    daemon.reaches(before["events"] + 1)
    grown = daemon.status()["nodes"]
    assert (version["reason"], grown > before["nodes"]) == ("warm-up", True)

    assert "is version 2" in daemon.control("rollback", version["version"]).stderr
    daemon.kill()
    assert daemon.start().status()["nodes"] == before["nodes"]
    daemon.control("rollback", 2)
    assert daemon.status()["nodes"] == grown
