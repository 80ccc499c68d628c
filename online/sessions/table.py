"""The table of open sessions.

A session has a *lane* for each source that has written to it, and one lane where there are no sources. Order is
followed within a lane, because services that run side by side interleave by chance. Verdicts are for the session.
"""

from typing import NamedTuple

import numpy as np

from offbeat.online.batch import Column
from offbeat.online.jit import Array
from offbeat.online.sessions import clock
from offbeat.online.sessions.pauses import ENDING, EXPIRED, EXPIRED_ROWS, PAUSES
from offbeat.online.sessions.tally import RECENT, TALLY
from offbeat.online.sessions.timers import TIMER, rebuild_heap
from offbeat.online.slots import Slots
from offbeat.online.state import State
from offbeat.online.symbols import MAX_SYMBOLS
from offbeat.online.tables import clear, columns_of, dump_table, enlarged, fields, fill, load_table
from offbeat.online.tree.window import CURSOR

STRETCH = 100
"""A long session is judged this many events at a time."""
MAX_LANES = 64
"""A session's further sources share its newest lane."""
NO_LANE = 0
"""Lane 0 is never used. Its `next` heads the list of free lanes, and its `events` counts those ever given out."""
RELATED, HELD_FOR = 8, 4

SESSION = np.dtype(
    [
        ("events", "i8"),
        ("bits", "f8"),
        ("touched", "i8"),  # the number of its last event in the stream
        ("seen", "f8"),  # the stream clock at its last event
        ("time", "f8"),  # that event's own time, or NaN
        ("elapsed", "f8"),  # the sum of its known gaps
        ("since", "i8"),  # the window's next event number when the stretch began
        ("born", "i8"),  # how many stretches had begun before this one
        *TIMER,
        ("key", "u4"),  # a hash
        ("era", "i4"),  # the clock's era at its last event, or -1 if that was delayed
        ("first_lane", "i4"),
        ("lane", "i4"),  # of its last event
        ("stretch_bits", "f4"),
        ("peak", "f4"),  # the stretch's strongest evidence from any one score, for the calibration
        ("evidence", "f4"),  # the most that the stretch has had, once combined
        ("worst", "f4"),  # and the most in any stretch
        ("holds", "u1"),  # how many causes it is held for
        ("held_for", "u4", HELD_FOR),  # the hashes of the first few
        ("state", "u1"),  # see life.py
        ("lanes", "u1"),
        ("stretch", "u1"),  # events in this stretch
        ("since_alert", "u1"),  # events, up to 255
        ("whole", "?"),  # it came as one string
        ("keyless", "?"),  # it is one line with no key
        ("partial", "?"),  # its tallies do not go back to its start
        ("anomalous", "?"),  # in any stretch
        ("extreme", "?"),  # a step in this stretch was too far past the alarm to calibrate
        ("resumed", "?"),  # this stretch carries on a session that was ended too soon
        ("accepted", "?"),  # this stretch has had a cause that a person has accepted
        ("stopped", "?"),  # this wait has been counted as a stop
        ("overdue", "?"),  # this wait has been found too long, and dealt with
        ("silent", "?"),  # and people have been told, so they are to hear when it ends
        ("relateds", "u1"),
        ("related", "u2", RELATED),  # the symbols in the stretch's findings that were excused or held
    ],
    align=True,
)
LANE = np.dtype(
    [
        *CURSOR,
        ("next", "i4"),  # the session's next lane
        ("source", "u4"),  # a hash, or 0 for none
        ("place", "i8"),  # how many events the session had had before this lane's last
        ("elapsed", "f8"),  # the session's, at that event
        *TALLY,
        ("recent_bits", "u1", RECENT),  # in quarters
        ("recent_gaps", "f4", RECENT),
    ],
    align=True,
)
_LISTS = {"symbols": "kinds", "counts": "kinds", "recent": "events", "recent_bits": "events", "recent_gaps": "events"}
_LISTS |= {"related": "relateds", "held_for": "holds"}
"""The fields that are lists, each with the field that says how much of it is in use."""
_FIRST_ROWS = 256


