"""The spellings of a date and time that have one meaning, and the formats to suggest for those that have two."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from itertools import product

from offbeat.online.templates.lexicon import MONTH_NUMBERS

_ZONE_HOURS = {
    **dict.fromkeys(("z", "ut", "utc", "gmt", "wet"), 0),
    "west": 1,
    "cet": 1,
    "mez": 1,
    "cest": 2,
    "mesz": 2,
    "eet": 2,
    "sast": 2,
    "eest": 3,
    "msk": 3,
    "hkt": 8,
    "sgt": 8,
    "awst": 8,
    "jst": 9,
    "kst": 9,
    "aest": 10,
    "aedt": 11,
    "nzst": 12,
    "nzdt": 13,
    "edt": -4,
    "est": -5,
    "mdt": -6,
    "mst": -7,
    "pdt": -7,
    "pst": -8,
    "akdt": -8,
    "akst": -9,
    "hst": -10,
}
_SHARED_ZONES = ("cst", "cdt", "ist", "bst", "ast", "adt")
"""These name different zones in different countries, so only --timezone can say which is meant."""
ZONE_NAME = "|".join(sorted([*_ZONE_HOURS, *_SHARED_ZONES], key=len, reverse=True))

_MONTH = rf"(?P<month>{'|'.join(sorted(MONTH_NUMBERS, key=len, reverse=True))})[a-z]*\.?"
_CLOCK = (
    r"(?:(?:[t:_,;|\t-]|,? +(?:[@|-] )?)(?P<hour>\d\d?)[:.](?P<minute>\d\d?)"
    r"(?:[:.](?P<second>\d\d?)(?:[.,:](?P<fraction>\d+))?)? ?(?:(?P<half>[ap])\.?m\.?)?)"
)
_ZONE = rf" ?(?P<zone>{ZONE_NAME})? ?(?P<offset>[+-]\d\d?(?::?\d\d)?)?(?(offset)(?: (?:[a-z]{{3,5}}|\([a-z ]+\)))?)"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
_SPELLINGS = [
    re.compile(spelling, re.ASCII)
    for spelling in (
        rf"(?P<year>\d{{4}})[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?){_CLOCK}?{_ZONE}",
        rf"(?P<day>\d\d?)\.(?P<month>\d\d?)\.(?P<year>\d{{4}}){_CLOCK}?{_ZONE}",
        rf"{_WEEKDAY}(?P<day>\d\d?)\.?[-/ ]{_MONTH}[-/ ](?P<year>\d{{4}}){_CLOCK}?{_ZONE}",
        rf"{_WEEKDAY}{_MONTH} +(?P<day>\d\d?),? (?P<year>\d{{4}}){_CLOCK}?{_ZONE}",
        rf"{_WEEKDAY}{_MONTH} +(?P<day>\d\d?){_CLOCK}{_ZONE}(?: ?(?P<year>\d{{4}}))?",
        rf"[iwef]?(?P<year>\d{{4}})(?P<month>\d\d)(?P<day>\d\d){_CLOCK}{_ZONE}",  # glog starts with a level.
        rf"[iwef](?P<month>\d\d)(?P<day>\d\d){_CLOCK}{_ZONE}(?P<year>)",  # klog
    )
]
LEAP_YEAR = 2000
"""The year that a date without one is given at first, so that 29 February exists."""

_DATES = [
    mark.join(order)
    for mark, year in product("/-.", ("%Y", "%y"))
    for order in (("%d", "%m", year), ("%m", "%d", year), *([(year, "%m", "%d")] * (year == "%y")))
] + ["%d-%b-%y", "%d %b %y"]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %H:%M:%S,%f", " %I:%M %p", " %I:%M:%S %p", " %I:%M:%S.%f %p"]


def spelled(text: str, home: tzinfo) -> tuple[datetime, bool]:
    """The moment that a text names, and whether it gave a year. Raises ValueError unless it has one meaning."""
    text = text.lower().strip("[]")
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(text):
            moment = _moment(match)
            if match["offset"]:
                moment = moment.replace(tzinfo=_offset(match["offset"]))
            elif match["zone"]:
                moment = in_named_zone(moment, match["zone"], home)
            return moment, bool(match["year"])
    raise ValueError(text)


def in_named_zone(moment: datetime, name: str, home: tzinfo) -> datetime:
    """Place a moment by an abbreviation such as CEST. Raises ValueError if that could be several zones."""
    for fold in (0, 1):
        if ((local := moment.replace(tzinfo=home, fold=fold)).tzname() or "").lower() == name.lower():
            return local
    if (hours := _ZONE_HOURS.get(name.lower())) is None:
        raise ValueError(name)
    return moment.replace(tzinfo=timezone(timedelta(hours=hours)) if hours else UTC)


def remedy(texts: Sequence[str]) -> str:
    """The option with which these times, which could not be read, would be."""
    if re.search(rf"\b(?:{'|'.join(_SHARED_ZONES)})\b", texts[0], re.IGNORECASE):
        return "Say which zone that is with --timezone, such as America/Chicago"
    formats = [date + comma + clock for date, comma, clock in product(_DATES, ("", ","), _CLOCKS)]
    formats = [each for each in formats if _fits(texts[0], each)]
    formats = [each for each in formats if all(_fits(text, each) for text in texts)] or formats
    if not formats:
        return "Give its form with --time-format, such as '%d/%m/%Y %H:%M:%S'"
    return "Add " + " or ".join(f"--time-format '{each}'" for each in formats)


def _fits(text: str, spelling: str) -> bool:
    try:
        datetime.strptime(text, spelling)
    except ValueError:
        return False
    return True


def _moment(match: re.Match[str]) -> datetime:
    month = int(match["month"]) if match["month"].isdigit() else MONTH_NUMBERS[match["month"]]
    hour, minute, second = (int(part or 0) for part in match.group("hour", "minute", "second"))
    if match["half"]:
        hour = hour % 12 + (12 if match["half"] == "p" else 0)
    start = datetime(int(match["year"] or LEAP_YEAR), month, int(match["day"]), hour, minute)
    return start + timedelta(seconds=second + float(f"0.{match['fraction'] or 0}"))


def _offset(text: str) -> timezone:
    digits = text[1:].replace(":", "")
    hours, minutes = divmod(int(digits), 100) if len(digits) > 2 else (int(digits), 0)
    return timezone(timedelta(hours=hours, minutes=minutes) * (-1 if text[0] == "-" else 1))
