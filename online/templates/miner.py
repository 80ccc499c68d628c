"""Templates from masked lines, learned online.

Each new masked line starts as a template of its own. Templates with the same punctuation form a family. When the
members of a family differ at the same few positions, and `evidence` finds enough values at each, those positions
become holes and the members fold into the oldest of them. A line that fits a template teaches nothing, so the result
depends only on the order in which lines first appear.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress, count, islice, pairwise
from operator import ne
from typing import NamedTuple, TypeAlias

import numpy as np

from offbeat.online.batch import NOTHING, Column
from offbeat.online.errors import SettingError
from offbeat.online.state import State
from offbeat.online.symbols import OTHER, UNSEEN, Run
from offbeat.online.templates.evidence import evidence, is_named, is_outcome
from offbeat.online.templates.mask import MARK

MAX_TEMPLATES = 20_000
"""Counting those that were folded away. Past it, a line that fits no template is OTHER."""

Words: TypeAlias = tuple[str, ...]
Holes: TypeAlias = tuple[int, ...]

_split = re.compile(r"(<\*>|[\w$*]+(?:[-./+'&][\w$*]+)*)").split
_may_be_hex = re.compile(r"(?!(?:add|bad|dead)$)(?:[a-f]{1,8}|[A-F]{1,8})").fullmatch
_NEIGHBOURS = 200
"""A new template is compared with this many of its family's latest, which bounds the work for one line."""
_MOST_HOLES = 4
"""How many positions may become variables in one step."""
_REMEMBERED = 1 << 23
"""How many characters of lines are kept with their ids, to save looking them up again."""


class _Template(NamedTuple):
    symbol: int
    holes: Holes


