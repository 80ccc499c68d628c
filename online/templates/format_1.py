"""Lets the templates of a format-1 state go on taking their lines, under the ids and names that they had.

Format 1 masked by shape alone, and so kept no status, route or place in the code. Masking a line once more, by shape
alone, gives what format 1 made of it.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any

from offbeat.online.batch import ERROR
from offbeat.online.symbols import OTHER
from offbeat.online.templates.credentials import without_credentials
from offbeat.online.templates.families import Families, Template
from offbeat.online.templates.levels import CODES, level_of
from offbeat.online.templates.lexicon import MARK
from offbeat.online.templates.mask import Masker

PROBATION = 1000
"""A failure that shows within this many of a template's lines was probably part of what it learned, so it stays in."""

_is_dotnet = re.compile(r"(?:^| )(?:trce|dbug|info|warn|fail|crit): \S+\[<\*>\] ").search
_RAISED = re.compile(r" \(raised [\w.$:]+\)$")
_LONGEST_SYMBOL = 4
"""Up to this many leading words may come from `--symbol`, and so were never masked."""
_HOLE = "holeword"


class Format1Templates:
    """Takes the `state` that it gave, or one with only the `templates` of format 1."""

    def __init__(self, pins: frozenset[str], names: list[str], state: dict[str, Any]) -> None:
        self._names, self._pins = names, pins
        self._templates = {symbol: tuple(holes) for symbol, holes in state["templates"]}
        self._usual = {(symbol, failure) for symbol, failure in state.get("usual", [])}
        self._index()

    def __bool__(self) -> bool:
        return bool(self._templates)

    def state(self) -> dict[str, Any]:
        templates = [[symbol, list(holes)] for symbol, holes in self._templates.items()]
        return {"templates": templates, "usual": [list(pair) for pair in sorted(self._usual)]}

    def find(self, line: str) -> int | None:
        if (symbol := self._families.find(line)) is not None:
            return symbol
        found = map(self._families.find, _as_format_1(line, self._pins))
        return next((each for each in found if each is not None), None)

    def learn(self, lines: Sequence[str], most: int) -> list[tuple[int, int]]:
        """Learn lines by the rules of format 1, up to the `most` ids. Returns the folds."""
        names, families, folds = self._names, Families(self._pins, keep=False), []
        for symbol, holes in self._templates.items():
            families.add(names[symbol], Template(symbol, holes))
        for line in lines:
            family, words = families.of(line)
            if family.find(words) is not None:
                continue
            if len(names) >= most:
                names[most:] = [OTHER]
            elif holes := family.variables(words):
                name, (target, *sources) = family.merge(words, holes)
                names[target] = name
                folds += [(source, target) for source in sources]
            else:
                families.add(line, Template(len(names), ()))
                names.append(line)
        self._templates = dict(families.templates())
        self._index()
        return folds

    def shows_new_failure(self, line: str, symbol: int) -> bool:
        """Whether a line tells of a failure that its template hides, and that is not known to be usual."""
        hidden = _RAISED.search(line) or (level_of(line) == ERROR and level_of(self._names[symbol]) != ERROR)
        return bool(hidden) and (symbol, _failure(line)) not in self._usual

    def add_usual(self, line: str, symbol: int) -> None:
        self._usual.add((symbol, _failure(line)))

    def duplicates(self, symbol: int) -> list[int]:
        """The templates that differ from this one only in credentials, which lines no longer show."""
        return self._duplicates.get(symbol, [])

    def forget(self, symbols: Iterable[int]) -> None:
        gone = self._templates.keys() & symbols
        if gone:
            self._templates = {symbol: holes for symbol, holes in self._templates.items() if symbol not in gone}
            self._usual = {pair for pair in self._usual if pair[0] not in gone}
            self._index()

    def _index(self) -> None:
        self._families = Families(self._pins, keep=False)
        self._duplicates: dict[int, list[int]] = defaultdict(list)
        firsts: dict[str, int] = {}
        for symbol, holes in self._templates.items():
            name = self._names[symbol]
            if without_credentials(name) != name:
                name, holes = self._without_credentials(name, holes)
            if firsts.setdefault(name, symbol) == symbol:
                self._families.add(name, Template(symbol, holes))
            else:
                self._duplicates[firsts[name]].append(symbol)

    def _without_credentials(self, name: str, holes: tuple[int, ...]) -> tuple[str, tuple[int, ...]]:
        family, words = self._families.of(name)
        filled = family.name(tuple(_HOLE if at in holes else word for at, word in enumerate(words)))
        family, words = self._families.of(hidden := without_credentials(filled))
        return hidden.replace(_HOLE, MARK), tuple(at for at, word in enumerate(words) if word == _HOLE)


def masked_as_in_format_1(lines: Sequence[str], pins: Sequence[str]) -> list[str]:
    """Mask lines once more, by shape alone."""
    masked = Masker(pins=pins, keep=False)([_first_line(line).replace(MARK, "0") for line in lines])
    return [masked.text(row) for row in range(len(lines))]


def _first_line(line: str) -> str:
    """Take off what now comes from an event's later lines."""
    first = _RAISED.sub("", line)
    return first[: header.end() - 1] if (header := _is_dotnet(first)) else first


@lru_cache(1 << 14)
def _as_format_1(line: str, pins: frozenset[str]) -> list[str]:
    """What format 1 may have made of the line, the likeliest first."""
    first = _first_line(line)
    words = first.split(" ", _LONGEST_SYMBOL)
    most = next((at for at, word in enumerate(words) if MARK in word), len(words) - 1)
    starts = ["".join(f"{word} " for word in words[:count]) for count in range(most, -1, -1)]
    # A mark that is glued to a word was one value with it, unless the user's own mask made it.
    pairs = [(start, first[len(start) :].replace(MARK, mark)) for mark in ("0", MARK) for start in starts]
    masked = Masker(pins=sorted(pins), keep=False)([rest for _, rest in pairs])
    lines = dict.fromkeys(start + masked.text(row) for row, (start, _) in enumerate(pairs))
    return list(dict.fromkeys([first, *lines, *map(without_credentials, lines)]))


def _failure(line: str) -> str:
    return " ".join([*CODES.findall(line), *_RAISED.findall(line)])
