"""What a stream says about itself: its status, and what has gone wrong."""

import logging
import math
from bisect import bisect_left
from collections import Counter
from itertools import accumulate
from typing import Literal, TypeAlias

import msgspec

from offbeat.daemon.logs import Throttle
from offbeat.daemon.read.reader import Rejection
from offbeat.online.records import Status

log = logging.getLogger(__name__)

Loss: TypeAlias = Literal["broker", "session", "outbox", "poison", "receiver"]


class Delivery(msgspec.Struct):
    """How a receiver of incidents is faring."""

    delivered: int = 0
    failures: int = 0
    problem: str | None = None
    """This says why the last attempt failed, if it did."""


class Report(Status, tag="status", kw_only=True):
    """The engine's status and the daemon's. The daemon's counts start from 0 with each start."""

    stream: str
    state: Literal["online", "disconnected", "stalled", "offline"]
    time: float
    connected: bool
    behind: bool
    backlog_seconds: float
    messages: int
    repeats: int
    """This counts redelivered messages, and events whose --id had been seen."""
    rejected: dict[str, int]
    last_rejection: str | None
    dropped: dict[Loss, int]
    inbox_bytes: int
    outbox_bytes: int
    connections: int
    topics: tuple[str, ...]
    false_alarms: float
    model_version: int
    """This is the version of the manifest of snapshots."""
    receivers: dict[str, Delivery]
    worker: int = 0
    workers: int = 1
    """Where there are several, each counts its own events and sessions, and worker 0 has all alerts and incidents."""


class Histogram:
    """Counts latencies in the buckets that the metrics show."""

    BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, math.inf)

    def __init__(self) -> None:
        self._counts, self.total = [0] * len(self.BOUNDS), 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(self.BOUNDS, seconds)] += 1
        self.total += seconds

    def cumulative(self) -> list[tuple[float, int]]:
        return list(zip(self.BOUNDS, accumulate(self._counts), strict=True))


class Troubles(Throttle):
    """Counts and logs each rejected record and each loss."""

    def __init__(self, stream: str) -> None:
        super().__init__(log, stream)
        self.stream = stream
        self.rejected: Counter[str] = Counter()
        self.dropped: Counter[Loss] = Counter()
        self.last_rejection: str | None = None

    def reject(self, rejection: Rejection) -> None:
        self.rejected[rejection.cause] += 1
        self.last_rejection = f"{rejection.where[:200]}: {rejection.detail}"
        self.warn(rejection.cause, f"skipped a record on {self.last_rejection}")

    def drop(self, where: Loss, count: int, message: str) -> None:
        self.dropped[where] += count
        self.warn(("drop", where), message)
