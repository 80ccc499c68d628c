"""The shift signal finds a known step that has become much more common, though no single session is odd.

Most faults take a path that healthy requests take too, only more often. So it counts, for each *context*, which
*outcome* follows, and puts each outcome to the change test. Four things keep it from crying wolf:

- A context counts once in a lane, so a loop is not many witnesses.
- The first real choice that a session makes, such as a request's route, says what *kind* it is. That choice is not
  tested, and later contexts include it, so a change in the mix of requests changes no share.
- A step is slow only at several times its typical gap.
- Sessions are not independent: a hiccup hits all of them for a while. So a shift must outlast the stream's usual ones.
"""

import math

import numpy as np

from offbeat.online.alerts.change import HIT_BITS, RUN, run_add_hit, run_bits_at, run_bits_needed
from offbeat.online.alerts.finding import Severity, Shift
from offbeat.online.batch import WARNING
from offbeat.online.jit import Array, Record, hot, step
from offbeat.online.sessions.clock import DAY
from offbeat.online.signals.base import PER_LANE, Explanation, Kernels, Own, Signal, Situation, Table
from offbeat.online.signals.step import stream_rate
from offbeat.online.symbols import START, UNSEEN
from offbeat.online.tables import clear
from offbeat.online.tree.trie import Tree

NEXT_EVENT, NEXT_SOURCE, LAST_EVENT, SLOW, VERY_SLOW, KIND = range(6)
"""What is counted: the event that follows another in its lane, the source that writes next in the session, whether an
event is its lane's last, and whether a step of the session is slow. KIND finds where kinds of session part ways."""

_SLOW, _VERY_SLOW = math.log(3), math.log(30)
"""How many times its typical gap a step must take. The second is so rare that a few such steps tell much."""
_MOSTLY = 0.4
"""And it must do so this often, because the slowest few of a healthy service's steps come and go."""
_NO_RACE = 0.8
"""Unless one source writes next this often, several run side by side, and which of them is first means nothing."""
_NO_CHOICE, _CHOICE_BY = 0.85, 8
"""A step is a real choice unless one way has this share. A session shows its kind within this many events."""
_ENOUGH = 20
"""A context is tested once it has had this many trials."""
_MEMORY = 20_000
"""Its counts are halved at this many."""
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
_LOTS = 6
"""Cycles in which an event comes one, two or three times are covered evenly."""
_CONTEXTS, _WAYS = 1 << 14, 4
"""How many contexts are kept, and how many outcomes for each."""

_CONTEXT = np.dtype(
    [
        ("key", "i8"),
        ("trial", "i8"),  # the number of its last trial
        ("total", "f4"),  # the trials that its outcomes' counts are among
        ("lost", "f4"),  # the count of outcomes that had to make room
        ("typical", "f4"),  # the median log gap
        ("symbols", "i4", 2),  # those in its key, for folding
        ("source", "u4"),
        ("raised", "?"),  # an outcome has shifted, so nothing is learned
    ],
    align=True,
)
_OUTCOME = np.dtype([("what", "i8"), ("count", "f4"), ("usual", "f4"), ("run", RUN)], align=True)
"""`what` is a symbol or a source, plus one. `usual` is its share when its run began."""
_EPISODES = np.dtype([(name, "f8") for name in ("began", "last", "weight", "count", "seconds", "age")])
"""For each thing that is counted: the episode in hand, and the number and length of those in the `age` before it."""
_LANE = np.dtype(
    [
        ("kind", "i4"),  # in a session's first lane: the symbol of its first choice, plus one
        ("common", "u1"),  # how many of the symbols in its tally came before that choice
        ("counts", "?"),  # what follows its last event is to be counted
    ]
)
_FOUND = np.dtype([("outcome", "i8"), ("counted", "i8")])
_MOST_FOUND = 4


@hot
def _trial(own: Own, counted: int, source: int, other_source: int, first: int, second: int) -> int:
    """Find or make a context, and count a trial in it. Of two places, the one with fewer trials gives way."""
    key = ((counted * 65537 + first) * 65537 + second + 3) * 0x2545F4914F6CDD1D
    key = ((key ^ (key >> 31)) + (source << 32 | other_source)) * 0x61C8864680B583EB | 1
    at = (key >> 40) & (_CONTEXTS - 1)
    if own.contexts[at].key != key:
        other = at ^ 1
        if own.contexts[other].key == key or own.contexts[other].total < own.contexts[at].total:
            at = other
        if own.contexts[at].key != key:
            _replace(own.contexts, own.outcomes, at, key, source, first, second)
    own.contexts[at].trial += 1
    return at


