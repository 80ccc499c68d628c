"""Keeps the usual share of each *outcome* in each *context*, and puts it to the change test as the counts come.

Sessions are not independent: a hiccup hits all of them for a while. So a raised share is reported only once it has
outlasted the stream's usual episodes. The kernels take a signal's own arrays, which must include `TABLES`.
"""

import math

import numpy as np

from offbeat.online.alerts.change import HIT_BITS, RUN, run_add_hit, run_bits_at, run_bits_needed
from offbeat.online.jit import Array, Record, hot, step
from offbeat.online.sessions.clock import DAY
from offbeat.online.signals.base import Own, SignalTable
from offbeat.online.signals.step import stream_rate

_ENOUGH = 20
"""A context is tested once it has had this many trials."""
_MEMORY = 20_000
"""A context's counts are halved at this many trials."""
_NEARLY_ALWAYS = 0.9
"""An outcome with a larger share than this has no room to rise, and is not tested."""
_LEAST_USUAL = 0.01
"""With this as the least usual share, a shift is to 5% or more. What is rarer is left to the sessions' alerts."""
_FEWEST_BITS = 4 * HIT_BITS
"""However quiet the stream, a shift takes at least four hits."""
_NEAR_PEAK = 2 * HIT_BITS
"""A shift is still going on while its evidence is within this of its peak."""
_SHORTEST, _LONGEST = 10.0, 900.0
"""The least and the most seconds for which a shift must last."""
_APART = 30.0
"""Shifts with fewer seconds than this between them are one episode."""
_BEYOND_SEEN = 10
"""The lengths of episodes are extrapolated to this many times as many as there have been, and no further."""
_EPISODE_MEMORY = 7 * DAY
_CONTEXTS, WAYS = 1 << 14, 4
"""How many contexts are kept, and how many outcomes for each."""
_FAMILIES = 8
"""Contexts that count the same sort of thing are a family, and share their episodes."""

_CONTEXT = np.dtype(
    [
        ("key", "i8"),
        ("trial", "i8"),  # the number of its last trial
        ("total", "f4"),  # the trials that its outcomes' counts are among
        ("lost", "f4"),  # the count of outcomes that had to make room
        ("typical", "f4"),  # for the signal's own use
        ("symbols", "i4", 2),  # those in its key
        ("source", "u4"),
        ("family", "u1"),
        ("passed_over", "u1"),  # how often its neighbour has been replaced since its last trial
        ("raised", "?"),  # an outcome has shifted, so nothing is learned
    ],
    align=True,
)
_OUTCOME = np.dtype(
    [
        ("what", "i8"),  # plus one
        ("count", "f4"),
        ("usual", "f4"),  # its share when its run began
        ("among", "f4"),  # the trials behind that share
        ("run", RUN),
    ],
    align=True,
)
_EPISODES = np.dtype([(name, "f8") for name in ("began", "last", "weight", "count", "seconds", "age")])
"""The episode in hand, and the number and length of those in the `age` before it."""

TABLES = {
    "contexts": SignalTable(_CONTEXT, _CONTEXTS),
    "outcomes": SignalTable(_OUTCOME, _CONTEXTS * WAYS),
    "episodes": SignalTable(_EPISODES, _FAMILIES),
}


@hot
def begin_trial(own: Own, family: int, source: int, other_source: int, first: int, second: int) -> int:
    """Find or make a context, and return its row. Of two places, the one with fewer trials lately gives way."""
    key = ((family * 65537 + first) * 65537 + second + 3) * 0x2545F4914F6CDD1D
    key = ((key ^ (key >> 31)) + (source << 32 | other_source)) * 0x61C8864680B583EB | 1
    at = (key >> 40) & (_CONTEXTS - 1)
    if own.contexts[at].key != key:
        if own.contexts[at ^ 1].key == key or _worth(own.contexts[at ^ 1]) < _worth(own.contexts[at]):
            at ^= 1
        if own.contexts[at].key != key:
            _replace(own.contexts, own.outcomes, at, key)
            context = own.contexts[at]
            context.family, context.source, context.symbols[0], context.symbols[1] = family, source, first, second
    own.contexts[at].trial += 1
    own.contexts[at].passed_over = 0
    return at


@hot
def _worth(context: Record) -> float:
    return float(context.total * (context.passed_over < 255))


