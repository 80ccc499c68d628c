"""`re:PATTERN` over many lines.

Calling `re` costs more for each line than all the rest of reading it. Most patterns for a key are a plain row of
character classes with counts, such as `order=(\\w+)`, and a kernel searches ASCII text for those. `re` itself says
which characters each class holds, and takes every other pattern and line.
"""

import re

import numpy as np

from offbeat.daemon.read.columns import filled, names, span_names
from offbeat.online.batch import NOTHING, Column
from offbeat.online.errors import SettingError
from offbeat.online.jit import Array, hot, lean
from offbeat.online.spans import Spans, as_array

_PIECE = re.compile(
    r"""(?P<open>\((?:\?P<\w+>|(?!\?))) | (?P<close>\)) | (?P<anchor>\^|\\b)
    | (?P<class>\\[dDsSwWt\W] | \[\^?\]?(?:\\.|[^]\\])*\] | [^\\[\](){}|?*+^$])
      (?P<count>[?*+] | \{(?P<least>\d{1,4})(?P<open_ended>,(?P<most>\d{1,4})?)?\})?""",
    re.VERBOSE | re.ASCII,
)
_MANY = 1 << 40
_COUNTS = {None: (1, 1), "?": (0, 1), "*": (0, _MANY), "+": (1, _MANY)}
# In place of a least count, these mark a step that takes no characters.
_START, _BOUNDARY = -1, -2
_WORD = np.array([chr(byte).isalnum() or chr(byte) == "_" for byte in range(256)])


class Pattern:
    """A regular expression that is searched for in many texts at once."""

    def __init__(self, option: str, source: str) -> None:
        self.regex = compiled(option, source)
        self._plan = _plan(source) if self.regex.groups <= 1 else None

    def search(self, texts: Spans) -> Column:
        """What the groups matched in each text, or all that the pattern matched if it has none."""
        if self._plan is None:
            return self._by_re(texts)
        starts, ends = np.zeros((2, len(texts)), np.int64)
        marks = np.empty(len(self._plan[0]) + 1, np.int64)
        _search(as_array(texts.data), texts.starts, texts.ends, *self._plan, marks, starts, ends)
        if texts.data.isascii():
            return span_names(Spans(texts.data, starts, ends))
        wide = np.flatnonzero(as_array(texts.data) > 127)
        rows = np.flatnonzero(wide.searchsorted(texts.starts) < wide.searchsorted(texts.ends))
        ends[rows] = starts[rows]
        others, codes = self._by_re(texts[rows]), np.full(len(texts), NOTHING, np.int32)
        codes[rows] = others.codes
        return filled(span_names(Spans(texts.data, starts, ends)), Column(others.values, codes))

    def _by_re(self, texts: Spans) -> Column:
        matches, group = map(self.regex.search, texts.texts()), self.regex.groups
        if group > 1:
            return names([match and " ".join(filter(None, match.groups())) for match in matches])
        return names([match and match[group] for match in matches])


def compiled(option: str, source: str) -> re.Pattern[str]:
    try:
        return re.compile(source)
    except (re.error, OverflowError) as error:
        raise SettingError(f"{option}: {source!r} is not a regular expression ({error})") from error


def _plan(source: str) -> tuple[Array, Array, int, int] | None:
    """Each step's characters and counts, and the steps at which the group opens and closes."""
    counts: list[tuple[int, int]] = []
    classes, group, at = [], [], 0
    while at < len(source):
        if not (piece := _PIECE.match(source, at)):
            return None
        at = piece.end()
        if piece["open"] or piece["close"]:
            group.append(len(counts))
            continue
        holds = re.compile(piece["class"] or ".", 0 if piece["class"] else re.DOTALL).fullmatch
        classes.append([byte < 128 and bool(holds(chr(byte))) for byte in range(256)])
        counts.append(_count(piece))
    if not counts:
        return None
    opens, closes = group or (0, len(counts))
    return np.array(classes, np.bool_), np.array(counts, np.int64), opens, closes


def _count(piece: re.Match[str]) -> tuple[int, int]:
    if piece["anchor"]:
        return _START if piece["anchor"] == "^" else _BOUNDARY, 0
    if not piece["least"]:
        return _COUNTS[piece["count"]]
    return int(piece["least"]), int(piece["most"] or _MANY) if piece["open_ended"] else int(piece["least"])


@lean
def _search(
    data: Array,
    firsts: Array,
    stops: Array,
    classes: Array,
    counts: Array,
    opens: int,
    closes: int,
    marks: Array,
    starts: Array,
    ends: Array,
) -> None:
    # A match can only start where the characters are that its first steps must take.
    sure = counts[0, 0] > 0
    second = 0 if counts[0, 0] > 1 else 1 if counts[0, 1] == 1 and len(counts) > 1 and counts[1, 0] > 0 else -1
    for row in range(len(firsts)):
        at, stop = firsts[row], stops[row]
        while at <= stop:
            if sure and second >= 0:
                while at + 1 < stop and not classes[0, data[np.uint64(at)]] & classes[second, data[np.uint64(at + 1)]]:
                    at += 1
            if _matches(data, firsts[row], at, stop, classes, counts, marks):
                starts[row], ends[row] = marks[opens], marks[closes]
                break
            if counts[0, 0] == _START:
                break
            # If a first step without a limit failed from here, it fails from anywhere else in its run.
            while counts[0, 1] == _MANY and at < stop and classes[0, data[at]]:
                at += 1
            at += 1


@hot
def _matches(data: Array, first: int, at: int, stop: int, classes: Array, counts: Array, marks: Array) -> bool:
    """Greedy, with backtracking. Step i takes the characters from `marks[i]` to `marks[i + 1]`."""
    step, marks[0] = 0, at
    while step < len(counts):
        at = end = marks[step]
        least, limit = counts[step, 0], min(stop, at + counts[step, 1])
        while end < limit and classes[step, data[np.uint64(end)]]:
            end += 1
        if least == _BOUNDARY:
            fits = (at > first and _WORD[data[at - 1]]) != (at < stop and _WORD[data[at]])
        else:
            fits = at == first if least == _START else end - at >= least
        if fits:
            step += 1
            marks[step] = end
            continue
        while step and marks[step] - marks[step - 1] <= max(counts[step - 1, 0], 0):
            step -= 1
        if not step:
            return False
        marks[step] -= 1
    return True
