"""Converts the open sessions, each into a session with one lane, and their clock."""

from collections.abc import Collection
from zlib import crc32

import numpy as np

from offbeat.online.state import State
from offbeat.storage.migrations.format_1.columns import Values, sparse_table

_NORMAL, _HELD, _ALERTED, _REPEATED = range(1, 5)
_RELATED, _VOTERS = 8, 16
_SESSION = (
    *("events", "bits", "touched", "seen", "time", "since", "born", "due", "opened", "era"),
    *("stretch_bits", "peak", "evidence", "worst", "stretch", "whole", "partial", "anomalous"),
)
_LANE = ("last", "context", "events", "kinds", "symbols", "counts", "recent", "recent_bits", "recent_gaps")
"""These columns keep their names and their meaning."""


def resting(detector: State, keys: Collection[str]) -> set[str]:
    """Return those of the keys whose sessions are in a wait that was found too long."""
    return {detector["keys"][row] for row in np.flatnonzero(detector["sessions"]["resting"])} & set(keys)


def table_of(detector: State, silent: set[str]) -> State:
    """People are to hear when one of the `silent` keys speaks again."""
    keys, old = detector["keys"], detector["sessions"]
    kinds, hashes = old["kinds"].astype(np.int64), old["key"].copy()
    firsts = np.cumsum(kinds) - kinds  # The tallies are stored one after the other.
    for row in np.flatnonzero(hashes == 0).tolist():  # Only sessions with times had one.
        hashes[row] = crc32(keys[row].encode("utf-8", "replace"), 1)
    # An excused stretch was learned whatever it did. Now it is excused in whatever concerns its symbols.
    relateds = np.minimum(kinds, _RELATED) * old["excused"]
    related = np.arange(kinds.sum()) - np.repeat(firsts, kinds) < np.repeat(relateds, kinds)
    suspect = np.where(old["held"], _HELD, np.where(old["repeat"], _REPEATED, _ALERTED))
    sessions = {name: old[name] for name in _SESSION} | {
        "key": hashes,
        "place": old["place"] > 0,
        "lanes": np.ones(len(keys), np.uint8),
        "state": np.where(old["suspect"], suspect, _NORMAL),
        "since_alert": old["calm"],
        "resumed": old["excused"] & old["partial"],
        "stopped": old["resting"],
        "overdue": old["resting"],
        "silent": np.array([key in silent for key in keys], np.bool_),
        "relateds": relateds,
        "related": old["symbols"][related],
    }
    expired = sparse_table(detector["expired"])
    # Neither their last symbols nor their ends were kept. The last row of a table by symbol is all but never used.
    expired["columns"] |= {name: np.full(len(expired["rows"]), -1) for name in ("symbol", "end")}
    return {
        "keys": keys,
        "sessions": sessions,
        "lanes": {name: old[name] for name in _LANE} | {"place": np.maximum(old["events"].astype(np.int64) - 1, 0)},
        "clock": _clock(detector["clock"], detector["progress"]),
        "expired": expired,
    }


def signal_lanes(old: State) -> State:
    """Return what the signals know of each lane."""
    states = old["state"].astype(np.int32) + 1
    return {"order": {"lanes": {"run": old["run"]}}, "automaton": {"lanes": {"state": states}}}


def _clock(old: Values, progress: State) -> State:
    kept = ("now", "wall", "ticked", "era", "adrift", "voters", "last_event", "lulls")
    voters = {
        name: np.pad(old[name], ((0, 0), (0, _VOTERS - old[name].shape[1]))) for name in ("keys", "heard", "times")
    }
    new = {"latest": old["wall"], "agreed": np.array([progress["events"]]), "in_lull": np.array([progress["lull"]])}
    return {name: old[name].copy() for name in kept} | voters | new
