"""No bytes crash a decoder or make it slow, and how input is cut changes nothing."""

import json
import random
import subprocess
import sys
from contextlib import suppress

import msgpack
import msgspec
import pytest

from offbeat.daemon.read import files, multiline
from offbeat.online.errors import InputError
from tests.daemon.read.reading import from_bus, from_file

RECORDS = [
    {"key": "d", "symbol": "in", "time": 1767225600, "m": 'user ann said "password=x" at 10:00'},
    {"key": 7, "symbols": ["a", "b"], "label": True, "outputs": [1, 2], "time": "2026-01-01T00:00:00Z"},
    {"key": "é", "symbol": 1.5, "end": True, "m": [104, 105], "more": {"a": [None]}},
]
LOG = {"traceId": "ab", "timeUnixNano": "5", "body": {"arrayValue": {"values": [{"intValue": 1}]}}, "name": "n"}
TRACE = (
    'Job j1 failed\nTraceback (most recent call last):\n  File "a", line 1\n    go()\nOops: 1\n\x1b[1mjob j2 [::1]\n'
)
CASES = {
    "json": ({}, "\n".join(map(json.dumps, RECORDS))),
    "indented": ({"text": "m", "id": "more.a.0|key", "raw_text": True}, json.dumps(RECORDS, indent=1)),
    "msgpack": ({"format": "msgpack"}, msgpack.packb([*RECORDS, {"symbol": ["a", 1], "time": [1.0, 2.0]}])),
    "text": ({"format": "text", "key": r"re:j\w"}, TRACE),
    "strings": ({"format": "strings"}, "k,a b\nk,\nc d\n"),
    "csv": ({"format": "csv"}, 'Title\nkey;symbol;time\nd;"a\nb";1.1.2026\nd;c;5\n'),
    "abbadingo": ({"format": "abbadingo"}, "2 2\n1 2 a b\n0 0\n"),
    "telegraf": ({"preset": "telegraf"}, 'm,host=a\\ b state="x y",n=1i 5\n'),
    "telegraf-json": ({"preset": "telegraf-json"}, '{"metrics":[{"name":"m","fields":{"state":"x"},"tags":{}}]}'),
    "otlp": ({"format": "otlp"}, json.dumps({"resourceLogs": [{"scopeLogs": [{"logRecords": [LOG]}]}]})),
    "syslog": ({"format": "syslog"}, '<1>1 - h a - - [i a="b"] up\nFeb 29 00:00:00 h a[1]: down\n'),
    "logfmt": ({"format": "logfmt"}, 'a=1 msg="x \\" y"\nts=5 msg=z\n'),
    "access": ({"format": "access"}, '::1 - - [01/Jan/2026:00:00:00 +0000] "GET /a HTTP/1.1" 200 5 "-" "x"\n'),
    "xes": ({"format": "xes"}, '<log><trace><event><string key="concept:name" value="a"/></event></trace></log>'),
    "records": ({"records": "r"}, '{"key": 1, "r": [{"symbol": "a"}, {"symbol": "b"}]}'),
    "w3c": ({"format": "csv"}, "#Fields: key symbol\nk a\n#Fields: symbol\nb\n"),
    "cri": (
        {"format": "text"},
        "".join(f"2026-01-01T00:00:00Z stdout {'FP'[n == 3]} {line}\n" for n, line in enumerate(TRACE.splitlines())),
    ),
    "docker": (
        {"preset": "docker"},
        "".join(json.dumps({"log": line, "stream": "a"}) + "\n" for line in ["Jo", *TRACE.splitlines(True)]),
    ),
    "zigbee2mqtt": ({"preset": "zigbee2mqtt"}, '{"state": "ON", "action": "tap", "n": 1}'),
    "homeassistant": ({"preset": "homeassistant"}, "on"),
}
BYTES = b'{}[]",:;\\\n\r\t =#.-<>0\x00\x1b\x80\x91\x81\xc1\xdd\xef\xff'


def sample(name):
    options, data = CASES[name]
    return options, data if isinstance(data, bytes) else data.encode()


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([0, 1, 1, 2, 8])):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        new = rng.choice([b"", rng.randbytes(2), bytes([rng.choice(BYTES)]), data[other : other + 12]])
        data[at : at + rng.choice([0, 1, 1, 6])] = new
    return bytes(data)


@pytest.mark.parametrize("name", CASES)
def test_damaged_messages_read_alike_in_any_grouping(name):
    options, data = sample(name)
    rng = random.Random(name)
    messages = [(f"base/{rng.choice('ab')}/state", damaged(data, rng)) for _ in range(400)]
    together, apart = from_bus(*messages, **options), from_bus(*messages, group=1, **options)
    together.rejected.sort()
    apart.rejected.sort()
    assert together == apart
    assert together.symbols
    msgspec.json.encode(together)


@pytest.mark.parametrize("name", [name for name in CASES if name not in ("zigbee2mqtt", "homeassistant", "xes")])
def test_damaged_files_read_alike_in_any_chunks(name, monkeypatch):
    options, data = sample(name)
    rng = random.Random(name)
    compared = 0
    monkeypatch.setattr(multiline, "MAX_GAP", 2)
    for _ in range(12):
        content = data + b"\n" + b"".join(damaged(data, rng) + b"\n" for _ in range(3))
        monkeypatch.setattr(files, "CHUNK", 1 << 20)
        with suppress(InputError):
            whole = from_file(content, **options)
            monkeypatch.setattr(files, "CHUNK", rng.randrange(20, 90))
            cut = from_file(content, **options)
            assert (whole.events, whole.lines, whole.flags) == (cut.events, cut.lines, cut.flags), content
            # In msgpack, a run of bytes that are no map is one fault in each block.
            assert name == "msgpack" or sorted(whole.causes) == sorted(cut.causes), content
            compared += 1
    assert compared


REPEATED = """
import random
from tests.daemon.read.reading import from_bus
from tests.daemon.read.test_properties import CASES, sample

for name in CASES:
    options, data = sample(name)
    rng = random.Random(name)
    for _ in range(4):
        at = rng.randrange(len(data))
        piece = data[at : at + rng.choice([1, 1, 2, 3])]
        from_bus(("base/a/state", data[:at] + piece * (60_000 // len(piece)) + data[at:]), **options)
for piece in ["a:", "a.", "../", "key=", "1 (", "password ", "<1", "a'", "f:", "\\x1b]", "- ", "1,", "token='", "//"]:
    from_bus(piece * 500_000, format="text")
"""


def test_long_repeats_of_any_piece_are_read_in_linear_time(request):
    """Quadratic work on these would take hours, so the limit tells the two apart on any machine."""
    subprocess.run([sys.executable, "-c", REPEATED], cwd=request.config.rootpath, check=True, timeout=120)
