"""This learner is iterative state duplication (Murphy 5.2, after Fujiwara, Asogawa and Konagaya)."""

from typing import Annotated

import numpy as np
from msgspec import Meta

from offbeat.online.automata.hidden.npfa import Npfa
from offbeat.online.automata.strings import Strings
from offbeat.online.learners.hidden.em import MAX_STATES, EmSample, ExpectedCounts
from offbeat.online.learners.hidden.search import Search, gains
from offbeat.online.learners.job import Job

_FIRST = 3
_TRIES = 6


def state_duplication(
    strings: Strings,
    *,
    job: Job,
    restarts: Annotated[int, Meta(ge=1, le=1000)] = 3,
    negligible: Annotated[float, Meta(ge=0, lt=1)] = 0.001,
) -> Npfa:
    """Trains a small HMM, prunes its `negligible` moves, copies the state with the most moves in and out, and repeats.

    A copy that gains nothing on held-out strings is taken back, and the next state is tried. A pruned move is gone for
    good, so it often ends in a poorer optimum than `baum-welch`.
    """
    search = Search(EmSample.of(strings), job)
    for _ in range(restarts):
        _grow(search, negligible)
        if job.stopped:
            break
    return search.result()


def _grow(search: Search, negligible: float) -> None:
    best, candidates = np.inf, [search.random(_FIRST, hmm=True)]
    while candidates:
        model = _pruned(search.trained(candidates.pop(0)), negligible)
        search.enter(model)
        if search.job.stopped or model.states == MAX_STATES:
            return
        if gains(search.selection.bits[-1], best):
            best, arcs = search.selection.bits[-1], model.moves[0] > 0
            # The fraction breaks ties at random.
            degree = arcs.sum(axis=0) + arcs.sum(axis=1) + search.rng.random(model.states)
            states = np.arange(model.states)
            candidates = [model.select(np.append(states, q)).shaken(search.rng) for q in np.argsort(-degree)[:_TRIES]]


def _pruned(model: ExpectedCounts, negligible: float) -> ExpectedCounts:
    """Each state keeps its likeliest move."""
    least = np.minimum(negligible * model.visits, model.moves[0].max(axis=1))
    return ExpectedCounts(model.moves * (model.moves >= least[:, None]), model.emits)
