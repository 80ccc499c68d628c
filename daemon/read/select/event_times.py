"""Finds each record's own time, and tells the user where one is missing, unreadable or ambiguous."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from offbeat.daemon.read.advice import Warnings, fields_found
from offbeat.daemon.read.block import Values
from offbeat.daemon.read.columns import as_column, as_list
from offbeat.daemon.read.formats.fields import dig, paths_in
from offbeat.daemon.read.options import NO_TIME, InputOptions
from offbeat.daemon.read.select.selectors import Compound, Records, Selector
from offbeat.daemon.read.select.sieve import Sieve
from offbeat.daemon.read.select.spellings import remedy
from offbeat.daemon.read.select.times import Times, compact_format, leading_time, may_be_days
from offbeat.online.errors import InputError
from offbeat.online.jit import Array

_USUAL_FIELDS = "time|timestamp|@timestamp|ts|@t|time:timestamp|datetime|asctime|eventTime|TimeCreated|Date and Time"
_EXAMPLES = 1000
"""How many unreadable times are looked at, to suggest a format that fits them all."""
_PLAUSIBLE = (1e9, 4e9)
"""A field whose value lies between 2001 and 2096 is suggested as the time."""
_is_clock = re.compile(r"\s*\d\d?:\d\d[\d:.,]* ?(?:[APap][Mm])?\s*|\d{6}").fullmatch


class EventTimes:
    """Reads the times of one file or stream."""

    def __init__(self, options: InputOptions, warnings: Warnings) -> None:
        self._options, self._warnings = options, warnings
        self._selector = Compound("--time", [options.time or f"{_USUAL_FIELDS}?"], " ")
        self._date = Selector("--time", "date?")
        self._besides_time = Selector("--time", _USUAL_FIELDS.removeprefix("time|"))
        self._times = Times(options.time_format, options.timezone)
        self._first_is_checked = bool(options.time_format)
        self.paths = [*self._selector.paths, *self._date.paths]

    def read(self, records: Records, arrivals: Array, sieve: Sieve) -> Array:
        """Seconds since 1970, or NaN. `arrivals` says when each record was seen."""
        if self._options.time == NO_TIME:
            return np.full(len(records), np.nan)
        values: Sequence[Any] | Array | None = None
        if self._options.format in ("text", "container") and not self._options.time:
            times = self._times.leading(records.stamped_lines, arrivals)
        elif (found := self._found(records)) is None:
            times = np.full(len(records), np.nan)
        else:
            values = found if isinstance(found, np.ndarray) else as_list(found, len(records))
            self._check_first(values, arrivals, sieve)
            times = self._times.read(values, arrivals)
            if not self._options.time and np.count_nonzero(doubtful := (times < _PLAUSIBLE[0]) | np.isinf(times)):
                if (dates := self._date.values(records)) is not None:
                    values = _with_dates(values, as_list(as_column(dates, len(times)), len(times)))
                    times = self._times.read(values, arrivals)
                # Beside a field such as `timestamp`, a small number in `time` says how long something took.
                if (others := self._besides_time.values(records)) is not None:
                    stamps = self._times.read(as_list(others, len(times)), arrivals)
                    times = np.where(doubtful & np.isfinite(stamps) & (stamps > _PLAUSIBLE[0]), stamps, times)
        # The event did happen, and a session with a hole in it would look like a fault. So only the time is lost.
        if np.count_nonzero(unreadable := np.isinf(times)):
            times[unreadable] = np.nan
            self._warnings.once("time", lambda: _unreadable(np.flatnonzero(unreadable), values, records, sieve))
        elif np.count_nonzero(sieve.good) and math.isnan(times[0]) and np.isnan(times).all():
            self._warnings.once("--time", lambda: self._missing(records, arrivals))
        return times

    def _found(self, records: Records) -> Values:
        first, *others = self._selector.parts
        return self._selector.names(records) if others else first.values(records)

    def _check_first(self, values: Sequence[Any] | Array, arrivals: Array, sieve: Sieve) -> None:
        """A number may be a date and no count of seconds. The first decides, since a counter passes through both."""
        if self._first_is_checked:
            return
        if (row := next((row for row, value in enumerate(values) if value not in (None, "")), None)) is None:
            return
        self._first_is_checked = True
        text, where = str(values[row]).strip().removesuffix(".0"), sieve.block.wheres(sieve.offsets[[row]])[0]
        if spelling := compact_format(text, arrivals[row]):
            said = f"If it is a date, add --time-format '{spelling}'"
            # What a message gives must not depend on those before it, so a stream is only warned.
            if sieve.block.file:
                self._times = Times(spelling, self._options.timezone)
                said = "It is read as a date. If it is a count, add --time-format s, or --time-format ms"
            self._warnings.once("compact time", lambda: f"{where}: the time {text} is ambiguous. {said}")
        elif (
            self._options.format == "csv"
            and sieve.block.file
            and may_be_days(self._times.read([text], arrivals[:1])[0])
        ):
            raise InputError(
                f"{where}: the time {text} may be a spreadsheet's date or a count of seconds. "
                "Add --time-format days, or --time-format s"
            )

    def _missing(self, records: Records, arrivals: Array) -> str | None:
        if self._options.time and not self._selector.optional:
            return f"--time: no value at {self._selector.spec}.{fields_found(records.table)}"
        if self._options.format in ("text", "container"):
            return (
                "--time-format does not fit the start of the lines: see --time" if self._options.time_format else None
            )
        sample = records.table.sample()
        for path in paths_in(sample):
            value = (dig([sample], path) or [None])[0]
            is_number = not isinstance(value, str) or value.replace(".", "").isdigit()
            if is_number and not re.search("time|date|stamp|_at$", path, re.IGNORECASE):
                continue
            if _PLAUSIBLE[0] < self._times.read([value], arrivals[:1])[0] < _PLAUSIBLE[1]:
                option = f"'{path}'" if " " in path else path
                return f"the records have no field time. If {path} says when each happened, add --time {option}"
        return None


def _with_dates(values: Sequence[Any] | Array, dates: Sequence[str | None]) -> list[Any]:
    """Completes each time of day that stands alone with its record's date."""
    pairs = zip(dates, as_list(values, len(dates)), strict=True)
    return [
        f"{date} {time.strip()}" if date and type(time) is str and _is_clock(time) else time for date, time in pairs
    ]


def _unreadable(rows: Array, values: Sequence[Any] | Array | None, records: Records, sieve: Sieve) -> str:
    rows = rows[:: len(rows) // _EXAMPLES + 1]
    if values is None:
        texts = list(map(leading_time, records.stamped_lines[rows].texts()))
    else:
        texts = [str(values[row]).strip()[:60] for row in rows.tolist()]
    return (
        f"{sieve.block.wheres(sieve.offsets[rows[:1]])[0]}: the time {texts[0]!r:.60} is unreadable or ambiguous, so "
        f"such events get no time of their own. {remedy(texts)}"
    )
