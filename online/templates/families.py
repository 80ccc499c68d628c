"""Finds the words that vary among masked lines.

Each new line starts as a template of its own. Templates with the same punctuation form a family. When the members of
a family differ at the same few positions, and `evidence` finds enough values at each, those positions become holes and
the members fold into one.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import compress, count, islice, pairwise
from operator import ne
from typing import NamedTuple, TypeAlias

from offbeat.online.templates.evidence import evidence, is_kept_word, is_named, is_outcome
from offbeat.online.templates.lexicon import MARK

Words: TypeAlias = tuple[str, ...]
Holes: TypeAlias = tuple[int, ...]

_WORD = r"<\*>|[\w$*]+(?:[-./+'&][\w$*]+)*"
_SEGMENT = r"(?<=/)\w+(?:[-.]\w+)*"
_may_be_hex = re.compile(r"(?!(?:add|bad|dead)$)(?:[a-f]{1,8}|[A-F]{1,8})").fullmatch
_NEIGHBOURS = 200
"""A new template is compared with this many of its family's latest, which bounds the work for one line."""
_MOST_HOLES = 4
"""How many positions may become variables in one step."""


class Template(NamedTuple):
    """A template's id, and the positions of the words that were found to vary."""

    symbol: int
    holes: Holes


class Family:
    """The templates whose words are separated by the same `gaps`."""

    def __init__(self, gaps: Words, pins: frozenset[str], keep: bool) -> None:
        self.gaps, self.pins, self._keep = gaps, pins, keep
        self.members: dict[Words, Template] = {}
        self.patterns: list[Holes] = []
        """The members' sets of holes, the most particular first."""

    def put(self, words: Words, template: Template) -> None:
        self.members[words] = template
        if template.holes and template.holes not in self.patterns:
            self.patterns = sorted([*self.patterns, template.holes], key=lambda holes: (len(holes), holes))

    def find(self, words: Words) -> int | None:
        if exact := self.members.get(words):
            return exact.symbol
        for holes in self.patterns:
            found = self.members.get(blanked(words, holes))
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
            if self._keep and is_kept_word(words[at], words[at - 1]):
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

    def merge(self, words: Words, new: Holes) -> tuple[str, list[int]]:
        """Make holes of these positions. Returns the new name and the ids that now share it, the one to keep first."""
        merged = blanked(words, new)
        group = [other for other in self.members if blanked(other, new) == merged and self.fits(other, new)]
        holes = tuple(sorted({*new, *(at for other in group for at in self.members[other].holes)}))
        group = [other for other in self.members if blanked(other, holes) == merged and self.fits(other, holes)]
        symbols = sorted(self.members.pop(other).symbol for other in group)
        self.put(merged, Template(symbols[0], holes))
        return self.name(merged), symbols

    def _vary(self, words: Words, group: list[Words], holes: Holes) -> bool:
        fixed = len(words) - blanked(words, holes).count(MARK)
        # The less that lines share, and the more that they differ, the likelier it is that they are different events.
        needed = (1.0 if fixed > 1 else 2.0) * (1.0 if len(holes) == 1 else 1.5)
        if any(after - at == 1 and self.gaps[after] == " " for at, after in pairwise(holes)):
            needed *= 3
        return fixed > 0 and all(
            any(at in self.members[other].holes for other in group) or self._evidence(words, group, at) >= needed
            for at in holes
        )

    def _evidence(self, words: Words, group: list[Words], at: int) -> float:
        seen = {words[at], *(other[at] for other in group)}
        gap = self.gaps[at] if self._keep else self.gaps[at].replace("/", "|")  # Only `keep` knows of routes.
        return evidence(seen, words[at - 1] if at else "", gap, not_found="404" in words)

    def name(self, words: Words) -> str:
        return "".join(gap + word for gap, word in zip(self.gaps, (*words, ""), strict=True))


class Families:
    """A set of templates, grouped by their punctuation.

    With `keep`, each segment of a route is a word, and no hole takes a code, a level or an exception's type.
    """

    def __init__(self, pins: frozenset[str], *, keep: bool = True) -> None:
        self._split = re.compile(f"({_SEGMENT}|{_WORD})" if keep else f"({_WORD})").split
        self._pins = pins | {part for pin in pins if keep and pin.startswith("/") for part in pin.split("/")}
        self._keep = keep
        self._families: dict[Words, Family] = {}

    def of(self, line: str) -> tuple[Family, Words]:
        """A line's family, which is empty if it is new, and the line's words."""
        parts = self._split(line)
        gaps = tuple(parts[::2])
        return self._families.get(gaps) or Family(gaps, self._pins, self._keep), tuple(parts[1::2])

    def find(self, line: str) -> int | None:
        family, words = self.of(line)
        return family.find(words)

    def add(self, name: str, template: Template) -> None:
        family, words = self.of(name)
        self._families[family.gaps] = family
        family.put(words, template)

    def forget(self, symbols: set[int]) -> None:
        for family in self._families.values():
            family.members = {words: each for words, each in family.members.items() if each.symbol not in symbols}
        self._families = {gaps: family for gaps, family in self._families.items() if family.members}

    def templates(self) -> list[Template]:
        return [template for family in self._families.values() for template in family.members.values()]


def blanked(words: Sequence[str], holes: Holes) -> Words:
    blanked = list(words)
    for at in holes:
        blanked[at] = MARK
    return tuple(blanked)
