"""Templates of lines that name their place in the code: one for each logging statement, whatever its payloads.

A known message at a new line number is either a second statement with the same words, or the first one after a deploy
has moved it. Two statements that are both in use show up at about the same time. So the message counts as moved if it
has come many times from its old place, and never from the new one.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from offbeat.online.jit import Array
from offbeat.online.templates.evidence import tells_outcome
from offbeat.online.templates.lexicon import MARK
from offbeat.online.templates.statements import WORDS, Statement, without_line_numbers

SETTLED = 20
"""After this many lines, a template's message at another line number is taken for a move."""
_DEPLOY = 5
"""So many known messages at new line numbers in a row, with nothing else new between them, are a deploy too.
So are moves in this many files, after which even rare messages in other files count as moved."""
_VERSIONS = 4
"""How many line numbers a template keeps, for the versions that run side by side."""
_MOST_MOVES, _MOST_TWINS = 50, 12
"""A number that moves so often within few lines, or has so many values at once, is an id such as `SalesOrder#7`."""
_MOST_MESSAGES = 8
"""A place that writes more unrelated messages than this is a logging helper, and says nothing about the event."""
_NEAR = 40
"""Statements within this many lines are as likely to have moved to a place, so the one first seen is taken."""
_tokens = re.compile(r"<\*>|\w+|.").findall


@dataclass
class Located:
    """One statement's template. Its messages are `start`, or if they vary, `start`, anything, and `end`."""

    symbol: int
    group: str
    numbers: list[int]
    """The latest line number comes last. Without any, every number fits."""
    head: str
    start: str
    end: str | None
    tail: str
    moves: int = 0
    movable: bool = False
    """Whether a deploy has been seen since the template was made."""

    @property
    def name(self) -> str:
        return self.head + self.start + ("" if self.end is None else MARK + self.end) + self.tail

    def is_at(self, number: int) -> bool:
        return number in self.numbers or not self.numbers

    def ignore_numbers(self) -> None:
        self.head, self.numbers = without_line_numbers(self.head), []

    def fits(self, message: str) -> bool:
        if self.end is None:
            return message == self.start
        rest = message.removeprefix(self.start)
        return message.startswith(self.start) and rest.endswith(self.end) and _is_plain(rest.removesuffix(self.end))

    def widened(self, message: str) -> tuple[str, str] | None:
        """The start and end that it shares with a message, if they are a third of the shorter and hold all outcomes."""
        ours = _tokens(self.start if self.end is None else self.start + MARK + self.end)
        theirs = _tokens(message)
        first = _shared(_tokens(self.start), theirs)
        last = _shared((ours[first:] if self.end is None else _tokens(self.end))[::-1], theirs[first:][::-1])
        start, end = "".join(ours[:first]), "".join(ours[len(ours) - last :])
        shorter = min(len(WORDS.findall("".join(each))) for each in (ours, theirs))
        differing = ("".join(each[first : len(each) - last]) for each in (ours, theirs))
        is_alike = 3 * len(WORDS.findall(f"{start} {end}")) >= shorter and all(map(_is_plain, differing))
        return (start, end) if is_alike else None


class Adaptation(NamedTuple):
    """The template that a line now has, and the (source, target) ids that were folded for it."""

    template: Located
    folds: list[tuple[int, int]]


