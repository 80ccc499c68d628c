"""Whether the hand-written scanners earn their lines: each beside a library, from bytes through the engine.

python -m benchmarks.plumbing
"""

import json
import re
from collections.abc import Callable
from itertools import chain
from operator import attrgetter
from typing import Any
from unittest.mock import patch

import msgspec
import numpy as np

from benchmarks.reading import GROUP, RECORDS, as_lines, in_groups, journal
from benchmarks.timing import cpu_seconds
from offbeat.daemon.pipeline import Pipeline, Recipe
from offbeat.daemon.read.block import Block, Decoder, Needs, Table
from offbeat.daemon.read.columns import names
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message
from offbeat.online.settings import Settings

KEY = r"order=(\S+)"
ROUNDS = 8


class ByMsgspec(Decoder):
    """msgspec at its best: it is told which fields there are, and never has to recover from a bad record."""

    def __init__(self, fields: list[str], form: str) -> None:
        super().__init__(Needs())
        self.fields, self.form = {f"field_{name}": name for name in fields}, form
        record = msgspec.defstruct("Record", [(own, Any, None) for own in self.fields], gc=False, rename=self.fields)
        self.decoder = (msgspec.json if form == "json" else msgspec.msgpack).Decoder(record)

    def decode(self, block: Block) -> Table:
        if self.form == "json":
            records, offsets = self.decoder.decode_lines(block.data), block.line_starts
        else:
            records, offsets = [self.decoder.decode(payload) for *_, payload in block.messages()], block.bounds[:-1]
        columns = {name: list(map(attrgetter(own), records)) for own, name in self.fields.items()}
        if self.form == "columns":
            offsets = offsets.repeat(list(map(len, columns["symbol"])))
            columns = {name: list(chain.from_iterable(parts)) for name, parts in columns.items()}
        return Table(np.asarray(offsets), columns.get)


def seconds(payloads: list[bytes], **options: Any) -> float:
    messages = [Message("offbeat/in/shop", payload, 1.8e9, False) for payload in payloads]
    calls = in_groups(messages, 5 * GROUP * len(payloads) // len(RECORDS) + 1)

    def run() -> None:
        pipeline = Pipeline(Recipe(Settings(), InputOptions(**options)), print)
        for call in calls:
            pipeline.messages(call)

    return cpu_seconds(run, 1)


def compare(name: str, payloads: list[bytes], peer: str, target: str, stand_in: object, **options: Any) -> None:
    """The two take turns, so that a busy spell on the machine does not favour either."""
    ours = theirs = float("inf")
    for _ in range(ROUNDS):
        ours = min(ours, seconds(payloads, **options))
        with patch(f"offbeat.daemon.read.{target}", stand_in):
            theirs = min(theirs, seconds(payloads, **options))
    print(f"{name:28} {len(RECORDS) / ours / 1e6:5.2f}M events/s, {theirs / ours:4.2f}x with {peer}")


def scanner(name: str, payloads: list[bytes], form: str, fields: list[str], **options: Any) -> None:
    class Told(ByMsgspec):
        def __init__(self, _needs: Needs) -> None:
            super().__init__(fields, form)

    compare(name, payloads, "msgspec", "presets.decoder_of", lambda _: Told, **options)


def pattern(peer: str, search: Callable[[str], Any]) -> None:
    line = "2026-03-02 09:00:01,250 INFO [shop.web] worker 7 order={0[key]} step {0[symbol]} took 12 ms"

    def by_library(_self: object, texts: Any) -> Any:
        return names([match and match[1] for match in map(search, texts.texts())])

    options = {"format": "text", "key": (f"re:{KEY}",)}
    compare("raw lines", as_lines(line.format), peer, "select.patterns.Pattern.search", by_library, **options)


if __name__ == "__main__":
    import re2

    plain, encode = list(RECORDS[0]), msgspec.msgpack.encode
    scanner("JSON Lines", as_lines(json.dumps), "json", plain)
    scanner("JSON, one a message", [json.dumps(record).encode() for record in RECORDS], "json", plain)
    wanted = ["_HOSTNAME", "_SYSTEMD_UNIT", "MESSAGE", "__REALTIME_TIMESTAMP"]
    scanner("journald", as_lines(journal), "json", wanted, preset="journald")
    columns = [{name: [record[name] for record in group] for name in plain} for group in in_groups(RECORDS)]
    scanner("msgpack columns", list(map(encode, columns)), "columns", plain, format="msgpack")
    scanner("msgpack, one a message", list(map(encode, RECORDS)), "msgpack", plain, format="msgpack")
    pattern("re", re.compile(KEY).search)
    pattern("google-re2", re2.compile(KEY).search)
