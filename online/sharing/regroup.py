"""Makes one worker of a new layout from the workers of the old. Their open sessions move with their partitions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offbeat.online.alerts.alerting import Ledger
from offbeat.online.jit import Array
from offbeat.online.sharing import repartition
from offbeat.online.sharing.member import Member
from offbeat.online.sharing.notes import StreamProgress
from offbeat.online.sharing.partitions import PARTITIONS, Place, partitions_of
from offbeat.online.sharing.repartition import NOBODY, WindowSlice
from offbeat.online.symbols import fold_table


class OldWorker(NamedTuple):
    """A worker of an earlier layout."""

    member: Member
    partitions: Array
    """Those of its partitions for which no newer state exists."""

    def owners(self, place: Place) -> Array:
        """For each partition, the new worker that gets it from here, or NOBODY."""
        owners = np.full(PARTITIONS, NOBODY)
        owners[self.partitions] = place.owners(self.partitions)
        return owners

    def leaves_rest_to(self, place: Place) -> bool:
        """What belongs to no partition, such as totals and unsent output, goes with the first."""
        return bool(self.owners(place)[self.member.place.partitions[0]] == place.worker)


class _Move(NamedTuple):
    window: WindowSlice
    keys: list[str]
    sessions: Array
    lanes: Array
    first: int
    """The number that the old window would have given the slice's first event."""


def base_of(olds: Sequence[OldWorker]) -> int:
    """The old worker whose baselines, clock and policy all new workers start from."""
    return max(range(len(olds)), key=lambda at: int(olds[at].member.detector.totals["events"]))


def regroup(member: Member, olds: Sequence[OldWorker]) -> None:
    """Fill a fresh `member`. The old workers must have the same vocabulary, and between them cover each partition."""
    place, detector, base = member.place, member.detector, olds[base_of(olds)].member
    state = base.state()
    member.restore(state | {"member": state["member"] | {"peers": []}})
    moves = [_move(old, place, base) for old in olds]
    slices = [move.window for move in moves]
    gathered = member.gather(slices, place.worker)
    for move, contexts, numbers in zip(moves, gathered.contexts, gathered.numbers, strict=True):
        _follow_events(move, contexts, numbers, int(gathered.counts.tree.head["next"][0]))
    detector.counts.restore(gathered.counts.state())
    detector.counts.resize(member.settings.window)
    member.peers.expect(slices, place, fold_table([]))
    _take_sessions(member, moves)
    _inherit(member, olds, base)
    detector.use_automaton(detector.automaton)


def _offset(old: Member, base: Member) -> float:
    """From one stream clock to the other. No session has waited longer for the move, by either clock or by the wall."""
    theirs, ours = old.detector.table.clock, base.detector.table.clock
    return float(ours["now"] - theirs["now"] + np.fmax(theirs["wall"] - ours["wall"], 0))


def _move(old: OldWorker, place: Place, base: Member) -> _Move:
    detector, owners = old.member.detector, old.owners(place)
    head, rows = detector.counts.tree.head[0], detector.table.open_rows()
    keys = [detector.table.slots.keys_by_row[row] for row in rows.tolist()]
    (sessions, lanes), homes = detector.table.copy_of(rows), partitions_of(keys)
    nodes, events = repartition.remembered(detector.counts.state())
    offset, first = _offset(old.member, base), int(head["next"]) - len(events)
    for column in (sessions["seen"], sessions["due"], events["time"]):
        column += offset

    # An open session's events stay with it, so that they can still be withdrawn. The rest are spread evenly.
    had, firsts = old.member.place.partitions, repartition.first_of_session(events)
    partitions = had[(np.arange(len(events)) * 0x9E3779B1 >> 16) % len(had)]
    held, lane_homes = lanes["last"] >= head["oldest"], np.repeat(homes, sessions["lanes"])
    partitions[firsts[lanes["last"][held] - first]] = lane_homes[held]
    lanes["last"][~held] = -1
    # After a rollback that this worker had not yet made, its events are of a model that the others have left.
    event_owners = owners[partitions[firsts]] if old.member.era == base.era else np.full(len(events), NOBODY)
    mine, lanes = np.flatnonzero(owners[homes] == place.worker), lanes[owners[lane_homes] == place.worker]
    window = WindowSlice(nodes, events, event_owners, lanes["context"].copy())
    return _Move(window, [keys[at] for at in mine.tolist()], sessions[mine], lanes, first)


def _follow_events(move: _Move, contexts: Array, numbers: Array, end: int) -> None:
    sessions, lanes, taken = move.sessions, move.lanes, np.flatnonzero(numbers >= 0)
    lanes["context"] = contexts
    held = lanes["last"] >= 0
    lanes["last"][held] = numbers[lanes["last"][held] - move.first]
    sessions["since"] = np.append(numbers[taken], end)[taken.searchsorted(sessions["since"] - move.first)]


def _take_sessions(member: Member, moves: Sequence[_Move]) -> None:
    detector, totals, clock = member.detector, member.detector.totals, member.detector.table.clock
    sessions, lanes = (np.concatenate([getattr(move, name) for move in moves]) for name in ("sessions", "lanes"))
    count = len(sessions)
    # Numbers that each old worker counted for itself become ranks, just below the new worker's own counts.
    totals["events"], totals["begun"] = max(totals["events"], count), max(totals["begun"], count)
    ranks = np.argsort(np.argsort(sessions["seen"], kind="stable")) - count
    sessions["touched"], sessions["era"] = totals["events"] + 1 + ranks, -1
    sessions["opened"] = sessions["born"] = totals["begun"] + ranks
    clock["voters"], clock["adrift"] = 0, True
    detector.replace_sessions([key for move in moves for key in move.keys], sessions, lanes)


def _inherit(member: Member, olds: Sequence[OldWorker], base: Member) -> None:
    place, detector, expired = member.place, member.detector, member.detector.table.arrays.expired
    for old in olds:
        theirs = old.member.detector.table.arrays.expired
        rows = np.flatnonzero((expired["key"] == 0) & (theirs["key"] != 0))
        expired[rows] = theirs[rows]
        expired["seen"][rows] += _offset(old.member, base)
        detector.source_names |= old.member.detector.source_names
    expired["end"] = -1

    leaving = [old.member for old in olds if old.leaves_rest_to(place)]
    reports, here = [old.status() for old in leaving], member.engine.status()
    member.inherited = {
        name: getattr(here, name) - sum(getattr(each, name) for each in reports) for name in member.inherited
    }
    detector.totals["bits"] = sum(each.bits for each in reports)
    detector.totals["cut"] = sum(each.cut_sessions for each in reports)
    detector.totals["unjudged"] = sum(each.warm_up_events for each in reports)
    member.engine.driver.evicted = sum(each.evicted_sessions for each in reports)
    member.vocabulary.overflowed = sum(each.overflowed for each in reports)
    member.unsent = [note for old in leaving for note in old.unsent]
    leader = next((old for old in leaving if old.place.leads), None)
    member.engine.alerting.ledger = leader.engine.alerting.ledger if leader else Ledger()
    member.reader.progress = leader.reader.progress if leader else StreamProgress()
    member.writer.last, member.writer.number = member.engine.rulings.moment(), 0
