"""The one thread that touches a stream's state folder and engine, so that the event loop waits for neither."""

import asyncio
import copy
import logging
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, Generic, NoReturn, TypeVar

from offbeat.daemon.stream.durable import BUS_ROUTES, Durable
from offbeat.daemon.stream.entries import AnyEngine, Applicable, P
from offbeat.daemon.stream.report import Histogram, Troubles
from offbeat.online.state import State
from offbeat.storage.journal import Receipts

log = logging.getLogger(__name__)

T = TypeVar("T")

_RETRY_SECONDS = 1.0
_BACKPRESSURE = 0.25
"""Input waits while an outbox queue is fuller than this share of its limit."""


class EngineThread(Generic[P]):
    """Commits and applies entries on a thread of its own, and tells the event loop what has come of them."""

    def __init__(self, durable: Durable[P], troubles: Troubles) -> None:
        self.durable, self._troubles = durable, troubles
        self._executor = ThreadPoolExecutor(1, "stream")
        self.waiting = {name: asyncio.Event() for name in durable.outbox}
        """Each event is set while the outbox queue of that name may hold something."""
        self.compaction: Callable[[], State] | None = None
        """The job that is due or running. The engine is not asked for another until this is None again."""
        self.compaction_due = asyncio.Event()
        self.memory: dict[str, Any] = durable.journal.fact("bus", {})
        """Plain data that inputs and outputs keep over a restart. It is stored each second, apart from any entry."""
        self.stalled: str | None = None
        """Why the journal cannot be written, if it cannot."""
        self.latency = Histogram()
        self.after_entry: Callable[[], None] = lambda: None
        """This is called on the thread after each entry, even a refused one."""
        self._retrying = 0
        self._repeats_before = durable.pipeline.repeats.dropped
        self._copy_out()
        self._wake()

    @property
    def engine(self) -> AnyEngine:
        """Use the engine only inside `call`."""
        return self.durable.pipeline.engine

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._executor, function, *arguments)

    async def record(
        self,
        entry: Applicable[P],
        receipts: Receipts | None = None,
        facts: Mapping[str, Any] | None = None,
        on_commit: Callable[[], None] | None = None,
    ) -> None:
        """Commit the entry, have the loop call `on_commit`, and apply it. After an OSError, none of that happened."""
        loop = asyncio.get_running_loop()

        def work() -> None:
            self.durable.commit(entry, receipts, facts)
            if on_commit:
                loop.call_soon_threadsafe(on_commit)
            try:
                self.durable.apply(entry)
            finally:
                self._copy_out()
                self.after_entry()
            self.compaction = self.compaction or self._next_compaction()

        try:
            await self.call(work)
        except OSError as error:
            self._stall(error)
            raise
        self._unstall()
        self._wake()

    async def insist(self, attempt: Callable[[], Awaitable[None]]) -> None:
        """Wait for the output to catch up. Then make `attempt`, a call of `record`, until the disk takes its entry."""
        await self.let_output_catch_up(_BACKPRESSURE)
        with suppress(OSError):
            return await attempt()
        self._retrying += 1
        try:
            while True:
                await asyncio.sleep(_RETRY_SECONDS)
                with suppress(OSError):
                    await attempt()
                    break
        finally:
            self._retrying -= 1
        return self._unstall()

    async def let_output_catch_up(self, share: float) -> None:
        """Wait until no queue is fuller than `share`, except those whose records nobody is taking anyway."""
        queues = [self.durable.outbox[name] for name in BUS_ROUTES]
        while any(queue.flowing and queue.size > share * queue.limit for queue in queues):
            await asyncio.sleep(0.01)

    def remember(self) -> None:
        """Hand the thread a copy of `memory`, which it stores the next time that it settles."""
        self.durable.bus_memory = copy.deepcopy(self.memory)

    def close(self) -> None:
        self._executor.shutdown()

    def _stall(self, error: OSError) -> None:
        self.stalled = f"cannot write {error.filename}: {error.strerror}"
        advice = "Nothing is acknowledged, so messages wait at the broker. Make room, and offbeat goes on by itself"
        self._troubles.warn("disk", f"{self.stalled}. {advice}")

    def _unstall(self) -> None:
        """A small entry, such as a tick, may fit on a disk that still refuses the one that is waiting."""
        if self.stalled and not self._retrying:
            self.stalled = None
            log.info("%s: the journal can be written again", self._troubles.stream)

    def _next_compaction(self) -> Callable[[], State] | None:
        """If asking fails, the job does, which costs no more than that compaction."""
        try:
            return self.engine.compaction()
        except Exception as error:
            return partial(_fail, error)

    def _copy_out(self) -> None:
        """Copy out what the event loop wants to know."""
        self.generation = self.engine.generation
        self.repeats = self.durable.pipeline.repeats.dropped - self._repeats_before

    def _wake(self) -> None:
        for name, queue in self.durable.outbox.items():
            if queue.size:
                self.waiting[name].set()
        if self.compaction:
            self.compaction_due.set()


def _fail(error: Exception) -> NoReturn:
    raise error
