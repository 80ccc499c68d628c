"""Reads how an event went from its masked line: by its level, its HTTP status or its exit code."""

import re
from functools import lru_cache

from offbeat.online.batch import ERROR, FINE, NO_LEVEL, WARNING

_WORDS = {
    FINE: "trace debug info information informational notice verbose fine finer finest log trce dbug trc dbg inf vrb "
    "t d i v",
    WARNING: "warn warning wrn w",
    ERROR: "error err severe crit critical fatal panic alert emerg emergency fail ftl eror erro fata e f",
}
LEVELS = {word: level for level, words in _WORDS.items() for word in words.split()}
"""The level that each usual spelling stands for, in lower case."""

_ANY = "|".join(word for word in LEVELS if len(word) > 1)
_LEVEL = re.compile(
    rf"""(?i:(?:level|lvl|severity|levelname|@l)\\?["']?\ ?[=:]\ ?\\?["']?(\w+))
    |(?<![\w=/-])(?<![a-z]\ )({_ANY.upper()})(?![\w=-])
    |(?:^|[>\]:]\ |>-|/|(?<=\w)\ (?=[A-Z]+\ +[\w.$]+:))({_ANY.upper()})(?![\w=-])
    |(?i:[\[<|](?:\w+:)?\ ?({_ANY}|[EWID])\ ?[\]>|])
    |(?i:(?:^|[>\]:]\ )({_ANY}):)
    |(?i:^(?:<\*>\ )?(debug|info|warn|warning|error|fatal|panic)\ )
    |(?i:>\ \w+\.({_ANY})\ )
    |(?:^|\ )([IWEF])<\*>
    |^(?:<\*>\ ([VDIWEF])[\ /]|([VDIWEF])[/,])
    |\b(WARN|WARNING|ERROR|FATAL|SEVERE|INFO|DEBUG)(?![\w=-])
    |^<(\d+)>|%[A-Z_]+-(\d)-""",
    re.VERBOSE,
)
_LEADING = re.compile(rf"(?:<\*>[ \]|\[-]*)*+\[?({_ANY.upper()})[ \]:|]")
"""The commonest form, which is quick to find."""
_has_digit = re.compile(r"[0-9]").search
CODES = re.compile(r"(?<![\w#./%<-])(?<![a-z]:)-?\d+(?![\w.>-])|(?<=(?:tus|ode|rno):)\d+\b")
"""Finds the numbers that masking has kept, other than line numbers."""
_follows_exit = re.compile(
    r"(?i)(?:exit|err|signal|\brc\b|ret(?:urn)?.?code|\bcode=(?:killed|dumped))[^<]{0,16}$"
).search


@lru_cache(1 << 14)
def level_of(line: str) -> int:
    """The worse of what a line's level and its codes say.

    >>> level_of("<*> INFO GET /cart status=503") == ERROR
    True
    """
    level = written_level(line)
    for code in CODES.finditer(line) if _has_digit(line) else ():
        number = int(code[0][:9])
        if _follows_exit(line, max(code.start() - 30, 0), code.start()):
            level = max(level, ERROR if number else FINE)
        elif 100 <= number < 600:
            level = max(level, ERROR if number >= 500 else WARNING if number >= 400 else FINE)
    return level


def written_level(line: str) -> int:
    """The first level that a line spells out. Any later one is part of its message."""
    if not (found := _LEADING.match(line) or _LEVEL.search(line)):
        return NO_LEVEL
    word = found[found.lastindex or 0]
    if word.isdecimal():
        severity = int(word[:9]) % 8
        return ERROR if severity <= 3 else WARNING if severity == 4 else FINE
    return LEVELS.get(word.lower(), NO_LEVEL)
