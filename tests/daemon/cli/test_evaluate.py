import json

import pytest

from tests.rig import offbeat

USUAL, SWAPPED = ["login", "cart", "pay", "ship"], ["login", "cart", "ship", "pay"]
# Two faults show, one does not, and one session that is labelled normal is odd.
SESSIONS = {f"s{i}": (USUAL, False) for i in range(300)} | {
    "a": (SWAPPED, True),
    "b": (["login", "ship"], True),
    "c": (USUAL, True),
    "d": (["pay"], False),
}
EXPECTED = {"found": 2, "faults": 3, "false_alarms": 1, "normal": 301}


def evaluated(tmp_path, files, *options):
    for name, lines in files.items():
        (tmp_path / name).write_text("\n".join(lines))
    return offbeat("evaluate", *(tmp_path / word if word in files else word for word in options))


def strings():
    return [f"{key},{' '.join(symbols)}" for key, (symbols, _) in SESSIONS.items()]


@pytest.mark.parametrize(
    ("files", "options"),
    [
        (
            {"x.jsonl": [json.dumps({"key": k, "symbols": s, "label": bad}) for k, (s, bad) in SESSIONS.items()]},
            ["x.jsonl"],
        ),
        (
            {
                "x.csv": ["Key;Symbol;End;Status"]
                + [
                    f"{key};{symbol};{symbol == symbols[-1]};{'Fault' if bad and symbol == 'login' else ''}"
                    for key, (symbols, bad) in SESSIONS.items()
                    for symbol in symbols
                ]
            },
            ["x.csv", "--truth", "status"],
        ),
        (
            {
                "x": strings(),
                "y.csv": ["Id,Label", *(f"{k},{'Anomaly' if bad else 'Normal'}" for k, (_, bad) in SESSIONS.items())],
            },
            ["x", "--format", "strings", "--labels", "y.csv", "--labels-key", "id"],
        ),
    ],
)
def test_labels_in_the_file_or_beside_it(tmp_path, files, options):
    done = evaluated(tmp_path, files, *options)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout).items() >= EXPECTED.items()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["key,label", "a,perhaps"], "the label of 'a' is 'perhaps'"),
        (["key,verdict", "a,1"], "--truth"),
        (["id,label", "a,1"], "--labels-key"),
        (["key,label", "A-1,1"], "no labelled key, such as 'A-1'"),
    ],
)
def test_labels_that_cannot_be_used_are_named(tmp_path, labels, message):
    done = evaluated(tmp_path, {"x": strings(), "y.csv": labels}, "x", "--format", "strings", "--labels", "y.csv")
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr
