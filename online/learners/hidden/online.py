"""This module runs Baum-Welch on strings that keep coming."""

from dataclasses import replace

import numpy as np

from offbeat.online.arguments import whole_number
from offbeat.online.automata.hidden.npfa import Npfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.learners.hidden.em import MAX_STATES, EmSample, ExpectedCounts, batch_size, iterate
from offbeat.online.learners.hidden.search import room
from offbeat.online.learners.hidden.smoothing import automaton
from offbeat.online.learners.job import Job


class OnlineEm:
    """This runs stepwise EM on strings as they come. Each is used once, and fades after about `memory` events.

    >>> live = OnlineEm(4)
    >>> for _ in range(30):
    ...     live.add(Strings.of(["ab", "cd"] * 300))
    >>> live.model().predict("c")["d"] > 0.9
    True
    """

    def __init__(self, states: int = 32, *, hmm: bool = False, memory: int = 200_000) -> None:
        states, memory = whole_number("states", states, 1, MAX_STATES), whole_number("memory", memory, 1, 2**62)
        self._states, self._hmm, self._memory, self._rng = states, hmm, memory, np.random.default_rng(0)
        self._ids: dict[str, int] = {}
        self._seen = 0
        self._models: list[ExpectedCounts] = []
        """One that takes long steps, to get past plateaus, and the average of its counts, which has less noise."""
        self._sample: EmSample | None = None

    def add(self, strings: Strings) -> None:
        strings = Strings.checked(strings)
        if not len(strings.symbols) and not strings.ended.any():
            return
        strings.check()
        ids = dict(self._ids)
        table = np.array([ids.setdefault(name, len(ids)) for name in strings.alphabet], np.int32)
        sample = EmSample.of(replace(strings, alphabet=list(ids), symbols=table[strings.symbols]), range(len(ids)))
        if self._states > room(sample, self._hmm):
            raise InputError(f"{len(ids):,} symbols are too many for {self._states} states")
        models = self._models
        if not models or len(ids) > len(self._ids):
            fresh = ExpectedCounts.random(sample, self._states, self._rng, hmm=self._hmm)
            models = [model.widened(fresh) for model in models] or [fresh, fresh]
        (eager, steady), size = models, batch_size(models[0])
        for part in sample.batches(size):
            self._seen += part.events
            seen, span = iterate(eager, part, Job()), min(self._seen / 3, self._memory)
            eager = eager.toward(seen, min(part.events / max(min(self._seen, size), span / 20), 1) * 0.7)
            steady = steady.toward(seen, min(part.events / span, 0.9))
        self._ids, self._models, self._sample = ids, [eager, steady], sample

    def model(self) -> Npfa:
        if self._sample is None:
            raise InputError("there are no strings to learn from")
        return automaton(self._models[1], self._sample, min(self._seen, self._memory))
