"""Two workers go on from the JetStream store that format 1 left, with their folders and without them."""

import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import msgspec
import pytest

from offbeat.daemon.cluster.format_1 import decode
from offbeat.daemon.cluster.pipeline import Logged
from offbeat.online import Settings
from offbeat.online.sharing.member import Member
from offbeat.online.sharing.partitions import Place
from offbeat.online.sharing.vocabulary import SharedVocabulary
from offbeat.online.state import FORMAT
from offbeat.online.templates.miner import Templates
from tests import format_1, nats_rig
from tests.rig import until


@pytest.fixture(scope="module", params=["with their folders", "with empty disks"])
def site(request, tmp_path_factory):
    if nats_rig.NATS_SERVER is None:
        pytest.skip("nats-server is not installed")
    expected = format_1.extract("nats", folder := tmp_path_factory.mktemp("format-1"))
    if request.param == "with empty disks":
        for worker in list(folder.glob("worker*")):
            shutil.rmtree(worker)
        del expected["versions"][1:]  # The others were saved after the last checkpoint that went to JetStream.
    with ExitStack() as stack:
        server = stack.enter_context(nats_rig.Server(folder))
        client = stack.enter_context(nats_rig.Client(server.url))
        team = stack.enter_context(nats_rig.Team(folder, server.url, 2, "--config", folder / "offbeat.toml"))
        stream = format_1.Stream(team.workers, "default", client.send, client.records)
        # A worker is ready before it has read all of its log.
        until(lambda: all(stream.status()[name] >= expected["status"][name] for name in ("events", "alerts")))
        traffic = format_1.probes(folder, "default")
        seen = stream.probe(traffic)
        # Format 1 counted the `broken` sessions in its incident of silence. They may now get one of their own.
        apart = [each["id"] for each in seen.old_incidents if all(key.startswith("broken") for key in each["keys"])]
        expected["open_incidents"] += apart
        expected["status"]["open_incidents"] += len(apart)
        yield SimpleNamespace(expected=expected, stream=stream, traffic=traffic, seen=seen, client=client)


def test_the_counts_are_kept(site):
    format_1.assert_counts_are_kept(site.seen.status, site.expected)


@pytest.mark.parametrize("check", format_1.CHECKS, ids=lambda check: check.__name__)
def test_the_stream_goes_on(site, check):
    check(site.seen, site.expected)


def test_every_version_can_be_rolled_back_to(site):
    assert {each["version"] for each in site.seen.versions} >= {each["version"] for each in site.expected["versions"]}
    format_1.assert_versions_can_be_restored(site.stream, site.traffic, site.expected["versions"])


def test_nothing_is_told_twice_and_the_old_release_is_shut_out(site):
    keys = [each["key"] for each in site.client.records("alerts") if each["key"] in site.expected["alerts"].values()]
    assert sorted(keys) == sorted(site.expected["alerts"].values())
    layout = site.client.stored("offbeat-default-keys", "offbeat.work.default.key.layout")[-1]
    assert msgspec.msgpack.decode(layout)["format"] == FORMAT


def test_another_number_of_workers_can_do_the_upgrade(tmp_path):
    if nats_rig.NATS_SERVER is None:
        pytest.skip("nats-server is not installed")
    expected, options = format_1.extract("nats", tmp_path), ("--config", tmp_path / "offbeat.toml")
    with ExitStack() as stack:
        server = stack.enter_context(nats_rig.Server(tmp_path))
        client = stack.enter_context(nats_rig.Client(server.url))
        team = stack.enter_context(nats_rig.Team(tmp_path, server.url, 1, *options))
        assert team.reaches(expected["status"]["events"]) == expected["status"]["events"]
        until(lambda: [each["key"] for each in client.records("alerts")].count("suspect") > 1)  # Input is read again.
        ids = [each["id"] for each in client.records("alerts")]
        assert len(set(ids)) == len(ids)
        resolved = {each["id"] for each in client.records("incidents") if each["state"] == "resolved"}
        assert resolved >= set(expected["open_incidents"])


def applied(member, step):
    data = msgspec.msgpack.encode({"step": step, "log": 1, "stamp": [1, 1]})
    return decode(msgspec.msgpack.Decoder(Logged), data).apply(SimpleNamespace(engine=member, marks=SimpleNamespace()))


@pytest.fixture
def member():
    return Member(Settings(), SharedVocabulary(Templates()), Place(0, 2))


def test_old_lessons_give_the_ids_that_they_gave(member):
    """Today's rules would not take a level for a name."""
    lines = [f"user {name} logged in" for name in ("ann", "bob", "INFO", "cat")]
    applied(member, {"type": "lessons", "lessons": [[1, lines[:3]], [2, [*lines[3:], "done"]]]})
    assert member.vocabulary.names == ["user <*> logged in", *lines[1:3], "done"]
    assert member.vocabulary.folds == [(1, 0), (2, 0)]


def test_all_the_news_in_old_notes_is_told_once(member):
    alert = {
        "type": "alert",
        "id": "0-x",
        "key": "k",
        "kind": "silence",
        "p": 1e-30,
        "summary": "{no} field",
        "time": 5,
    }
    alert |= {"cause": "silence-0000000a", "incident": None, "context": ["a"], "symbol": "a", "expected": []}
    alert |= {"seen": 9, "usual": 1, "recent": [], "culprit": None, "normal": ["a"], "where": {"source": "topic"}}
    sighting = {"key": "k", "cause": alert["cause"], "born": 1, "alone": True, "alert": alert, "watched": True}
    summary = "40% of sessions have changed, and this is now normal: after a came b"
    drift = {"type": "drift", "id": "1-drift", "summary": summary, "time": 6, "share": 0.4}
    usual = {"sender": [1, 2, 0], "seconds": 1.0, "time": 5.0, "events": 9, "begun": 2, "position": 2.0, "quiet": None}
    news = [{"sighting": sighting}, {"woken": ["other", "k"], "drift": drift}]
    step = {"type": "notes", "notes": [usual | each | {"number": n} for n, each in enumerate(news, 1)], "sequence": 1}
    out = applied(member, step)
    told = msgspec.json.decode(msgspec.json.encode(out.alerts))
    id = "1-silence-0000000a"
    assert told == [alert | {"id": id, "incident": id, "source": None, "detail": None}]
    opened, resolved, adopted = out.incidents
    assert (opened.state, resolved.state, adopted.share) == ("open", "resolved", 0.4)
    assert adopted.summary.endswith("normal: after a came b")
    assert (member.reader.progress.begun, member.reader.progress.now) == (4, 2.0)
    assert applied(member, step).alerts == []
