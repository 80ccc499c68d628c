"""Picks a probabilistic learner by held-out strings."""

from contextlib import suppress
from typing import Any

import numpy as np

from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.learners import LEARNERS, prepare
from offbeat.online.learners.core.held_out import Contest, hold_out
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
    if len(learned.symbols) > _EVENTS:
        order = np.random.default_rng(0).permutation(len(learned))
        learned = learned.take(np.sort(order[: 1 + np.searchsorted(np.cumsum(learned.lengths[order]), _EVENTS)]))
    contest, models = Contest[str](held_out), {}
    for name, ticks in _CANDIDATES.items():
        with suppress(InputError):
            models[name] = prepare(name, {}, job.part(ticks))(learned)
            contest.enter(name, models[name], len(models))
        if not job.spend(300 * len(learned.symbols)) and models:
            break
    name, bits = contest.winner, dict(zip(models, contest.bits, strict=True))
    scores = ", ".join(f"{each} {bits[each]:.3f}" for each in sorted(bits, key=bits.__getitem__))
    job.note(f"auto picked {name}. Bits an event on held-out strings: {scores}")
    if job.stopped:
        return models[name]
    resumes, model = LEARNERS[name].resumes, models[name]
    again = prepare(
        name, {"states": model.states - 1} if resumes else {}, job.part(_CANDIDATES[name]), model if resumes else None
    )
    final = again(strings)
    return model if job.stopped else final
