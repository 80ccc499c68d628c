"""Where a key, symbol or time is: `a.b.c`, `topic:N` or `re:PATTERN`, with `|` between fallbacks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import msgspec
import numpy as np

from offbeat.daemon.read.block import WHOLE, Strings, Table, Values
from offbeat.online.batch import NOTHING, Column
from offbeat.online.errors import SettingError
from offbeat.online.spans import as_text

Place: TypeAlias = str | slice | re.Pattern[str]
"""A field's path, some levels of the topic, or a pattern."""


@dataclass(frozen=True)
class Records:
    """A table, with what selectors need beside its fields."""

    table: Table
    topics: Column
    text: "Selector | None" = None
    """Where the text is that patterns search, if it is not the whole record."""

    def __len__(self) -> int:
        return len(self.table.offsets)

    def at(self, place: Place) -> Values:
        if isinstance(place, str):
            return self.table.field(place)
        if isinstance(place, slice):
            levels = names(["/".join(topic.split("/")[place]) for topic in self.topics.values])
            return levels[self.topics.codes]
        whole = Records(self.table, self.topics)
        texts = as_list(self.text.values(whole) if self.text else self.table.field(WHOLE), len(self))
        return _search(place, texts)


class Selector:
    def __init__(self, option: str, spec: str) -> None:
        self.spec = spec
        fields, is_pattern, pattern = f"|{spec}".partition("|re:")
        self.places: list[Place] = [_place(option, part.strip()) for part in fields.split("|")[1:]]
        if is_pattern:
            self.places.append(compiled(option, pattern))

    @property
    def paths(self) -> list[str]:
        return [place for place in self.places if isinstance(place, str)]

    def values(self, records: Records) -> Values:
        """Each record's value at the first place that has one."""
        found: Values = None
        for place in self.places:
            if found is None:
                found = records.at(place)
                continue
            found = as_list(found, len(records))
            if None not in found and "" not in found:
                break
            others = as_list(records.at(place), len(records))
            found = [other if value in (None, "") else value for value, other in zip(found, others, strict=True)]
        return found

    def names(self, records: Records) -> Column:
        values = self.values(records)
        if values is None or isinstance(values, Strings):
            return Column([], np.full(len(records), NOTHING, np.int32))
        return values if isinstance(values, Column) else names(values)


def selectors(option: str, specs: Sequence[str]) -> list[Selector]:
    """The parts of a key or symbol, given by repeating the option or with commas."""
    parts = [part for spec in specs for part in ([spec] if "re:" in spec else spec.split(","))]
    return [Selector(option, part) for part in parts]


def compiled(option: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise SettingError(f"{option}: {pattern!r} is not a regular expression ({error})") from error


def _place(option: str, spec: str) -> Place:
    if not spec:
        raise SettingError(f"{option} needs a field such as a.b.c, topic:N or re:PATTERN")
    if not spec.startswith("topic:"):
        return spec
    if not (match := re.fullmatch(r"topic:(-?\d+)?(:(-?\d+)?)?", spec)):
        raise SettingError(f"{option}: write topic:N, with N a level counted from 0, or topic:N:M; not {spec!r}")
    first, last = (None if number is None else int(number) for number in match.group(1, 3))
    return slice(first, last) if match[2] or first is None else slice(first, first + 1 or None)


def _search(pattern: re.Pattern[str], texts: Sequence[Any]) -> list[str | None]:
    """What the pattern's groups matched in each text, or all that it matched if it has none."""
    try:
        matches = list(map(pattern.search, texts))
    except TypeError:
        matches = [pattern.search(free_text(text)) for text in texts]
    if pattern.groups > 1:
        return [match and " ".join(filter(None, match.groups())) for match in matches]
    group = pattern.groups
    return [match and match[group] for match in matches]


def as_list(values: Values, rows: int) -> Sequence[Any]:
    if values is None or isinstance(values, Strings):
        return [None] * rows
    if isinstance(values, Column):
        return list(map([*values.values, None].__getitem__, values.codes.tolist()))
    return values


def names(values: Sequence[Any]) -> Column:
    """Values as text. What is empty, or is no single value, is NOTHING."""
    try:
        distinct = dict.fromkeys(values)
    except TypeError:
        return names([_name(value) for value in values])
    kinds = set(map(type, distinct))
    # A dict takes True and 1 for the same key.
    if (0 in distinct or 1 in distinct) and bool in (kinds := set(map(type, values))) and kinds & {int, float}:
        return names([_name(value) for value in values])
    texts = list(map(str.strip if kinds == {str} else _name, distinct))
    codes = dict(zip(distinct, range(len(distinct)), strict=True))
    if "" in texts:
        codes = {value: code if texts[code] else NOTHING for value, code in codes.items()}
    return Column(texts, np.fromiter(map(codes.__getitem__, values), np.int32, len(values)))


def _name(value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        # Spreadsheets and dataframes turn 404 into 404.0, and a missing value into NaN.
        return str(int(value)) if value.is_integer() else "" if value != value else repr(value)
    if isinstance(value, bytes):
        return as_text(value).strip()
    return str(value) if isinstance(value, int) else ""


def free_text(value: Any) -> str:
    if isinstance(value, str):
        return value
    try:
        if isinstance(value, list):
            # journald gives text that is not printable as a list of bytes, and a repeated field as a list of texts.
            return value[0] if value and isinstance(value[0], str) else as_text(bytes(value))
        return msgspec.json.encode(value).decode() if isinstance(value, dict) else _name(value)
    except (TypeError, ValueError, RecursionError):
        return ""


def joined(parts: Sequence[Column], separator: str) -> Column:
    """Several columns as one. A row that lacks any part is NOTHING."""
    column, *others = parts
    for other in others:
        width = len(other.values) + 1
        pairs, codes = np.unique((column.codes.astype(np.int64) + 1) * width + other.codes + 1, return_inverse=True)
        both = zip((pairs // width - 1).tolist(), (pairs % width - 1).tolist(), strict=True)
        texts = ["" if NOTHING in (a, b) else f"{column.values[a]}{separator}{other.values[b]}" for a, b in both]
        column = names(texts)[codes]
    return column


def filled(column: Column, fallback: Column) -> Column:
    """`column`, with the fallback's text where it has NOTHING."""
    missing = column.codes == NOTHING
    if not missing.any():
        return column
    if missing.all():
        return fallback
    shifted = np.where(fallback.codes == NOTHING, NOTHING, fallback.codes + len(column.values))
    return Column([*column.values, *fallback.values], np.where(missing, shifted, column.codes).astype(np.int32))
