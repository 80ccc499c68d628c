"""Gives templates short names for sentences: the message, without the header and the values around it."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache

from offbeat.online.templates.levels import LEVELS
from offbeat.online.templates.lexicon import MARK
from offbeat.online.templates.quotes import MESSAGE_NAMES

LONGEST = 60
"""How many characters a short name has at most."""
_LONGEST_NOTE = 30
"""The room for what tells two templates with the same message apart."""

_LEVEL = "|".join(word for word in LEVELS if len(word) > 2 and word not in ("log", "fail", "alert", "fine"))
_HEADER = re.compile(
    rf"""(?![a-z]+\ [a-z]+\ )(?:\S+\ ){{0,8}}?(?:\S*[\[</])?
    (?:{_LEVEL.upper()})[\]>]?:?\ (?=.*[^\W\d_])  # Up to a level,
    |(?:\[?<\*>\]?\ )?(?:\[\w+:|[\[<])?(?:{_LEVEL}|fail)(?:[\]>:]\ |\ (?=\S+:\d))
    |<\*>\ (?:[VDIWEF]\ \S+:|(?:\S+\ )?[^\s:]+:)\ |[IWEF]<\*>\ |<\*>\|\S+\|<\*>\|  # or to a program's name.
    """,
    re.VERBOSE,
)
_LEADER = re.compile(
    r"""(?:[\s:|\]-]++|\S*?[#:]\d+\]?(?=\s)|(?:[\w.]+(?:=|:\ ?))?<\*>(?![/\w-])|\[[^\]]*(?:<\*>|\.)[^\]]*\](?=[\s:])
    |\[[\w-]+\](?=\ )|[\w$]+(?:\.[\w$]+)+(?:\[<\*>\])?(?::|(?=\ [-:\[]|(?<=\])\ )))*+""",
    re.VERBOSE,
)
"""What may stand between the header and the message: loggers, threads, places in the code and values."""
_MESSAGE_FIELD = re.compile(rf'(?<![\w.])(?:{MESSAGE_NAMES})"?[=:] ?"([^"]+)"')
_ENDING = re.compile(r" \(raised (?:[\w$]+\.)*([\w$]+)\)$")
_OUTCOMES = re.compile(r'\b(?:status|code)"?[=:] ?"?\w+')
_ASIDES = re.compile(r" ?(?:\([^()]*<\*>[^()]*\)|\[<\*>\])|\.\.\.(?=<\*>)")
_VALUES = re.compile(
    r"""(?<![^\s,(\[{])(?:(?:to|from|for|of|at|in|on|by|with|is)\ |"?[\w.-]+"?(?:\ ?=\ ?|:)|(?<=\ )[a-z]+:\ )?
    ["']?<\*>["']?(?![/\w-])[,;]?|(?<=[^\W\d]):?<\*>$""",
    re.VERBOSE,
)
"""A value, with the name or the preposition that only introduces it."""
_DANGLING = re.compile(r"^[\s,;:]+|[\s,;:=(\[{-]+$| (?=[:.,](?: |$))")
_LAST_CLAUSE = re.compile(r"[:,;] ([^:,;]{3,28})$")
_TOKENS = re.compile(r"[\w$]+[#:]\d+|[\w$/=-]+(?:\.[\w$]+)*(?![\w$.]*#\d)")


def short_names(names: Sequence[str]) -> list[str]:
    """A short name for each template. Names that differ get short names that differ, and plain symbols stay.

    >>> short_names(["<*> INFO [shop.web] request=<*> payment captured amount=<*>", "pay"])
    ['payment captured', 'pay']
    """
    groups: dict[str, list[str]] = defaultdict(list)
    for name in (everything := dict.fromkeys(names)):
        groups[_shortened(name)].append(name)
    chosen = {group[0]: short for short, group in groups.items() if len(group) == 1}
    taken, bare, numbers = set(groups), set[str](), Counter[str]()
    for short, group in groups.items():
        for name, note in zip(group, _differences(group), strict=True) if len(group) > 1 else ():
            candidate = short if name == short else _noted(short, note)
            is_bare = candidate == short and (name == short or (short not in everything and short not in bare))
            bare.update([short] * is_bare)
            while candidate in taken and not is_bare:
                numbers[short] += 1
                candidate = _noted(short, str(numbers[short]))
            taken.add(chosen.setdefault(name, candidate))
    return [chosen[name] for name in names]


@lru_cache(1 << 15)
def _shortened(name: str) -> str:
    if MARK not in name and not _HEADER.match(name) and (len(name) <= LONGEST or " " not in name):
        return _cut(name, LONGEST)
    raised = _ENDING.search(name)
    text = name[: raised.start()] if raised else name
    if field := _MESSAGE_FIELD.search(text):
        message = " ".join([field[1], *_OUTCOMES.findall(text, field.end())])
    else:
        header = _HEADER.match(text)
        leader = _LEADER.match(text, header.end() if header else 0)
        message = text[leader.end() :] if leader else text
        message = _without_brackets(message if _tidied(message) else text[header.end() if header else 0 :])
    short = _tidied(_VALUES.sub("", _ASIDES.sub("", message))) or _tidied(message) or text
    if len(short) > LONGEST and (cause := _LAST_CLAUSE.search(short)) and not raised:
        return f"{_cut(short[: cause.start()], LONGEST - len(cause[1]) - 1)} {cause[1]}"
    return _noted(short, raised[1]) if raised else _cut(short, LONGEST)


def _tidied(message: str) -> str:
    """Empty if no word is left."""
    words = _DANGLING.sub("", " ".join(message.replace('"', "").split()))
    return words if any(map(str.isalpha, words)) else ""


def _without_brackets(message: str) -> str:
    """`[method][what it does][name: <*>]` becomes `what it does`."""
    if not message.startswith("[") or "][" not in message:
        return message
    parts = [part.strip() for part in re.split(r"[\[\]]+", message) if part.strip()]
    said = [part for part in parts if MARK not in part] or parts
    return ", ".join(said[1:] if len(said) > 1 and " " not in said[0] and " " in "".join(said[1:]) else said)


def _differences(names: list[str]) -> list[str]:
    """For each name, the word that is rarest among these names."""
    tokens = [list(dict.fromkeys(_TOKENS.findall(name.replace(MARK, " ")))) for name in names]
    counts = Counter(token for some in tokens for token in some)
    notes = []
    for some in tokens:
        own = [token for token in some if counts[token] < len(names)]
        notes.append(min(reversed(own), key=lambda token: (counts[token], "#" not in token), default=""))
    return notes


def _noted(short: str, note: str) -> str:
    note = note if len(note) <= _LONGEST_NOTE else f"…{note[1 - _LONGEST_NOTE :]}"
    return f"{_cut(short, LONGEST - len(note) - 3)} ({note})" if note else short


def _cut(text: str, size: int) -> str:
    if len(text) <= size:
        return text
    whole = text[:size].rpartition(" ")[0]
    return f"{whole.rstrip(',;:') if len(whole) > size // 2 else text[: size - 1]}…"
