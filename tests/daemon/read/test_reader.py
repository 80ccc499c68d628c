import gzip
import json

import pytest

from offbeat.daemon.read import files, stream
from offbeat.daemon.read.limits import MANY_SYMBOLS
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message, Reader
from offbeat.online.errors import InputError, SettingError
from offbeat.online.symbols import MAX_SYMBOLS
from tests.daemon.read.reading import from_bus, from_file, jsonl

EVENT = b'{"symbol": "a"}\n'


def test_gzip_in_a_file_and_on_a_bus():
    assert from_file(gzip.compress(b"job 1 done\n"), "app.log.2.gz").symbols == ["job <*> done"]
    found = from_bus(gzip.compress(EVENT), gzip.compress(EVENT)[:-9], EVENT)
    assert (found.symbols, found.causes) == (["a", "a"], ["syntax"])
    with pytest.raises(InputError, match="to its end"):
        from_file(gzip.compress(EVENT)[:-9])


def test_fields_mean_that_a_log_holds_json():
    assert from_file(jsonl({"msg": "job 1 done"}), "app.log", text="msg").symbols == ["job <*> done"]


def test_other_encodings(caplog):
    table = "key,symbol\r\nTromsø,åpen\r\n"
    for encoding in ("utf-16", "cp1252"):
        assert from_file(table.encode(encoding), "a.csv", encoding=encoding).events == [("Tromsø", "åpen")]
    assert from_file(table.replace("\n", ""), "a.csv").events == [("Tromsø", "åpen")]
    assert not caplog.text
    assert from_file(table.encode("cp1252"), "a.csv").keys == [r"Troms\xf8"]
    assert "a.csv:2 is not UTF-8" in caplog.text


@pytest.mark.parametrize(
    ("data", "options", "advice"),
    [
        (jsonl({"device": "d", "event": {"name": "on"}}), {}, "--symbol.*--text.*Fields found: device, event.name"),
        (jsonl({"device": "d", "symbol": "on"}), {"key": "devise"}, "devise.*--key.*Fields found: device, symbol"),
        ("Report\nDevice;Event\nd;on\n", {"format": "csv"}, "--symbol.*Fields found: Device, Event"),
        ("link is down\n", {}, "--format: text"),
        (jsonl({"symbol": "a"}), {"format": "influx"}, "--format json"),
        ("link is down\n".encode("utf-16"), {"format": "text"}, "--encoding utf-16"),
        ("link is down\n".encode("utf-16-le"), {"format": "text"}, "--encoding utf-16-le"),
        (b"PK\x03\x04", {"format": "csv"}, "save it as CSV"),
        ("\n", {}, "is empty"),
    ],
    ids=range(9),
)
def test_a_file_that_gives_nothing_says_what_would_help(data, options, advice):
    with pytest.raises(InputError, match=advice):
        from_file(data, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"key": "re:("},
        {"key": "topic:x"},
        {"key": "a,"},
        {"mask": ("[",)},
        {"format": "text", "key": "id"},
        {"encoding": "zip"},
    ],
)
def test_senseless_options_are_refused(options):
    with pytest.raises(SettingError):
        from_file(EVENT, **options)


def test_selectors_that_find_nothing_draw_one_warning(caplog):
    from_bus(EVENT)
    assert not caplog.text
    from_bus(*[jsonl({"symbol": "a", "device": "d", "ts": 1})] * 3, group=1, time="tz")
    assert [("--key" in text, "--time" in text, "device, ts" in text) for text in caplog.messages] == [
        (True, False, True),
        (False, True, True),
    ]


@pytest.fixture
def small_limit(monkeypatch):
    monkeypatch.setattr(stream, "MAX_BYTES", 1 << 20)
    monkeypatch.setattr(files, "CHUNK", 1 << 17)


def test_what_is_too_large_costs_only_itself(small_limit):
    huge = json.dumps({"symbol": "b", "padding": "x" * (4 << 20)}).encode() + b"\n"
    found = from_bus(EVENT, huge, gzip.compress(huge), EVENT)
    assert (found.symbols, found.causes) == (["a", "a"], ["size"] * 2)
    for form in ("json", "text"):
        found = from_file(EVENT + huge + EVENT, format=form)
        assert (found.lines, [each[:2] for each in found.rejected]) == ([1, 3], [("events:2", "size")])


def test_an_array_may_be_larger_than_a_record(small_limit):
    assert len(from_file(json.dumps([{"symbol": "a", "padding": "x" * 1000}] * 3000)).symbols) == 3000


def test_a_field_that_explodes_the_alphabet_is_named_once(caplog):
    reader = Reader(InputOptions(symbol=("request",)), print)
    vocabulary = reader.vocabulary()
    for start in range(0, MAX_SYMBOLS + MANY_SYMBOLS, MANY_SYMBOLS):
        payload = b"".join(b'{"request": %d}' % number for number in range(start, start + MANY_SYMBOLS))
        vocabulary.encode(reader.messages([Message("t", payload, 0, False)]).symbols)
    assert len(vocabulary.names) == MAX_SYMBOLS
    assert [message.split()[0] for message in caplog.messages] == ["request"]
