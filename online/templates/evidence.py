"""Weighs how strongly the words seen at one position of a template say that the position is a variable.

Merging two events hides faults for good, whereas keeping two spellings of one event apart only delays learning.
So a plain word counts for an eighth, and a word that tells what happened counts for nothing.
"""

import re
from collections.abc import Iterable

from offbeat.online.templates.levels import LEVELS
from offbeat.online.templates.lexicon import MARK


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OUTCOMES = _words("""
    abort accept ack active add alarm alert allow attach available bad begin bind broken busy cancel clear close
    commit complete connect crash create crit critical dead debug delete deny detach disable disconnect done down
    drop emerg enable end enter err error exception exit fail failure false fatal fault finish flush found full get
    good halt head healthy high idle inactive info init insert invalid join kill leave load lock login logout lost
    low mount no normal not notice off offline ok on online open options paid panic patch pause post put read ready
    reboot receive refuse reject release reload remove reset restart resume retry rollback run save select send sent
    set severe shut shutdown sleep start startup stop stuck success successful successfully suspend timeout trace
    true unable unavailable unhealthy unknown unload unlock unmount unreachable up update valid wait wake warn
    warning write yes
""")
_NAMING = _words("""
    user username account customer client member owner group tenant author sender recipient host hostname server
    machine node peer domain name named tag label title file directory folder pkg package app application program
    table database bucket queue topic
""")
_PREPOSITIONS = _words("for from by of as at")
_has_digit = re.compile(r"\d").search
_CODE = re.compile(r".+[A-Z].*|.*[^\x00-\u2fff].*")
"""SCREEN_ON, closeQs and IOException are constants of a program. So is a phrase in a script that has no spaces."""


def is_outcome(word: str) -> bool:
    """Whether a word, or the last part of a name such as `order.failed`, tells what happened."""
    last = (word if word.isalpha() else re.split(r"[._-]", word)[-1]).lower()
    return last in _OUTCOMES or last.removesuffix("s") in _OUTCOMES or (len(last) > 5 and last.endswith(("ed", "ing")))


def tells_outcome(word: str) -> bool:
    """A stricter `is_outcome`, for places where many words are names, since many of those end in `ing`."""
    return is_outcome(word) and not word.endswith("ing")


def is_kept_word(word: str, before: str) -> bool:
    """Whether a word is one that masking kept on purpose: a code, a level, or the type of an exception."""
    return before == "raised" or (word.isupper() and word.lower() in LEVELS) or bool(_has_digit(word))


def is_named(before: str) -> bool:
    """Whether the word before a position says that a name comes next."""
    return before.lower() in _NAMING


def evidence(words: Iterable[str], before: str, gap: str, *, not_found: bool = False) -> float:
    """How sure it is that a position varies, where 1 is enough.

    `before` is the previous word, and `gap` is what lies between. `not_found` says that the lines have the status 404.
    """
    if gap.endswith("/"):
        # A site has many routes. Names come after a plural, as in /users/ann, and a scanner makes up what is not found.
        weight = 1.0 if not_found or (gap == "/" and before.endswith("s")) else 1 / 8
    elif is_named(before):
        weight = 3.0
    elif before.lower() in _PREPOSITIONS or gap.endswith(("'", '"')):
        weight = 2.0
    elif gap.endswith("="):
        weight = 0.5  # Most likely a state. Names that hold values of any spelling are masked already.
    else:
        weight = 1.0
    return weight * sum(map(_worth, words))


def _worth(word: str) -> float:
    if word == MARK:
        return 1 / 4
    if is_outcome(word):
        return 0.0
    return 1 / 32 if _CODE.fullmatch(word) else 1 / 8
