"""Which of a state folder's options apply to new input."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from offbeat.daemon import pipeline
from offbeat.daemon.config import configure
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.remembered import completed
from tests.daemon.read.reading import NEW_YEAR, NOW, from_bus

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


@pytest.mark.parametrize(("is_format_1", "times"), [(True, [NOW]), (False, [NEW_YEAR])])
def test_raw_lines_of_format_1_stay_timed_by_their_arrival(is_format_1, times, tmp_path, monkeypatch):
    inputs = {"format": "text"} | ({} if is_format_1 else {"records": None})
    checkpoint = SimpleNamespace(state={"recipe": {"settings": {}, "inputs": inputs}})
    monkeypatch.setattr(pipeline, "Checkpoints", lambda _: SimpleNamespace(newest=lambda: checkpoint))
    monkeypatch.setattr(pipeline.StateFolder, "existing_stream", lambda *_: tmp_path)
    stream = configure(None, {}, None).only_stream
    options = pipeline.remembering(stream, tmp_path, None).inputs
    assert from_bus("2026-01-01 00:00:00 up", format=options.format, time=options.time).times == times
    assert pipeline.remembering(stream, tmp_path, None, tmp_path / "a.jsonl").inputs.time is None
