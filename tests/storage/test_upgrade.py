"""What an upgrade from format 1 does with baselines, with a journal's tail, and with a crash."""

import io
import json
import math
import shutil
from contextlib import closing, contextmanager, suppress

import msgpack
import msgspec
import numpy as np
import pytest

from offbeat.daemon.pipeline import Recipe
from offbeat.daemon.read.reader import Message
from offbeat.daemon.stream.durable import Durable
from offbeat.daemon.stream.entries import Messages
from offbeat.online import Engine, Settings
from offbeat.online.errors import InputError
from offbeat.online.state import FORMAT
from offbeat.storage import files
from offbeat.storage.checkpoints import Checkpoints
from offbeat.storage.folder import StateFolder
from offbeat.storage.journal import Journal
from offbeat.storage.packing import pack, unpack
from tests import format_1


@pytest.fixture
def expected(tmp_path):
    return format_1.extract("daemon", tmp_path)["logs"]


@contextmanager
def opened(state):
    folder = StateFolder(state)
    recipe = Recipe.of(Checkpoints(folder.stream("logs")).newest().state)
    with folder.locked(), Durable(folder.stream("logs"), recipe, print) as durable:
        yield durable


@contextmanager
def journal_of(state):
    with closing(Journal(state / "streams" / "logs")) as journal, journal.transaction():
        yield journal


def waiting(durable, name):
    return [json.loads(line) for line in durable.outbox[name].peek(1 << 30)[1].splitlines()]


def probe(durable, folder):
    for message in format_1.probes(folder, "logs")["messages"]:
        durable.commit(entry := Messages([Message("offbeat/in/logs", message.encode(), 1.8e9, False)]))
        durable.apply(entry)


def unsettle(state, *, keep):
    """As if the old release had died before it stored anything of its tail, but the records numbered up to `keep`."""
    with journal_of(state) as journal:
        journal.put_fact("emitted", Checkpoints(state / "streams" / "logs").newest().position)
        journal.db.execute("DELETE FROM archive WHERE CAST(id AS INTEGER) > ?", (keep,))


class Crash(BaseException):
    pass


def test_a_crash_at_any_write_loses_nothing(tmp_path, expected, monkeypatch):
    def outcome(state):
        with opened(state) as durable:
            status, archive = durable.status, [json.loads(each) for each in durable.archive.after(0)[1]]
            probe(durable, tmp_path)
            scores, alerts = waiting(durable, "scores"), waiting(durable, "alerts")
        assert len({each["id"] for each in alerts}) == len(alerts)
        return status, archive, {each["id"]: each for each in scores}, [each["key"] for each in alerts]

    def failing(sound):
        @contextmanager
        def write(*arguments):
            with sound(*arguments) as written:
                yield written
                crash_if_due()
            crash_if_due()

        return write

    def crash_if_due():
        if not next(countdown):
            raise Crash

    unsettle(tmp_path / "state", keep=13)
    wanted = outcome(shutil.copytree(tmp_path / "state", tmp_path / "undisturbed"))
    assert wanted[0].events == expected["status"]["events"]
    for writes in range(100):
        state, countdown = shutil.copytree(tmp_path / "state", tmp_path / str(writes)), iter(range(writes, -100, -1))
        with monkeypatch.context() as patch, suppress(Crash):
            patch.setattr(Journal, "transaction", failing(Journal.transaction))
            patch.setattr("offbeat.storage.numbered_files.replacing", failing(files.replacing))
            patch.setattr(files, "replacing", failing(files.replacing))
            with opened(state):
                break
        if json.loads((state / "offbeat.json").read_text())["format"] < FORMAT:
            assert "migrated" in Checkpoints(state / "streams" / "logs").newest().state["engine"]
        assert outcome(state) == wanted, writes
    assert 10 <= writes < 99


def test_the_upgrade_is_stored_and_the_folder_keeps_its_identity(tmp_path, expected):
    label = json.loads((tmp_path / "state" / "offbeat.json").read_text())
    with opened(tmp_path / "state") as durable:
        upgraded = pack(durable.pipeline.state())
        assert waiting(durable, "alerts") == waiting(durable, "incidents") == waiting(durable, "scores") == []
    assert json.loads((tmp_path / "state" / "offbeat.json").read_text()) == label | {"format": FORMAT}
    max((tmp_path / "state" / "streams" / "logs" / "checkpoints").iterdir()).write_bytes(b"damaged")
    with opened(tmp_path / "state") as durable:
        assert pack(durable.pipeline.state()) == upgraded


