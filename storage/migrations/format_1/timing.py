"""Converts the usual gaps of steps and waits, and the pauses within sessions.

Format 1 learned log(gap + 10) from arrival times, and log(gap + resolution) from events' own. Format 2 learns the
second from both. Nothing that format 1 stored says which it had, except a clock that was still running.
"""

import math

import numpy as np

from offbeat.online.state import State
from offbeat.storage.migrations.format_1.columns import Values, sparse_table, table

_IN_TRANSIT = 10.0
_LEAST = math.log(_IN_TRANSIT) - 1e-4
"""No range that was learned from arrival times reaches below this."""
_LOG_GAPS = ("gap.mean", "gap.high", "gap.low", "gap.next_high", "gap.next_low")
_COMMON_ONE_IN = 10


def tables(model: State, clock: Values | None) -> State:
    """Return the timing signal's tables. A model version has no clock."""
    new = {name: sparse_table(model["norms"][name]) for name in ("steps", "waits")}
    if clock is not None and not math.isnan(clock["wall"][0]):
        arrival = not clock["voters"][0]
    else:
        arrival = _fits_arrival_times(model)
    for columns in (each["columns"] for each in new.values() if arrival):
        rows = columns["gap.low"] >= _LEAST  # The others are from a file with times, which the stream was trained on.
        resolution = 1.0 if clock is None else clock["resolution"][0]
        for name in _LOG_GAPS:
            columns[name][rows] = np.log(np.maximum(np.exp(columns[name][rows]) - _IN_TRANSIT, 0) + resolution)
    return new


def is_from_own_times(waits: Values) -> bool:
    """Return whether some of these waits cannot have been learned from arrival times."""
    return bool((waits["gap"]["low"][waits["gap"]["seen"] > 0] < _LEAST).any())


def _fits_arrival_times(model: State) -> bool:
    """Compare the learned means with the gaps in the window, whose events have the stream clock's times."""
    waits, tree = model["norms"]["waits"], model["tree"]
    events = tree["events"]
    later = np.flatnonzero((events["back"] > 0) & (events["back"] <= np.arange(len(events))) & events["learned"])
    later = later[tree["nodes"]["symbol"][events["leaf"][later]] >= 0]
    earlier = events[later - events["back"][later]]
    means = np.full(int(tree["nodes"]["symbol"].max(initial=0)) + 1, np.nan)
    known = (waits["values"]["gap"]["seen"] > 0) & (waits["rows"] < len(means))
    means[waits["rows"][known]] = waits["values"]["gap"]["mean"][known]
    learned, gaps = means[tree["nodes"]["symbol"][earlier["leaf"]]], events["time"][later] - earlier["time"]
    errors = [abs(np.nansum(np.log(np.maximum(gaps, 0) + added) - learned)) for added in (_IN_TRANSIT, 1.0)]
    return not is_from_own_times(waits["values"]) and bool(errors[0] < errors[1])


def pauses(tree: State, clock: Values | None) -> State:
    """Return the pauses, and how often sessions have gone on after each symbol.

    Format 1 did not count where they stop. A rollback to a version without a clock keeps the pauses, as it did.
    """
    nodes = tree["nodes"]
    pairs = nodes[(nodes["length"] == 2) & (nodes["count"] > 0) & (nodes["symbol"] >= 0)]
    before = nodes["symbol"][pairs["parent"]]
    continued = np.bincount(before[before >= 0], pairs["count"][before >= 0])
    endings = table(np.arange(len(continued)), {"continued": continued})
    if clock is None:
        return {"pauses": {}, "endings": endings}
    gaps = clock["gaps"][0]
    common = np.argmax(gaps.sum() - np.cumsum(gaps) <= gaps.sum() / _COMMON_ONE_IN)
    columns = {"histogram": "gaps", "seen": "gaps_seen", "long": "long_gap", "resolution": "resolution"}
    kept = {name: clock[old].copy() for name, old in columns.items()}
    return {"pauses": kept | {"common": np.array([2 ** ((common + 1) / 2) * gaps.any()])}, "endings": endings}