class SessionArrays(NamedTuple):
    """The sessions and their clock, as kernels take them."""

    sessions: Array
    lanes: Array
    heap: Array
    clock: Array
    pauses: Array
    endings: Array
    expired: Array


class SessionTable:
    """Owns the arrays of the open sessions, and gives each key a row."""

    def __init__(self, most: int) -> None:
        self._most, self.slots = most, Slots()
        self.arrays = SessionArrays(
            np.zeros(0, SESSION),
            np.zeros(_FIRST_ROWS, LANE),
            np.zeros(1, np.int32),
            np.zeros(1, clock.CLOCK),
            np.zeros(1, PAUSES),
            np.zeros(MAX_SYMBOLS, ENDING),
            np.zeros(EXPIRED_ROWS, EXPIRED),
        )
        self.clock = self.arrays.clock[0]
        self.arrays.pauses["resolution"] = 1.0
        clock.restart(self.clock)

    def rows_for(self, keys: Column) -> Array:
        """A row for each of the column's values."""
        rows = self.slots.rows(keys)
        if (needed := len(self.slots.keys_by_row)) > len(self.arrays.sessions):
            size = self._size_for(needed)
            self.arrays = self.arrays._replace(
                sessions=enlarged(self.arrays.sessions, size), heap=enlarged(self.arrays.heap, size + 1)
            )
        return rows

    def grow_lanes(self) -> None:
        lanes = self.arrays.lanes
        self.arrays = self.arrays._replace(lanes=enlarged(lanes, self._size_for(2 * len(lanes))))

    def _size_for(self, needed: int) -> int:
        """Rows take no memory until they are used, but a copy does. So the last one is made long before the limit."""
        size = max(self._most, needed) * 9 // 8 + 64
        while size // 4 >= max(needed, _FIRST_ROWS):
            size //= 4
        return size

    def free(self, rows: Array) -> None:
        """Free those of the rows that hold no open session."""
        self.slots.free(list(set(rows[self.arrays.sessions["state"][rows] == 0].tolist())))

    def open_rows(self) -> Array:
        """The open sessions, stalest first."""
        sessions = self.arrays.sessions
        rows = np.flatnonzero(sessions["state"][: len(self.slots.keys_by_row)]).astype(np.int32)
        return rows[np.argsort(sessions["touched"][rows])]

    def lanes_of(self, rows: Array) -> Array:
        """The lanes of these sessions, session by session."""
        counts = self.arrays.sessions["lanes"][rows].astype(np.int64)
        lanes, places = np.empty(counts.sum(), np.int32), np.cumsum(counts) - counts
        current = self.arrays.sessions["first_lane"][rows]
        while len(current):
            lanes[places] = current
            current = self.arrays.lanes["next"][current]
            places, current = places[current != NO_LANE] + 1, current[current != NO_LANE]
        return lanes

    def open_lanes(self) -> Array:
        return self.lanes_of(self.open_rows())

    def copy_of(self, rows: Array) -> tuple[Array, Array]:
        """Some sessions and their lanes, as `replace` takes them: a session's `lane` counts from its own first."""
        sessions, lanes = self.arrays.sessions[rows], self.lanes_of(rows)
        sessions["lane"] = self._own_lanes(rows, lanes)
        return sessions, self.arrays.lanes[lanes]

    def _own_lanes(self, rows: Array, lanes: Array) -> Array:
        places = np.zeros(len(self.arrays.lanes), np.int32)
        places[lanes] = np.arange(len(lanes))
        own: Array = places[self.arrays.sessions["lane"][rows]] - places[self.arrays.sessions["first_lane"][rows]]
        return own

    def replace(self, keys: list[str], sessions: Array, lanes: Array) -> None:
        """Hold just these sessions, in this order. Their lanes are numbered from 1."""
        self._empty(keys, len(lanes))
        self.arrays.sessions[: len(keys)], self.arrays.lanes[1 : len(lanes) + 1] = sessions, lanes
        self._link()

    def _empty(self, keys: list[str], lanes: int) -> None:
        self.slots, size = Slots(keys), self._size_for(len(keys))
        self.arrays = self.arrays._replace(
            sessions=np.zeros(size, SESSION),
            lanes=np.zeros(self._size_for(lanes + 2), LANE),
            heap=np.zeros(size + 1, np.int32),
        )
        self.arrays.lanes["events"][NO_LANE] = lanes

    def _link(self) -> None:
        sessions, lanes = self.arrays.sessions[: len(self.slots)], self.arrays.lanes
        lasts, count = np.cumsum(sessions["lanes"], dtype=np.int64), int(lanes["events"][NO_LANE])
        sessions["first_lane"] = lasts - sessions["lanes"] + 1
        sessions["lane"] += sessions["first_lane"]
        lanes["next"][1 : count + 1] = np.arange(2, count + 2)
        lanes["next"][lasts] = NO_LANE
        rebuild_heap(self.arrays.heap, sessions)
        self.clock["rows"] = np.searchsorted(sessions["touched"], self.clock["heard"])

    def restart_clock(self) -> None:
        """Prepare for other input, whose times and keys have nothing to do with those so far."""
        clock.restart(self.clock)
        clear(self.arrays.expired)

    def dump(self) -> State:
        """Sessions are stored stalest first, and with nothing that depends on which rows they had."""
        rows = self.open_rows()
        lanes = self.lanes_of(rows)
        sessions = _dump_rows(self.arrays.sessions, rows, skip=("first_lane",))
        sessions |= {"lane": self._own_lanes(rows, lanes), "place": sessions["place"] > 0}
        sessions["due"] *= sessions["place"]
        return {
            "keys": [self.slots.keys_by_row[row] for row in rows.tolist()],
            "sessions": sessions,
            "lanes": _dump_rows(self.arrays.lanes, lanes, skip=("next",)),
            "clock": {name: column for name, column in columns_of(self.arrays.clock).items() if name != "rows"},
            "expired": dump_table(self.arrays.expired),
        }

    def load(self, state: State) -> None:
        count = len(state["lanes"]["events"])
        self._empty(state["keys"], count)
        _load_rows(self.arrays.sessions[: len(self.slots)], state["sessions"])
        _load_rows(self.arrays.lanes[1 : count + 1], state["lanes"])
        fill(self.arrays.clock, state["clock"])
        load_table(self.arrays.expired, state["expired"])
        self._link()

    def dump_pauses(self) -> State:
        return {"pauses": columns_of(self.arrays.pauses), "endings": dump_table(self.arrays.endings)}

    def load_pauses(self, state: State) -> None:
        clear(self.arrays.endings)
        fill(self.arrays.pauses, state["pauses"])
        load_table(self.arrays.endings, state["endings"])


