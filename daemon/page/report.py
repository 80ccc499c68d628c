"""`replay --report` writes the page with every answer that it would ask of a daemon built in."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from offbeat.daemon.page.document import document
from offbeat.daemon.page.graphs import Traffic
from offbeat.daemon.page.views import Comparison, History, ModelGraphs, StatusSample, learned, listing
from offbeat.daemon.pipeline import Pipeline
from offbeat.daemon.read.files import Progress
from offbeat.online.batch import FIRST, LAST, Batch
from offbeat.online.records import Output
from offbeat.storage.archive import Archive
from offbeat.storage.versions import Version

_ALERTS = 5000
_STREAM = "report"
_TOTALS = ("events", "bits", "sessions", "alerts")

_encode_lines = msgspec.json.Encoder().encode_lines


class Recorder:
    """A recorder stands in for a pipeline that reads a file, and keeps what the page will show."""

    def __init__(self, pipeline: Pipeline, rejected: Counter[str]) -> None:
        self._pipeline, self._engine, self._rejected = pipeline, pipeline.engine, rejected
        self._before = self._engine.status()
        self._archive = Archive(alerts=_ALERTS)
        self._samples: list[StatusSample] = []
        self._first: tuple[Version, Traffic] | None = None
        self._stride = 20
        self._sample()

    def file(self, path: Path, on_progress: Progress, *, complete: bool) -> Iterator[Output]:
        self._engine.compacts_itself = True
        batches = self._paced(self._pipeline.reader.file(path, on_progress))
        for result in self._pipeline.batches(batches, complete=complete):
            self._archive.put(_encode_lines([*result.incidents, *result.alerts]))
            yield result

    def _paced(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        """Cuts batches where a sample is due. Samples thin out as the input proves longer."""
        left = self._stride
        for batch in batches:
            while len(batch) >= left:
                cut = _end_of_string(batch, left)
                yield batch[:cut]
                self._sample()
                batch, left = batch[cut:], self._stride
            if len(batch):
                yield batch
                left -= len(batch)
        self._sample()

    def html(self, source: Path, last_rejection: str | None) -> str:
        engine, status = self._engine, self._engine.status()
        self._sample()
        totals = {name: getattr(status, name) - getattr(self._before, name) for name in _TOTALS}
        stream = msgspec.structs.asdict(status) | totals | {"stream": _STREAM, "state": "report", "time": time.time()}
        stream |= {"source": _encodable(source.name), "last_rejection": last_rejection and _encodable(last_rejection)}
        stream |= {"rejected": self._rejected, "dropped": {}}
        stream |= {"false_alarms": engine.settings.false_alarms, "model_version": 1}
        self._compact()
        last = learned(engine)
        answers: dict[str, Any] = {
            "records": listing(*self._archive.after(0)),
            "history": self._samples,
            "model": ModelGraphs.of(last, Traffic.of(engine.automaton)),
            "versions": [self._first[0]] if self._first else [],
            "changes": self._first and last and Comparison.of(self._first[1], last),
        }
        return document({"streams": [stream]} | {f"streams/{_STREAM}/{path}": each for path, each in answers.items()})

    def _compact(self) -> None:
        """The automaton may date from early in the file. After an hour a new one is due."""
        self._engine.tick(3600, live=False)
        if job := self._engine.compaction():
            self._engine.swap(job())

    def _sample(self) -> None:
        status = self._engine.status()
        if self._first is None and status.warm_up >= 1 and (model := learned(self._engine)):
            reason = "warm-up" if self._samples else "the state folder"
            self._first = Version(1, time.time(), status.events, reason), model
        self._samples.append(StatusSample.of(status, status.clock, self._rejected.total()))
        if len(self._samples) > History.SAMPLES:
            self._samples, self._stride = self._samples[::2], 2 * self._stride


def _end_of_string(batch: Batch, rows: int) -> int:
    """`rows`, or more if a cut there would part a whole string, which must be in one batch."""
    firsts, lasts = (np.count_nonzero(batch.flags[:rows] & flag) for flag in (FIRST, LAST))
    return rows + int(np.argmax(batch.flags[rows:] & LAST)) + 1 if firsts > lasts else rows


def _encodable(text: str) -> str:
    """A file's name need not be UTF-8."""
    return os.fsencode(text).decode(errors="replace")
