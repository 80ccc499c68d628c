"""Applies a worker's log to its engine. Nothing changes that engine without first going through the log."""

import asyncio
import time
from collections.abc import Callable

import msgspec

from offbeat.daemon.cluster.history import CommandLog
from offbeat.daemon.cluster.log import LogReader, LogWriter, Own
from offbeat.daemon.cluster.pipeline import Logged, Ordered, Parts, WorkerPipeline
from offbeat.daemon.stream.entries import Control, Refused, Rollback
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.stream.thread import EngineThread
from offbeat.online.errors import InputError


class LogApplier:
    """Follows the log, and lets other tasks wait for what they have written to it to take effect.

    After each entry it copies `input`, `revision`, `arrived`, `unsent`, `sample_due` and `marks` out of the pipeline,
    for the event loop to read.
    """

    def __init__(
        self,
        thread: EngineThread[WorkerPipeline],
        writer: LogWriter,
        reader: LogReader,
        command_log: CommandLog,
        troubles: Troubles,
    ) -> None:
        self.thread, self.writer, self.reader, self.command_log = thread, writer, reader, command_log
        self._troubles = troubles
        self.arrived = time.time()
        self.busy = False
        self._moved = asyncio.Event()
        self._refusal: tuple[tuple[int, int], int, Refused] | None = None
        thread.after_entry = self._copy_out
        self._copy_out()

    @property
    def pipeline(self) -> WorkerPipeline:
        """Use the pipeline only inside `thread.call`."""
        return self.thread.durable.pipeline

    @property
    def has_backlog(self) -> bool:
        return self.busy and self.reader.consumer.pending > 0

    async def run(self, drained: asyncio.Event) -> None:
        """Apply entries until `drained` is set, and then wait to be cancelled."""

        async def apply(entry: Logged) -> None:
            await (asyncio.Future() if drained.is_set() else self._apply(entry))

        async with self.reader.consumer:
            await self.reader.run(apply)

    async def submit(self, entry: Own) -> tuple[int, int]:
        """Write the entry to the log, and return its stamp once it is applied."""
        stamp = await self.writer.append(entry)
        await self.until(lambda: self.marks.stamp >= stamp)
        return stamp

    async def order(self, what: Control | Rollback) -> None:
        """Send a command to all workers, and return once this one has applied it. Raises InputError if it refuses."""
        if self.pipeline.engine.place.workers > 1 and not self.command_log.has_secret:
            raise InputError("a command for several workers is signed: start each with OFFBEAT_SECRET or --secret-file")
        if isinstance(what, Control):
            await self.thread.call(lambda: self.pipeline.engine.check(what.command))
        signed = await self.command_log.sign(what, self.revision)
        stamp = None if signed.sequence else await self.submit(signed)
        await self.until(lambda: self.marks.commands >= signed.sequence)
        if self._refusal and (self._refusal[0] == stamp or self._refusal[1] == signed.sequence != 0):
            raise self._refusal[2]

    async def until(self, condition: Callable[[], bool]) -> None:
        """Wait for a condition, which is looked at after each entry."""
        while not condition():
            await self._moved.wait()

    async def _apply(self, entry: Logged) -> None:
        self.busy = True
        try:
            await self.thread.insist(lambda: self.thread.record(entry))
        except Refused as refused:
            self._refusal = entry.stamp, entry.step.sequence if isinstance(entry.step, Ordered) else 0, refused
            self._troubles.warn("refused", str(refused))
        self.busy = False
        self._moved.set()
        self._moved.clear()
        if isinstance(entry.step, Parts) and (arrived := self.pipeline.arrived):
            self.thread.latency.observe(max(time.time() - arrived, 0))

    def _copy_out(self) -> None:
        pipeline = self.pipeline
        self.input, self.revision = pipeline.sequencer.position, pipeline.vocabulary.revision
        self.arrived = pipeline.arrived or self.arrived
        self.unsent, self.sample_due = bool(pipeline.engine.unsent), pipeline.engine.sample_due
        self.marks = msgspec.structs.replace(pipeline.marks)
