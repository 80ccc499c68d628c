"""One automaton for all workers. Each sends a sample of its window, and worker 0 compacts them together."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from offbeat.online.automata.strings import Strings, offsets
from offbeat.online.compaction import Compactor, _strings
from offbeat.online.jit import Array
from offbeat.online.learners.live import attempt, compact
from offbeat.online.state import State
from offbeat.online.tree.trie import BEGINNING


class Sampler(Compactor):
    """A sample is due when a compaction would be. When that is changes no result, so it need not be journalled."""

    def job(self, names: list[str]) -> None:
        """A worker never compacts its window alone."""

    def sample(self, names: list[str]) -> Callable[[], State] | None:
        counts, events = self._detector.counts, int(self._detector.head["events"])
        if events < self.due_at:
            return None
        self._events, self._seconds = events, 0.0
        window, nodes = counts.events(self._budget), counts.tree.nodes
        starts = nodes["parent"][window["leaf"]] == BEGINNING
        return partial(_sample, window, nodes["symbol"][window["leaf"]], starts, list(names))

    def pooled(self, samples: Sequence[State], names: list[str], present: Array, budget: int) -> Callable[[], State]:
        """The job that compacts the workers' samples. `present` is what each id in them has become."""
        learner = partial(compact, algorithm=str(self._algorithm), budget=budget, previous=self.model)
        return partial(_compact, samples, names, present, learner)

    def adopt(self, result: State) -> bool:
        """Whether there is a new automaton."""
        schedule = self._events, self._seconds
        adopted = self.swap(result | {"epoch": self._epoch, "events": self._events})
        self._events, self._seconds = schedule
        return adopted


def _sample(window: Array, symbols: Array, starts: Array, names: list[str]) -> State:
    strings = _strings(window, symbols, starts, names)
    assert strings.durations is not None
    return {
        "symbols": strings.symbols.astype(np.uint16),
        "lengths": strings.lengths.astype(np.int32),
        "ended": strings.ended,
        "durations": strings.durations.astype(np.float32),
    }


def _compact(samples: Sequence[State], names: list[str], present: Array, learner: Callable[[Strings], Any]) -> State:
    symbols, lengths, ended, durations = (
        np.concatenate([sample[name] for sample in samples]) for name in ("symbols", "lengths", "ended", "durations")
    )
    strings = Strings(
        names, present[symbols], offsets(lengths.astype(np.int64)), ended, durations=durations.astype(float)
    )
    strings.check()
    # If they do not all fit, the oldest are left out, and not the first worker's.
    ages = np.concatenate([np.linspace(1, 0, len(sample["ended"]), endpoint=False)[::-1] for sample in samples])
    return attempt(partial(learner, strings.take(np.argsort(ages, kind="stable")))) if len(ages) else {"model": None}
