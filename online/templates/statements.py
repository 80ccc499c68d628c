"""Splits a masked line that names its place in the code into that place, its message and its payload."""

import re
from typing import NamedTuple

from offbeat.online.templates.evidence import tells_outcome
from offbeat.online.templates.levels import CODES, LEVELS, written_level
from offbeat.online.templates.lexicon import MARK
from offbeat.online.templates.quotes import MESSAGE_NAMES

_LINE_NUMBER = re.compile(r"[#:](?:(?<=[\w\]]#)|(?<=[a-z]:))(\d{1,5})\b")
_FILE = re.compile(r"[\w./$\[\]-]+$")
_PROSE_BEFORE = re.compile(r"(?:^| )([a-z]+) \(?(?:<\*>)?$|\w\($")
_has_route = re.compile(r"""(?:[A-Z]{3}|(?i:path|route|uri|url|endpoint)"?[=:]) ?"?(?:<\*>)?/""").search
_MESSAGE_FIELD = re.compile(rf"""(?<![\w.])(?:{MESSAGE_NAMES})"?[=:] ?(?=")""")
_HEADER = re.compile(r"""(?:[\s\])",:|>-]++|\[?(?:<\*>|[\w.]++(?:=[^\s\]]*+|: ?<\*>|(?<=[iI][dD]):)))*""")
_PAYLOAD = re.compile(r"""[:=\uff1a] ?|(?<=\w)[({](?!\))|(?<=\w )[\[{"']|\{|"(?!\w)""")
_NESTED = re.compile(r"\w[({]|[=:] ?[\[{]")
_OUTCOME_FIELD = re.compile(r"""(?i)\b(?:status|state|result|outcome)"?[=:] ?"?([a-z]+)""")
_THROWN = re.compile(r"\(raised [\w.$:]+\)$|\b[A-Z]\w*(?:Exception|Error)\b")
_PREFIXED_CODE = re.compile(r"(?<![\w%-])[A-Z]+-\d+(?![\w-])")
"""A code such as `ORA-00942`. Masking has hidden every other word of that shape."""
_NAME_BEFORE = re.compile(r"""[A-Za-z_]*[ ="':]*$""")
WORDS = re.compile(r"[^\W\d_]+")
_CLOSERS = {"[": "]", "(": ")", "{": "}"}


class Statement(NamedTuple):
    """What a line tells of the logging statement that wrote it. Its template is `head + message + tail`."""

    group: str
    """The file, with all else that lines must share to be one event: the level, codes, outcomes and pinned words."""
    number: int
    head: str
    message: str
    tail: str
    """A mark for the payload, and any outcome in it."""


def statement_of(line: str, pins: frozenset[str]) -> Statement | None:
    """None unless the line names its own place. A request is known by its route instead."""
    if not (place := next(filter(_is_place, _LINE_NUMBER.finditer(line)), None)) or _has_route(line):
        return None
    file = _file_of(place)
    prose = _PROSE_BEFORE.search(line[: place.start() - len(file)][-30:])
    if prose and prose[1] not in LEVELS:
        return None
    start, end, cut = _message(line, place.end())
    if start <= place.start() < end:
        return None
    nested = _NESTED.search(line, start)
    flat = line[: nested.start() + 1] if nested else line
    facts = sorted({*_facts(flat, pins), *((found.start(), found[0]) for found in _THROWN.finditer(line))})
    later = [text for at, text in facts if at >= end]
    if place.start() > end:
        later.append(file + place[0])
    payload = line[end:cut] + (MARK if WORDS.search(line, cut) or MARK in line[cut:] else "")
    sender = line.partition(" ")[0] if line[0].isalpha() and " " in line[: min(start, place.start())] else ""
    group = " ".join([file, str(written_level(line)), sender, *(text for _, text in facts)])
    quote = line[end:cut] if line[end:cut] in ("'", '"') and line[start - 1] != '"' else ""
    tail = " ".join([payload + quote + _closers(line[start:cut]), *later]) if cut < len(line) or later else line[end:]
    return Statement(group, int(place[1]), line[:start], line[start:end], tail)


def payload_of(line: str) -> str:
    """What a line says after its message, if it names its place. Its template leaves that out.

    A payload that starts inside a bracket makes no sense alone, so it comes with the message.
    """
    place = next(filter(_is_place, _LINE_NUMBER.finditer(line)), None)
    if not place or not statement_of(line, frozenset()):
        return ""
    start, _, cut = _message(line, place.end())
    payload = line[cut:].strip()
    if WORDS.search(payload) and _closers(line[start:cut]):
        return line[start:].strip()
    return payload if WORDS.search(payload) else ""


def without_line_numbers(line: str) -> str:
    """For a line that only mentions a place, since the next deploy will move it."""
    return _LINE_NUMBER.sub(lambda found: found[0][0] + MARK if _is_place(found) else found[0], line)


def _is_place(number: re.Match[str]) -> bool:
    return number[0][0] == "#" or "." in _file_of(number)


def _file_of(number: re.Match[str]) -> str:
    file = _FILE.search(number.string[max(number.start() - 120, 0) : number.start()].rpartition(" ")[2])
    return file[0] if file else ""


def _message(line: str, after: int) -> tuple[int, int, int]:
    """Where the message starts and ends, and where its payload starts."""
    field, header = _MESSAGE_FIELD.search(line), _HEADER.match(line, after)
    start = field.end() + 1 if field else header.end() if header else after
    for sign in _PAYLOAD.finditer(line, start):
        if sign[0] == '"' and line[start - 1] == '"':
            return start, sign.start(), sign.end() + (line[sign.end() : sign.end() + 1] in (" ", ","))
        following = WORDS.match(line, sign.end())
        is_outcome_next = sign[0][0] in ":=" and following and tells_outcome(following[0])
        if len(WORDS.findall(line, start, sign.start())) > 1 and not is_outcome_next:
            return start, sign.start(), sign.end()
    return start, len(line), len(line)


def _facts(text: str, pins: frozenset[str]) -> list[tuple[int, str]]:
    """Each code, outcome and pinned word, with its offset."""
    facts = [(found.start(), found[0]) for found in _OUTCOME_FIELD.finditer(text) if tells_outcome(found[1])]
    facts += [(code.start(), code[0]) for code in _PREFIXED_CODE.finditer(text)]
    for code in CODES.finditer(text):
        name = _NAME_BEFORE.search(text[max(code.start() - 30, 0) : code.start()])
        facts.append((code.start(), (name[0] if name else "") + code[0]))
    found = (re.search(rf"(?<!\w){re.escape(pin)}(?!\w)", text) for pin in pins if not pin.isdecimal())
    return facts + [(pin.start(), pin[0]) for pin in found if pin]


def _closers(text: str) -> str:
    """The brackets that `text` leaves open, closed."""
    pending: list[str] = []
    for character in text:
        if character in _CLOSERS:
            pending.append(_CLOSERS[character])
        elif pending and character == pending[-1]:
            pending.pop()
    return "".join(reversed(pending))
