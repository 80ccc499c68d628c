"""Checks topics and topic filters against MQTT's rules."""

from collections.abc import Sequence
from itertools import combinations, zip_longest

from offbeat.online.errors import SettingError


def check_prefix(prefix: str) -> None:
    if not prefix or prefix.startswith("$") or prefix.endswith("/") or set(prefix) & set("#+\0"):
        raise SettingError(f"{prefix!r} cannot start the output topics: give one such as offbeat/out")


def check_filters(filters: Sequence[str], out: str) -> None:
    for text in filters:
        levels = text.split("/")
        misplaced = any(set(level) & set("#+") and len(level) > 1 for level in levels) or "#" in levels[:-1]
        if not 0 < len(text.encode(errors="replace")) < 65536 or "\0" in text or misplaced:
            raise SettingError(
                f"{text!r} is not a topic filter: + stands for one whole level, and a last # for the rest"
            )
        if levels[0] == "$share":
            raise SettingError(f"{text}: a shared subscription deals messages out in turn, which would split sessions")
        if f"{text}/".startswith(f"{out}/"):
            raise SettingError(f"{text}: offbeat never reads its own output, which is everything under {out}")
    for one, other in combinations(filters, 2):
        if _overlap(one, other):
            raise SettingError(f"the topics {one} and {other} overlap, so a broker may deliver an event twice")


def _overlap(one: str, other: str) -> bool:
    if one.startswith("$") != other.startswith("$"):
        return False
    for pair in zip_longest(one.split("/"), other.split("/")):
        if "#" in pair:
            return True
        if None in pair or (pair[0] != pair[1] and "+" not in pair):
            return False
    return True
