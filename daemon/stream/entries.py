"""What the journal holds: everything that can change a running stream, as plain data."""

from collections.abc import Sequence
from typing import TypeAlias

import msgspec

from offbeat.daemon.pipeline import Pipeline
from offbeat.daemon.read.reader import Message
from offbeat.online.commands import Command
from offbeat.online.errors import InputError
from offbeat.online.records import Output
from offbeat.storage.packing import unpack


class Refused(InputError):
    """The engine turned a command down, and is unchanged."""


class Messages(msgspec.Struct, tag="messages"):
    messages: list[Message]

    def apply(self, pipeline: Pipeline) -> Output:
        return pipeline.messages(self.messages) if self.messages else Output()


class Tick(msgspec.Struct, tag="tick"):
    seconds: float
    live: bool

    def apply(self, pipeline: Pipeline) -> Output:
        return pipeline.engine.tick(self.seconds, live=self.live)


class Control(msgspec.Struct, tag="control"):
    command: Command

    def apply(self, pipeline: Pipeline) -> Output:
        try:
            return pipeline.engine.command(self.command)
        except InputError as error:
            raise Refused(str(error)) from error


class Swap(msgspec.Struct, tag="swap"):
    result: bytes
    """A compaction's packed result. The job is not run again, because it may have stopped at a time limit."""

    def apply(self, pipeline: Pipeline) -> Output:
        return pipeline.engine.swap(unpack(self.result))


class Rollback(msgspec.Struct, tag="rollback"):
    learned: bytes
    """The packed model itself, because its version's file may be gone by the time of a recovery."""

    def apply(self, pipeline: Pipeline) -> Output:
        pipeline.engine.roll_back(unpack(self.learned))
        return Output()


Entry: TypeAlias = Messages | Tick | Control | Swap | Rollback

encode = msgspec.msgpack.encode
decode = msgspec.msgpack.Decoder(Entry).decode


def parts(entry: Entry) -> Sequence[Entry]:
    """The smallest entries that together do the same."""
    return [Messages([message]) for message in entry.messages] if isinstance(entry, Messages) else [entry]


def without(entry: Entry, part: int) -> Entry:
    return Messages(entry.messages[:part] + entry.messages[part + 1 :] if isinstance(entry, Messages) else [])
