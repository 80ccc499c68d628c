"""logfmt, access logs, XES, nested records, logs with directives, syslog's dialects, and records' own levels."""

import itertools
import json

import msgpack
import pytest

from offbeat.daemon.read import files
from offbeat.daemon.read.formats import syslog
from offbeat.online.batch import ERROR, FINE, NO_LEVEL, WARNING
from offbeat.online.errors import InputError
from tests.daemon.read.reading import NEW_YEAR, from_bus, from_file, jsonl

LOGFMT = 'ts=2026-01-01T00:00:00Z level=warn job=j7 msg="disk is \\"hot\\" at a=b" empty= flag\n'
ACCESS = '2001:db8::1 - ann lee [01/Jan/2026:01:00:00 +0100] "GET /seats?row=4 HTTP/2.0" 503 - "-" "curl \\"x\\""\n'
XES = """<?xml version="1.0" encoding="ISO-8859-1"?>
<log xmlns="http://www.xes-standard.org/">
<global scope="event"><string key="concept:name" value="none"/></global>
<trace><string key="concept:name" value="t1"/><string key="town" value="Tromsø"/>
<event><date key="time:timestamp" value="2026-01-01T00:00:09Z"/>
<string key="concept:name" value="sign &amp; seal"><string key="concept:name" value="nested"/></string></event>
</trace><trace>
<event><string key="concept:name" value="apply"/><date key="time:timestamp" value="2026-01-01T00:00:00Z"/></event>
</trace></log>""".encode("latin-1")


def test_logfmt():
    found = from_bus(LOGFMT + "no pairs here\n", format="logfmt", key="job", symbol="msg")
    assert (found.events, found.causes) == ([("j7", 'disk is "hot" at a=b')], ["syntax"])
    assert (found.times, found.levels) == ([NEW_YEAR], [WARNING])


@pytest.mark.parametrize("line", [ACCESS, f"shop.example:443 {ACCESS}", ACCESS.split(' "-"')[0]])
def test_access_logs(line):
    found = from_file(line, format="access", symbol="method,path,status")
    assert (found.events, found.times, found.levels) == ([("2001:db8::1", "GET /seats 503")], [NEW_YEAR], [ERROR])
    assert from_file(line, format="access", key="user").keys == ["ann lee"]


