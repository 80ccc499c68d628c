"""Gives each masked line the id of its template, and learns templates online.

A line that names its place in the code goes to `locations`, and any other to `families`. A line that fits a template
teaches nothing but its count, so the result does not depend on where batches end.
"""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from offbeat.online.batch import NOTHING, Column
from offbeat.online.errors import SettingError
from offbeat.online.state import State
from offbeat.online.symbols import OTHER, UNSEEN, Run
from offbeat.online.templates.families import Families, Template
from offbeat.online.templates.format_1 import PROBATION, Format1Templates
from offbeat.online.templates.lexicon import MONTH, MONTH_NUMBERS, words_of
from offbeat.online.templates.locations import Locations
from offbeat.online.templates.quotes import without_quoted_text
from offbeat.online.templates.statements import Statement, statement_of, without_line_numbers

MAX_TEMPLATES = 20_000
"""How many ids there are, counting those that were folded away. Past it, a line that fits no template is OTHER."""

_REMEMBERED = 1 << 23
"""How many characters of lines are kept with their ids, to save looking them up again."""
_FOREIGN_MONTHS = sorted(MONTH_NUMBERS.keys() - words_of(MONTH) - {"gen", "set", "out"})
"""The months that masking does not know, except those that are English words too."""
_LOCAL_MONTH = re.compile(rf"(?i)^(?:{'|'.join(_FOREIGN_MONTHS)})\.? (?=<\*>)")


