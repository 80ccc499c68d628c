"""A worker's deterministic core, and the entries that change it. Each entry comes from the worker's log."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import msgspec
import numpy as np
from msgspec import Struct

from offbeat.daemon.cluster import format_1
from offbeat.daemon.cluster.blobs import decompress
from offbeat.daemon.cluster.parts import Part, Sequencer
from offbeat.daemon.pipeline import Recipe, reporting_refusals, warn_of_changes
from offbeat.daemon.read.reader import Reader, Rejection
from offbeat.daemon.stream.durable import Durable
from offbeat.daemon.stream.entries import Control, Refused, Rollback, Swap, Tick
from offbeat.online.batch import Batch, Column
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.records import Output
from offbeat.online.repeats import Repeats
from offbeat.online.sharing.member import Member
from offbeat.online.sharing.notes import Note
from offbeat.online.sharing.partitions import PARTITIONS, Place, partitions_of
from offbeat.online.sharing.vocabulary import SharedVocabulary, VocabularyUpdate
from offbeat.online.state import State

LABELLED = PARTITIONS
"""This stands for the partition of labelled strings, which go to every worker."""


class LogPositions(Struct):
    """How far a worker has come in what it follows, beside the input. All but `stamp` are sequence numbers."""

    log: int = 0
    stamp: tuple[int, int] = (0, 0)
    """This is the term and number of the last entry that the worker wrote for itself."""
    commands: int = 0
    notes: int = 0
    automaton: int = 0


class WorkerPipeline:
    """Puts a worker's parts in order, drops repeats and feeds its engine. It is deterministic, as `Pipeline` is."""

    def __init__(self, recipe: Recipe, on_reject: Callable[[Rejection], None], place: Place) -> None:
        self.recipe, self._on_reject = recipe, on_reject
        self.reader = Reader(recipe.inputs, lambda _: None)  # The router has read each message, and reported on it.
        self.repeats, self.sequencer, self.marks = Repeats(), Sequencer(), LogPositions()
        self.floors: Array | None = None
        """After a change of layout, this holds for each partition the input that its old owner had applied."""
        self.arrived: float | None = None
        self.vocabulary = SharedVocabulary(self.reader.vocabulary())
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
        batch = replace(batch, symbols=symbols, lines=np.zeros(len(batch), np.int64))
        return reporting_refusals(self.engine.feed(self.repeats.filter(batch)), self._on_reject)

    def state(self) -> State:
        marks = msgspec.to_builtins(self.marks)
        return {
            "recipe": msgspec.to_builtins(self.recipe),
            "reader": self.reader.state(),
            "repeats": self.repeats.state(),
            "engine": self.engine.state(),
            "worker": {"sequencer": self.sequencer.state(), "marks": marks, "floors": self.floors},
        }

    def restore(self, state: State) -> None:
        """Go on from a worker's state, or from that of a daemon on MQTT or of `train`."""
        warn_of_changes(self.engine.restore(state["engine"]), Recipe.of(state), self.recipe)
        self.reader.restore(state["reader"])
        self.repeats.restore(state["repeats"])
        if worker := state.get("worker"):
            self.sequencer.restore(worker["sequencer"])
            self.marks, self.floors = msgspec.convert(worker["marks"], LogPositions), worker["floors"]


def partitions_in(batch: Batch, classifies: bool) -> Array:
    partitions: Array = partitions_of(batch.keys.values).take(batch.keys.codes)
    if classifies and (labelled := Member.labelled(batch)) is not None:
        partitions[labelled] = LABELLED
    return partitions


class Parts(Struct, tag="parts"):
    """An entry with events of this worker's keys."""

    parts: list[Part]
    skip: bool = False
    """If this is true their events crash the engine, and are left out."""

    def apply(self, pipeline: WorkerPipeline) -> Output:
        return pipeline.take(self.parts, skip=self.skip)


class VocabularyUpdates(Struct, tag="vocabulary"):
    """An entry with new symbols or lines, in the order that all workers have agreed on."""

    updates: list[VocabularyUpdate]

    def apply(self, pipeline: WorkerPipeline) -> Output:
        for update in self.updates:
            pipeline.engine.teach(update)
        return Output()


class Share(Struct, tag="share"):
    """An entry with all the counts of one peer, which replace those that it sent before."""

    revision: int
    data: bytes

    def apply(self, pipeline: WorkerPipeline) -> Output:
        try:
            pipeline.engine.merge(decompress(self.data))
        except InputError as error:
            raise Refused(str(error)) from error
        return Output()


class PooledAutomaton(Struct, tag="automaton"):
    """An entry with the automaton that worker 0 has compacted from the samples of all workers."""

    revision: int
    data: bytes
    sequence: int

    def apply(self, pipeline: WorkerPipeline) -> Output:
        pipeline.marks.automaton = self.sequence
        return pipeline.engine.swap(decompress(self.data))


class Notes(Struct, tag="notes"):
    """An entry with the workers' findings, from which worker 0 makes alerts and incidents."""

    notes: list[Note]
    sequence: int

    def apply(self, pipeline: WorkerPipeline) -> Output:
        pipeline.marks.notes = self.sequence
        return pipeline.engine.hear(self.notes)


class Ordered(Struct, tag="ordered"):
    """An entry with a command or a rollback whose signature has been checked."""

    what: Control | Rollback
    sequence: int

    def apply(self, pipeline: WorkerPipeline) -> Output:
        pipeline.marks.commands = max(pipeline.marks.commands, self.sequence)
        return self.what.apply(pipeline)


Step: TypeAlias = Parts | VocabularyUpdates | Share | PooledAutomaton | Notes | Ordered | Tick | Swap


class Logged(Struct):
    """One step with its place in the worker's log. This is what the state folder's journal holds."""

    step: Step
    log: int
    stamp: tuple[int, int]

    def apply(self, pipeline: WorkerPipeline) -> Output:
        pipeline.marks.log, pipeline.marks.stamp = self.log, self.stamp
        return self.step.apply(pipeline)


class WorkerFormat:
    """The entries in a worker's state folder. It is a cache that saves reading the log again, and sending twice."""

    synced = False  # What a power cut takes from the folder is still in the log.
    _decoder = msgspec.msgpack.Decoder(Logged)

    def __init__(self, place: Place) -> None:
        self._place = place

    def pipeline(self, recipe: Recipe, on_reject: Callable[[Rejection], None], path: Path | None) -> WorkerPipeline:
        return WorkerPipeline(recipe, on_reject, self._place)

    def decode(self, data: bytes) -> Logged:
        return format_1.decode(self._decoder, data)

    def is_tick(self, entry: Logged) -> bool:
        return isinstance(entry.step, Tick)

    def parts(self, entry: Logged) -> Sequence[Logged]:
        return [entry]

    def without(self, entry: Logged, part: int) -> Logged:
        """The entry keeps its place in the log, and parts still count as having come."""
        rest = Parts(entry.step.parts, skip=True) if isinstance(entry.step, Parts) and not entry.step.skip else None
        return msgspec.structs.replace(entry, step=rest or VocabularyUpdates([]))


WorkerDurable: TypeAlias = Durable[WorkerPipeline]
