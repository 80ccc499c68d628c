import time

import numpy as np
import pytest

from offbeat.online.errors import InputError, StateError
from offbeat.storage.checkpoints import Checkpoint, Checkpoints
from offbeat.storage.files import replacing, write_private
from offbeat.storage.folder import StateFolder
from offbeat.storage.journal import Journal
from offbeat.storage.numbered_files import NumberedFiles
from offbeat.storage.outbox import Queue
from offbeat.storage.versions import Versions


def test_a_second_writer_is_refused_until_the_first_has_gone(tmp_path):
    with StateFolder(tmp_path).locked():
        identity = StateFolder(tmp_path).identity()
        with pytest.raises(StateError, match="in use"), StateFolder(tmp_path).locked():
            pass
    with StateFolder(tmp_path).locked():
        assert StateFolder(tmp_path).identity() == identity


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "offbeat.json").write_text('{"format": 99, "whatever": []}')
    with pytest.raises(StateError, match="newer release"), StateFolder(tmp_path).locked():
        pass


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_private(tmp_path / "file", b"old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "file") as file:
        file.write(b"new" * (1 // 0))
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_any_changed_byte_or_cut_is_noticed(tmp_path):
    shelf = NumberedFiles(tmp_path)
    path = shelf.path(shelf.add({"position": 5}, {"counts": np.arange(3), "nested": [{"text": "é"}]}))
    about, state = shelf.load(1)
    assert (about["position"], state["counts"].tolist(), state["nested"]) == (5, [0, 1, 2], [{"text": "é"}])
    sound = path.read_bytes()
    for at in range(len(sound)):
        for damaged in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(InputError):
                shelf.load(1)


def test_a_damaged_checkpoint_never_becomes_the_spare(tmp_path, caplog):
    checkpoints = Checkpoints(tmp_path)
    assert [checkpoints.save(Checkpoint(position, {})) for position in (10, 20, 30)] == [0, 10, 20]
    (tmp_path / "checkpoints/00000003.state").write_bytes(b"")
    checkpoints = Checkpoints(tmp_path)
    assert checkpoints.newest().position == 20
    assert "damaged" in caplog.text
    assert checkpoints.save(Checkpoint(40, {})) == 20
    assert NumberedFiles(tmp_path / "checkpoints").numbers() == [2, 4]
    for path in (tmp_path / "checkpoints").iterdir():
        path.write_bytes(b"")
    with pytest.raises(StateError, match="every checkpoint"):
        Checkpoints(tmp_path).newest()


def test_a_damaged_journal_says_what_to_do(tmp_path):
    (tmp_path / "journal.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(StateError, match="move it"):
        Journal(tmp_path)


def test_hourly_versions_stay_few_and_reach_back_weeks(tmp_path, monkeypatch):
    versions = Versions(tmp_path)
    monkeypatch.setattr("os.fsync", lambda _: None)
    for hour in range(700):
        monkeypatch.setattr(time, "time", lambda hour=hour: hour * 3600.0)
        versions.save({"hour": hour}, events=hour, reason="periodic")
    ages = [699 - versions.load(version.version)["hour"] for version in versions.all()]
    assert len(ages) <= 13
    assert ages[-4:] == [3, 2, 1, 0]
    assert ages[0] >= 14 * 24
    assert any(24 <= age <= 48 for age in ages)
    with pytest.raises(InputError, match="no model version 2"):
        versions.load(2)


def test_the_outbox_drops_its_oldest_and_stores_only_what_waits(tmp_path):
    journal = Journal(tmp_path)
    queue = Queue(journal, "alerts", 3500)
    for letter in b"abcde":
        queue.put((bytes([letter]) * 499 + b"\n") * 2)
    assert queue.dropped == 4
    with journal.transaction():
        queue.store(journal)
    number, records = queue.peek(1)
    assert set(records) == set(b"c\n")
    queue.delivered(number)
    with journal.transaction():
        queue.store(journal)
    assert set(Queue(journal, "alerts", 3500).peek(9999)[1]) == set(b"de\n")
    assert Queue(journal, "scores", 3500).size == 0


def test_large_arrays_and_lists_come_back_from_the_shelf_as_they_were(tmp_path):
    rows = np.zeros(30_001, np.dtype([("at", "f8"), ("seen", "?")], align=True))
    rows["at"] = np.arange(len(rows))
    square = np.arange(40_000, dtype=np.int16).reshape(200, 200)
    state = {"rows": rows, "square": square, "turned": square.T, "keys": [str(n) for n in range(70_003)]}
    shelf = NumberedFiles(tmp_path)
    loaded = shelf.load(shelf.add({}, {"inner": state}))[1]["inner"]
    assert loaded.keys() == state.keys()
    for name, value in state.items():
        assert np.array_equal(loaded[name], value), name
