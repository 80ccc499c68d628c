"""Workers and servers die, and every session still ends once, with its exact length."""

import shutil
import signal
import threading
from collections import defaultdict

from tests import nats_rig, rig
from tests.nats_rig import PATIENCE, SECRET, Client, Team, ready
from tests.rig import until


def thirds(count, **how):
    events, lengths = rig.orders(count, at_once=300, **how)
    messages = rig.payloads(events, 40)
    third = len(messages) // 3
    return [messages[:third], messages[third : 2 * third], messages[2 * third :]], len(events), lengths


def events_in(*groups):
    return sum(message.count(b"\n") for group in groups for message in group)


def checkpoints(client):
    info = client.api("STREAM.INFO.offbeat-default-keys", subjects_filter="offbeat.work.default.blob.*.saved.>")
    return set(info["state"]["subjects"])


def is_current(client, stream):
    replicas = client.api(f"STREAM.INFO.{stream}")["cluster"].get("replicas", [])
    return len(replicas) == 2 and all(each["current"] and not each.get("offline") for each in replicas)


def assert_repeats_agree(records):
    versions = defaultdict(list)
    for record in records:
        versions[record["id"]].append(record)
    assert all(each == same[0] for same in versions.values() for each in same)


def test_a_killed_worker_returns_with_an_empty_disk_and_a_stale_twin_is_fenced_out(
    stack, tmp_path, server, client, start_team
):
    (first, second, third), total, lengths = thirds(3000)
    team = start_team(server, 2, "--checkpoint-every", "2")
    client.send(*first)
    team.reaches(events_in(first))
    before = checkpoints(client)
    until(lambda: not checkpoints(client) & before, PATIENCE)
    client.send(*second[:50])
    team.reaches(events_in(first, second[:50]))

    # Stopped, it swallows the messages that it had asked for, so its death leaves a gap in the other's log too.
    team[1].process.send_signal(signal.SIGSTOP)
    client.pour(second[50:])
    team[1].kill()
    shutil.rmtree(team[1].state)
    stack.callback(team[1].start().kill)
    assert team.reaches(events_in(first, second)) == events_in(first, second)

    stale = team[0]
    stale.process.send_signal(signal.SIGSTOP)
    (tmp_path / "twin").mkdir()
    team.workers[0] = stack.enter_context(rig.Daemon(tmp_path / "twin", server.url, "--worker", "0/2", env=SECRET))
    client.send(*third[:50])
    stale.process.send_signal(signal.SIGCONT)
    client.send(*third[50:])
    assert stale.process.wait(PATIENCE) == 1
    assert "so this one stops" in stale.log
    assert client.hears_ends(lengths) == set(lengths.items())
    assert team.reaches(total) == total
    assert_repeats_agree(client.records("scores"))


def test_changing_the_number_of_workers_loses_nothing(tmp_path, server, client):
    (first, second, third), total, lengths = thirds(3000)
    with Team(tmp_path, server.url, 1) as old:
        client.send(*first)
        old.reaches(events_in(first))
        assert old.stop() == [0]
    with Team(tmp_path, server.url, 3) as middle:
        assert middle.total() == events_in(first)
        client.send(*second)
        middle.reaches(events_in(first, second))
        # Each leaves in another way, so that their checkpoints are from different places in the input.
        assert middle[0].stop() == 0
        middle[1].kill()
        client.send(*third[:50])
        with Team(tmp_path / "elsewhere", server.url, 2) as new:
            assert middle[2].process.wait(PATIENCE) == 1
            assert "divided the stream anew" in middle[2].log
            client.send(*third[50:], rig.lines(rig.fault("bad")))
            assert client.hears_ends(lengths) == set(lengths.items())
            assert new.reaches(total + 6) == total + 6
            assert "bad" in until(lambda: [alert["key"] for alert in client.records("alerts")], PATIENCE)
            assert new.stop() == [0, 0]
    assert {subject.split(".")[4][-2:] for subject in checkpoints(client)} == {"-2"}


def test_a_cluster_loses_a_node_under_load_and_gets_it_back_whole(stack, tmp_path, start_server):
    servers = [stack.enter_context(server) for server in nats_rig.cluster(tmp_path)]
    urls = [server.url for server in servers]
    client, team = (
        stack.enter_context(Client(*urls)),
        stack.enter_context(Team(tmp_path, urls, 2, "--checkpoint-every", "1")),
    )
    (first, *rest), total, lengths = thirds(3000)
    client.send(*first)
    before = checkpoints(client)
    until(lambda: not checkpoints(client) & before, PATIENCE)
    info = client.api("STREAM.INFO.offbeat-default-log")
    assert info["config"]["num_replicas"] == 3
    load = threading.Thread(target=client.send, args=rest[0] + rest[1])
    load.start()
    team.reaches(events_in(first) + 500)
    (lost := servers[int(info["cluster"]["leader"][-1])]).kill()
    load.join()
    assert client.hears_ends(lengths) == set(lengths.items())
    assert team.reaches(total) == total
    assert_repeats_agree(client.records("scores"))
    assert all(ready(worker).status()["dropped"] == {} for worker in team.workers)

    # Version 2.9.10 would now replay any purge of old checkpoints as one of every key, on this node alone.
    stack.callback(lost.start().kill)
    until(lambda: is_current(client, "offbeat-default-keys"), PATIENCE)
    assert any(b"key.layout" in block.read_bytes() for block in lost.store.glob("**/offbeat-default-keys/msgs/*.blk"))
