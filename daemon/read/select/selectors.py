"""Where a key, symbol or time is: `a.b.c`, `topic:N` or `re:PATTERN`, with `|` between fallbacks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from offbeat.daemon.read.block import STAMPED, TEXT, WHOLE, Coded, Table, Values
from offbeat.daemon.read.columns import as_column, as_list, as_texts, joined, names
from offbeat.daemon.read.select.patterns import Pattern
from offbeat.online.batch import NOTHING, Column
from offbeat.online.errors import SettingError
from offbeat.online.spans import Spans
from offbeat.online.templates.mask import without_colours

Place: TypeAlias = str | slice | Pattern
"""A field's path, some levels of the topic, or a pattern."""


@dataclass
class Records:
    """A table, with what selectors need beside its fields."""

    table: Table
    topics: Column
    text: "Selector | None" = None
    """Where the free text is, if it is not the whole record."""

    def __len__(self) -> int:
        return len(self.table.offsets)

    @cached_property
    def texts(self) -> Spans:
        """What patterns search and templates are made from."""
        if self.text and isinstance(lines := self.table.field(TEXT), Spans):
            return lines
        found = self.text.values(Records(self.table, self.topics)) if self.text else self.table.field(WHOLE)
        return without_colours(as_texts(found, len(self)))

    @property
    def stamped_lines(self) -> Spans:
        """Each raw line, from where its timestamp would start."""
        found = self.table.field(STAMPED)
        return as_texts(self.table.field(WHOLE) if found is None else found, len(self))

    def at(self, place: Place) -> Values:
        if isinstance(place, str):
            return self.table.field(place)
        if isinstance(place, slice):
            return names(["/".join(topic.split("/")[place]) for topic in self.topics.values])[self.topics.codes]
        return place.search(self.texts)


class Selector:
    """One selector, with its fallbacks. Raises SettingError, which names `option`, if it is malformed."""

    def __init__(self, option: str, spec: str) -> None:
        fields, is_pattern, pattern = f"|{spec}".partition("|re:")
        self.option = option
        self.optional = not is_pattern and spec.endswith("?")
        self.spec = spec.removesuffix("?") if self.optional else spec
        self.pattern = Pattern(option, pattern) if is_pattern else None
        places = [_place(option, part.strip()) for part in fields.removesuffix("?").split("|")[1:]]
        self.paths = [place for place in places if isinstance(place, str)]
        self._places: list[Place] = [*places, self.pattern] if self.pattern else places

    def values(self, records: Records) -> Values:
        """Each record's value at the first place that has one."""
        found: Values = None
        for place in self._places:
            if found is None:
                found = records.at(place)
                continue
            if _is_complete(found):
                break
            if (others := records.at(place)) is not None:
                pairs = zip(as_list(found, len(records)), as_list(others, len(records)), strict=True)
                found = [other if value in (None, "") else value for value, other in pairs]
        return found

    def names(self, records: Records) -> Column:
        return as_column(self.values(records), len(records))


class Compound:
    """A key or symbol of one or more parts, given by repeating the option or with commas."""

    def __init__(self, option: str, specs: Sequence[str], separator: str) -> None:
        parts = [part for spec in specs for part in ([spec] if "re:" in spec else spec.split(","))]
        self.parts = [Selector(option, part) for part in parts]
        self.paths = [path for part in self.parts for path in part.paths]
        self.optional = all(part.optional for part in self.parts)
        self.spec = ", ".join(part.spec for part in self.parts)
        self.option, self._separator = option, separator

    def names(self, records: Records) -> Column:
        """NOTHING where a part is missing, unless that part is optional."""
        whole, *others = columns = [part.names(records) for part in self.parts]
        if not others:
            return whole
        for column in others:
            whole = joined(whole, column, self._separator)
        for part, column in zip(self.parts, columns, strict=True):
            if not part.optional:
                np.putmask(whole.codes, column.codes == NOTHING, NOTHING)
        return whole


def _is_complete(found: Values) -> bool:
    """Whether no record can lack a value."""
    if isinstance(found, Column | Coded):
        return found.codes.min(initial=0) != NOTHING and _is_complete(found.values)
    if isinstance(found, Spans):
        return bool((found.ends > found.starts).all())
    return not isinstance(found, list) or all(found) or (None not in found and "" not in found)


def _place(option: str, spec: str) -> Place:
    if not spec:
        raise SettingError(f"{option} needs a field such as a.b.c, topic:N or re:PATTERN")
    if not spec.startswith("topic:"):
        return spec
    if not (match := re.fullmatch(r"topic:(-?\d+)?(:(-?\d+)?)?", spec)):
        raise SettingError(f"{option}: write topic:N, with N a level counted from 0, or topic:N:M; not {spec!r}")
    first, last = (None if number is None else int(number) for number in match.group(1, 3))
    return slice(first, last) if match[2] or first is None else slice(first, first + 1 or None)
