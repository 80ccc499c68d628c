"""Dotted paths into records. A dot may also be part of a name, as in `service.name`."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import islice
from typing import Any

import msgspec
import numpy as np

from offbeat.daemon.read.block import Table


@cache
def splits(path: str) -> list[tuple[str, str]]:
    """Each way to read a path as a name and the rest, the longest name first."""
    parts = path.split(".")
    return [(".".join(parts[:cut]), ".".join(parts[cut:])) for cut in range(len(parts), 0, -1)]


def pluck(named: Callable[[str], list[Any] | None], path: str) -> list[Any] | None:
    """Each record's value at `path`, given a way to get each record's value under one name."""
    found = None
    for name, rest in splits(path):
        values = named(name)
        if values is None or not values or (values[0] is None and values.count(None) == len(values)):
            continue
        if rest and (values := dig(values, rest)) is None:
            continue
        found = values if found is None else [b if a is None else a for a, b in zip(found, values, strict=True)]
        if "." not in path or None not in found:
            break
    return found


def dig(records: Sequence[Any], path: str) -> list[Any] | None:
    """Like `pluck`, for maps, lists, and texts that hold a JSON object."""
    if str in set(map(type, records)):
        records = [_inner(record) if type(record) is str and "{" in record else record for record in records]

    def named(name: str) -> list[Any]:
        if name.isascii() and name.isdigit():
            return [_item(record, name) for record in records]
        return [record.get(name) if type(record) is dict else None for record in records]

    return pluck(named, path)


def _inner(text: str) -> Any:
    try:
        return msgspec.json.decode(text) if text.lstrip().startswith("{") else None
    except (ValueError, RecursionError):
        return None


def _item(record: Any, number: str) -> Any:
    if type(record) is list:
        return record[int(number)] if int(number) < len(record) else None
    return record.get(number) if type(record) is dict else None


def table_of(offsets: Sequence[int], records: Sequence[dict[str, Any]], rest: int | None = None) -> Table:
    """A table of records that are dicts."""
    present = set[str]().union(*records)

    def named(name: str) -> list[Any] | None:
        return [record.get(name) for record in records] if name in present else None

    return Table(np.array(offsets, np.int64), lambda path: pluck(named, path), lambda: records[0], rest)


def paths_in(record: Any) -> list[str]:
    """The first few paths that lead to a value."""
    return list(islice(_paths(record, "", 4), 40))


def _paths(record: Any, prefix: str, depth: int) -> Iterator[str]:
    for name, value in record.items():
        value = _inner(value) or value if isinstance(value, str) else value
        if isinstance(value, dict) and value and depth:
            yield from _paths(value, f"{prefix}{name}.", depth - 1)
        elif name:
            yield f"{prefix}{name}"[:80]
