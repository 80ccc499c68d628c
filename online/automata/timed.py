"""In Balle's asynchronous PDFA, each edge also takes an exponentially distributed time."""

from dataclasses import dataclass, fields, replace

import numpy as np

from offbeat.online.automata.fields import Reals, require_range
from offbeat.online.automata.graph import Columns
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array


@dataclass(frozen=True, eq=False)
class TimedPdfa(Pdfa):
    """A timed PDFA has a mean duration on each edge. Its `bits` leave time out, to compare with other models'."""

    seconds: Reals
    """Each edge's mean duration: one over its rate."""

    @staticmethod
    def over(model: Pdfa, seconds: Array) -> "TimedPdfa":
        return TimedPdfa(**{field.name: getattr(model, field.name) for field in fields(Pdfa)}, seconds=seconds)

    def score(self, strings: Strings) -> Columns:
        """Strings with durations also get `time_bits`: -log2 of their density, in seconds."""
        scores = super().score(strings := Strings.checked(strings))
        if strings.durations is not None:
            mean = self._means(strings)
            scores["time_bits"] = strings.sums(
                np.nan_to_num(np.log2(mean) + strings.durations / mean / np.log(2))
            ).tolist()
        return scores

    def sample(self, count: int, *, seed: int = 0, limit: int = 1000) -> Strings:
        strings = super().sample(count, seed=seed, limit=limit)
        return replace(strings, durations=np.random.default_rng(seed).exponential(self._means(strings)))

    def minimise(self) -> "TimedPdfa":
        smaller, edges = self._smallest(np.stack([self.weight, self.seconds], axis=1))
        return TimedPdfa.over(smaller, self.seconds[edges])

    def notes(self) -> tuple[Columns, Columns]:
        states, edges = super().notes()
        return states, {**edges, "seconds": self.seconds.tolist()}

    def check(self) -> None:
        super().check()
        require_range("seconds", self.seconds, len(self.symbol), 1e-300, 1e300)

    def _means(self, strings: Strings) -> Array:
        """A symbol that no state on the way has an edge for takes the average time."""
        average = self.seconds.mean() if len(self.seconds) else 1.0
        return np.append(self.seconds, average)[self.edges_taken(strings)]