@step
def _replace(contexts: Array, outcomes: Array, at: int, key: int) -> None:
    context = contexts[at]
    contexts[at ^ 1].passed_over = min(contexts[at ^ 1].passed_over + 1, 255)
    context.key = key
    context.trial = context.total = context.lost = context.typical = context.raised = 0
    for way in range(at * WAYS, (at + 1) * WAYS):
        outcomes[way].count = outcomes[way].run.bits = outcomes[way].what = 0


@hot
def find_outcome(own: Own, at: int, what: int) -> int:
    """Find an outcome of a context, or make it in place of the rarest, and return its row."""
    rarest = at * WAYS
    for way in range(at * WAYS, (at + 1) * WAYS):
        outcome = own.outcomes[way]
        if outcome.what == what + 1:
            return way
        if outcome.count + outcome.run.bits < own.outcomes[rarest].count + own.outcomes[rarest].run.bits:
            rarest = way
    outcome = own.outcomes[rarest]
    own.contexts[at].lost += outcome.count
    outcome.what, outcome.count, outcome.run.bits = what + 1, 0, 0
    return rarest


@hot
def commonest(own: Own, at: int, but: int) -> float:
    """The count of a context's commonest outcome, leaving out the one in row `but`."""
    most = 0.0
    for way in range(at * WAYS, (at + 1) * WAYS):
        most = max(most, own.outcomes[way].count * (way != but))
    return most


@hot
def add_hit(own: Own, way: int, now: float) -> bool:
    """Add a hit to an outcome's run. Returns whether the run is strong and still growing."""
    context, outcome = own.contexts[way // WAYS], own.outcomes[way]
    if context.total < _ENOUGH or outcome.count >= _NEARLY_ALWAYS * context.total:
        return False
    count = outcome.count + context.lost
    # The usual share is taken as high as its count allows.
    usual = min(max((count + 2 * math.sqrt(count) + 1) / context.total, _LEAST_USUAL), 1)
    run_add_hit(outcome.run, context.trial, usual, now)
    if outcome.run.hits == 1:
        outcome.usual, outcome.among = outcome.count / context.total, context.total
    return bool(outcome.run.bits >= max(_FEWEST_BITS, outcome.run.peak - _NEAR_PEAK))


@step
def has_shifted(past: Record, context: Record, outcome: Record, totals: Record, now: float) -> bool:
    """Whether a strong run has enough evidence, and has outlasted the `past` episodes of its family."""
    run, usual = outcome.run, outcome.usual
    # The usual share is a sample too, and a small one cannot rule much out.
    share = (run.hits + 1) / (run.trials + 2)
    known = usual * math.log2(max(usual, 1e-9) / share) + (1 - usual) * math.log2(max(1 - usual, 1e-9) / (1 - share))
    if min(run.bits, known * outcome.among) < run_bits_needed(stream_rate(totals, now), totals.false_incidents):
        return False
    if past.last == 0 or run.began > past.last + _APART:
        kept = math.exp(-(now - past.began) / _EPISODE_MEMORY)
        past.count = kept * (past.count + past.weight)
        past.seconds = kept * (past.seconds + past.weight * (past.last - past.began))
        past.age, past.began = kept * past.age + run.began - past.began, run.began
    # One episode may have been a fault, and shows no habit, unless it is in history that is known to be good.
    past.last, past.weight = now, 2 if totals.trusted else 1
    # If their lengths are exponential, only the allowed number a day last this long.
    too_many = min((past.count - 1) * DAY / max(past.age, 1) / totals.false_incidents, _BEYOND_SEEN * past.count)
    passing = past.seconds / past.count * math.log(too_many) if too_many > 1 else 0.0
    shifted = bool(now - run.began >= min(max(passing, _SHORTEST), _LONGEST) and totals.warm and not totals.trusted)
    context.raised |= shifted
    return shifted


@hot
def learn_hit(own: Own, totals: Record, way: int) -> None:
    own.outcomes[way].count += totals.learning and not own.contexts[way // WAYS].raised


@hot
def end_trial(own: Own, totals: Record, at: int) -> None:
    context = own.contexts[at]
    if context.raised:
        context.raised = False
        for way in range(at * WAYS, (at + 1) * WAYS):
            run = own.outcomes[way].run
            context.raised |= run.peak >= _FEWEST_BITS and run_bits_at(run, context.trial + 1) > 0
    elif totals.learning:
        context.total += 1
        if context.total >= _MEMORY:
            context.total, context.lost = context.total / 2, context.lost / 2
            for way in range(at * WAYS, (at + 1) * WAYS):
                own.outcomes[way].count /= 2
