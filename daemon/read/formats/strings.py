"""One whole sequence a line: `strings`, and the formats of the PAutomaC and Abbadingo competitions."""

import logging

import numpy as np

from offbeat.daemon.read.block import Block, Decoder, Needs, SymbolLists, Table, Values
from offbeat.daemon.read.columns import span_names
from offbeat.online.batch import Column
from offbeat.online.jit import Array, lean
from offbeat.online.spans import Spans, as_array

log = logging.getLogger(__name__)

_NEWLINE, _SPACE, _COMMA = b"\n ,"
_START, _KEY_START, _KEY_END, _WORDS, _COMMAS = range(5)


class Keyed(Decoder):
    """Reads each line, `[key,]a b c`, as a whole string."""

    def decode(self, block: Block) -> Table:
        lines, words = _split(block, keyed=True)
        keys = span_names(Spans(block.data, lines[:, _KEY_START].copy(), lines[:, _KEY_END].copy()))
        good = lines[:, _COMMAS] <= 1
        block.reject(lines[~good, _START], "syntax", "more than one comma: write `key,a b c`, with spaces between")
        if not good.all():
            words = words[np.repeat(good, lines[:, _WORDS])]
        fields: dict[str, Values] = {"key": keys[good], "symbols": SymbolLists(lines[good, _WORDS], words)}
        return Table(lines[good, _START], fields.get, lambda: fields)


class Pautomac(Decoder):
    """Reads a header `count alphabet`, then `length s1 s2 ...` on each line. On a bus there is no header."""

    headed = True
    lead = 1
    """How many numbers come before the symbols. The last is the length."""
    layout = "length s1 s2 ..."

    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        self._promised: int | None = None
        self._lines = 0

    def decode(self, block: Block) -> Table:
        lines, words = _split(block, keyed=False)
        counts = lines[:, _WORDS]
        firsts = np.cumsum(counts) - counts
        numbers = np.array([_number(word) for word in words.values], np.int64)
        lengths = numbers[words.codes[firsts + np.minimum(counts, self.lead) - 1]]
        good = (lengths == counts - self.lead) & (counts >= self.lead)
        header = np.zeros(len(lines), np.bool_)
        if block.file and len(lines) and not self._lines and counts[0] == 2 and numbers[words.codes[:2]].min() >= 0:
            header[0], self._promised = True, int(numbers[words.codes[0]])
        block.reject(lines[~good & ~header, _START], "syntax", f"expected `{self.layout}`, with that many symbols")
        self._count(block, len(lines))
        good &= ~header
        wanted = np.repeat(good, counts)
        for lead in range(self.lead):
            wanted[firsts[good] + lead] = False
        fields: dict[str, Values] = {"symbols": SymbolLists(lengths[good], words[wanted])}
        if self.lead == 2:
            fields["label"] = words[firsts[good]]
        return Table(lines[good, _START], fields.get, lambda: fields)

    def _count(self, block: Block, lines: int) -> None:
        self._lines += lines
        if block.final and self._promised not in (None, self._lines - 1):
            log.warning(
                "%s: the header promises %d strings, but %d follow", block.file, self._promised, self._lines - 1
            )


class Abbadingo(Pautomac):
    """Reads PAutomaC's layout with a label before the length: 1, 0, or -1 for unknown."""

    lead = 2
    layout = "label length s1 s2 ..."


def _number(word: str) -> int:
    return int(word) if word.isascii() and word.isdigit() and len(word) < 16 else -1


def _split(block: Block, *, keyed: bool) -> tuple[Array, Column]:
    """A row for each line that is not blank, and all their words."""
    lines = np.empty((len(block.newlines) + 1, 5), np.int64)
    starts, ends = np.empty((2, len(block.data) // 2 + 1), np.int64)
    data = block.data.replace("\N{NO-BREAK SPACE}".encode(), b"  ")
    rows, words = _find_words(as_array(data), keyed, lines, starts, ends)
    return lines[:rows], Spans(data, starts[:words], ends[:words]).column()


@lean
def _find_words(data: Array, keyed: bool, lines: Array, starts: Array, ends: Array) -> tuple[int, int]:
    rows = words = first = line = commas = key_start = key_end = 0
    word = -1
    for at in range(len(data) + 1):
        byte = data[at] if at < len(data) else _NEWLINE
        comma = keyed and byte == _COMMA
        if byte > _SPACE and not comma:
            word = at if word < 0 else word
            continue
        if word >= 0:
            starts[words], ends[words] = word, at
            words, word = words + 1, -1
        if comma:
            commas += 1
            if commas == 1 and words > first:
                key_start, key_end, words = starts[first], ends[words - 1], first
        elif byte == _NEWLINE:
            if words > first or commas:
                lines[rows, _START], lines[rows, _WORDS], lines[rows, _COMMAS] = line, words - first, commas
                lines[rows, _KEY_START], lines[rows, _KEY_END] = key_start, key_end
                rows += 1
            first, line, commas, key_start, key_end = words, at + 1, 0, 0, 0
    return rows, words
