"""Masks the free text that a line quotes, such as what a user searched for, and keeps a message that is in quotes."""

import re

from offbeat.online.templates.evidence import is_outcome
from offbeat.online.templates.levels import LEVELS
from offbeat.online.templates.lexicon import MARK

MESSAGE_NAMES = "msg|message|event|log|text|@mt?"
"""The fields that hold a record's own message, as a pattern."""

_QUOTED = re.compile(
    r"""(?P<name>[\w@]*)(?P<sign>\\?["']? ?[=:] ?|[ (]|(?<=[\[{,])|^)"""
    r"""(?P<text>\\".*?\\"|"(?:\\.|[^"\\])*"|'(?:[^']|'(?=\w))*'|“[^”]*”|«[^»]*»)(?!\w| ?:\S| ?: ["\d<\[{]| ?=>)"""
)
_is_telling = re.compile(
    rf"(?i)(?:{MESSAGE_NAMES}|err|error|exception|reason|cause|detail|description|failed|failure|status|state|result"
    r"|outcome|action|type|level|request|method|route|path|\bis|\bto|\bnow)$"
).search
_has_prose = re.compile(rf"(?i)(?<![\w=.\"'-])[a-z]{{2,}} [a-z]{{2,}}(?![\w=\[])|(?:{MESSAGE_NAMES})\\?\"?[=:]").search
_REQUEST = re.compile(r'(?:^<\*> \S+ \[<\*>\] )?("[A-Z]+ [^"]*" \d{3}\b)(?:(?: <\*>| -)*(?: "(?:\\.|[^"\\])*")+)?')
_is_request = re.compile(r"[A-Z]+ (?:/|<\*>)").match
_is_constant = re.compile(r"\w[\w.]*[A-Z_][\w.]*").fullmatch


def without_quoted_text(line: str) -> str:
    """
    >>> without_quoted_text('search for "red shoes" failed: "index is gone"')
    'search for "<*>" failed: "index is gone"'
    """
    if '"' not in line and "'" not in line and line.isascii():
        return line
    line = _REQUEST.sub(_without_client, line)
    says_more = bool(_has_prose(_QUOTED.sub(r"\g<name>\g<sign>", line)))
    return _QUOTED.sub(lambda found: _masked(found) if _is_value(found, says_more) else found[0], line)


def _without_client(request: re.Match[str]) -> str:
    """In an access log, the user, the size, the referrer and the browser say nothing of what happened."""
    start = f"{MARK} " if request.start(1) > request.start() else ""
    return start + request[1] + (f" {MARK}" if request.end(1) < request.end() else "")


def _is_value(quoted: re.Match[str], says_more: bool) -> bool:
    """`says_more` is whether the line has a message apart from what it quotes."""
    name, text = quoted["name"], quoted["text"].strip("\\")[1:-1].rstrip("\\")
    if not name or _is_telling(name) or name.lower() in LEVELS or _is_request(text):
        return False
    is_word = " " not in text
    if is_word and text and (_is_constant(text) or (is_outcome(text) and not text.endswith("ing"))):
        return False
    if quoted["sign"] == " ":
        return name[-1].islower() or says_more
    return says_more and not is_word  # One word in a field is as likely a state, which the miner will find out.


def _masked(quoted: re.Match[str]) -> str:
    text = quoted["text"]
    size = 1 + text.startswith("\\")
    return f"{quoted['name']}{quoted['sign']}{text[:size]}{MARK}{text[-size:]}"
