"""Finds what a file's own order says where its times leave the order open: in a tie, and in an hour that repeats."""

from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import numpy as np

from offbeat.online.batch import Batch, Column
from offbeat.online.jit import Array

_MAJORITY = 2
"""Clocks that disagree make time fall about as often as it rises. Evidence must be over this many times as common."""
_STRAY_SHARE = 0.01
"""Sessions are taken to be written in order if at most this share of their steps go against it."""
_HOUR, _DAY = 3600, 86400
_YEARS = (1970, 2100)
"""The years in which repeated hours are looked for."""
_USUAL_HOURS = ((4, 1, 2), (10, 25, 1), (10, 25, 2), (10, 25, 3), (11, 1, 1))
"""The hours that repeat in Australasia, Europe and North America: a month, the Sunday's earliest day, and the hour."""


def falls(steps: Array) -> bool:
    """Whether clearly more of these differences are below zero than above it."""
    return bool((steps < 0).sum() > _MAJORITY * (steps > 0).sum())


def key_codes(column: Column) -> Array:
    """A number for each row, which rows of the same text share."""
    codes: Array = np.append(Column.of(column.values).codes, -1)[column.codes]
    return codes


def ties_run_backwards(keys: Array, symbols: Column, times: Array, is_table: bool) -> bool:
    """Whether a session's rows of one time are written last first.

    Only a session's own rows can tell, since a file may list the newest session first and each one's steps forwards.
    """
    order = np.argsort(keys, kind="stable")
    same, steps = np.diff(keys[order]) == 0, np.diff(times[order])
    tied, moves = same & (steps == 0), same & (steps != 0)
    if tied.any():
        # The best evidence is the order of the same two symbols where each has a time to itself.
        codes = key_codes(symbols)[order] + 1
        width = int(codes.max()) + 1
        written, turned = codes[:-1] * width + codes[1:], codes[1:] * width + codes[:-1]
        clear = moves & ~np.append(tied[1:], False) & ~np.append(False, tied[:-1])
        known = np.sort(np.where(steps > 0, written, turned)[clear])
        votes = _counts(known, written[tied]) - _counts(known, turned[tied])
        if falls(votes) or falls(-votes):
            return falls(votes)
    if moves.any():
        return falls(steps[moves])
    # A log is written line by line, so all of it runs one way. Records with mere dates are an export, like a table.
    return not is_table and bool((np.diff(times) % _HOUR).any())


def _counts(ascending: Array, values: Array) -> Array:
    return ascending.searchsorted(values, "right") - ascending.searchsorted(values)


class RepeatedHours:
    """Keeps apart the two passes of the hour that a local clock repeats when summer time ends.

    If the sample's rows run one way, as a whole or within each key, a step the other way in that hour starts the
    other pass. Without a zone, times are as the clock showed them, so the hours that usually repeat are watched.
    """

    def __init__(self, zone: str, keys: Array, times: Array) -> None:
        self._zone, self._way, self._by_key = zone, 0, False
        self._seen: dict[tuple[str, float], tuple[float, bool]] = {}
        """For a key and an hour, the last time, and whether the other pass has started."""
        hours = self._starts(times)
        for by_key, groups in enumerate((np.zeros_like(keys), keys)):
            order = np.argsort(groups, kind="stable")
            steps = np.diff(times[order]) * (np.diff(groups[order]) == 0)
            way = -1 if falls(steps) else 1
            against = steps * way < 0
            inside = order[1:][against & (np.diff(hours[order]) == 0)]
            excused = len(set(zip(groups[inside].tolist(), hours[inside].tolist(), strict=True)))
            if against.sum() - excused <= by_key * _STRAY_SHARE * np.count_nonzero(steps):
                self._way, self._by_key = way, bool(by_key)
                break

    def sortable(self, batch: Batch) -> Array:
        """The batch's times, with each pass of a repeated hour pressed into its own half of that hour."""
        if not self._way:
            return batch.times
        times, hours = batch.times.copy(), self._starts(batch.times)
        for row in np.flatnonzero(~np.isnan(hours)).tolist():
            time, hour = float(times[row]), float(hours[row])
            place = batch.keys.text(row) if self._by_key else "", hour
            last, is_other = self._seen.get(place, (time, False))
            is_other |= (time - last) * self._way < 0
            self._seen[place] = time, is_other
            times[row] = hour + (time - hour + _HOUR * (is_other == (self._way > 0))) / 2
        return times

    def _starts(self, times: Array) -> Array:
        """When the repeated hour that holds each time starts, or NaN."""
        ends = np.fmin.reduce(times, initial=np.inf), np.fmax.reduce(times, initial=-np.inf)
        first, last = np.clip(_YEARS[0] + np.array(ends) / (365.2425 * _DAY), *_YEARS).astype(int).tolist()
        starts = np.array([-np.inf, *(at for year in range(first, last + 1) for at in _repeated(self._zone, year))])
        before = starts[starts.searchsorted(times, "right") - 1]
        return np.where(times < before + _HOUR, before, np.nan)


@cache
def _repeated(name: str, year: int) -> list[float]:
    """When the first pass of each of a year's repeated hours starts."""
    if name.upper() == "UTC":
        earliest = (datetime(year, *usual, tzinfo=UTC) for usual in _USUAL_HOURS)
        return [(moment + timedelta(days=6 - moment.weekday())).timestamp() for moment in earliest]
    zone, start = ZoneInfo(name), int(datetime(year, 1, 1, tzinfo=UTC).timestamp())
    days = range(start, start + 367 * _DAY, _DAY)
    offsets = np.array([datetime.fromtimestamp(day, zone).utcoffset() for day in days])
    changes = (range(days[day], days[day + 1] + 1, _HOUR // 4) for day in np.flatnonzero(offsets[1:] < offsets[:-1]))
    return [at - _HOUR for day in changes for at in [at for at in day if datetime.fromtimestamp(at, zone).fold][:1]]
