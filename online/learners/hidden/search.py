"""The learners that use EM train their models on most of a sample, and judge them on the rest."""

from math import isqrt

import numpy as np

from offbeat.online.automata.hidden.npfa import Npfa
from offbeat.online.learners.core.held_out import ModelSelection
from offbeat.online.learners.hidden.em import MAX_STATES, EmSample, ExpectedCounts, iterate, train
from offbeat.online.learners.hidden.smoothing import automaton
from offbeat.online.learners.job import Job

_CELLS = 4_000_000
"""The most numbers in a model's tables."""
_HURRIED = 300_000
"""The most events that the last iterations read when time is up."""


class Search:
    """A search trains candidate models by EM within a job's limit, and selects one by the held-out strings."""

    def __init__(self, sample: EmSample, job: Job, *, stepwise: bool = True) -> None:
        self.sample, self.job, self.rng, self._stepwise = sample, job, np.random.default_rng(0), stepwise
        self.learned, self._held_out = sample.hold_out()
        self.selection = ModelSelection[ExpectedCounts](self._held_out.strings())

    def random(self, states: int, hmm: bool) -> ExpectedCounts:
        return ExpectedCounts.random(self.sample, min(states, room(self.sample, hmm)), self.rng, hmm=hmm)

    def trained(self, model: ExpectedCounts) -> ExpectedCounts:
        return train(model, self.learned, self._held_out, self.rng, self.job, stepwise=self._stepwise)

    def enter(self, model: ExpectedCounts) -> bool:
        """Returns whether it wins, so far."""
        made = automaton(model, self.learned)
        self.job.spend(200_000 + self._held_out.events * (made.states + len(made.symbol) / len(self.sample.used)))
        return self.selection.enter(model, made, model.states + model.is_hmm / 2)

    def result(self) -> Npfa:
        """The winner, once it has seen the held-out strings too."""
        model = self.selection.winner
        whole = self.sample if not self.job.stopped else next(self.sample.batches(_HURRIED, self.rng))
        for _ in range(2):
            model = model.toward(iterate(model, whole, Job()), 1)
        return automaton(model, whole)


def gains(bits: float, before: float) -> bool:
    return bits < 0.9995 * before - 0.0005


def room(sample: EmSample, hmm: bool) -> int:
    """The most states that a model of this form can have."""
    symbols = len(sample.used)
    return min(MAX_STATES, _CELLS // symbols if hmm else isqrt(_CELLS // symbols))
