"""This benchmark reads each format into a batch of events, beside the plainest loop that only decodes the bytes.

python -m benchmarks.reading
"""

import csv
import json
from collections.abc import Callable
from datetime import UTC, datetime

import msgpack

from benchmarks.timing import cpu_seconds
from benchmarks.workloads import shop
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message, Reader

RECORDS = [{"key": event.key, "symbol": event.symbol, "time": round(event.time, 3)} for event in shop(15_000, 0)[0]]
GROUP = 1000


def in_groups(items: list, size: int = GROUP) -> list[list]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def as_lines(line: Callable[[dict], str], heading: str = "") -> list[bytes]:
    return [(heading + "\n".join(map(line, group))).encode() for group in in_groups(RECORDS)]


def iso(record: dict) -> str:
    return datetime.fromtimestamp(record["time"], UTC).isoformat()


def journal(record: dict) -> str:
    extras = {f"_FIELD_{number}": "some value" for number in range(20)}
    text = f"step {record['symbol']} of {record['key']} took {record['time'] % 1:.3f} s"
    clock = str(int(record["time"] * 1e6))
    return json.dumps(
        {"_HOSTNAME": "web", "_SYSTEMD_UNIT": "shop", "MESSAGE": text, "__REALTIME_TIMESTAMP": clock} | extras
    )


def json_lines(payload: bytes) -> object:
    return [json.loads(line) for line in payload.splitlines()]


def words(payload: bytes) -> object:
    return [line.split() for line in payload.decode().splitlines()]


def csv_rows(payload: bytes) -> object:
    return list(csv.DictReader(payload.decode().splitlines()))


def compare(name: str, payloads: list[bytes], peer: Callable[[bytes], object], **options: object) -> None:
    """A call takes about 5,000 events, as when the daemon is busy."""
    reader = Reader(InputOptions(**options), print)
    messages = [Message("offbeat/in/shop", payload, 1.8e9, False) for payload in payloads]
    calls = in_groups(messages, 5 * GROUP * len(payloads) // len(RECORDS) + 1)
    ours = cpu_seconds(lambda: [len(reader.messages(call)) for call in calls])
    theirs = cpu_seconds(lambda: [peer(payload) is None for payload in payloads])
    print(f"{name:28} {len(RECORDS) / ours / 1e6:5.2f}M events/s, {theirs / ours:4.1f}x {peer.__name__}")


if __name__ == "__main__":
    compare("JSON, one a message", [json.dumps(record).encode() for record in RECORDS], json.loads)
    compare("JSON Lines", as_lines(json.dumps), json_lines)
    compare("JSON Lines, ISO times", as_lines(lambda record: json.dumps(record | {"time": iso(record)})), json_lines)
    compare("journald", as_lines(journal), json_lines, preset="journald")
    columns = [{name: [record[name] for record in group] for name in group[0]} for group in in_groups(RECORDS)]
    compare("msgpack columns", list(map(msgpack.packb, columns)), msgpack.unpackb, format="msgpack")
    compare("msgpack, one a message", list(map(msgpack.packb, RECORDS)), msgpack.unpackb, format="msgpack")
    compare("CSV", as_lines("{0[key]},{0[symbol]},{0[time]}".format, "key,symbol,time\n"), csv_rows, format="csv")
    strings = [" ".join(record["symbol"] for record in group) for group in in_groups(RECORDS, 20)]
    compare("strings", ["\n".join(group).encode() for group in in_groups(strings, 50)], words, format="strings")
    point = 'shop,key={0[key]} symbol="{0[symbol]}" {0[time]:.0f}'
    compare("line protocol", as_lines(point.format), words, format="influx")
    entry = "Jan 15 08:{1:02.0f}:{2:02.0f} web shop[41]: step {0[symbol]} of {0[key]}"
    syslog = as_lines(lambda record: entry.format(record, record["time"] // 60 % 60, record["time"] // 1 % 60))
    compare("syslog", syslog, words, format="syslog")