def test_records_that_may_have_been_lost_come_under_unused_ids(tmp_path, expected):
    unsettle(tmp_path / "state", keep=2)
    with opened(tmp_path / "state") as durable:
        assert {each["key"] for each in waiting(durable, "alerts")} >= set(list(expected["alerts"].values())[5:])
        news = waiting(durable, "incidents")
        assert [(each["id"], each["state"]) for each in news] == [(expected["open_incidents"][1], "open")]
        assert news[0]["example"] in {each["id"] for each in waiting(durable, "alerts")}
        probe(durable, tmp_path)
        alerts, incidents = waiting(durable, "alerts"), waiting(durable, "incidents")
        for records, highest in ((alerts, "alert"), (waiting(durable, "scores"), "session")):
            numbers = list(map(format_1.number, records))
            assert numbers == sorted(set(numbers))
            assert numbers[0] > expected["highest"].get(highest, expected["session_ids"][-1][1])
        assert {each["incident"] for each in alerts} <= {None, *(each["id"] for each in incidents)}


def test_an_incident_that_only_the_old_detector_found_is_resolved(tmp_path, expected):
    record = {"type": "incident", "id": "40-timing-00000000", "state": "open", "kind": "timing", "keys": ["k"]}
    record |= {"cause": "timing-00000000", "summary": "", "opened": 1.0, "time": 1.0, "alerts": 3, "example": None}
    with journal_of(tmp_path / "state") as journal:
        row = record["id"], msgspec.json.encode(record)
        journal.db.execute("INSERT INTO archive VALUES (9999, 'incident', ?, ?)", row)
    with opened(tmp_path / "state") as durable:
        assert [(each["id"], each["state"]) for each in waiting(durable, "incidents")] == [(record["id"], "resolved")]
        assert durable.pipeline.engine.alerting.ledger.incidents >= 40


def test_no_id_is_skipped_after_a_clean_stop(tmp_path, expected):
    before = Checkpoints(tmp_path / "state" / "streams" / "logs").newest().state["engine"]
    unsettle(tmp_path / "state", keep=before["alerting"]["alerts"])
    with journal_of(tmp_path / "state") as journal:
        journal.trim(1 << 60)
    with opened(tmp_path / "state") as durable:
        after = durable.pipeline.engine.state()
    assert (after["counters"], after["alerting"]["skipped_ids"]) == (before["counters"], 0)


@pytest.fixture
def old(tmp_path):
    """A library engine's state, as format 1 had it in memory."""
    format_1.extract("library", tmp_path)
    packed = (tmp_path / "engine.state").read_bytes()
    return msgpack.unpackb(packed, ext_hook=lambda _, data: np.load(io.BytesIO(data)))


def test_calibrations_keep_their_meaning(old):
    engine, tails = Engine(Settings(window=3000)), old["detector"]["model"]["norms"]["tails"]["values"]
    tails["weights"][11], tails["evidence"][11] = np.arange(512) == 96, np.minimum((np.arange(512) / 24) ** 2, 20) / 2
    engine.restore(unpack(pack({"within a program's own state": old}))["within a program's own state"])
    new = dict(zip(engine.detector.score_names, engine.detector.scores["histogram"], strict=True))
    places = {"new event": 0, "new pair": 1, "step": 2, "run": 3, "excess": 4, "gap": 7, "ending": 9, "counts": 10}
    assert all(np.array_equal(new[name]["weights"], tails["weights"][at]) for name, at in places.items())
    # A peak of 16 bits, with 8 of evidence, is now one of 15.
    (at,) = np.flatnonzero(new["combined"]["weights"])
    assert ((at / 24) ** 2, new["combined"]["evidence"][at]) == pytest.approx((15, 8), abs=0.2)


@pytest.mark.parametrize("stored", ["engine", "version"])
@pytest.mark.parametrize("times", ["own", "arrival"])
def test_usual_gaps_mean_the_same_seconds(old, stored, times):
    model, clock = old["detector"]["model"], old["detector"]["clock"]
    gaps = model["norms"]["steps"]["values"]["gap"]
    wanted = np.exp(gaps["high"]) - clock["resolution"]
    if times == "arrival":
        for ranges in (gaps, model["norms"]["waits"]["values"]["gap"]):
            for name in ("mean", "high", "low", "next_high", "next_low"):
                ranges[name] = np.log(np.exp(ranges[name]) - clock["resolution"] + 10)
        clock["voters"], clock["resolution"] = 0, 1
    new = unpack(pack(old if stored == "engine" else {"model": model, "folds": 0, "dfa": {}}))
    steps = new["baselines"]["signals"]["timing"]["tables"]["steps"]["columns"]
    assert np.exp(steps["gap.high"]) - clock["resolution"] == pytest.approx(wanted, abs=1e-3)


def test_an_incident_on_a_stream_without_times_gets_a_deadline(old):
    old["desk"]["incidents"]["cases"][-1]["deadline"] = [math.inf, old["detector"]["progress"]["events"] + 14_000]
    left = unpack(pack(old))["alerting"]["open"][-1]["deadline"] - old["detector"]["clock"]["now"][0]
    assert left == pytest.approx(1000, rel=0.1)


def test_damaged_state_of_format_1_is_refused(old):
    del old["detector"]["sessions"]["calm"]
    with pytest.raises(InputError, match="damaged"):
        unpack(pack(old))
