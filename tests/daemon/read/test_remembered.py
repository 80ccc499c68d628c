"""Which of a state folder's options apply to new input."""

from pathlib import Path

import pytest

from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.remembered import completed

TABLE = {"format": "csv", "key": ("order",), "symbol": ("step",), "time_format": "%d/%m/%Y", "timezone": "Europe/Oslo"}
FIELDS = {"key": ("order",), "symbol": ("step",), "timezone": "Europe/Oslo"}
RAW = {"format": "text", "key": ("re:id=(.)",), "mask": ("x+",)}


@pytest.mark.parametrize(
    ("stored", "given", "name", "expected"),
    [
        (TABLE, {}, "-", TABLE),
        (TABLE, {"timezone": "UTC"}, "a.txt", TABLE | {"timezone": "UTC"}),
        (TABLE, {}, "a.jsonl", FIELDS),
        (TABLE, {}, None, FIELDS),
        (TABLE, {"format": "strings"}, "a", {"format": "strings", "timezone": "Europe/Oslo"}),
        (TABLE, {"text": "note"}, "a", TABLE | {"symbol": (), "text": "note"}),
        (TABLE, {"preset": "journald"}, "a", {"preset": "journald"}),
        ({"encoding": "cp1252"}, {}, "a.jsonl", {}),
        ({"encoding": "cp1252"}, {}, "a.csv", {"encoding": "cp1252"}),
        (RAW | {"raw_text": True}, {}, None, RAW),
        (RAW, {"mask": ("",)}, "a", RAW | {"mask": ()}),
        ({"recorded": True, "key": ("topic:1",)}, {}, None, {"key": ("topic:1",)}),
        ({"preset": "journald", "id": "__CURSOR"}, {}, "a.json", {"preset": "journald", "id": "__CURSOR"}),
    ],
)
def test_what_is_left_out_is_taken_from_the_state(stored, given, name, expected):
    found = completed(InputOptions(**given), given, InputOptions(**stored), name and Path(name))
    assert found == InputOptions(**expected)
