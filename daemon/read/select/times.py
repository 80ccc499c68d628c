"""Times as producers spell them, as seconds since 1970."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import cache, lru_cache
from itertools import repeat
from operator import itemgetter, sub
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
import numpy as np

from offbeat.daemon.read.select.spellings import LEAP_YEAR, ZONE_NAME, in_named_zone, spelled
from offbeat.daemon.read.select.stamps import EPOCH_STEP, stamps_in
from offbeat.online.errors import SettingError
from offbeat.online.jit import Array
from offbeat.online.spans import Spans

UNREADABLE = math.inf
"""Stands for a value that is there but is no time. A missing one is NaN."""

_LONGEST = 80
_KNOWN_HOURS = 256
"""How many texts of hours are remembered from call to call. A stream is in a few hours at a time."""
_DAY = 86400
# Each unit's seconds, and what it counts on 1 January 1970.
_UNITS = {"s": (1, 0), "ms": (1e-3, 0), "us": (1e-6, 0), "ns": (1e-9, 0), "days": (_DAY, 25569)}
_COMPACT = {8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%f"}
_PLAIN_SPACES = str.maketrans("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}", "  ")
_zone_in = re.compile(rf"(?<![a-z])(?:{ZONE_NAME})(?![a-z])", re.IGNORECASE).search
_says_utc = re.compile(r"(?<!%)(?:Z$|UTC|GMT)").search
_is_rfc_3339 = re.compile(r"\d{4}-\d\d-\d\dT").match
_OLDEST_EPOCH = 10 * 365 * _DAY
"""Ten digits that start a line may as well be an id, unless they are a time within this long before its arrival."""
_CLOCK_AHEAD = 7 * _DAY
"""How far ahead of ours a writer's clock may be."""
# What may follow a clock and still belong to it. A host's name such as EST-01 does not, nor does a number such as -12.
_suffix = re.compile(
    rf"""(?:\ ?[APap]\.?[Mm]\b(?!-)\.?)?
    (?:\ ?(?:UTC|GMT)[+-]\d\d?(?::?\d\d)?|\ ?(?:{ZONE_NAME.upper()})(?![\w-]))?
    (?:(?:\ ?[+-](?:0\d|1[0-4]):?(?:00|30|45)|\ ?[+-]0\d|[+-]1[0-4])(?![\w-]|\.\d))?
    (?:\ (?:19|20)\d\d\b)?""",
    re.VERBOSE,
).match
# What may precede a date at the start of a line: a level and a thread, a priority, Redis's role, or a field's name.
_PREFIX = re.compile(
    r"^(?:(?:\[[A-Z]{3,8}\]|\[?[A-Z]{4,8}):? +(?:\[[a-z][^]]*\] )?"
    r'|<\d+>(?:1 )?|\d+:[MSCX] |(?:time|ts|t|timestamp)="?)?\[?'
)
_dated = re.compile(r"\S+ [\d:]+(?:[.,]\d+)?(?: [AP]M\b)?(?: [A-Z][SD]T\b)?").match
_is_ambiguous = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?,? \d|\d{4}-.* [A-Z]{3}$").match


