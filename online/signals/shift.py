"""The shift signal finds a known step that has become much more common, though no single session is odd.

Most faults take a path that healthy requests take too, only more often. This module says what is counted, and
`shares.py` tests the counts. Four rules keep it from crying wolf:

- A step counts once in a lane, so a loop is not many witnesses.
- The first real choice that a session makes, such as a request's route, says what *kind* it is. That choice is not
  tested, and later contexts include it, so a change in the mix of requests changes no share.
- A step is slow only at several times its typical gap, and only if that is common.
- An event that was lately adopted is passed over, so the steps around it keep their usual shares through a deploy.
"""

import math

import numpy as np

from offbeat.online.alerts.finding import Severity, Shift
from offbeat.online.batch import WARNING
from offbeat.online.jit import Array, Record, hot
from offbeat.online.signals.base import PER_LANE, Explanation, Kernels, Own, Signal, SignalTable, Situation
from offbeat.online.signals.shares import (
    TABLES,
    WAYS,
    add_hit,
    begin_trial,
    commonest,
    end_trial,
    find_outcome,
    has_shifted,
    learn_hit,
)
from offbeat.online.state import State
from offbeat.online.symbols import MAX_SYMBOLS, START, UNSEEN
from offbeat.online.tables import clear
from offbeat.online.tree.trie import Tree

NEXT_EVENT, NEXT_SOURCE, LAST_EVENT, SLOW, VERY_SLOW, KIND = range(6)
"""The families of what is counted: the event that follows another in its lane, the source that writes next in the
session, whether an event is its lane's last, and whether a step is slow. KIND finds where kinds of session part."""

_SLOW, _VERY_SLOW = math.log(3), math.log(30)
"""A step is slow at this many times its typical gap. The second is so rare that a few such steps tell much."""
_MOSTLY_SLOW = 0.4
"""A step must be slow this often, because the slowest few of a healthy service's steps come and go."""
_NO_RACE = 0.8
"""Unless one source writes next this often, several run side by side, and which of them is first means nothing."""
_NO_CHOICE, _CHOICE_BY = 0.85, 8
"""A step is a real choice unless one way has this share. A session shows its kind within this many events."""
_LOTS = 6
"""Choosing among this many occurrences covers evenly the cycles in which an event comes one, two or three times."""
_PASSED_OVER = 20_000
"""An adopted event is passed over in this many sessions. Then the shares around it are learned afresh."""
_NO_SHARE = 0.02
"""An outcome with less than this share is taken to be new."""
_STRIDE, _LEAST_STRIDE = 8.0, 0.002
"""The typical log gap is a median, which moves by the first over the number of gaps, and at least by the second."""

_LANE = np.dtype(
    [
        ("kind", "i4"),  # in a session's first lane: the symbol of its first choice, plus one
        ("before", "i4"),  # its last event that was not passed over, plus one
        ("common", "u1"),  # how many of the symbols in its tally came before the session's choice
        ("counts", "?"),  # what follows `before` is to be counted
    ]
)
_ADOPTED = np.dtype([("until", "i8"), ("changed_until", "i8"), ("slow_until", "i8")])
"""For each symbol, up to which session it is passed over, and what follows it or its pace may be new."""


@hot
def _is_adopted(own: Own, step: Record, totals: Record, family: int, context: Record, outcome: Record) -> bool:
    """Whether an outcome is new because of a change that has been taken for normal in the sessions."""
    if family >= SLOW:
        return bool(own.adopted[context.symbols[0]].slow_until > totals.begun)
    added = family != LAST_EVENT and own.adopted[step.symbol].until > 0
    return bool(outcome.usual < _NO_SHARE and (added or own.adopted[context.symbols[1]].changed_until > totals.begun))


@hot
def _hit(own: Own, step: Record, totals: Record, family: int, at: int, what: int, tested: bool) -> None:
    way = find_outcome(own, at, what)
    context, outcome = own.contexts[at], own.outcomes[way]
    if tested and add_hit(own, way, step.now):
        raced = family == NEXT_SOURCE and (
            outcome.usual > 1 - _NO_RACE or commonest(own, at, way) < _NO_RACE * (context.total - outcome.count)
        )
        seldom = family >= SLOW and outcome.run.hits < _MOSTLY_SLOW * outcome.run.trials
        if _is_adopted(own, step, totals, family, context, outcome):
            context.key = context.total = 0  # It is learned afresh.
        elif not (raced or seldom) and has_shifted(own.episodes[family], context, outcome, totals, step.now):
            own.shifted[family], step.shifted = way + 1, True
    learn_hit(own, totals, way)