@step
def _replace(contexts: Array, outcomes: Array, at: int, key: int, source: int, first: int, second: int) -> None:
    context = contexts[at]
    contexts[at ^ 1].total *= 0.99  # So that a context that is no longer used gives way in the end.
    context.key, context.source, context.symbols[0], context.symbols[1] = key, source, first, second
    context.trial = context.total = context.lost = context.typical = context.raised = 0
    for way in range(at * _WAYS, (at + 1) * _WAYS):
        outcomes[way].count = outcomes[way].run.bits = outcomes[way].what = 0


@hot
def _outcome(own: Own, at: int, what: int) -> int:
    """Find an outcome of a context, or make it in place of the rarest."""
    rarest = at * _WAYS
    for way in range(at * _WAYS, (at + 1) * _WAYS):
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
def _hit(own: Own, step: Record, totals: Record, counted: int, at: int, what: int, tested: bool) -> None:
    way = _outcome(own, at, what)
    context, outcome = own.contexts[at], own.outcomes[way]
    if tested and context.total >= _ENOUGH and outcome.count < _NEARLY_ALWAYS * context.total:
        count = outcome.count + context.lost
        # The usual share is taken as high as its count allows.
        usual = min(max((count + 2 * math.sqrt(count) + 1) / context.total, _LEAST_USUAL), 1)
        run_add_hit(outcome.run, context.trial, usual, step.now)
        if outcome.run.hits == 1:
            outcome.usual = outcome.count / context.total
        going_on = outcome.run.bits >= max(_FEWEST_BITS, outcome.run.peak - _NEAR_PEAK)
        if going_on and (
            counted != NEXT_SOURCE
            or (outcome.usual < 1 - _NO_RACE and _commonest(own, at, way) >= _NO_RACE * (context.total - outcome.count))
        ):
            _consider(own.episodes, own.found, step, totals, context, outcome, counted, way)
    outcome.count += totals.learning and not context.raised


@hot
def _commonest(own: Own, at: int, other: int) -> float:
    """The count of a context's commonest outcome but one."""
    most = 0.0
    for way in range(at * _WAYS, (at + 1) * _WAYS):
        most = max(most, own.outcomes[way].count * (way != other))
    return most


@step
def _consider(
    episodes: Array,
    found: Array,
    step: Record,
    totals: Record,
    context: Record,
    outcome: Record,
    counted: int,
    way: int,
) -> None:
    """Report a run if its evidence is enough, and it has outlasted what happens by itself."""
    run, usual = outcome.run, outcome.usual
    # The usual share is a sample too, and a small one cannot rule much out.
    share = (run.hits + 1) / (run.trials + 2)
    known = usual * math.log2(max(usual, 1e-9) / share) + (1 - usual) * math.log2(max(1 - usual, 1e-9) / (1 - share))
    if min(run.bits, known * context.total) < run_bits_needed(stream_rate(totals, step.now), totals.false_incidents):
        return
    if counted >= SLOW and run.hits < _MOSTLY * run.trials:
        return
    past = episodes[counted]
    if past.last == 0 or run.began > past.last + _APART:
        kept = math.exp(-(step.now - past.began) / _EPISODE_MEMORY)
        past.count = kept * (past.count + past.weight)
        past.seconds = kept * (past.seconds + past.weight * (past.last - past.began))
        past.age, past.began = kept * past.age + run.began - past.began, run.began
    # One episode may have been a fault, and shows no habit, unless it is in history that is known to be good.
    past.last, past.weight = step.now, 2 if totals.trusted else 1
    # If their lengths are exponential, only the allowed number a day last this long.
    too_many = min((past.count - 1) * DAY / max(past.age, 1) / totals.false_incidents, _BEYOND_SEEN * past.count)
    passing = past.seconds / past.count * math.log(too_many) if too_many > 1 else 0.0
    if step.now - run.began >= min(max(passing, _SHORTEST), _LONGEST) and totals.warm and not totals.trusted:
        context.raised = step.shifted = True
        for place in range(_MOST_FOUND):
            if not found[place].outcome:
                found[place].outcome, found[place].counted = way + 1, counted
                break