@pytest.mark.parametrize("chunk", [7, 1 << 20])
def test_xes(chunk, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", chunk)
    found = from_file(XES, "permits.xes", source="case:town?")
    assert found.events == [("trace 2", "apply"), ("t1", "sign & seal")]
    assert (found.times, found.sources) == ([NEW_YEAR, NEW_YEAR + 9], [None, "Tromsø"])


@pytest.mark.parametrize("data", [XES[:-9], b'<!DOCTYPE log [<!ENTITY a "aaaa">]><log>&a;</log>'])
def test_xes_that_is_cut_off_or_declares_entities_is_refused(data):
    with pytest.raises(InputError, match="not valid XES"):
        from_file(data, "permits.xes")
    assert from_bus(data, XES, format="xes").causes == ["syntax"]


def test_records_fall_back_on_the_outer_object():
    outer = {"unit": {"id": "u1"}, "data": {"steps": [{"symbol": "a", "unit": {}}, {"symbol": "b", "unit": {"id": 2}}]}}
    found = from_bus(jsonl(outer, {"data": {"steps": 3}}, {}), records="data.steps", key="unit.id")
    assert (found.events, found.causes) == ([("u1", "a"), ("2", "b")], ["syntax"] * 2)


def test_json_inside_a_string():
    records = [{"body": json.dumps({"job": {"id": 4}, "msg": "began"})}, {"body": "{broken"}]
    assert from_bus(jsonl(*records), key="body.job.id?", symbol="body.msg|body").events == [
        ("4", "began"),
        ("in/t", "{broken"),
    ]


def test_w3c_fields_may_change():
    text = (
        "#Software: a server\r\n#Fields: date time c-ip cs-method sc-status\r\n2026-01-01 00:00:00 ::1 GET 200\r\n"
        "#Date: 2026-01-01 00:00:01\r\n#Fields: date time cs-method c-ip sc-status\r\n2026-01-01 00:00:01 PUT - 404\r\n"
    )
    found = from_file(text, format="csv", key="c-ip?", symbol="cs-method")
    assert (found.events, found.times) == ([("::1", "GET"), ("events", "PUT")], [NEW_YEAR, NEW_YEAR + 1])
    assert (found.levels, found.causes) == ([FINE, WARNING], [])


def test_zeek_has_no_quoting():
    text = (
        f'#separator \\x09\n#fields\tts\tuid\tquery\n#types\ttime\tstring\tstring\n{NEW_YEAR}.5\tC1\t"a b\n#close\tx\n'
    )
    found = from_file(text, format="csv", key="uid", symbol="query")
    assert (found.events, found.times, found.causes) == ([("C1", '"a b')], [NEW_YEAR + 0.5], [])


def test_event_viewer_has_a_column_without_a_name():
    text = (
        "Keywords,Date and Time,Source,Event ID,Task Category\nAudit,2026-01-01 00:00:00,Security,4624,Logon,Let in\n"
    )
    assert from_file(text, "a.csv", key="source", symbol="message").events == [("Security", "Let in")]


def test_a_dataframe_writes_a_whole_key_with_a_point():
    assert from_file("key,symbol\n7,a\n7.0,a\nv1.0,a\n", "a.csv").keys == ["7", "7", "v1.0"]


@pytest.mark.parametrize(
    ("line", "key", "message", "level"),
    [
        ("Jan  1 00:00:00 <daemon.err> nas smbd[7]: share lost", "nas/smbd", "share lost", ERROR),
        ("Jan  1 00:00:00 box user.warn kernel: too hot", "box/kernel", "too hot", WARNING),
        ("Thu Jan  1 00:00:00 2026 daemon.info dnsmasq[7]: ready", "dnsmasq", "ready", FINE),
        ("<187>77: core: .Jan  1 00:00:00.000 UTC: %ENV-3-FAN: stopped", "core", "%ENV-3-FAN: stopped", ERROR),
        ("Jan  1 00:00:00 10.0.0.1 77: *Jan  1 00:00:00.1: %SYS-5-UP: on", "10.0.0.1", "%SYS-5-UP: on", FINE),
        ("<164>Jan 01 2026 00:00:00 wall : %ASA-4-106023: Deny", "wall", "%ASA-4-106023: Deny", WARNING),
        ("<14> Jan 1 00:00:00 hub port: up", "hub/port", "up", FINE),
        ("2026-01-01 00:00:00 nas sync[3]: done", "nas/sync", "done", NO_LEVEL),
        ('<14>1 2026-01-01T00:00:00Z nas sync - - [job@1 step="copy"]', "nas/sync", '[job@1 step="copy"]', FINE),
        ("<12>date=2026-01-01 time=00:00:00 devname=fw", "fw", "date=2026-01-01 time=00:00:00 devname=fw", WARNING),
    ],
)
def test_syslog_dialects(line, key, message, level):
    found = from_bus(line, format="syslog", symbol="message")
    assert (found.events, found.times, found.levels) == ([(key, message)], [NEW_YEAR], [level])


def test_syslog_without_a_time():
    found = from_bus("<14>hub port: up", "<14>cron: ran", "<14>the fan stopped", format="syslog", symbol="message")
    assert found.events == [("hub/port", "up"), ("cron", "ran"), ("in/t", "the fan stopped")]


def test_structured_data_has_fields():
    assert from_bus('<14>1 - h a - - [x@1 a="1"][y@1 step="copy"] go', format="syslog", symbol="data.step").symbols == [
        "copy"
    ]


def test_syslog_repeats_are_events_up_to_a_limit():
    lines = [
        "one a: red",
        "two b: blue",
        "one last message repeated 2 times",
        "two b: message repeated 99999 times: [ tan]",
    ]
    found = from_file("".join(f"Jan  1 00:00:00 {line}\n" for line in lines), format="syslog")
    assert found.events == [("one/a", "red"), ("two/b", "blue"), *[("one/a", "red")] * 2, *[("two/b", "tan")] * 100]


def test_a_message_full_of_repeats_is_bounded(monkeypatch):
    monkeypatch.setattr(syslog, "MAX_ALL_REPEATS", 150)
    assert len(from_bus("<14>a: message repeated 100 times: [ x]\n" * 5, format="syslog").symbols) == 153


@pytest.mark.parametrize("chunk", [5, 1 << 20])
def test_fluent_pairs(chunk, monkeypatch):
    monkeypatch.setattr(files, "CHUNK", chunk)
    stamp = msgpack.ExtType(0, NEW_YEAR.to_bytes(4) + (500_000_000).to_bytes(4))
    pairs = [[NEW_YEAR, {"symbol": "a"}], [stamp, {"symbol": "b"}], [[stamp, {}], {"symbol": "c"}]]
    found = from_file(b"".join(map(msgpack.packb, pairs)), format="msgpack")
    assert (found.symbols, found.times, found.causes) == (list("abc"), [NEW_YEAR] + [NEW_YEAR + 0.5] * 2, [])
    found = from_file(jsonl(pairs[0], [NEW_YEAR + 0.5, {"symbol": "b", "time": NEW_YEAR + 7}]))
    assert (found.symbols, found.times, found.causes) == (list("ab"), [NEW_YEAR, NEW_YEAR + 7], [])


@pytest.mark.parametrize(
    ("fields", "level"),
    [
        ({"level": "INFO", "status": 502}, ERROR),
        ({"level": 40}, WARNING),
        ({"status": "404.0"}, WARNING),
        ({"level": 3}, NO_LEVEL),
        ({"log": {"level": "Warning"}}, WARNING),
        ({"PRIORITY": "2"}, ERROR),
        ({"severityNumber": 9}, FINE),
        ({"exit_code": -9}, ERROR),
        ({"status": "shipped"}, NO_LEVEL),
    ],
)
def test_a_record_has_its_own_level(fields, level):
    assert from_bus(jsonl({"symbol": "a"} | fields, {"symbol": "a"})).levels == [level, NO_LEVEL]


def test_a_span_has_its_status_as_its_level():
    spans = [{"name": "a", "status": {"code": code}} for code in (0, 2, "STATUS_CODE_ERROR")]
    data = jsonl({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]})
    assert from_bus(data, format="otlp").levels == [NO_LEVEL, ERROR, ERROR]


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        (LOGFMT, "--format logfmt"),
        (ACCESS, "--format access"),
        (XES, "--format xes"),
        ("Jan  1 00:00:00 nas smbd[7]: share lost\n", "--format syslog"),
        ("#Fields: date time\n2026-01-01 00:00:00\n", "--format csv"),
        ("job;step\n1;a\n", "--format csv"),
        ("cpu,host=a idle=3 1767225600\n", "--format influx"),
        ('2026-01-01T00:00:00.1Z stdout F {"job": 1}\n', "--format container"),
        (msgpack.packb({"job": 1}), "--format msgpack"),
        ('{"resourceLogs": []}', "--format otlp"),
        ('{"steps": [{"job": 1, "step": "a"}]}', "--records steps"),
    ],
)
def test_a_refusal_names_what_would_work(data, advice):
    with pytest.raises(InputError, match=advice):
        from_file(data, "a.log", key="job", symbol="step")


