"""Puts a file's events in order of time, in bounded memory.

A table is always sorted, since people export one by case or by any other column. A log is taken in the order in which
it was written, which is truer than its writers' clocks, unless it runs newest first.

The sort is an external merge sort. Sorted runs go to a temporary file in pages, and the pages come back in the order
of their first rows. Every row that comes before the next page's first is then in memory, and can be given out.
"""

import pickle
import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np

from offbeat.daemon.read.direction import RepeatedHours, falls, key_codes, ties_run_backwards
from offbeat.online.batch import FIRST, LAST, NOTHING, Batch, Column
from offbeat.online.jit import Array

RUN_ROWS = 200_000
"""How many rows are sorted in memory at once."""
PAGE_ROWS = 4000
MOST_RUNS = 64
"""How many runs are merged at once. Each keeps up to a page in memory."""
_SAMPLE_STEPS = 200
"""How many changes of time at a file's start tell which way it runs."""


class _Rows(NamedTuple):
    """Events, with the two numbers by which they are sorted."""

    batch: Batch
    times: Array
    """A row without a time has that of the row before it. See also `RepeatedHours`."""
    ties: Array

    def at(self, rows: Array | slice) -> "_Rows":
        return _Rows(self.batch[rows], self.times[rows], self.ties[rows])


class _Page(NamedTuple):
    """A page's first row, and where the page lies in the temporary file."""

    time: float
    tie: int
    position: int


def in_time_order(
    batches: Iterator[Batch], is_table: bool, zone: str, has_paused: Callable[[], bool]
) -> Generator[Batch, None, None]:
    """Sort the batches if they need it. When a pipe `has_paused`, no more evidence is waited for."""
    sample: list[Batch] = []
    steps = np.zeros(0)
    for batch in batches:
        if not sample:
            timed = ~np.isnan(batch.times)
            if first := int(timed.argmax()) if timed.any() else len(batch):
                yield batch[:first]
                batch = batch[first:]
        if batch:
            sample.append(batch)
            times = np.concatenate([each.times for each in sample])[:RUN_ROWS]
            steps = np.diff(times[~np.isnan(times)])
            steps = steps[steps != 0][:_SAMPLE_STEPS]
            if len(steps) == _SAMPLE_STEPS or len(times) == RUN_ROWS or (not falls(steps) and has_paused()):
                break
    rest = chain(sample, batches)
    yield from _sorted(_numbered(rest, is_table, zone)) if sample and (is_table or falls(steps)) else rest


def _numbered(batches: Iterator[Batch], is_table: bool, zone: str) -> Iterator[_Rows]:
    """Records of one time keep their order, or reverse it. A whole string's symbols always keep theirs."""
    sample: list[Batch] = []
    while sum(map(len, sample)) < RUN_ROWS and (batch := next(batches, None)) is not None:
        sample.append(batch)
    times = np.concatenate([batch.times for batch in sample])[:RUN_ROWS]
    timed = np.flatnonzero(~np.isnan(times))
    keys, symbols = (_joined([getattr(batch, name) for batch in sample], sample)[timed] for name in ("keys", "symbols"))
    codes = key_codes(keys)
    backwards = ties_run_backwards(codes, symbols, times[timed], is_table)
    hours = RepeatedHours(zone, codes, times[timed])
    count, latest = 0, -np.inf
    for batch in chain(sample, batches):
        rows = np.arange(len(batch))
        times = np.append(hours.sortable(batch), latest)[
            np.maximum.accumulate(np.where(np.isnan(batch.times), -1, rows))
        ]
        ties = count + rows
        if backwards:
            firsts, lasts = np.flatnonzero(batch.flags & FIRST), np.flatnonzero(batch.flags & LAST)
            for first, last in zip(firsts.tolist(), lasts[lasts.searchsorted(firsts)].tolist(), strict=True):
                ties[first : last + 1] = ties[first : last + 1][::-1]
        yield _Rows(batch, times, -ties if backwards else ties)
        count, latest = count + len(batch), times[-1]