@hot
def _learn_trial(own: Own, totals: Record, at: int) -> None:
    context = own.contexts[at]
    if context.raised:
        context.raised = False
        for way in range(at * _WAYS, (at + 1) * _WAYS):
            run = own.outcomes[way].run
            context.raised |= run.peak >= _FEWEST_BITS and run_bits_at(run, context.trial + 1) > 0
    elif totals.learning:
        context.total += 1
        if context.total >= _MEMORY:
            context.total, context.lost = context.total / 2, context.lost / 2
            for way in range(at * _WAYS, (at + 1) * _WAYS):
                own.outcomes[way].count /= 2


@hot
def _counted_source(source: int, session: Record) -> int:
    """Devices, whose key is their source, are counted together."""
    return 0 if source == session.key else source


@hot
def _is_first_choice(own: Own, step: Record, totals: Record) -> bool:
    """Count a step of a session whose kind is not yet known, and say whether several kinds part ways here."""
    at = _trial(own, KIND, 0, 0, START, step.previous)
    own.outcomes[_outcome(own, at, step.symbol)].count += totals.learning
    _learn_trial(own, totals, at)
    return bool(_commonest(own, at, -1) < _NO_CHOICE * own.contexts[at].total)


@hot
def _score_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    state, first = own.lanes[step.lane], own.lanes[session.first_lane]
    if not lane.events:
        state.kind = state.common = 0
    kind = _kind(first, session)
    chooses = kind == START and session.events < _CHOICE_BY and _is_first_choice(own, step, totals)
    if chooses:
        first.kind = step.symbol + 1
    elif kind == START:
        state.common = lane.kinds + (step.count == 1)
    if not session.events:
        return
    source, previous_source = _counted_source(step.source, session), _counted_source(step.previous_source, session)
    if lane.events and state.counts:
        at = _trial(own, NEXT_EVENT, source, 0, kind, step.before)
        _hit(own, step, totals, NEXT_EVENT, at, step.symbol, not chooses or step.level >= WARNING)
        _learn_trial(own, totals, at)
    if previous_source and own.lanes[session.lane].counts:
        at = _trial(own, NEXT_SOURCE, previous_source, 0, kind, step.previous)
        _hit(own, step, totals, NEXT_SOURCE, at, source, not chooses)
        _learn_trial(own, totals, at)
    if step.count == 1 and not (math.isnan(step.gap) or session.overdue):
        _time(own, step, totals, _trial(own, SLOW, source, previous_source, step.previous, step.symbol))


@hot
def _kind(first_lane: Record, session: Record) -> int:
    """The symbol of the session's first choice, START before it has made one, or UNSEEN if its start is not known."""
    return UNSEEN if session.partial else int(first_lane.kind - 1) if first_lane.kind else START


@hot
def _time(own: Own, step: Record, totals: Record, at: int) -> None:
    context = own.contexts[at]
    over = step.log_gap - context.typical
    if context.total and over > _SLOW:
        sure = math.log(max(step.gap - step.tolerance, 0) + step.resolution) - context.typical
        if sure > _SLOW:
            _hit(own, step, totals, SLOW, at, SLOW, True)
        if sure > _VERY_SLOW:
            _hit(own, step, totals, VERY_SLOW, at, VERY_SLOW, True)
    if totals.learning and not context.raised:
        # A median, by steps that shrink as it becomes known.
        stride = 2 / math.sqrt(context.total + 1) if context.total < _ENOUGH else max(8 / context.total, 0.002)
        context.typical += min(max(over, -stride), stride) if context.total else over
    _learn_trial(own, totals, at)


