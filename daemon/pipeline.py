"""From bytes to verdicts: the reader, the filter of repeats and the engine, as one deterministic object."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal, Self

import msgspec
from msgspec.structs import replace

from offbeat.daemon.config import StreamConfig
from offbeat.daemon.read.files import Progress
from offbeat.daemon.read.options import NO_TIME, InputOptions
from offbeat.daemon.read.reader import Message, Reader, Rejection
from offbeat.daemon.read.remembered import completed, conflicts
from offbeat.online.batch import Batch
from offbeat.online.engine import Engine
from offbeat.online.errors import StateError
from offbeat.online.records import Output
from offbeat.online.repeats import Repeats
from offbeat.online.settings import Settings
from offbeat.online.state import State
from offbeat.storage.checkpoints import Checkpoints
from offbeat.storage.folder import StateFolder

log = logging.getLogger(__name__)

_UNREADABLE = ("syntax", "size", "nesting")
"""Training fails if most of a file is skipped for these causes. Records without a symbol may be left out on purpose."""


class Recipe(msgspec.Struct, frozen=True):
    """Everything besides its input that decides what a pipeline does."""

    settings: Settings
    inputs: InputOptions
    scores: Literal["none", "sessions", "events"] = "sessions"

    @classmethod
    def of(cls, state: State) -> Self:
        """The one that a pipeline's state was made under."""
        return msgspec.convert(state["recipe"], cls)


class Pipeline:
    """Reads messages or a file, drops repeats, and feeds the events to an engine."""

    def __init__(self, recipe: Recipe, on_reject: Callable[[Rejection], None], *, path: Path | None = None) -> None:
        """`path` is the file that will be read, if any: its extension can say that it holds free text."""
        self.recipe = recipe
        self.reader = Reader(recipe.inputs, on_reject)
        self.repeats = Repeats()
        self.vocabulary = self.reader.vocabulary(path)
        self.engine = Engine(recipe.settings, self.vocabulary, scores=recipe.scores)
        self.engine.compacts_itself = False
        self._on_reject = on_reject

    def messages(self, messages: Sequence[Message]) -> Output:
        return self._feed(self.reader.messages(messages))

    def _feed(self, batch: Batch, *, trusted: bool = False) -> Output:
        return reporting_refusals(self.engine.feed(self.repeats.filter(batch), trusted=trusted), self._on_reject)

    def file(
        self, path: Path, on_progress: Progress | None = None, *, complete: bool = False, trusted: bool = False
    ) -> Iterator[Output]:
        self.engine.compacts_itself = True
        batches = self.reader.file(path, on_progress, intolerable=_UNREADABLE if trusted else ())
        return self.batches(batches, complete=complete, trusted=trusted)

    def batches(self, batches: Iterable[Batch], *, complete: bool = False, trusted: bool = False) -> Iterator[Output]:
        """A whole input, to its end."""
        for batch in batches:
            yield self._feed(batch, trusted=trusted)
        yield self.engine.finish(complete=complete, trusted=trusted)

    def state(self) -> State:
        return {
            "recipe": msgspec.to_builtins(self.recipe),
            "reader": self.reader.state(),
            "repeats": self.repeats.state(),
            "engine": self.engine.state(),
        }

    def restore(self, state: State) -> None:
        """Go on from `state`, which may have been made under another recipe."""
        self._restore_engine(state)
        self.reader.restore(state["reader"])
        self.repeats.restore(state["repeats"])

    def borrow(self, folder: Path, name: str | None = None) -> None:
        """Start from what a stream has learned, to read other input. Its folder is only read, even if it is in use."""
        checkpoint = Checkpoints(StateFolder(folder).existing_stream(name)).newest()
        if checkpoint is None:
            raise StateError(f"{folder} has learned nothing yet")
        self._restore_engine(checkpoint.state)
        self.engine.abandon()

    def _restore_engine(self, state: State) -> None:
        warn_of_changes(self.engine.restore(state["engine"]), Recipe.of(state), self.recipe)


def reporting_refusals(output: Output, on_reject: Callable[[Rejection], None]) -> Output:
    """Pass each row that the engine refused to `on_reject`, and return the output."""
    for where, reason in output.refused:
        on_reject(Rejection(f"{where.source}:{where.line}" if where.line else where.source, "order", reason))
    return output


def warn_of_changes(notes: Iterable[str], before: Recipe, now: Recipe) -> None:
    """Log the engine's notes on a restored state, and any changed option that may give events other names."""
    for note in notes:
        log.warning("%s", note)
    if changed := conflicts(before.inputs, now.inputs):
        log.warning(
            "the state was made with %s. What it learned is kept; if events now get other keys or names, "
            "use a new state folder instead",
            "; and with ".join(changed),
        )


def remembering(stream: StreamConfig, folder: Path | None, name: str | None, path: Path | None = None) -> StreamConfig:
    """`stream`, with the input options that it leaves out taken from a state folder. `path` is None for a bus."""
    try:
        checkpoint = folder and Checkpoints(StateFolder(folder).existing_stream(name)).newest()
    except StateError:
        checkpoint = None  # The folder is new, or else whatever opens it will say what is wrong.
    if not checkpoint:
        return stream
    stored = Recipe.of(checkpoint.state).inputs
    # Where the format came from a file's name, only the templates show that it was raw text.
    if not (stored.format or stored.preset or stored.text) and "templates" in checkpoint.state["engine"]["vocabulary"]:
        stored = replace(stored, format="text")
    # Format 1, which had no --records, timed raw lines by their arrival. Beside that, a line's own time, which is
    # often in whole seconds, would make healthy steps look too quick or too slow.
    if stored.format == "text" and not stored.time and "records" not in checkpoint.state["recipe"]["inputs"]:
        stored = replace(stored, time=NO_TIME)
    return stream._replace(inputs=completed(stream.inputs, stream.given, stored, path))
