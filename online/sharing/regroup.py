"""Making one worker of a new layout from the workers of the old: their open sessions move with their partitions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offbeat.online.detect.layout import SESSION
from offbeat.online.jit import Array
from offbeat.online.sharing import deal
from offbeat.online.sharing.agreed import fold_table
from offbeat.online.sharing.deal import Hand
from offbeat.online.sharing.member import Member
from offbeat.online.sharing.partitions import PARTITIONS, Place, partitions_of
from offbeat.online.slots import Slots


class Source(NamedTuple):
    member: Member
    partitions: Array
    """Those of its partitions for which no newer state exists."""

    def owners(self, place: Place) -> Array:
        """For each partition, the new worker that gets it from here, or NOBODY."""
        owners = np.full(PARTITIONS, deal.NOBODY)
        owners[self.partitions] = place.owners(self.partitions)
        return owners

    def leaves_rest_to(self, place: Place) -> bool:
        """What belongs to no partition, such as totals and unsent output, goes with the first."""
        return bool(self.owners(place)[self.member.place.partitions[0]] == place.worker)


class _Move(NamedTuple):
    hand: Hand
    keys: list[str]
    sessions: Array
    first: int
    """The number that the old window would have given the hand's first event."""


def base_of(sources: Sequence[Source]) -> int:
    """The source whose norms, clock and policy all new workers start from."""
    return max(range(len(sources)), key=lambda at: int(sources[at].member.detector.head["events"]))


def regroup(member: Member, sources: Sequence[Source]) -> None:
    """Fill a fresh `member`. The sources must have learned the same lessons, and between them cover each partition."""
    place, detector, base = member.place, member.detector, sources[base_of(sources)].member
    member.restore(base.state() | {"peers": []})
    moves = [_move(source, place, base) for source in sources]
    hands = [move.hand for move in moves]
    dealt = member._gather(hands, place.worker)
    for move, contexts, numbers in zip(moves, dealt.contexts, dealt.numbers, strict=True):
        _follow_events(move, contexts, numbers, int(dealt.counts.tree.head["next"][0]))
    detector.counts.restore(dealt.counts.state())
    detector.counts.resize(member.settings.window)
    member.expect_peers(hands, fold_table([]))
    _seat(member, moves)
    _inherit(member, sources, base)
    detector.consult(detector.automaton)


def _shift(source: Member, base: Member) -> float:
    """From one stream clock to the other. No session has waited longer for the move, by either clock or by the wall."""
    old, new = source.detector.clock, base.detector.clock
    return float(new["now"] - old["now"] + np.fmax(old["wall"] - new["wall"], 0))


def _move(source: Source, place: Place, base: Member) -> _Move:
    detector, owners = source.member.detector, source.owners(place)
    tree, rows = detector.counts.state(), detector.open_rows()
    keys = [detector.slots.keys_by_row[row] for row in rows.tolist()]
    sessions, homes, events = detector.watch.sessions[rows], partitions_of(keys), deal.remembered(tree)
    shift, first = _shift(source.member, base), int(tree["head"]["next"][0]) - len(events)
    for column in (sessions["seen"], sessions["due"], events["time"]):
        column += shift

    # An open session's events stay with it, so that they can still be withdrawn. The rest are spread evenly.
    had, firsts = source.member.place.partitions, deal.first_of_session(events)
    partitions = had[(np.arange(len(events)) * 0x9E3779B1 >> 16) % len(had)]
    held = sessions["last"] >= tree["head"]["oldest"][0]
    partitions[firsts[sessions["last"][held] - first]] = homes[held]
    sessions["last"][~held] = -1
    if source.member.era != base.era:
        owners_of_events = np.full(len(events), deal.NOBODY)  # They are of a model that the others have left.
    else:
        owners_of_events = owners[partitions[firsts]]
    mine = np.flatnonzero(owners[homes] == place.worker)
    hand = Hand(tree["nodes"], events, owners_of_events, sessions["context"][mine])
    return _Move(hand, [keys[at] for at in mine.tolist()], sessions[mine], first)


def _follow_events(move: _Move, contexts: Array, numbers: Array, end: int) -> None:
    sessions, taken = move.sessions, np.flatnonzero(numbers >= 0)
    sessions["context"] = contexts
    held = sessions["last"] >= 0
    sessions["last"][held] = numbers[sessions["last"][held] - move.first]
    sessions["since"] = np.append(numbers[taken], end)[taken.searchsorted(sessions["since"] - move.first)]


def _seat(member: Member, moves: Sequence[_Move]) -> None:
    detector, head, clock = member.detector, member.detector.head, member.detector.clock
    detector.slots = Slots([key for move in moves for key in move.keys])
    count = len(detector.slots)
    sessions = np.zeros(count + 1, SESSION)
    np.concatenate([move.sessions for move in moves], out=sessions[:count])
    heap = np.zeros(count + 2, np.int32)
    detector.watch = detector.watch._replace(sessions=sessions, heap=heap)
    sessions = sessions[:count]

    # Numbers that each old worker counted for itself become ranks, just below the new worker's own counts.
    head["open"], head["events"], head["begun"] = count, max(head["events"], count), max(head["begun"], count)
    ranks = np.argsort(np.argsort(sessions["seen"], kind="stable")) - count
    sessions["touched"], sessions["era"] = head["events"] + 1 + ranks, -1
    sessions["opened"] = sessions["born"] = head["begun"] + ranks
    timed = np.flatnonzero(sessions["place"])
    timed = timed[np.lexsort((sessions["opened"][timed], sessions["due"][timed]))]
    heap[0], heap[1 : len(timed) + 1], sessions["place"][timed] = len(timed), timed, np.arange(1, len(timed) + 1)
    clock["voters"], clock["rows"], clock["adrift"] = 0, 0, True


def _inherit(member: Member, sources: Sequence[Source], base: Member) -> None:
    place, head, expired = member.place, member.detector.head, member.detector.watch.expired
    for source in sources:
        theirs = source.member.detector.watch.expired
        rows = np.flatnonzero((expired["key"] == 0) & (theirs["key"] != 0))
        expired["key"][rows], expired["seen"][rows] = (
            theirs["key"][rows],
            theirs["seen"][rows] + _shift(source.member, base),
        )

    olds = [source.member for source in sources if source.leaves_rest_to(place)]
    reports, member.inherited = [old.status() for old in olds], {"events": 0, "sessions": 0}
    here = member.status()
    member.inherited = {
        name: getattr(here, name) - sum(getattr(each, name) for each in reports) for name in member.inherited
    }
    head["bits"] = sum(each.bits for each in reports)
    member._driver.evicted = sum(each.evicted_sessions for each in reports)
    member.vocabulary.overflowed = sum(each.overflowed for each in reports)
    member.unsent = [note for old in olds for note in old.unsent]
    member.bureau = next((old.bureau for old in olds if old.place.leads), type(member.bureau)(member.settings))

    silent = [key for source in sources for key in source.member.branch.silent]
    owners = place.owners(partitions_of(silent)).tolist()
    member.branch.silent = dict.fromkeys(
        key for key, owner in zip(silent, owners, strict=True) if owner == place.worker
    )
    member.branch.last, member.branch.number = member.branch.moment(), 0
