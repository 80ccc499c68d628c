"""A worker's deterministic core, and the entries that change it. Each entry comes from the worker's log."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np
from msgspec import Struct

from offbeat.daemon.cluster.blobs import swell
from offbeat.daemon.cluster.parts import Part, Sequencer
from offbeat.daemon.pipeline import Pipeline, Recipe
from offbeat.daemon.read.reader import Reader, Rejection
from offbeat.daemon.stream.durable import Durable
from offbeat.daemon.stream.entries import Control, Refused, Rollback, Swap, Tick
from offbeat.online.batch import Batch, Column
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.records import Output
from offbeat.online.sharing.agreed import Agreed, Lesson
from offbeat.online.sharing.bureau import Note
from offbeat.online.sharing.member import Member
from offbeat.online.sharing.partitions import PARTITIONS, Place, partitions_of
from offbeat.online.state import State

LABELLED = PARTITIONS
"""Stands for a partition in labelled strings, which go to every worker."""


class Marks(Struct):
    """How far a worker has come in what it follows, beside the input. All but `stamp` are sequence numbers."""

    log: int = 0
    stamp: tuple[int, int] = (0, 0)
    """The term and number of its last entry of its own."""
    commands: int = 0
    notes: int = 0
    automaton: int = 0


class WorkerPipeline(Pipeline):
    engine: Member
    vocabulary: Agreed

    def __init__(self, recipe: Recipe, on_reject: Callable[[Rejection], None], place: Place) -> None:
        super().__init__(recipe, on_reject)
        self.reader = Reader(recipe.inputs, lambda _: None)  # The router has read each message, and reported on it.
        self.sequencer, self.marks = Sequencer(), Marks()
        self.floors: Array | None = None
        """After a change of layout: for each partition, the input that its old owner had applied."""
        self.arrived: float | None = None
        self.vocabulary = Agreed(self.reader.vocabulary())
        self.engine = Member(recipe.settings, self.vocabulary, place, scores=recipe.scores)

    def take(self, parts: Sequence[Part], *, skip: bool) -> Output:
        for part in parts:
            self.sequencer.add(part)
        batch, messages, self.arrived = self.sequencer.release()
        if messages:
            self.reader.messages(messages)
        if batch is None or skip:
            return Output()
        if self.floors is not None:
            batch = batch[batch.lines > self.floors[partitions_in(batch, self.engine.classifies)]]
            self.floors = self.floors if self.floors.max() > self.sequencer.position else None
        symbols = Column(self.vocabulary.names, self.vocabulary.present(batch.symbols.codes))
        return self._feed(replace(batch, symbols=symbols, lines=np.zeros(len(batch), np.int64)))

    def state(self) -> State:
        marks = msgspec.to_builtins(self.marks)
        return super().state() | {
            "worker": {"sequencer": self.sequencer.state(), "marks": marks, "floors": self.floors}
        }

    def restore(self, state: State) -> None:
        """It also takes the state of a daemon on MQTT, or of `train`."""
        super().restore(state)
        if worker := state.get("worker"):
            self.sequencer.restore(worker["sequencer"])
            self.marks, self.floors = msgspec.convert(worker["marks"], Marks), worker["floors"]


def partitions_in(batch: Batch, classifies: bool) -> Array:
    partitions: Array = partitions_of(batch.keys.values).take(batch.keys.codes)
    if classifies and (labelled := Member.labelled(batch)) is not None:
        partitions[labelled] = LABELLED
    return partitions


class Parts(Struct, tag="parts"):
    parts: list[Part]
    skip: bool = False
    """Their events crash the engine."""

    def apply(self, pipeline: WorkerPipeline) -> Output:
        return pipeline.take(self.parts, skip=self.skip)


class Lessons(Struct, tag="lessons"):
    lessons: list[Lesson]

    def apply(self, pipeline: WorkerPipeline) -> Output:
        for lesson in self.lessons:
            pipeline.engine.teach(lesson)
        return Output()


class Share(Struct, tag="share"):
    revision: int
    data: bytes

    def apply(self, pipeline: WorkerPipeline) -> Output:
        try:
            pipeline.engine.merge(swell(self.data))
        except InputError as error:
            raise Refused(str(error)) from error
        return Output()


class Automaton(Struct, tag="automaton"):
    revision: int
    data: bytes
    sequence: int

    def apply(self, pipeline: WorkerPipeline) -> Output:
        pipeline.marks.automaton = self.sequence
        return pipeline.engine.swap(swell(self.data))


class Notes(Struct, tag="notes"):
    notes: list[Note]
    sequence: int

    def apply(self, pipeline: WorkerPipeline) -> Output:
        pipeline.marks.notes = self.sequence
        return pipeline.engine.hear(self.notes)


class Ordered(Struct, tag="ordered"):
    what: Control | Rollback
    sequence: int

    def apply(self, pipeline: WorkerPipeline) -> Output:
        pipeline.marks.commands = max(pipeline.marks.commands, self.sequence)
        return self.what.apply(pipeline)


Step: TypeAlias = Parts | Lessons | Share | Automaton | Notes | Ordered | Tick | Swap


class Logged(Struct):
    step: Step
    log: int
    stamp: tuple[int, int]

    def apply(self, pipeline: WorkerPipeline) -> Output:
        pipeline.marks.log, pipeline.marks.stamp = self.log, self.stamp
        return self.step.apply(pipeline)


class WorkerDurable(Durable):
    """The state folder is a worker's cache. It saves reading the log again, and sending output twice."""

    pipeline: WorkerPipeline
    _decode = staticmethod(msgspec.msgpack.Decoder(Logged).decode)  # type: ignore[assignment]

    def __init__(
        self, folder: Path, recipe: Recipe, on_reject: Callable[[Rejection], None], place: Place, receivers: list[str]
    ) -> None:
        self._place = place
        super().__init__(folder, recipe, on_reject, receivers=receivers)
        self.journal.db.execute("PRAGMA synchronous = NORMAL")  # What a power cut takes from it is in the log.

    def commit(self, entry: Any, receipts: Any = None) -> None:
        if isinstance(entry.step, Tick):
            self.settle()
        super().commit(entry)

    def _new_pipeline(self, recipe: Recipe, path: Path | None) -> WorkerPipeline:
        return WorkerPipeline(recipe, self._reject, self._place)

    def _without(self, entry: Any, part: int) -> Any:
        rest = Parts(entry.step.parts, skip=True) if isinstance(entry.step, Parts) and not entry.step.skip else None
        return msgspec.structs.replace(entry, step=rest or Lessons([]))