class Times:
    """Reads times by --time-format and --timezone. Raises SettingError if either makes no sense."""

    def __init__(self, spelling: str | None, zone: str) -> None:
        self._unit = _UNITS.get(spelling or "")
        self._known_hour = lru_cache(_KNOWN_HOURS)(self._hour)
        self._spelling = spelling = None if self._unit else spelling
        try:
            self._zone: tzinfo = UTC if zone.upper() == "UTC" else ZoneInfo(zone)
        except (ZoneInfoNotFoundError, ValueError, OSError) as error:
            raise SettingError(f"--timezone: {zone!r} is not a zone such as Europe/Oslo") from error
        if spelling:
            try:
                if "%" not in spelling:
                    raise ValueError("nor one of " + ", ".join(_UNITS))
                datetime.strptime(datetime(2000, 1, 2, tzinfo=UTC).strftime(spelling), spelling)
            except (ValueError, re.error) as error:
                raise SettingError(f"--time-format: {spelling!r} is not a strptime format ({error})") from error

    def read(self, values: Sequence[Any] | Array, arrivals: Array) -> Array:
        """`arrivals` says when each value was seen, which settles the year of a date that has none."""
        if isinstance(values, np.ndarray):
            return (
                self.read(values.tolist(), arrivals)
                if self._spelling
                else self._from_numbers(values.astype(np.float64))
            )
        kinds = set(map(type, values))
        if not self._spelling:
            try:
                if kinds <= {int, float, type(None)}:
                    return self._from_numbers(np.array(values, np.float64))
                if kinds == {str} and (seconds := self._uniform(values)) is not None:
                    return seconds
            except (ValueError, OverflowError):
                pass
        # Lines of one second share their time's text.
        one = cache(self._one) if kinds <= {str, type(None)} else self._one
        return np.fromiter(map(one, values, (arrivals // _DAY * _DAY).tolist()), np.float64, len(values))

    def leading(self, lines: Spans, arrivals: Array) -> Array:
        """The time at the start of each line, or NaN."""
        if self._spelling or self._unit:
            count = len((self._spelling or "0").split())
            starts = [" ".join(line.split(None, count)[:count]).strip("[]:,") for line in lines.texts()]
            times = self.read(starts, arrivals)
            if len(rows := np.flatnonzero(np.isinf(times))):
                times[rows] = self.read(list(map(leading_time, lines[rows].texts())), arrivals[rows])
            return np.where(np.isinf(times), np.nan, times)
        hours, seconds = stamps_in(lines)

        def seen_on(day: float) -> Array:
            firsts: Array = np.array([self._known_hour(text, day) for text in hours.values])
            return firsts.take(hours.codes) + seconds

        first = arrivals.item(0) // _DAY * _DAY if len(arrivals) else 0.0
        times = seen_on(first)
        if np.count_nonzero((arrivals < first) | (arrivals >= first + _DAY)):
            for day in np.unique(days := arrivals // _DAY * _DAY).tolist():
                np.copyto(times, seen_on(day), where=days == day)
        return times

    def _hour(self, text: str, arrival: float) -> float:
        """When the hour began that `stamps_in` found."""
        start, _, rest = text.rpartition("|")
        if not start:
            return math.nan
        if start.isascii() and start.isdigit():
            seconds: float = int(start) * EPOCH_STEP
            return seconds if arrival - _OLDEST_EPOCH < seconds < arrival + _CLOCK_AHEAD else math.nan
        start, suffix = f"{_PREFIX.sub('', start)}:00:00", found[0] if (found := _suffix(rest)) else ""
        # A number after the time is its year only if the date has none.
        for stamp in dict.fromkeys([start + suffix, start + re.sub(r" \d{4}$", "", suffix)]):
            if math.isfinite(seconds := self._one(stamp, arrival)):
                return seconds
        return UNREADABLE if _is_ambiguous(stamp) else math.nan

    def _uniform(self, texts: Sequence[str]) -> Array | None:
        """All at once, if all are numbers or all are RFC 3339."""
        if _is_epoch(texts[0]):
            return self._from_numbers(np.array(list(map(float, texts)))) if all(map(_is_epoch, texts)) else None
        if set(map(itemgetter(slice(4, 5)), texts)) != {"-"}:
            return None
        moments = msgspec.convert(texts, list[datetime], strict=True)
        if moments[0].tzinfo or self._zone is UTC:
            with suppress(TypeError):  # Only some of them have a zone.
                spans = map(sub, moments, repeat(datetime(1970, 1, 1, tzinfo=moments[0].tzinfo and UTC)))
                seconds = np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(moments))
                if seconds.min() >= 0:
                    return seconds
        return np.array([self._seconds(moment) for moment in moments])

    def _one(self, value: Any, arrival: float) -> float:
        try:
            if isinstance(value, datetime):
                return self._seconds(value)
            if type(value) in (int, float):
                if not self._spelling:
                    return float(self._from_numbers(np.array(value, np.float64)))
                value = str(value).removesuffix(".0")
            if isinstance(value, str) and len(value) <= _LONGEST:
                return self._text(value.strip().translate(_PLAIN_SPACES), arrival)
        except (ValueError, OverflowError):
            pass
        return math.nan if value is None else UNREADABLE

    def _text(self, text: str, arrival: float) -> float:
        if not text:
            return math.nan
        if self._spelling:
            try:
                return self._by_format(text, self._spelling, arrival)
            except ValueError:
                if not _is_rfc_3339(text):
                    raise
        # Some locales write a decimal comma. After five digits it cannot be one that groups thousands.
        if _is_epoch(number := text.replace(",", ".") if text.find(",") >= 5 else text):
            return float(self._from_numbers(np.array(float(number))))
        if re.fullmatch(r"\d{8}[T _-]?\d{6}\S*", text):
            return self._seconds(datetime.fromisoformat(f"{text[:8]}T{text[8:].lstrip('T _-')}"))
        try:
            return self._seconds(msgspec.convert(text, datetime))
        except ValueError:
            pass
        moment, has_year = spelled(text, self._zone)
        return self._seconds(moment) if has_year else self._latest(moment, arrival)

    def _by_format(self, text: str, spelling: str, arrival: float) -> float:
        """strptime forgets a zone's name, whether %Z stands for it or the format spells it out."""
        named = _zone_in(text) if "%Z" in spelling else None
        if named:
            text, spelling = text[: named.start()] + text[named.end() :], spelling.replace("%Z", "")
        has_year = re.search("%[YyGcx]", spelling)
        moment = datetime.strptime(*(text, spelling) if has_year else (f"{LEAP_YEAR} {text}", f"%Y {spelling}"))
        if moment.tzinfo is None and (named or _says_utc(spelling)):
            moment = in_named_zone(moment, named[0] if named else "UTC", self._zone)
        return self._seconds(moment) if has_year else self._latest(moment, arrival)

    def _from_numbers(self, numbers: Array) -> Array:
        """Unless it is stated, the unit is the first from seconds to nanoseconds that gives a date before 5138."""
        if self._unit:
            numbers = (numbers - self._unit[1]) * self._unit[0]
        size = np.abs(numbers)
        if not np.count_nonzero(size >= 1e11):
            return numbers
        unit = np.select([size < 1e11, size < 1e14, size < 1e17], [1.0, 1e3, 1e6], 1e9)
        return np.where(size >= (1e11 if self._unit else 1e20), UNREADABLE, numbers / unit)

    def _seconds(self, moment: datetime) -> float:
        if moment.year == 1:
            return math.nan  # This is how Go and .NET write a time that was never set.
        return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()

    def _latest(self, moment: datetime, arrival: float) -> float:
        """The last time that this date came round, allowing for a clock that is somewhat ahead."""
        limit = arrival + _CLOCK_AHEAD
        year = datetime.fromtimestamp(limit, UTC).year
        while True:
            leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
            exists = leap or (moment.month, moment.day) != (2, 29)
            if exists and (seconds := self._seconds(moment.replace(year=year))) <= limit:
                return seconds
            year -= 1


_is_epoch = re.compile(r"(?!(?:19|20)\d{12}$)-?\d+(?:\.\d+)?(?:[eE]\+?\d+)?", re.ASCII).fullmatch
"""Fourteen digits that start like a year are a date and a time. As an epoch they would be in 1970 or in 2600."""


def leading_time(line: str) -> str:
    """The date and the clock at a line's start, without a level before them or whatever is glued to their end."""
    line = _PREFIX.sub("", line[:_LONGEST])
    return found[0].rstrip(":") if (found := _dated(line)) else line


def may_be_days(seconds: float) -> bool:
    """Whether a number is also how a spreadsheet writes a date in this century."""
    return 36526 <= seconds < 73051


def compact_format(text: str, arrival: float) -> str | None:
    """The format of digits that are likelier a date, such as 20260302, than a count since 1970."""
    spelling = _COMPACT.get(len(text))
    if not spelling or not text.startswith(("19", "20")) or not (text.isascii() and text.isdigit()):
        return None
    try:
        datetime.strptime(text, spelling)
    except ValueError:
        return None
    return None if len(text) == 10 and int(text) < arrival + 366 * _DAY else spelling
