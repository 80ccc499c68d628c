"""The `auto` learner picks the probabilistic learner that does best on held-out strings."""

from contextlib import suppress
from typing import Any

import numpy as np

from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.learners import LEARNERS, prepare
from offbeat.online.learners.core.held_out import ModelSelection, hold_out
from offbeat.online.learners.job import Job

_CANDIDATES = {
    "pdfa": None,
    "pst": None,
    "clark-thollard": None,
    "alergia": None,
    "apfa": None,
    "baum-welch": None,
    "spectral": 2000,
    "tail-merging": 1000,
    "bayesian-merging": 1000,
    "model-surgery": 1000,
    "state-duplication": 1000,
    "gaines": 300,
}
"""In the order of their turns, each with the most ticks that it gets. The first of several as good is picked."""
_EVENTS = 1_000_000
"""The most that the candidates learn from."""


def auto(strings: Strings, *, job: Job) -> Any:
    """Each learner gets a turn while there is time. The best on held-out strings then learns from all of them."""
    learned, held_out = hold_out(strings)
    if is_large := len(learned.symbols) > _EVENTS:
        order = np.random.default_rng(0).permutation(len(learned))
        learned = learned.take(np.sort(order[: 1 + np.searchsorted(np.cumsum(learned.lengths[order]), _EVENTS)]))
    selection, models, finished = ModelSelection[str](held_out), dict[str, Any](), set()

    def finish(name: str) -> None:
        start = models[name] if LEARNERS[name].resumes else None
        options = {"states": start.states - 1} if start else {}
        if name not in finished and not job.stopped:
            model = prepare(name, options, job.part(_CANDIDATES[name]), start)(strings)
            models[name] = models[name] if job.stopped else model
            finished.add(name)

    for name, ticks in _CANDIDATES.items():
        if name == "baum-welch" and not is_large:
            finish(selection.winner)  # There may be no time for it later.
        with suppress(InputError):
            models[name] = prepare(name, {}, job.part(ticks))(learned)
            selection.enter(name, models[name], len(models))
        if not job.spend(300 * len(learned.symbols)):
            break
    scores = ", ".join(f"{name} {bits:.3f}" for bits, name in sorted(zip(selection.bits, models, strict=True)))
    job.note(f"auto picked {selection.winner}. Bits an event on held-out strings: {scores}")
    finish(selection.winner)
    return models[selection.winner]