@hot
def _counted_source(source: int, session: Record) -> int:
    """Devices, whose key is their source, are counted together."""
    return 0 if source == session.key else source


@hot
def _kind(first_lane: Record, session: Record) -> int:
    """The symbol of the session's first choice, START before it has made one, or UNSEEN if its start is not known."""
    return UNSEEN if session.partial else int(first_lane.kind - 1) if first_lane.kind else START


@hot
def _is_first_choice(own: Own, totals: Record, previous: int, symbol: int) -> bool:
    """Count a step of a session whose kind is not yet known, and say whether several kinds part ways here."""
    at = begin_trial(own, KIND, 0, 0, START, previous)
    learn_hit(own, totals, find_outcome(own, at, symbol))
    end_trial(own, totals, at)
    return bool(commonest(own, at, -1) < _NO_CHOICE * own.contexts[at].total)


@hot
def _is_passed_over(own: Own, step: Record, totals: Record) -> bool:
    return bool(own.adopted[step.symbol].until > totals.begun)


@hot
def _score_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    state, first, last = own.lanes[step.lane], own.lanes[session.first_lane], own.lanes[session.lane]
    if not lane.events:
        state.kind = state.before = state.common = state.counts = 0
    if _is_passed_over(own, step, totals):
        return
    kind, previous = _kind(first, session), last.before - 1 if last.before else START
    chooses = kind == START and session.events < _CHOICE_BY and _is_first_choice(own, totals, previous, step.symbol)
    if chooses:
        first.kind = step.symbol + 1
    elif kind == START:
        state.common = lane.kinds + (step.count == 1)
    source, previous_source = _counted_source(step.source, session), _counted_source(step.previous_source, session)
    if state.counts:
        at = begin_trial(own, NEXT_EVENT, source, 0, kind, state.before - 1)
        _hit(own, step, totals, NEXT_EVENT, at, step.symbol, not chooses or step.level >= WARNING)
        end_trial(own, totals, at)
    if previous_source and last.counts:
        at = begin_trial(own, NEXT_SOURCE, previous_source, 0, kind, previous)
        _hit(own, step, totals, NEXT_SOURCE, at, source, not chooses)
        end_trial(own, totals, at)
    if step.count == 1 and not (math.isnan(step.gap) or session.overdue):
        _time(own, step, totals, begin_trial(own, SLOW, source, previous_source, step.previous, step.symbol))


@hot
def _time(own: Own, step: Record, totals: Record, at: int) -> None:
    context = own.contexts[at]
    over = step.log_gap - context.typical
    if context.total and over > _SLOW:
        sure = math.log(max(step.gap - step.tolerance, 0) + step.resolution) - context.typical
        for family in range(SLOW, SLOW + (sure > _SLOW) + (sure > _VERY_SLOW)):
            _hit(own, step, totals, family, at, family, True)
    if totals.learning and not context.raised:
        stride = max(_STRIDE / (context.total + _STRIDE), _LEAST_STRIDE)
        context.typical += min(max(over, -stride), stride) if context.total else over
    end_trial(own, totals, at)


