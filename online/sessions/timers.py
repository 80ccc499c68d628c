"""When each open session next needs looking at: a binary heap of session rows.

A session's `due` may be too early, as an event does not push it back. Whoever pops it works out the real time.
Ties go by `opened`, so the order never depends on which row a session was given.
"""

import numpy as np

from offbeat.online.jit import Array, Record, hot, step

TIMER = [("due", "f8"), ("opened", "i8"), ("place", "i4")]
"""Fields of a session. `place` counts from 1, and 0 means no timer. The heap's item 0 is its size."""


@hot
def _sooner(one: Record, other: Record) -> bool:
    return bool(one.due < other.due or (one.due == other.due and one.opened < other.opened))


@step
def set_timer(heap: Array, sessions: Array, row: int, due: float) -> None:
    session = sessions[row]
    session.due = due
    if session.place == 0:
        heap[0] += 1
        session.place = heap[0]
    place = session.place
    while place > 1 and _sooner(session, sessions[heap[place >> 1]]):
        place = _pull(heap, sessions, place >> 1, place)
    while 2 * place <= heap[0]:
        below = 2 * place
        if below < heap[0] and _sooner(sessions[heap[below + 1]], sessions[heap[below]]):
            below += 1
        if not _sooner(sessions[heap[below]], session):
            break
        place = _pull(heap, sessions, below, place)
    heap[place], session.place = row, place


@hot
def _pull(heap: Array, sessions: Array, source: int, place: int) -> int:
    heap[place] = heap[source]
    sessions[heap[place]].place = place
    return source


@step
def clear_timer(heap: Array, sessions: Array, row: int) -> None:
    place, last = sessions[row].place, heap[heap[0]]
    if place:
        heap[0] -= 1
        sessions[row].place = 0
        if last != row:
            sessions[last].place = place
            set_timer(heap, sessions, last, sessions[last].due)


def rebuild_heap(heap: Array, sessions: Array) -> None:
    """Put every session whose `place` is not 0 into an empty heap. A sorted list is a heap."""
    timed = np.flatnonzero(sessions["place"])
    timed = timed[np.lexsort((sessions["opened"][timed], sessions["due"][timed]))]
    heap[0], heap[1 : len(timed) + 1], sessions["place"][timed] = len(timed), timed, np.arange(1, len(timed) + 1)
