"""Times as producers spell them, as seconds since 1970."""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import msgspec
import numpy as np

from offbeat.daemon.read.select.stamps import stamps_in
from offbeat.online.errors import SettingError
from offbeat.online.jit import Array
from offbeat.online.spans import Spans

UNREADABLE = math.inf
"""Stands for a value that is there but is no time. A missing one is NaN."""

_LONGEST = 80
_DAY = 86400
# Each unit's seconds, and what it counts on 1 January 1970.
_UNITS = {"s": (1, 0), "ms": (1e-3, 0), "us": (1e-6, 0), "ns": (1e-9, 0), "days": (_DAY, 25569)}
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_CLOCK = (
    r"(?:(?:[t:_-]|,? +)(?P<hour>\d\d?)[:.](?P<minute>\d\d?)(?:[:.](?P<second>\d\d?)(?:[.,:](?P<fraction>\d+))?)?"
    r" ?(?P<half>[ap]m)?)?"
)
_ZONE = r" ?(?P<utc>z|utc|gmt)? ?(?P<offset>[+-]\d\d?(?::?\d\d)?)?(?(offset)(?: [a-z]{3,5})?)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
# Every spelling here has one meaning. 01/02/2026 has two, and needs --time-format.
_SPELLINGS = [
    re.compile(spelling, re.ASCII)
    for spelling in (
        rf"(?P<year>\d{{4}})[-/.]?(?P<month>\d\d?)[-/.]?(?P<day>\d\d?){_CLOCK}{_ZONE}",
        rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{{4}}){_CLOCK}{_ZONE}",
        rf"{_WEEKDAY}(?P<day>\d\d?)[-/ ]{_MONTH}[-/ ](?P<year>\d{{4}}){_CLOCK}{_ZONE}",
        rf"{_WEEKDAY}{_MONTH} +(?P<day>\d\d?),? (?P<year>\d{{4}}){_CLOCK}{_ZONE}",
        rf"{_WEEKDAY}{_MONTH} +(?P<day>\d\d?){_CLOCK}{_ZONE}(?: ?(?P<year>\d{{4}}))?",
    )
]


class Times:
    def __init__(self, spelling: str | None, zone: str) -> None:
        self._unit = _UNITS.get(spelling or "")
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
        minutes, seconds = stamps_in(lines)
        days = arrivals // _DAY * _DAY
        times = np.full(len(lines), np.nan)
        for day in days[:1] if (days == days[:1]).all() else np.unique(days):
            starts = np.array([self._minute(text, day) for text in minutes.values])
            np.copyto(times, starts[minutes.codes] + seconds, where=days == day)
        return times

    def _minute(self, text: str, arrival: float) -> float:
        start, _, zone = text.rpartition("|")
        for stamp in (f"{start}:00{zone}", f"{start}:00") if start else ():
            if math.isfinite(seconds := self._one(stamp, arrival)):
                return seconds
        return math.nan

    def _uniform(self, texts: Sequence[str]) -> Array | None:
        """All at once, if all are numbers or all are RFC 3339."""
        if _is_epoch(texts[0]):
            return self._from_numbers(np.array(list(map(float, texts)))) if all(map(_is_epoch, texts)) else None
        if not all(text[4:5] == "-" for text in texts):
            return None
        moments = msgspec.convert(texts, list[datetime], strict=True)
        return np.array([self._seconds(moment) for moment in moments])

    def _one(self, value: Any, arrival: float) -> float:
        try:
            if isinstance(value, datetime):
                return self._seconds(value)
            if type(value) in (int, float):
                if not self._spelling:
                    return float(self._from_numbers(np.array(value, np.float64)))
                value = str(value)
            if isinstance(value, str) and len(value) <= _LONGEST:
                return self._text(value.strip(), arrival)
        except (ValueError, OverflowError):
            pass
        return math.nan if value is None else UNREADABLE

    def _text(self, text: str, arrival: float) -> float:
        if not text:
            return math.nan
        if self._spelling:
            if re.search("%[YyGcx]", self._spelling):
                return self._seconds(datetime.strptime(text, self._spelling))
            return self._latest(datetime.strptime(f"2000 {text}", f"%Y {self._spelling}"), arrival)
        # Some locales write a decimal comma. After five digits it cannot be one that groups thousands.
        if _is_epoch(number := text.replace(",", ".") if text.find(",") >= 5 else text):
            return float(self._from_numbers(np.array(float(number))))
        if re.fullmatch(r"\d{8}T?\d{6}\S*", text):
            return self._seconds(datetime.fromisoformat(f"{text[:8]}T{text[8:].lstrip('T')}"))
        try:
            return self._seconds(msgspec.convert(text, datetime))
        except ValueError:
            pass
        for spelling in _SPELLINGS:
            if match := spelling.fullmatch(text.lower().strip("[]")):
                return self._seconds(_moment(match)) if match["year"] else self._latest(_moment(match), arrival)
        return UNREADABLE

    def _from_numbers(self, numbers: Array) -> Array:
        """Unless it is stated, the unit is the first from seconds to nanoseconds that gives a date before 5138."""
        if self._unit:
            numbers = (numbers - self._unit[1]) * self._unit[0]
        size = np.abs(numbers)
        if not (size >= 1e11).any():
            return numbers
        unit = np.select([size < 1e11, size < 1e14, size < 1e17], [1.0, 1e3, 1e6], 1e9)
        return np.where(size >= (1e11 if self._unit else 1e20), UNREADABLE, numbers / unit)

    def _seconds(self, moment: datetime) -> float:
        return (moment if moment.tzinfo else moment.replace(tzinfo=self._zone)).timestamp()

    def _latest(self, moment: datetime, arrival: float) -> float:
        """The last time that this date came round, allowing for a clock that is somewhat ahead."""
        limit = arrival + 7 * _DAY
        year = datetime.fromtimestamp(limit, UTC).year
        while True:
            leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
            exists = leap or (moment.month, moment.day) != (2, 29)
            if exists and (seconds := self._seconds(moment.replace(year=year))) <= limit:
                return seconds
            year -= 1


_is_epoch = re.compile(r"(?!(?:19|20)\d{12}$)-?\d+(?:\.\d+)?(?:[eE]\+?\d+)?", re.ASCII).fullmatch
"""Fourteen digits that start like a year are a date and a time. As an epoch they would be in 1970 or in 2600."""


def may_be_days(seconds: float) -> bool:
    """Whether a number is also how a spreadsheet writes a date in this century."""
    return 36526 <= seconds < 73051


def _moment(match: re.Match[str]) -> datetime:
    month = int(match["month"]) if match["month"].isdigit() else _MONTHS.index(match["month"]) + 1
    hour, minute, second = (int(part or 0) for part in match.group("hour", "minute", "second"))
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "pm" else 0)
    zone = UTC if match["utc"] else None
    if offset := match["offset"]:
        digits = offset[1:].replace(":", "")
        hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
        zone = timezone(timedelta(hours=hours, minutes=minutes) * (-1 if offset[0] == "-" else 1))
    start = datetime(int(match["year"] or 2000), month, int(match["day"]), hour, minute, tzinfo=zone)
    return start + timedelta(seconds=second + float(f"0.{match['fraction'] or 0}"))
