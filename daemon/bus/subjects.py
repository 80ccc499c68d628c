"""Translates between MQTT topics and NATS subjects, as the server's MQTT listener does."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import zip_longest

from offbeat.online.errors import SettingError

WORK = "offbeat.work"
"""The workers talk among themselves below this subject."""
_TOKEN = re.compile(r"[^\s\x00-\x1f\x7f\ud800-\udfff]+")


def subject_of(topic: str, option: str, *, wild: bool = False) -> str:
    """Return the subject for a topic with slashes. Any other topic is a subject already, and is only checked."""
    tokens = topic.split(".")
    if "/" in topic or topic in ("#", "+"):
        levels = topic.split("/")
        tokens = [{"+": "*", "#": ">"}.get(level, level.replace(".", "//") or "/") for level in levels]
        tokens += [""] * bool({"*", ">"} & set(levels))
    wildcards = {"*", ">"} & set(tokens)
    if not all(map(_TOKEN.fullmatch, tokens)) or ">" in tokens[:-1] or (wildcards and not wild) or len(topic) > 1000:
        raise SettingError(f"{option}: NATS cannot use {topic!r}; it takes no spaces, and * and > only as wildcards")
    if tokens[0] in ("*", ">", "_INBOX") or tokens[0].startswith("$"):
        raise SettingError(f"{option}: {topic!r} would include NATS's own subjects, so start it with a name")
    subject = ".".join(tokens)
    if overlap(subject, f"{WORK}.>"):
        raise SettingError(f"{option}: {topic!r} would include the workers' own subjects, which start with {WORK}")
    return subject


def overlap(one: str, other: str) -> bool:
    for pair in zip_longest(one.split("."), other.split(".")):
        if None in pair or (pair[0] != pair[1] and not {"*", ">"} & set(pair)):
            return False
        if ">" in pair:
            return True
    return True


def covers(wide: str, narrow: str) -> bool:
    for outer, inner in zip_longest(wide.split("."), narrow.split(".")):
        if outer == ">" and inner is not None:
            return True
        if inner in (None, ">") or outer not in (inner, "*"):
            return False
    return True


def topic_reader(filters: Sequence[str]) -> Callable[[bytes], str | None]:
    """Return a function that gives a subject's topic, as selectors and alerts know it, or None if no filter matches."""

    @lru_cache(1 << 16)
    def topic_of(raw: bytes) -> str | None:
        subject = raw.decode(errors="replace")
        if not any(overlap(each, subject) for each in filters):
            return None
        return "/".join("" if token == "/" else token.replace("//", ".") for token in subject.split("."))

    return topic_of