class _Family:
    def __init__(self, gaps: Words, pins: frozenset[str]) -> None:
        self.gaps, self.pins = gaps, pins
        self.members: dict[Words, _Template] = {}
        self.patterns: list[Holes] = []
        """The members' sets of holes, the most particular first."""

    def put(self, words: Words, template: _Template) -> None:
        self.members[words] = template
        if template.holes and template.holes not in self.patterns:
            self.patterns = sorted([*self.patterns, template.holes], key=lambda holes: (len(holes), holes))

    def find(self, words: Words) -> int | None:
        if exact := self.members.get(words):
            return exact.symbol
        for holes in self.patterns:
            found = self.members.get(_blanked(words, holes))
            if found and found.holes == holes and self.fits(words, holes):
                return found.symbol
        # Now and then a short hexadecimal number has no digit, and so was not masked.
        numeric = self.members.get(
            tuple(MARK if _may_be_hex(word) and word not in self.pins else word for word in words)
        )
        return numeric.symbol if numeric else None

    def fits(self, words: Words, holes: Holes) -> bool:
        """A hole takes no pinned word. It takes "failed" only where a name is due and more of the line follows."""
        for at in holes:
            is_name = 0 < at < len(words) - 1 and is_named(words[at - 1])
            if words[at] in self.pins or (not is_name and is_outcome(words[at])):
                return False
        return True

    def variables(self, words: Words) -> Holes:
        """The positions that a new template shows to be variables, if any."""
        fixed = len(words) - words.count(MARK)
        most = min(_MOST_HOLES, max(1, fixed // 2))
        near: dict[Holes, list[Words]] = defaultdict(list)
        for other in islice(reversed(self.members), _NEIGHBOURS):
            if len(differing := tuple(islice(compress(count(), map(ne, words, other)), most + 1))) <= most:
                near[differing].append(other)
        for holes in sorted(near, key=lambda holes: (len(holes), holes)):
            group = [other for other in near[holes] if self.fits(other, holes)]
            if group and self.fits(words, holes) and self._vary(words, group, holes):
                return holes
        return ()

    def _vary(self, words: Words, group: list[Words], holes: Holes) -> bool:
        fixed = len(words) - _blanked(words, holes).count(MARK)
        # The less that lines share, and the more that they differ, the likelier it is that they are different events.
        needed = (1.0 if fixed > 1 else 2.0) * (1.0 if len(holes) == 1 else 1.5)
        if any(after - at == 1 and self.gaps[after] == " " for at, after in pairwise(holes)):
            needed *= 3
        return fixed > 0 and all(
            any(at in self.members[other].holes for other in group) or self._evidence(words, group, at) >= needed
            for at in holes
        )

    def _evidence(self, words: Words, group: list[Words], at: int) -> float:
        return evidence({words[at], *(other[at] for other in group)}, words[at - 1] if at else "", self.gaps[at])

    def name(self, words: Words) -> str:
        return "".join(gap + word for gap, word in zip(self.gaps, (*words, ""), strict=True))


class Templates:
    """The vocabulary of free text. It takes lines that `Masker` has masked.

    >>> templates = Templates()
    >>> for name in ("ann", "bob", "cat"):
    ...     run = templates.encode(Column.of([f"user {name} logged in"]))
    >>> templates.names[run.ids[0]], run.folds
    ('user <*> logged in', [(1, 0)])
    """

    def __init__(self, pins: Iterable[str] = ()) -> None:
        self.names: list[str] = []
        self.overflowed = 0
        self._pins = frozenset(pins)
        self._families: dict[Words, _Family] = {}
        self._known: dict[str, int] = {}
        self._remembered = 0

    def encode(self, column: Column) -> Run:
        table = np.array([*(self._known.get(line, UNSEEN) for line in column.values), NOTHING], np.int32)
        codes = column.codes
        new = np.flatnonzero(table[codes] == UNSEEN)
        firsts = new[np.sort(np.unique(codes[new], return_index=True)[1])]
        for row, code in zip(firsts.tolist(), codes[firsts].tolist(), strict=True):
            line = column.values[code]
            family, words = self._family(line)
            symbol = family.find(words)
            if symbol is None and len(self.names) < MAX_TEMPLATES and (holes := family.variables(words)):
                if row:
                    codes = codes[:row]
                    break
                symbol, folds = self._merge(family, words, holes)
                # The other rows' ids may have changed, so they wait for the next call.
                return Run(np.array([symbol], np.int32), folds)
            table[code] = self._remember(line, self._add(family, words) if symbol is None else symbol)
        ids = table[codes]
        if len(self.names) > MAX_TEMPLATES:
            self.overflowed += int(np.count_nonzero(ids == MAX_TEMPLATES))
        return Run(ids, [])

    def look_up(self, values: Sequence[str]) -> list[int]:
        return [self._known[line] if line in self._known else self._look_up(line) for line in values]

    def _look_up(self, line: str) -> int:
        family, words = self._family(line)
        if (symbol := family.find(words)) is not None:
            return self._remember(line, symbol)
        return MAX_TEMPLATES if len(self.names) > MAX_TEMPLATES else UNSEEN

    def _family(self, line: str) -> tuple[_Family, Words]:
        parts = _split(line)
        gaps = tuple(parts[::2])
        return self._families.get(gaps) or _Family(gaps, self._pins), tuple(parts[1::2])

    def _remember(self, line: str, symbol: int) -> int:
        if self._remembered > _REMEMBERED:
            self._forget()
        self._known[line] = symbol
        self._remembered += len(line) + 100
        return symbol

    def _forget(self) -> None:
        self._known, self._remembered = {}, 0

    def _add(self, family: _Family, words: Words) -> int:
        if len(self.names) >= MAX_TEMPLATES:
            self.names[MAX_TEMPLATES:] = [OTHER]
            return MAX_TEMPLATES
        self._families[family.gaps] = family
        family.put(words, _Template(len(self.names), ()))
        self.names.append(family.name(words))
        return len(self.names) - 1

    def _merge(self, family: _Family, words: Words, new: Holes) -> tuple[int, list[tuple[int, int]]]:
        merged = _blanked(words, new)
        group = [other for other in family.members if _blanked(other, new) == merged and family.fits(other, new)]
        holes = tuple(sorted({*new, *(at for other in group for at in family.members[other].holes)}))
        group = [other for other in family.members if _blanked(other, holes) == merged and family.fits(other, holes)]
        target, *sources = sorted(family.members.pop(other).symbol for other in group)
        family.put(merged, _Template(target, holes))
        self.names[target] = family.name(merged)
        self._forget()
        return target, [(source, target) for source in sources]

    def state(self) -> State:
        live = [template for family in self._families.values() for template in family.members.values()]
        return {
            "names": list(self.names),
            "templates": [[symbol, list(holes)] for symbol, holes in live],
            "overflowed": self.overflowed,
        }

    def restore(self, state: State) -> None:
        if "templates" not in state:
            raise SettingError(
                "the state was learned from symbols, not free text: use the same options, or a new folder"
            )
        self.names, self.overflowed = list(state["names"]), state["overflowed"]
        self._families = {}
        self._forget()
        for symbol, holes in state["templates"]:
            family, words = self._family(self.names[symbol])
            self._families[family.gaps] = family
            family.put(words, _Template(symbol, tuple(holes)))


def _blanked(words: Sequence[str], holes: Holes) -> Words:
    blanked = list(words)
    for at in holes:
        blanked[at] = MARK
    return tuple(blanked)
