"""Turns the state of format 1 into that of format 2.

Format 1 stored structured arrays, which carry their own field names. The numbers in this package are those of the two
formats, and so are written out here and not taken from the engine, which may change.
"""

import math

import numpy as np

from offbeat.online.state import State
from offbeat.storage.migrations.format_1 import alerting, baselines, sessions, workers
from offbeat.storage.migrations.format_1.columns import columns_of, table

_FORMAT = 2


def engine(old: State) -> State:
    """Convert the state of an engine or of a worker.

    The result's `migrated` section is for whoever holds the journal that follows it. An engine ignores it.
    """
    detector, desk = old["detector"], old["desk"]
    progress, clock = detector["progress"], detector["clock"][0]
    moment = {"now": float(clock["now"]), "events": progress["events"], "begun": progress["begun"]}
    if "bureau" in old:
        ledger, silent, section = workers.alerting_of(old)
    else:
        silent = sessions.resting(detector, alerting.awaited(desk))
        ledger, section = alerting.ledger(desk, moment, silent, lull=progress["lull"]), {}
    events, start, seconds, epoch = old["compactor"]["schedule"]
    new = {
        "format": _FORMAT,
        "migrated": {"format": 1} | section,
        "vocabulary": old["vocabulary"],
        "tree": _tree(detector["model"]["tree"]),
        "totals": _totals(old),
        "symbols": _folds(old["folds"]),
        "sources": [],
        "sessions": sessions.table_of(detector, silent),
        "lanes": sessions.signal_lanes(detector["sessions"]),
        "baselines": baselines.of_engine(detector),
        "counters": {"records": old["verdicts"], "rows": progress["events"], "evicted": old["evicted"]}
        | {"origin": old["source"]},
        "policy": alerting.policy(desk["policy"], moment["now"]),
        "mark": desk["mark"],
        "alerting": ledger,
        "compactor": {"model": old["compactor"]["model"], "in_use": old["compactor"]["consulted"]}
        | {"events": events, "start": start, "seconds": seconds, "epoch": epoch, "swaps": old["swaps"]},
        "classifier": old["classifier"],
    }
    return new | ({"member": workers.member(old)} if "bureau" in old else {})


def learned(old: State) -> State:
    """Convert a model version."""
    model = old["model"]
    kept = {"format": _FORMAT, "dfa": old["dfa"], "folds": old["folds"]}
    return kept | {"tree": _tree(model["tree"]), "baselines": baselines.of_model(model)}


def share(old: State) -> State:
    """Convert what one worker has sent to the others."""
    return {"format": _FORMAT} | workers.share(old)


def _tree(old: State) -> State:
    return old | {name: columns_of(old[name]) for name in ("head", "nodes", "events")}


def _totals(old: State) -> State:
    detector = old["detector"]
    progress, clock = detector["progress"], detector["clock"][0]
    # Where events have no times the clock stood still, and now it moves. So the rate of sessions is measured anew.
    now, begun = (float(clock["now"]), progress["begun"]) if math.isnan(clock["wall"]) else old["desk"]["origin"]
    return {name: progress[name] for name in ("learning", "events", "bits", "begun", "judged", "open")} | {
        "symbols": len(old["vocabulary"]["names"]),
        "judged_events": progress["events"] - int(detector["sessions"]["stretch"].sum()),
        "input_now": now,
        "input_begun": begun,
    }


def _folds(folds: list[list[int]]) -> State:
    sources, targets = np.array(folds, np.int64).reshape(-1, 2).T
    return {"folds": len(folds), "folded": table(sources, {"number": np.arange(len(folds)) + 1, "target": targets})}