def _sorted(parts: Iterator[_Rows]) -> Iterator[Batch]:
    runs = _runs(parts)
    early = [run for _, run in zip(range(2), runs, strict=False)]
    if len(early) < 2:
        yield from (run.batch for run in early)
        return
    with tempfile.TemporaryFile() as file:
        stored = [_store(file, [early.pop()]), _store(file, [early.pop()])]
        stored += (_store(file, [run]) for run in runs)
        while len(stored) > MOST_RUNS:
            stored = [*stored[MOST_RUNS:], _store(file, _merged(file, stored[:MOST_RUNS]))]
        yield from (rows.batch for rows in _merged(file, stored))


def _runs(parts: Iterator[_Rows]) -> Iterator[_Rows]:
    waiting: list[_Rows] = []
    for part in parts:
        waiting.append(part)
        if sum(len(each.times) for each in waiting) >= RUN_ROWS:
            run, waiting = _in_order(waiting), []
            yield run
    if waiting:
        yield _in_order(waiting)


def _store(file: IO[bytes], run: Iterable[_Rows]) -> list[_Page]:
    pages = []
    for rows in run:
        for start in range(0, len(rows.times), PAGE_ROWS):
            page = _compact(rows.at(slice(start, start + PAGE_ROWS)))
            pages.append(_Page(float(page.times[0]), int(page.ties[0]), file.seek(0, 2)))
            pickle.dump(page, file, pickle.HIGHEST_PROTOCOL)
    return pages


def _merged(file: IO[bytes], runs: list[list[_Page]]) -> Iterator[_Rows]:
    pages, pool = sorted(chain.from_iterable(runs)), list[_Rows]()
    step = max(len(runs), RUN_ROWS // PAGE_ROWS // 4)
    for start in range(0, len(pages), step):
        for page in pages[start : start + step]:
            file.seek(page.position)
            pool.append(pickle.load(file))
        rows = _in_order(pool)
        ready = len(rows.times)
        if start + step < len(pages):
            time, tie, _ = pages[start + step]
            ready = int(np.count_nonzero((rows.times < time) | ((rows.times == time) & (rows.ties < tie))))
            # The engine takes a whole string in one batch.
            marks = rows.batch.flags[:ready]
            if len(opened := np.flatnonzero(marks & FIRST)) and not (marks[opened[-1] :] & LAST).any():
                ready = int(opened[-1])
        pool = [_compact(rows.at(slice(ready, None)))]
        if ready:
            yield rows.at(slice(ready))


def _in_order(parts: Sequence[_Rows]) -> _Rows:
    batches, times, ties = zip(*parts, strict=True)
    columns = {
        field.name: _joined([getattr(batch, field.name) for batch in batches], batches) for field in fields(Batch)
    }
    rows = _Rows(Batch(**columns), np.concatenate(times), np.concatenate(ties))
    return rows.at(np.lexsort((rows.ties, rows.times)))


def _joined(parts: list[Any], batches: Sequence[Batch]) -> Any:
    """One field of several batches, end to end. Some of them may lack it."""
    like = next((part for part in parts if part is not None), None)
    pairs = zip(parts, map(len, batches), strict=True)
    if like is None:
        return None
    if not isinstance(like, Column):
        return np.concatenate([np.zeros(rows, like.dtype) if part is None else part for part, rows in pairs])
    values: list[str] = []
    codes = []
    for part, rows in pairs:
        part = Column([], np.full(rows, NOTHING, np.int32)) if part is None else part
        codes.append(np.where(part.codes == NOTHING, part.codes, part.codes + len(values)))
        values += part.values
    return Column(values, np.concatenate(codes))


def _compact(rows: _Rows) -> _Rows:
    """The same rows, without the texts that none of them uses."""
    columns = {field.name: getattr(rows.batch, field.name) for field in fields(Batch)}
    for name, column in columns.items():
        if isinstance(column, Column):
            used = np.zeros(len(column.values) + 1, np.bool_)
            used[column.codes] = True
            renumbered = np.append(np.cumsum(used[:-1]) - 1, NOTHING).astype(np.int32)
            values = list(map(column.values.__getitem__, np.flatnonzero(used[:-1]).tolist()))
            columns[name] = Column(values, renumbered[column.codes])
    return rows._replace(batch=Batch(**columns))
