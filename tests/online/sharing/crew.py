"""Several members in one process, with the messages between them delivered by hand."""

from collections import Counter
from dataclasses import replace

import numpy as np

from offbeat.online.batch import Batch, Column
from offbeat.online.records import Output
from offbeat.online.settings import Settings
from offbeat.online.sharing.member import Member
from offbeat.online.sharing.partitions import Place, partitions_of
from offbeat.online.sharing.regroup import OldWorker, regroup
from offbeat.online.sharing.vocabulary import SharedVocabulary, VocabularyUpdate
from offbeat.online.symbols import END, START, Alphabet
from offbeat.online.tree.trie import BEGINNING, NONE
from offbeat.storage.packing import pack, unpack


class Crew:
    def __init__(self, count, vocabulary=Alphabet, epoch=0, **settings):
        self.settings, self._vocabulary, self.scout = Settings(**settings), vocabulary, SharedVocabulary(vocabulary())
        self.members = [self.fresh(Place(worker, count, epoch)) for worker in range(count)]
        self.out, self.version = Output(), 0

    def __getitem__(self, worker):
        return self.members[worker]

    def fresh(self, place):
        return Member(self.settings, SharedVocabulary(self._vocabulary()), place)

    def keep(self, out):
        for name in ("scores", "alerts", "incidents"):
            getattr(self.out, name).extend(getattr(out, name))

    def feed(self, events):
        """Takes (key, symbol, end) or (key, symbol, end, time)."""
        keys, symbols, ends, *times = zip(*events, strict=True)
        self.feed_batch(Batch.of(keys, symbols, ends=ends, times=times[0] if times else None))

    def feed_batch(self, batch):
        while isinstance(ids := self.scout.ids(batch.symbols), list):
            self.scout.learn(lesson := VocabularyUpdate(self.scout.revision + 1, ids))
            for member in self.members:
                member.teach(lesson)
        owners = self[0].place.owners(partitions_of(batch.keys.values)[batch.keys.codes])
        batch = replace(batch, symbols=Column(self.scout.names, ids))
        for worker, member in enumerate(self.members):
            self.keep(member.feed(batch[owners == worker]))
        self.deliver_notes()

    def tick(self, seconds):
        for member in self.members:
            self.keep(member.tick(seconds, live=True))
        self.deliver_notes()

    def deliver_notes(self):
        """Each comes twice."""
        for member in self.members:
            self.keep(self[0].hear(member.unsent * 2))
            member.unsent = []

    def shares(self):
        self.version += 1
        return [unpack(pack(member.share(self.version))) for member in self.members]

    def share(self):
        for share in self.shares():
            for member in self.members:
                member.merge(share)

    def restart(self):
        for worker, member in enumerate(self.members):
            self.members[worker] = self.fresh(member.place)
            self[worker].restore(unpack(pack(member.state())))

    def regroup(self, count):
        sources = [OldWorker(member, member.place.partitions) for member in self.members]
        self.members = [self.fresh(Place(worker, count, self[0].place.epoch + 1)) for worker in range(count)]
        for member in self.members:
            regroup(member, sources)
        self.restart()

    def ended(self):
        return [(score.key, score.events) for score in self.out.scores if score.ended]


def counted(engine):
    """The tree's grams by name, after a check of every node's bookkeeping."""
    detector = engine.detector
    counts, nodes = detector.counts, detector.counts.used()
    live = np.flatnonzero(nodes["holders"])[2:]
    held = [nodes["parent"][live], nodes["link"][live], counts.events(10**9)["leaf"]]
    held += [
        counts.tree.memory[counts.tree.memory != NONE],
        detector.table.arrays.lanes["context"][detector.table.open_lanes()],
    ]
    held += [peer.graft.nodes for peer in engine.peers.known.values()] if isinstance(engine, Member) else []
    assert (np.bincount(np.concatenate(held), minlength=len(nodes)) == nodes["holders"])[BEGINNING + 1 :].all()
    assert (np.bincount(nodes["parent"][live], nodes["count"][live], len(nodes)) == nodes["total"]).all()
    names = [*engine.vocabulary.names, START, END]
    return Counter({tuple(names[s] for s in counts.gram(at)): int(nodes["count"][at]) for at in live}) + Counter()


def by_hand(events, depth=5, rename=lambda symbol: symbol):
    """The grams of events that were all learned and are all still in a window."""
    grams, pasts = Counter(), {}
    for key, symbol, end, *_ in events:
        past = pasts.setdefault(key, [START])
        for step in [rename(symbol), END][: 1 + end]:
            past.append(step)
            grams.update(tuple(past[-length:]) for length in range(1, min(len(past), depth + 1) + 1))
        if end:
            del pasts[key]
    return grams


def key_of(worker, workers, prefix="bad"):
    keys = [f"{prefix}{number}" for number in range(100)]
    return keys[Place(0, workers).owners(partitions_of(keys)).tolist().index(worker)]
