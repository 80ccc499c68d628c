"""Tables as spreadsheets and people save them. The header is the first row that names the symbol's column."""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from offbeat.daemon.read.block import WHOLE, Block, Decoder, Needs, Table, Values
from offbeat.daemon.read.limits import MAX_NAME

_DELIMITERS = ",;\t|"
_ABOVE_HEADER = 100
"""How many lines of titles and notes may come before the header."""
_is_directive = re.compile(r"#fields\t|#Fields: ").match


class _Header(NamedTuple):
    line: str
    delimiter: str
    titles: list[str]
    """The columns' names as they are written."""
    names: list[str]


class _Part(NamedTuple):
    """The rows under one header, with the index of each one's first line."""

    header: _Header
    numbers: list[int]
    rows: list[list[str]]


class Csv(Decoder):
    """Reads each row as a record. On a bus, each message brings its own header."""

    headed = tabular = True

    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        self._header: _Header | None = None
        self._leads = set(map(_normal, needs.leads or needs.paths))

    def heading(self) -> bytes:
        return f"{self._header.line}\n".encode() if self._header else b""

    def decode(self, block: Block) -> Table:
        lines, starts = block.lines(), block.line_starts
        parts, rest = [], None
        for first, stop in pairwise(np.searchsorted(starts, block.bounds).tolist()):
            header = self._header if block.is_stretch else None
            if header is None:
                header, first = self._find_header(lines, first, stop)
            if header is None:
                if not block.final and stop <= _ABOVE_HEADER:
                    return Table(starts[:0], lambda _: None, rest=0)
                header, first = self._first_row(lines, first, stop)
            if _is_directive(header.line):
                parts += _directed(block, lines, first, stop, header)
            else:
                part, unread = _read(block, lines, first, stop, header)
                parts.append(part)
                rest = None if unread is None else int(starts[unread])
            self._header = parts[-1].header
        numbers = [number for part in parts for number in part.numbers]

        def field(path: str) -> Values:
            if path == WHOLE:
                return [lines[number] for number in numbers]
            if not any(_normal(path) in part.header.names for part in parts):
                return None
            return [cell for part in parts for cell in _cells(part, _normal(path))]

        return Table(starts[numbers], field, lambda: _sample(parts), rest)

    def _find_header(self, lines: list[str], first: int, stop: int) -> tuple[_Header | None, int]:
        for number in range(first, min(stop, first + _ABOVE_HEADER)):
            if _is_directive(lines[number]):
                return _directive(lines[number]), number + 1
            headers = [header for header in _headers(lines[number]) if self._leads.intersection(header.names)]
            if headers:
                return headers[0], number + 1
        return None, first

    def _first_row(self, lines: list[str], first: int, stop: int) -> tuple[_Header, int]:
        """With no symbol's column, the widest early row is taken for the header, so that errors can list it."""
        early = [(_headers(lines[number])[0], number + 1) for number in range(first, min(stop, first + 10))]
        return max(early, key=lambda found: sum(map(bool, found[0].names)))


def _sample(parts: list[_Part]) -> dict[str, str]:
    header, _, rows = next(part for part in parts if part.rows)
    return dict(zip(header.titles, rows[0], strict=False))


@lru_cache(1024)
def _normal(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lstrip("#").strip().casefold())


def _split(line: str, delimiter: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []


def _headers(line: str) -> list[_Header]:
    """The line under each delimiter, the one that gives most columns first."""
    return sorted(
        (_header(line, mark, _split(line, mark)) for mark in _DELIMITERS), key=lambda header: -len(header.names)
    )


def _header(line: str, delimiter: str, titles: list[str]) -> _Header:
    # Windows' Event Viewer leaves its last column without a name.
    if titles[1:] == ["Date and Time", "Source", "Event ID", "Task Category"]:
        titles = [*titles, "Message"]
    return _Header(line, delimiter, titles, [_normal(title[:MAX_NAME]) for title in titles])


def _directive(line: str) -> _Header:
    """Zeek parts its names with tabs, and a W3C log with spaces."""
    return _header(line, "\t", line.rstrip().split("\t" if line.startswith("#fields\t") else None)[1:])


def _directed(block: Block, lines: list[str], first: int, stop: int, header: _Header) -> list[_Part]:
    """The rows of a W3C or Zeek log. In those, # starts a comment, - is no value, and the fields may change."""
    parts = [_Part(header, [], [])]
    for number in range(first, stop):
        line = lines[number].rstrip("\r")
        if _is_directive(line):
            parts.append(_Part(_directive(line), [], []))
        elif line.strip() and not line.startswith("#"):
            row = line.split("\t") if "\t" in line else _split(line.rstrip(), " ")
            if len(row) != (width := len(parts[-1].header.names)):
                block.reject(block.line_starts[number], "syntax", f"{len(row)} cells, but the header has {width}")
            else:
                parts[-1].numbers.append(number)
                parts[-1].rows.append(["" if cell in ("-", "(empty)") else cell for cell in row])
    return parts


def _read(block: Block, lines: list[str], first: int, stop: int, header: _Header) -> tuple[_Part, int | None]:
    """The good rows among these lines, and the line from which more of the file is needed."""
    part, width = _Part(header, [], []), len(header.names)
    repeat = _split(header.line, header.delimiter)
    for number, row in _rows(lines, first, stop, header.delimiter, block.final):
        if row is None:
            return part, number
        if isinstance(row, str):
            block.reject(block.line_starts[number], "syntax", row)
        elif len(row) > width and "".join(row[width:]).strip():
            block.reject(block.line_starts[number], "syntax", f"{len(row)} cells, but the header has {width}")
        elif row != repeat and "".join(row).strip():
            part.numbers.append(number)
            part.rows.append(row if len(row) >= width else row + [""] * (width - len(row)))
    return part, None


def _rows(lines: list[str], first: int, stop: int, delimiter: str, final: bool) -> Iterator[tuple[int, Any]]:
    """Each row's first line, with its cells, or what is wrong with it, or None if it may go on in the next block."""
    ended = (line + "\n" for line in lines[first:stop])
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = first
    while number < stop:
        try:
            yield number, next(reader)
        except csv.Error:
            if first + reader.line_num == stop and not final:
                yield number, None
            # A stray quote must not swallow the lines after it.
            for single in range(number, first + reader.line_num):
                row = None if lines[single].count('"') % 2 else _split(lines[single], delimiter)
                yield single, row or ("a quote is not closed, or a cell is too long" if lines[single].strip() else [])
        number = first + reader.line_num


def _cells(part: _Part, name: str) -> list[Any]:
    if name not in part.header.names:
        return [None] * len(part.rows)
    cells = list(map(itemgetter(part.header.names.index(name)), part.rows))
    return [cell.split() for cell in cells] if name in ("symbols", "outputs") else cells
