"""One worker among several: an engine, what it holds of its peers, and its notes for worker 0.

Like the engine it is deterministic, with vocabulary updates, shares, automata and notes as further inputs.
"""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.batch import ACCEPT, FIRST, NOTHING, REJECT, Batch
from offbeat.online.commands import Accept, Command
from offbeat.online.detect.driver import Scores
from offbeat.online.engine import Engine
from offbeat.online.jit import Array
from offbeat.online.records import Output, Status, StringVerdict
from offbeat.online.settings import Settings
from offbeat.online.sharing import repartition
from offbeat.online.sharing.notes import Note, NoteReader, NoteWriter, StreamProgress
from offbeat.online.sharing.partitions import Place
from offbeat.online.sharing.peers import Peers
from offbeat.online.sharing.repartition import WindowSlice
from offbeat.online.sharing.samples import as_sample, pool_samples
from offbeat.online.sharing.vocabulary import SharedVocabulary, VocabularyUpdate
from offbeat.online.state import FORMAT, State
from offbeat.online.symbols import fold_table

_IDS_AN_EPOCH = 10**13


class Member:
    """Judges its own keys by what all workers have learned. It can stand wherever a daemon has an `Engine`."""

    def __init__(
        self, settings: Settings, vocabulary: SharedVocabulary, place: Place, *, scores: Scores = "sessions"
    ) -> None:
        """The window and the node budget in `settings` are the whole stream's."""
        self.place, self.vocabulary, self._budget = place, vocabulary, settings.max_nodes
        parts = {
            name: max(-(-getattr(settings, name) // place.workers), least)
            for name, least in (("window", 100), ("max_nodes", 1000))
        }
        self.settings, self.writer = msgspec.structs.replace(settings, **parts), NoteWriter(place, self._post)
        self.engine = Engine(self.settings, vocabulary, scores=scores, listener=self.writer)
        self.engine.compacts_itself, self.detector = False, self.engine.detector
        self.detector.totals["workers"] = place.workers
        self.reader, self.peers = NoteReader(self.engine.alerting), Peers(self.detector, vocabulary.present)
        self.unsent: list[Note] = []
        """Notes for worker 0. The caller removes those that it has delivered."""
        self.era = 0
        """Counts rollbacks. Shares, samples and automata hold for one era."""
        self.inherited = {"events": 0, "sessions": 0}
        """How much of the engine's totals another worker reports."""

    @property
    def automaton(self) -> Any:
        return self.engine.automaton

    @property
    def generation(self) -> int:
        return self.engine.generation

    @property
    def classifies(self) -> bool:
        """Whether labelled strings teach a DFA. Then each worker is given all of them, and learns the same."""
        return self.engine.classifier.enabled

    @staticmethod
    def labelled(batch: Batch) -> Array | None:
        """Which rows are of labelled strings, if any are."""
        if not (labels := batch.flags & (ACCEPT | REJECT) != 0).any():
            return None
        firsts, lasts = np.flatnonzero(batch.flags & FIRST), np.flatnonzero(labels)
        edges = np.zeros(len(batch) + 1, np.int8)
        edges[firsts[firsts.searchsorted(lasts, "right") - 1]] += 1
        edges[lasts + 1] -= 1
        return np.cumsum(edges[:-1]) > 0

    def feed(self, batch: Batch) -> Output:
        """The batch's symbol codes must be present ids."""
        if self.classifies and not self.place.leads and (labelled := self.labelled(batch)) is not None:
            self.inherited["events"] += int(np.count_nonzero(labelled & (batch.symbols.codes != NOTHING)))
        return self._with_unique_ids(self.engine.feed(batch))

    def tick(self, seconds: float, *, live: bool) -> Output:
        self.engine.rulings.tell(None, out := self.engine.tick(seconds, live=live))
        return self._with_unique_ids(out)

    def check(self, command: Command) -> None:
        """Raises InputError before a command goes to all. Only worker 0 knows every alert."""
        if isinstance(command, Accept):
            self.engine.cause_of(command.alert, known=self.place.leads)

    def command(self, command: Command) -> Output:
        if isinstance(command, Accept):
            return self.engine.accept(self.engine.cause_of(command.alert, known=False))
        return self.engine.command(command)

    def hear(self, notes: Sequence[Note]) -> Output:
        out = Output()
        for note in notes:
            self.reader.read(note, out)
        return out

    def teach(self, update: VocabularyUpdate) -> None:
        if folds := self.vocabulary.learn(update):
            with self.peers.set_aside():
                for source, target in folds:
                    self.engine.driver.fold([source], target)

    @property
    def stamp(self) -> State:
        """What a receiver must have in common with this worker, to use what it sends."""
        return {
            "format": FORMAT,
            "era": self.era,
            "revision": self.vocabulary.revision,
            "folds": len(self.vocabulary.folds),
        }

    def share(self, version: int) -> State:
        judged = int(self.detector.totals["judged"]) - self.inherited["sessions"]
        return self.stamp | {"worker": self.place.worker, "version": version, "judged": judged} | self.peers.share()

    def merge(self, share: State) -> None:
        """The updates up to the share's revision must come first. Raises InputError, and then changes nothing."""
        worker, vocabulary = share["worker"], self.vocabulary
        if share["era"] == self.era and worker != self.place.worker and self.peers.is_news(worker, share["version"]):
            self.peers.merge(share, len(vocabulary.names), same_symbols=share["folds"] == len(vocabulary.folds))
            self.inherited["sessions"] += self.peers.warm_up(share)

    @property
    def sample_due(self) -> bool:
        """A sample is due when a compaction would be. When that is changes no result, so it need not be journalled."""
        return self.engine.compactor.is_due

    def sample(self) -> Callable[[], State] | None:
        """The job of a sample that is due. It may run beside the engine."""
        if not self.sample_due:
            return None
        stamp, sessions = self.stamp, self.engine.compactor.sessions(self.vocabulary.names)
        self.engine.compactor.schedule_from(int(self.detector.totals["events"]))
        return lambda: stamp | as_sample(sessions())

    def pooled(self, samples: Sequence[State], vocabulary: SharedVocabulary) -> Callable[[], State]:
        """The job of compacting samples, by a vocabulary that is as new as any of them. Its result is for `swap`."""
        stamp = {"era": samples[0]["era"], "revision": vocabulary.revision, "folds": len(vocabulary.folds)}
        names, present = list(vocabulary.names), fold_table(vocabulary.folds)
        learner = self.engine.compactor.learner(self._budget)
        return lambda: stamp | learner(pool_samples(samples, names, present))

    def compaction(self) -> Callable[[], State] | None:
        """A worker never compacts its window alone, but each learns the DFA of labelled strings for itself."""
        return self.engine.classification()

    def swap(self, result: State) -> Output:
        if "guess" in result:
            return self.engine.swap(result)
        if (result["era"], result["folds"]) == (self.era, len(self.vocabulary.folds)):
            self.engine.compactor.take(result)
        return Output()

    def snapshot(self) -> Callable[[], Pdfa]:
        return self.engine.snapshot()

    def status(self) -> Status:
        status = self.engine.status()
        status.events -= self.inherited["events"]
        status.sessions -= self.inherited["sessions"]
        return status

    def learned(self) -> State:
        """The whole stream's model, as an engine that ran alone would hold it."""
        learned = self.engine.learned()
        if self.peers.known:
            nodes, own = repartition.remembered(learned["tree"])
            parts = own, repartition.as_events(nodes, self.peers.borrowed(), float(self.detector.table.clock["now"]))
            learned["tree"] = self.gather(
                [WindowSlice(nodes, events, np.zeros(len(events))) for events in parts], 0
            ).counts.state()
        return learned

    def roll_back(self, learned: State) -> None:
        """Every worker is given the same model, and keeps a part of its window."""
        nodes, events = repartition.remembered(learned["tree"])
        slices = [WindowSlice(nodes, events, repartition.first_of_session(events) % self.place.workers)]
        self.engine.roll_back(learned | {"tree": self.gather(slices, self.place.worker).counts.state()})
        self.era += 1
        self.peers.expect(slices, self.place, self.detector.symbols.folds_since(learned["folds"]))

    def gather(self, slices: Sequence[WindowSlice], worker: int) -> repartition.Gathered:
        """A tree like this worker's, with one worker's events."""
        return repartition.gather(
            slices, worker, depth=self.settings.depth, memory=len(self.detector.counts.tree.memory)
        )

    def state(self) -> State:
        member = {
            "peers": self.peers.dump(),
            "writer": self.writer.dump(),
            "progress": msgspec.to_builtins(self.reader.progress),
            "unsent": msgspec.to_builtins(self.unsent),
            "era": self.era,
            "inherited": dict(self.inherited),
        }
        return self.engine.state() | {"member": member}

    def restore(self, state: State) -> list[str]:
        """It also takes the state of an engine that ran alone, if it is to be the only worker."""
        notes = self.engine.restore(state)
        if (member := state.get("member")) is None:
            self.writer.last = self.engine.rulings.moment()
            self.reader.start_at(self.writer.last)
            return notes
        self.peers.load(member["peers"])
        self.writer.load(member["writer"])
        self.reader.progress = msgspec.convert(member["progress"], StreamProgress)
        self.unsent = msgspec.convert(member["unsent"], list[Note])
        self.era, self.inherited = member["era"], dict(member["inherited"])
        return notes

    def _post(self, note: Note, out: Output) -> None:
        if self.place.leads:
            self.reader.read(note, out)
        else:
            self.unsent.append(note)

    def _with_unique_ids(self, out: Output) -> Output:
        worker, workers, epoch = self.place
        if workers > 1 or epoch:
            first = epoch * _IDS_AN_EPOCH + worker + 1 - workers
            for score in out.scores:
                if type(score) is not StringVerdict:
                    score.id = first + score.id * workers  # type: ignore[union-attr]
        return out
