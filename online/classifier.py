"""Once a stream's whole strings come with labels, a DFA learns from those and classifies the rest."""

from collections.abc import Iterator

import numpy as np

from offbeat.online.batch import ACCEPT, FIRST, LAST, NOTHING, REJECT, Batch
from offbeat.online.errors import InputError
from offbeat.online.learners.live import LiveDfa
from offbeat.online.records import Output, StringVerdict, Where
from offbeat.online.state import State


class Classifier:
    """The classifier takes a stream's whole strings: it learns the labelled ones, and gives the others a verdict."""

    def __init__(self, algorithm: str | None, budget: int, *, enabled: bool) -> None:
        """With no `algorithm`, it sets in at the first label."""
        self.learner = LiveDfa(algorithm, budget=budget)
        self.enabled, self.active = enabled, algorithm is not None
        self.events = 0
        self.quiet = False
        """Nothing has come since the last tick."""

    def split(self, batch: Batch) -> Iterator[tuple[Batch, bool]]:
        """The batch in runs, each with whether it is for the classifier."""
        flags = batch.flags
        if not self.enabled or not (flags & (FIRST if self.active else ACCEPT | REJECT)).any():
            yield batch, False
            return
        firsts, lasts = np.flatnonzero(flags & FIRST), np.flatnonzero(flags & LAST)
        lasts = lasts[np.searchsorted(lasts, firsts)]
        taken = np.logical_or.accumulate(flags[lasts] & (ACCEPT | REJECT) != 0) | self.active
        edges = np.zeros(len(batch) + 1, np.int8)
        edges[firsts[taken]] += 1
        edges[lasts[taken] + 1] -= 1
        cuts = [0, *np.flatnonzero(edges).tolist(), len(batch)]
        for run in range(len(cuts) - 1):
            if cuts[run] < cuts[run + 1]:
                yield batch[cuts[run] : cuts[run + 1]], run % 2 == 1

    def feed(self, batch: Batch, out: Output, *, learning: bool, compacts: bool) -> None:
        """Take a run of whole strings."""
        self.active, self.quiet, start = True, False, 0
        codes, names = batch.symbols.codes.tolist(), batch.symbols.values
        for last in np.flatnonzero(batch.flags & LAST).tolist():
            string = [names[code] for code in codes[start : last + 1] if code != NOTHING]
            start, label = last + 1, int(batch.flags[last]) & (ACCEPT | REJECT)
            try:
                if not label:
                    if compacts:
                        self.settle()
                    out.scores.append(StringVerdict(batch.keys.text(last), self.learner.classify(string)))
                elif learning:
                    self.learner.add(string, label == ACCEPT)
                self.events += len(string)
            except InputError as error:
                out.refused.append((Where(batch.origins.text(last), int(batch.lines[last]) or None), str(error)))

    def settle(self) -> None:
        """Bring the guess up to date now."""
        if job := self.learner.compaction(quiet=True):
            self.learner.swap(job())

    def state(self) -> State:
        return {"learner": self.learner.state(), "active": self.active, "events": self.events, "quiet": self.quiet}

    def restore(self, state: State) -> None:
        self.learner.restore(state["learner"])
        self.active |= state["active"] and self.enabled
        self.events, self.quiet = state["events"], state["quiet"]