class Templates:
    """The vocabulary of free text. It takes lines that `Masker` has masked.

    >>> templates = Templates()
    >>> for name in ("ann", "bob", "cat"):
    ...     run = templates.encode(Column.of([f"user {name} logged in"]))
    >>> templates.names[run.ids[0]], run.folds
    ('user <*> logged in', [(1, 0)])
    """

    def __init__(self, pins: Iterable[str] = ()) -> None:
        self._pins = frozenset(pins)
        self.restore({"names": [], "templates": [], "overflowed": 0})

    def restore(self, state: State) -> None:
        if "templates" not in state:
            raise SettingError(
                "the state was learned from symbols, not free text: use the same options, or a new folder"
            )
        if "format_1" not in state:
            state = state | {"templates": [], "format_1": {"templates": state["templates"]}}
        self.names: list[str] = list(state["names"])
        self.overflowed: int = state["overflowed"]
        self._free: list[int] = list(state.get("free", []))
        self._counts = np.zeros(MAX_TEMPLATES + 2, np.int64)
        """How many lines each id has had. The last place takes NOTHING."""
        self._counts[: len(state.get("counts", []))] = state.get("counts", [])
        self._families, self._locations = Families(self._pins), Locations(state.get("locations"))
        self._format_1 = Format1Templates(self._pins, self.names, state["format_1"])
        for symbol, holes in state["templates"]:
            self._families.add(self.names[symbol], Template(symbol, tuple(holes)))
        self._clear_cache()

    @property
    def full(self) -> bool:
        """Whether every id is taken, so that a line which fits no template is OTHER."""
        return len(self.names) >= MAX_TEMPLATES and not self._free

    def encode(self, column: Column) -> Run:
        table = np.array([*(self._known.get(line, UNSEEN) for line in column.values), NOTHING], np.int32)
        codes = column.codes
        folds: list[tuple[int, int]] = []
        new = np.flatnonzero(table[codes] == UNSEEN)
        firsts = new[np.sort(np.unique(codes[new], return_index=True)[1])]
        for row, code in zip(firsts.tolist(), codes[firsts].tolist(), strict=True):
            line = column.values[code]
            if (symbol := self._find(line)) is None and not self._may_change_others(line):
                symbol = self._add(line)
            if symbol is None:
                if not row:
                    table[code], folds = self._change(line)
                    self._clear_cache()
                # The other rows' ids may change, so they wait for the next call.
                codes = codes[: row or 1]
                break
            table[code] = self._remember(line, symbol)
        ids = table[codes]
        if len(self.names) > MAX_TEMPLATES:
            self.overflowed += int(np.count_nonzero(ids == MAX_TEMPLATES))
        np.add.at(self._counts, ids, 1)
        return Run(ids, folds)

    def look_up(self, values: Sequence[str]) -> list[int]:
        return [self._known[line] if line in self._known else self._look_up(line) for line in values]

    def fits_format_1(self, line: str) -> bool:
        return self._old(line) is not None

    def learn_as_format_1(self, lines: Sequence[str]) -> list[tuple[int, int]]:
        """Give lines that format 1 masked the ids that it gave them, before any other is learned. Returns the folds."""
        self._counts[:] = 0  # A failure that took an id of its own would move the later ones.
        if not lines:
            return []
        self._clear_cache()
        return self._format_1.learn(lines, MAX_TEMPLATES)

    def forget(self, symbols: Sequence[int]) -> None:
        """Drop unused templates, and ids that were folded away. They are given out again, the lowest first."""
        gone = {int(symbol) for symbol in symbols} - {MAX_TEMPLATES}
        for templates in (self._families, self._locations, self._format_1):
            templates.forget(gone)
        for symbol in gone:
            self.names[symbol], self._counts[symbol] = "", 0
        self._free = sorted({*self._free, *gone}, reverse=True)
        self._clear_cache()

    def state(self) -> State:
        return {
            "names": list(self.names),
            "templates": [[symbol, list(holes)] for symbol, holes in self._families.templates()],
            "locations": self._locations.state(),
            "format_1": self._format_1.state(),
            "counts": np.minimum(self._counts[: len(self.names)], PROBATION).tolist(),
            "free": list(self._free),
            "overflowed": self.overflowed,
        }

    def _statement(self, line: str) -> Statement | None:
        statement = _parsed(line, self._pins)[0]
        return None if statement is None or self._locations.is_helper(statement) else statement

    def _old(self, line: str) -> int | None:
        return self._format_1.find(line) if self._format_1 else None

    def _find(self, line: str) -> int | None:
        if (old := self._old(line)) is not None:
            if self._format_1.duplicates(old):
                return None
            if not self._format_1.shows_new_failure(line, old):
                return old
        statement, text = _parsed(line, self._pins)
        if statement and ((symbol := self._locations.find(statement)) is not None or self._statement(line)):
            return symbol
        return self._families.find(text)

    def _look_up(self, line: str) -> int:
        if (symbol := self._find(line)) is not None:
            return self._remember(line, symbol)
        is_other = self.full and len(self.names) > MAX_TEMPLATES and not self._may_change_others(line)
        return MAX_TEMPLATES if is_other else UNSEEN

    def _may_change_others(self, line: str) -> bool:
        """Whether a line without a template may do more than get a new one."""
        if self._old(line) is not None:
            return True
        if self.full:
            return False
        if statement := self._statement(line):
            return self._locations.has_relatives(statement)
        family, words = self._families.of(_parsed(line, self._pins)[1])
        return bool(family.variables(words))

    def _change(self, line: str) -> tuple[int, list[tuple[int, int]]]:
        """Learn from a line that may change other templates. Returns its id, and the ids to fold."""
        if (old := self._old(line)) is not None:
            folds = [(source, old) for source in self._format_1.duplicates(old)]
            self._format_1.forget(source for source, _ in folds)
            if self._format_1.shows_new_failure(line, old):
                if self._counts[old] >= PROBATION and not self.full and not folds:
                    return self._learn(line)
                self._format_1.add_usual(line, old)
            return old, folds
        return self._learn(line)

    def _learn(self, line: str) -> tuple[int, list[tuple[int, int]]]:
        if statement := self._statement(line):
            if change := self._locations.adapt(statement, self._counts):
                self.names[change.template.symbol] = change.template.name
                return change.template.symbol, change.folds
        else:
            family, words = self._families.of(_parsed(line, self._pins)[1])
            if holes := family.variables(words):
                name, (target, *sources) = family.merge(words, holes)
                self.names[target] = name
                return target, [(source, target) for source in sources]
        return self._add(line), []

    def _add(self, line: str) -> int:
        if self.full:
            self.names[MAX_TEMPLATES:] = [OTHER]
            return MAX_TEMPLATES
        symbol = self._free.pop() if self._free else len(self.names)
        if statement := self._statement(line):
            name = self._locations.add(statement, symbol).name
        else:
            self._families.add(name := _parsed(line, self._pins)[1], Template(symbol, ()))
        self.names[symbol : symbol + 1] = [name]
        return symbol

    def _remember(self, line: str, symbol: int) -> int:
        if self._remembered > _REMEMBERED:
            self._clear_cache()
        self._known[line] = symbol
        self._remembered += len(line) + 100
        return symbol

    def _clear_cache(self) -> None:
        self._known: dict[str, int] = {}
        self._remembered = 0


def _parsed(line: str, pins: frozenset[str]) -> tuple[Statement | None, str]:
    """The statement that wrote a line, if it is known, and the line as `families` should see it."""
    return _parsed_unquoted(without_quoted_text(line), pins)


@lru_cache(1 << 12)
def _parsed_unquoted(line: str, pins: frozenset[str]) -> tuple[Statement | None, str]:
    return statement_of(line, pins), _LOCAL_MONTH.sub("", without_line_numbers(line))
