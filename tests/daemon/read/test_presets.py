"""Each payload here is written to the shape that its producer documents."""

import json

import pytest

from offbeat.daemon.read import files
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message, Reader
from offbeat.storage.packing import pack, unpack
from tests.daemon.read.reading import NEW_YEAR, NOW, from_bus, from_file, jsonl

STAMP = "2026-01-01T00:00:00.250000000Z"


def test_vector():
    records = [
        {
            "file": "/var/log/shop.log",
            "host": "web",
            "message": "paid 12 EUR",
            "source_type": "file",
            "timestamp": STAMP,
        },
        {
            "kubernetes": {"pod_namespace": "eu", "pod_name": "shop-0", "container_name": "proxy"},
            "file": "/x",
            "message": "ready",
            "timestamp": STAMP,
        },
        {"message": "hello"},
    ]
    found = from_bus(json.dumps(records), preset="vector")
    assert found.events == [("web//var/log/shop.log", "paid <*> EUR"), ("eu/shop-0/proxy", "ready"), ("in/t", "hello")]
    assert found.times == [NEW_YEAR + 0.25, NEW_YEAR + 0.25, NOW]


def test_telegraf_in_both_formats():
    lines = f'tail,host=web,path=/a message="job 4 done" {NEW_YEAR}000000000\nping,host=web ms=3.5 {NEW_YEAR}000000000'
    tail = {"fields": {"message": "job 4 done"}, "name": "tail", "tags": {"host": "web"}, "timestamp": NEW_YEAR}
    ping = tail | {"fields": {"ms": 3.5}, "name": "ping"}
    for found in (
        from_bus(lines, preset="telegraf"),
        from_bus(jsonl(tail, ping), preset="telegraf-json"),
        from_bus(jsonl({"metrics": [tail, ping]}), preset="telegraf", format="json"),
    ):
        assert (found.events, found.times) == ([("web", "tail job <*> done"), ("web", "ping")], [NEW_YEAR] * 2)


def test_journald(caplog):
    common = {"_HOSTNAME": "web", "__REALTIME_TIMESTAMP": f"{NEW_YEAR}500000"}
    records = [
        {"_SYSTEMD_UNIT": "init.scope", "UNIT": "shop.service", "MESSAGE": "Started Shop."},
        {"_SYSTEMD_UNIT": "shop.service", "MESSAGE": list(b"\x1b[32mlistening\x1b[0m on 8080")},
        {"SYSLOG_IDENTIFIER": "kernel", "MESSAGE": ["link is up", "link is up"]},
        {"_SYSTEMD_UNIT": "shop.service", "MESSAGE": None},
    ]
    found = from_file(jsonl(*(common | record for record in records)), preset="journald")
    assert found.keys == ["web/shop.service", "web/shop.service", "web/kernel", "web/shop.service"]
    assert found.symbols == ["Started Shop.", "listening on <*>", "link is up", "(no message)"]
    assert (found.times, found.causes) == ([NEW_YEAR + 0.5] * 4, [])
    assert "--all" in caplog.text


def test_the_user_overrides_a_preset():
    record = jsonl({"_HOSTNAME": "web", "_PID": "4", "MESSAGE": "hello", "PRIORITY": "6"})
    assert from_bus(record, preset="journald", key="_PID", symbol="PRIORITY").events == [("4", "6")]


@pytest.mark.parametrize(
    "line",
    [
        "<30>Jan  1 00:00:00 web shop[41]: sold 3 seats",
        "Jan 01 00:00:00 web shop: sold 3 seats\r",
        "2026-01-01T01:00:00.000000+01:00 web shop[41]: sold 3 seats#012  more",
        "<30>1 2026-01-01T00:00:00Z web shop 41 - - \ufeffsold 3 seats",
        r'88 <30>1 2026-01-01T00:00:00Z web shop - SALE [a@1 b="x\]\" y"][c@1] sold 3 seats',
    ],
)
def test_syslog(line):
    found = from_bus(line, "not syslog", preset="syslog")
    assert (found.events, found.times, found.causes) == ([("web/shop", "sold <*> seats")], [NEW_YEAR], ["syntax"])


def test_syslog_fields():
    found = from_bus(
        "<27>1 - web shop - SALE - x", "Jan  1 00:00:00 web shop: x", format="syslog", symbol="severity,msgid"
    )
    assert (found.symbols, found.causes) == (["err SALE"], ["symbol"])


def test_otlp_logs_and_spans():
    resource = {"attributes": [{"key": "service.name", "value": {"stringValue": "shop"}}]}
    user = [{"key": "cart.id", "value": {"intValue": "9"}}]
    body = {"kvlistValue": {"values": [{"key": "message", "value": {"stringValue": "idle"}}]}}
    logs = [
        {
            "timeUnixNano": f"{NEW_YEAR}000000000",
            "traceId": "1f" * 16,
            "body": {"stringValue": "paid 3"},
            "attributes": user,
        },
        {"timeUnixNano": "0", "observedTimeUnixNano": (NEW_YEAR + 1) * 10**9, "traceId": "", "body": body},
    ]
    spans = [{"traceId": "1f" * 16, "name": "GET /cart", "endTimeUnixNano": f"{NEW_YEAR + 2}000000000"}]
    data = jsonl(
        {"resourceLogs": [{"resource": resource, "scopeLogs": [{"scope": {}, "logRecords": logs}]}]},
        {"resourceLogs": [{"scopeLogs": 3}]},
        {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]},
    )
    found = from_file(data, preset="otlp")
    assert found.events == [("1f" * 16, "paid <*>"), ("shop", "idle"), ("1f" * 16, "GET /cart")]
    assert (found.times, found.lines, found.causes) == ([NEW_YEAR + n for n in range(3)], [1, 1, 3], ["syntax"])
    assert from_file(data, format="otlp", key="attributes.cart.id").keys == ["9", "shop", "events"]


