"""Baum-Welch for strings that keep coming."""

from dataclasses import replace

import numpy as np

from offbeat.online.automata.hidden.npfa import Npfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError, SettingError
from offbeat.online.learners.hidden.em import MAX_STATES, Expected, Sample, batch_size, iterate
from offbeat.online.learners.hidden.search import room
from offbeat.online.learners.hidden.smoothing import automaton
from offbeat.online.learners.job import Job


class OnlineEm:
    """Stepwise EM on strings as they come. Each is used once, and the oldest fade after about `memory` events.

    >>> live = OnlineEm(4)
    >>> for _ in range(30):
    ...     live.add(Strings.of(["ab", "cd"] * 10))
    >>> live.model().predict("c")["d"] > 0.9
    True
    """

    def __init__(self, states: int = 32, *, hmm: bool = False, memory: int = 50_000) -> None:
        if not 1 <= states <= MAX_STATES or memory < 1:
            raise SettingError(f"states must be from 1 to {MAX_STATES}, and memory at least 1")
        self._states, self._hmm, self._memory, self._rng = states, hmm, memory, np.random.default_rng(0)
        self._ids: dict[str, int] = {}
        self._seen = 0
        self._last: tuple[Expected, Sample] | None = None

    def add(self, strings: Strings) -> None:
        if not len(strings.symbols) and not strings.ended.any():
            return
        strings.check()
        ids = dict(self._ids)
        table = np.array([ids.setdefault(name, len(ids)) for name in strings.alphabet], np.int32)
        sample = Sample.of(replace(strings, alphabet=list(ids), symbols=table[strings.symbols]), range(len(ids)))
        if self._states > room(sample, self._hmm):
            raise InputError(f"{len(ids):,} symbols are too many for {self._states} states")
        model = self._last and self._last[0]
        if not model or len(ids) > len(self._ids):
            fresh = Expected.random(sample, self._states, self._rng, hmm=self._hmm)
            model = model.widened(fresh) if model else fresh
        for part in sample.batches(batch_size(model)):
            self._seen += part.events
            # The steps shorten slowly, as the first guesses are poor and must be forgotten.
            step = max((part.events / self._seen) ** 0.3 * 0.8, part.events / self._memory)
            step = min(step, part.events / min(self._seen, batch_size(model)), 0.8)
            model = model.toward(iterate(model, part, Job()), step)
        self._ids, self._last = ids, (model, sample)

    def model(self) -> Npfa:
        if self._last is None:
            raise InputError("there are no strings to learn from")
        return automaton(*self._last, min(self._seen, self._memory))
