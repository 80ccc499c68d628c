"""The live page and the report both get these records about models and about the stream's recent past."""

from collections import deque
from typing import Any

import msgspec
from msgspec import Struct

from offbeat.daemon.page.graphs import Graph, StepChange, Traffic
from offbeat.online.automata.compare import Change, compare
from offbeat.online.engine import Engine
from offbeat.online.records import Status


class StatusSample(Struct, gc=False):
    """A sample holds a stream's running totals at one moment, and its present `open_sessions` and `symbols`."""

    time: float | None
    events: int
    bits: float
    alerts: int
    rejected: int
    open_sessions: int
    symbols: int

    @classmethod
    def of(cls, status: Status, time: float | None, rejected: int) -> "StatusSample":
        bits = round(status.bits, 3)
        return cls(time, status.events, bits, status.alerts, rejected, status.open_sessions, status.symbols)


class History:
    """The history keeps the same number of status samples for each span of time, however long that is."""

    SPANS = {"5m": 300, "1h": 3600, "24h": 86400}  # noqa: RUF012
    SAMPLES = 150

    def __init__(self) -> None:
        self.spans = {name: deque[StatusSample](maxlen=self.SAMPLES + 1) for name in self.SPANS}
        self._due = dict.fromkeys(self.SPANS, 0.0)

    def add(self, sample: StatusSample, now: float) -> None:
        for name, seconds in self.SPANS.items():
            if now >= self._due[name]:
                self.spans[name].append(sample)
                self._due[name] = now + seconds / self.SAMPLES


class ModelGraphs(Struct):
    """These are the two graphs of a model that the page can draw: by event and by state."""

    events: Graph | None
    states: Graph

    @classmethod
    def of(cls, suffix: Traffic | None, automaton: Traffic | None) -> "ModelGraphs | None":
        """The suffix automaton is the fresher of the two, and the compacted one the smaller."""
        if suffix is None or automaton is None:
            suffix = automaton = suffix or automaton
        return cls(suffix.events(), automaton.states()) if suffix and automaton else None


class Comparison(Struct):
    """A comparison says what changed from one version of a model to another."""

    change: Change
    shifts: list[StepChange]
    events: Graph | None
    """Of the newer model."""

    @classmethod
    def of(cls, old: Traffic, new: Traffic) -> "Comparison":
        events = new.events()
        return cls(compare(old.model, new.model), new.shifts(old) if events else [], events)


def learned(engine: Engine) -> Traffic | None:
    """What versions are compared by: the suffix automaton or, for labelled strings, the DFA."""
    return Traffic.of(engine.snapshot()()) or Traffic.of(engine.automaton)


def listing(last: int, records: list[bytes]) -> dict[str, Any]:
    return {"last": last, "records": list(map(msgspec.Raw, records))}
