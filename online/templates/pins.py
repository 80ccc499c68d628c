"""Finds the words that the user has pinned, so that masking keeps them."""

import re
from collections.abc import Iterable

from offbeat.online.templates.lexicon import CODE, ERROR_CODE, REPLY, STATUS, UNIT, words_of

PIN, UNPIN = 0xFE, 0xFF
"""No UTF-8 holds these two bytes, so they can bracket a pinned word."""

_REACH = 40
_UNITS = "|".join(sorted(words_of(UNIT))).encode()
_precedes_quantity = re.compile(rb"(?i)[,:]\d| ?%%| ?(?:%b|[a-z]{2,}[^su\W]s)\b(?![=:])" % _UNITS).match
_follows_quantity = re.compile(
    rb"(?i)(?:\d[ ,:]+|\w\[|(?:(?<![a-z])(?:%b|in|after|p?id)|took|time|duration|elapsed|latency|size|len|length|count"
    rb"|total|port|(?-i:I[dD]))[\s\"'=:]*)$" % _UNITS
).search
_OUTCOME_WORDS = "|".join(sorted(words_of(STATUS | CODE | ERROR_CODE | REPLY))).encode()
_follows_outcome = re.compile(
    rb"(?i)(?:^|[|>\n]|%b|result|got|said|gave|with|\bis|was|ed)[ \t\"'=:(\[]*$" % _OUTCOME_WORDS
).search
_is_status = re.compile(rb"[1-5]\d\d").fullmatch


class Pins:
    """Brackets pinned words with PIN and UNPIN.

    A pinned number is a code, so it is passed over where it is a time, a size or an id, unless `anywhere` is set.
    """

    def __init__(self, pins: Iterable[str], *, anywhere: bool = False) -> None:
        words = b"|".join(re.escape(pin.encode()) for pin in sorted(pins, key=len, reverse=True) if pin)
        self._pattern = re.compile(rb"(?<![\w./@-])(?:%b)(?![\w/@-]|\.\w)" % words) if words else None
        self._anywhere = anywhere
        self.has_digits = bool(re.search(rb"\d", words))

    def bracketed(self, data: bytes) -> bytes:
        return self._pattern.sub(self._bracket, data) if self._pattern else data

    def _bracket(self, found: re.Match[bytes]) -> bytes:
        if found[0].isdigit() and not self._anywhere:
            before = found.string[max(found.start() - _REACH, 0) : found.start()].rpartition(b"\n")[2]
            if _precedes_quantity(found.string, found.end()) or _follows_quantity(before):
                return found[0]
            if _is_status(found[0]) and not _follows_outcome(before):
                return found[0]
        return b"%c%b%c" % (PIN, found[0], UNPIN)
