"""Converts the policy, the open incidents and the counters of ids. Causes are hashed as they were."""

import math
from collections.abc import Collection

from offbeat.online.state import State

_SILENCE, _VARIOUS = "silence", "various"
_ONE_CAUSE, _ALL_CAUSES = 0.034, 0.1
_HIT_BITS, _MOST_BITS, _LATELY = 4.0, 200.0, 16
_QUIET_SECONDS = 300.0


def policy(old: State, now: float) -> State:
    positions = old["trail"]["positions"] if old["trail"] else []
    return {
        "causes": {name: _history(name, cause, old["surge"], now) for name, cause in old["causes"].items()},
        "run": _run(positions, _ALL_CAUSES, now),
        "lately": positions[-_LATELY:],
        "accepted": old["accepted"],
        "mutes": old["mutes"],
    }


def _history(name: str, old: State, surge: State | None, now: float) -> State:
    run = _run(old["trail"]["positions"], _ONE_CAUSE, now)
    if surge and run and surge["causes"].get(name, 0) > run["hits"]:  # It keeps the time for which it has lasted.
        hits = surge["causes"][name]
        run |= {"began": surge["now"], "hits": hits, "trials": run["trials"] * hits / run["hits"]}
    kept = {field: old[field] for field in ("first", "count", "calibrates_from")}
    return kept | {"run": run, "adopted_until": old["excused_until"]}


def _run(positions: list[float], usual: float, now: float) -> State:
    """Put the positions of the latest findings through the change test."""
    cost = math.log2(1 + (2**_HIT_BITS - 1) * usual)
    last = bits = peak = hits = trials = 0.0
    for position in positions:
        misses = max(position - last - 1, 0)
        if (bits := bits - cost * misses) <= 0:
            bits = peak = hits = trials = misses = 0.0
        bits = min(bits + _HIT_BITS - cost, _MOST_BITS)
        last, peak, hits, trials = position, max(peak, bits), hits + 1, trials + misses + 1
    run = {"last": last, "began": now, "bits": bits, "peak": peak, "usual": usual, "cost": cost}
    return run | {"hits": hits, "trials": trials} if positions else {}


def awaited(desk: State) -> list[str]:
    """Return the keys that would keep an incident open if they were silent."""
    return [key for case in desk["incidents"]["cases"] if _SILENCE in case["groups"] for key in case["record"]["keys"]]


def ledger(desk: State, moment: State, silent: Collection[str], *, lull: bool) -> State:
    """`moment` has the stream's `now`, `events` and `begun`."""
    incidents = desk["incidents"]
    return {
        "alerts": desk["alerts"],
        "incidents": incidents["opened"],
        "drifts": desk["drifts"],
        "open": [_incident(case, moment, silent, lull) for case in incidents["cases"]],
        "causes": dict.fromkeys(desk["policy"]["causes"]),
        "last_extreme": incidents["last_extreme"] if math.isfinite(incidents["last_extreme"]) else None,
    }


def _incident(case: State, moment: State, silent: Collection[str], lull: bool) -> State:
    record, groups, (deadline, event) = case["record"], case["groups"], case["deadline"]
    keys, of_silence = record["keys"], _SILENCE in groups
    if math.isinf(deadline):  # Events had no times, and now each session counts as a second.
        sessions = (event - moment["events"]) * moment["begun"] / max(moment["events"], 1)
        deadline = moment["now"] + max(sessions, _QUIET_SECONDS)
    causes = dict.fromkeys([record["cause"], *(group for group in groups if group not in (_SILENCE, _VARIOUS))])
    return {
        "record": record | {"key_count": len(keys), "causes": list(causes)},
        "groups": groups,
        "apart": dict.fromkeys(groups, record["summary"]),
        "began": case["first"][0],
        "opened": case["first"][0],
        "slow": record["kind"] in ("timing", _SILENCE),
        "last": case["last"][0],
        "findings": max(record["alerts"], 1),
        "deadline": deadline,
        "keys": {key: [-1, record["cause"], True] for key in keys},
        "silent": dict.fromkeys(key for key in keys if of_silence and key in silent),
        "lull": lull and of_silence,
        "changed": moment["now"] if record["alerts"] > case["told"] else None,
        "told": [case["told"], ""],
    }
