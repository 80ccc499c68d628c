"""Divides the events of some windows among workers anew, so that each is in exactly one worker's window."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offbeat.online.jit import Array
from offbeat.online.sharing.grams import Grams, counts_from, graft, grams_of, leaves_for
from offbeat.online.state import State
from offbeat.online.tables import fill, from_columns
from offbeat.online.tree.counts import Counts
from offbeat.online.tree.trie import NODE, NONE
from offbeat.online.tree.window import EVENT, release_all

NOBODY = -1


class WindowSlice(NamedTuple):
    """Events over one tree's nodes, oldest first, and the worker that each goes to."""

    nodes: Array
    events: Array
    owners: Array
    contexts: Array = np.zeros(0, np.int32)
    """Where the sessions stand that move to the new tree."""


class Gathered(NamedTuple):
    """One worker's new tree, and where the events and sessions of each slice are in it."""

    counts: Counts
    contexts: list[Array]
    """For each slice, its contexts in the new tree, which holds them."""
    numbers: list[Array]
    """For each slice, its events' numbers in the new window, or -1."""


def remembered(tree: State) -> tuple[Array, Array]:
    """A stored tree's nodes, and its events: those of its long memory, as if they were the oldest, then its window."""
    rare = loose(tree["memory"][tree["memory"] != NONE], tree["events"]["time"][:1].sum())
    events = np.zeros(len(rare) + len(tree["events"]["leaf"]), EVENT)
    events[: len(rare)] = rare
    fill(events, tree["events"], slice(len(rare), None))
    return from_columns(tree["nodes"], NODE), events


def loose(leaves: Array, time: float) -> Array:
    """Learned events that belong to no session."""
    events = np.zeros(len(leaves), EVENT)
    events["leaf"], events["time"], events["learned"] = leaves, time, True
    return events


def as_events(nodes: Array, counts: Array, time: float) -> Array:
    """Events that would give these counts, shuffled so that a window forgets them evenly."""
    return loose(np.random.default_rng(0).permutation(leaves_for(nodes, counts)), time)


def first_of_session(events: Array) -> Array:
    """For each event, the first of its session's that is still among them."""
    here = np.arange(len(events))
    first = np.where(events["back"] <= here, here - events["back"], here)
    while (first != (further := first[first])).any():
        first = further
    return first


def gather(slices: Sequence[WindowSlice], worker: int, *, depth: int, memory: int) -> Gathered:
    """A tree whose window is just large enough for the worker's events. Those of the slices are evenly mixed."""
    taken = [np.flatnonzero(piece.owners == worker) for piece in slices]
    ages = np.concatenate([(rows + 1) / max(len(piece.events), 1) for piece, rows in zip(slices, taken, strict=True)])
    places = np.empty(len(ages), np.int64)
    places[np.argsort(ages, kind="stable")] = np.arange(len(ages))
    gathered = Gathered(Counts(depth, max(len(ages), 1), memory), [], [])
    gathered.counts.tree.head["next"] = len(ages)
    for piece, rows, new in zip(slices, taken, np.split(places, np.cumsum(list(map(len, taken)))), strict=False):
        numbers = np.full(len(piece.events), -1)
        numbers[rows] = new
        events = piece.events[rows]
        before = np.where(events["back"] <= rows, numbers[rows - np.minimum(events["back"], rows)], -1)
        events["back"] = np.where(before < 0, 0, new - before)
        events["leaf"], contexts = _move(gathered.counts, piece, events)
        gathered.counts.tree.window[new] = events
        gathered.contexts.append(contexts)
        gathered.numbers.append(numbers)
    return gathered


def _move(counts: Counts, piece: WindowSlice, events: Array) -> tuple[Array, Array]:
    learned = counts_from(piece.nodes, events["leaf"][events["learned"]])
    grams, rows = grams_of(piece.nodes, learned, events["leaf"], piece.contexts)
    grafted = graft(counts, grams)
    leaves, contexts = grafted.nodes[rows[events["leaf"]]], grafted.nodes[rows[piece.contexts]]
    for held in (leaves, contexts):
        counts.tree.nodes["holders"] += np.bincount(held, minlength=len(counts.tree.nodes))
    release_all(counts.tree, grafted.nodes[2:])
    return leaves, contexts


def grams_for(slices: Sequence[WindowSlice], worker: int, *, depth: int) -> Grams:
    """The counts that another worker has been given."""
    counts = Counts(depth, 1)
    for piece in slices:
        leaves = piece.events["leaf"][piece.events["learned"] & (piece.owners == worker)]
        if len(leaves):
            graft(counts, grams_of(piece.nodes, counts_from(piece.nodes, leaves))[0])
    return grams_of(counts.used(), counts.used()["count"])[0]
