"""Reads bytes as a bus message or as a file, and lays the events out for comparison."""

import json
import math
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from offbeat.daemon.read.columns import as_list
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message, Reader

NOW = 1780000000.0  # 28 May 2026
NEW_YEAR = 1767225600


@dataclass
class Read:
    keys: list = field(default_factory=list)
    symbols: list = field(default_factory=list)
    times: list = field(default_factory=list)
    flags: list = field(default_factory=list)
    lines: list = field(default_factory=list)
    ids: list = field(default_factory=list)
    outputs: list = field(default_factory=list)
    raw: list = field(default_factory=list)
    sources: list = field(default_factory=list)
    levels: list = field(default_factory=list)
    rejected: list = field(default_factory=list)

    def add(self, batch):
        for name in ("keys", "symbols", "ids", "outputs", "raw", "sources"):
            getattr(self, name).extend(as_list(getattr(batch, name), len(batch)))
        self.times += [None if math.isnan(time) else time for time in batch.times.tolist()]
        self.flags += batch.flags.tolist()
        self.lines += batch.lines.tolist()
        self.levels += [0] * len(batch) if batch.levels is None else batch.levels.tolist()

    @property
    def events(self):
        return list(zip(self.keys, self.symbols, strict=True))

    @property
    def causes(self):
        return [rejection.cause for rejection in self.rejected]


def as_bytes(data):
    return data.encode() if isinstance(data, str) else data


def options_of(options):
    lists = {name: (value,) for name, value in options.items() if name in ("key", "symbol") and isinstance(value, str)}
    return InputOptions(**options | lists)


def from_bus(*messages, group=None, **options):
    """Each message is a payload, or a topic and a payload."""
    pairs = [message if isinstance(message, tuple) else ("in/t", message) for message in messages]
    messages = [Message(topic, as_bytes(payload), NOW, False) for topic, payload in pairs]
    read = Read()
    reader = Reader(options_of(options), read.rejected.append)
    for start in range(0, len(messages), group or len(messages)):
        read.add(reader.messages(messages[start : start + (group or len(messages))]))
    return read


def from_file(data, name="events", **options):
    read = Read()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        path.write_bytes(as_bytes(data))
        for batch in Reader(options_of(options), read.rejected.append).file(path):
            read.add(batch)
    read.keys = [name if key == str(path) else key for key in read.keys]
    read.rejected = [each._replace(where=each.where.removeprefix(f"{folder}/")) for each in read.rejected]
    return read


def jsonl(*records):
    return "".join(json.dumps(record) + "\n" for record in records)
