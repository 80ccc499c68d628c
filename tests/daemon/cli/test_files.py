import json
import subprocess
import sys

import pytest

from offbeat.daemon.cli.layout import describe
from offbeat.online.records import EventScore
from tests import rig
from tests.rig import offbeat


def records(done):
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def contents(folder):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def test_train_adds_to_a_state_and_replay_only_reads_it(tmp_path):
    state, test = tmp_path / "state", rig.lines(rig.orders(5, prefix="new")[0] + rig.fault("odd")).decode()
    for seed in (1, 2):
        history = rig.lines(rig.orders(500, seed)[0]).decode()
        assert "in 500 sessions" in offbeat("train", "-", "--state", state, input=history).stderr
    first, second = records(offbeat("versions", "--state", state))
    assert second["events"] == first["events"] + history.count("\n")

    before = contents(state)
    assert {alert["key"] for alert in records(offbeat("replay", "-", "--state", state, input=test))} == {"odd"}
    sessions = records(offbeat("replay", "-", "--state", state, "--frozen", "--emit", "sessions", input=test))
    assert [session["anomalous"] for session in sessions] == [False] * 5 + [True]
    events = records(offbeat("replay", "-", "--state", state, "--emit", "events", input=test))
    assert [event["symbol"] for event in events] == [json.loads(line)["symbol"] for line in test.splitlines()]
    assert contents(state) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["replay", "missing.jsonl"], "missing.jsonl"),
        (["replay", "-", "--state", "nowhere"], "holds no state"),
        (["replay", "-", "--frozen"], "needs a model"),
        (["replay", "-", "--idle", "soon"], "--idle: 'soon' is not a duration"),
        (["run"], "--state"),
    ],
)
def test_a_mistake_gets_one_line(tmp_path, arguments, message):
    done = offbeat(*arguments, cwd=tmp_path, input="")
    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (1, "", 1)
    assert message in done.stderr
    assert not list(tmp_path.iterdir())


def test_help_loads_no_heavy_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *rig.OFFBEAT[1:], "--help"], capture_output=True, text=True
    )
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "replay" in done.stdout
    assert "typer" in loaded
    assert not loaded & {"numpy", "numba", "aiohttp", "aiomqtt", "rich"}


def test_a_key_cannot_drive_the_terminal():
    assert describe(EventScore(1, "\x1b[2J\n", "\x9b\u202e", 1.0)).isascii()
    assert describe(EventScore(1, "\x1b[2J\n", "a", 1.0)).isprintable()


def test_the_demo_catches_its_planted_fault():
    done = offbeat("demo", "--duration", "4", "--http", "127.0.0.1:0")
    assert done.returncode == 0, done.stderr
    assert "ALERT faulty-1" in done.stdout
    assert "send - --broker mqtt://127.0.0.1:" in done.stdout
