"""Runs two throwaway members, so that the kernels of sharing are loaded before real events depend on them."""

from dataclasses import replace

from offbeat.online.batch import Batch, Column
from offbeat.online.settings import Settings
from offbeat.online.sharing.member import Member
from offbeat.online.sharing.partitions import Place
from offbeat.online.sharing.vocabulary import SharedVocabulary, VocabularyUpdate
from offbeat.online.symbols import Alphabet


def precompile_sharing() -> None:
    one, other = (Member(Settings(window=1000), SharedVocabulary(Alphabet()), Place(worker, 2)) for worker in range(2))
    batch = Batch.of(["a", "a"], ["open", "close"])
    for version, member in enumerate((other, one, one)):
        member.teach(VocabularyUpdate(1, list(batch.symbols.values)))
        member.feed(replace(batch, symbols=Column(member.vocabulary.names, batch.symbols.codes)))
        other.merge(member.share(version))
    other.roll_back(other.learned())