@hot
def _score_end(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    """Ends are known late, so they are counted among lanes that have ended, and not among the steps as they come."""
    state = own.lanes[step.lane]
    source, kind = _counted_source(step.source, session), _kind(own.lanes[session.first_lane], session)
    for place in range(lane.kinds if state.before else 0):
        at = begin_trial(own, LAST_EVENT, source, 0, START if place < state.common else kind, lane.symbols[place])
        if lane.symbols[place] == state.before - 1:
            _hit(own, step, totals, LAST_EVENT, at, 0, True)
        end_trial(own, totals, at)


@hot
def _learn_event(own: Own, step: Record, totals: Record, session: Record, lane: Record, tree: Tree) -> None:
    """Choose the occurrence of each event whose successor counts. In a whole session it is the first. A stretch begins
    anywhere in a cycle, and alike in devices that started together, so there it is one of the first few, by lot."""
    if not _is_passed_over(own, step, totals):
        lot = (session.born * 0x2545F4914F6CDD1D >> 40 & 0xFFFF) % _LOTS if session.partial else 0
        own.lanes[step.lane].before, own.lanes[step.lane].counts = step.symbol + 1, step.count == 1 + lot


class ShiftSignal(Signal):
    """Finds a step, an early end or a delay that has become much more common."""

    name = "shift"
    tables = TABLES | {"adopted": SignalTable(_ADOPTED, MAX_SYMBOLS), "lanes": SignalTable(_LANE, PER_LANE)}
    scratch = {
        "shifted": SignalTable(np.dtype("i8"), KIND)
    }  # for each family, the row of an outcome that has, plus one
    kernels = Kernels(score_event=_score_event, score_end=_score_end, learn_event=_learn_event)

    def shifts(self, at: Situation) -> list[Explanation]:
        found = {family: way - 1 for family, way in enumerate(self.own.shifted.tolist()) if way}
        clear(self.own.shifted)
        if VERY_SLOW in found:
            found.pop(SLOW, None)
        return [self._explain(family, way, at) for family, way in found.items()]

    def _explain(self, family: int, way: int, at: Situation) -> Explanation:
        row = way // WAYS
        context, run = self.own.contexts[row], self.own.outcomes[way]["run"]
        before, share = int(context["symbols"][0 if family >= SLOW else 1]), float(run["hits"] / run["trials"])
        found = Explanation(
            kind="shift",
            pattern=(min(family, SLOW), at.source_name(context["source"]), at.name(before), at.name(at.symbol)),
            severity=Severity.BREACH,
            what="{before:name} is now followed by {symbol:name} {seen:.0%} of the time",
            usually="usually {usual:.0%}",
            symbols={"before": before, "symbol": at.symbol},
            figures={"seen": share, "usual": float(self.own.outcomes[way]["usual"])},
            shift=Shift(float(at.step["now"] - run["began"]), float(run["hits"]), share),
            row=row,
        )
        if family == LAST_EVENT:
            found.what = "{before:name} now comes last {seen:.0%} of the time"
        elif family == NEXT_SOURCE:
            outcomes = self.own.outcomes[row * WAYS : (row + 1) * WAYS]
            usual = int(outcomes["what"][outcomes["count"].argmax()]) - 1
            found.what = "{next} now writes next after {before:name} {seen:.0%} of the time"
            found.figures["next"] = at.source_name(at.step["source"])
            found.sources = usual, int(at.step["previous_source"])
        elif family >= SLOW:
            limit = math.exp(context["typical"] + (_SLOW if family == SLOW else _VERY_SLOW)) - at.step["resolution"]
            found.what = "{symbol:name} now comes over {limit:duration} after {before:name} {seen:.0%} of the time"
            found.figures["limit"], found.severity, found.sources = float(limit), Severity.SLOW, at.both_ends
        return found

    def adopt(self, found: Explanation, at: Situation) -> None:
        adopted, until = self.own.adopted, at.totals["begun"] + _PASSED_OVER
        if found.shift:
            clear(self.own.contexts, found.row)
        elif found.adds:
            adopted["until"][at.symbol] = adopted["until"][at.symbol] or until
        elif found.related:
            adopted["changed_until"][[symbol for symbol in found.related if symbol >= 0]] = until
        elif at.step["previous"] >= 0:
            adopted["slow_until"][at.step["previous"]] = until

    def share(self, totals: Record) -> State:
        return {"adopted": np.flatnonzero(self.own.adopted["until"] > totals["begun"])}

    def merge(self, peer: State, totals: Record, now: float) -> None:
        until = self.own.adopted["until"]
        until[peer["adopted"][until[peer["adopted"]] == 0]] = totals["begun"] + _PASSED_OVER

    def fold(self, becomes: Array, changed: Array) -> None:
        """A context that has to do with any of the symbols is learned afresh."""
        contexts = self.own.contexts
        used = np.flatnonzero(contexts["key"])
        outcomes = self.own.outcomes["what"].reshape(-1, WAYS)[used] - 1
        by_outcome = np.isin(contexts["family"][used], (NEXT_EVENT, KIND)) & np.isin(outcomes, changed).any(axis=1)
        clear(contexts, used[by_outcome | np.isin(contexts["symbols"][used], changed).any(axis=1)])
        clear(self.own.adopted, changed[becomes[changed] != changed])
