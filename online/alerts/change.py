"""The change test: is something happening much more often than it usually does?

It is ALERGIA's comparison of two shares, made sequential in the manner of Page's CUSUM. Each *trial* is a chance for
the thing to happen, and a *hit* is a trial in which it does. The evidence is the log-likelihood ratio, in bits, of odds
16 times the usual against the usual, over the *run* of trials since it was last zero. So a run survives only while the
share is several times the usual one, and a small change never adds up to much, however long it lasts. By chance, a run
reaches `b` bits about once in `2 ** (b - HIT_BITS)` runs.

Shifts, recurrences, relapses, widespread changes and incidents all use this one test. Its functions are plain Python,
and kernels use the compiled forms at the end.
"""

import math

import numpy as np
from msgspec import Struct

from offbeat.online.jit import Record, hot

_ODDS = 16
HIT_BITS = math.log2(_ODDS)
MOST_BITS = 200.0
"""Evidence stops here, so that it falls back soon after a long change is over."""
_LATELY = 1000
"""The share of a run is over about this many of its latest hits."""

RUN = np.dtype(
    [
        ("last", "f8"),  # the number of the trial that was its last hit
        ("began", "f8"),  # the stream clock at its first hit
        ("bits", "f4"),
        ("peak", "f4"),
        ("usual", "f4"),  # the share that it is compared with, as that was when it began
        ("cost", "f4"),  # the bits that each trial takes away
        ("hits", "f4"),
        ("trials", "f4"),
    ],
    align=True,
)


class HitRun(Struct):
    """A run with the fields of RUN, for use outside kernels."""

    last: float = 0.0
    began: float = 0.0
    bits: float = 0.0
    peak: float = 0.0
    usual: float = 0.0
    cost: float = 0.0
    hits: float = 0.0
    trials: float = 0.0

    @property
    def share(self) -> float:
        return self.hits / max(self.trials, 1)


def bits_at(run: Record, trial: float) -> float:
    """The evidence that is left just before this trial. At 0 or less, the run is over."""
    return float(run.bits - run.cost * max(trial - run.last - 1, 0))


def add_hit(run: Record, trial: float, usual: float, now: float) -> None:
    """Count a hit. If the run was over, a new one begins, to be compared with `usual`."""
    misses = max(trial - run.last - 1, 0)
    bits = run.bits - run.cost * misses
    if bits <= 0:
        bits = misses = run.hits = run.trials = run.peak = 0.0
        run.began, run.usual, run.cost = now, usual, math.log2(1 + (_ODDS - 1) * usual)
    elif run.hits >= _LATELY:
        run.hits, run.trials = run.hits / 2, run.trials / 2
    run.bits = min(bits + HIT_BITS - run.cost, MOST_BITS)
    run.peak, run.last = max(run.peak, run.bits), trial
    run.hits += 1
    run.trials += misses + 1


def bits_needed(runs_a_day: float, allowed_a_day: float) -> float:
    """The evidence that chance reaches only as often as is allowed."""
    return HIT_BITS + math.log2(max(runs_a_day, 1e-9) / allowed_a_day)


run_bits_at, run_add_hit, run_bits_needed = hot(bits_at), hot(add_hit), hot(bits_needed)
