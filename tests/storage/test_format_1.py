"""A state folder, a library engine's state and model files, all written in format 1, open with nothing lost."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import msgspec
import pytest

from offbeat.online import Batch, Engine, Settings, Strings
from offbeat.storage.models import load
from offbeat.storage.packing import pack, unpack
from tests import format_1, rig

STREAMS = ["orders", "logs", "frozen"]
each_stream = pytest.mark.parametrize("name", STREAMS)
each_check = pytest.mark.parametrize("check", format_1.CHECKS, ids=lambda check: check.__name__)


def rows(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A daemon on the stored folder. It is killed as soon as it has opened it, so the tests see its second start."""
    if rig.MOSQUITTO is None:
        pytest.skip("Mosquitto is not installed")
    expected = format_1.extract("daemon", folder := tmp_path_factory.mktemp("format-1"))
    with ExitStack() as stack:
        broker = stack.enter_context(rig.Mosquitto(folder))
        client = stack.enter_context(rig.Client(broker.port))
        daemon = stack.enter_context(rig.Daemon(folder, broker.url, "--config", folder / "offbeat.toml"))
        daemon.kill()
        daemon.start()

        def stream(name):
            send = partial(client.send, topic=f"offbeat/in/{name}")
            return format_1.Stream([daemon], name, send, partial(client.records, out=f"offbeat/out/{name}"))

        # All at once, or the open sessions of a stream that had to wait would be overdue.
        with ThreadPoolExecutor() as threads:
            seen = threads.map(lambda name: stream(name).probe(format_1.probes(folder, name)), STREAMS)
        yield SimpleNamespace(
            folder=folder, expected=expected, stream=stream, seen=dict(zip(STREAMS, seen, strict=True))
        )


@each_stream
def test_a_stream_keeps_its_counts_and_versions(site, name):
    seen, expected = site.seen[name], site.expected[name]
    format_1.assert_counts_are_kept(seen.status, expected)
    listed = [{field: each[field] for field in ("version", "events", "reason")} for each in seen.versions]
    assert listed[: len(expected["versions"])] == expected["versions"]


@each_check
@each_stream
def test_a_stream_goes_on(site, name, check):
    check(site.seen[name], site.expected[name])


@each_stream
def test_every_version_can_be_rolled_back_to(site, name):
    traffic = format_1.probes(site.folder, name)
    format_1.assert_versions_can_be_restored(site.stream(name), traffic, site.expected[name]["versions"])


def test_the_dfa_of_labelled_strings_still_classifies(site):
    stream = site.stream("labelled")
    format_1.assert_counts_are_kept(stream.status(), site.expected["labelled"])
    words = ["", "a", "aab", "aaab", "babababb", "aaaabaaaa", "aaabbbaaabbb"]
    stream.send(rig.lines({"key": f"is-{word}", "symbols": list(word)} for word in words))

    def verdicts():
        found = {each["key"]: each["accept"] for each in stream.heard("scores") if each["key"].startswith("is-")}
        return len(found) == len(words) and found

    assert rig.until(verdicts) == {f"is-{word}": word.count("a") % 3 == 0 for word in words}


@pytest.mark.parametrize("name", ["orders", "logs"])
def test_replay_reads_the_folder_and_leaves_it_as_it_was(tmp_path, name):
    expected = format_1.extract("daemon", tmp_path)[name]
    (file := tmp_path / "input").write_text("".join(format_1.probes(tmp_path, name)["messages"]))
    stored = {path: path.read_bytes() for path in (tmp_path / "state").rglob("*") if path.is_file()}
    options = "--state", tmp_path / "state", "--config", tmp_path / "offbeat.toml", "--name", name
    alerted = {each["key"] for each in rows(rig.offbeat("replay", file, *options))}
    assert alerted >= set(expected["probe_alerts"])
    assert not {key for key in alerted if key.startswith(("healthy", "accepted", "rare"))}
    assert {path: path.read_bytes() for path in stored} == stored


@pytest.fixture(scope="module", params=["as stored", "saved again"])
def library(request, tmp_path_factory):
    expected = format_1.extract("library", folder := tmp_path_factory.mktemp("library"))
    saved, traffic = (folder / "engine.state").read_bytes(), format_1.probes(folder, "engine")
    for _ in range(1 if request.param == "as stored" else 2):
        engine = Engine(Settings(window=3000, idle=7200))
        engine.restore(unpack(saved))
        saved = pack(engine.state())
    status = msgspec.to_builtins(engine.status())
    events = [json.loads(line) for line in "".join(traffic["messages"]).splitlines()]
    keys, symbols, times, ends = ([each[field] for each in events] for field in ("key", "symbol", "time", "end"))
    output = engine.feed(Batch.of(keys, symbols, times=times, ends=ends))
    scores, alerts, incidents = msgspec.to_builtins([output.scores, output.alerts, output.incidents])
    # The state holds no records. A program that stored it has kept its own.
    old_alerts = [{"id": id, "key": key} for id, key in expected["alerts"].items()]
    old_incidents = [{"id": id, "state": "open"} for id in expected["open_incidents"]]
    seen = SimpleNamespace(status=status, scores=scores, alerts=alerts, lengths=traffic["lengths"])
    seen.old_alerts, seen.old_incidents = old_alerts, old_incidents
    seen.incidents = lambda: [each for each in incidents if each["type"] == "incident"]
    return seen, expected


def test_a_library_engine_keeps_its_counts(library):
    format_1.assert_counts_are_kept(library[0].status, library[1])


@each_check
def test_a_library_engine_goes_on(library, check):
    check(*library)


def test_every_kind_of_model_file_scores_as_it_did(tmp_path):
    expected = format_1.extract("models", tmp_path)
    assert len(expected["kinds"]) == 10
    for kind, wanted in expected["kinds"].items():
        model = load(tmp_path / f"{kind}.model")
        scores = model.score(Strings.of(expected["strings"]))
        assert model.states == wanted["states"]
        for field, values in wanted["scores"].items():
            assert scores[field] == (pytest.approx(values, rel=1e-6) if field == "bits" else values)


def test_a_model_file_with_templates_reads_text_as_it_did(tmp_path):
    expected = format_1.extract("models", tmp_path)["templates"]
    reading = "--key", r"re:request=(\S+)", "--complete"
    scored = rows(rig.offbeat("score", tmp_path / "templates.model", tmp_path / "events.log", *reading))
    assert [(each["key"], each["events"]) for each in scored] == [(each["key"], each["events"]) for each in expected]
    assert [each["bits"] for each in scored] == pytest.approx([each["bits"] for each in expected])
