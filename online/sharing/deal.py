"""Dealing the events of some windows out anew, so that each is in exactly one worker's window."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offbeat.online.jit import Array
from offbeat.online.sharing.grams import Grams, counts_from, graft, grams_of, leaves_for
from offbeat.online.tree.counts import Counts
from offbeat.online.tree.trie import NONE
from offbeat.online.tree.window import EVENT, release_all

NOBODY = -1


class Hand(NamedTuple):
    """Events over one tree's nodes, oldest first, and the worker that each goes to."""

    nodes: Array
    events: Array
    owners: Array
    contexts: Array = np.zeros(0, np.int32)
    """Where the sessions stand that move to the new tree."""


class Dealt(NamedTuple):
    counts: Counts
    contexts: list[Array]
    """For each hand, its contexts in the new tree, which holds them."""
    numbers: list[Array]
    """For each hand, its events' numbers in the new window, or -1."""


def remembered(tree: dict[str, Array]) -> Array:
    """The events in a stored tree: those of its long memory, as if they were the oldest, and then its window."""
    rare = loose(tree["memory"][tree["memory"] != NONE], tree["events"]["time"][:1].sum())
    events = np.empty(len(rare) + len(tree["events"]), EVENT)
    events[: len(rare)], events[len(rare) :] = rare, tree["events"]
    return events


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


def gather(hands: Sequence[Hand], worker: int, *, depth: int, memory: int) -> Dealt:
    """A tree whose window is just large enough for the worker's events. Those of the hands are evenly mixed."""
    taken = [np.flatnonzero(hand.owners == worker) for hand in hands]
    ages = np.concatenate([(rows + 1) / max(len(hand.events), 1) for hand, rows in zip(hands, taken, strict=True)])
    places = np.empty(len(ages), np.int64)
    places[np.argsort(ages, kind="stable")] = np.arange(len(ages))
    dealt = Dealt(Counts(depth, max(len(ages), 1), memory), [], [])
    dealt.counts.tree.head["next"] = len(ages)
    for hand, rows, new in zip(hands, taken, np.split(places, np.cumsum(list(map(len, taken)))), strict=False):
        numbers = np.full(len(hand.events), -1)
        numbers[rows] = new
        events = hand.events[rows]
        before = np.where(events["back"] <= rows, numbers[rows - np.minimum(events["back"], rows)], -1)
        events["back"] = np.where(before < 0, 0, new - before)
        events["leaf"], contexts = _move(dealt.counts, hand, events)
        dealt.counts.tree.window[new] = events
        dealt.contexts.append(contexts)
        dealt.numbers.append(numbers)
    return dealt


def _move(counts: Counts, hand: Hand, events: Array) -> tuple[Array, Array]:
    learned = counts_from(hand.nodes, events["leaf"][events["learned"]])
    grams, rows = grams_of(hand.nodes, learned, events["leaf"], hand.contexts)
    grafted = graft(counts, grams)
    leaves, contexts = grafted.nodes[rows[events["leaf"]]], grafted.nodes[rows[hand.contexts]]
    for held in (leaves, contexts):
        counts.tree.nodes["holders"] += np.bincount(held, minlength=len(counts.tree.nodes))
    release_all(counts.tree, grafted.nodes[2:])
    return leaves, contexts


def grams_for(hands: Sequence[Hand], worker: int, *, depth: int) -> Grams:
    """The counts that another worker has been dealt."""
    counts = Counts(depth, 1)
    for hand in hands:
        leaves = hand.events["leaf"][hand.events["learned"] & (hand.owners == worker)]
        if len(leaves):
            graft(counts, grams_of(hand.nodes, counts_from(hand.nodes, leaves))[0])
    return grams_of(counts.used(), counts.used()["count"])[0]
