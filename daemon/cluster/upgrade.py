"""Upgrades a worker whose checkpoint is of format 1, before it reads input or publishes anything.

Its tail is all of its log so far. The folder need not know what the old worker made of that, so JetStream is asked.
"""

from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial

import msgspec

from offbeat.daemon.bus.pull_consumer import PullConsumer, PulledMessage
from offbeat.daemon.cluster import format_1
from offbeat.daemon.cluster.history import CommandLog, VocabularyLog
from offbeat.daemon.cluster.log import LogReader, LogWriter
from offbeat.daemon.cluster.ownership import PartitionOwnership
from offbeat.daemon.cluster.pipeline import Logged, WorkerDurable
from offbeat.daemon.cluster.streams import ClusterStreams
from offbeat.daemon.stream.entries import Refused
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.tasks import in_thread
from offbeat.online.alerts.finding import SILENCE
from offbeat.online.alerts.notices import Found, Lull, SilenceOver
from offbeat.online.records import Alert, Drift, Incident, Output
from offbeat.online.sharing.member import Member
from offbeat.online.sharing.notes import Note
from offbeat.online.state import State

_LATEST = 100_000
"""This many of a stream's last messages are read, which is far more than come between two checkpoints."""
_NEW_NUMBERS = 1 << 48
"""No note of format 1 has so high a number, so worker 0 takes none after this for a repeat."""

_notes = msgspec.msgpack.Decoder(list[Note])
_decode_record = msgspec.json.Decoder(Alert | Incident | Drift).decode


async def upgrade(
    durable: WorkerDurable, ownership: PartitionOwnership, secret: str | None, troubles: Troubles
) -> None:
    """Apply the rest of the log, and put the upgraded state into the folder."""
    streams, identity = ownership.streams, ownership.layout.identity
    await _catch_up(durable, ownership, secret, troubles)
    assert durable.upgrade is not None
    section, sent = durable.upgrade.section, list[Note]()
    if ownership.place.leads:
        # An old worker 0 has skipped any notes of format 2 that it met before it stopped.
        durable.pipeline.marks.notes = min(durable.pipeline.marks.notes, ownership.layout.last_old_note)
        for channel in ("alerts", "incidents"):
            for stream in await streams.capturing(f"{streams.out}.{channel}"):
                async for message in _latest(streams, stream, f"{streams.out}.{channel}"):
                    _archive(durable, message.data)
    else:
        async for message in _latest(streams, streams.notes, f"{streams.work}.notes.{identity}"):
            with suppress(msgspec.DecodeError):
                sent += [note for note in format_1.decode(_notes, message.data) if _is_of_tail(note, durable, section)]
        _keep_unsent(durable, section, sent)
    _report_silences(durable.pipeline.engine, section, sent)
    await in_thread(durable.finish_upgrade)
    await in_thread(durable.rebase)


async def _catch_up(
    durable: WorkerDurable, ownership: PartitionOwnership, secret: str | None, troubles: Troubles
) -> None:
    def apply(entry: Logged) -> None:
        durable.commit(entry)
        with suppress(Refused):
            durable.apply(entry)

    streams, identity, pipeline = ownership.streams, ownership.layout.identity, durable.pipeline
    consumer = PullConsumer(streams.js, streams.log, LogWriter(streams, ownership).subject, pipeline.marks.log)
    logs = VocabularyLog(streams, identity, pipeline.vocabulary.revision), CommandLog(streams, identity, secret)
    reader = LogReader(consumer, pipeline, ownership.term, *logs, troubles)
    async for taken in _up_to(consumer, ownership.ends[1]):
        async for entry in reader.entries(taken):
            await in_thread(partial(apply, entry))


async def _up_to(consumer: PullConsumer, last: int) -> AsyncIterator[list[PulledMessage]]:
    async with consumer:
        while consumer.pending:
            taken = await consumer.take()
            yield [message for message in taken if message.sequence <= last]
            if taken and taken[-1].sequence >= last:
                break


async def _latest(streams: ClusterStreams, stream: str, subject: str) -> AsyncIterator[PulledMessage]:
    _, last = await streams.bounds(stream)
    async for taken in _up_to(PullConsumer(streams.js, stream, subject, max(last - _LATEST, 0)), last):
        for message in taken:
            yield message


def _archive(durable: WorkerDurable, records: bytes) -> None:
    """Add what the archive lacks. It may also be ahead of what was published, by the records in the outbox."""
    for line in records.splitlines():
        with suppress(msgspec.DecodeError):
            record = _decode_record(line)
            is_over = isinstance(record, Incident) and record.state == "resolved"
            if is_over or not durable.archive.find("alert" if isinstance(record, Alert) else "notice", record.id):
                durable.archive.put(line)


def _is_of_tail(note: Note, durable: WorkerDurable, section: State) -> bool:
    return note.sender == durable.pipeline.engine.place and note.number > section.get("last_note", 0)


def _keep_unsent(durable: WorkerDurable, section: State, sent: list[Note]) -> None:
    """Take out of the tail's notes all that the old worker has `sent` already, and give the rest new numbers."""
    member = durable.pipeline.engine
    told = {(each.finding.key, each.finding.kind) for note in sent if isinstance(each := note.notice, Found)}
    counted = {name: sum(getattr(note, name) for note in sent) for name in ("seconds", "begun", "position")}
    member.writer.number = _NEW_NUMBERS
    for note in (note for note in member.unsent if _is_of_tail(note, durable, section)):
        note.number = member.writer.number = member.writer.number + 1
        for name, left in counted.items():
            counted[name] = max(left - getattr(note, name), 0)
            setattr(note, name, max(getattr(note, name) - left, 0))
        notice = note.notice
        if isinstance(notice, Lull) or (
            isinstance(notice, Found) and (notice.finding.key, notice.finding.kind) in told
        ):
            note.notice = None
    clock = member.detector.table.clock
    member.engine.rulings.tell(Lull(float(clock["now"] - clock["last_event"]) if clock["in_lull"] else None), Output())


def _report_silences(member: Member, section: State, sent: list[Note]) -> None:
    """Worker 0 awaits each key that the old worker reported silent, so it must hear when that is over."""
    found = [note.notice.finding for note in sent if isinstance(note.notice, Found)]
    table = member.detector.table
    for key in {each.key or "" for each in found if each.kind == SILENCE}.union(section.get("woken", [])):
        if (row := table.slots.get(key)) is not None and table.arrays.sessions["state"][row]:
            table.arrays.sessions["silent"][row] = True
        else:
            member.engine.rulings.tell(SilenceOver(key), Output())
