"""The one thread that touches a stream's journal and engine, so that the event loop waits for neither."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NoReturn, TypeVar

from offbeat.daemon.stream.durable import Durable
from offbeat.daemon.stream.entries import Entry
from offbeat.online.engine import Engine
from offbeat.online.state import State
from offbeat.storage.journal import Receipts

T = TypeVar("T")


class Worker:
    def __init__(self, durable: Durable) -> None:
        self.durable = durable
        self._thread = ThreadPoolExecutor(1, "stream")
        self.waiting = {name: asyncio.Event() for name in durable.outbox}
        """Set while the outbox queue of that name may hold something."""
        self.compaction: Callable[[], State] | None = None
        """The job that is due or running. The engine is not asked for another until this is None again."""
        self.compaction_due = asyncio.Event()
        self._repeats_before = durable.pipeline.repeats.dropped
        self._look()
        self._wake()

    @property
    def engine(self) -> Engine:
        """Use it only inside `call`."""
        return self.durable.pipeline.engine

    async def call(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)

    async def record(
        self, entry: Entry, receipts: Receipts | None = None, on_commit: Callable[[], None] | None = None
    ) -> None:
        """Journal the entry, have the loop call `on_commit`, and apply it. After an OSError, none of that happened."""
        loop = asyncio.get_running_loop()

        def work() -> None:
            self.durable.commit(entry, receipts)
            if on_commit:
                loop.call_soon_threadsafe(on_commit)
            self.durable.apply(entry)
            self._look()
            self.compaction = self.compaction or self._next_compaction()

        await self.call(work)
        self._wake()

    def close(self) -> None:
        self._thread.shutdown()

    def _next_compaction(self) -> Callable[[], State] | None:
        """If asking fails, the job does, which costs no more than that compaction."""
        try:
            return self.engine.compaction()
        except Exception as error:
            return partial(_fail, error)

    def _look(self) -> None:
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
