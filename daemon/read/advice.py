"""What the user is told when input is not what the options say: each warning once, and what would help."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

import msgspec
import numpy as np

from offbeat.daemon.read.block import Block, Rejection, Table
from offbeat.daemon.read.formats.fields import paths_in
from offbeat.daemon.read.limits import MANY_SYMBOLS
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.sniff import SNIFFED_BYTES, likely_options
from offbeat.online.batch import FIRST, LAST, Batch
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.symbols import OTHER

log = logging.getLogger(__name__)

_OTHER_FORMATS = "another --format: text for raw log lines, csv for a table, or strings for one sequence a line"
_ENOUGH_RECORDS = 100
"""A stream is judged only after this many records, because a service's first lines seldom name a request."""


class Warnings:
    """Logs each kind of warning about the input once."""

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


class FileDiagnosis:
    """Watches a file being read, to say why if it gives few events or none."""

    def __init__(
        self, name: str, options: InputOptions, warnings: Warnings, on_reject: Callable[[Rejection], None]
    ) -> None:
        self._name, self._options, self._warnings, self._on_reject = name, options, warnings, on_reject
        self._causes: Counter[str] = Counter()
        self._firsts: dict[str, Rejection] = {}
        self._start, self._sample, self._fields = b"", dict[str, Any](), ""
        self._records = 0

    def reject(self, rejection: Rejection) -> None:
        self._causes[rejection.cause] += 1
        self._firsts.setdefault(rejection.cause, rejection)
        self._on_reject(rejection)

    def note(self, block: Block, table: Table, batch: Batch) -> None:
        """Take account of a block, and of the events that it gave."""
        if not self._start:
            self._start = block.data[: 2 * SNIFFED_BYTES].lstrip()[:SNIFFED_BYTES]
            if self._options.format == "text" and not self._options.recorded:
                self._warnings.once("format", self._json_as_text)
        if not self._fields and len(table.offsets):
            self._sample, self._fields = table.sample(), fields_found(table)
        # A whole string is one record, however many symbols it has.
        firsts, lasts = np.flatnonzero(batch.flags & FIRST), np.flatnonzero(batch.flags & LAST)
        self._records += len(batch) - int((lasts[lasts.searchsorted(firsts)] - firsts).sum())

    def check(self, intolerable: Collection[str]) -> None:
        """Raises InputError if the file gave no event, or if most records were skipped for one of these causes."""
        name = self._name
        if not self._records and not self._causes:
            lines = " Each line should be a topic and a payload." if self._options.recorded else ""
            raise InputError(f"{name} holds no events.{lines}" if self._start or lines else f"{name} is empty")
        if not self._records:
            raise InputError(f"nothing in {name} could be read as {self._options.format}: {self._cause()}")
        if (skipped := sum(self._causes[cause] for cause in intolerable)) > self._records:
            raise InputError(
                f"{skipped:,} of {skipped + self._records:,} records in {name} were skipped, which is too many to "
                f"learn from the rest: {self._cause()}"
            )

    def _cause(self) -> str:
        cause = self._causes.most_common(1)[0][0]
        found, likely = f"{self._firsts[cause].detail}.", likely_options(self._start)
        is_new = likely not in (None, f"--format {self._options.format}", f"--preset {self._options.preset}")
        if is_new and not self._options.recorded and (cause == "syntax" or likely != "--format json"):
            return f"{found} Try {likely}.{self._fields if cause != 'syntax' else ''}"
        if cause == "syntax":
            return f"{found} Try " + ("mending the first line that is named above" if likely else _OTHER_FORMATS)
        fix = {
            "symbol": " Name the event's field with --symbol, or a field of free text with --text.",
            "label": " Name the label's field with --label.",
        }
        arrays = [name for name, value in self._sample.items() if type(value) is list and dict in map(type, value[:1])]
        nested = f" If the records are in the array {arrays[0]}, add --records {arrays[0]}." if arrays else ""
        return f"{found}{fix.get(cause, '')}{nested}{self._fields}"

    def _json_as_text(self) -> str | None:
        """A .log file is raw text by its name. If it holds JSON, templates of whole records say little."""
        try:
            record = msgspec.json.decode(self._start.split(b"\n")[0], type=dict[str, Any])
        except (ValueError, RecursionError):
            return None
        text = next(
            (name for name in ("log", "message", "msg", "MESSAGE", "@mt", "@m", "event") if name in record), "FIELD"
        )
        return f"{self._name} holds JSON, but is read as raw text. Name the message's field, as in --text {text}"
