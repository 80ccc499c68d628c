"""Baum-Welch trains a fully connected graph (Murphy 5.1), whose size is chosen on held-out strings.

EM from a random start rarely finds a source's states unless it has some to spare. So the sizes double for as long as
that helps. Then the best model loses its least used states, and is given fresh ones, until neither improves it.
"""

from typing import Annotated, Any, Literal, TypeAlias

import numpy as np
from msgspec import Meta

from offbeat.online.automata.hidden.hmm import Hmm
from offbeat.online.automata.hidden.npfa import Npfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import SettingError
from offbeat.online.learners.hidden.em import MAX_STATES, EmSample, ExpectedCounts
from offbeat.online.learners.hidden.search import Search, gains, room
from offbeat.online.learners.hidden.smoothing import expected
from offbeat.online.learners.job import Job

Form: TypeAlias = Literal["auto", "npfa", "hmm"]

_SIZES = 8, 16, 32, 64, 128


def baum_welch(
    strings: Strings,
    *,
    job: Job,
    start: Any = None,
    states: Annotated[int, Meta(ge=0, le=MAX_STATES)] = 0,
    form: Form = "auto",
    mode: Literal["stepwise", "batch"] = "stepwise",
) -> Npfa:
    """`states` 0 chooses their number. An NPFA's moves depend on the symbol, and so it needs more data than an HMM.

    It finds a local optimum, and its states need not be the source's own.
    """
    sample = EmSample.of(strings)
    forms = [hmm for hmm in (False, True) if form in ("auto", "hmm" if hmm else "npfa")]
    search = Search(sample, job, stepwise=mode == "stepwise")
    if not (fitting := [hmm for hmm in forms if states <= room(sample, hmm)]):
        raise SettingError(f"with {len(sample.used) - 1:,} symbols there is room for {room(sample, forms[-1])} states")
    if start is not None:
        search.enter(search.trained(_resumed(search, start, states, fitting)))
    elif states:
        for hmm in fitting:
            search.enter(search.trained(search.random(states, hmm)))
    if not states:
        if start is not None:
            _refine(search)
        # Old states can trap EM once the source has changed, so fresh models compete even with a start.
        resumed = search.selection.winner if start is not None else None
        _double(search, fitting)
        if search.selection.winner is not resumed:
            _refine(search)
    return search.result()


def _resumed(search: Search, start: Any, states: int, forms: list[bool]) -> ExpectedCounts:
    hmm = forms[-1] if isinstance(start, Hmm) else forms[0]
    known = expected(start, search.sample, (states or room(search.sample, hmm)) - hmm or 1, hmm=hmm)
    return known.widened(search.random(max(states, known.states), hmm))


def _double(search: Search, forms: list[bool]) -> None:
    """Each form goes on until it fails to beat itsearch. Small sizes get a second chance, which costs little."""
    best = dict.fromkeys(forms, np.inf)
    for states in _SIZES:
        for hmm in list(best):
            if search.job.stopped and search.selection.bits:
                return
            search.enter(search.trained(search.random(states, hmm)))
            bits = search.selection.bits[-1]
            if (states > 32 and not gains(bits, best[hmm])) or states >= room(search.sample, hmm):
                del best[hmm]
            else:
                best[hmm] = min(best[hmm], bits)


def _refine(search: Search) -> None:
    while not search.job.stopped:
        _shrink(search)
        model, before = search.selection.winner, min(search.selection.bits)
        larger = search.random(model.states + max(model.states // 2, 8), model.is_hmm)
        if not search.job.stopped:
            search.enter(search.trained(model.widened(larger)))
        if not gains(search.selection.bits[-1], before):
            return


def _shrink(search: Search) -> None:
    model, failures = search.selection.winner, 0
    while model.states > 1 and failures < 2 and not search.job.stopped:
        idle = np.argsort(model.visits[1:], kind="stable")[: max(1, model.states // 7)] + 1
        model = search.trained(model.select(np.delete(np.arange(model.states), idle)))
        failures = 0 if search.enter(model) else failures + 1