class Locations:
    """The templates of all statements, by file."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        state = state or {"templates": [], "shifts": {}, "repeats": []}
        self._groups: dict[str, list[Located]] = {}
        self._shifts: dict[str, int] = dict(state["shifts"])
        """How far each file's latest move went."""
        self._repeats: list[list[int]] = [list(pair) for pair in state["repeats"]]
        """The latest templates, for as long as each had an older one's message, with that one."""
        for fields in state["templates"]:
            template = Located(**fields | {"numbers": list(fields["numbers"])})
            self._groups.setdefault(template.group, []).append(template)

    def state(self) -> dict[str, Any]:
        templates = [vars(each) | {"numbers": list(each.numbers)} for each in self._all()]
        return {"templates": templates, "shifts": dict(self._shifts), "repeats": [*map(list, self._repeats)]}

    def find(self, line: Statement) -> int | None:
        return next((each.symbol for each in self._at(line) if each.fits(line.message)), None)

    def is_helper(self, line: Statement) -> bool:
        return len(self._at(line)) >= _MOST_MESSAGES

    def has_relatives(self, line: Statement) -> bool:
        """Whether a line that has no template may change another one, in `adapt`."""
        return bool(self._twins(line)) or any(each.widened(line.message) for each in self._at(line))

    def adapt(self, line: Statement, counts: Array) -> Adaptation | None:
        """Move or widen a template so that it takes the line, if one should. `counts` has each id's lines so far."""
        twins = self._twins(line)
        if settled := [each for each in twins if each.movable or counts[each.symbol] >= SETTLED]:
            moved = self._move(self._likeliest(settled, line), line.number)
            if moved.moves >= _MOST_MOVES and counts[moved.symbol] < SETTLED * _MOST_MOVES:
                moved.ignore_numbers()
            return Adaptation(moved, [])
        for each in self._at(line):
            if wider := each.widened(line.message):
                each.start, each.end = wider
                return Adaptation(each, [])
        if len(twins) >= _MOST_TWINS:
            first, *others = twins
            first.ignore_numbers()
            self.forget({each.symbol for each in others})
            return Adaptation(first, [(each.symbol, first.symbol) for each in others])
        return self._deploy(line, twins) if twins and len(self._repeats) + 1 >= _DEPLOY else None

    def add(self, line: Statement, symbol: int) -> Located:
        twins = self._twins(line)
        taken = {each for pair in self._repeats for each in pair}
        if not twins:
            self._repeats = []
        elif not any(each.symbol in taken for each in twins):
            self._repeats.append([symbol, self._likeliest(twins, line).symbol])
        template = Located(symbol, line.group, [line.number], line.head, line.message, None, line.tail)
        self._groups.setdefault(line.group, []).append(template)
        return template

    def forget(self, symbols: set[int]) -> None:
        kept = ((group, [each for each in some if each.symbol not in symbols]) for group, some in self._groups.items())
        self._groups = {group: some for group, some in kept if some}
        files = set(map(_file, self._groups))
        self._shifts, self._repeats = {file: shift for file, shift in self._shifts.items() if file in files}, []

    def _all(self) -> Iterable[Located]:
        return (each for group in self._groups.values() for each in group)

    def _at(self, line: Statement) -> list[Located]:
        return [each for each in self._groups.get(line.group, ()) if each.is_at(line.number)]

    def _twins(self, line: Statement) -> list[Located]:
        """The templates of the same message at other line numbers."""
        return [each for each in self._groups.get(line.group, ()) if each.numbers and each.fits(line.message)]

    def _likeliest(self, twins: list[Located], line: Statement) -> Located:
        shift = self._shifts.get(_file(line.group), 0)

        def rank(each: Located) -> tuple[bool, int, int]:
            distance = abs(line.number - each.numbers[-1] - shift)
            return distance > 0, each.moves, distance // _NEAR

        return min(twins, key=rank)

    def _move(self, template: Located, number: int) -> Located:
        file = _file(template.group)
        self._shifts[file] = number - template.numbers[-1]
        template.moves += 1
        template.numbers = [*template.numbers, number][-_VERSIONS:]
        for each in self._all():
            each.movable |= _file(each.group) == file or len(self._shifts) >= _DEPLOY
        return template

    def _deploy(self, line: Statement, twins: list[Located]) -> Adaptation | None:
        """Take the latest templates for moves after all. This needs no counts, which workers do not share."""
        folds = [(source, target) for source, target in self._repeats]
        if any(each.symbol in fold for each in twins for fold in folds):
            return None
        templates = {each.symbol: each for each in self._all()}
        self.forget({source for source, _ in folds})
        for source, target in folds:
            self._move(templates[target], templates[source].numbers[-1])
        for each in self._all():
            each.movable = True
        return Adaptation(self._move(self._likeliest(twins, line), line.number), folds)


def _file(group: str) -> str:
    return group.partition(" ")[0]


def _is_plain(text: str) -> bool:
    return not any(map(tells_outcome, WORDS.findall(text)))


def _shared(one: Sequence[str], other: Sequence[str]) -> int:
    """How many leading tokens are the same."""
    return next((at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
