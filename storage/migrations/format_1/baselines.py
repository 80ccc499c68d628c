"""Converts what was learned beside the tree. The shift signal is new, gets no section, and warms up alone."""

import math

import numpy as np

from offbeat.online.state import State
from offbeat.storage.migrations.format_1 import calibration, timing
from offbeat.storage.migrations.format_1.columns import Values, sparse_table, table

_ODDS = 16
_RELAPSE_ROWS, _RELAPSE_SHARE = 1 << 12, 1 / 512
"""Format 1 did not keep the usual share of a relapse. This is the most that it could be."""


def of_engine(detector: State) -> State:
    return _baselines(detector["model"], detector["clock"], detector["progress"]["elsewhere"])


def of_model(model: State) -> State:
    return _baselines(model, None, None)


def usual(old: State) -> State:
    """Convert the totals that are learned. Every session had one lane."""
    kept = {name: old[name] for name in ("ended", "length", "stretches", "longest") if name in old}
    return kept | {"lanes": float(old["stretches"] > 0), "surprise": old["oddity"], "discoveries": 0.0}


def _baselines(model: State, clock: Values | None, elsewhere: int | None) -> State:
    norms, first = model["norms"], np.zeros(1, np.int64)
    of_steps, of_tallies = _relapses(norms["relapses"])
    signals = {
        "order": {"usual": table(first, {"oddity": np.array([model["usual"]["oddity"]])}), "relapses": of_steps},
        "recurrence": {"symbols": _recurrences(norms["bursts"], model["tree"]["nodes"], elsewhere)},
        "composition": {
            "usage": with_presence(sparse_table(norms["usage"])),
            "prototypes": sparse_table(norms["prototypes"]),
            "relapses": of_tallies,
        },
        "timing": timing.tables(model, clock),
        "automaton": {"usual": table(first, {"ended": np.array([model["usual"]["automaton_ends"]])})},
    }
    return {
        "usual": usual(model["usual"]),
        "pauses": timing.pauses(model["tree"], clock),
        "provisional": [],
        "calibration": calibration.of_tails(norms["tails"]),
        "signals": {name: {"version": 1, "tables": tables} for name, tables in signals.items()},
    }


def _recurrences(bursts: State, nodes: Values, elsewhere: int | None) -> State:
    """A burst's heat is the evidence of a run. It counted other workers' events too, and in a version it is over."""
    rows, old = bursts["rows"], bursts["values"]
    singles = nodes[(nodes["length"] == 1) & (nodes["symbol"] >= 0) & (nodes["count"] > 0)]
    counts = np.bincount(singles["symbol"], singles["count"], rows.max(initial=0) + 1)
    share = np.maximum(counts[rows], 1) / max(nodes["total"][0], 1)
    run = {"last": old["last"] - (elsewhere or 0), "bits": old["heat"] * (elsewhere is not None)}
    run |= {"hits": old["sessions"], "trials": old["sessions"], "usual": share}
    run |= {"cost": np.log2(1 + (_ODDS - 1) * share)}
    kept = {"returned": old["returned"] > 0, "reached": old["reached"], "usual": old["usual"]}
    return table(rows, kept | {f"run.{name}": column for name, column in run.items()})


def _relapses(relapses: State) -> tuple[State, State]:
    """One table held both steps, by a pair of symbols, and tallies, by a hash. Each signal has its own now."""
    old = relapses["values"]
    is_step = (old["key"] >= 0) & (old["key"] < 1 << 32)
    before, symbol = np.divmod(old["key"] + 1, 1 << 16)
    keys = np.where(is_step, (before + 2) << 20 | symbol, old["key"])
    rows = (keys * 0x2545F4914F6CDD1D >> 40) & (_RELAPSE_ROWS - 1)
    columns = {"key": keys, "born": old["born"], "new": old["new"], "run.last": old["last"], "run.bits": old["heat"]}
    columns["run.cost"] = np.full(len(old), math.log2(1 + (_ODDS - 1) * _RELAPSE_SHARE))
    steps, tallies = (
        table(rows[some], {name: column[some] for name, column in columns.items()}) for some in (is_step, ~is_step)
    )
    return steps, tallies


def with_presence(usage: State) -> State:
    """Format 1 weighed a symbol's absence like any other difference in its count."""
    return usage | {"columns": usage["columns"] | {"presence": usage["columns"]["weight"]}}
