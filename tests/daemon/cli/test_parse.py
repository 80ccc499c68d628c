import json

from tests import rig
from tests.daemon.read.reading import jsonl


def parsed(*arguments, **options):
    done = rig.offbeat("parse", *arguments, **options)
    return [json.loads(line) for line in done.stdout.splitlines()], done


def test_each_record_is_shown_and_a_bad_one_is_named():
    text = jsonl({"key": 7, "symbol": "a", "time": 5}, {"key": "k"}, {"key": "k", "symbols": [], "label": 0})
    rows, done = parsed("-", input=text)
    assert rows == [
        {"key": "7", "symbol": "a", "time": 5, "line": 1},
        {"key": "k", "symbol": "", "time": None, "line": 3, "end": True, "label": False},
    ]
    assert (done.returncode, "stdin:2: no value at symbol" in done.stderr) == (0, True)


def test_templates_come_from_the_state_folder(tmp_path):
    log, state = tmp_path / "app.log", tmp_path / "state"
    log.write_text("".join(f"user {name} left\n" for name in ("ann", "bob", "cat")))
    assert [row["symbol"] for row in parsed(log)[0]] == ["user <*> left"] * 3
    assert rig.offbeat("train", log, "--state", state).returncode == 0
    log.write_text("user dan left\n")
    assert parsed(log, "--state", state)[0][0]["symbol"] == "user <*> left"
