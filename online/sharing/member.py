"""The engine of one worker among several.

Its window holds its own keys' events. Its tree also counts each peer's latest *share*: all that the peer's own window
holds, under a version. A newer share takes the place of the one before, and any other is ignored. So a repeat cannot
count twice, a lost share is made good by the next, and what a peer forgets or withdraws goes here too.

Like the engine it is deterministic, with lessons, shares, automata and notes as further inputs.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from offbeat.online.batch import ACCEPT, FIRST, NOTHING, REJECT, Batch
from offbeat.online.commands import Accept, Command
from offbeat.online.detect.driver import Scores
from offbeat.online.detect.layout import WARM_STRETCHES
from offbeat.online.engine import ALERT_OR_CAUSE, Engine
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.records import Output, Status, StringVerdict
from offbeat.online.settings import Settings
from offbeat.online.sharing import deal, norms
from offbeat.online.sharing.agreed import Agreed, Lesson, fold_table
from offbeat.online.sharing.bureau import Branch, Bureau, Note
from offbeat.online.sharing.deal import Hand
from offbeat.online.sharing.echoes import Echoes
from offbeat.online.sharing.grams import Graft, Grams, graft, grams_of, retract
from offbeat.online.sharing.norms import Loan
from offbeat.online.sharing.partitions import Place
from offbeat.online.sharing.samples import Sampler
from offbeat.online.state import State

_IDS_AN_EPOCH = 10**13


class Peer(NamedTuple):
    version: int
    judged: int
    graft: Graft
    loan: Loan


class Member(Engine):
    vocabulary: Agreed

    def __init__(self, settings: Settings, vocabulary: Agreed, place: Place, *, scores: Scores = "sessions") -> None:
        """The window and the node budget in `settings` are the whole stream's."""
        self.place, self._budget = place, settings.max_nodes
        parts = {name: -(-getattr(settings, name) // place.workers) for name in ("window", "max_nodes")}
        super().__init__(msgspec.structs.replace(settings, **parts), vocabulary, scores=scores)
        self.compacts_itself, self.detector = False, self._detector
        self._desk = self._driver.desk = self.branch = Branch(self.settings, self.detector, place, self._post)
        self._compactor = self._sampler = Sampler(self.detector, self._compactor._algorithm, self.settings.max_nodes)
        self.bureau = Bureau(settings)
        self._echoes = Echoes()
        self.peers: dict[int, Peer] = {}
        self.unsent: list[Note] = []
        """Notes for worker 0. The caller removes those that it has delivered."""
        self.era = 0
        """Counts rollbacks. Shares, samples and automata hold for one era."""
        self.inherited = {"events": 0, "sessions": 0}
        """How much of the detector's totals another worker reports."""

    @property
    def classifies(self) -> bool:
        """Whether labelled strings teach a DFA. Then each worker is given all of them, and learns the same."""
        return self._classifier._enabled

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

    def feed(self, batch: Batch, *, trusted: bool = False) -> Output:
        """The batch's symbol codes must be present ids."""
        if self.classifies and not self.place.leads and (labelled := self.labelled(batch)) is not None:
            self.inherited["events"] += int(np.count_nonzero(labelled & (batch.symbols.codes != NOTHING)))
        return self._with_unique_ids(super().feed(self._echoes.heard(batch), trusted=trusted))

    def tick(self, seconds: float, *, live: bool) -> Output:
        self.branch.report(out := super().tick(seconds, live=live))
        return self._with_unique_ids(out)

    def check(self, command: Command) -> None:
        """Raises InputError before a command goes to all. Only worker 0 knows every alert."""
        if isinstance(command, Accept):
            known = (*self.bureau.ledger.policy.causes, *self.branch.ledger.policy.accepted)
            match = ALERT_OR_CAUSE.fullmatch(command.alert)
            if not match or (self.place.leads and match[1] not in known):
                raise InputError(f"{command.alert!r} is not the id or cause of a recent alert")

    def command(self, command: Command) -> Output:
        if isinstance(command, Accept) and (match := ALERT_OR_CAUSE.fullmatch(command.alert)):
            self.branch.ledger.policy.accepted.append(match[1])  # The alert may have been another worker's.
        return super().command(command)

    def hear(self, notes: Sequence[Note]) -> Output:
        out = Output()
        for note in notes:
            self.bureau.hear(note, out)
        return out

    def teach(self, lesson: Lesson) -> None:
        if not (folds := self.vocabulary.learn(lesson)):
            return
        lifted = {worker: self._grams(peer.graft) for worker, peer in self.peers.items()}
        for peer in self.peers.values():
            retract(self.detector.counts, peer.graft)
        for source, target in folds:
            self._driver.folds.append([source, target])
            self.detector.fold(source, target, self.detector.open_rows())
        for worker, grams in lifted.items():
            self.peers[worker] = self.peers[worker]._replace(graft=self._graft(grams))
        self._changed()

    @property
    def stamp(self) -> State:
        """What a receiver must have in common with this engine, to use what it sends."""
        return {"era": self.era, "revision": self.vocabulary.revision, "folds": len(self.vocabulary.folds)}

    def share(self, version: int) -> State:
        nodes = self.detector.counts.used()
        return self.stamp | {
            "worker": self.place.worker,
            "version": version,
            "depth": self.settings.depth,
            "judged": int(self._head["judged"]) - self.inherited["sessions"],
            "grams": list(grams_of(nodes, nodes["count"] - self._borrowed())[0]),
            "tails": norms.own_tails(self.detector.norms.tails, (peer.loan for peer in self.peers.values())),
            "norms": norms.digest(self.detector, len(self.vocabulary.names)),
        }

    def wants(self, worker: int, version: int, era: int) -> bool:
        before = self.peers.get(worker)
        return era == self.era and worker != self.place.worker and (before is None or version > before.version)

    def merge(self, share: State) -> None:
        """The lessons up to the share's revision must come first. Raises InputError, and then changes nothing."""
        if not self.wants(worker := share["worker"], share["version"], share["era"]):
            return
        if share["depth"] != self.settings.depth:
            raise InputError(f"worker {worker} has another --depth")
        (grams := Grams(*share["grams"])).check(len(self.vocabulary.names))
        before, grafted = self.peers.get(worker), self._graft(grams)
        if before:
            retract(self.detector.counts, before.graft)
        loan = norms.borrow(self.detector.norms.tails, before.loan if before else None, **share["tails"])
        self.peers[worker] = Peer(share["version"], share["judged"], grafted, loan)
        if share["folds"] == len(self.vocabulary.folds):
            norms.blend(self.detector, share["norms"])
        self._warm_up_together(share)

    @property
    def sample_due(self) -> bool:
        return bool(self._head["events"] >= self._sampler.due_at)

    def sample(self) -> Callable[[], State] | None:
        """The job of a sample that is due. It may run beside the engine."""
        stamp, job = self.stamp, self._sampler.sample(self.vocabulary.names)
        return job and (lambda: stamp | job())

    def pooled(self, samples: Sequence[State], vocabulary: Agreed) -> Callable[[], State]:
        """The job of compacting samples, by a vocabulary that is as new as any of them. Its result is for `swap`."""
        stamp = {"era": samples[0]["era"], "revision": vocabulary.revision, "folds": len(vocabulary.folds)}
        job = self._sampler.pooled(samples, list(vocabulary.names), fold_table(vocabulary.folds), self._budget)
        return lambda: stamp | job()

    def swap(self, result: State) -> Output:
        if "guess" in result:
            return super().swap(result)
        if (result["era"], result["folds"]) == (self.era, len(self.vocabulary.folds)):
            self._swaps += self._sampler.adopt(result)
        return Output()

    def status(self) -> Status:
        status, ledger = super().status(), self.bureau.ledger
        status.events -= self.inherited["events"]
        status.sessions -= self.inherited["sessions"]
        status.alerts, status.open_incidents = ledger.alerts, len(ledger.incidents.cases)
        return status

    def learned(self) -> State:
        """The whole stream's model, as an engine that ran alone would hold it."""
        learned = super().learned()
        if self.peers:
            tree, now = learned["model"]["tree"], float(self.detector.clock["now"])
            parts = deal.remembered(tree), deal.as_events(tree["nodes"], self._borrowed(), now)
            hands = [Hand(tree["nodes"], events, np.zeros(len(events))) for events in parts]
            learned["model"]["tree"] = self._gather(hands, 0).counts.state()
        return learned

    def roll_back(self, learned: State) -> None:
        """Every worker is given the same model, and keeps a part of its window."""
        tree = learned["model"]["tree"]
        events = deal.remembered(tree)
        hands = [Hand(tree["nodes"], events, deal.first_of_session(events) % self.place.workers)]
        folds = fold_table(self._driver.folds[learned["folds"] :])
        own = self._gather(hands, self.place.worker).counts.state()
        super().roll_back(learned | {"model": learned["model"] | {"tree": own}})
        self.era += 1
        self.expect_peers(hands, folds)

    def expect_peers(self, hands: Sequence[Hand], folds: Array) -> None:
        """Count what the others have been dealt, until each sends a share. The tails are taken to be of equal parts."""
        tails, (worker, workers, _) = self.detector.norms.tails, self.place
        loan = Loan(tails["weights"] / workers, tails["seen"] // workers, tails["age"].copy())
        self.peers = {}
        for other in (other for other in range(workers) if other != worker):
            grams = deal.grams_for(hands, other, depth=self.settings.depth)
            self.peers[other] = Peer(-1, 0, self._graft(grams._replace(symbols=folds[grams.symbols])), loan)

    def state(self) -> State:
        peers = [[worker, *peer[:2], list(peer.graft), list(peer.loan)] for worker, peer in self.peers.items()]
        return super().state() | {
            "peers": peers,
            "bureau": self.bureau.state(),
            "unsent": msgspec.msgpack.encode(self.unsent),
            "echoes": self._echoes.state(),
            "era": self.era,
            "inherited": dict(self.inherited),
        }

    def restore(self, state: State) -> list[str]:
        """It also takes the state of an engine that ran alone, if it is to be the only worker."""
        notes = super().restore(state)
        if "peers" not in state:
            self.bureau.take_over(self.branch)
            self.branch.silent = dict(self.bureau.totals.silent)
            return notes
        for worker, version, judged, grafted, loan in state["peers"]:
            self.peers[worker] = Peer(version, judged, Graft(*grafted), Loan(*loan))
        self.bureau.restore(state["bureau"])
        self._echoes.restore(state["echoes"])
        self.unsent = msgspec.msgpack.decode(state["unsent"], type=list[Note])
        self.era, self.inherited = state["era"], dict(state["inherited"])
        return notes

    def _post(self, note: Note, out: Output) -> None:
        if self.place.leads:
            self.bureau.hear(note, out)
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

    def _warm_up_together(self, share: State) -> None:
        head = self._head
        if (missing := WARM_STRETCHES - int(head["judged"])) <= 0:
            return
        if share["judged"] > head["judged"]:
            for name, value in share["norms"]["usual"].items():
                head[name] = value
        if sum(peer.judged for peer in self.peers.values()) >= missing:
            head["judged"] += missing
            self.inherited["sessions"] += missing

    def _borrowed(self) -> Array:
        """How much of each node's count is the peers'."""
        counts = np.zeros(len(self.detector.counts.used()), np.int64)
        for peer in self.peers.values():
            counts += np.bincount(peer.graft.nodes, peer.graft.counts, len(counts)).astype(np.int64)
        return counts

    def _grams(self, grafted: Graft) -> Grams:
        nodes = self.detector.counts.used()
        return grams_of(nodes, np.bincount(grafted.nodes, grafted.counts, len(nodes)))[0]

    def _graft(self, grams: Grams) -> Graft:
        return graft(self.detector.counts, grams._replace(symbols=self.vocabulary.present(grams.symbols)))

    def _gather(self, hands: Sequence[Hand], worker: int) -> deal.Dealt:
        return deal.gather(hands, worker, depth=self.settings.depth, memory=len(self.detector.counts.tree.memory))