def test_json_that_is_read_as_raw_text_draws_a_warning(caplog):
    from_file(jsonl({"at": 1, "msg": "began"}), "a.log")
    assert "--text msg" in caplog.text


def test_a_recorded_topic_with_a_space_needs_tabs(caplog):
    options = {"recorded": True, "format": "text", "key": "topic:1"}
    assert from_file(f"{NEW_YEAR}.0\thome/Hall Lamp/state\ton\n", **options).events == [("Hall Lamp", "on")]
    assert not caplog.text
    from_file(f"{NEW_YEAR}.0 home/Hall Lamp/state on\n", **options)
    assert "may hold a space" in caplog.text


def test_the_short_way_for_usual_lines_gives_what_the_long_way_does(monkeypatch):
    parts = [
        ["", "<14>"],
        ["Jan  1 00:00:00 ", "Jan 11 00:00:00 "],
        ["box ", "a.example.org ", "10.0.0.7 ", "2026 ", "auth.info ", "UTC ", "box: ", ""],
        ["app: ", "a/b[7]: ", "7: ", "auth.info app: ", "app ", "app:"],
        ["up", "", " up", "a#012b", "a\N{NO-BREAK SPACE}b", "%A-3-B: c", "date=2026-01-01 time=00:00:07", "a: b"],
    ]
    lines = list(map("".join, itertools.product(*parts)))
    quick = list(map(syslog.parse_syslog, lines))
    monkeypatch.setattr(syslog, "_usual", lambda _: None)
    assert quick == list(map(syslog.parse_syslog, lines))
