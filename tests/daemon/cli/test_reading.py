"""Commands read input as their state folder did, and refuse to learn from a file that is mostly unreadable."""

import json

import pytest

from tests.rig import offbeat

LINES = "".join(f"job=j{n} {step}\n" for n in range(30) for step in ("began", "ended"))


@pytest.fixture
def state(tmp_path):
    (tmp_path / "app.log").write_text(LINES)
    assert not offbeat(
        "train", tmp_path / "app.log", "--key", r"re:job=(\w+)", "--state", tmp_path / "state"
    ).returncode
    return tmp_path / "state"


def test_a_state_folder_remembers_and_names_a_conflict(state):
    for command in (["replay", "--emit", "sessions", "--state"], ["parse", "--state"], ["score"]):
        done = offbeat(*command, state, "-", input=LINES)
        assert len({json.loads(line)["key"] for line in done.stdout.splitlines()}) == 30
        assert "was made with" not in done.stderr
    said = offbeat("replay", "-", "--state", state, "--key", "re:began", input=LINES).stderr
    assert r"made with --key 're:job=(\w+)', and now has --key re:began" in said


def test_the_daemon_remembers_too(state, broker, client, start_daemon):
    daemon = start_daemon(broker)
    client.paho.publish("offbeat/in/app", b"job=fresh began\njob=other began", 1)
    assert daemon.reaches(62) == 62
    assert daemon.status()["open_sessions"] == 2


@pytest.mark.parametrize("command", ["learn --output", "train --state"])
def test_learning_fails_when_most_of_the_file_is_skipped(command, tmp_path):
    done = offbeat(*command.split(), tmp_path / "made", "-", input='{"symbol": "a"}\n' + "a=1 b=2\n" * 9)
    assert done.returncode == 1
    assert "9 of 10 records in stdin were skipped" in done.stderr
