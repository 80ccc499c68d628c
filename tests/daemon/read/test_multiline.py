"""A stack trace or a split line is one event, whatever wraps its lines and however its writers interleave."""

import json
import random

import pytest

from offbeat.daemon.read import files, multiline
from tests.daemon.read.reading import NEW_YEAR, from_bus, from_file, jsonl

STAMP = "2026-01-01T00:00:00.000000000Z"
PYTHON = [
    "ERROR upload failed",
    "Traceback (most recent call last):",
    '  File "a.py", line 1, in go',
    "    go()",
    "OSError: full",
    "",
]
JAVA = ["WARN lost the lease", "java.io.IOException: reset", "\tat a.B.run(B.java:1)", "\t... 2 more"]
WRAPPERS = {
    "cri": ({"format": "text"}, lambda who, line: f"{STAMP} std{('out', 'err')[who]} F {line}"),
    "compose": ({"format": "text"}, lambda who, line: f"web-{who}  | {line}"),
    "compose -t": ({"format": "container"}, lambda who, line: f"web-{who}  | {STAMP} {line}"),
    "kubectl": ({"format": "container"}, lambda who, line: f"[pod/web/c{who}] {line}"),
    "syslog": (
        {"format": "syslog"},
        lambda who, line: f"Jan  1 00:00:00 box app[{who}]: {line.replace(chr(9), '#011')}",
    ),
    "syslog as text": ({"format": "text"}, lambda who, line: f"Jan  1 00:00:00 box app[{who}]: {line}"),
    "journald": ({"preset": "journald"}, lambda who, line: json.dumps({"_PID": who, "MESSAGE": line or " "})),
    "docker": ({"preset": "docker"}, lambda who, line: json.dumps({"log": line + "\n", "stream": who})),
    "vector": ({"preset": "vector"}, lambda who, line: json.dumps({"container_name": who, "message": line or " "})),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_interleaved_traces_are_one_event_each(name, monkeypatch):
    options, wrap = WRAPPERS[name]
    rng, queues = random.Random(0), [[*PYTHON, "INFO upload kept"] * 20, [*JAVA, "INFO lease kept"] * 20]
    turns = rng.sample([0, 1], counts=list(map(len, queues)), k=sum(map(len, queues)))
    text = "".join(wrap(who, queues[who].pop(0)) + "\n" for who in turns)
    whole = from_file(text, **options)
    for part in ("upload failed (raised OSError)", "lease (raised java.io.IOException)", "upload kept", "lease kept"):
        assert sum(symbol.endswith(part) for symbol in whole.symbols) == 20
    assert (len(whole.symbols), whole.causes) == (80, [])
    assert from_bus(text, **options).symbols == whole.symbols
    monkeypatch.setattr(files, "CHUNK", 200)
    monkeypatch.setattr(multiline, "MAX_GAP", 15)
    cut = from_file(text, **options)
    assert (cut.symbols, cut.lines) == (whole.symbols, whole.lines)


@pytest.mark.parametrize(
    ("options", "text"),
    [
        (
            {"format": "container"},
            f"{STAMP} stdout P door op\n{STAMP} stderr F fan on\n{STAMP} stdout P e\n{STAMP} stdout F ned\n",
        ),
        (
            {"preset": "docker"},
            jsonl(*({"log": log, "stream": who} for who, log in [(1, "door op"), (2, "fan on\n"), (1, "ened\n")])),
        ),
        (
            {"preset": "journald"},
            jsonl(
                {"MESSAGE": "door op", "CONTAINER_PARTIAL_MESSAGE": "true"}, {"MESSAGE": "ened"}, {"MESSAGE": "fan on"}
            ),
        ),
        (
            {"text": "log.msg"},
            jsonl(*({"log": log, "stream": 1} for log in ['{"msg": "door op', 'ened"}\n', '{"msg": "fan on"}\n'])),
        ),
    ],
)
def test_a_split_line_is_joined(options, text):
    assert from_file(text, **options).symbols == ["door opened", "fan on"]


def test_raw_text_keeps_its_prefix_for_patterns_and_templates():
    found = from_file(
        f"{STAMP} stdout P door op\n{STAMP} stdout F ened\n{STAMP} stdout F door opened\n", "a.log", key="re: (std...) "
    )
    assert found.events == [found.events[1]] * 2
    assert (found.keys[0], found.times) == ("stdout", [NEW_YEAR] * 2)


def test_a_container_is_the_source_and_its_line_may_hold_json():
    text = 'web-1  | 2026-01-01 00:00:00 up\ndb     | {"job": 7}\ninfo | up\n'
    found = from_file(text, "a.log")
    assert (found.sources, found.times) == (["web-1", "db", None], [NEW_YEAR, None, None])
    assert from_file(text, format="container", symbol="log.job").symbols == ["7"]


def test_records_that_only_look_like_pieces_stay_events():
    stripped = jsonl(*({"log": log, "stream": "stdout"} for log in ("loaded", "   indented", "done")))
    assert from_file(stripped, preset="docker").symbols == ["loaded", "indented", "done"]


def test_a_note_of_repeats_finds_its_line_in_an_earlier_block(monkeypatch):
    monkeypatch.setattr(files, "CHUNK", 50)
    monkeypatch.setattr(multiline, "MAX_GAP", 2)
    words = ["red", "tan", "blue", "pink"] * 5
    text = "".join(f"Jan  1 00:00:00 h a: {word}\nJan  1 00:00:00 h last message repeated 1 times\n" for word in words)
    assert from_file(text, format="syslog").symbols == [word for word in words for _ in range(2)]


@pytest.mark.parametrize("between", ["lease renewed", "INFO lease renewed", "10.0.0.1 - - [09:00:01] GET"])
@pytest.mark.parametrize("second", [JAVA, PYTHON, JAVA[1:], ["Exception in thread main", JAVA[2]]])
def test_a_line_between_two_traces_stays_an_event(between, second):
    assert from_file("\n".join([*JAVA, between, *second]), "a.log").lines == [1, 5, 6]
