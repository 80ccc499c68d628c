"""What the journal holds: everything that can change a running stream, as plain data."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, TypeVar

import msgspec

from offbeat.daemon.pipeline import Pipeline, Recipe
from offbeat.daemon.read.reader import Message, Rejection
from offbeat.online.commands import Command
from offbeat.online.engine import Engine
from offbeat.online.errors import InputError
from offbeat.online.records import Output
from offbeat.online.repeats import Repeats
from offbeat.online.state import State
from offbeat.storage.packing import unpack

if TYPE_CHECKING:  # A daemon that runs alone need not load the sharing code.
    from offbeat.online.sharing.member import Member

AnyEngine: TypeAlias = "Engine | Member"


class AnyPipeline(Protocol):
    """What the pipeline of a lone daemon and that of a worker on NATS have in common."""

    recipe: Recipe
    repeats: Repeats

    @property
    def engine(self) -> AnyEngine: ...

    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


P = TypeVar("P", bound=AnyPipeline)
P_contra = TypeVar("P_contra", bound=AnyPipeline, contravariant=True)


class Applicable(Protocol[P_contra]):
    """A journal entry, which msgspec can encode and which applies itself to a pipeline."""

    def apply(self, pipeline: P_contra) -> Output: ...


class EntryFormat(Protocol[P]):
    """A kind of journal entry, and the kind of pipeline that takes it."""

    synced: bool
    """Whether a commit must outlast a power cut. It need not where the journal is a copy of one elsewhere."""

    def pipeline(self, recipe: Recipe, on_reject: Callable[[Rejection], None], path: Path | None) -> P:
        """Create a pipeline that has seen nothing."""

    def decode(self, data: bytes) -> Applicable[P]: ...

    def is_tick(self, entry: Any) -> bool: ...

    def parts(self, entry: Any) -> Sequence[Applicable[P]]:
        """Split an entry into the smallest entries that together do the same."""

    def without(self, entry: Any, part: int) -> Applicable[P]:
        """Return the entry without one of its parts, which crashes the engine."""


class Refused(InputError):
    """The engine turned a command down, and is unchanged."""


class Messages(msgspec.Struct, tag="messages"):
    """An entry with input, exactly as it arrived."""

    messages: list[Message]

    def apply(self, pipeline: Pipeline) -> Output:
        return pipeline.messages(self.messages) if self.messages else Output()


class Tick(msgspec.Struct, tag="tick"):
    """An entry that lets time pass. Unless it is `live`, the stream was down, disconnected or behind meanwhile."""

    seconds: float
    live: bool

    def apply(self, pipeline: AnyPipeline) -> Output:
        return pipeline.engine.tick(self.seconds, live=self.live)


class Control(msgspec.Struct, tag="control"):
    """An entry with an operator's command."""

    command: Command

    def apply(self, pipeline: AnyPipeline) -> Output:
        try:
            return pipeline.engine.command(self.command)
        except InputError as error:
            raise Refused(str(error)) from error


class Swap(msgspec.Struct, tag="swap"):
    """An entry that puts a newly compacted automaton in place."""

    result: bytes
    """This is the compaction's packed result. The job is not run again, because it may have stopped at a time limit."""

    def apply(self, pipeline: AnyPipeline) -> Output:
        return pipeline.engine.swap(unpack(self.result))


class Rollback(msgspec.Struct, tag="rollback"):
    """An entry that returns to an earlier model."""

    learned: bytes
    """This is the packed model itself, because its version's file may be gone by the time of a recovery."""

    def apply(self, pipeline: AnyPipeline) -> Output:
        pipeline.engine.roll_back(unpack(self.learned))
        return Output()


Action: TypeAlias = Tick | Control | Swap | Rollback
"""Whatever changes a stream besides its input."""
Entry: TypeAlias = Messages | Action


class LocalFormat:
    """The entries of a daemon that runs alone, and of `offbeat train`."""

    synced = True
    _decoder: msgspec.msgpack.Decoder[Entry] = msgspec.msgpack.Decoder(Entry)

    def pipeline(self, recipe: Recipe, on_reject: Callable[[Rejection], None], path: Path | None) -> Pipeline:
        return Pipeline(recipe, on_reject, path=path)

    def decode(self, data: bytes) -> Entry:
        return self._decoder.decode(data)

    def is_tick(self, entry: Entry) -> bool:
        return isinstance(entry, Tick)

    def parts(self, entry: Entry) -> Sequence[Entry]:
        return [Messages([message]) for message in entry.messages] if isinstance(entry, Messages) else [entry]

    def without(self, entry: Entry, part: int) -> Entry:
        return Messages(entry.messages[:part] + entry.messages[part + 1 :] if isinstance(entry, Messages) else [])
