"""Raw log lines."""

from collections import defaultdict

import numpy as np

from offbeat.daemon.read.block import WHOLE, Block, Decoder, Needs, Table
from offbeat.daemon.read.formats.traces import OPENERS, Tracer, awaits_next
from offbeat.online.jit import Array
from offbeat.online.spans import Spans, as_array, windows
from offbeat.online.templates.mask import without_colours

_BLANK = np.array([byte <= ord(" ") or byte == 0xC2 for byte in range(256)])
_OPENERS = np.frombuffer(b"".join(OPENERS), "<u4")
_LONGEST_TRACE = 1 << 20
"""An event that may go on is read again with the next block, unless it has this many bytes already."""


class Text(Decoder):
    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        self._tracer = Tracer()

    def decode(self, block: Block) -> Table:
        offsets, lines, rest = self.heads(block)
        return Table(offsets, {WHOLE: lines}.get, rest=rest)

    def heads(self, block: Block) -> tuple[Array, Spans, int | None]:
        """The text of each event with its offset, and where the unread rest starts. A trace is part of the text."""
        data, rest = as_array(block.data), None
        offsets, ends = block.line_starts, np.append(block.newlines, len(data))
        if offsets[-1] == len(data):
            offsets, ends = offsets[:-1], ends[:-1]
        lines = without_colours(Spans(block.data, offsets, ends - (data[ends - 1] == ord("\r")) * (ends > offsets)))
        keep = np.ones(len(lines), np.bool_)
        rows = _doubtful(lines, edges=block.is_stretch)
        texts = dict(zip(rows.tolist(), lines[rows].texts(), strict=True))
        firsts = set() if block.is_stretch or not texts else set(offsets.searchsorted(block.bounds).tolist())
        head, more = None, defaultdict[int, list[str]](list)
        for row, text in texts.items():
            if row in firsts or (row and row - 1 not in texts):
                self._tracer, head = Tracer(), None
            if row == len(lines) - 1 and not block.final and awaits_next(text):
                keep[row], rest = False, int(offsets[row])
            elif self._tracer.starts_event(text, "" if row + 1 in firsts else texts.get(row + 1, "")):
                head = row if self._tracer.takes_more else None
            else:
                keep[row] = False
                if head is not None:
                    more[head].append(text)
        if head is not None and not block.final and len(data) - offsets[head] < _LONGEST_TRACE:
            self._tracer, keep[head], rest = Tracer(), False, int(offsets[head])
        if more:
            lines = _replaced(lines, {row: "\n".join([texts[row], *added]) for row, added in more.items()})
        return (offsets, lines, rest) if keep.all() else (offsets[keep], lines[keep], rest)


def _replaced(lines: Spans, texts: dict[int, str]) -> Spans:
    added, starts, ends = Spans.of(list(texts.values())), lines.starts.copy(), lines.ends.copy()
    starts[list(texts)], ends[list(texts)] = added.starts + len(lines.data), added.ends + len(lines.data)
    return Spans(lines.data + added.data, starts, ends)


def _doubtful(lines: Spans, *, edges: bool) -> Array:
    """The rows that may be blank or part of a trace, with enough of their neighbours to tell."""
    starts = windows(lines.data, int(lines.starts.max(initial=0)))[lines.starts] & 0xFFFFFFFF
    odd = np.zeros(len(lines) + 3, np.bool_)
    odd[1:-2] = _BLANK[starts & 0xFF] | (_OPENERS[:, None] == starts).any(axis=0)
    odd[0] = odd[-2] = edges
    return np.flatnonzero(odd[:-3] | odd[1:-2] | odd[2:-1] | odd[3:])
