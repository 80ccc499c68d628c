"""A running stream: joins its inputs, its journal and its outputs, keeps its clock, and stops cleanly."""

import asyncio
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec

from offbeat.daemon.inputs.base import Group, InputStatus, StreamInput
from offbeat.daemon.outputs.base import Feed, StreamOutput
from offbeat.daemon.stream.entries import Control, Tick
from offbeat.daemon.stream.journal import StreamJournal
from offbeat.daemon.stream.maintenance import Maintenance
from offbeat.daemon.stream.published import Published
from offbeat.daemon.stream.report import Report
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.daemon.tasks import all_of, first_of
from offbeat.online.commands import Command

log = logging.getLogger(__name__)

TICK = 1.0
_LATE_TICK = 5 * TICK
"""A tick that comes this late means that offbeat itself stood still."""
_INPUT_GRACE, _OUTPUT_GRACE = 9.0, 6.0
"""A stream that is stopping gives its inputs this long to deliver what they have, and then its outputs."""


class Stream:
    """One named stream. It stops in the order in which events flow: inputs, outputs, and then the journal."""

    def __init__(
        self,
        setup: StreamSetup,
        folder: Path,
        inputs: Mapping[str, StreamInput],
        journal: StreamJournal,
        outputs: Sequence[StreamOutput],
    ) -> None:
        self.name, self.config, self.troubles = setup.config.name, setup.config, setup.troubles
        self._inputs, self._journal, self._outputs = inputs, journal, outputs
        self.thread, self._durable = journal.thread, journal.thread.durable
        published = Published(folder, self.name)
        self.maintenance = Maintenance(self.thread, journal.record, published, self.config.options, self.troubles)
        self.feed = Feed(self.thread, self.maintenance, self.report)
        self._downtime = max(time.time() - self._durable.journal.last_written, 0)
        self._messages = 0

    @property
    def ready(self) -> bool:
        return self._input_status().connected and not self.thread.stalled

    async def run(self, stop: asyncio.Event) -> None:
        drained = self.feed.drained
        try:
            await first_of(
                self._run_inputs(stop),
                self._journal.run(self.maintenance, drained),
                all_of(*(each.run(self.feed) for each in self._outputs), drained.wait()),
            )
            await self.thread.call(self._last_checkpoint)
        finally:
            self.thread.close()
        await self._journal.close(connected=self._input_status().connected)

    async def command(self, command: Command) -> None:
        await self._journal.record(Control(command))

    def report(self) -> Report:
        troubles, inputs, (worker, workers) = self.troubles, self._input_status(), self._journal.numbering
        return Report(
            **msgspec.structs.asdict(self._durable.status),
            stream=self.name,
            state="stalled" if self.thread.stalled else "online" if inputs.connected else "disconnected",
            time=time.time(),
            connected=inputs.connected,
            behind=inputs.behind,
            backlog_seconds=inputs.backlog_seconds,
            messages=self._messages,
            repeats=inputs.repeats + self.thread.repeats,
            rejected=dict(troubles.rejected),
            last_rejection=troubles.last_rejection,
            dropped=dict(troubles.dropped),
            inbox_bytes=inputs.waiting_bytes,
            outbox_bytes=sum(queue.size for queue in self._durable.outbox.values()),
            connections=inputs.connections,
            topics=self.config.options.topic,
            false_alarms=self.config.settings.false_alarms,
            model_version=self.maintenance.published.edition.manifest.version,
            receivers=self.feed.deliveries,
            worker=worker,
            workers=workers,
        )

    async def deliver(self, name: str, group: Group) -> None:
        """Take a group from the input `name` through the commit order."""
        await self._journal.add(name, group, partial(self._inputs[name].acknowledge, group))
        self._messages += len(group.messages)

    def _input_status(self) -> InputStatus:
        return InputStatus.combined([each.status() for each in self._inputs.values()])

    async def _run_inputs(self, stop: asyncio.Event) -> None:
        """Return only if the outputs take too long to finish, which ends the stream without them."""
        running = (each.run(partial(self.deliver, name), stop) for name, each in self._inputs.items())
        await first_of(all_of(*running, stop.wait()), self._keep_up(stop))
        self.feed.drained.set()
        await asyncio.sleep(_OUTPUT_GRACE)

    async def _keep_up(self, stop: asyncio.Event) -> None:
        """Run the clock and the maintenance until `stop`. Then return when the inputs have had their time."""
        await first_of(self._clock(), self.maintenance.run(), stop.wait())
        deadline = time.monotonic() + _INPUT_GRACE
        while not self.thread.stalled and time.monotonic() < deadline:
            await asyncio.sleep(0.01)

    async def _clock(self) -> None:
        last, live = time.monotonic() - self._downtime, False
        while True:
            now = time.monotonic()
            self.thread.remember()
            with suppress(OSError):  # The next tick covers this one's time too.
                await self._journal.record(Tick(now - last, live and now - last < _LATE_TICK and self._is_live()))
                last = now
            self._count_losses()
            live = self._is_live()
            await asyncio.sleep(TICK)

    def _is_live(self) -> bool:
        return self.ready and not self._input_status().behind

    def _count_losses(self) -> None:
        dropped = self.troubles.dropped
        if fresh := sum(queue.dropped for queue in self._durable.outbox.values()) - dropped["outbox"]:
            self.troubles.drop("outbox", fresh, f"the outbox is full, so its {fresh:,} oldest records were dropped")
        if self._durable.quarantined:
            dropped["poison"] = self._durable.quarantined

    def _last_checkpoint(self) -> None:
        self.thread.remember()
        try:
            self._durable.checkpoint()()
            self._durable.settle()
        except OSError as error:
            log.warning("%s: no last checkpoint (%s); the next start uses the journal", self.name, error.strerror)
