"""Masks the free text that a line quotes, such as what a user searched for, and keeps a message that is in quotes."""

import re
from functools import lru_cache

from offbeat.online.templates.evidence import tells_outcome
from offbeat.online.templates.levels import LEVELS
from offbeat.online.templates.lexicon import MARK

MESSAGE_NAMES = "msg|message|event|log|text|@mt?"
"""The fields that hold a record's own message, as a pattern."""

_split = re.compile(r"""(\\".*?\\"|"[^"\\]*+(?:\\.[^"\\]*+)*+"|'(?<!\w')(?:[^']|'(?=\w))*+'|“[^”]*”|«[^»]*»)""").split
_NAME = re.compile(r"""(?:^|[^\w@])([\w@]+)(\\?["']? ?[=:] ?|[ (])$""")
_is_name_of_next = re.compile(r""" ?(?::\S|: (?:$|[<\[{])|:$|=>)|\w""").match
_is_telling = re.compile(
    rf"(?i)(?:{MESSAGE_NAMES}|err|error|exception|reason|cause|detail|description|failed|failure|status|state|result"
    r"|outcome|action|type|level|request|method|route|path|\bis|\bto|\bnow)$"
).search
_is_typed = re.compile(r"(?i)q|(?:search_?)?(?:query|terms?|keywords?)|search|title|subject|comment|input").fullmatch
_has_prose = re.compile(rf"(?i)(?<![\w=.\"'-])[a-z]{{2,}} [a-z]{{2,}}(?![\w=\[])|(?:{MESSAGE_NAMES})\\?\"?[=:]").search
_REQUEST = re.compile(r'(?:^<\*> \S+ \[<\*>\] )?("[A-Z]+ [^"]*" \d{3}\b)(?:(?: <\*>| -)*(?: "(?:\\.|[^"\\])*")+)?')
_is_request = re.compile(r"[A-Z]+ (?:/|<\*>)").match
_is_constant = re.compile(r"\w[\w.]*[A-Z_][\w.]*").fullmatch

_FIELD, _VALUE = range(2)
"""What a pair of quotes holds: a named field, or a part of a sentence."""


def without_quoted_text(line: str) -> str:
    """
    >>> without_quoted_text('search for "red shoes" failed: "index is gone"')
    'search for "<*>" failed: "index is gone"'
    """
    if '"' not in line and "'" not in line and line.isascii():
        return line
    parts = _split(_REQUEST.sub(_without_client, line) if '" ' in line else line)
    # A short text in quotes may name the next one, as in JSON.
    names = tuple(text if _is_name_of_next(after) else "" for text, after in zip(parts[1::2], parts[2::2], strict=True))
    for at, role in _roles(tuple(parts[::2]), names):
        size = 1 + parts[at].startswith("\\")
        if _is_value(parts[at][size:-size], role):
            parts[at] = parts[at][:size] + MARK + parts[at][-size:]
    return "".join(parts)


def _without_client(request: re.Match[str]) -> str:
    """In an access log, the user, the size, the referrer and the browser say nothing of what happened."""
    start = f"{MARK} " if request.start(1) > request.start() else ""
    return start + request[1] + (f" {MARK}" if request.end(1) < request.end() else "")


@lru_cache(1 << 12)
def _roles(outside: tuple[str, ...], names: tuple[str, ...]) -> list[tuple[int, int]]:
    """Each quoted part that may be a value, as its index among all parts, with its role."""
    befores = [name + text for name, text in zip(("", *names), outside, strict=True)]
    says_more = bool(_has_prose("".join(befores)))
    roles = []
    for number, is_name in enumerate(names):
        found = _NAME.search(befores[number][-40:])
        if is_name or not found or _is_telling(found[1]) or found[1].lower() in LEVELS:
            continue
        # Unless the line has words of its own, what it quotes is its message.
        if _is_typed(found[1]):
            roles.append((2 * number + 1, _VALUE))
        elif says_more or (found[2] == " " and found[1][-1].islower()):
            roles.append((2 * number + 1, _VALUE if found[2] == " " else _FIELD))
    return roles


def _is_value(text: str, role: int) -> bool:
    if " " in text:
        return not _is_request(text)
    # One word in a field is as likely a state as a value, and the miner will find out which.
    return role == _VALUE and not (text and (_is_constant(text) or tells_outcome(text)))
