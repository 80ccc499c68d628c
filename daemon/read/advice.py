"""What the user is told when input is not what the options say: each warning once, and what would help."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from offbeat.daemon.read.block import Block, Rejection, Table
from offbeat.daemon.read.formats.fields import paths_in
from offbeat.daemon.read.limits import MANY_SYMBOLS
from offbeat.daemon.read.options import InputOptions
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.symbols import OTHER

log = logging.getLogger(__name__)

_ENOUGH_RECORDS = 100
"""A stream is judged only after this many records, because a service's first lines seldom name a request."""


class Warnings:
    def __init__(self) -> None:
        self._given: set[str] = set()

    def once(self, subject: str, message: Callable[[], str | None]) -> None:
        if subject not in self._given:
            self._given.add(subject)
            if text := message():
                log.warning("%s", text)

    def keyless(self, table: Table, spec: str, used: Sequence[str]) -> None:
        """One session is right for records that hold nothing else. Otherwise the key may go by another name."""

        def message() -> str | None:
            if spec != "key" or not set(paths_in(table.sample())).difference(used):
                return None
            return f"there is no field key, so each file or topic is one session: see --key.{fields_found(table)}"

        self.once("key", message)

    def unreadable_time(self, where: str, value: Any) -> None:
        self.once(
            "time",
            lambda: (
                f"{where}: the time {value!r:.60} is unreadable or ambiguous, so such events get no time of "
                "their own. Give its form with --time-format, such as '%d/%m/%Y %H:%M:%S'"
            ),
        )

    def check_encoding(self, block: Block, end: int) -> None:
        if "encoding" in self._given or block.data.isascii():
            return
        try:
            block.data[:end].decode()
        except UnicodeDecodeError as error:
            where = block.wheres(np.array([error.start]))[0]
            self.once("encoding", lambda: f"{where} is not UTF-8. For text saved on Windows, add --encoding cp1252")

    def check_alphabet(self, size: int, source: str, templated: bool) -> None:
        if size >= MANY_SYMBOLS:
            fix = "Hide what varies with --mask" if templated else "If it is free text, use --text and not --symbol"
            self.once(
                "alphabet",
                lambda: (
                    f"{source} has given over {MANY_SYMBOLS:,} different symbols, too many to learn their order. "
                    f"Once the alphabet is full, new ones are read as {OTHER}. {fix}"
                ),
            )


class KeylessRecords:
    """Counts the records that lack the key which the user named, to tell a wrong --key from a few stray lines."""

    def __init__(self, spec: str, warnings: Warnings) -> None:
        self._spec, self._warnings = spec, warnings
        self._records = self._lacking = 0
        self._fields = ""

    def count(self, lacking: Array, table: Table) -> None:
        self._records += len(lacking)
        self._lacking += int(np.count_nonzero(lacking))
        if self._lacking and not self._fields:
            self._fields = fields_found(table)

    def check_stream(self) -> None:
        if self._records >= _ENOUGH_RECORDS:
            self._warn()

    def check_file(self, name: str) -> None:
        if self._lacking and self._lacking == self._records:
            raise InputError(
                f"no record in {name} has a value at {self._spec}. Say where the session's key is with --key."
                f"{self._fields}"
            )
        self._warn()

    def _warn(self) -> None:
        if 2 * self._lacking > self._records:
            self._warnings.once(
                "key",
                lambda: (
                    f"{self._lacking:,} of {self._records:,} records have no value at {self._spec}, so they belong "
                    f"to no session: see --key.{self._fields}"
                ),
            )


def fields_found(table: Table) -> str:
    paths = paths_in(table.sample()) if len(table.offsets) else []
    return f" Fields found: {', '.join(paths)}" if paths else ""


class Inquest:
    """Watches a file being read, to say why if it gives no events."""

    def __init__(self, on_reject: Callable[[Rejection], None]) -> None:
        self._on_reject = on_reject
        self._causes: Counter[str] = Counter()
        self._firsts: dict[str, Rejection] = {}
        self._start, self._fields = b"", ""

    def reject(self, rejection: Rejection) -> None:
        self._causes[rejection.cause] += 1
        self._firsts.setdefault(rejection.cause, rejection)
        self._on_reject(rejection)

    def note(self, block: Block, table: Table) -> None:
        self._start = self._start or block.data.lstrip()[:2000]
        self._fields = self._fields or fields_found(table)

    def verdict(self, name: str, options: InputOptions) -> str:
        if not self._causes:
            lines = " Each line should be a topic and a payload." if options.recorded else ""
            return f"{name} holds no events.{lines}" if self._start or lines else f"{name} is empty"
        cause = self._causes.most_common(1)[0][0]
        found = f"nothing in {name} could be read as {options.format}: {self._firsts[cause].detail}."
        if cause == "syntax":
            return f"{found} Try {self._likely_format(options)}"
        fix = {
            "symbol": " Name the event's field with --symbol, or a field of free text with --text.",
            "label": " Name the label's field with --label.",
        }
        return f"{found}{fix.get(cause, '')}{self._fields}"

    def _likely_format(self, options: InputOptions) -> str:
        first = self._start.split(b"\n")[0]
        if first.startswith((b"{", b"[{")) or first.strip() == b"[":
            return "mending the first line that is named above" if options.format == "json" else "--format json"
        return "another --format: text for raw log lines, csv for a table, or strings for one sequence a line"
