"""What a stream needs of an output, and the feed from which the output is handed its records."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from typing import Any, Protocol

from offbeat.daemon.stream.durable import BUS_ROUTES
from offbeat.daemon.stream.maintenance import Maintenance
from offbeat.daemon.stream.published import Edition
from offbeat.daemon.stream.report import Delivery, Report
from offbeat.daemon.stream.thread import EngineThread


class Feed:
    """All that a stream hands to its outputs: records, published models and its status."""

    def __init__(self, thread: EngineThread[Any], maintenance: Maintenance, report: Callable[[], Report]) -> None:
        self._thread, self._maintenance, self.report = thread, maintenance, report
        self._outbox, self.archive, self.memory = thread.durable.outbox, thread.durable.archive, thread.memory
        self.deliveries = {name: Delivery() for name in self._outbox if name not in BUS_ROUTES}
        """How each output with a queue of its own is faring. The output keeps its entry up to date."""
        self.drained = asyncio.Event()
        """This is set when the stream is stopping, and no more records will come."""

    async def records(self, name: str, size: int, idle_every: float = math.inf) -> AsyncIterator[bytes]:
        """Yield the queue's records as JSON Lines, about `size` bytes at a time, for ever.

        Records count as delivered once the next are asked for. Until then they come again, even after a crash.
        With `idle_every`, an empty queue yields empty bytes at once, and then at that interval.
        """
        queue, waiting, loop = self._outbox[name], self._thread.waiting[name], asyncio.get_running_loop()
        idle_due = None if math.isinf(idle_every) else 0.0
        while True:
            if queue.size:
                number, records = queue.peek(size)
                yield records
                queue.delivered(number)
            elif idle_due is not None and loop.time() >= idle_due:
                idle_due = loop.time() + idle_every
                yield b""
            else:
                waiting.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(idle_due):
                        await waiting.wait()

    def set_flowing(self, name: str, flowing: bool) -> None:
        """While one of the bus's queues flows, input waits for it. Otherwise a full queue drops its oldest records."""
        self._outbox[name].flowing = flowing

    async def flushed(self) -> None:
        """Return once every flowing queue is empty."""
        await self._thread.let_output_catch_up(0)

    async def stopped_while_disconnected(self) -> None:
        """Return once the stream is stopping and has no connection, since nobody would take its last records."""
        await self.drained.wait()
        while self.report().connected:
            await asyncio.sleep(0.05)

    async def editions(self) -> AsyncIterator[Edition]:
        """Yield the published models as they are now, and again whenever they may have changed."""
        while True:
            self._maintenance.new_edition.clear()
            yield self._maintenance.published.edition
            await self._maintenance.new_edition.wait()


class StreamOutput(Protocol):
    """A destination for one stream's records."""

    @property
    def queues(self) -> Sequence[str]:
        """The outbox queues that it reads, and no other output does.

        `alerts`, `incidents` and `scores` always exist. Any other name gets a queue of its own, with the incidents.
        """

    async def run(self, feed: Feed) -> None:
        """Deliver the records of its queues. Once `feed.drained` is set, finish quickly and return."""


def own_queues(outputs: Sequence[StreamOutput]) -> list[str]:
    """List the queues that these outputs need besides the three that every stream has."""
    return [name for output in outputs for name in output.queues if name not in BUS_ROUTES]
