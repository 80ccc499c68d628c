"""Converts what a worker holds beside its engine, and what it shares with the others."""

import msgpack

from offbeat.online.state import State
from offbeat.storage.migrations.format_1 import alerting, baselines, calibration, messages, sessions, timing
from offbeat.storage.migrations.format_1.baselines import with_presence
from offbeat.storage.migrations.format_1.columns import columns_of, table

_GRAMS, _GRAFT, _LOAN = ("parents", "symbols", "counts"), ("nodes", "counts"), ("weights", "seen", "age")


def alerting_of(old: State) -> tuple[State, set[str], State]:
    """Return the stream's ledger, this worker's silent keys, and what is needed to finish its upgrade.

    Only worker 0's ledger holds anything. A key that had spoken again was not reported until the next tick.
    """
    bureau, (_, number, watched) = old["bureau"], old["desk"]["branch"]
    now, _, events, begun, _, _ = bureau["totals"]["moment"]
    silent = sessions.resting(old["detector"], watched)
    moment, awaited = {"now": now, "events": events, "begun": begun}, bureau["totals"]["silent"]
    section = {"last_note": messages.last_number(number), "woken": [key for key in watched if key not in silent]}
    return alerting.ledger(bureau, moment, awaited, lull=bureau["lull"]), silent, section


def member(old: State) -> State:
    (now, time, _, begun, open_sessions, position), number, _ = old["desk"]["branch"]
    last = {"now": now, "time": time, "begun": begun, "open": open_sessions, "position": position}
    return {
        "peers": [_peer(*peer) for peer in old["peers"]],
        "writer": {"last": last | {"sessions_a_day": 0.0}, "number": messages.last_number(number)},
        "progress": _progress(old["bureau"]),
        "unsent": messages.notes(msgpack.unpackb(old["unsent"])),
        "era": old["era"],
        "inherited": old["inherited"],
    }


def _peer(worker: int, version: int, judged: int, graft: list[object], loan: list[object]) -> State:
    arrays = {"graft": dict(zip(_GRAFT, graft, strict=True))}
    arrays["loan"] = calibration.by_name(dict(zip(_LOAN, loan, strict=True)))
    return {"worker": worker, "version": version, "judged": judged} | arrays


def _progress(bureau: State) -> State:
    totals, (first_now, first_begun) = bureau["totals"], bureau["origin"]
    now, time, _, begun, _, position = totals["moment"]
    senders = {
        name: {"number": messages.last_number(each["number"]), "now": each["now"], "timed": each["timed"]}
        | {"quiet_since": None if each["quiet"] is None else now - each["quiet"]}
        for name, each in totals["senders"].items()
    }
    # Where events have no times the clock stood still, and now it moves. So the rate of sessions is measured anew.
    rate = {"begun": 0, "first_now": now} if time is None else {"begun": begun - first_begun, "first_now": first_now}
    moment = {"now": now, "time": time, "position": position}
    return moment | rate | {"senders": senders, "epoch": totals["epoch"], "lull": bureau["lull"]}


def share(old: State) -> State:
    norms = old["norms"]
    usage, prototypes, steps, waits = (
        table(norms[name][0], columns_of(norms[name][1])) for name in ("usage", "prototypes", "steps", "waits")
    )
    signals = {
        "composition": {"usage": with_presence(usage), "prototypes": prototypes, "ended": norms["ended"]},
        "recurrence": dict(zip(("rows", "usual"), norms["bursts"], strict=True)),
    }
    if timing.is_from_own_times(norms["waits"][1]):  # Else a share cannot say how to read them. The next brings them.
        signals["timing"] = {"steps": steps, "waits": waits}
    return {name: old[name] for name in ("era", "revision", "folds", "worker", "version", "depth", "judged")} | {
        "grams": dict(zip(_GRAMS, old["grams"], strict=True)),
        "calibration": calibration.by_name(old["tails"]),
        "signals": signals,
        "provisional": [],
        "usual": baselines.usual(norms["usual"]),
        "resolution": norms["resolution"],
    }