ZIGBEE = [
    ("zigbee2mqtt/bridge/state", '{"state": "online"}'),
    ("zigbee2mqtt/Hall door", '{"contact": true, "battery": 97, "last_seen": "2026-01-01T00:00:00Z"}'),
    ("zigbee2mqtt/Hall door", '{"contact": true, "battery": 96, "last_seen": "2026-01-01T00:01:00Z"}'),
    ("zigbee2mqtt/Hall door", '{"contact": false, "update": {"state": "idle"}}'),
    ("zigbee2mqtt/hall/lamp/set", '{"state": "ON"}'),
    ("zigbee2mqtt/hall/lamp", '{"state": "ON", "brightness": 200}'),
    ("zigbee2mqtt/hall/lamp/availability", '{"state": "offline"}'),
    ("zigbee2mqtt/button", '{"action": "single"}'),
    ("zigbee2mqtt/button/action", "single"),
    ("zigbee2mqtt/button", '{"action": ""}'),
    ("zigbee2mqtt/button", '{"action": "single"}'),
]


def test_zigbee2mqtt_reports_changes_on_a_bus_and_in_a_recording():
    recording = "".join(f"{topic} {payload}\n" for topic, payload in ZIGBEE)
    for found in (from_bus(*ZIGBEE, group=2, preset="zigbee2mqtt"), from_file(recording, preset="zigbee2mqtt")):
        assert found.events == [
            ("Hall door", "contact=true"),
            ("Hall door", "contact=false"),
            ("hall/lamp", "state=ON"),
            ("hall/lamp", "availability=offline"),
            *[("button", "action=single")] * 2,
        ]
        assert not found.rejected
    assert found.lines == [2, 4, 6, 7, 8, 11]


def test_a_recording_may_have_times_and_any_format():
    found = from_file(f"{NEW_YEAR}.5 plant/pump a b\n\nplant/fan c\n", format="strings", recorded=True, key="topic:1")
    assert found.events == [("pump", "a"), ("pump", "b"), ("fan", "c")]
    assert (found.times, found.lines) == ([NEW_YEAR + 0.5, NEW_YEAR + 0.5, None], [1, 1, 3])


def test_a_restart_invents_no_change():
    message = Message("zigbee2mqtt/lamp", b'{"state": "ON"}', NOW, False)
    before, after = (Reader(InputOptions(preset="zigbee2mqtt"), print) for _ in range(2))
    assert len(before.messages([message])) == 1
    after.restore(unpack(pack(before.state())))
    assert len(after.messages([message])) == 0


def test_home_assistant():
    states = [("light/hall/state", "on"), ("light/hall/brightness", "80"), ("light/hall/state", "on")]
    states += [("sensor/heat/state", value) for value in ("21.5", "unavailable", "-3", "unavailable")]
    states += [("light/hall/friendly_name", '"Hall"'), ("light/hall/state", "off")]
    found = from_bus(*((f"homeassistant/{topic}", state) for topic, state in states), preset="homeassistant")
    assert found.events == [("light.hall", "on"), *[("sensor.heat", "unavailable")] * 2, ("light.hall", "off")]


def test_sparkplug():
    topics = ["mill/NBIRTH/gate", "mill/DDATA/gate/saw", "mill/DDATA/gate/saw", "mill/OTHER/gate"]
    messages = [(f"spBv1.0/{topic}", b"\x08\x96\x01\n\xff") for topic in topics]
    found = from_bus(*messages, ("spBv1.0/STATE/scada", '{"online": false, "timestamp": 1}'), preset="sparkplug")
    assert found.events == [
        ("mill/gate", "NBIRTH"),
        *[("mill/gate/saw", "DDATA")] * 2,
        ("STATE/scada", "STATE offline"),
    ]
    assert found.causes == ["syntax"]


def test_telegraf_leaves_newlines_in_strings(monkeypatch):
    lines = 'tail,host=a message="cut off\ntail,host=a message="one\n\n# \\"two\\"\nthree",n=1i 5\nping,host=a ms=1 6\n'
    monkeypatch.setattr(files, "CHUNK", 9)
    for read in (from_bus, from_file):
        found = read(lines, preset="telegraf", symbol="message|name")
        assert (found.symbols, found.causes) == (['one\n\n# "two"\nthree', "ping"], ["syntax"])


def test_telegraf_keeps_a_units_state_in_tags():
    line = "systemd_units,host=web,name=db.service,load=loaded,active={},sub={} load_code=0i 5"
    found = from_bus(line.format("active", "running"), line.format("failed", "failed"), preset="telegraf")
    assert found.events == [
        ("web/db.service", f"systemd_units {state}") for state in ("active running", "failed failed")
    ]


def test_home_assistant_presses():
    stamps = ["2026-01-01T00:00:00+00:00", "2026-01-01T00:00:00+00:00", "2026-01-01T00:00:09+00:00"]
    found = from_bus(*(("ha/button/bell/state", stamp) for stamp in stamps), preset="homeassistant")
    assert found.events == [("button.bell", "pressed")] * 2
