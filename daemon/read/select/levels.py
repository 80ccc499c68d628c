"""How a record says, in fields of its own, that things went: by a log level, an HTTP status or an exit code."""

from collections.abc import Callable

import numpy as np

from offbeat.daemon.read.block import Table
from offbeat.daemon.read.columns import as_column
from offbeat.daemon.read.select.sieve import mapped
from offbeat.online.batch import ERROR, FINE, NO_LEVEL, WARNING
from offbeat.online.jit import Array
from offbeat.online.templates.levels import LEVELS

_WORDS = {
    # A single letter could mean anything in a field of its own.
    **{word: level for word, level in LEVELS.items() if len(word) > 1},
    **dict.fromkeys(("ok", "success", "status_code_ok"), FINE),
    **dict.fromkeys(("dpanic", "failed", "failure", "status_code_error"), ERROR),
}


def _scale(*steps: tuple[int, int, int]) -> Callable[[str], int]:
    """Reads a word, or a number that lies from the least to the greatest of one of the steps."""

    def level(text: str) -> int:
        text = text.removesuffix(".0")
        if not (text.isascii() and text.removeprefix("-").isdigit() and len(text) < 12):
            return _WORDS.get(text.lower(), NO_LEVEL)
        return next((level for least, greatest, level in steps if least <= abs(int(text)) <= greatest), NO_LEVEL)

    return level


# pino and Bunyan count in tens, and Monolog in hundreds. Loggers disagree on which way single digits run.
_LOGGER = _scale(
    (10, 39, FINE), (40, 49, WARNING), (50, 60, ERROR), (100, 299, FINE), (300, 399, WARNING), (400, 600, ERROR)
)
_HTTP = _scale((100, 399, FINE), (400, 499, WARNING), (500, 599, ERROR))
_FIELDS = {
    **dict.fromkeys(("level", "Level", "lvl", "levelname", "log.level", "@l", "severity", "severityText"), _LOGGER),
    **dict.fromkeys(("status", "status_code", "statusCode", "sc-status", "http.response.status_code"), _HTTP),
    "attributes.http.response.status_code": _HTTP,
    "exit_code": _scale((0, 0, FINE), (1, 1 << 32, ERROR)),
    "PRIORITY": _scale((0, 3, ERROR), (4, 4, WARNING), (5, 7, FINE)),
    "severityNumber": _scale((1, 12, FINE), (13, 16, WARNING), (17, 24, ERROR)),
    "status.code": _scale((1, 1, FINE), (2, 2, ERROR)),
}
_ONE_FORMAT = {"PRIORITY": "json", "status.code": "otlp", "attributes.http.response.status_code": "otlp"}
"""Elsewhere, such a name means something else. A table's column `priority` ranks tickets, for example."""


def level_paths(format: str | None) -> list[str]:
    """The fields that can hold a level in records of this format."""
    if format == "text":
        return []
    return [path for path in _FIELDS if _ONE_FORMAT.get(path, format) == format]


def record_levels(table: Table, paths: list[str]) -> Array | None:
    """The worst that any of each record's fields says, or None if no record has such a field."""
    levels = None
    for path in paths:
        if (values := table.field(path)) is not None:
            levels = worst(levels, mapped(as_column(values, len(table.offsets)), _FIELDS[path]))
    return levels


def worst(first: Array | None, second: Array | None) -> Array | None:
    """Each row's higher level. A service's error line has the priority `info` in a journal, for example."""
    return first if second is None else second if first is None else np.maximum(first, second)