def _dump_rows(array: Array, rows: Array, skip: tuple[str, ...]) -> State:
    """By column. Of a list, only the part that is in use is kept."""
    columns = {name: _narrow(view[rows]) for name, view in fields(array) if name not in (*_LISTS, *skip)}
    for name, view in fields(array):
        if name in _LISTS:
            mask = _in_use(view, columns[_LISTS[name]])
            columns[name] = view[rows, : mask.shape[1]][mask]
    return columns


def _load_rows(array: Array, columns: State) -> None:
    fill(array, {name: column for name, column in columns.items() if name not in _LISTS})
    for name, view in fields(array):
        if name in _LISTS and name in columns:
            mask = _in_use(view, columns[_LISTS[name]])
            view[:, : mask.shape[1]][mask] = columns[name]


def _narrow(column: Array) -> Array:
    """Integers in the smallest type that holds them, which halves the memory that a checkpoint needs."""
    if column.dtype.kind != "i" or not len(column):
        return column
    return column.astype(np.min_scalar_type(min(column.min(), -1 - column.max())))


def _in_use(lists: Array, used: Array) -> Array:
    """A mask of the items in use, no wider than the longest list."""
    mask: Array = np.arange(min(lists.shape[1], int(used.max(initial=0)))) < used[:, None]
    return mask