@hot
def _score_end(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    """Ends are known late, so they are counted among lanes that have ended, and not among the steps as they come."""
    source, kind = _counted_source(step.source, session), _kind(own.lanes[session.first_lane], session)
    for place in range(lane.kinds):
        at = _trial(
            own, LAST_EVENT, source, 0, START if place < own.lanes[step.lane].common else kind, lane.symbols[place]
        )
        if lane.symbols[place] == step.before:
            _hit(own, step, totals, LAST_EVENT, at, 0, True)
        _learn_trial(own, totals, at)


@hot
def _learn_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    """Choose the occurrence of each event whose successor counts. In a whole session it is the first. A stretch begins
    anywhere in a cycle, and alike in devices that started together, so there it is one of the first few, by lot."""
    lot = (session.born * 0x2545F4914F6CDD1D >> 40 & 0xFFFF) % _LOTS if session.partial else 0
    own.lanes[step.lane].counts = step.count == 1 + lot


class ShiftSignal(Signal):
    """Finds a step, an early end or a delay that has become much more common."""

    name = "shift"
    tables = {
        "contexts": Table(_CONTEXT, _CONTEXTS),
        "outcomes": Table(_OUTCOME, _CONTEXTS * _WAYS),
        "episodes": Table(_EPISODES, VERY_SLOW + 1),
        "lanes": Table(_LANE, PER_LANE),
    }
    scratch = {"found": Table(_FOUND, _MOST_FOUND)}
    kernels = Kernels(score_event=_score_event, score_end=_score_end, learn_event=_learn_event)

    def shifts(self, at: Situation) -> list[Explanation]:
        found = {counted: outcome - 1 for outcome, counted in self.own.found.tolist() if outcome}
        clear(self.own.found)
        if VERY_SLOW in found:
            found.pop(SLOW, None)
        return [self._explain(counted, way, at) for counted, way in found.items()]

    def _explain(self, counted: int, way: int, at: Situation) -> Explanation:
        row = way // _WAYS
        context, outcome, outcomes = self.own.contexts[row], self.own.outcomes[way], self.own.outcomes[row * _WAYS :]
        hits, share = float(outcome["run"]["hits"]), float(outcome["run"]["hits"] / outcome["run"]["trials"])
        before = int(at.step["before" if counted in (NEXT_EVENT, LAST_EVENT) else "previous"])
        found = Explanation(
            kind="shift",
            pattern=(counted, at.source_name(context["source"]), at.name(before), at.name(at.symbol)),
            severity=Severity.BREACH,
            what="{before:name} is now followed by {symbol:name} {seen:.0%} of the time",
            usually="usually {usual:.0%}",
            symbols={"before": before, "symbol": at.symbol},
            figures={"seen": share, "usual": float(outcome["usual"])},
            shift=Shift(float(at.step["now"] - outcome["run"]["began"]), hits, share),
            row=row,
        )
        if counted == LAST_EVENT:
            found.what, found.subject = "{before:name} now comes last {seen:.0%} of the time", before
        elif counted == NEXT_SOURCE:
            usual = int(outcomes["what"][outcomes["count"][:_WAYS].argmax()]) - 1
            found.what = "{next} now writes next after {before:name} {seen:.0%} of the time"
            found.figures["next"] = at.source_name(at.step["source"])
            found.sources = usual, int(at.step["previous_source"])
        elif counted != NEXT_EVENT:
            typical = math.exp(context["typical"])
            limit = typical * math.exp(_SLOW if counted == SLOW else _VERY_SLOW) - float(at.step["resolution"])
            found.what = "{symbol:name} now comes over {limit:duration} after {before:name} {seen:.0%} of the time"
            found.figures["limit"], found.severity, found.sources = limit, Severity.SLOW, at.both_ends
            found.pattern = (SLOW, *found.pattern[1:])
        return found

    def adopt(self, found: Explanation, at: Situation) -> None:
        """What follows the events around a change is learned afresh, or the change would be found again as a shift."""
        if found.shift:
            clear(self.own.contexts, found.row)
        else:
            around = [symbol for symbol in (at.step["before"], at.step["previous"], *found.related) if symbol >= 0]
            clear(self.own.contexts, np.flatnonzero(np.isin(self.own.contexts["symbols"][:, 1], around)))

    def fold(self, becomes: Array, changed: Array) -> None:
        """A context that has to do with any of the symbols is learned afresh."""
        used = np.flatnonzero(self.own.contexts["key"])
        outcomes = self.own.outcomes["what"].reshape(-1, _WAYS)[used] - 1
        touched = np.isin(self.own.contexts["symbols"][used], changed).any(axis=1) | np.isin(outcomes, changed).any(
            axis=1
        )
        clear(self.own.contexts, used[touched])
